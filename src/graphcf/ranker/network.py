"""The ranker's network, and fitting it by a softmax over each case's candidates."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from graphcf.core.tensorfile import check_array

HIDDEN_UNITS = 32

_CASES_PER_STEP = 128
_PASSES, _FEWEST_STEPS, _MOST_STEPS = 10, 60, (400, 1000)
_RATE = 0.02
_L2_PRIOR = 15.0  # the pull towards no weight, in cases
_LEAST_L2 = 2e-3


class Network(NamedTuple):
    """score = x · linear + max(0, x · hidden + biases) · outer + offset

    x is a candidate's features. With no hidden units it is linear.
    """

    linear: np.ndarray
    hidden: np.ndarray
    biases: np.ndarray
    outer: np.ndarray
    offset: np.ndarray
    """One number, such that a candidate with the usual features scores 0."""

    @classmethod
    def of_one(cls, feature: int, width: int) -> Network:
        """The network that ranks by one feature, with ties broken by the first."""
        linear, none = (np.arange(width) == feature).astype(np.float32), np.zeros(0, np.float32)
        linear[0] += 1e-4
        return cls(linear, none.reshape(width, 0), none, none, np.zeros(1, np.float32))

    def scores(self, features: np.ndarray) -> np.ndarray:
        """From cases × candidates × features. BLAS keeps each case's product on one thread."""
        scores = features @ self.linear + self.offset
        if len(self.outer):
            units = features @ self.hidden
            units += self.biases
            scores += np.maximum(units, 0, out=units) @ self.outer
        return scores

    def gradient(
        self, features: np.ndarray, present: np.ndarray, wanted: np.ndarray, cases: np.ndarray
    ) -> Network:
        """Of −Σ wanted · ln softmax(scores), where a softmax is over a case's `present` places."""
        from graphcf.ranker.tiles import add_gradient

        linear, hidden, biases, outer, _ = self
        weights = linear[None], hidden, biases[None], outer[None]
        shapes = (1, len(linear)), hidden.shape[::-1], (1, len(outer)), (1, len(outer))
        slopes = [np.zeros(shape, np.float32) for shape in shapes]
        add_gradient(features, present, wanted, cases, *weights, *slopes)
        return Network(slopes[0][0], slopes[1].T, slopes[2][0], slopes[3][0], np.zeros(1, "f4"))

    def check(self, width: int) -> None:
        units = self.outer.size
        shapes = (width,), (width, units), (units,), (units,), (1,)
        for array, shape in zip(self, shapes, strict=True):
            check_array("ranker's weights", array, shape)


def fit_network(
    features: np.ndarray,
    present: np.ndarray,
    wanted: np.ndarray,
    rows: np.ndarray,
    units: int,
    seed: int,
    linear_only: Sequence[int] = (),
    effort: float = 1.0,
    is_final: bool = False,
) -> Network:
    """Adam on the standardised features of the cases `rows`. `wanted` is each hit's worth.

    The hidden units do not see the features `linear_only`. Less `effort` means smaller batches.
    One that is only fitted to be judged stops sooner, where there are many cases.
    """
    draws, cases, width = np.random.default_rng(seed), len(rows), features.shape[2]
    sample = features[few := rows[:: 1 + cases // 512]][present[few]].astype(np.float64)
    mean, deviation = sample.mean(0).astype("f4"), sample.std(0)
    scale = np.where(deviation > 1e-4 * (1e-3 + abs(mean)), 1 / (deviation + 1e-20), 0).astype("f4")
    hidden, outer = draws.normal(0, width**-0.5, (width, units)), draws.normal(0, 0.05, units)
    weights = [
        each.astype("f4") for each in (np.zeros(width), hidden, np.zeros(units), outer, np.zeros(1))
    ]
    means, squares = ([np.zeros_like(each) for each in weights] for _ in range(2))
    size = min(int(_CASES_PER_STEP * max(effort, 0.25)), cases)
    steps = int(np.clip(_PASSES * cases / size, _FEWEST_STEPS, _MOST_STEPS[is_final]))
    wanted = (wanted * cases / wanted[rows].sum() / size).astype(np.float32)
    l2 = max(_L2_PRIOR / cases, _LEAST_L2)

    def on_raw_features() -> Network:
        weights[1][list(linear_only)] = 0
        hidden = weights[1] * scale[:, None]
        return Network(weights[0] * scale, hidden, weights[2] - mean @ hidden, *weights[3:])

    for step in range(1, steps + 1):
        some = draws.choice(rows, size, replace=False)
        raw = on_raw_features().gradient(features, present, wanted, some)
        # A case's slopes add up to 0, so the mean drops out of the linear part.
        to_hidden = (raw.hidden - mean[:, None] * raw.biases) * scale[:, None]
        slopes = raw._replace(linear=raw.linear * scale, hidden=to_hidden)
        rate = _RATE * min(1, 2 * (1 - (step - 1) / steps)) / (1 - 0.9**step)
        for weight, slope, first, second in zip(weights, slopes, means, squares, strict=True):
            slope += l2 * weight
            first += 0.1 * (slope - first)
            second += 0.01 * (slope * slope - second)
            weight -= rate * first / (np.sqrt(second / (1 - 0.99**step)) + 1e-8)
    network = on_raw_features()
    return network._replace(offset=-network.scores(mean[None]))
