"""Running one trial of `tune` on the validation data."""

import math
import time
from collections.abc import Callable
from typing import Any

from graphcf.models import blending, groups, single
from graphcf.models.filter import Filter
from graphcf.models.learned import LearnedModel
from graphcf.models.model import Job
from graphcf.models.validation import HeldOut
from graphcf.scoring.scorers import Scorer, VectorScorer
from graphcf.scoring.signals import SignalSettings, Weighted
from graphcf.search.spaces import changes_of
from graphcf.search.study import Trial

_CHECKS = 10


class OutOfTime(Exception):
    """The budget ended during a trial."""


class Runner:
    """Scores settings as `train --config` will use them: at their best step, with their signals."""

    def __init__(self, model: LearnedModel | Filter, job: Job, held_out: HeldOut) -> None:
        self._model, self._job, self._held_out = model, job, held_out
        start = model.settings_for(job.train)
        self._signals: SignalSettings = single.starting_signals(job, held_out, start, model.given)

    def run(
        self, drawn: dict[str, Any], is_hopeless: Callable[[list[float]], bool], deadline: float
    ) -> Trial:
        """`deadline` is on `time.monotonic`."""
        kind, given = type(self._model), self._model.given
        # The settings are those of the whole data, so that the choice carries over to it.
        settings = kind(**given | changes_of(drawn)).settings_for(self._job.train)
        model = kind(**settings)
        if isinstance(model, Filter):
            scorer = model.trial_scorer(self._held_out, self._job.backend)
            return self._completed(drawn, [], scorer, settings)

        trainer = model.trainer(self._held_out.train, self._job.backend, self._job.seed)
        marks = {math.ceil(trainer.steps * check / _CHECKS) for check in range(1, _CHECKS + 1)}
        checks: list[float] = []
        with self._job.loop.progress.track("  training", 0, trainer.steps) as report:
            while trainer.done < trainer.steps:
                if time.monotonic() > deadline:
                    raise OutOfTime
                if not math.isfinite(loss := trainer.step()):
                    return Trial("fail", drawn, checks)
                report(trainer.done, f"loss {loss:.5g}")
                if trainer.done not in marks:
                    continue
                now = trainer.scorer()
                checks.append(self._held_out.score(now, self._job.backend))
                if is_hopeless(checks) and trainer.done < trainer.steps:
                    return Trial("pruned", drawn, checks)
                if checks[-1] == max(checks) or "stop_at" in given:
                    best = VectorScorer(now.user_vectors.copy(), now.item_vectors.copy())
                    stop_at = given.get("stop_at", trainer.done / trainer.scheduled_steps)
        return self._completed(drawn, checks, best, settings | {"stop_at": float(stop_at)})

    def _completed(
        self, drawn: dict[str, Any], checks: list[float], scorer: Scorer, settings: dict[str, Any]
    ) -> Trial:
        held_out, backend = self._held_out, self._job.backend
        blend = blending.Blend([Weighted(scorer)], self._signals)
        if held_out.has_signals:
            names = blending.open_signals(held_out, self._model.given)
            blend, score = blending.best_blend(blend, names, held_out, backend)
        else:
            score = blend.score(held_out, backend)
        return Trial("complete", drawn, checks, score, settings | groups.flat(blend.signals))
