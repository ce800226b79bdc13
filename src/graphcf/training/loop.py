"""The training loop: steps, validation, the learning curve and checkpoints."""

import math
import time
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

import numpy as np
from pydantic import NonNegativeInt, TypeAdapter

from graphcf.core.errors import TrainingError
from graphcf.core.files import PathLike
from graphcf.core.tensorfile import join_groups, pick_group
from graphcf.data.pairs import Pairs
from graphcf.evaluation.evaluator import Evaluator
from graphcf.scoring.scorers import VectorScorer
from graphcf.training.checkpoint import Checkpoint
from graphcf.training.progress import Progress
from graphcf.training.trainer import Trainer

K = 20
METRIC = f"ndcg@{K}"
_CURVE_COLUMNS = "run", "step", "epoch", "seconds", "loss", f"recall@{K}", METRIC

Arrays = dict[str, np.ndarray]


class Outcome(NamedTuple):
    """A run's best validation score, and how far through its schedule that came."""

    score: float = -1.0
    stop_at: float = 1.0


class Trained(NamedTuple):
    scorer: VectorScorer
    parameters: Arrays


@dataclass
class _Journal:
    """All that a checkpoint holds beside arrays."""

    outcomes: list[Outcome] = field(default_factory=list)
    """One for each run that has finished."""
    curve: list[dict[str, str | int | float]] = field(default_factory=list)
    facts: dict[str, dict[str, Any]] = field(default_factory=dict)
    """What `remember` was told."""
    run: str = ""
    done: NonNegativeInt = 0
    best: Outcome = field(default_factory=Outcome)


class Loop:
    """The runs of one fit. A resumed fit asks for the same runs, and skips the finished ones."""

    def __init__(
        self, progress: Progress, checkpoint: Checkpoint | None, curve: PathLike | None
    ) -> None:
        self.progress, self._checkpoint, self._curve = progress, checkpoint, curve
        self._journal, self._runs = _Journal(), 0
        self._resumed: Arrays = {}
        self._kept: Arrays = {}
        self._remembered: Arrays = {}

    def resume(self) -> None:
        if self._checkpoint is None or not self._checkpoint.exists():
            self.progress.say("There is no checkpoint to resume, so training starts afresh.")
            return
        arrays, journal = self._checkpoint.read()
        with self.unpacking():
            self._journal = TypeAdapter(_Journal).validate_python(asdict(_Journal(**journal)))
            for row in self._journal.curve:
                if [name for name, value in row.items() if isinstance(value, str)] != ["run"]:
                    raise TypeError("the curve has text in place of a number")
        self._resumed, self._kept = pick_group(arrays, "state"), pick_group(arrays, "kept")
        self._remembered = pick_group(arrays, "remembered")
        self.progress.say(f"Resuming from step {self._journal.done:,} of {self._checkpoint.path}.")

    def unpacking(self) -> AbstractContextManager[None]:
        """Around code that takes up what may have come from a checkpoint."""
        return self._checkpoint.unpacking() if self._checkpoint else nullcontext()

    def remember(self, name: str, facts: Mapping[str, Any], arrays: Arrays) -> None:
        """Keep a finished stage's result in the checkpoints from now on."""
        self._journal.facts[name] = dict(facts)
        self._remembered |= join_groups({name: arrays})
        if self._checkpoint and self._checkpoint.is_due():
            self._save(self._checkpoint, {})

    def recall(self, name: str) -> tuple[dict[str, Any], Arrays] | None:
        facts = self._journal.facts.get(name)
        return None if facts is None else (facts, pick_group(self._remembered, name))

    def train(self, label: str, trainer: Trainer, deadline: float = math.inf) -> Trained:
        """A run with nothing held out: to its end, or to a `deadline` on `time.monotonic`."""
        self._run(label, trainer, None, False, deadline)
        trainer.finish()
        return Trained(trainer.scorer(), trainer.parameters())

    def trial(
        self, label: str, build: Callable[[], Trainer], evaluator: Evaluator, keep: bool
    ) -> Outcome:
        """A run that is scored as it goes. With `keep`, the best model so far is `kept`."""
        journal = self._journal
        if self._runs == len(journal.outcomes):
            self._run(label, build(), evaluator, keep)
            journal.outcomes.append(journal.best)
            journal.best = Outcome()
        self._runs += 1
        return Outcome(*journal.outcomes[self._runs - 1])

    def kept(self, history: Pairs) -> Trained:
        """The best trial's model, which was trained on `history`."""
        with self.unpacking():
            scorer = VectorScorer.from_arrays(pick_group(self._kept, "scorer"))
            scorer.check(history)
        return Trained(scorer, pick_group(self._kept, "parameters"))

    def _run(
        self,
        label: str,
        trainer: Trainer,
        evaluator: Evaluator | None,
        keep: bool,
        deadline: float = math.inf,
    ) -> None:
        if self._resumed and self._journal.run == label:
            with self.unpacking():
                trainer.restore(self._resumed, self._journal.done)
            self._resumed = {}
        points = 10 if trainer.steps < 10_000 else 50
        marks = {math.ceil(trainer.steps * point / points) for point in range(1, points + 1)}
        started, losses, validation = time.monotonic(), [], ""
        with self.progress.track(label, trainer.done, trainer.steps) as report:
            while trainer.done < trainer.steps:
                losses.append(_finite(trainer.step(), trainer))
                status = f"loss {losses[-1]:.5g}"
                if trainer.done in marks:
                    metrics = self._validate(trainer, evaluator, keep) if evaluator else {}
                    validation = f"  {METRIC} {metrics[METRIC]:.4f}" if metrics else ""
                    self._record(label, trainer, time.monotonic() - started, losses, metrics)
                    losses = []
                if self._checkpoint and self._checkpoint.is_due():
                    self._journal.run, self._journal.done = label, trainer.done
                    self._resumed = {}
                    self._save(self._checkpoint, trainer.state())
                report(trainer.done, status + validation)
                if time.monotonic() > deadline:
                    break
        self._write_curve()

    def _validate(self, trainer: Trainer, evaluator: Evaluator, keep: bool) -> dict[str, float]:
        journal, scorer = self._journal, trainer.scorer()
        metrics = evaluator.measure(scorer, trainer.backend.host, K)
        score = metrics[METRIC]
        if score >= journal.best[0]:
            journal.best = Outcome(score, trainer.done / trainer.scheduled_steps)
            if keep and all(score > earlier for earlier, _ in journal.outcomes):
                groups = {"scorer": scorer.to_arrays(), "parameters": trainer.parameters()}
                self._kept = {name: array.copy() for name, array in join_groups(groups).items()}
        return metrics

    def _record(
        self, label: str, trainer: Trainer, seconds: float, losses: list[float], metrics: Any
    ) -> None:
        epoch = round(trainer.done / trainer.batches.per_epoch, 3)
        values = label, trainer.done, epoch, round(seconds, 3), sum(losses) / len(losses)
        self._journal.curve.append(dict(zip(_CURVE_COLUMNS, values, strict=False)) | metrics)

    def _save(self, checkpoint: Checkpoint, state: Arrays) -> None:
        arrays = join_groups({"state": state, "kept": self._kept, "remembered": self._remembered})
        checkpoint.write(arrays, asdict(self._journal))
        self._write_curve()

    def _write_curve(self) -> None:
        if self._curve is not None and (rows := self._journal.curve):
            from graphcf.io.writing import write_rows

            columns = {name: [row.get(name) for row in rows] for name in _CURVE_COLUMNS}
            write_rows([columns], self._curve)


def _finite(loss: Any, trainer: Trainer) -> float:
    if not math.isfinite(loss):
        raise TrainingError(
            f"The loss is {loss} at step {trainer.done:,}, so training has diverged. "
            f"Lower lr (now {trainer.settings.lr:g}), or the weights in the loss."
        )
    return float(loss)
