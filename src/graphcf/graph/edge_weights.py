"""From a log's counts, ratings and times to the weights of edges."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from graphcf.core.errors import ConfigError
from graphcf.data.outliers import DAY
from graphcf.data.pairs import Pairs
from graphcf.data.shards import median

if TYPE_CHECKING:
    from graphcf.data.interactions import Interactions

_SMALLEST = 1e-6
_LOG2_SMALLEST = float(np.log2(_SMALLEST))


class EdgeWeights(NamedTuple):
    """A formula fitted to one log, which also weighs histories that come later.

    Its weights are around 1, so that other settings keep their meaning.
    """

    unit: float = 0.0
    """The count or rating that weighs 1, or 0 to ignore them."""
    logarithmic: float = 0.0
    half_life: float = 0.0
    """In days, or 0 to ignore age."""
    now: float = 0.0
    fresh: float = 1.0
    """The weight of an age of zero."""

    @classmethod
    def fit(cls, data: Interactions, weighting: str = "auto", half_life: float = 0) -> EdgeWeights:
        """`log` is log₂(1 + w / median), which tames counts that span orders of magnitude.

        `linear` is w / mean. `auto` is `log` if the user asked for weights when reading, and
        otherwise `none`. A `half_life` multiplies by 2^(−age / half_life), over its mean.
        """
        pairs, processes, formula = data.pairs, data.processes, cls()
        if weighting == "auto":
            weighting = "log" if data.weights_requested and pairs.weights is not None else "none"
        if weighting != "none":
            if pairs.weights is None:
                raise ConfigError(
                    f"weighting is {weighting!r}, but the data has no weights. "
                    "Name their column with --weight-col, or drop the setting."
                )
            if weighting == "log":
                formula = cls(median(processes, pairs.weights), True)
            else:
                formula = cls(_mean(data, pairs.weights.sum(dtype=np.float64)), False)
        if half_life:
            now = max(processes.gather(latest_time(pairs, "half_life")))
            fresh = 1 / _mean(data, faded(pairs, now, half_life).sum())
            formula = formula._replace(half_life=half_life, now=now, fresh=fresh)
        return formula

    def of(self, pairs: Pairs) -> np.ndarray:
        """A float32 weight for each pair. One with no count counts as typical."""
        weights = np.empty(len(pairs.indices), np.float32)
        weights.fill(1)  # `np.ones` takes thrice as long on a few
        if self.unit and pairs.weights is not None:
            ratios = pairs.weights.astype(np.float64) / self.unit
            weights *= np.maximum(np.log2(1 + ratios) if self.logarithmic else ratios, _SMALLEST)
        if self.half_life:
            weights *= self.fresh * faded(pairs, self.now, self.half_life)
        return weights


def _mean(data: Interactions, total: float) -> float:
    return float(data.processes.total(total)) / data.shard.n_pairs


def faded(pairs: Pairs, now: float, half_life: float) -> np.ndarray:
    """2^(−age / half_life) for each pair's latest event. One with no time happens `now`."""
    if pairs.times is None:
        return np.ones(len(pairs))
    halvings = (pairs.times - now) / (half_life * DAY)
    return np.exp2(np.minimum(np.maximum(halvings, _LOG2_SMALLEST), 0))  # `clip` is slower


def latest_time(pairs: Pairs, needed_by: str) -> float:
    if pairs.times is None:
        raise ConfigError(
            f"{needed_by} needs times, and the data has none. Name their column with --time-col."
        )
    return float(pairs.times.max())


def span_in_days(data: Interactions) -> float:
    """How long the log runs. A thin start does not count. It is 0 without times."""
    if (times := data.pairs.times) is None:
        return 0.0
    first, last = data.processes.decided(lambda: np.quantile(times, [0.01, 1]))
    return float(last - first) / DAY
