"""The compiled forms of `OneUserRanker`'s primitives. Tables of scores have one column."""

import numpy as np
from numpy import ndarray, uint32

from graphcf.backends.cpu.dense import dot
from graphcf.backends.cpu.jit import reading_kernel
from graphcf.backends.cpu.selection import sort_queue, thin
from graphcf.backends.rows import SMALLEST_SPREAD


@reading_kernel
def add_spread(
    rows: ndarray, weights: ndarray, indptr: ndarray, indices: ndarray, values: ndarray,
    out: ndarray,
) -> None:  # fmt: skip
    scores = out.reshape(-1)
    for at in range(len(rows)):
        weight, start, stop = weights[at], indptr[rows[at]], indptr[rows[at] + 1]
        columns, terms = indices[start:stop], values[start:stop]
        for entry in range(len(columns)):
            scores[uint32(columns[entry])] += weight * terms[entry]


@reading_kernel
def even_column(out: ndarray, weight: float) -> None:
    scores, squares = out.reshape(-1), np.float32(0)
    for at in range(len(scores)):
        squares += scores[at] * scores[at]
    scale = np.float32(weight / np.sqrt(max(np.sqrt(squares / len(scores)), SMALLEST_SPREAD)))
    for at in range(len(scores)):
        scores[at] = np.copysign(np.sqrt(abs(scores[at])), scores[at]) * scale


@reading_kernel
def top(
    out: ndarray, added: ndarray, error: float, items: ndarray, queries: ndarray,
    k: int, excluded: ndarray, eligible: ndarray,
) -> tuple[ndarray, ndarray]:  # fmt: skip
    """The k best of `out` + `added`. Any of the arrays but `out` may be empty.

    With `items`, `out` only estimates their products with the query, to within `error`.
    """
    size, extra = len(out), added.reshape(-1)
    for at in range(len(extra)):
        out[at] += extra[at]
    for at in range(min(len(eligible), size)):
        out[at] = out[at] if eligible[at] else -np.inf
    for item in excluded:
        out[item] = -np.inf
    # The k-th largest of the maxima of many strands is at most the k-th best, and quick to find.
    floor, strands = np.finfo(np.float32).min, min(size, max(256, 4 * k))
    ids, scores = np.empty(size + 1, np.int32), np.empty(size + 1, np.float32)
    if k < strands:
        scores[:strands] = -np.inf
        for start in range(0, size, strands):
            part = out[start : start + strands]
            for at in range(len(part)):
                scores[at] = part[at] if part[at] > scores[at] else scores[at]
        least = thin(ids[:strands], scores[:strands], k)
        floor = max(floor, np.float32(least - 2 * error - 1e-6 * abs(least)))
    found = 0
    for at in range(size):
        ids[uint32(found)] = at
        found += out[at] >= floor
    for at in range(found):
        scores[at] = out[ids[at]]
        if len(items):
            scores[at] = dot(items, ids[at], queries, 0) + (extra[ids[at]] if len(extra) else 0)
    if found > k:
        thin(ids[:found], scores[:found], k)
    best, values = np.empty((1, min(found, k)), np.int32), np.empty((1, min(found, k)), np.float32)
    sort_queue(ids, scores, best[0], values[0], min(found, k))
    return best, values
