"""Which users and positive pairs each step sees."""

import math
from typing import Any, Literal, NamedTuple

import numpy as np

from graphcf.backends.keys import generator
from graphcf.backends.protocol import Array, Sparse
from graphcf.backends.rows import regular
from graphcf.graph.graph import Graph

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
    cuts: np.ndarray
    """On the host: the row at which each community of users starts, and the end."""


class Draw(NamedTuple):
    """What the host decides of a batch."""

    users: np.ndarray
    ids: np.ndarray
    entries: Any
    """The place of each row's pair in the graph; or, where rows have all their pairs, how many."""
    share: float


def steps_per_epoch(batching: Batching, size: int, users: int, pairs: int) -> int:
    return math.ceil((users if batching == "users" else pairs) / size)


class Batches:
    """Batches as a pure function of the step.

    - `pairs`: each epoch goes through the pairs in a new order, one pair a row.
    - `sampled_users`: each row is a user drawn uniformly, with one of their items.
    - `users`: each epoch goes through the users in a new order, with all of their items.

    Every process draws the whole batch, and keeps the rows of its own users.
    """

    def __init__(self, graph: Graph, batching: Batching, size: int, key: int) -> None:
        self._graph, self._batching, self._key = graph, batching, key
        shard = graph.shard
        self._sizes = shard.for_all_users(np.diff(graph.pairs.indptr))
        self._starts = self._sizes.cumsum() - self._sizes
        self._active = np.flatnonzero(self._sizes).astype(np.int32)
        self._row_of = np.full(shard.n_users, -1, np.int32)
        self._row_of[shard.numbers] = np.arange(graph.sizes.users)
        self._count = len(self._active) if batching == "users" else shard.n_pairs
        self._size = min(size, self._count)
        self.usual_pairs = None if batching == "users" else self._size
        """How many pairs a batch has, unless it is the last of an epoch or they vary."""
        self.per_epoch = steps_per_epoch(batching, size, len(self._active), shard.n_pairs)
        self._shuffled: tuple[int, np.ndarray] = -1, self._active

    def at(self, step: int) -> Batch:
        return self.gathered(self.draw(step))

    def draw(self, step: int) -> Draw:
        users, ids, places = self._choose(step)
        own = self._row_of[users] >= 0
        share, users = len(users) / self._count, users[own]
        rows, ids = self._row_of[users], ids[own].astype(np.int64)
        if places is None:
            return Draw(rows, ids, int(self._sizes[users].sum()), share)
        return Draw(rows, ids, self._graph.pairs.indptr[rows] + places[own], share)

    def gathered(self, draw: Draw) -> Batch:
        graph, backend, matrix = self._graph, self._graph.backend, self._graph.by_user
        rows = backend.array(draw.users)
        if self._batching != "users":
            chosen = backend.array(draw.entries)
            positives = regular(backend, matrix.indices[chosen][:, None], matrix.values[chosen])
        elif len(rows) == graph.sizes.users:
            positives = matrix
        else:
            positives = backend.take_rows(matrix, rows, draw.entries)
        cuts = np.array([0, len(rows)])
        if graph.communities is not None and self._batching == "users":
            cuts = draw.users.searchsorted(graph.communities)
        return Batch(rows, backend.array(draw.ids), positives, draw.share, cuts)

    def _choose(self, step: int) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        """Each row's user and id, and which of the user's items it has, unless it has all."""
        if self._batching == "users":
            users = self._active[self._next_of_epoch(step)]
            return users, users, None
        if self._batching == "pairs":
            pairs = self._next_of_epoch(step)
            users = self._starts.searchsorted(pairs, "right") - 1
            return users, pairs, pairs - self._starts[users]
        draws = generator(self._key, step)
        users = np.sort(draws.choice(self._active, self._size))
        places = (draws.random(len(users)) * self._sizes[users]).astype(np.int64)
        return users, np.arange(len(users)), places

    def _next_of_epoch(self, step: int) -> np.ndarray:
        if self.per_epoch == 1:
            return np.arange(self._count)
        epoch, part = divmod(step, self.per_epoch)
        if self._shuffled[0] != epoch:
            small = self._count < 2**31
            self._shuffled = epoch, np.arange(self._count, dtype=np.int32 if small else np.int64)
            generator(self._key, epoch).shuffle(self._shuffled[1])
        # Large batches are evened out: a tiny last one would be a step of pure noise.
        size = self._count / self.per_epoch if self._batching == "users" else self._size
        return np.sort(self._shuffled[1][round(part * size) : round((part + 1) * size)])
