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
    with np.errstate(invalid="ignore"):
        losses = (
            weighted_softplus(either, scores[0], ones[0], 1)[0],
            ranking_softplus(either, scores, ones, ones)[0],
            shared_softplus(either, scores, ones, ones, ones)[0],
            shared_logsumexp(either, scores, ones, draw.positive(1), draw.positive(1))[0],
        )
    assert np.isnan(losses).all()


def test_shared_softplus(either, draw, width):
    for n_users, n_items in USERS_AND_ITEMS:
        users, items = draw.normal(n_users, width, scale=0.4), draw.normal(n_items, width)
        by_user, by_item = draw.positive(n_users, 2), draw.positive(n_items, 2)
        scores, weights = users.astype(float) @ items.T, by_user @ by_item.T
        slopes = weights * expit(scores)
        expected = (weights * softplus(scores)).sum(), slopes @ items, slopes.T @ users
        assert_all_close(shared_softplus(either, users, items, by_user, by_item), expected)


def assert_logsumexp_matches(backend, draw, users, items):
    by_user, by_item = draw.positive(len(users)), draw.positive(len(items))
    logits = users.astype(float) @ items.T + np.log(by_item.astype(float))
    sums = logsumexp(logits, axis=1)
    slopes = by_user[:, None] * np.exp(logits - sums[:, None])
    expected = by_user @ sums, slopes @ items, slopes.T @ users
    assert_all_close(shared_logsumexp(backend, users, items, by_user, by_item), expected)


def test_shared_logsumexp(either, draw, width):
    for n_users, n_items in USERS_AND_ITEMS:
        users, items = draw.normal(n_users, width, scale=0.4), draw.normal(n_items, width)
        assert_logsumexp_matches(either, draw, users, items)


@pytest.mark.parametrize("cosine", [1, -1])
def test_shared_logsumexp_at_the_lowest_temperature(either, draw, cosine):
    users, items = np.full((3, 1), cosine / 0.02, np.float32), np.ones((70, 1), np.float32)
    assert_logsumexp_matches(either, draw, users, items)
