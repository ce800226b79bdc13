"""Item cosine, RP3β and EASE: the baselines that are one table between items.

R is the users × items matrix of the edges' weights, and a user's scores are their row of R times
the table.
"""

from collections.abc import Callable, Mapping
from typing import Any, ClassVar

import numpy as np

from graphcf.backends import Backend, Device
from graphcf.backends.protocol import Sparse
from graphcf.backends.rows import block_width
from graphcf.core.errors import TrainingError
from graphcf.core.settings import Range, Space, around, setting
from graphcf.data.interactions import Interactions
from graphcf.graph.item_graphs import from_scipy
from graphcf.models.baseline_search import TunedBaseline
from graphcf.scoring import ItemTable
from graphcf.search.holdout import HeldOut
from graphcf.search.searchable import Axis, ageing
from graphcf.training.job import Job
from graphcf.training.loop import Trained

_FEWEST_FITS = 3  # of a search: two trials, and the last fit

_Rows = Callable[[slice], np.ndarray]
"""Gives some rows of a table, as the columns of a new float32 array."""


class ItemBaseline(TunedBaseline):
    neighbours: int = setting(
        100, "How many entries of largest magnitude each item keeps", ge=1, le=100_000
    )

    _size_setting: ClassVar[str | None] = "neighbours"
    _validation_users = 5000

    def _rows(self, backend: Backend, R: Any) -> _Rows:
        raise NotImplementedError

    def _validates(self, job: Job) -> bool:
        """A fit cannot stop early, so with too short a budget there is just one."""
        wanted = super()._validates(job)
        if wanted and _FEWEST_FITS * self._cost() / 1e9 > self._budget.seconds:
            self._budget.cut_short = True
        return wanted and not self._budget.cut_short

    def _fit(self, job: Job) -> Trained:
        if job.train.processes.count > 1:
            raise TrainingError(f"{self.name} trains in one process. Run it without torchrun.")
        pairs, weights, backend = job.train.pairs, self._edge_weights(job.train), job.backend
        rows_of, size = self._rows(backend, pairs.to_scipy(weights.of(pairs))), pairs.n_items
        blocks = []
        for some in _blocks(size):
            rows = rows_of(some)
            np.fill_diagonal(rows[some], 0)
            blocks.append(backend.largest_in_columns(rows, min(self.neighbours, size)))
        ids, values = map(np.concatenate, zip(*blocks, strict=True))
        table = Sparse(np.append(0, (kept := ids >= 0).sum(1).cumsum()), ids[kept], values[kept])
        return Trained(ItemTable(table, weights, pairs.item_degrees().astype(np.float32)))

    def _shifted(self, name: str, step: float) -> Axis:
        """Steps of 0.2 in the first round, and finer ones later."""
        start, size = getattr(self, name), round(step - 1, 1) / 5
        return [[{name: round(start + n * way, 2)} for n in (1, 2, 3)] for way in (size, -size)]

    def _cost(self) -> float:
        shape = self._shape
        return 200 * shape.pairs + 5 * shape.items**2 + 10 * shape.pairs**2 / shape.users

    def _memory(self, data: Interactions, device: Device) -> float:
        items = self._shape.items
        return 25 * items * min(self.neighbours, items) + 40 * len(data)


class ItemCosine(ItemBaseline):
    """Item-based nearest neighbours. With G = RᵀR,

    table[i, j] = G[i, j] / (G[i, i]^(1 − asymmetry) · G[j, j]^asymmetry + shrink)
    """

    shrink: float = setting(10.0, "Lowers the similarity of items with few users", ge=0, le=1e9)
    asymmetry: float = setting(
        0.5, "0.5 is the cosine. With less, popular items are offered more", ge=0, le=1
    )

    name = "cosine"
    _summary = "items that have the same users"
    _searched = "neighbours", "shrink", "asymmetry", "half_life"

    def _rows(self, backend: Backend, R: Any) -> _Rows:
        gram, squares = _product(backend, R.T, R), np.asarray(R.power(2).sum(0)).ravel()
        sources, targets = squares ** (1 - self.asymmetry), squares**self.asymmetry
        return lambda some: gram(some) / (np.outer(targets, sources[some]) + self.shrink)

    def _axes(self, held_out: HeldOut, step: float = 2.0) -> list[Axis]:
        own = [self._shifted("asymmetry", step), self._scaled(["shrink"], step**2)]
        return [*ageing(held_out), *own, _scaled_count(self.neighbours, step)]

    def _space(self) -> Space:
        space: Space = {"neighbours": Range(10, 1000, True), "asymmetry": Range(0.0, 1.0)}
        return space | around(self, shrink=100)


class RP3Beta(ItemBaseline):
    """A random walk of three steps, less popularity (Paudel et al., ACM TiiS 2016).

    table[i, j] = Σ_u (R[u, i] / d_i)^alpha · (R[u, j] / d_u)^alpha / d_j^beta

    d is the sum of an item's column of R, or of a user's row.
    """

    alpha: float = setting(0.7, "The power of each step's probability", ge=0, le=2)
    beta: float = setting(0.3, "The power of an item's users that divides its score", ge=0, le=2)

    name = "rp3beta"
    _summary = "short walks from a user's items"
    _searched = "neighbours", "alpha", "beta", "half_life"

    def _rows(self, backend: Backend, R: Any) -> _Rows:
        to_users, to_items = (m.multiply(1 / m.sum(1)).power(self.alpha or 1e-9) for m in (R.T, R))
        return _product(backend, to_users, to_items.multiply(np.power(R.sum(0), -self.beta)))

    def _axes(self, held_out: HeldOut, step: float = 2.0) -> list[Axis]:
        own = [self._shifted(name, step) for name in ("beta", "alpha")]
        return [*ageing(held_out), *own, _scaled_count(self.neighbours, step)]

    def _space(self) -> Space:
        powers: Space = {"alpha": Range(0.0, 1.5), "beta": Range(0.0, 1.0)}
        return {"neighbours": Range(10, 1000, True)} | powers


class EASE(ItemBaseline):
    """Steck, "Embarrassingly Shallow Autoencoders for Sparse Data", WWW 2019.

    With P = (RᵀR + regularization · I)⁻¹, table[i, j] = −P[i, j] / P[j, j]. It takes memory for
    items² numbers, and time for items³.
    """

    regularization: float = setting(200.0, "The weight of the table's squares", ge=0.01, le=1e9)

    name = "ease"
    _summary = "a regression of each item on the others"
    _searched = "regularization", "half_life"
    _size_setting = None

    def _rows(self, backend: Backend, R: Any) -> _Rows:
        from scipy.linalg.lapack import spotrf, spotri
        from threadpoolctl import threadpool_limits

        gram, size = _product(backend, R.T, R), R.shape[1]
        P = np.empty((size, size), np.float32, order="F")
        for some in _blocks(size):
            P[:, some] = gram(some)
        np.fill_diagonal(P, P.diagonal() + self.regularization)
        with threadpool_limits(backend.threads, "blas"):
            P, failed = spotrf(P, overwrite_a=True)
            if failed:
                raise TrainingError("EASE's matrix has no inverse. Raise regularization.")
            P = spotri(P, overwrite_c=True)[0]  # only its upper half
        scale = -1 / P.diagonal()[:, None]
        return lambda some: np.ascontiguousarray((P[:, some] + P[some].T) * scale)

    def _defaults(self, chosen: Mapping[str, Any]) -> dict[str, Any]:
        return {"neighbours": 1000}

    def _axes(self, held_out: HeldOut, step: float = 2.0) -> list[Axis]:
        return [self._scaled(["regularization"], step**1.5), *ageing(held_out)]

    def _space(self) -> Space:
        return around(self, regularization=50)

    def _cost(self) -> float:
        return super()._cost() + 20 * self._shape.items**2 + self._shape.items**3 / 50

    def _memory(self, data: Interactions, device: Device) -> float:
        return super()._memory(data, device) + 4 * self._shape.items**2


def _blocks(size: int) -> list[slice]:
    width = block_width(size)
    return [slice(start, min(start + width, size)) for start in range(0, size, width)]


def _product(backend: Backend, left: Any, right: Any) -> _Rows:
    """The rows of left @ right, which is never held whole."""
    left, table = left.tocsr(), from_scipy(right)

    def rows(some: slice) -> np.ndarray:
        out = backend.zeros(right.shape[1], some.stop - some.start)
        backend.add_spread(from_scipy(left[some]), table, out)
        return out

    return rows


def _scaled_count(count: int, step: float) -> Axis:
    """Only in the first round: the score changes little near the best count."""
    ways = (2.5, 0.4) if step >= 2 else (1,)
    return [[{"neighbours": max(1, round(count * way**n))} for n in (1, 2)] for way in ways]
