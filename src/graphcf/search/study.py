"""Optuna's side of tuning: drawing settings, pruning, and taking up earlier trials again."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal, NamedTuple

import numpy as np

from graphcf.core.errors import require
from graphcf.core.settings import Range, Space

_RANDOM_TRIALS = 8
_UNPRUNED_TRIALS = 3
_FIRST_PRUNED_CHECK = 2  # from 0: earlier scores favour a high rate too much


class TrialRecord(NamedTuple):
    """What became of a trial, in the plain values that the study file holds."""

    state: Literal["complete", "pruned", "fail"]
    drawn: dict[str, Any]
    checks: list[float]
    """Validation scores along the way."""
    score: float | None = None
    settings: dict[str, Any] | None = None
    """The whole recipe, if the trial is complete."""


class Study:
    """A draw depends only on the seed and the finished trials, so a resumed study is the same."""

    def __init__(
        self, space: Space, first: Mapping[str, Any], seed: int, earlier: Iterable[TrialRecord]
    ) -> None:
        self._optuna = optuna = require("optuna", "tune")
        self._space = {name: self._distribution(values) for name, values in space.items()}
        self._seed, self.trials = seed, list(earlier)
        pruner = optuna.pruners.MedianPruner(_UNPRUNED_TRIALS, _FIRST_PRUNED_CHECK)
        verbosity = optuna.logging.get_verbosity()
        optuna.logging.set_verbosity(optuna.logging.WARNING)  # it announces every new study
        self._study = optuna.create_study(direction="maximize", pruner=pruner)
        optuna.logging.set_verbosity(verbosity)
        self._study.add_trials(map(self._frozen, self.trials))
        if not self.trials:
            self._study.enqueue_trial(dict(first))

    def draw(self) -> dict[str, Any]:
        """Start a trial."""
        seed = int(np.random.SeedSequence([self._seed, len(self.trials)]).generate_state(1)[0])
        sampler = self._optuna.samplers.TPESampler(n_startup_trials=_RANDOM_TRIALS, seed=seed)
        self._study.sampler = sampler
        self._running = self._study.ask(self._space)
        return dict(self._running.params)

    def is_hopeless(self, checks: list[float]) -> bool:
        """Whether the running trial's best score is below the median of others at that check."""
        self._running.report(checks[-1], len(checks) - 1)
        return bool(self._running.should_prune())

    def finish(self, trial: TrialRecord) -> None:
        self._study.tell(self._running, trial.score, self._state(trial))
        self.trials.append(trial)

    def _distribution(self, values: Range | list[Any]) -> Any:
        kinds = self._optuna.distributions
        if not isinstance(values, Range):
            return kinds.CategoricalDistribution(values)
        kind = kinds.IntDistribution if isinstance(values.low, int) else kinds.FloatDistribution
        return kind(values.low, values.high, log=values.log)

    def _state(self, trial: TrialRecord) -> Any:
        return self._optuna.trial.TrialState[trial.state.upper()]

    def _frozen(self, trial: TrialRecord) -> Any:
        return self._optuna.trial.create_trial(
            state=self._state(trial),
            value=trial.score,
            params=trial.drawn,
            distributions=self._space,
            intermediate_values=dict(enumerate(trial.checks)),
        )
