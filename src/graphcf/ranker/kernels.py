"""The loops that compute the ranker's features. A candidate of -1 is an empty place."""

from typing import Any

import numpy as np
from numpy import ndarray, uint32, uint64

from graphcf.backends.rows import SMALLEST_SPREAD
from graphcf.core.hot_loops import compiled_when_hot


def _terms(indptr: ndarray, items: ndarray, candidates: ndarray, *rest: Any) -> int:
    most, widest, _, columns = rest[3:7]
    return (
        (min(len(items), most * len(candidates)) * widest + 2 * candidates.size) * len(columns) // 2
    )


@compiled_when_hot(_terms)
def add_paths(
    indptr: ndarray, items: ndarray, candidates: ndarray, weights: ndarray, out: ndarray,
    scratch: ndarray, most: int, widest: int, first: int, columns: ndarray,
    left_indptr: ndarray, left_indices: ndarray, left_values: ndarray,
    right_indptr: ndarray, right_indices: ndarray, right_values: ndarray,
) -> None:  # fmt: skip
    """out[u, c, first + r] += Σ weights[e, columns[r]] (left right.T)[items[e], candidates[u, c]]

    e runs over the last `most` events of the user u. No row has more than `widest` entries.
    `scratch` has a number for each column of the matrices. Only those that are read get cleared.
    """
    room = candidates.shape[1] * widest
    keys, places, values = (
        np.empty(room, uint32),
        np.empty(room, uint32),
        np.empty(room, np.float32),
    )
    for user in range(len(candidates)):
        size = 0
        for place in range(candidates.shape[1]):
            item = candidates[user, place]
            for entry in range(right_indptr[item], right_indptr[item + 1] if item >= 0 else 0):
                keys[size], places[size], values[size] = (
                    right_indices[entry],
                    place,
                    right_values[entry],
                )
                size += 1
        for at in range(len(columns)):
            is_reached = False
            for event in range(max(indptr[user], indptr[user + 1] - most), indptr[user + 1]):
                weight, item = weights[event, columns[at]], items[event]
                if weight == 0:
                    continue
                for key in range(0 if is_reached else size):
                    scratch[keys[key]] = 0
                is_reached = True
                for term in range(uint64(left_indptr[item]), uint64(left_indptr[item + 1])):
                    scratch[uint32(left_indices[term])] += weight * left_values[term]
            for key in range(size if is_reached else 0):
                out[user, places[key], uint32(first + at)] += values[key] * scratch[keys[key]]


@compiled_when_hot(lambda indptr, items, candidates, *_: 200 * (len(items) + 3 * candidates.size))
def add_neighbours(
    indptr: ndarray, items: ndarray, candidates: ndarray, out: ndarray, scratch: ndarray,
    most: int, first: int, own_indptr: ndarray, own_users: ndarray, own_values: ndarray,
) -> None:  # fmt: skip
    """out[u, c, first + n] = the root of the p-norm, p = 2ⁿ, of how like u its users are.

    The matrix has each item's users. Two users are as alike as the cosine of their items, of which
    each counts 1 / √(its users). `scratch` has a number for each user.
    """
    for user in range(len(candidates)):
        for item in candidates[user]:
            for entry in range(uint64(own_indptr[max(item, 0)]), uint64(own_indptr[item + 1])):
                scratch[uint32(own_users[entry])] = 0
        length = np.float32(1e-9)
        for event in range(max(indptr[user], indptr[user + 1] - most), indptr[user + 1]):
            start, stop = own_indptr[items[event]], own_indptr[items[event] + 1]
            length += np.float32(1 / np.sqrt(max(stop - start, 1)))
            for entry in range(uint64(start), uint64(stop)):
                scratch[uint32(own_users[entry])] += own_values[entry]
        for place in range(candidates.shape[1]):
            item = candidates[user, place]
            plain = squares = fourths = np.float32(0)
            for entry in range(uint64(own_indptr[max(item, 0)]), uint64(own_indptr[item + 1])):
                alike = scratch[uint32(own_users[entry])]
                square = alike * alike
                plain, squares, fourths = plain + alike, squares + square, fourths + square * square
            scale, row = np.float32(1) / np.sqrt(length), out[user, place]
            row[first] = np.sqrt(scale * plain)
            row[first + 1] = np.sqrt(scale * np.sqrt(squares))
            row[first + 2] = np.sqrt(scale * np.sqrt(np.sqrt(fourths)))


@compiled_when_hot(lambda indptr, items, *_: 300 * len(items))
def split_score(
    indptr: ndarray, items: ndarray, weights: ndarray, candidates: ndarray, out: ndarray,
    scratch: ndarray, table_indptr: ndarray, table_indices: ndarray, table_values: ndarray,
) -> None:  # fmt: skip
    """Move the candidates' scores by a `Normalized` table from out[..., 0] to out[..., 1].

    It touches only the table's entries. `scratch` has a number for each item.
    """
    for user in range(len(candidates)):
        events, squares = range(indptr[user], indptr[user + 1]), np.float32(0)
        for item in candidates[user]:
            scratch[max(item, 0)] = 0
        for event in events:
            item = items[event]
            for term in range(uint64(table_indptr[item]), uint64(table_indptr[item + 1])):
                scratch[uint32(table_indices[term])] = 0
        for event in events:
            weight, item = weights[event], items[event]
            for term in range(uint64(table_indptr[item]), uint64(table_indptr[item + 1])):
                scratch[uint32(table_indices[term])] += weight * table_values[term]
        for place in range(candidates.shape[1]):
            item = candidates[user, place]
            out[user, place, 1] = scratch[item] if item >= 0 else 0
        for event in events:
            item = items[event]
            for term in range(uint64(table_indptr[item]), uint64(table_indptr[item + 1])):
                column = uint32(table_indices[term])
                squares += scratch[column] * scratch[column]
                scratch[column] = 0
        spread = max(np.sqrt(squares / (len(table_indptr) - 1)), SMALLEST_SPREAD)
        for place in range(candidates.shape[1]):
            out[user, place, 1] = np.sqrt(out[user, place, 1] / spread)
            out[user, place, 0] -= out[user, place, 1]


@compiled_when_hot(lambda indptr, items, candidates, *_: 200 * candidates.size + 10 * len(items))
def complete(
    indptr: ndarray, items: ndarray, candidates: ndarray, weights: ndarray, out: ndarray,
    scores: ndarray, steps: ndarray, shrunk_by: ndarray, statistics: ndarray,
    queries: ndarray, vectors: ndarray,
) -> None:  # fmt: skip
    """Damp the paths' sums, and write the other features in the order of `Layout.names`.

    `shrunk_by` has each path's reading, or -1. The sequence model takes the last reading.
    """
    paths, own, readings = len(shrunk_by), statistics.shape[1], weights.shape[1]
    history = np.empty(readings + 1, np.float32)
    factors, query = np.ones(paths, np.float32), np.empty(queries.shape[1], np.float32)
    for user in range(len(candidates)):
        history[:] = 0
        query[:] = 0
        for event in range(indptr[user], indptr[user + 1]):
            for at in range(readings):
                history[at] += weights[event, at]
            if len(query) and weights[event, readings - 1]:
                for at in range(len(query)):
                    query[at] += weights[event, readings - 1] * queries[items[event], at]
        if len(steps) and indptr[user] < indptr[user + 1]:
            history[readings] = steps[indptr[user]]
        # A long history is more evidence, but far from in proportion.
        for at in range(paths):
            if shrunk_by[at] >= 0:
                factors[at] = 1 / np.sqrt(max(history[shrunk_by[at]], np.float32(1)))
        for at in range(readings + 1):
            history[at] = np.log1p(history[at])
        length = np.float32(0)
        for at in range(len(query)):
            length += query[at] * query[at]
        for place in range(candidates.shape[1]):
            item, row = candidates[user, place], out[user, place]
            if item < 0:
                continue
            row[0] = scores[user, place]
            for at in range(paths):
                row[2 + at] = np.sqrt(row[2 + at] * factors[at])
            for at in range(own):
                row[uint32(2 + paths + at)] = statistics[item, at]
            for at in range(readings + 1):
                row[uint32(2 + paths + own + at)] = history[at]
            if length:
                product = np.float32(0)
                for at in range(len(query)):
                    product += query[at] * vectors[item, at]
                row[-1] = product / np.sqrt(length)
