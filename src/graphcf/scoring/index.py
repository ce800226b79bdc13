"""An approximate index: a source of candidates for a model's inner product, and its search.

We choose the cells, and FAISS's inverted file scores their items.
"""

from __future__ import annotations

import threading
from copy import copy
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from graphcf.backends.protocol import RankingBackend
from graphcf.core.errors import require
from graphcf.core.tensorfile import check_array
from graphcf.core.threads import in_parallel
from graphcf.scoring.base import Arrays, Ranked, Signal, SparseScores
from graphcf.scoring.one_user import best_of
from graphcf.scoring.users import ItemSet, Limits, UserBatch
from graphcf.scoring.vectors import InnerProduct, ItemBias

DEFAULT_RECALL = 0.95
DEPTH = 20
"""The length of the lists that an index is calibrated on."""
MAX_CELLS = 1 << 16
_FIRST_CELLS, _GROWTH = 24, 2
_BLOCK_USERS = 128
# Past these shares of the items, a pass over all of them is quicker.
_MOST_WORK, _MOST_DEPTH = 1 / 8, 1 / 64


class Calibration(NamedTuple):
    """`recall`, `filtered_recall` and `work` are measured on users whom it did not see."""

    optimism: float
    target: float
    recall: float
    """The share of the exact top 20 that lists hold."""
    filtered_recall: float
    """The same under the worst of three filters."""
    work: float
    """The share of the items that a list scores."""
    candidates: float = 0
    """How many of the best items by the signals beside the inner product a list considers."""


@dataclass(frozen=True, eq=False, repr=False)
class ItemIndex:
    """The items in cells of similar vectors. For a user's vector u, a cell's score bound is

    u · centre + optimism · radius · √(u · metric · u)

    and a search scores every cell whose bound reaches the k-th best score that it has found.
    """

    items: np.ndarray
    cells: np.ndarray
    """uint16: each item's cell."""
    centres: np.ndarray
    radii: np.ndarray
    metric: np.ndarray
    """The covariance within cells, scaled so that the root is 1 for a typical user."""
    calibration: Calibration

    def __repr__(self) -> str:
        _, target, recall, filtered, work, _ = self.calibration
        return (
            f"An index of {len(self.items):,} items in {len(self.centres):,} cells. Lists hold "
            f"{recall:.1%} of the exact top {DEPTH}, and {filtered:.1%} under the worst trial "
            f"filter; the aim was {100 * target:g}%. A list scores {work:.2%} of the items."
        )

    def spreads(self, users: np.ndarray) -> np.ndarray:
        """How much each user's scores vary in a cell of radius 1."""
        squares = np.einsum("ue,ue->u", np.einsum("ud,de->ue", users, self.metric), users)
        return np.sqrt(np.maximum(squares, 0))

    def to_arrays(self) -> dict[str, np.ndarray]:
        arrays = {name: getattr(self, name) for name in ("cells", "centres", "radii", "metric")}
        return arrays | {"calibration": np.array(self.calibration, np.float64)}

    @classmethod
    def from_arrays(cls, items: np.ndarray, arrays: Arrays) -> ItemIndex:
        """Raises ValueError or KeyError for arrays that do not fit the items' vectors."""
        cells, count = arrays["cells"], arrays["radii"].size
        size, width = items.shape
        if (cells.dtype, cells.shape) != (np.uint16, (size,)) or not (
            int(cells.max()) < count <= MAX_CELLS
        ):
            raise ValueError("the index's cells are out of shape or range")
        shapes = {"centres": (count, width), "radii": (count,), "metric": (width, width)}
        for name, shape in (shapes | {"calibration": (len(Calibration._fields),)}).items():
            check_array(f"index's {name}", arrays[name], shape)
        tables = {name: arrays[name].astype(np.float32, copy=False) for name in shapes}
        return cls(items, cells, calibration=Calibration(*arrays["calibration"].tolist()), **tables)


def indexed_part(scorer: Signal, n_items: int) -> InnerProduct:
    """A model with no inner product is indexed as zeros, and its other signals find its items."""
    return scorer.product or ItemBias(np.zeros(n_items))


class IndexSearch:
    """Ranks the union of two kinds of candidates by the whole model's scores: the best by the
    signals beside its inner product, and the items of the cells that could still beat those."""

    def __init__(self, index: ItemIndex, scorer: Signal) -> None:
        self._index, self._scorer, self._cells = index, scorer, _Cells(index)
        self._product = indexed_part(scorer, len(index.items))
        optimism = np.float32(index.calibration.optimism)
        self._routes = np.column_stack([index.centres, optimism * index.radii])

    def of(self, scorer: Signal) -> IndexSearch:
        """The search for another signal with the same inner product."""
        search = copy(self)
        search._scorer = scorer
        return search

    def top_k(
        self, backend: RankingBackend, users: UserBatch, limits: Limits
    ) -> tuple[Ranked, np.ndarray]:
        """`Signal.top_k`, and how many items each list scored. Hard cases are ranked exactly."""
        size, shape = len(self._index.items), (len(users), limits.k)
        top, scores = np.full(shape, -1, np.int32), np.full(shape, -np.inf, np.float32)
        work, queries = np.full(len(users), size), self._product.queries(backend, users)
        # FAISS knows no histories, so it is asked for enough items to lose all the excluded ones.
        depths = limits.k + limits.excluded.indptr[1:] - limits.excluded.indptr[:-1]

        def search(some: np.ndarray) -> None:
            if (depth := int(depths[some[-1]])) <= _MOST_DEPTH * size:
                asked = users[some], queries[some], limits.of(some), depth
                top[some], scores[some], work[some] = self._search(backend, *asked)

        if len(blocks := _blocks(depths)) == 1:
            search(blocks[0])
        else:
            in_parallel(search, blocks, getattr(backend, "threads", 1))
        if len(left := (work >= size).nonzero()[0]):
            exact = self._scorer.top_k(backend, users[left], limits.of(left))
            top[left], work[left], width = -1, size, exact[0].shape[1]
            top[left, :width], scores[left, :width] = exact
        return (top, scores), work

    def candidates(
        self, users: UserBatch, limits: Limits, at: int
    ) -> tuple[SparseScores, SparseScores]:
        """The user `at`'s scores beside the inner product: the candidates', and the others'."""
        _, excluded, allowed = limits
        items, scores = self._scorer.sparse_scores(users[at : at + 1])
        places = _places(items, excluded.indices[slice(*excluded.indptr[at : at + 2])])
        qualifies = allowed.mask[items] if allowed else np.ones(len(items), bool)
        qualifies[places[places >= 0]] = False
        items, scores = items[qualifies], scores[qualifies]
        if not 0 < (count := int(self._index.calibration.candidates)) < len(items):
            return (items, scores), (items[:0], scores[:0])
        best = scores >= np.partition(scores, -count)[-count]
        return (items[best], scores[best]), (items[~best], scores[~best])

    def _search(
        self,
        backend: RankingBackend,
        users: UserBatch,
        queries: np.ndarray,
        limits: Limits,
        depth: int,
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Ever more cells, until none can beat the list. One that gives up counts every item."""
        size, count, (k, excluded, allowed) = len(self._index.items), len(self._routes), limits
        aims = np.concatenate([queries, self._index.spreads(queries)[:, None]], 1)
        top = np.full((len(users), k), -1, np.int32)
        scores, work = np.full(top.shape, -np.inf, np.float32), np.zeros(len(users), np.int64)
        sparse = []
        for at in range(len(users) if self._scorer.beside_product else 0):
            sparse.append(self.candidates(users, limits, at))
            items, values = sparse[-1][0]
            values = values + np.einsum("id,d->i", self._index.items.take(items, 0), queries[at])
            best, work[at] = best_of(values, k), len(items)
            top[at, : len(best)], scores[at, : len(best)] = items[best], values[best]
        active, visited = np.arange(len(users)), np.empty((len(users), 0), np.int32)
        # A round has a fixed cost, so longer lists and tighter filters start with more cells.
        rarity = size / max(allowed.count, 1) if allowed else 1
        first = int(_FIRST_CELLS * max(1, rarity * k / DEPTH) ** 0.5)
        while len(active):
            done, each = visited.shape[1], np.arange(len(active) + 1)
            step = min(max(first, _GROWTH * done), count - done)
            barred = each * done, visited.ravel(), each[:-1].astype(np.int32)
            cells, bounds = backend.top_k(aims[active], self._routes, step, *barred)
            if not cells.size:
                break
            probes = np.where(bounds >= scores[active, -1:], cells, -1)
            work[active] += self._cells.sizes[probes].sum(1)
            probes[gives_up := work[active] > _MOST_WORK * size] = -1
            items, values = self._cells.best(queries[active], probes, depth, allowed)
            if len(excluded):
                items[excluded.find(active[:, None], items) >= 0] = -1
            for row, at in enumerate(active.tolist() if sparse else ()):
                (scored, _), (others, added) = sparse[at]
                items[row, _places(scored, items[row]) >= 0] = -1
                values[row] += np.append(added, np.float32(0))[_places(others, items[row])]
            values[items < 0] = -np.inf
            items = np.concatenate([top[active], items], 1)
            values = np.concatenate([scores[active], values], 1)
            kept = each[:-1, None], np.lexsort((items, -values))[:, :k]
            top[active], scores[active] = items[kept], values[kept]
            work[active[gives_up]] = size
            goes_on = (bounds[:, -1] >= scores[active, -1]) & ~gives_up
            if len(active := active[goes_on]):
                visited = np.sort(np.concatenate([visited, cells], 1)[goes_on])
        work[active] = size
        return top, scores, work


def _places(rising: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Where each of `wanted` is in `rising`, or -1."""
    at = rising.searchsorted(wanted)
    return np.where(np.append(rising, -2)[at] == wanted, at, -1)


class _Cells:
    """FAISS copies a cell's vectors when a search first needs them, so starting costs little."""

    def __init__(self, index: ItemIndex) -> None:
        self._faiss = faiss = require("faiss", "ann")
        self._items, (count, width) = index.items, index.centres.shape
        # One spare place at the end takes the cell -1, which FAISS skips.
        self.sizes = np.bincount(index.cells, minlength=count + 1)
        self._members = np.argsort(index.cells, kind="stable").astype(np.int64, copy=False)
        self._ends = self.sizes.cumsum()
        self._absent, self._lock = self.sizes > 0, threading.Lock()
        self._file = faiss.IndexIVFFlat(
            faiss.IndexFlatIP(width), width, count, faiss.METRIC_INNER_PRODUCT
        )
        self._file.is_trained = True

    def best(
        self, users: np.ndarray, probes: np.ndarray, depth: int, allowed: ItemSet | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each user's best eligible items in their cells, or -1, and the inner products.

        With the cells given, FAISS stays on the calling thread. Its own would not survive a fork.
        """
        if (absent := self._absent[probes]).any():
            self._copy(probes[absent])
        faiss, pointer = self._faiss, self._faiss.swig_ptr
        parameters = faiss.SearchParametersIVF()
        parameters.nprobe = probes.shape[1]
        if allowed:
            # `parameters` holds only a pointer to it, so it needs a name until the search ends.
            selector = faiss.IDSelectorBitmap(len(bits := allowed.bits), pointer(bits))
            parameters.sel = selector
        cells, unused = probes.astype(np.int64), np.zeros(probes.shape, np.float32)
        shape = len(users), depth
        values, items = np.empty(shape, np.float32), np.empty(shape, np.int64)
        arrays = map(pointer, (cells, unused, values, items))
        # The wrapper without `_c` takes no parameters.
        self._file.search_preassigned_c(
            len(users), pointer(users), depth, *arrays, False, parameters
        )
        return items, values

    def _copy(self, cells: np.ndarray) -> None:
        pointer = self._faiss.swig_ptr
        with self._lock:
            for cell in set(cells[self._absent[cells]].tolist()):
                members = self._members[self._ends[cell] - self.sizes[cell] : self._ends[cell]]
                codes = self._items.take(members, 0).view(np.uint8)
                self._file.invlists.add_entries(
                    cell, len(members), pointer(members), pointer(codes)
                )
                self._absent[cell] = False


def _blocks(depths: np.ndarray) -> list[np.ndarray]:
    """Users whose depths are within a factor of 2, with the deepest last."""
    if len(depths) == 1:
        return [np.zeros(1, np.intp)]
    order = depths.argsort()
    groups = np.split(order, np.diff(np.frexp(depths[order])[1]).nonzero()[0] + 1)
    return [
        group[start : start + _BLOCK_USERS]
        for group in groups
        for start in range(0, len(group), _BLOCK_USERS)
    ]
