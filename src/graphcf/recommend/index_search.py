"""Lists from an index: we choose the cells, and FAISS's inverted file scores their items."""

from __future__ import annotations

import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from graphcf.backends.protocol import RankingBackend
from graphcf.core.errors import ConfigError
from graphcf.core.extras import require
from graphcf.data.pairs import Pairs
from graphcf.recommend.eligibility import Choice
from graphcf.scoring.index import DEPTH, ItemIndex
from graphcf.scoring.scorers import Ranked, VectorScorer

_FIRST_CELLS, _GROWTH = 24, 2
_BLOCK_USERS = 128
# Past these shares of the items, a pass over all of them is quicker.
_MOST_WORK, _MOST_DEPTH = 1 / 8, 1 / 64


def search_if_installed(index: ItemIndex) -> IndexSearch | None:
    try:
        return IndexSearch(index)
    except ConfigError as error:
        warnings.warn(f"Ranking exactly, without the model's index. {error}", stacklevel=5)
        return None


class IndexSearch:
    def __init__(self, index: ItemIndex) -> None:
        self._index, self._cells = index, _Cells(index)
        optimism = np.float32(index.calibration.optimism)
        self._routes = np.column_stack([index.centres, optimism * index.radii])

    def top_k(
        self,
        scorer: VectorScorer,
        backend: RankingBackend,
        history: Pairs,
        rows: np.ndarray,
        k: int,
        choice: Choice | None = None,
        repeats: bool = False,
    ) -> tuple[Ranked, np.ndarray]:
        """`scorer.top_k`, and how many items each list scored. Hard cases are ranked exactly."""
        size = history.n_items
        top, scores = np.full((len(rows), k), -1, np.int32), np.full((len(rows), k), -np.inf, "f4")
        work = np.full(len(rows), size)
        # FAISS knows no histories, so it is asked for enough items to lose all the seen ones.
        depths = k + (history.indptr[rows + 1] - history.indptr[rows]) * (not repeats)

        def search(some: np.ndarray) -> None:
            if (depth := int(depths[some[-1]])) <= _MOST_DEPTH * size:
                seen = None if repeats else history.take(rows[some])
                users = scorer.user_vectors.take(rows[some], 0)
                found = self._search(backend, users, k, depth, seen, choice)
                top[some], scores[some], work[some] = found

        blocks, threads = _blocks(depths), getattr(backend, "threads", 1)
        if min(threads, len(blocks)) == 1:
            list(map(search, blocks))
        else:
            with ThreadPoolExecutor(threads) as pool:
                list(pool.map(search, blocks))
        if len(left := (work == size).nonzero()[0]):
            eligible = choice.mask if choice else None
            exact = scorer.top_k(backend, history, rows[left], k, eligible, repeats)
            top[left], width = -1, exact[0].shape[1]
            top[left, :width], scores[left, :width] = exact
        return (top, scores), work

    def _search(
        self,
        backend: RankingBackend,
        users: np.ndarray,
        k: int,
        depth: int,
        seen: Pairs | None,
        choice: Choice | None,
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Ever more cells, until the next has no hope. Who gives up has all the items for work."""
        size, count = len(self._index.items), len(self._routes)
        aims = np.concatenate([users, self._index.spreads(users)[:, None]], 1)
        top = np.full((len(users), k), -1, np.int32)
        scores, work = np.full(top.shape, -np.inf, np.float32), np.zeros(len(users), np.int64)
        active, visited = np.arange(len(users)), np.empty((len(users), 0), np.int32)
        # A round has a fixed cost, so longer lists and tighter filters start with more cells.
        rarity = size / max(choice.count, 1) if choice else 1
        first = int(_FIRST_CELLS * max(1, rarity * k / DEPTH) ** 0.5)
        while len(active):
            done, each = visited.shape[1], np.arange(len(active) + 1)
            step = min(max(first, _GROWTH * done), count - done)
            barred = each * done, visited.ravel(), each[:-1].astype(np.int32)
            cells, hopes = backend.top_k(aims[active], self._routes, step, *barred)
            if not cells.size:
                break
            probes = np.where(hopes >= scores[active, -1:], cells, -1)
            work[active] += self._cells.sizes[probes].sum(1)
            probes[gives_up := work[active] > _MOST_WORK * size] = -1
            items, values = self._cells.best(users[active], probes, depth, choice)
            if seen is not None:
                items[seen.find(active[:, None], items) >= 0] = -1
            values[items < 0] = -np.inf
            items = np.concatenate([top[active], items], 1)
            values = np.concatenate([scores[active], values], 1)
            best = each[:-1, None], np.lexsort((items, -values))[:, :k]
            top[active], scores[active] = items[best], values[best]
            work[active[gives_up]] = size
            goes_on = (hopes[:, -1] >= scores[active, -1]) & ~gives_up
            if len(active := active[goes_on]):
                visited = np.sort(np.concatenate([visited, cells], 1)[goes_on])
        work[active] = size
        return top, scores, work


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
        self, users: np.ndarray, probes: np.ndarray, depth: int, choice: Choice | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each user's best eligible items in their cells, or -1, and the inner products.

        With the cells given, FAISS stays on the calling thread. Its own would not survive a fork.
        """
        if (absent := self._absent[probes]).any():
            self._copy(probes[absent])
        faiss, pointer = self._faiss, self._faiss.swig_ptr
        parameters = faiss.SearchParametersIVF()
        parameters.nprobe = probes.shape[1]
        if choice:
            # `parameters` holds only a pointer to it, so it needs a name until the search ends.
            selector = faiss.IDSelectorBitmap(len(bits := choice.bits), pointer(bits))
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
