"""Which users and positive pairs each step sees."""

import math
from typing import Literal, NamedTuple

import numpy as np

from graphcf.backends.graph import Graph
from graphcf.backends.keys import generator
from graphcf.backends.protocol import Array, Sparse
from graphcf.backends.rows import regular

Batching = Literal["pairs", "sampled_users", "users"]


class Batch(NamedTuple):
    users: Array
    """The user of each row. In the papers' batches a user may have several rows."""
    ids: Array
    """A number for each row that no other row of the step has. It seeds the row's draws."""
    positives: Sparse
    """Each row's items, with their weights. No row is empty."""
    share: float
    """The part of an epoch that this is."""


def steps_per_epoch(batching: Batching, size: int, users: int, pairs: int) -> int:
    return math.ceil((users if batching == "users" else pairs) / size)


class Batches:
    """Batches as a pure function of the step.

    - `pairs`: each epoch goes through the pairs in a new order, one pair a row.
    - `sampled_users`: each row is a user drawn uniformly, with one of their items.
    - `users`: each epoch goes through the users in a new order, with all of their items.
    """

    def __init__(self, graph: Graph, batching: Batching, size: int, key: int) -> None:
        self._graph, self._batching, self._key = graph, batching, key
        self._active = np.flatnonzero(np.diff(graph.pairs.indptr)).astype(np.int32)
        self._count = len(self._active if batching == "users" else graph.pairs)
        self._size = min(size, self._count)
        self.per_epoch = steps_per_epoch(batching, size, len(self._active), len(graph.pairs))
        self._pair_users = graph.pairs.user_indices() if batching == "pairs" else self._active
        self._shuffled: tuple[int, np.ndarray] = -1, self._active

    def at(self, step: int) -> Batch:
        backend, matrix = self._graph.backend, self._graph.by_user
        if self._batching == "users":
            users = self._active[self._next_of_epoch(step)]
            rows, ids = backend.array(users), backend.array(users.astype(np.int64))
            whole = len(users) == self._graph.sizes.users
            positives = matrix if whole else backend.take_rows(matrix, rows)
            return Batch(rows, ids, positives, len(users) / self._count)
        if self._batching == "pairs":
            pairs = self._next_of_epoch(step)
            users = self._pair_users[pairs]
        else:
            draws, indptr = generator(self._key, step), self._graph.pairs.indptr
            users = np.sort(draws.choice(self._active, self._size))
            first = indptr.take(users)
            pairs = first + (draws.random(len(users)) * (indptr[1:].take(users) - first)).astype(
                int
            )
        chosen = backend.array(pairs)
        positives = regular(backend, matrix.indices[chosen][:, None], matrix.values[chosen])
        ids = chosen if self._batching == "pairs" else backend.xp.arange(len(pairs))
        return Batch(backend.array(users), ids, positives, len(pairs) / self._count)

    def _next_of_epoch(self, step: int) -> np.ndarray:
        if self.per_epoch == 1:
            return np.arange(self._count)
        epoch, part = divmod(step, self.per_epoch)
        if self._shuffled[0] != epoch:
            self._shuffled = epoch, generator(self._key, epoch).permutation(self._count)
        # Large batches are evened out: a tiny last one would be a step of pure noise.
        size = self._count / self.per_epoch if self._batching == "users" else self._size
        return np.sort(self._shuffled[1][round(part * size) : round((part + 1) * size)])
