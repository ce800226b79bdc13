import itertools
import math
import statistics as plain

import numpy as np
import pytest

from graphcf.selection.statistics import Difference, Scores, corrected, estimate, paired


def two_tails(t, freedom):
    """Student's density, summed by the midpoint rule."""
    scale = math.exp(math.lgamma((freedom + 1) / 2) - math.lgamma(freedom / 2))
    xs = (np.arange(20_000) + 0.5) / 20_000 * abs(t)
    density = scale / math.sqrt(freedom * math.pi) * (1 + xs**2 / freedom) ** (-(freedom + 1) / 2)
    return 1 - 2 * abs(t) * density.mean()


def sample(*folds):
    """From seeds × users for each fold, with the same users in all."""
    return {n: Scores(np.arange(v.shape[1]), v) for n, v in enumerate(map(np.atleast_2d, folds))}


def differences(models, baseline):
    return corrected({name: paired(sample(v), sample(baseline)) for name, v in models.items()})


def holm(p_values):
    tests = corrected({at: Difference(None, p, 0) for at, p in enumerate(p_values)})
    return [each.p_value for each in tests.values()]


def standard_error(values):
    return plain.stdev(values) / math.sqrt(len(values))


def test_an_interval_leaves_five_percent_outside():
    values = np.random.default_rng(0).random(12)
    mean, low, high = estimate(sample(values))
    assert mean == pytest.approx(plain.fmean(values)) == pytest.approx((low + high) / 2)
    assert two_tails((high - mean) / standard_error(values), 11) == pytest.approx(0.05, abs=1e-6)


def test_an_interval_stays_within_what_a_metric_can_be():
    assert estimate(sample([0.0, 0.0, 0.9])) == pytest.approx((0.3, 0, 1))
    assert estimate(sample([0.4])) == (0.4, 0, 1)


def test_the_test_is_paired_and_corrected():
    rng = np.random.default_rng(1)
    baseline = rng.random(40)
    gaps = {"up": rng.normal(0.01, 0.02, 40), "down": rng.normal(-0.004, 0.02, 40)}
    raw = {name: two_tails(g.mean() / standard_error(g), 39) for name, g in gaps.items()}
    found = differences({name: baseline + g for name, g in gaps.items()}, baseline)
    assert found["up"].p_value == pytest.approx(2 * raw["up"], abs=1e-6)
    assert found["down"].p_value == pytest.approx(raw["down"], abs=1e-6)
    assert [each.sign for each in found.values()] == [1, 0]
    assert found["down"].estimate.mean == pytest.approx(gaps["down"].mean())
    assert found["down"].estimate.low < 0


@pytest.mark.parametrize("seed", range(5))
def test_holm_is_the_closure_of_bonferroni(seed):
    p_values = (np.random.default_rng(seed).random(5) ** 2).round(1)
    subsets = [s for n in range(1, 6) for s in itertools.combinations(range(5), n)]
    expected = [
        max(min(len(s) * p_values[list(s)].min(), 1) for s in subsets if at in s) for at in range(5)
    ]
    assert holm(p_values) == pytest.approx(expected)


@pytest.mark.parametrize(("gap", "users", "p_value"), [(0, 9, 1), (1, 1, 1), (1, 3, 0.25)])
def test_gaps_without_spread(gap, users, p_value):
    assert differences({"m": np.full(users, float(gap))}, np.zeros(users))["m"].p_value == p_value


def simulated(rng, folds, seeds, by_fold=0.0, by_seed=0.0, by_user=0.0, rate=0.3, users=150):
    """A recommender's hits. Its luck with each fold, seed and user is 0 on average."""
    shapes = {(folds, 1, 1): by_fold, (1, seeds, 1): by_seed, (1, 1, users): by_user}
    chance = rate + sum(rng.normal(0, size / 2, shape) for shape, size in shapes.items())
    return (rng.random((folds, seeds, users)) < chance).astype(float)


@pytest.mark.parametrize(
    "world",
    [
        {"folds": 1, "seeds": 1},
        {"folds": 1, "seeds": 1, "rate": 0.02},
        {"folds": 1, "seeds": 3, "by_seed": 0.15},
        {"folds": 6, "seeds": 1, "by_fold": 0.15},
        {"folds": 6, "seeds": 1, "by_user": 0.3},
        {"folds": 3, "seeds": 2, "by_fold": 0.1, "by_seed": 0.1, "by_user": 0.1},
    ],
    ids=str,
)
def test_equally_good_recommenders_differ_no_more_often_than_the_level(world):
    rng, trials = np.random.default_rng(0), 400
    claims = misses = naive = 0
    for _ in range(trials):
        ours, theirs = simulated(rng, **world), simulated(rng, **world)
        claims += paired(sample(*ours), sample(*theirs)).sign != 0
        _, low, high = estimate(sample(*ours))
        misses += not low <= world.get("rate", 0.3) <= high
        naive += abs((gaps := ours - theirs).mean()) > 1.96 * gaps.std() / gaps.size**0.5
    most = 0.05 * trials + 2.6 * (0.05 * 0.95 * trials) ** 0.5  # chance, for twelve such checks
    assert claims <= most
    assert misses <= most or "rate" in world  # with three hits in all, Student's interval is rough
    if world["folds"] * world["seeds"] > 1:  # a test over users alone would fail here
        assert naive > 2 * 0.05 * trials


def test_a_real_lead_is_found():
    rng, world = np.random.default_rng(0), {"folds": 6, "seeds": 3, "by_fold": 0.02}
    pairs = ((simulated(rng, rate=0.4, **world), simulated(rng, **world)) for _ in range(50))
    assert sum(paired(sample(*a), sample(*b)).sign for a, b in pairs) >= 0.8 * 50


def test_with_no_noise_among_users_it_is_the_t_test_of_the_folds_or_the_seeds():
    gaps = np.array([0.02, 0.05, 0.03, 0.06])
    expected = two_tails(gaps.mean() / standard_error(gaps), 3)
    for shape in (4, 1, 1), (1, 4, 1):
        values = gaps.reshape(shape) * np.ones(30)
        test = paired(sample(*values), sample(*0 * values[:, :1]))
        assert test.p_value == pytest.approx(expected, abs=1e-6)
