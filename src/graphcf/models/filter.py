"""The training-free graph filter, as a model."""

from collections.abc import Mapping
from typing import Annotated, Any, NamedTuple

import numpy as np
from pydantic import Field

from graphcf.backends import Backend
from graphcf.backends.protocol import RankingBackend
from graphcf.core.settings import EdgeSettings
from graphcf.data.interactions import Interactions
from graphcf.graph.edge_weights import EdgeWeights, span_in_days
from graphcf.graph.graph import Graph
from graphcf.graph.ordering import arranged
from graphcf.graph.pruning import pruned_table
from graphcf.graph.spectral_filter import FilterSettings, GraphFilter
from graphcf.models import groups, single, validation, work
from graphcf.models.defaults import Shape
from graphcf.models.model import Fitted, Job, Model
from graphcf.scoring import ItemTable, UserBatch
from graphcf.scoring.scorers import Scorer
from graphcf.scoring.signals import SignalSettings, Weighted, blended
from graphcf.scoring.table import history_matrix
from graphcf.training.loop import METRIC
from graphcf.training.progress import Progress

_TUNING_WORK = 2e9
_TABLE_WORK = 1e11  # past this, the default order falls
_VALIDATION_USERS = 2000


class TableSettings(EdgeSettings):
    neighbours: Annotated[int, Field(ge=1, le=100_000)] = 300


class Trial(NamedTuple):
    score: float
    scorer: Scorer


class Filter(Model):
    """A polynomial of the item-item graph, plus a projection on its top singular vectors.

    `GraphFilter` has the formula. For serving, each item keeps its `neighbours` largest entries.
    `preset="gf-cf"` and `preset="chebycf"` are the published filters.
    """

    name = "filter"

    def settings_for(self, data: Interactions) -> dict[str, Any]:
        return groups.flat(*self._groups(Shape.of(data)))

    def exact_scorer(self, data: Interactions, backend: Backend) -> Scorer:
        """The filter without pruning. Each user then costs several passes over the graph."""
        settings, table, _ = self._groups(Shape.of(data))
        weights = EdgeWeights.fit(data, table.weighting, table.half_life)
        graph = Graph(backend, data.pairs, weights.of(data.pairs))
        return _ExactScorer(GraphFilter(settings, graph), weights)

    def table_scorer(
        self, data: Interactions, backend: Backend, progress: Progress | None = None
    ) -> ItemTable:
        settings, table, _ = self._groups(Shape.of(data))
        weights = EdgeWeights.fit(data, table.weighting, table.half_life)
        graph = arranged(Graph(backend, data.pairs, weights.of(data.pairs)))
        with (progress or Progress(False)).track("filter", 0, len(data.items)) as report:
            pruned = pruned_table(GraphFilter(settings, graph), table.neighbours, report)
        counts = data.pairs.item_degrees().astype(np.float32)
        return ItemTable(pruned, weights, counts)

    def trial_scorer(self, held_out: validation.HeldOut, backend: Backend) -> Scorer:
        scorer = self.table_scorer if self.tries_its_table(held_out) else self.exact_scorer
        return scorer(held_out.train, backend)

    @staticmethod
    def tries_its_table(held_out: validation.HeldOut) -> bool:
        """Whether the table itself costs less than a few rounds of exact scores for validation."""
        rounds = 6 if held_out.has_signals else 2
        return len(held_out.train.items) <= rounds * held_out.evaluator.n_users

    def knobs(
        self, start: Mapping[str, Any], held_out: validation.HeldOut
    ) -> list[validation.Knob]:
        power = start["degree_power"]
        shifts = [[round(power + sign * step, 2) for step in (0.1, 0.2, 0.3)] for sign in (-1, 1)]
        knobs = [
            *validation.ageing(held_out),
            [[{"degree_power": b} for b in way] for way in shifts],
        ]
        if start["response"] == "plateau":
            knobs.append(validation.scaled(start, ["flatness"], 1.6))
        return list(validation.left_open(knobs, self.given))

    def _check_settings(self) -> None:
        self._groups(Shape.typical())

    def _groups(self, shape: Shape) -> list[Any]:
        base = default_settings(shape) if self.preset is None else self.preset_settings
        classes = FilterSettings, TableSettings, SignalSettings
        return groups.parse(classes, base | self.given, self.given)

    def _fit(self, job: Job) -> Fitted:
        settings = self.settings_for(job.train)
        cost = work.filtering(settings, Shape.of(job.train), _VALIDATION_USERS)
        trials = validation.trials_within_budget(cost, _TUNING_WORK)
        has_choices = trials > 1 or settings["repeats"] or span_in_days(job.train) > 0
        if has_choices and self.preset is None and self.given.keys() != settings.keys():
            held_out = validation.hold_out(job, settings["repeats"], _VALIDATION_USERS)
            if held_out is not None:
                settings |= self._choose(job, held_out, settings, trials)
        chosen = Filter(**settings)
        table = chosen.table_scorer(job.train, job.backend, job.loop.progress)
        signals = chosen._groups(Shape.of(job.train))[-1]
        return Fitted(blended(job.train.pairs, [Weighted(table)], signals), {}, settings)

    def _choose(
        self, job: Job, held_out: validation.HeldOut, start: dict[str, Any], trials: int
    ) -> dict[str, Any]:
        def trial(changes: validation.Changes) -> Trial:
            scorer = Filter(**start | changes).trial_scorer(held_out, job.backend)
            return Trial(held_out.score(scorer, job.backend), scorer)

        chosen, best = validation.climb(trial, self.knobs(start, held_out), trials.__gt__)
        shown = validation.listed(chosen) or "the defaults"
        job.loop.progress.say(f"Chose {shown}: validation {METRIC} {best.score:.4f}.")
        if held_out.has_signals:
            chosen |= single.choose_signals(job, held_out, best.scorer, start, self.given)
        return chosen


def default_settings(shape: Shape, most_work: float = _TABLE_WORK) -> dict[str, Any]:
    """A response that rises to its plateau about where the spectrum of a random graph would end.

    In a dense graph that is early, which takes a higher order.
    """
    flatness = validation.rounded(min(max(0.35 / shape.noise**2, 1), 20))
    settings: dict[str, Any] = {"response": "plateau", "flatness": flatness, "degree_power": 0.35}
    # A small catalogue can afford long rows, and dense data needs them.
    settings["neighbours"] = min(max(300, 4_000_000 // shape.items), 1000)
    for order in (10, 6, 4) if flatness > 4 else (6, 4):
        if work.filtering(settings | {"order": order}, shape, shape.items) <= most_work:
            return settings | {"order": order}
    del settings["flatness"]
    return settings | {"response": "linear"}


class _ExactScorer(Scorer):
    def __init__(self, graph_filter: GraphFilter, weights: EdgeWeights) -> None:
        self._filter, self._weights = graph_filter, weights

    add_scores = Scorer.add_through_scratch

    def write_scores(
        self, backend: RankingBackend, users: UserBatch, weight: float, out: np.ndarray
    ) -> None:
        self._filter.apply(history_matrix(users.pairs, self._weights, weight), out)
