"""Readings: ways to give each event of a history a weight."""

from collections.abc import Sequence

import numpy as np
from numpy import ndarray

from graphcf.core.hot_loops import compiled_when_hot
from graphcf.data.histories import CART, FRESH, Histories
from graphcf.data.outliers import DAY

CONTEXT = 20
"""How many of the last events the sequence model reads."""

_BY_STEPS, _BY_PLACE, _BY_ORIGIN, _BY_AGE, _BY_TYPE = range(5)
_NAMED = {
    "all": (_BY_STEPS, 1),
    "last": (_BY_STEPS, 0),
    "recent": (_BY_STEPS, 0.6),
    "lasting": (_BY_STEPS, 0.95),
    "context": (_BY_PLACE, CONTEXT),
    "fresh": (_BY_ORIGIN, FRESH),
    "cart": (_BY_ORIGIN, CART),
}
_NEGLIGIBLE = 2.0**-30  # smaller weights would breed slow subnormal numbers
_NO_STEPS, _NO_TIMES, _NO_BYTES = (np.zeros(0, each) for each in ("i4", "i8", "u1"))


class Readings:
    """Each name is a key of _NAMED, "days N" for a half-life, or "type NAME"."""

    def __init__(self, names: Sequence[str], now: int = 0, type_names: Sequence[str] = ()) -> None:
        def rule(name: str) -> tuple[int, float]:
            kind, _, detail = name.partition(" ")
            if kind == "type":
                return _BY_TYPE, type_names.index(detail) if detail in type_names else -1
            if kind == "days" and float(detail) > 0:
                return _BY_AGE, float(detail) * DAY
            return _NAMED[name]

        self._rules, self._now = np.array([*map(rule, names)], float).reshape(-1, 2), now

    def weights(self, histories: Histories) -> ndarray:
        """Events × readings."""
        indptr, _, steps, times, types, origins = histories
        return _weights(
            indptr,
            _NO_STEPS if steps is None else steps,
            _NO_TIMES if times is None else times,
            _NO_BYTES if types is None else types,
            _NO_BYTES if origins is None else origins,
            self._rules,
            self._now,
        )


@compiled_when_hot(lambda indptr, *rest: 3 * indptr[-1] * len(rest[-2]))
def _weights(
    indptr: ndarray, steps: ndarray, times: ndarray, types: ndarray, origins: ndarray,
    rules: ndarray, now: int,
) -> ndarray:  # fmt: skip
    weights = np.zeros((indptr[-1], len(rules)), np.float32)
    for at in range(len(rules)):
        kind, value = rules[at, 0], rules[at, 1]
        before, weight = 0, 1.0  # a basket's events share one power
        for user in range(len(indptr) - 1):
            end = indptr[user + 1]
            for event in range(indptr[user], end):
                if kind == _BY_STEPS:
                    if len(steps) and steps[event] != before:
                        before = steps[event]
                        weight = value**before
                    weights[event, at] = weight if weight > _NEGLIGIBLE else 0
                elif kind == _BY_AGE and len(times):
                    if min(times[event] - now, 0) != before:
                        before = min(times[event] - now, 0)
                        weight = max(np.exp2(before / value), _NEGLIGIBLE)
                    weights[event, at] = weight
                elif kind == _BY_PLACE:
                    weights[event, at] = (end - event <= value) / (end - event)
                elif kind == _BY_ORIGIN and len(origins):
                    weights[event, at] = origins[event] == value
                elif kind == _BY_TYPE and len(types):
                    weights[event, at] = types[event] == value
    return weights
