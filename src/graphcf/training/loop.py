"""The training loop: steps, checks on validation data, the learning curve and checkpoints."""

import math
import time
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

import numpy as np
from pydantic import NonNegativeInt, TypeAdapter

from graphcf.core import clock
from graphcf.core.errors import TrainingError
from graphcf.core.files import PathLike
from graphcf.core.tensorfile import join_groups, pick_group
from graphcf.data.pairs import Pairs
from graphcf.evaluation.evaluator import Evaluator
from graphcf.ranker.features import Features
from graphcf.ranker.network import Network
from graphcf.scoring import Signal, Vectors
from graphcf.training.checkpoint import Checkpoint
from graphcf.training.progress import Progress
from graphcf.training.trainer import Trainer

K = 20
METRIC = f"ndcg@{K}"
_CURVE_COLUMNS = "run", "step", "epoch", "seconds", "loss", f"recall@{K}", METRIC

Arrays = dict[str, np.ndarray]


class Run(NamedTuple):
    """How to watch one training run, and when to end it early."""

    label: str = "training"
    """Tells the runs of a fit apart: in progress lines, the curve and checkpoints."""
    title: str = ""
    """The label without its details."""
    deadline: float = math.inf
    """On `clock.monotonic`."""
    evaluator: Evaluator | None = None
    """Checks the model at each point of the curve."""
    points: int | None = None
    keep_best: bool = False
    """Whether the result is the model of the best check, rather than that of the last step."""
    should_stop: Callable[[float], bool] = lambda score: False
    """Hears the score of each check."""


class Trained(NamedTuple):
    """What fitting a model gives. `stop_at` to `cut_short` are for runs of the loop."""

    scorer: Signal
    parameters: Mapping[str, np.ndarray] = {}
    stop_at: float | None = None
    """How far through its schedule the best check came, or else the run was cut short."""
    best_check: float | None = None
    cut_short: bool = False
    ranker: tuple[Features, dict[str, Network], dict[str, Any]] | None = None
    """Its features, its networks, and what validation said of each kind of request."""

    def to_arrays(self) -> Arrays:
        return join_groups({"scorer": self.scorer.to_arrays(), "parameters": self.parameters})

    @classmethod
    def from_arrays(cls, arrays: Arrays, history: Pairs) -> "Trained":
        scorer = Vectors.from_arrays(pick_group(arrays, "scorer"))
        scorer.check(history)
        return cls(scorer, pick_group(arrays, "parameters"))


class Outcome(NamedTuple):
    """A validation score, and how far through the run's schedule it came."""

    score: float = -1.0
    stop_at: float = 1.0


@dataclass
class _Journal:
    """All that a checkpoint holds beside arrays."""

    outcomes: list[Outcome] = field(default_factory=list)
    """One for each trial that was recorded."""
    curve: list[dict[str, str | int | float]] = field(default_factory=list)
    facts: dict[str, dict[str, Any]] = field(default_factory=dict)
    """What `remember` was told."""
    run: str = ""
    done: NonNegativeInt = 0
    best: Outcome = field(default_factory=Outcome)
    """The best check of the run that is under way."""

    def leads(self, score: float) -> bool:
        return all(score > earlier.score for earlier in self.outcomes)


class Loop:
    """The runs of one fit. A resumed fit asks for the same runs, and skips the finished ones."""

    def __init__(
        self,
        progress: Progress,
        checkpoint: Checkpoint | None = None,
        curve: PathLike | None = None,
    ) -> None:
        self.progress, self._checkpoint, self._curve = progress, checkpoint, curve
        self._journal, self._trials = _Journal(), 0
        self._state: Arrays = {}  # of the interrupted run
        self._best: Arrays = {}  # the model at this run's best check
        self._kept: Arrays = {}  # the model of the best recorded trial
        self._remembered: Arrays = {}

    def train(self, trainer: Trainer, run: Run) -> Trained:
        journal = self._take_up(trainer, run)
        points = run.points or (10 if trainer.steps < 10_000 else 50)
        marks = {math.ceil(trainer.steps * point / points) for point in range(1, points + 1)}
        started, losses, validation, stop = time.monotonic(), [], "", False
        unread = []
        with self.progress.track(run.label, trainer.done, trainer.steps, run.title) as report:
            while trainer.done < trainer.steps and not stop:
                unread.append(trainer.step())
                if len(unread) < trainer.run_ahead and trainer.done not in marks:
                    continue
                first = trainer.done - len(unread) + 1
                losses += [_finite(loss, at, trainer) for at, loss in enumerate(unread, first)]
                unread = []
                status = f"loss {losses[-1]:.5g}"
                if trainer.done in marks:
                    if metrics := self._check(trainer, run):
                        validation = f"  {METRIC} {metrics[METRIC]:.4f}"
                        stop = run.should_stop(metrics[METRIC])
                    self._add_point(run.label, trainer, time.monotonic() - started, losses, metrics)
                    losses = []
                if self._checkpoint and self._checkpoint.is_due():
                    journal.run, journal.done, self._state = run.label, trainer.done, {}
                    self._save(self._checkpoint, trainer.stored_state())
                report(trainer.done, status + validation)
                stop = stop or clock.monotonic() > run.deadline
        self._write_curve()
        return self._result(trainer)

    def resume(self) -> None:
        if self._checkpoint is None or not self._checkpoint.exists():
            self.progress.say("There is no checkpoint to resume, so training starts afresh.")
            return
        arrays, plain = self._checkpoint.read()
        with self.unpacking():
            journal = TypeAdapter(_Journal).validate_python(asdict(_Journal(**plain)))
            for row in journal.curve:
                if [name for name, value in row.items() if isinstance(value, str)] != ["run"]:
                    raise TypeError("the curve has text in place of a number")
        self._journal = journal
        self._state, self._best, self._kept, self._remembered = (
            pick_group(arrays, group) for group in ("state", "best", "kept", "remembered")
        )
        # Release 0.2.0 wrote a leading run's best check straight to "kept".
        if not self._best and journal.leads(journal.best.score):
            self._best = self._kept
        self.progress.say(f"Resuming from step {journal.done:,} of {self._checkpoint.path}.")

    @property
    def interrupted(self) -> str:
        """The label of the run that a resumed fit has yet to take up, if any."""
        return self._journal.run if self._state else ""

    def unpacking(self) -> AbstractContextManager[None]:
        """Around code that takes up what may have come from a checkpoint."""
        return self._checkpoint.unpacking() if self._checkpoint else nullcontext()

    def record(self, outcome: Outcome, trained: Trained | None) -> None:
        """Keep a finished trial's outcome in the checkpoints, and its model while it leads."""
        if trained and self._journal.leads(outcome.score):
            self._kept = trained.to_arrays()
        self._journal.outcomes.append(outcome)
        self._trials += 1

    def replay(self, history: Pairs) -> tuple[Outcome, Trained | None] | None:
        """What `record` was told of the next trial, if that ended before the interruption."""
        if self._trials == len(self._journal.outcomes):
            return None
        outcome = self._journal.outcomes[self._trials]
        self._trials += 1
        with self.unpacking():
            return outcome, Trained.from_arrays(self._kept, history) if self._kept else None

    def remember(self, name: str, facts: Mapping[str, Any], arrays: Arrays) -> None:
        """Keep a finished stage's result in the checkpoints from now on."""
        self._journal.facts[name] = dict(facts)
        if self._checkpoint:
            self._remembered |= join_groups({name: arrays})
            if self._checkpoint.is_due():
                self._save(self._checkpoint, {})

    def recall(self, name: str) -> tuple[dict[str, Any], Arrays] | None:
        facts = self._journal.facts.get(name)
        return None if facts is None else (facts, pick_group(self._remembered, name))

    def _take_up(self, trainer: Trainer, run: Run) -> _Journal:
        """Put the trainer where the checkpoint was, if that was in this run."""
        journal, resumes = self._journal, self._state and self._journal.run == run.label
        if resumes:
            with self.unpacking():
                trainer.restore(self._state, journal.done)
            self._state = {}
        if not (resumes and run.evaluator) or (run.keep_best and not self._best):
            journal.best, self._best = Outcome(), {}
        return journal

    def _check(self, trainer: Trainer, run: Run) -> dict[str, float]:
        if run.evaluator is None:
            return {}
        scorer = trainer.scorer()
        metrics = run.evaluator.measure(scorer, trainer.backend.host, K)
        if metrics[METRIC] >= self._journal.best.score:
            self._journal.best = Outcome(metrics[METRIC], trainer.done / trainer.scheduled_steps)
            if run.keep_best:
                arrays = Trained(scorer, trainer.parameters()).to_arrays()
                self._best = {name: array.copy() for name, array in arrays.items()}
        return metrics

    def _result(self, trainer: Trainer) -> Trained:
        trainer.finish()
        if self._best:
            with self.unpacking():
                trained = Trained.from_arrays(self._best, trainer.graph.pairs)
        else:
            trained = Trained(trainer.scorer(), trainer.parameters())
        if trainer.done < trainer.steps:
            stop_at = trainer.done / trainer.scheduled_steps
            trained = trained._replace(stop_at=stop_at, cut_short=True)
        if (best := self._journal.best).score >= 0:
            trained = trained._replace(stop_at=best.stop_at, best_check=best.score)
        self._journal.best, self._best = Outcome(), {}
        return trained

    def _add_point(
        self, label: str, trainer: Trainer, seconds: float, losses: list[float], metrics: Any
    ) -> None:
        epoch = round(trainer.done / trainer.batches.per_epoch, 3)
        values = label, trainer.done, epoch, round(seconds, 3), sum(losses) / len(losses)
        self._journal.curve.append(dict(zip(_CURVE_COLUMNS, values, strict=False)) | metrics)

    def _save(self, checkpoint: Checkpoint, state: Arrays) -> None:
        models = {"best": self._best, "kept": self._kept, "remembered": self._remembered}
        checkpoint.write(join_groups({"state": state, **models}), asdict(self._journal))
        self._write_curve()

    def _write_curve(self) -> None:
        if self._curve is not None and (rows := self._journal.curve):
            from graphcf.io.writing import write_rows

            columns = {name: [row.get(name) for row in rows] for name in _CURVE_COLUMNS}
            write_rows([columns], self._curve)


def _finite(loss: Any, step: int, trainer: Trainer) -> float:
    if not math.isfinite(loss := float(loss)):
        raise TrainingError(
            f"The loss is {loss} at step {step:,}, so training has diverged. "
            f"Lower lr (now {trainer.settings.lr:g}), or the weights in the loss."
        )
    return loss
