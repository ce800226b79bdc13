"""The user-item graph, and propagation over it."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from graphcf.backends.keys import derive
from graphcf.backends.protocol import Array, Device, Rows, SortedSparse, Sparse
from graphcf.backends.rows import add_rows, rescaled
from graphcf.data.ids import IdMap
from graphcf.data.pairs import Pairs
from graphcf.data.shards import Shard

T = TypeVar("T")
USERS, ITEMS = SIDES = 0, 1


class Sides(NamedTuple, Generic[T]):
    """One value for the users and one for the items."""

    users: T
    items: T


def sides(values: Iterable[T]) -> Sides[T]:
    return Sides(*values)


EVERY_ROW: Sides[Rows] = Sides(None, None)


class Graph:
    """A weighted users × items matrix on a backend.

    With a `shard` it holds one process's users. Every process then has the same item tables, and
    sums over users are added up across the processes.
    `order` gives the data's index of each node, if the nodes have been renumbered. `communities`
    then has the row at which each community of users starts, and the end.
    """

    def __init__(
        self,
        backend: Device,
        pairs: Pairs,
        weights: np.ndarray | None = None,
        shard: Shard | None = None,
        order: Sides[np.ndarray] | None = None,
        ids: Sides[IdMap] | None = None,
        communities: np.ndarray | None = None,
    ) -> None:
        self.backend, self.pairs, self._order, self.ids = backend, pairs, order, ids
        self.shard = shard or Shard.alone(pairs)
        self.processes, self.communities = self.shard.processes, communities
        self.sizes = Sides(*pairs.shape)
        self.whole_sizes = Sides(self.shard.n_users, pairs.n_items)
        self.weights = np.ones(len(pairs), np.float32) if weights is None else weights
        self.by_user: Sparse = SortedSparse(
            *map(backend.array, (pairs.indptr, pairs.indices, self.weights))
        )
        self.degrees = sides(
            backend.array(counts.astype(np.float32))
            for counts in (np.diff(pairs.indptr), self.processes.total(pairs.item_degrees()))
        )
        """How many edges each node has, whatever their weights."""

    @cached_property
    def edges(self) -> Sides[Sparse]:
        """Each user's items, and each item's users."""
        back = self.pairs.to_scipy(self.weights).tocsc()
        values = self.weights if (self.weights == 1).all() else back.data  # one array less
        arrays = back.indptr.astype(np.int64), back.indices.astype(np.int32, copy=False), values
        return Sides(self.by_user, SortedSparse(*map(self.backend.array, arrays)))

    @cached_property
    def numbers(self) -> Sides[Array]:
        """Each node's int64 number among those of all processes. It seeds its random draws."""
        return sides(map(self.backend.array, (self.shard.numbers, np.arange(self.sizes.items))))

    def sums(self, values: Array) -> Sides[Array]:
        """For each node, the sum of `values` over its edges, given in the order of `by_user`."""
        nodes = self.backend.array(self.pairs.user_indices()), self.by_user.indices
        sums = sides(self.backend.bincount(nodes[s], values, self.sizes[s]) for s in SIDES)
        self.processes.add_up(sums.items)
        return sums

    def add_up(self, items: Array, rows: Rows = None) -> None:
        """Complete those rows of an item table, of which each process has its own users' share."""
        if rows is None:
            self.processes.add_up(items)
        elif self.processes.count > 1:
            self.processes.add_up(chosen := items[rows])
            items[rows] = chosen

    def tables(self, width: int) -> Sides[Array]:
        """A table of zeros for each side."""
        return sides(self.backend.zeros(size, width) for size in self.sizes)

    def export(self, side: int, table: Array) -> np.ndarray:
        """One side's table on the host, with its rows numbered as in the data."""
        host = self.backend.to_numpy(table)
        return host if self._order is None else host.take(np.argsort(self._order[side]), 0)

    def original_indices(self, side: int) -> np.ndarray:
        """The data's index of each node."""
        return np.arange(self.sizes[side]) if self._order is None else self._order[side]

    def adopt(self, side: int, host: np.ndarray) -> Array:
        """The reverse of `export`."""
        return self.backend.array(host if self._order is None else host.take(self._order[side], 0))

    def propagation(
        self,
        row_power: float = 0.5,
        column_power: float = 0.5,
        *,
        self_loops: bool = False,
        damping: float = 0.0,
    ) -> "Propagation":
        """D^-row_power · A · D^-column_power, with A + I and D + I for `self_loops`.

        `damping` is added to every degree.
        """
        xp = self.backend.xp
        degrees = [each + self_loops + damping for each in self.sums(self.by_user.values)]
        degrees = [xp.where(each > 0, each, 1.0) for each in degrees]

        def scaled(left: float, right: float) -> Sides[Sparse]:
            return sides(
                rescaled(self.backend, self.edges[s], degrees[s] ** -left, degrees[1 - s] ** -right)
                for s in SIDES
            )

        forward = scaled(row_power, column_power)
        backward = forward if row_power == column_power else scaled(column_power, row_power)
        loops = sides(d ** -(row_power + column_power) for d in degrees) if self_loops else None
        return Propagation(self, forward, backward, loops)

    def edge_ids(self, side: int) -> Array:
        """user · items + item for each entry of `edges[side]`, in 64 bits."""
        matrix = self.edges[side]
        rows = self.backend.per_entry(self.numbers[side], matrix)
        columns = self.numbers[1 - side][matrix.indices]
        users, items = (rows, columns) if side == USERS else (columns, rows)
        return users * self.sizes.items + items


@dataclass(frozen=True)
class Propagation:
    """A matrix M over all nodes, held as its users ← items and items ← users blocks."""

    graph: Graph
    blocks: Sides[Sparse]
    transposed: Sides[Sparse]
    """The same two blocks of Mᵀ."""
    loops: Sides[Array] | None
    """The diagonal."""

    def apply(
        self,
        source: Sides[Array],
        out: Sides[Array],
        *,
        rows: Sides[Rows] = EVERY_ROW,
        add: Sides[Array] | None = None,
        scale: float = 1.0,
        half: bool = False,
    ) -> None:
        """out[rows] = scale · (M source + add)[rows]. `half` may round the source.

        `out` may be `add`. Its users' table may instead be that of `source`.
        """
        graph, backend = self.graph, self.graph.backend
        for side in ITEMS, USERS:
            terms: list[tuple[Array, Array]] = [] if add is None else [(add[side], None)]
            if self.loops is not None:
                terms.insert(source[side] is not out[side], (source[side], self.loops[side]))
            if side == ITEMS and not graph.processes.is_first:
                terms = []  # they are whole on every process, and must count once
            first, weights = terms[0] if terms else (None, None)
            operands = self.blocks[side], source[1 - side], out[side]
            backend.product(
                *operands, rows=rows[side], add=first, add_weights=weights, scale=scale, half=half
            )
            for table, weights in terms[1:]:
                add_rows(backend, out[side], table, rows[side], weights, scale)
        graph.add_up(out.items, rows.items)

    def apply_to_few(self, source: Sides[Array], rows: Sides[Rows], out: Sides[Array]) -> None:
        """out = M source, for a source that is zero outside a few `rows` of each side."""
        backend = self.graph.backend
        for side in SIDES:
            backend.product_of_few(self.blocks[side], source[1 - side], rows[1 - side], out[side])
            if side == ITEMS:
                self.graph.add_up(out.items)
            if self.loops is not None:
                add_rows(backend, out[side], source[side], rows[side], self.loops[side])

    def add_transposed(
        self, source: Sides[Array], out: Sides[Array], rows: Sides[Rows], half: bool = False
    ) -> None:
        """out += Mᵀ source, where the source is zero outside `rows` and is not read there."""
        backend = self.graph.backend
        if rows.users is None and rows.items is None:
            return Propagation(self.graph, self.transposed, self.blocks, self.loops).apply(
                source, out, add=out, half=half
            )
        if not self.graph.processes.is_first:
            backend.clear(out.items)
        for side in SIDES:
            target = out[1 - side]
            if rows[side] is None:
                backend.product(
                    self.transposed[1 - side], source[side], target, add=target, half=half
                )
            else:
                backend.add_transposed(self.blocks[side], source[side], target, rows[side])
            if side == USERS:
                self.graph.add_up(target)
            if self.loops is not None:
                add_rows(backend, out[side], source[side], rows[side], self.loops[side])
        return None

    def without_edges(self, key: int, rate: float) -> "Propagation":
        """Drop each entry of M with probability `rate`, and scale the rest by 1 / (1 − rate)."""
        if not rate:
            return self
        ids = [self.graph.edge_ids(side) for side in SIDES]

        def thinned(block: Sparse, side: int, receiver: int) -> Sparse:
            kept = self._kept(derive(key, receiver), ids[side], rate)
            return block.with_values(block.values * kept)

        loops = self.loops and sides(
            self.loops[s] * self._kept_nodes(derive(key, "loops"), s, rate) for s in SIDES
        )
        blocks = sides(thinned(self.blocks[s], s, s) for s in SIDES)
        transposed = sides(thinned(self.transposed[s], s, 1 - s) for s in SIDES)
        return Propagation(self.graph, blocks, transposed, loops)

    def without_nodes(self, key: int, rate: float) -> "Propagation":
        """Silence each node with probability `rate`, except to itself, and rescale the rest."""
        if not rate:
            return self
        backend = self.graph.backend
        kept = [self._kept_nodes(key, side, rate) for side in SIDES]
        ones = [backend.xp.ones_like(each) for each in kept]
        return replace(
            self,
            blocks=sides(rescaled(backend, self.blocks[s], ones[s], kept[1 - s]) for s in SIDES),
            transposed=sides(rescaled(backend, self.transposed[s], kept[s]) for s in SIDES),
        )

    def _kept_nodes(self, key: int, side: int, rate: float) -> Array:
        return self._kept(derive(key, side), self.graph.numbers[side], rate)

    def _kept(self, key: int, ids: Array, rate: float) -> Array:
        backend = self.graph.backend
        kept = backend.uniform(key, ids, 1)[:, 0] >= rate
        return backend.xp.asarray(kept, dtype=backend.xp.float32) / (1 - rate)
