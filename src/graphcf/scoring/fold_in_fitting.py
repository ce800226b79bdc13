"""Fitting a fold-in, by least squares against the vectors that training gave to known users."""

from dataclasses import replace

import numpy as np

from graphcf.backends.blas import one_blas_thread
from graphcf.backends.protocol import RankingBackend
from graphcf.data.pairs import Pairs
from graphcf.graph.edge_weights import EdgeWeights
from graphcf.scoring.fold_in import FoldIn
from graphcf.scoring.scorers import VectorScorer

_USERS_PER_COLUMN = 40
_FEWEST_USERS = 3000
_USERS_FOR_STEPS = 300


def fit_fold_in(
    backend: RankingBackend, scorer: VectorScorer, pairs: Pairs, edges: EdgeWeights, steps: int
) -> FoldIn:
    items, width = scorer.item_vectors, scorer.item_vectors.shape[1]
    count = min(pairs.n_users, max(_FEWEST_USERS, _USERS_PER_COLUMN * width))
    generator = np.random.default_rng(0)
    rows = generator.choice(pairs.n_users, count, replace=False)
    histories, users = pairs.take(rows), scorer.user_vectors[rows]
    sizes = np.diff(histories.indptr)
    one_each = histories.indices[histories.indptr[:-1] + generator.integers(sizes)]
    single_items = Pairs(np.arange(count + 1), one_each, pairs.n_items)
    centre, unset = items.mean(0, dtype=np.float64).astype("f4"), np.zeros((0, 2), "f4")
    whole, sharpness = np.array([[np.quantile(sizes, 0.1)], [1 / scorer.spread()]], np.float32)
    blank = FoldIn(items, edges, centre, unset, unset, whole, unset, sharpness, unset)
    with one_blas_thread():
        # Errors count as they show in the scores, so that no column's scale matters.
        metric = _covariance(items[:: 1 + len(items) // 4096])
        fits = [_regression(blank.summaries(each), users) for each in (single_items, histories)]
        bases, mappings, errors = map(np.array, zip(*fits, strict=True))
        fold_in = replace(blank, bases=bases, mappings=mappings, preconditioner=errors[1])
        few = np.arange(min(count, _USERS_FOR_STEPS))
        return _with_steps(backend, fold_in, histories.take(few), users[few], metric, steps)


def _regression(summaries: np.ndarray, users: np.ndarray) -> list[np.ndarray]:
    """The base, the mapping and the covariance of the errors, where steps have room to move."""
    inputs = summaries.astype(np.float64)
    gram, centred = _covariance(inputs), inputs - inputs.mean(0)
    # The fewer users there are to a column, the more of a fit would be their noise.
    ridge = gram.trace() / len(inputs) + 1e-12
    target = centred.T @ (users - users.mean(0)) / len(inputs)
    mapping = np.linalg.solve(gram + ridge * np.eye(len(gram)), target)
    base = users.mean(0) - inputs.mean(0) @ mapping
    return [each.astype("f4") for each in (base, mapping, _covariance(users - inputs @ mapping))]


def _with_steps(
    backend: RankingBackend,
    fold_in: FoldIn,
    histories: Pairs,
    users: np.ndarray,
    metric: np.ndarray,
    count: int,
) -> FoldIn:
    if not count:
        return fold_in
    current, steps = fold_in.start(histories), []
    candidates = fold_in.candidates(backend, current)
    for _ in range(count):
        directions = fold_in.directions(histories, current, candidates)
        weighed = (directions @ metric).reshape(2, -1)
        gram, target = weighed @ directions.reshape(2, -1).T, weighed @ (users - current).ravel()
        # Scaled first, or the weaker direction would pass for rounding noise.
        scale = 1 / np.sqrt(np.maximum(gram.diagonal(), 1e-20))
        sizes = scale * np.linalg.lstsq(gram * scale * scale[:, None], target * scale, 1e-6)[0]
        steps.append(sizes.astype(np.float32))
        current = current + np.einsum("s,sud->ud", steps[-1], directions)
    return replace(fold_in, steps=np.stack(steps))


def _covariance(table: np.ndarray) -> np.ndarray:
    centred = table - table.mean(0, dtype=np.float64)
    return centred.T @ centred / len(table)
