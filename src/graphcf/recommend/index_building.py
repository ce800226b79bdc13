"""Building an index: cells by k-means, then the optimism that reaches a recall."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from numbers import Real

import numpy as np
import scipy.sparse

from graphcf.backends import open_backend
from graphcf.backends.blas import one_blas_thread
from graphcf.backends.protocol import RankingBackend
from graphcf.core.errors import ConfigError
from graphcf.core.extras import require
from graphcf.data.pairs import Pairs
from graphcf.recommend.eligibility import Choice
from graphcf.recommend.index_search import IndexSearch
from graphcf.recommend.model_file import MODEL, ModelContents
from graphcf.scoring.index import DEPTH, MAX_CELLS, Calibration, ItemIndex
from graphcf.scoring.scorers import Ranked, VectorScorer

LEAST_RECALL, MOST_RECALL = 0.5, 0.999
_CELLS_PER_ROOT = 4
_ITEMS_PER_CELL, _ROUNDS = 32, 8  # of k-means
_TRIAL_USERS = 1024
_SAMPLE = 8192
_BLOCK = 32_768
_TINY = 1e-30


def build_index(contents: ModelContents, recall: float, threads: int | None) -> ItemIndex:
    scorer = contents.scorers[MODEL]
    if not isinstance(scorer, VectorScorer):
        raise ConfigError(
            f"This {contents.recipe.get('model')} model does not rank by an inner product alone, "
            "which an index needs. Train lightgcn, ultragcn, ngcf or mf, without --repeats."
        )
    if not (isinstance(recall, Real) and LEAST_RECALL <= recall <= MOST_RECALL):
        raise ConfigError(
            f"recall is {recall!r:.60}, but must be from {LEAST_RECALL} to {MOST_RECALL}. Try 0.95."
        )
    require("faiss", "ann")
    backend, rng = open_backend(threads=threads), np.random.default_rng(0)
    users, items = scorer.user_vectors, scorer.item_vectors
    sample = users[:: 1 + len(users) // _SAMPLE].astype(np.float64)
    degrees = np.maximum(contents.degrees, 1)
    with one_blas_thread():
        index = _described(items, _cells(backend, items, sample, degrees, rng), sample, degrees)
        trials = _Trials(backend, scorer, contents.data.pairs, contents.repeats)
        choices = [None, *_hard_filters(scorer, degrees, rng)]
        return trials.calibrated(index, float(recall), trial_users(len(users)), choices)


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
    scorer: VectorScorer, degrees: np.ndarray, rng: np.random.Generator
) -> Iterator[Choice]:
    """A random tenth; all but the most popular tenth; and a tenth that follows taste."""
    users, items = scorer.user_vectors, scorer.item_vectors
    one, other = users[rng.integers(len(users), size=2)]
    tenth = -(-len(items) // 10)
    for values, wanted in (rng.random(len(items)), 1), (degrees, 0), (items @ (one - other), 1):
        highest = np.zeros(len(items), bool)
        highest[np.argpartition(values, -tenth)[-tenth:]] = True
        yield Choice(highest == wanted)


class _Trials:
    """Sets an index's lists beside exact ones."""

    def __init__(
        self, backend: RankingBackend, scorer: VectorScorer, history: Pairs, repeats: bool
    ) -> None:
        self._scorer, self._asked, self._repeats = scorer, (backend, history), repeats

    def calibrated(
        self, index: ItemIndex, target: float, rows: np.ndarray, choices: list[Choice | None]
    ) -> ItemIndex:
        fitting, checking = rows[::2], rows[1::2] if len(rows) > 1 else rows
        optimism = max(self._optimism(index, target, fitting, each) for each in choices)
        search = IndexSearch(replace(index, calibration=Calibration(optimism, target, 0, 0, 0)))
        (recall, work), *filtered = (self._measured(search, checking, each) for each in choices)
        return replace(
            index, calibration=Calibration(optimism, target, recall, min(filtered)[0], work)
        )

    def _optimism(
        self, index: ItemIndex, target: float, rows: np.ndarray, choice: Choice | None
    ) -> float:
        """The least with which enough of the exact lists are in cells that a search must visit."""
        top, scores = self._exact(rows, choice)
        # A list that is short is ranked exactly in any case.
        top, scores, rows = (each[top[:, -1] >= 0] for each in (top, scores, rows))
        if not len(rows):
            return 0.0
        users, cells = self._scorer.user_vectors[rows], index.cells[top]
        gaps = scores[:, -1:] - np.einsum("ud,ukd->uk", users, index.centres[cells])
        reaches = index.spreads(users)[:, None] * index.radii[cells].astype(np.float64)
        needs = np.divide(gaps, reaches, out=np.zeros_like(reaches), where=reaches > 0)
        # Two standard errors more, because other users will differ from these.
        error = (needs <= np.quantile(needs, target)).mean(1).std() / len(rows) ** 0.5
        return max(0.0, float(np.quantile(needs, min(target + 2 * error, (1 + target) / 2))))

    def _measured(
        self, search: IndexSearch, rows: np.ndarray, choice: Choice | None
    ) -> tuple[float, float]:
        exact, _ = self._exact(rows, choice)
        asked = *self._asked, rows, DEPTH, choice, self._repeats
        (top, _), work = search.top_k(self._scorer, *asked)
        found = (exact[:, :, None] == top[:, None]).any(2)[exact >= 0]
        share = work.mean() / len(self._scorer.item_vectors)
        return float(found.mean()) if found.size else 1.0, float(share)

    def _exact(self, rows: np.ndarray, choice: Choice | None) -> Ranked:
        asked = *self._asked, rows, DEPTH
        if choice and choice.count:
            return self._scorer.top_among(*asked, choice.indices, self._repeats)
        return self._scorer.top_k(*asked, choice.mask if choice else None, self._repeats)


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
