"""The compiled form of `features.add_paths`."""

import numpy as np
from numpy import ndarray, uint64

from graphcf.core.compiling import compiled

_SLOTS = 1 << 13  # of a hash table that stays in the fastest cache


@compiled
def add_paths(
    indptr: ndarray, items: ndarray, weights: ndarray, columns: ndarray, most: int,
    left_indptr: ndarray, left_indices: ndarray, left_values: ndarray,
    right_indptr: ndarray, right_indices: ndarray, right_values: ndarray,
    candidates: ndarray, out: ndarray, first: int,
) -> None:  # fmt: skip
    """A user's candidates go into chains by their columns of `right`, for the events to look up."""
    heads, room = np.zeros(_SLOTS, np.int32), 0
    for user in range(len(candidates)):
        size = 1
        for item in candidates[user]:
            size += right_indptr[item + 1] - right_indptr[item]
        if size > room:
            room = 2 * size
            links, values = np.empty((room, 3), np.int32), np.empty(room, np.float32)
        size = 0
        for place, item in enumerate(candidates[user]):
            for entry in range(right_indptr[item], right_indptr[item + 1]):
                key, size = right_indices[entry], size + 1
                slot = uint64(key & (_SLOTS - 1))
                links[size, 0], links[size, 1], links[size, 2] = key, place, heads[slot]
                heads[slot], values[size] = size, right_values[entry]
        for event in range(max(indptr[user], indptr[user + 1] - most), indptr[user + 1]):
            for entry in range(left_indptr[items[event]], left_indptr[items[event] + 1]):
                key = left_indices[uint64(entry)]
                link = uint64(heads[uint64(key & (_SLOTS - 1))])
                while link:
                    if links[link, 0] == key:
                        strength = left_values[uint64(entry)] * values[link]
                        target = out[user, uint64(links[link, 1]), first:]
                        for at in range(len(columns)):
                            target[at] += strength * weights[event, uint64(columns[at])]
                    link = uint64(links[link, 2])
        for used in range(1, size + 1):
            heads[uint64(links[used, 0] & (_SLOTS - 1))] = 0
