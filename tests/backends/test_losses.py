"""The objectives' operations against float64 formulas."""

import numpy as np
import pytest
from kernel_inputs import HEIGHTS, assert_close
from scipy.special import expit, logsumexp

from graphcf.objectives.bpr import ranking_softplus
from graphcf.objectives.softmax import shared_logsumexp
from graphcf.objectives.ultragcn import shared_softplus, weighted_softplus

USERS_AND_ITEMS = list(zip(HEIGHTS, (65, 1, 64, 63, 200, 129, 17), strict=True))


def softplus(x):
    return np.logaddexp(0, np.asarray(x, float))


def assert_all_close(actual, expected):
    for pair in zip(actual, expected, strict=True):
        assert_close(*pair)


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("size", [0, *HEIGHTS])
def test_weighted_softplus(either, draw, sign, size):
    scores, weights = draw.normal(size, scale=4), draw.positive(size)
    expected = weights @ softplus(sign * scores), sign * weights * expit(sign * scores)
    assert_all_close(weighted_softplus(either, scores, weights, sign), expected)


def test_softplus_keeps_its_relative_accuracy_far_into_the_tail(either):
    """UltraGCN sums very many tiny terms, so an absolute error bound would not do."""
    scores = np.linspace(-35, 35, 281, dtype=np.float32)
    one = np.ones(1, np.float32)
    values, slopes = zip(*(weighted_softplus(either, x * one, one, 1) for x in scores), strict=True)
    np.testing.assert_allclose(values, softplus(scores), rtol=1e-5)
    np.testing.assert_allclose(np.ravel(slopes), expit(scores.astype(float)), rtol=1e-5)


@pytest.mark.parametrize("shape", [(1, 1), (1, 5), (3, 1), (8, 70)])
def test_ranking_softplus(either, draw, shape):
    for height in HEIGHTS:
        liked, other = (draw.normal(height, count, scale=3) for count in shape)
        weights = draw.positive(*liked.shape)
        margins = other[:, None, :].astype(float) - liked[:, :, None]
        expected = (
            np.einsum("ri,rij->", weights, softplus(margins)),
            -np.einsum("ri,rij->ri", weights, expit(margins)),
            np.einsum("ri,rij->rj", weights, expit(margins)),
        )
        assert_all_close(ranking_softplus(either, liked, other, weights), expected)


@pytest.mark.parametrize("margin", [-200, -1e30, 200, 1e30])
def test_an_extreme_bpr_margin_does_not_overflow(either, margin):
    one = np.ones((1, 1), np.float32)
    loss, liked, other = ranking_softplus(either, margin * one, 0 * one, one)
    assert loss == pytest.approx(max(0, -margin))
    assert (liked.item(), other.item()) == pytest.approx((-1, 1) if margin < 0 else (0, 0))


def test_a_nan_score_reaches_every_loss(either, draw):
    """The loop stops on a non-finite loss, so no kernel may swallow one."""
    scores, ones = np.full((1, 2), np.nan, np.float32), np.ones((1, 2), np.float32)
    cuts = np.array([0, 1])
    with np.errstate(invalid="ignore"):
        losses = (
            weighted_softplus(either, scores[0], ones[0], 1)[0],
            ranking_softplus(either, scores, ones, ones)[0],
            shared_softplus(either, scores, ones, ones, ones, cuts)[0],
            shared_logsumexp(either, scores, ones, draw.positive(1, 1), draw.positive(1, 1), cuts)[
                0
            ],
        )
    assert np.isnan(losses).all()


def in_sets(draw, n_users, n_items, sets):
    """Cuts, of which some may leave a set no users; and which user has which item."""
    cuts = np.sort([0, *draw.rng.integers(n_users + 1, size=sets - 1), n_users])
    return cuts, np.arange(sets).repeat(np.diff(cuts))[:, None] == np.arange(sets).repeat(n_items)


@pytest.mark.parametrize("sets", [1, 5])
def test_shared_softplus(either, draw, width, sets):
    for n_users, size in USERS_AND_ITEMS:
        users, items = draw.normal(n_users, width, scale=0.4), draw.normal(sets * size, width)
        by_user, by_item = draw.positive(n_users, 2), draw.positive(len(items), 2)
        cuts, shares = in_sets(draw, n_users, size, sets)
        scores, weights = users.astype(float) @ items.T, by_user @ by_item.T * shares
        slopes = weights * expit(scores)
        expected = (weights * softplus(scores)).sum(), slopes @ items, slopes.T @ users
        assert_all_close(shared_softplus(either, users, items, by_user, by_item, cuts), expected)


def assert_logsumexp_matches(backend, draw, users, items, sets=1):
    by_user, by_item = draw.positive(len(users), 1), draw.positive(len(items), 1)
    cuts, shares = in_sets(draw, len(users), len(items) // sets, sets)
    logits = users.astype(float) @ items.T + np.log(by_item.T.astype(float))
    logits[~shares] = -np.inf
    sums = logsumexp(logits, axis=1)
    slopes = by_user * np.exp(logits - sums[:, None])
    expected = by_user[:, 0] @ sums, slopes @ items, slopes.T @ users
    assert_all_close(shared_logsumexp(backend, users, items, by_user, by_item, cuts), expected)


@pytest.mark.parametrize("sets", [1, 5])
def test_shared_logsumexp(either, draw, width, sets):
    for n_users, size in USERS_AND_ITEMS:
        users, items = draw.normal(n_users, width, scale=0.4), draw.normal(sets * size, width)
        assert_logsumexp_matches(either, draw, users, items, sets)


@pytest.mark.parametrize("cosine", [1, -1])
def test_shared_logsumexp_at_the_lowest_temperature(either, draw, cosine):
    users, items = np.full((3, 1), cosine / 0.02, np.float32), np.ones((70, 1), np.float32)
    assert_logsumexp_matches(either, draw, users, items)
