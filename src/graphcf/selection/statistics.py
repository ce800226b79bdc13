"""How far a mean over users can be trusted, and whether two models really differ."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import scipy.stats

LEVEL = 0.05


class Estimate(NamedTuple):
    """A mean over users, and its 95% confidence interval."""

    mean: float
    low: float
    high: float


class Difference(NamedTuple):
    """A model's metric minus the baseline's, user by user."""

    estimate: Estimate
    p_value: float
    """Two-sided, and corrected for the number of models."""

    @property
    def significant(self) -> bool:
        return self.p_value < LEVEL


def estimate(values: np.ndarray, least: float = 0.0) -> Estimate:
    """Student's interval, cut to the range from `least` to 1 that the values can take."""
    mean = float(values.mean())
    if len(values) < 2:
        return Estimate(mean, least, 1.0)
    margin = float(scipy.stats.t.ppf(1 - LEVEL / 2, len(values) - 1) * scipy.stats.sem(values))
    return Estimate(mean, max(mean - margin, least), min(mean + margin, 1.0))


def differences(models: Mapping[str, np.ndarray], baseline: np.ndarray) -> dict[str, Difference]:
    """Each model against the baseline on the same users: paired t-tests with Holm's correction."""
    p_values = holm(np.array([_paired_p(values, baseline) for values in models.values()]))
    return {
        name: Difference(estimate(values - baseline, least=-1.0), p_value)
        for (name, values), p_value in zip(models.items(), p_values.tolist(), strict=True)
    }


def holm(p_values: np.ndarray) -> np.ndarray:
    """p-values adjusted so that the chance of any false finding stays below the level."""
    order = np.argsort(p_values)
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1)


def _paired_p(first: np.ndarray, second: np.ndarray) -> float:
    gaps = first - second
    if np.ptp(gaps) < 1e-12:
        # t is undefined without spread, so this is the sign test.
        return min(2.0 ** (1 - len(gaps)), 1.0) if abs(gaps[0]) > 1e-12 else 1.0
    return float(scipy.stats.ttest_rel(first, second).pvalue)
