"""A user's vector from their history alone, with the items' vectors as they stand."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING

import numpy as np

from graphcf.backends.blas import one_blas_thread
from graphcf.backends.protocol import RankingBackend
from graphcf.core.hot_loops import compiled_when_hot
from graphcf.core.tensorfile import check_array
from graphcf.data.pairs import Pairs, runs
from graphcf.graph.edge_weights import EdgeWeights

if TYPE_CHECKING:
    from graphcf.scoring.vectors import Vectors

CANDIDATES = 512
_CHUNK_VALUES = 1 << 22
_WORTH_STEPS = 0.4  # of a whole history: a shorter one would hardly move
_TINY = np.float32(1e-20)
# How many known users a fit takes.
_USERS_PER_COLUMN = 40
_FEWEST_USERS = 3000
_USERS_FOR_STEPS = 300


@dataclass(frozen=True, eq=False)
class FoldIn:
    """Imitates what training did for the known users, whatever the model and its loss.

    The start is linear: u = base + unit(Σ_j weight_j · (v_j − centre)) · mapping.
    There is one base and mapping for a single item, and one for a history of `whole` items or more;
    those between get a mixture. Each of `steps` (a, b) then adds
    a · g · preconditioner + b · (u − base), where g is the gradient of the history's softmax
    likelihood among the start's best items.

    Products go through `einsum`, because BLAS's threads stall on busy cores.
    """

    items: np.ndarray
    edges: EdgeWeights
    centre: np.ndarray
    bases: np.ndarray
    mappings: np.ndarray
    whole: np.ndarray
    """One number."""
    preconditioner: np.ndarray
    sharpness: np.ndarray
    """Of the softmax: one number."""
    steps: np.ndarray

    def vectors(self, backend: RankingBackend, histories: Pairs) -> np.ndarray:
        """One for each history, none of which is empty."""
        users = self.start(histories)
        (long,) = (_sizes(histories) >= _WORTH_STEPS * self.whole).nonzero()
        if len(self.steps) and len(long):
            some = histories if len(long) == len(users) else histories.take(long)
            candidates = self.candidates(backend, users[long])
            for sizes in self.steps:
                directions = self.directions(some, users[long], candidates)
                users[long] += np.einsum("s,sud->ud", sizes, directions)
        return users

    def start(self, histories: Pairs) -> np.ndarray:
        return self._mapped(self.summaries(histories), _sizes(histories))

    def summaries(self, histories: Pairs) -> np.ndarray:
        return self._sums(histories, self.edges.of(histories), as_units=True)

    def candidates(self, backend: RankingBackend, users: np.ndarray) -> np.ndarray:
        nothing_seen = np.zeros(len(users) + 1, np.int64), np.zeros(0, np.int32)
        count, rows = min(CANDIDATES, len(self.items)), np.arange(len(users), dtype=np.int32)
        return backend.top_k(users, self.items, count, *nothing_seen, rows)[0]

    def directions(self, histories: Pairs, users: np.ndarray, candidates: np.ndarray) -> np.ndarray:
        """The two terms of a step, without their sizes."""
        weights = self.edges.of(histories)
        totals = np.add.reduceat(weights, histories.indptr[:-1])
        gradient = self.centre + self._sums(histories, weights) / totals[:, None]
        for some in self._chunks(CANDIDATES * np.arange(len(users) + 1)):
            rivals = self.items[candidates[some]]
            scores = self.sharpness * np.einsum("ucd,ud->uc", rivals, users[some])
            shares = np.exp(scores - scores.max(1, keepdims=True))
            gradient[some] -= np.einsum("uc,ucd->ud", shares / shares.sum(1)[:, None], rivals)
        terms = np.einsum("ud,de->ue", gradient, self.preconditioner), users - self.bases[1]
        # A short history is less evidence, so it moves the vector less.
        return np.stack(terms) * np.minimum(_sizes(histories) / self.whole, 1)[:, None] ** 2

    def shares(self, history: Pairs, item: int) -> np.ndarray:
        """What each item of one history adds to the start's score of `item`, above the average."""
        weights = self.edges.of(history)
        length = np.linalg.norm(self._sums(history, weights)) + _TINY
        units = np.eye(1 + len(self.centre), len(self.centre), -1, np.float32)
        starts = self._mapped(units, _sizes(history).repeat(len(units)))
        aim = np.einsum("de,e->d", starts[1:] - starts[0], self.items[item] - self.centre)
        return (
            weights * np.einsum("jd,d->j", self.items[history.indices] - self.centre, aim) / length
        )

    def _mapped(self, summaries: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        return _mapped(summaries, sizes, self.bases, self.mappings, self.whole)

    def _sums(self, histories: Pairs, weights: np.ndarray, as_units: bool = False) -> np.ndarray:
        return _sums(
            histories.indptr, histories.indices, weights, self.items, self.centre, as_units
        )

    def _chunks(self, offsets: np.ndarray) -> Iterator[slice]:
        """Runs of users whose gathered vectors take little memory."""
        return runs(offsets, _CHUNK_VALUES // len(self.centre))

    def to_arrays(self) -> dict[str, np.ndarray]:
        return {each.name: np.asarray(getattr(self, each.name)) for each in fields(self)[1:]}

    @classmethod
    def from_arrays(cls, items: np.ndarray, arrays: Mapping[str, np.ndarray]) -> FoldIn:
        """Raises ValueError or KeyError for arrays that do not fit `items`."""
        width = items.shape[1]
        shapes = {
            "centre": (width,),
            "bases": (2, width),
            "mappings": (2, width, width),
            "whole": (1,),
            "preconditioner": (width, width),
            "sharpness": (1,),
            "steps": (min(arrays["steps"].size // 2, 16), 2),
        }
        for name, shape in (shapes | {"edges": (len(EdgeWeights._fields),)}).items():
            check_array(f"fold-in's {name}", arrays[name], shape)
        if arrays["whole"] < 1:
            raise ValueError("the fold-in's whole history is shorter than one item")
        tables = {name: arrays[name].astype(np.float32, copy=False) for name in shapes}
        return cls(items, EdgeWeights(*arrays["edges"].tolist()), **tables)


@compiled_when_hot(lambda indptr, indices, weights, items, *_: len(indices) * items.shape[1])
def _sums(
    indptr: np.ndarray, indices: np.ndarray, weights: np.ndarray, items: np.ndarray,
    centre: np.ndarray, as_units: bool,
) -> np.ndarray:  # fmt: skip
    """Σ weight · (v − centre) over each history."""
    sums = np.zeros((len(indptr) - 1, len(centre)), np.float32)
    for user in range(len(sums)):
        own, squares = sums[user], np.float32(0)
        for entry in range(indptr[user], indptr[user + 1]):
            vector, weight = items[indices[entry]], weights[entry]
            for at in range(len(own)):
                own[at] += weight * (vector[at] - centre[at])
        for at in range(len(own) * as_units):
            squares += own[at] * own[at]
        for at in range(len(own) * as_units):
            own[at] /= np.sqrt(squares) + _TINY
    return sums


@compiled_when_hot(lambda summaries, sizes, bases, mappings, _: len(sizes) * mappings.size)
def _mapped(
    summaries: np.ndarray, sizes: np.ndarray, bases: np.ndarray, mappings: np.ndarray,
    whole: np.ndarray,
) -> np.ndarray:  # fmt: skip
    """base + summary · mapping, in the mixture for a history of that size."""
    users = np.zeros(summaries.shape, np.float32)
    for user in range(len(users)):
        own, long = users[user], min(np.log(sizes[user]) / np.log(max(whole[0], 2.0)), 1.0)
        for part in range(2):
            share = np.float32((1 - long, long)[part])
            if share > 0:
                for at in range(len(own)):
                    own[at] += share * bases[part, at]
                for column in range(len(own)):
                    row, weight = mappings[part, column], share * summaries[user, column]
                    for at in range(len(own)):
                        own[at] += weight * row[at]
    return users


def fit_fold_in(
    backend: RankingBackend, vectors: Vectors, pairs: Pairs, edges: EdgeWeights, steps: int
) -> FoldIn:
    """By least squares against the vectors that training gave to known users."""
    items, width = vectors.item_vectors, vectors.item_vectors.shape[1]
    count = min(pairs.n_users, max(_FEWEST_USERS, _USERS_PER_COLUMN * width))
    generator = np.random.default_rng(0)
    rows = generator.choice(pairs.n_users, count, replace=False)
    histories, users = pairs.take(rows), vectors.user_vectors[rows]
    sizes = np.diff(histories.indptr)
    one_each = histories.indices[histories.indptr[:-1] + generator.integers(sizes)]
    single_items = Pairs(np.arange(count + 1), one_each, pairs.n_items)
    centre, unset = items.mean(0, dtype=np.float64).astype("f4"), np.zeros((0, 2), "f4")
    whole, sharpness = np.array([[np.quantile(sizes, 0.1)], [1 / vectors.spread()]], np.float32)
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


def _sizes(histories: Pairs) -> np.ndarray:
    return (histories.indptr[1:] - histories.indptr[:-1]).astype(np.float32)
