"""The training-free graph filter, as a model."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from graphcf.backends import Backend, Device
from graphcf.backends.protocol import RankingBackend
from graphcf.backends.rows import block_width
from graphcf.core.settings import EdgeSettings, Range, Space, around, rounded, setting
from graphcf.data.interactions import Interactions
from graphcf.graph.edge_weights import EdgeWeights
from graphcf.graph.graph import Graph
from graphcf.graph.ordering import arranged
from graphcf.graph.shape import Shape
from graphcf.graph.spectral_filter import FilterSettings, GraphFilter, pruned_table
from graphcf.models.model import Model
from graphcf.scoring import ItemTable, Signal, UserBatch
from graphcf.scoring.table import history_matrix
from graphcf.search.holdout import HeldOut
from graphcf.search.searchable import Axis, ageing
from graphcf.search.signals import SignalSettings
from graphcf.training.job import Job
from graphcf.training.loop import Trained
from graphcf.training.progress import Progress

_TABLE_COST = 1e11  # past this, the default order falls
_VALIDATION_USERS = 2000
_ENTRY_BYTES = 17  # of the table: an id and a value, before and after the empty ones are dropped
_EDGE_BYTES = 44  # the graph from both sides, renumbered, and scaled in three ways
_SVD_COPIES = 4  # of a table with a column for each singular vector


class Filter(Model, SignalSettings, EdgeSettings, FilterSettings):
    """A polynomial of the item-item graph, plus a projection on its top singular vectors.

    With N = D_u^-½ R D_i^-½ and P = NᵀN, a history r scores

        r · [ D_i^-b · polynomial(P) · D_i^b  +  a · D_i^-c · V Vᵀ · D_i^c ]

    V holds N's top right singular vectors. For serving, each item keeps its `neighbours` largest
    entries. `preset="gf-cf"` and `preset="chebycf"` are the published filters.
    """

    neighbours: int = setting(
        300, "How many entries of largest magnitude each item keeps for serving", ge=1, le=100_000
    )

    name = "filter"
    _summary = "items that go together"
    _size_setting = "neighbours"
    _search_cost = 2e9
    _validation_users = _VALIDATION_USERS

    def exact_scorer(self, data: Interactions, backend: Backend) -> Signal:
        """The filter without pruning. Each user then costs several passes over the graph."""
        return self._for(data)._exact(data, backend)

    def table_scorer(self, data: Interactions, backend: Backend) -> ItemTable:
        """The filter as it is served."""
        return self._for(data)._table(data, backend, Progress(False))

    def _exact(self, data: Interactions, backend: Backend) -> Signal:
        weights = self._edge_weights(data)
        return _Exact(
            GraphFilter(self, Graph(backend, data.pairs, weights.of(data.pairs))), weights
        )

    def _table(self, data: Interactions, backend: Backend, progress: Progress) -> ItemTable:
        weights = self._edge_weights(data)
        graph = arranged(Graph(backend, data.pairs, weights.of(data.pairs)))
        with progress.track("filter", 0, len(data.items)) as report:
            pruned = pruned_table(GraphFilter(self, graph), self.neighbours, report)
        return ItemTable(pruned, weights, data.pairs.item_degrees().astype(np.float32))

    def _fit(self, job: Job) -> Trained:
        return Trained(self._table(job.train, job.backend, job.progress))

    def _defaults(self, chosen: Mapping[str, Any]) -> dict[str, Any]:
        # A small catalogue can afford long rows, and dense data needs them.
        neighbours = min(max(300, 4_000_000 // self._shape.items), 1000)
        return {"degree_power": 0.35, "neighbours": neighbours} | _response(
            self._shape, _TABLE_COST
        )

    # The search.

    def _try(self, job: Job, held_out: HeldOut) -> Trained:
        if _tries_its_table(held_out):
            return Trained(self._table(job.train, job.backend, Progress(False)))
        return Trained(self._exact(job.train, job.backend))

    def _axes(self, held_out: HeldOut) -> list[Axis]:
        powers = [
            [
                {"degree_power": round(self.degree_power + sign * step, 2)}
                for step in (0.1, 0.2, 0.3)
            ]
            for sign in (-1, 1)
        ]
        flatness = [self._scaled(["flatness"], 1.6)] if self.response == "plateau" else []
        return [*ageing(held_out), powers, *flatness]

    def _space(self) -> Space:
        space: Space = {"degree_power": Range(0.0, 0.7)}
        if self.response == "plateau":
            space |= {"order": [4, 6, 8, 10], **around(self, flatness=4)}
        space["ideal_weight"] = [0.0, 0.1, 0.3, 1.0]
        if self.ideal_weight or "ideal_weight" not in self.given:
            space["rank"] = [16, 64, 256]
        return space

    # Costs.

    def _cost(self) -> float:
        is_sparse = self.response == "linear" and not self.ideal_weight
        pairs, items = self._shape.pairs, self._shape.items
        one_hop = 200 * pairs + 15 * pairs**2 / self._shape.users + 10 * self.neighbours * items
        return one_hop if is_sparse else self._cost_of(items)

    def _cost_of(self, histories: int) -> float:
        """Of the scores of that many histories. The table takes one for each item."""
        return _cost(self._shape, self.order if self.response == "plateau" else 1, histories)

    def _most_trials(self) -> int:
        return self._trials_at(self._cost_of(_VALIDATION_USERS))

    def _trial_cost(self, held_out: HeldOut) -> float:
        return self._cost() if _tries_its_table(held_out) else 0

    def _scoring_cost(self, held_out: HeldOut) -> float:
        if _tries_its_table(held_out):
            return super()._scoring_cost(held_out)
        return self._cost_of(held_out.evaluator.n_users)

    def _within(self, cost: float) -> Self | None:
        """The filter of the highest default order that the cost buys, if it buys any."""
        model = self._with(**_response(self._shape, cost))
        return model if model._cost() <= cost else None

    def _memory(self, data: Interactions, device: Device) -> float:
        items, nodes = self._shape.items, self._shape.nodes
        vectors = _SVD_COPIES * min(self.rank, items) if self.ideal_weight else 0
        columns = 2 * min(block_width(nodes), items) + vectors  # the last block overlaps a full one
        table = _ENTRY_BYTES * items * min(self.neighbours, items)
        return table + _EDGE_BYTES * len(data.pairs) + 4 * columns * nodes


def _response(shape: Shape, most_cost: float) -> dict[str, Any]:
    """One that rises to its plateau about where the spectrum of a random graph would end.

    In a dense graph that is early, which takes a higher order.
    """
    flatness = rounded(min(max(0.35 / shape.noise**2, 1), 20))
    for order in (10, 6, 4) if flatness > 4 else (6, 4):
        if _cost(shape, order, shape.items) <= most_cost:
            return {"response": "plateau", "flatness": flatness, "order": order}
    return {"response": "linear"}


def _cost(shape: Shape, order: int, histories: int) -> float:
    degree = order if order % 2 else order - 1  # an even order has no use for its last product
    product = shape.pairs / 30 + shape.nodes / 20
    return 30 * shape.pairs + histories * ((2 * degree - 1) * product + shape.items + 5000)


def _tries_its_table(held_out: HeldOut) -> bool:
    """Whether the table itself costs less than a few rounds of exact scores for validation."""
    rounds = 6 if held_out.has_signals else 2
    return len(held_out.train.items) <= rounds * held_out.evaluator.n_users


class _Exact(Signal):
    def __init__(self, graph_filter: GraphFilter, weights: EdgeWeights) -> None:
        self._filter, self._weights = graph_filter, weights

    def write_scores(
        self, backend: RankingBackend, users: UserBatch, weight: float, out: np.ndarray
    ) -> None:
        self._filter.apply(history_matrix(users.pairs, self._weights), out)
        out *= weight

    add_scores = Signal.add_through_scratch
