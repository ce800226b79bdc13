"""The default model."""

from collections.abc import Sequence
from typing import Annotated, Any, NamedTuple

from pydantic import Field

from graphcf.core.errors import ConfigError
from graphcf.core.settings import Settings
from graphcf.data.interactions import Interactions
from graphcf.models import groups, single, validation
from graphcf.models.auto import search
from graphcf.models.auto.budget import Budget
from graphcf.models.auto.parts import Part, assembled
from graphcf.models.auto.search import Candidate, Search
from graphcf.models.defaults import Shape
from graphcf.models.filter import Filter
from graphcf.models.model import Fitted, Job, Model
from graphcf.scoring.scorers import VectorScorer
from graphcf.scoring.signals import SignalSettings
from graphcf.training.loop import METRIC

_LEAST_WEIGHT = 0.08  # a lighter part is not worth refitting and serving


class AutoSettings(Settings):
    budget: Annotated[float, Field(gt=0, le=1e7)] = 120.0
    parts: list[Part] = Field(default_factory=list, max_length=16)


class Choice(NamedTuple):
    parts: list[Part]
    signals: SignalSettings
    candidates: Sequence[Candidate] = ()
    """The parts as they were fitted for validation."""


class Auto(Model):
    """Tries the models that fit `budget` seconds, tunes and blends them on validation, and refits.

    The result is never worse on validation than the best baseline. Its settings list the chosen
    `parts`; given those, it skips the search and fits the same model again.
    """

    name = "auto"

    def settings_for(self, data: Interactions) -> dict[str, Any]:
        return groups.flat(*self._groups())

    def _groups(self) -> list[Any]:
        return groups.parse([AutoSettings, SignalSettings], self.given, self.given)

    def _check_settings(self) -> None:
        try:
            parts = self._groups()[0].parts
        except ConfigError as error:
            if str(error).startswith("Unknown setting"):
                raise ConfigError(f"{error} For a model's own settings, name the model.") from None
            raise
        for part in parts:
            part.build()
            if own := sorted(part.settings.keys() & SignalSettings.model_fields.keys()):
                raise ConfigError(f"A part sets {own[0]}, which belongs outside parts. Move it.")
        kinds = [part.model for part in parts]
        if kinds.count(Filter.name) > 1 or (len(parts) > 1 and any(p.is_baseline for p in parts)):
            raise ConfigError(
                f"parts has {', '.join(kinds)}. A blend takes one filter at most, and no baseline."
            )

    def _fit(self, job: Job) -> Fitted:
        own, signals = self._groups()
        budget = Budget(own.budget, Shape.of(job.train), job.backend.threads)
        choice = Choice(own.parts, signals) if own.parts else self._choice(job, budget, signals)
        fitted = self._refit(job, choice, None if own.parts else budget)
        parts = [
            Part.of(part.model, each.settings).model_copy(update={"weight": part.weight})
            for part, each in zip(choice.parts, fitted, strict=True)
        ]
        if budget.cut_short:
            job.loop.progress.warn(
                f"The clock cut the plan short at the budget of {own.budget:g} s, so another run "
                "may choose differently. The saved recipe still gives this model."
            )
        scorer, parameters = assembled(parts, fitted, job.train.pairs, choice.signals)
        settings = groups.flat(own.model_copy(update={"parts": parts}), choice.signals)
        return Fitted(scorer, parameters, settings)

    def _choice(self, job: Job, budget: Budget, signals: SignalSettings) -> Choice:
        if job.valid is None and (recalled := job.loop.recall("choice")):
            facts = recalled[0]
            with job.loop.unpacking():
                parts = [Part(**each) for each in facts["parts"]]
                return Choice(parts, SignalSettings(**facts["signals"]))
        choice = self._search(job, budget, signals)
        plain = [part.model_dump() for part in choice.parts]
        job.loop.remember("choice", {"parts": plain, "signals": choice.signals.model_dump()}, {})
        return choice

    def _search(self, job: Job, budget: Budget, signals: SignalSettings) -> Choice:
        say, shape = job.loop.progress.say, Shape.of(job.train)
        budget.left -= 200 * shape.pairs  # splitting, and the baselines
        held_out = validation.hold_out(job, signals.repeats, search.validation_users(budget, shape))
        if held_out is None:
            parts = search.default_parts(job, budget)
            return Choice([p.model_copy(update={"weight": 1 / len(parts)}) for p in parts], signals)
        signals = single.starting_signals(job, held_out, signals.model_dump(), self.given)
        searcher = Search(job, held_out, budget, signals, self.given)
        baselines, candidates = searcher.baselines(), searcher.candidates()
        baseline = max(baselines, key=lambda each: each.score)
        choice, score = _best_blend(searcher, candidates, signals)
        say(f"\nValidation {METRIC}:")
        for each in (*baselines, *candidates):
            say(f"  {each.score:.4f}  {each.part.model}")
        if len(choice.parts) > 1:
            say(f"  {score:.4f}  blended")
        if searcher.left_out:
            say(f"Left out for want of budget at this size: {', '.join(searcher.left_out)}.")
        if not candidates:
            job.loop.progress.warn(
                f"No model fits a budget of {budget.seconds:g} s on this data, so the lists are "
                f"those of the baseline {baseline.part.model}. Raise --budget."
            )
        elif score <= baseline.score:
            say(f"Chose the baseline {baseline.part.model}, because no model beat it.")
        else:
            margin = f", {score / baseline.score - 1:.0%} above" if baseline.score else ", above"
            say(f"Chose {_described(choice)}{margin} the best baseline, {baseline.part.model}.")
            return choice
        return Choice([baseline.part], SignalSettings(repeats=signals.repeats))

    def _refit(self, job: Job, choice: Choice, budget: Budget | None) -> list[Fitted]:
        """With the user's own validation data, the learned parts have seen everything already."""
        costs, fitted = [part.work(job.train) for part in choice.parts], []
        for at, part in enumerate(choice.parts):
            tried = choice.candidates[at] if job.valid is not None and choice.candidates else None
            if tried and isinstance(tried.scorer, VectorScorer):
                fitted.append(Fitted(tried.scorer, tried.parameters, part.settings))
                continue
            deadline = budget.deadline(sum(costs[at + 1 :])) if budget else float("inf")
            fitted.append(part.fit(job.train, job, f"training {part.model}", deadline))
            if budget and fitted[-1].settings.get("stop_at", 1) < part.settings.get("stop_at", 1):
                budget.cut_short = True
        return fitted


def _best_blend(
    searcher: Search, candidates: list[Candidate], signals: SignalSettings
) -> tuple[Choice, float]:
    if not candidates:
        return Choice([], signals), 0.0
    blend, score = searcher.blend(candidates)
    best = max(candidates, key=lambda each: each.score)
    heavy = [c for c, p in zip(candidates, blend.parts, strict=True) if p.weight >= _LEAST_WEIGHT]
    kept = [best] if score < best.score else heavy
    if len(kept) < len(candidates):
        return _best_blend(searcher, kept, signals)
    parts = [
        each.part.model_copy(update={"weight": weighted.weight})
        for each, weighted in zip(candidates, blend.parts, strict=True)
    ]
    return Choice(parts, blend.signals, candidates), score


def _described(choice: Choice) -> str:
    terms = [f"{part.weight:g} {part.model}" for part in choice.parts]
    signals = choice.signals.model_dump(exclude={"repeats", "trend_half_life"})
    for name, weight in signals.items():
        if weight and (choice.signals.repeats or not name.startswith("repeat")):
            terms.append(f"{weight:g} {name}")
    return " + ".join(terms).replace("+ -", "- ")
