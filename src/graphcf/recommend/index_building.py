"""Building an index: cells by k-means, then the least search that reaches a recall."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from numbers import Real

import numpy as np
import scipy.sparse

from graphcf.backends import open_backend
from graphcf.backends.blas import one_blas_thread
from graphcf.backends.protocol import RankingBackend
from graphcf.core.errors import ConfigError, require
from graphcf.recommend.pipeline import Pipeline
from graphcf.scoring.index import (
    DEPTH,
    MAX_CELLS,
    Calibration,
    IndexSearch,
    ItemIndex,
    indexed_part,
)
from graphcf.scoring.users import ItemSet, Limits, UserBatch

LEAST_RECALL, MOST_RECALL = 0.5, 0.999
_CELLS_PER_ROOT = 4
_ITEMS_PER_CELL, _ROUNDS = 32, 8  # of k-means
_TRIAL_USERS = 1024
_CANDIDATES = 128, 512, 2048, 8192, 2**31
_SAMPLE = 8192
_BLOCK = 32_768
_TINY = 1e-30


def build_index(pipeline: Pipeline, recall: float, threads: int | None) -> ItemIndex:
    if not (isinstance(recall, Real) and LEAST_RECALL <= recall <= MOST_RECALL):
        raise ConfigError(
            f"recall is {recall!r:.60}, but must be from {LEAST_RECALL} to {MOST_RECALL}. Try 0.95."
        )
    require("faiss", "ann")
    backend, rng = open_backend(threads=threads), np.random.default_rng(0)
    data, degrees = pipeline.data, np.maximum(pipeline.degrees, 1).astype(np.float32)
    product, rows = indexed_part(pipeline.scorer, len(degrees)), trial_users(len(data.users))
    spaced = np.arange(0, len(data.users), 1 + len(data.users) // _SAMPLE)
    items, sample = product.item_vectors, product.queries(backend, UserBatch(data, spaced))
    sample = sample.astype(np.float64)
    with one_blas_thread():
        index = _described(items, _cells(backend, items, sample, degrees, rng), sample, degrees)
        filters = [None, *_hard_filters(sample, items, degrees, rng)]
        fitting, checking = (
            [_Trial(pipeline, backend, half, allowed) for allowed in filters]
            for half in (rows[::2], rows[1::2] if len(rows) > 1 else rows)
        )
        index = _calibrated(index, float(recall), fitting)
        (reached, work), *filtered = (trial.measured(index) for trial in checking)
    found = {"recall": reached, "filtered_recall": min(filtered)[0], "work": work}
    return replace(index, calibration=index.calibration._replace(**found))


def trial_users(n_users: int) -> np.ndarray:
    """Half of them calibrate an index, and the others measure it."""
    count = min(n_users, 2 * _TRIAL_USERS)
    return np.random.default_rng(0).choice(n_users, count, replace=False).astype(np.int32)


def _cells(
    backend: RankingBackend,
    items: np.ndarray,
    users: np.ndarray,
    degrees: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """Items are near if users score them alike. Popular ones, which fill lists, get finer cells."""
    # Half of the mean user goes. With all of it, cells split tastes by popularity; with none,
    # they mix popular items with ones that no list holds.
    axes, mean = _root(users - users.mean(0) / 2), items.mean(0, dtype=np.float64).astype("f4")
    count = min(int(_CELLS_PER_ROOT * len(items) ** 0.5), len(items), MAX_CELLS)
    drawn = np.argsort(rng.exponential(size=len(items)) / degrees)[: count * _ITEMS_PER_CELL]
    points = (items[drawn] - mean) @ axes
    centres = points[:count].copy()
    # On our own kernel: `faiss.Kmeans` takes its wheels' BLAS, which ran 7 times as long.
    for _ in range(_ROUNDS):
        nearest = _nearest(backend, points, centres)
        used = np.unique(nearest)
        centres[used] = (_averaging(nearest, np.ones(len(points))) @ points)[used]
    cells = [_nearest(backend, (items[some] - mean) @ axes, centres) for some in _blocks(items)]
    return np.unique(np.concatenate(cells), return_inverse=True)[1].astype(np.uint16)


def _described(
    items: np.ndarray, cells: np.ndarray, users: np.ndarray, degrees: np.ndarray
) -> ItemIndex:
    """A radius is how far a typical user's scores in a cell are from that of its centre."""
    averaging, axes = _averaging(cells, degrees), _root(users)
    centres = averaging @ items
    squares, metric = [], np.zeros((items.shape[1],) * 2)
    for some in _blocks(items):
        offsets = items[some] - centres[cells[some]]
        squares.append(np.square(offsets @ axes).sum(1))
        metric += offsets.T @ offsets
    metric /= ((users @ metric) * users).sum(1).mean() + _TINY
    radii = np.sqrt(averaging @ np.concatenate(squares))
    return ItemIndex(items, cells, centres, radii, metric.astype("f4"), Calibration(0, 0, 0, 0, 0))


def _hard_filters(
    users: np.ndarray, items: np.ndarray, degrees: np.ndarray, rng: np.random.Generator
) -> Iterator[ItemSet]:
    """A random tenth; all but the most popular tenth; and a tenth that follows taste."""
    one, other = users[rng.integers(len(users), size=2)].astype(np.float32)
    tenth = -(-len(items) // 10)
    for values, wanted in (rng.random(len(items)), 1), (degrees, 0), (items @ (one - other), 1):
        highest = np.zeros(len(items), bool)
        highest[np.argpartition(values, -tenth)[-tenth:]] = True
        yield ItemSet(highest == wanted)


def _calibrated(index: ItemIndex, target: float, trials: list[_Trial]) -> ItemIndex:
    """The fewest candidates, and for those the least optimism, that reach the target."""
    for count in _CANDIDATES if trials[0].scorer.beside_product else (0,):
        index = replace(index, calibration=Calibration(0, target, 0, 0, 0, count))
        optimism = max(trial.optimism(index) for trial in trials)
        index = replace(index, calibration=index.calibration._replace(optimism=optimism))
        # A little more than the target, because other users will differ from these.
        if not count or all(each.measured(index)[0] >= (1 + 4 * target) / 5 for each in trials):
            break
    return index


class _Trial:
    """Some users' exact lists under one filter, to set beside those of an index."""

    def __init__(
        self, pipeline: Pipeline, backend: RankingBackend, rows: np.ndarray, allowed: ItemSet | None
    ) -> None:
        self.scorer, users = pipeline.scorer, UserBatch(pipeline.data, rows)
        self._asked = backend, users, Limits(DEPTH, users.excluded(pipeline.repeats), allowed)
        self._top, self._scores = self.scorer.top_k(*self._asked)

    def optimism(self, index: ItemIndex) -> float:
        """The least with which enough of the exact lists are candidates or in visited cells."""
        backend, users, limits = self._asked
        # A list that is short is ranked exactly in any case.
        if not len(full := (self._top[:, -1] >= 0).nonzero()[0]):
            return 0.0
        queries = indexed_part(self.scorer, len(index.items)).queries(backend, users[full])
        cells, target = index.cells[self._top[full]], index.calibration.target
        gaps = self._scores[full, -1:] - np.einsum("ud,ukd->uk", queries, index.centres[cells])
        reaches = index.spreads(queries)[:, None] * index.radii[cells].astype(np.float64)
        needs = np.divide(gaps, reaches, out=np.zeros_like(reaches), where=reaches > _TINY)
        search = IndexSearch(index, self.scorer)
        for row, at in enumerate(full.tolist() if self.scorer.beside_product else ()):
            (items, _), _ = search.candidates(users, limits, at)
            needs[row, np.isin(self._top[at], items)] = 0
        # Two standard errors more, because other users will differ from these.
        error = (needs <= np.quantile(needs, target)).mean(1).std() / len(full) ** 0.5
        return max(0.0, float(np.quantile(needs, min(target + 2 * error, (1 + target) / 2))))

    def measured(self, index: ItemIndex) -> tuple[float, float]:
        """The share of the exact lists that the index finds, and of the items that it scores."""
        (top, _), work = IndexSearch(index, self.scorer).top_k(*self._asked)
        found = (self._top[:, :, None] == top[:, None]).any(2)[self._top >= 0]
        return float(found.mean()) if found.size else 1.0, float(work.mean() / len(index.items))


def _nearest(backend: RankingBackend, points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """The least |p − c|² is the largest p · c − |c|² / 2."""
    queries = np.column_stack([points, np.ones(len(points), np.float32)])
    table = np.column_stack([centres, -0.5 * np.square(centres).sum(1)])
    nothing_seen = np.zeros(len(points) + 1, np.int64), np.zeros(0, np.int32)
    rows = np.arange(len(points), dtype=np.int32)
    return backend.top_k(queries, table, 1, *nothing_seen, rows)[0][:, 0]


def _averaging(cells: np.ndarray, weights: np.ndarray) -> scipy.sparse.csr_array:
    """The matrix that takes each cell's weighted mean of a table's rows."""
    shares = (weights / np.bincount(cells, weights)[cells]).astype(np.float32)
    return scipy.sparse.csr_array((shares, (cells.astype(np.int32), np.arange(len(cells)))))


def _root(users: np.ndarray) -> np.ndarray:
    """Axes along which a vector's length is the root mean square of its scores."""
    squares, axes = np.linalg.eigh(users.T @ users / len(users))
    return (axes * np.sqrt(np.maximum(squares, 0))).astype(np.float32)


def _blocks(table: np.ndarray) -> Iterator[slice]:
    return (slice(start, start + _BLOCK) for start in range(0, len(table), _BLOCK))
