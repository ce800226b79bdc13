"""Trying and tuning the candidates of `auto` on validation data."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from graphcf.core.tensorfile import join_groups, pick_group
from graphcf.models import blending, validation, work
from graphcf.models.auto.budget import Budget
from graphcf.models.auto.parts import Part
from graphcf.models.baselines import BuyAgain, Popular, Recent
from graphcf.models.defaults import Shape
from graphcf.models.filter import Filter, default_settings
from graphcf.models.learned import LearnedModel
from graphcf.models.lightgcn import LightGCN
from graphcf.models.model import Job
from graphcf.models.ultragcn import UltraGCN
from graphcf.objectives.batches import steps_per_epoch
from graphcf.scoring.scorers import Scorer, VectorScorer
from graphcf.scoring.signals import SignalSettings, Weighted
from graphcf.training.loop import METRIC

# Shares of the whole plan.
_TABLE_SHARE = 0.25
_FILTER_TUNING_SHARE = 0.12
# Shares of what the filter leaves. The main run is made twice: for validation, and for good.
_MAIN_RUN_SHARE = 0.34
_PROBE_SHARE = 0.3
_THIRD_MODEL_SHARE = 0.4  # up to this, UltraGCN adds more to a blend than a longer main run does

_NARROW = 64
_ENOUGH_STEPS = 80  # from here on, width buys more than further steps do
_FEWEST_STEPS = 5
_PROMISING = 0.97  # a first trial below this part of the best score is not worth tuning


class Candidate(NamedTuple):
    part: Part
    score: float
    scorer: Scorer
    parameters: Mapping[str, np.ndarray] = {}


def validation_users(budget: Budget, shape: Shape) -> int:
    """As many as a sliver of the plan can score with a filter and a wide model."""
    each = work.ranking(256, shape, 1)
    if settings := _affordable_filter(budget, shape):
        each += work.filtering(settings, shape, 1) - work.filtering(settings, shape, 0)
    return int(min(max(0.015 * budget.total / each, 500), 10_000))


def default_parts(job: Job, budget: Budget) -> list[Part]:
    """For data with too few users to validate on."""
    shape = Shape.of(job.train)
    table = _affordable_filter(budget, shape)
    learned = _within(LightGCN().settings_for(job.train), shape, 0.7 * budget.total)
    named = {Filter.name: table, LightGCN.name: learned}
    parts = [Part.of(name, settings) for name, settings in named.items() if settings]
    return parts or [Part.of(Popular.name, {})]


class Search:
    def __init__(
        self,
        job: Job,
        held_out: validation.HeldOut,
        budget: Budget,
        signals: SignalSettings,
        given: Mapping[str, Any],
    ) -> None:
        self._job, self._held_out, self._budget = job, held_out, budget
        self._shape, self._users = Shape.of(job.train), held_out.evaluator.n_users
        self._signals, self._open = signals, blending.open_signals(held_out, given)
        self.left_out: list[str] = []
        """The models that the plan or the clock had no room for."""

    def baselines(self) -> list[Candidate]:
        parts = [Part.of(Popular.name, {})]
        if self._held_out.later:
            parts.append(Part.of(Recent.name, {"half_life": self._signals.trend_half_life}))
        if self._signals.repeats:
            parts.append(Part.of(BuyAgain.name, {}))
        held_out, job = self._held_out, self._job
        scorers = [part.fit(held_out.train, job, "").scorer for part in parts]
        return [
            Candidate(part, held_out.score(scorer, job.backend), scorer)
            for part, scorer in zip(parts, scorers, strict=True)
        ]

    def candidates(self) -> list[Candidate]:
        """The best of each kind of model. The work of refitting them is set aside."""
        found: list[Candidate] = []
        searches: dict[str, Callable[[], Candidate | None]] = {
            Filter.name: self._filter,
            LightGCN.name: self._lightgcn,
            UltraGCN.name: lambda: self._ultragcn(max((c.score for c in found), default=0)),
        }
        for name, search in searches.items():
            if candidate := self._remembered(name, search):
                found.append(candidate)
                self._budget.set_aside(self._refit(candidate.part) + self._blending(candidate.part))
            else:
                self.left_out.append(name)
        return found

    def blend(self, candidates: list[Candidate]) -> tuple[blending.Blend, float]:
        parts = [Weighted(each.scorer, round(1 / len(candidates), 3)) for each in candidates]
        start = blending.Blend(parts, self._signals)
        return blending.best_blend(start, self._open, self._held_out, self._job.backend)

    def _remembered(self, name: str, search: Callable[[], Candidate | None]) -> Candidate | None:
        """A resumed fit takes a finished search from its checkpoint, and the plan as it stood."""
        loop, budget = self._job.loop, self._budget
        if (recalled := loop.recall(name)) is None:
            found = search()
            facts: dict[str, Any] = {"left": budget.left, "cut_short": budget.cut_short}
            arrays = {}
            if found:
                facts |= {"part": found.part.model_dump(), "score": found.score}
                if isinstance(found.scorer, VectorScorer):
                    kept = {"scorer": found.scorer.to_arrays(), "parameters": found.parameters}
                    arrays = join_groups(kept)
            loop.remember(name, facts, arrays)
            return found
        facts, arrays = recalled
        with loop.unpacking():
            budget.left, budget.cut_short = float(facts["left"]), facts["cut_short"]
            if "part" not in facts:
                return None
            part, score = Part(**facts["part"]), float(facts["score"])
            if part.model != Filter.name:
                scorer = VectorScorer.from_arrays(pick_group(arrays, "scorer"))
                scorer.check(self._held_out.train.pairs)
                return Candidate(part, score, scorer, pick_group(arrays, "parameters"))
        return Candidate(part, score, self._filter_scorer(part))

    def _filter(self) -> Candidate | None:
        if not (settings := _affordable_filter(self._budget, self._shape)):
            return None
        start = Filter(**settings).settings_for(self._job.train)
        knobs = Filter().knobs(start, self._held_out)
        return self._climb(Filter.name, start, knobs, _FILTER_TUNING_SHARE * self._budget.total)

    def _lightgcn(self) -> Candidate | None:
        """Tuned in short, narrow runs; then once as wide and long as the plan allows."""
        shape, left = self._shape, self._budget.left
        third = self._needed(Part.of(UltraGCN.name, UltraGCN().settings_for(self._job.train)))
        if third <= _THIRD_MODEL_SHARE * left:
            left -= third
        start = LightGCN().settings_for(self._job.train)
        if not (main := _main_run(start, shape, _MAIN_RUN_SHARE * left)):
            return None
        probe = start | {"epochs": min(main["epochs"], _ENOUGH_STEPS / _batches(start, shape))}
        share = (1 - _MAIN_RUN_SHARE) * left if probe == main else _PROBE_SHARE * left
        best = None
        if probe == main or 2 * self._trial_work(Part.of(LightGCN.name, probe)) <= share:
            best = self._climb(LightGCN.name, probe, self._knobs(LightGCN(), probe), share)
        if probe == main:
            return best
        tuned = {k: v for k, v in best.part.settings.items() if v != probe[k]} if best else {}
        wide = self._climb(LightGCN.name, main | tuned, [], 0)
        return max(filter(None, [best, wide]), key=lambda each: each.score, default=None)

    def _ultragcn(self, to_beat: float) -> Candidate | None:
        start = UltraGCN().settings_for(self._job.train)
        knobs = self._knobs(UltraGCN(), start)
        return self._climb(UltraGCN.name, start, knobs, self._budget.left, _PROMISING * to_beat)

    def _knobs(self, model: LearnedModel, start: Mapping[str, Any]) -> list[validation.Knob]:
        # The blend weighs popularity itself.
        knobs = model.knobs(start, self._held_out)
        return [knob for knob in knobs if list(knob[0][0]) != ["popularity"]]

    def _climb(
        self,
        name: str,
        start: Mapping[str, Any],
        knobs: list[validation.Knob],
        share: float,
        floor: float = 0,
    ) -> Candidate | None:
        """One trial if there is room for it and a refit; more within `share`, if above `floor`."""
        first, scores = Part.of(name, start), []
        cost, needed = self._trial_work(first), self._needed(first)
        plain = Part.of(name, {}).build().settings_for(self._job.train)
        if not self._budget.allows(needed):
            return None

        def trial(changes: validation.Changes) -> Candidate:
            # The label tells runs apart, for a checkpoint too.
            differing = {k: v for k, v in {**start, **changes}.items() if v != plain[k]}
            label = f"{name} {validation.listed(differing)}".strip()
            with self._budget.spending(cost):
                candidate = self._trial(Part.of(name, {**start, **changes}), label)
            self._job.loop.progress.say(f"Tried {label}: {METRIC} {candidate.score:.4f}")
            scores.append(candidate.score)
            return candidate

        def may_go_on(made: int) -> bool:
            return (
                max(scores) >= floor and (made + 1) * cost <= share and self._budget.allows(needed)
            )

        return validation.climb(trial, knobs, may_go_on)[1]

    def _trial(self, part: Part, label: str) -> Candidate:
        held_out, backend = self._held_out, self._job.backend
        parameters: Mapping[str, np.ndarray] = {}
        if part.model == Filter.name:
            scorer = self._filter_scorer(part)
        else:
            deadline = self._budget.trial_deadline()
            scorer, parameters, settings = part.fit(held_out.train, self._job, label, deadline)
            self._budget.cut_short |= settings["stop_at"] < 1
            part = Part.of(part.model, settings)
        if not held_out.has_signals:
            return Candidate(part, held_out.score(scorer, backend), scorer, parameters)
        # Judged without the signals, a model would be tuned to imitate them.
        start = blending.Blend([Weighted(scorer)], self._signals)
        blend = blending.reweighed(start, self._open, held_out, backend)
        return Candidate(part, blend.score(held_out, backend), scorer, parameters)

    def _filter_scorer(self, part: Part) -> Scorer:
        return Filter(**part.settings).trial_scorer(self._held_out, self._job.backend)

    def _scoring(self, part: Part) -> float:
        """The work of one pass over the validation users."""
        settings = part.settings
        if part.model == Filter.name and not Filter.tries_its_table(self._held_out):
            return work.filtering(settings, self._shape, self._users)
        width = settings.get("dim", _NARROW)
        return work.ranking(width, self._shape, self._users)

    def _needed(self, part: Part) -> float:
        """To try it once, blend it and refit it."""
        return self._trial_work(part) + self._blending(part) + self._refit(part)

    def _trial_work(self, part: Part) -> float:
        exact = part.model == Filter.name and not Filter.tries_its_table(self._held_out)
        judging = self._blending(part) / 2 if self._held_out.has_signals else self._scoring(part)
        return judging + (0 if exact else part.work(self._job.train))

    def _blending(self, part: Part) -> float:
        rounds = 2 if self._held_out.has_signals else 1
        return (2 + 2 * rounds) * self._scoring(part) + rounds * work.weighing(self._users)

    def _refit(self, part: Part) -> float:
        trained_already = self._job.valid is not None and part.model != Filter.name
        return 0 if trained_already else part.work(self._job.train)


def _affordable_filter(budget: Budget, shape: Shape) -> dict[str, Any] | None:
    most = _TABLE_SHARE * budget.total
    settings = default_settings(shape, most)
    return settings if work.filtering(settings, shape, shape.items) <= most else None


def _main_run(start: dict[str, Any], shape: Shape, most: float) -> dict[str, Any] | None:
    """Sparse data has many small communities to tell apart, and gains from width."""
    widest = 256 if shape.noise > 0.3 else 128 if shape.noise > 0.2 else _NARROW
    for dim in (256, 192, 128):
        settings = _within(start | {"dim": dim}, shape, most) if dim <= widest else None
        if settings and settings["epochs"] * _batches(start, shape) >= _ENOUGH_STEPS:
            return settings
    return _within(start, shape, most) or _within(start | {"init_passes": 2}, shape, most)


def _within(settings: dict[str, Any], shape: Shape, most: float) -> dict[str, Any] | None:
    """The settings with no more steps than that much work buys; None if those are too few."""
    start, whole = (work.training(settings | {"epochs": n}, shape) for n in (0, 1))
    batches = _batches(settings, shape)
    steps = int((most - start) / (whole - start) * batches)
    epochs = min(settings["epochs"], steps / batches)
    return settings | {"epochs": epochs} if steps >= _FEWEST_STEPS else None


def _batches(settings: Mapping[str, Any], shape: Shape) -> int:
    return steps_per_epoch(settings["batching"], settings["batch_size"], shape.users, shape.pairs)
