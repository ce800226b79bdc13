"""implicit's ALS, tuned: the strongest baseline that needs no graph."""

import math
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from types import ModuleType
from typing import Annotated, Any, NamedTuple

import numpy as np
from pydantic import Field

from graphcf.backends.blas import one_blas_thread
from graphcf.core.extras import require
from graphcf.core.settings import EdgeSettings, Settings, Width
from graphcf.data.interactions import Interactions
from graphcf.graph.edge_weights import EdgeWeights
from graphcf.models import groups, validation
from graphcf.models.model import Fitted, Job, Model
from graphcf.scoring.scorers import VectorScorer
from graphcf.scoring.signals import RepeatSettings
from graphcf.training.loop import METRIC

_FACTORS = 64, 128, 256
# The best regularization moves with alpha and factors, so the search goes round again, then finer.
_STEPS = 2.0, 2.0, 1.4


class ALSSettings(EdgeSettings, RepeatSettings):
    factors: Width = _FACTORS[0]
    regularization: Annotated[float, Field(gt=0, le=1e9)] = 50.0
    alpha: Annotated[float, Field(ge=1, le=1e9)] = 10.0
    iterations: Annotated[int, Field(ge=1, le=10_000)] = 15


class _SearchSettings(Settings):
    budget: Annotated[float, Field(gt=0, le=1e7)] | None = None


class _Trial(NamedTuple):
    score: float


class _Clock:
    """implicit's pace depends on its build, so it is measured and not planned as auto's is."""

    def __init__(self, budget: float | None) -> None:
        self.budget, self.cut_short = budget or math.inf, False
        self._started = time.monotonic()
        self._latest: tuple[int, float] | None = None

    def allows(self, factors: int) -> bool:
        """Whether a trial that wide fits, and the last fit after it. The first one always does."""
        if self._latest is None:
            return True
        width, seconds = self._latest
        needed = 2 * seconds * (factors / width) ** 2
        in_time = time.monotonic() - self._started + needed <= self.budget
        self.cut_short |= not in_time
        return in_time

    @contextmanager
    def timing(self, factors: int) -> Iterator[None]:
        started = time.monotonic()
        yield
        self._latest = factors, time.monotonic() - started


class ALS(Model):
    """Hu et al., "Collaborative Filtering for Implicit Feedback Datasets", ICDM 2008.

        loss = Σ_ui c_ui (r_ui − x_u · y_i)² + regularization · (‖X‖² + ‖Y‖²)

    c is 1 for an absent pair and 1 + (alpha − 1) w for a present one, so that without weights
    `alpha` is implicit's. w is the edge's weight, times log₂(1 + events) with `repeats`.
    Validation chooses whichever of `regularization`, `alpha`, `half_life` and `factors` are not
    given. With a `budget` in seconds, it leaves out the trials that there is no time for. It needs
    the extra `als`.
    """

    name = "als"

    def settings_for(self, data: Interactions | None) -> dict[str, Any]:
        return groups.flat(self._groups()[0])

    def _groups(self) -> list[Any]:
        return groups.parse([ALSSettings, _SearchSettings], self.given)

    def _check_settings(self) -> None:
        _implicit()
        self.settings_for(None)

    def _fit(self, job: Job) -> Fitted:
        settings, clock = self.settings_for(job.train), _Clock(self._groups()[1].budget)
        if settings.keys() - self.given.keys():
            held_out = validation.hold_out(job, settings["repeats"])
            if held_out is not None and self._knobs(settings, held_out):
                settings = self._choose(job, held_out, settings, clock)
        if clock.cut_short:
            job.loop.progress.warn(
                f"The budget of {clock.budget:g} s cut ALS's search short, so another run may "
                "choose differently."
            )
        return Fitted(_factorise(job.train, ALSSettings(**settings), job), {}, settings)

    def _choose(
        self, job: Job, held_out: validation.HeldOut, settings: dict[str, Any], clock: _Clock
    ) -> dict[str, Any]:
        tried: dict[ALSSettings, _Trial] = {}

        def trial(changes: validation.Changes) -> _Trial:
            values = settings | changes
            values["alpha"] = max(values["alpha"], 1.0)
            each = ALSSettings(**values)
            if each not in tried:
                if not clock.allows(each.factors):
                    return _Trial(-math.inf)
                with clock.timing(each.factors):
                    score = held_out.score(_factorise(held_out.train, each, job), job.backend)
                tried[each] = _Trial(score)
                job.loop.progress.say(f"{_listed(each.model_dump())}: {METRIC} {score:.4f}")
            return tried[each]

        for step in _STEPS:
            knobs = self._knobs(settings, held_out, step)
            changes, best = validation.climb(trial, knobs, lambda _: True)
            settings = settings | changes
            settings["alpha"] = max(settings["alpha"], 1.0)
        job.loop.progress.say(f"Chose {_listed(settings)}: validation {METRIC} {best.score:.4f}.")
        return settings

    def _knobs(
        self, start: Mapping[str, Any], held_out: validation.HeldOut, step: float = 2.0
    ) -> list[validation.Knob]:
        """`factors` comes last, so that most trials are narrow and cheap."""
        knobs = [
            validation.scaled(start, ["alpha"], step),
            validation.scaled(start, ["regularization"], step),
            # Good values lie along a ridge on which both rise together.
            validation.scaled(start, ["alpha", "regularization"], step),
            *validation.ageing(held_out),
        ]
        if wider := [{"factors": width} for width in _FACTORS if width > start["factors"]]:
            knobs.append([wider])
        return list(validation.left_open(knobs, self.given))


def _implicit() -> ModuleType:
    return require("implicit.cpu.als", "als")


def _factorise(data: Interactions, settings: ALSSettings, job: Job) -> VectorScorer:
    pairs = data.pairs
    weights = EdgeWeights.fit(data, settings.weighting, settings.half_life).of(pairs)
    if settings.repeats and pairs.repeats is not None:
        weights *= np.log2(2 + pairs.repeats)
    confidence = pairs.to_scipy(1 + (settings.alpha - 1) * weights)
    # implicit runs its own threads, and is several times slower if BLAS adds more.
    with one_blas_thread():
        model = _implicit().AlternatingLeastSquares(
            factors=settings.factors,
            regularization=settings.regularization,
            iterations=settings.iterations,
            num_threads=job.backend.threads,
            random_state=job.seed,
        )
        model.fit(confidence, show_progress=False)
    return VectorScorer(model.user_factors, model.item_factors)


def _listed(settings: Mapping[str, Any]) -> str:
    names = "factors", "regularization", "alpha", "half_life"
    return validation.listed({name: settings[name] for name in names if settings[name]})
