"""Which models `auto` tries, and how it shares its budget out among them."""

import json
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from graphcf.graph.shape import Shape
from graphcf.models.baselines import BuyAgain, Popular, Recent
from graphcf.models.filter import Filter
from graphcf.models.lightgcn import LightGCN
from graphcf.models.model import MODELS, Model
from graphcf.models.ultragcn import UltraGCN
from graphcf.search.budget import Budget
from graphcf.search.holdout import HeldOut
from graphcf.search.ranking import says_more
from graphcf.search.search import Search, Trial
from graphcf.search.searchable import ranking_cost
from graphcf.search.signals import SignalSettings
from graphcf.training.job import Job
from graphcf.training.loop import Run, Trained

# Smaller logs get a part of the budget. More training gains little beside a ranker, so the default
# budget is far from used up unless the log is large; each second beyond it plans for two.
DEFAULT_SECONDS = 120.0
_PAIRS_FOR_ALL, _LEAST_PART = 900_000, 0.09
_PAIRS_FOR_DEFAULT = 6_000_000, 2_000_000  # usually, and where more trials gain more
_DENSE = 0.2  # a graph with less noise gains little from width, or from the ranker
# Shares of the whole plan, for a log of plain pairs and for one that says more.
_RANKER_SHARES, _RANKER_SECONDS, _MOST_FOR_RANKER = (0.25, 0.4), (0.25, 0.5), 0.6
_TABLE_SHARE = 0.25
_FILTER_TUNING_SHARE = 0.12
# Shares of what the filter leaves. The main run is made twice: for validation, and for good.
# With times or repeats, more is left for probes, which choose the half-life.
_MAIN_RUN_SHARES = 0.43, 0.34
_PROBE_SHARE = 0.3
_THIRD_MODEL_SHARE = 0.4  # up to this, UltraGCN adds more to a blend than a longer main run does

_ENOUGH_STEPS = 40  # from here on, width buys more than further steps do
_SHORT_RUN = {"layers": 2, "lr": 0.07, "beta2": 0.9}  # for one that the plan has to cut
_PROMISING = 0.97  # a first trial below this part of the best score is not worth tuning
_WORTH_MORE = 1.005  # times a probe's score, or the main run is not worth refitting and serving
_SMALLEST_SIZE = 8  # with fewer dimensions or neighbours, a model is not worth its time
_MEMORY_SHARE = 0.9  # of what is free, for a model that had to shrink

M = TypeVar("M", bound=Model)


def part_settings(model: Model) -> dict[str, Any]:
    """As `parts` lists it. Signals belong to the blend as a whole, so a part has none."""
    own = {k: v for k, v in model._asdict().items() if k not in SignalSettings._fields}
    return {"model": model.name, "weight": 1.0, **own}


class Plan:
    def __init__(self, job: Job, seconds: float, with_ranker: bool) -> None:
        self._job, self._shape, self._trying = job, Shape.of(job.train), ""
        self._has_ranker, is_rich = with_ranker, says_more(job.train)
        needs_trials = job.train.is_ordered or self._shape.noise <= _DENSE
        small, usual = (
            min(max(self._shape.pairs / pairs, _LEAST_PART), 1)
            for pairs in (_PAIRS_FOR_ALL, _PAIRS_FOR_DEFAULT[needs_trials])
        )
        if job.train.pairs.times is not None:  # each model has its half-life to find
            usual = small
        most = usual * DEFAULT_SECONDS + 2 * max(seconds - DEFAULT_SECONDS, 0)
        share = min(small, most / seconds, 1 - _RANKER_SHARES[is_rich]) if with_ranker else small
        ranker_share = min(1 - share, _MOST_FOR_RANKER)
        self.for_ranker = Budget.planned(seconds, ranker_share, job.backend.threads).total
        self.budget = Budget.planned(seconds, share, job.backend.threads)
        # On a slow machine the blend gives way first, since it gains less from its time. A small
        # blend is late only from loading kernels, and is better finished.
        self.budget.keep_back(min(_RANKER_SECONDS[is_rich], 2 * share) * with_ranker)
        self.budget.left -= 200 * self._shape.pairs  # splitting, and the baselines
        self.resumes_another_plan = False
        self.left_out: list[str] = []
        """The models that there was no time or memory for."""
        self.short_of_memory: set[str] = set()
        """The models that had to shrink, or be left out, for that reason."""

    def validation_users(self) -> int:
        """As many as a sliver of the plan can score with a filter and a wide model."""
        each = ranking_cost(self._shape, 256)
        if table := self._affordable_filter():
            each += table._cost_of(1) - table._cost_of(0)
        return int(min(max(0.015 * self.budget.total / each, 500), 10_000))

    def default_parts(self) -> list[Model]:
        """For data with too few users to validate on, where nothing would show a run too short."""
        learned = self._in_memory(LightGCN())
        learned = learned and learned._within(0.7 * self.budget.total)
        is_long = learned and learned.epochs * learned._steps_per_epoch >= _ENOUGH_STEPS
        parts = self._affordable_filter(beside_ranker=False), learned if is_long else None
        return [part for part in parts if part] or [Popular()._for(self._job.train)]

    def baselines(self, search: Search) -> Iterator[Trial[Model]]:
        models = [Popular()]
        if search.held_out.days:
            models.append(Recent(half_life=search.signals.trend_half_life))
        if search.signals.repeats:
            models.append(BuyAgain())
        for model in (each._for(self._job.train) for each in models):
            trained = search.fit(model, Run())
            yield Trial(model, search.held_out.score(trained.scorer, self._job.backend), trained)

    def candidates(self, search: Search) -> list[Trial[Model]]:
        """The best trial of each kind of model. The work of finishing them is set aside."""
        found: list[Trial[Model]] = []
        stages: dict[str, Callable[[], Trial[Any] | None]] = {
            Filter.name: lambda: self._filter(search),
            LightGCN.name: lambda: self._lightgcn(search),
            UltraGCN.name: lambda: self._ultragcn(search, max((t.score for t in found), default=0)),
        }
        for name, stage in stages.items():
            if recalled := self._job.loop.recall(name):
                best = self._recalled(search, recalled[0])
            else:
                try:
                    best = stage()
                except MemoryError:  # an estimate was too low, or others took the memory since
                    best = None
                    self.short_of_memory.add(name)
                self._remember(name, best)
            if best:
                found.append(best)
                self.budget.set_aside(search.finishing_cost(best.model))
            else:
                self.left_out.append(name)
        return found

    def _filter(self, search: Search) -> Trial[Filter] | None:
        model = self._affordable_filter()
        return self._tuned(search, model, _FILTER_TUNING_SHARE * self.budget.total)

    def _lightgcn(self, search: Search) -> Trial[LightGCN] | None:
        """Tuned in short, narrow runs; then once as wide and long as the plan allows."""
        left, main_share = self.budget.left, _MAIN_RUN_SHARES[search.held_out.has_signals]
        if third := self._in_memory(UltraGCN()):
            needed = search.trial_cost(third) + search.finishing_cost(third)
            left -= needed if needed <= _THIRD_MODEL_SHARE * left else 0
        start = self._in_memory(LightGCN())
        if start and (begun := self._begun_by_another_plan(start)):
            return search.trial(begun)
        if not (start and (main := self._main_run(start, main_share * left))):
            return None
        epochs = min(main.epochs, 2 * _ENOUGH_STEPS / start._steps_per_epoch)
        probe = main._with(dim=start.dim, epochs=epochs)
        if probe._asdict() == main._asdict():
            return self._tuned(search, probe, (1 - main_share) * left)
        needs = search.trial_cost(main) + search.finishing_cost(main)
        best, share = None, min(_PROBE_SHARE * left, self.budget.left - needs)
        if 2 * search.trial_cost(probe) <= share and (best := self._tuned(search, probe, share)):
            tuned = best.model._asdict().items()
            main = main._with(**{name: v for name, v in tuned if v != getattr(probe, name)})
        larger = self._tuned(search, main, 0)
        return best if best and not (larger and larger.score > _WORTH_MORE * best.score) else larger

    def _begun_by_another_plan(self, start: LightGCN) -> LightGCN | None:
        """The run in a checkpoint of release 0.2.0, whose label has its settings."""
        name, _, changes = self._job.loop.interrupted.partition(" ")
        if not (self.resumes_another_plan and name == start.name and "dim" in changes):
            return None
        with self._job.loop.unpacking():
            pairs = (change.split(" ") for change in changes.split(", "))
            return start._with(**{setting: json.loads(value) for setting, value in pairs})

    def _ultragcn(self, search: Search, to_beat: float) -> Trial[UltraGCN] | None:
        model = self._in_memory(UltraGCN())
        return self._tuned(search, model, self.budget.left, _PROMISING * to_beat)

    def _tuned(
        self, search: Search, model: M | None, share: float, floor: float = 0
    ) -> Trial[M] | None:
        """One trial if there is room for it; more within `share`, if that one reaches `floor`."""
        if model is None or not search.has_room_for(model):
            return None
        if model.name != self._trying:
            self._trying = model.name
            self._job.progress.say(f"Trying {model.name}.")
        # The blend weighs popularity itself.
        axes = [axis for axis in model._axes(search.held_out) if list(axis[0][0]) != ["popularity"]]
        return search.climb(model, axes, share // search.trial_cost(model), floor)

    def _affordable_filter(self, beside_ranker: bool = True) -> Filter | None:
        """A linear one adds nothing to the ranker's tables, so it is only a last resort there."""
        model = self._in_memory(Filter())
        model = model and model._within(_TABLE_SHARE * self.budget.total)
        if model and model.response == "linear" and beside_ranker and self._has_ranker:
            learned = self._in_memory(LightGCN())
            if learned and self._main_run(learned, min(_MAIN_RUN_SHARES) * self.budget.total):
                return None
        return model

    def _main_run(self, start: LightGCN, cost: float) -> LightGCN | None:
        """Sparse data has many small communities to tell apart, and gains from width."""
        noise, data, device = self._shape.noise, self._job.train, self._job.device
        widths = (256, 192, 128) if noise > 0.3 else (128,) if noise > _DENSE else ()
        for wide in (start._with(dim=dim) for dim in widths):
            fits = wide._memory(data, device) <= _MEMORY_SHARE * wide._free_memory(data, device)
            model = _shortened(wide, cost) if fits else None
            if model and model.epochs * model._steps_per_epoch >= _ENOUGH_STEPS:
                return model
        return _shortened(start, cost) or _shortened(start._with(init_passes=2), cost)

    def _in_memory(self, kind: M) -> M | None:
        """The model's defaults for the data, made smaller if they would not fit."""
        data, device = self._job.train, self._job.device
        model = kind._for(data)
        if model._memory(data, device) <= (free := model._free_memory(data, device)):
            return model
        self.short_of_memory.add(model.name)
        size = model._largest_size(data, device, _MEMORY_SHARE * free)
        return model._with(**{str(model._size_setting): size}) if size >= _SMALLEST_SIZE else None

    def _remember(self, name: str, best: Trial[Model] | None) -> None:
        """So that a resumed fit takes a finished stage from its checkpoint, and the plan too."""
        facts: dict[str, Any] = {"left": self.budget.left, "cut_short": self.budget.cut_short}
        if best:
            facts |= {"part": part_settings(best.result), "score": best.score}
        trained = best.trained if best and best.model._has_steps else None
        self._job.loop.remember(name, facts, trained.to_arrays() if trained else {})

    def _recalled(self, search: Search, facts: dict[str, Any]) -> Trial[Model] | None:
        with self._job.loop.unpacking():
            self.budget.left, self.budget.cut_short = float(facts["left"]), facts["cut_short"]
            if "part" not in facts:
                return None
            model, score = build_part(facts["part"])._for(self._job.train), float(facts["score"])
        trained = self.remembered_fit(model.name, search.held_out)
        return Trial(model, score, trained or search.fit(model, Run()))

    def remembered_fit(self, name: str, held_out: HeldOut) -> Trained | None:
        """A learned model's best trial, if a checkpoint has it."""
        arrays = (self._job.loop.recall(name) or ({}, {}))[1]
        with self._job.loop.unpacking():
            return Trained.from_arrays(arrays, held_out.train.pairs) if arrays else None


def _shortened(model: LightGCN, cost: float) -> LightGCN | None:
    cut, enough = model._within(cost), min(model.epochs, 2 * _ENOUGH_STEPS / model._steps_per_epoch)
    return cut if cut and cut.epochs >= enough else model._with(**_SHORT_RUN)._within(cost)


def build_part(part: Any) -> Model:
    settings = {name: value for name, value in part.items() if name not in ("model", "weight")}
    return MODELS[part["model"]](**settings)
