"""How far a mean over users, folds and seeds can be trusted, and whether two models differ."""

import math
from collections.abc import Callable, Mapping
from typing import NamedTuple, TypeVar

import numpy as np
from scipy.optimize import brentq
from scipy.special import stdtrit

LEVEL = 0.05
_LEAST_LOG_P = -100.0

Key = TypeVar("Key")


class Scores(NamedTuple):
    """One fold's values of a metric."""

    users: np.ndarray
    """Whose each case is, by a number that is the same in every fold."""
    values: np.ndarray
    """Seeds × cases. What no seed can change has one row."""


Sample = Mapping[int, Scores]
"""By fold. Folds count equally in its mean, and so do a fold's cases."""


class Estimate(NamedTuple):
    """A mean, and its 95% confidence interval."""

    mean: float
    low: float
    high: float


class Difference(NamedTuple):
    """A model's metric minus another's, case by case."""

    estimate: Estimate
    p_value: float
    """Two-sided."""
    base: float
    """The other's mean."""

    @property
    def sign(self) -> int:
        """1 if clearly better, -1 if clearly worse, and otherwise 0."""
        return int(np.sign(self.estimate.mean)) if self.p_value < LEVEL else 0

    def gain(self, value: float | None = None) -> str:
        """The difference, or an end of its interval, as a share unless the other scores 0."""
        value = self.estimate.mean if value is None else value
        return f"{max(value / self.base, -1):+.1%}" if self.base else f"{value:+.4f}"


def run_means(sample: Sample) -> np.ndarray:
    """Folds × seeds."""
    return np.array([each.values.mean(1, dtype=np.float64) for each in sample.values()])


def estimate(sample: Sample, least: float = 0.0) -> Estimate:
    """The interval is cut to the range from `least` to 1 that the values can take."""
    mean, margin = float(run_means(sample).mean()), _margin(sample)(LEVEL)
    return Estimate(mean, max(mean - margin, least), min(mean + margin, 1.0))


def paired(sample: Sample, other: Sample) -> Difference:
    """p is the level at which the interval reaches 0. For one run that is the paired t-test's."""
    other = {fold: other[fold] for fold in sample if fold in other}
    gaps = {n: Scores(each.users, sample[n].values - each.values) for n, each in other.items()}
    found, margin = estimate(gaps, least=-1.0), _margin(gaps)

    def excess(log_p: float) -> float:
        return margin(np.exp(log_p)) - abs(found.mean)

    p_value = 1.0
    if excess(0.0) < -1e-12:
        p_value = np.exp(brentq(excess, _LEAST_LOG_P, 0.0)) if excess(_LEAST_LOG_P) > 0 else 0.0
    # Student's law fails where few users differ. n of them all lean one way once in 2^(n−1) times.
    differing = np.concatenate([each.users[each.values.any(0)] for each in gaps.values()])
    p_value = min(max(p_value, 2.0 ** (1 - len(np.unique(differing)))), 1.0)
    return Difference(found, float(p_value), float(run_means(other).mean()))


def corrected(tests: Mapping[Key, Difference]) -> dict[Key, Difference]:
    """Holm's p-values, with which the chance of any false finding stays below the level."""
    p_values = np.array([test.p_value for test in tests.values()])
    order, adjusted = np.argsort(p_values), np.empty(len(tests))
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    pairs = zip(tests.items(), np.minimum(adjusted, 1).tolist(), strict=True)
    return {key: test._replace(p_value=p_value) for (key, test), p_value in pairs}


def _margin(sample: Sample) -> Callable[[float], float]:
    """Half the width of the interval at a level.

    Users, folds and seeds each give a variance of the mean. Their Student margins add in squares
    (Banerjee, 1961), which holds the level with two or three seeds, as pooled degrees of freedom
    would not.
    """
    means, size = run_means(sample), 1 + max(int(each.users.max()) for each in sample.values())
    n_folds, by_user, is_user, within = len(means), np.zeros(size), np.zeros(size, bool), 0.0
    for users, values in sample.values():
        own, present = values.mean(0, dtype=np.float64), np.bincount(users, minlength=size) > 0
        unbiased = np.sqrt((count := present.sum()) / max(count - 1, 1))
        errors = np.bincount(users, own - own.mean(), size) * unbiased / (len(own) * n_folds)
        by_user, is_user, within = by_user + errors, is_user | present, within + errors @ errors
    if (n_users := int(is_user.sum())) < 2:
        return lambda _: np.inf
    # A user who is in several folds moves them all alike, which their spread cannot show.
    shared = max(float(by_user @ by_user - within), 0) * n_folds / max(n_folds - 1, 1)
    groups = means.mean(1), means.mean(0)
    between = [each.var() / max(len(each) - 1, 1) for each in groups]
    deviations = np.sqrt([within, shared, *between])
    freedom = np.maximum([n_users, n_users, *map(len, groups)], 2) - 1

    def margin(level: float) -> float:
        users, across_folds, folds, seeds = np.abs(stdtrit(freedom, level / 2)) * deviations
        # The folds' spread already holds the users' noise, unless it is small by luck.
        return math.hypot(max(folds, users), across_folds, seeds)

    return margin
