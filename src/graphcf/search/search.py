"""The search: it makes trials, judges them all in one way, and climbs to the best."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

from graphcf.core.errors import ConfigError
from graphcf.core.settings import rounded
from graphcf.scoring import Signal
from graphcf.search.blending import Weights, refitted
from graphcf.search.budget import Budget
from graphcf.search.holdout import HeldOut
from graphcf.search.searchable import Axis, Changes, Searchable
from graphcf.search.signals import REPEAT_SIGNALS, SignalSettings, blended, popularity
from graphcf.training.job import Job
from graphcf.training.loop import METRIC, Outcome, Run, Trained

_WEIGHING_COST = 50_000.0  # of a blend's weights, for each validation user
# Of half-lives that validation cannot tell apart, a short one makes lists hang on the last day.
_TREND_SLACK = 0.02

M = TypeVar("M", bound=Searchable)


class Trial(NamedTuple, Generic[M]):
    model: M
    score: float
    trained: Trained | None
    """None if it would never be used."""
    stop_at: float | None = None

    @property
    def result(self) -> M:
        """The model whose fit ends where this trial was judged."""
        return self.model if self.stop_at is None else self.model._with(stop_at=self.stop_at)


class Search:
    """Trials have the settings of the whole data, so that the choice carries over to it.

    `signals` are those that the result will be served with, if it takes any. Of them, the search
    weighs those that the `owner`, the model that the user asked for, leaves open.
    """

    def __init__(
        self,
        job: Job,
        held_out: HeldOut,
        owner: Searchable,
        signals: SignalSettings | None,
        budget: Budget | None = None,
    ) -> None:
        self.job, self.held_out, self.budget = job, held_out, budget or Budget()
        self._owner, self._tried = owner, list[dict[str, Any]]()
        names = ["degree", *(["trend"] if held_out.days else [])]
        if held_out.evaluator.repeats:
            names += REPEAT_SIGNALS[: 3 if held_out.days else 2]
        self.open_signals = [name for name in names if name not in owner.given]
        self.weighs_signals = signals is not None and held_out.has_signals
        if signals and held_out.days and "trend_half_life" not in owner.given:
            signals = signals._signals(trend_half_life=self.trend_half_life(_TREND_SLACK))
        self.signals = signals or SignalSettings(repeats=owner.repeats)
        """Before any is weighed."""

    def climb(
        self,
        start: M | Trial[M],
        axes: Iterable[Axis],
        most_trials: float = math.inf,
        floor: float = -math.inf,
    ) -> Trial[M]:
        """Move along one axis at a time, one way or else the other, while the score improves.

        The trial of `start` counts among `most_trials`, and is the only one if it is below `floor`.
        """
        best, made = start if isinstance(start, Trial) else self.trial(start), 1
        if best.score < floor:
            return best
        for axis in _left_open(axes, best.model):
            before = best.model
            for direction in axis:
                for changes in direction:
                    model = self._new_model(before, changes)
                    if not (made < most_trials and model and self.has_room_for(model)):
                        break
                    trial, made = self.trial(model), made + 1
                    if trial.score <= best.score:
                        break
                    best = trial
                if best.model is not before:
                    break
        return best

    def trial(self, model: M, only_one: bool = False) -> Trial[M]:
        """Fit the model to the data that is not held out, and judge it.

        The `owner`'s own runs are checked as they go, so that they can stop at their best point.
        A part of a blend runs to its end, as all of the plan's time is for steps. The `only_one`
        has no rival, and so its best check is score enough.
        """
        loop, held_out = self.job.loop, self.held_out
        self._tried.append(model._asdict())
        run = self._run_for(model)
        if run.evaluator and (replayed := loop.replay(held_out.train.pairs)):
            outcome, kept = replayed
            return Trial(model, outcome.score, kept, outcome.stop_at)
        with self.budget.spending(self.trial_cost(model)):
            trained = self.fit(model, run)
            score = trained.best_check
            if score is None or (self.weighs_signals and not only_one):
                score = self.judge(trained.scorer)
        self.budget.cut_short |= trained.cut_short
        if score != trained.best_check:
            tried = run.label.removeprefix("trying ")
            self.job.progress.detail(f"Tried {tried}: {METRIC} {score:.4f}")
        kept = trained if run.keep_best or not run.evaluator else None
        if run.evaluator:
            loop.record(Outcome(score, trained.stop_at or 1.0), kept)
        return Trial(model, score, kept, trained.stop_at)

    def fit(self, model: Searchable, run: Run) -> Trained:
        job = self.job._replace(train=self.held_out.train, valid=None, run=run)
        return model._try(job, self.held_out)

    def judge(self, scorer: Signal) -> float:
        """The score with the signals that suit it, or it would be tuned to imitate them."""
        if not self.weighs_signals:
            return self.held_out.score(scorer, self.job.backend)
        return self._score([scorer], self._refitted([scorer], Weights([1.0], self.signals)))

    def weigh(self, scorers: Sequence[Signal]) -> tuple[Weights, float]:
        """The weights to serve the scorers and the signals with, and the score of that blend."""
        start = weights = Weights([round(1 / len(scorers), 3)] * len(scorers), self.signals)
        # Trends and repeats bring up items that were not among the first round's candidates.
        for _ in range(self._rounds):
            weights = self._refitted(scorers, weights)
        scored = [(each, self._score(scorers, each)) for each in (start, weights)]
        return max(scored, key=lambda each: each[1])

    def trend_half_life(self, slack: float = 0) -> float:
        """The half-life in days with which recent popularity does best: how fast trends pass.

        With `slack`, the longest whose score is within that share of the best.
        """
        held_out, scores = self.held_out, {}
        for days in (rounded(held_out.days / parts) for parts in (30, 10, 3, 100, 300)):
            scores[days] = held_out.score(popularity(held_out.train, days), self.job.backend)
        best = max(scores, key=scores.__getitem__)
        return max([best, *(days for days in scores if scores[days] > (1 - slack) * scores[best])])

    def has_room_for(self, model: Searchable) -> bool:
        return self.budget.allows(self.trial_cost(model) + self.finishing_cost(model))

    def trial_cost(self, model: Searchable) -> float:
        scoring = model._scoring_cost(self.held_out)
        judging = self._blending_cost(model) / 2 if self.weighs_signals else scoring
        return judging + model._trial_cost(self.held_out)

    def finishing_cost(self, model: Searchable) -> float:
        """Of blending the model and fitting it to all of the data, if it wins."""
        refit = 0 if self.is_final(model) else model._cost()
        return refit + self._blending_cost(model)

    def is_final(self, model: Searchable) -> bool:
        """With the user's own validation data, a trial has seen all of the training data."""
        return self.job.valid is not None and model._has_steps

    @property
    def _rounds(self) -> int:
        return 2 if self.held_out.has_signals else 1

    def _blending_cost(self, model: Searchable) -> float:
        scoring = (2 + 2 * self._rounds) * model._scoring_cost(self.held_out)
        return scoring + self._rounds * _WEIGHING_COST * self.held_out.evaluator.n_users

    def _run_for(self, model: Searchable) -> Run:
        plain = model._resolved(model._shape, {})._asdict()
        changes = listed({n: v for n, v in model._asdict().items() if v != plain[n]})
        if model.name != self._owner.name:
            label, title = f"{model.name} {changes}".strip(), f"trying {model.name}"
            return Run(label, title, self.budget.trial_deadline())
        return Run(
            f"trying {changes or 'the settings'}",
            deadline=self.budget.trial_deadline(),
            evaluator=self.held_out.evaluator if model._has_steps else None,
            keep_best=self.is_final(model) or self.weighs_signals,
        )

    def _new_model(self, model: M, changes: Changes) -> M | None:
        """None if the changes leave a setting's range, or lead back to an earlier trial."""
        try:
            moved = model._with(**changes)
        except ConfigError:
            return None
        return None if moved._asdict() in self._tried else moved

    def _refitted(self, scorers: Sequence[Signal], start: Weights) -> Weights:
        """Each process fits its own users' weights, and the first process's stand."""
        fit = scorers, start, self.open_signals, self.held_out, self.job.backend
        return self.job.train.processes.decided(lambda: refitted(*fit))

    def _score(self, scorers: Sequence[Signal], weights: Weights) -> float:
        blend = blended(self.held_out.train.pairs, scorers, *weights)
        return self.held_out.score(blend, self.job.backend)


def listed(settings: dict[str, Any]) -> str:
    return ", ".join(
        f"{name} {value:.3g}" if isinstance(value, float) else f"{name} {value}"
        for name, value in settings.items()
    )


def _left_open(axes: Iterable[Axis], model: Searchable) -> Iterator[Axis]:
    """The axes whose first setting the user has not fixed, without the others that they have."""
    fixed = model._fixed()
    for axis in axes:
        if next(iter(axis[0][0])) not in fixed:
            yield [[{n: v for n, v in c.items() if n not in fixed} for c in way] for way in axis]
