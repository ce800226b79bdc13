import itertools
import math
import statistics as plain

import numpy as np
import pytest

from graphcf.selection.statistics import differences, estimate, holm


def two_tails(t, freedom):
    """Student's density, summed by the midpoint rule."""
    scale = math.exp(math.lgamma((freedom + 1) / 2) - math.lgamma(freedom / 2))
    xs = (np.arange(20_000) + 0.5) / 20_000 * abs(t)
    density = scale / math.sqrt(freedom * math.pi) * (1 + xs**2 / freedom) ** (-(freedom + 1) / 2)
    return 1 - 2 * abs(t) * density.mean()


def standard_error(values):
    return plain.stdev(values) / math.sqrt(len(values))


def test_an_interval_leaves_five_percent_outside():
    values = np.random.default_rng(0).random(12)
    mean, low, high = estimate(values)
    assert mean == pytest.approx(plain.fmean(values)) == pytest.approx((low + high) / 2)
    assert two_tails((high - mean) / standard_error(values), 11) == pytest.approx(0.05, abs=1e-6)


def test_an_interval_stays_within_what_a_metric_can_be():
    assert estimate(np.array([0.0, 0.0, 0.9])) == pytest.approx((0.3, 0, 1))
    assert estimate(np.array([0.4])) == (0.4, 0, 1)


def test_the_test_is_paired_and_corrected():
    rng = np.random.default_rng(1)
    baseline = rng.random(40)
    gaps = {"up": rng.normal(0.01, 0.02, 40), "down": rng.normal(-0.004, 0.02, 40)}
    raw = {name: two_tails(g.mean() / standard_error(g), 39) for name, g in gaps.items()}
    found = differences({name: baseline + g for name, g in gaps.items()}, baseline)
    assert found["up"].p_value == pytest.approx(2 * raw["up"], abs=1e-6)
    assert found["down"].p_value == pytest.approx(raw["down"], abs=1e-6)
    assert [each.significant for each in found.values()] == [True, False]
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
