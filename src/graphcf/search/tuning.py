"""`graphcf.tune`: search one model's settings on validation data."""

import math
import time
from collections import Counter
from dataclasses import dataclass
from numbers import Integral, Real
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from graphcf.backends import open_backend
from graphcf.core.errors import ConfigError, DataError, TrainingError, was_interrupted
from graphcf.core.extras import require
from graphcf.core.files import PathLike, check_output
from graphcf.core.text import format_table
from graphcf.data.interactions import Interactions
from graphcf.models import MODELS, Model, create, validation
from graphcf.models.config_files import write_config
from graphcf.models.filter import Filter
from graphcf.models.learned import LearnedModel
from graphcf.models.model import Job, check_inputs
from graphcf.search import spaces
from graphcf.search.study import Study, Trial
from graphcf.search.trials import OutOfTime, Runner
from graphcf.training.checkpoint import Checkpoint, fingerprint
from graphcf.training.loop import METRIC, Loop
from graphcf.training.progress import Progress

DEFAULT_TRIALS = 30


@dataclass(frozen=True, repr=False)
class Tuning:
    """The trials so far, of which the first is the defaults and at least one is complete."""

    name: str
    trials: list[Trial]
    interrupted: bool = False

    @property
    def best(self) -> Trial:
        """The earliest of equals, so that the defaults stand unless something beats them."""
        return max(self.trials, key=lambda trial: -1 if trial.score is None else trial.score)

    @property
    def settings(self) -> dict[str, Any]:
        return dict(self.best.settings or {})

    @property
    def model(self) -> Model:
        """The untrained model with the best settings."""
        return MODELS[self.name](**self.settings)

    def save(self, path: PathLike) -> None:
        """Write the config that `graphcf train --config` takes."""
        note = f"For `graphcf train --config`. Validation {METRIC}: {self.best.score:.4f}."
        write_config(path, self.name, self.settings, note)

    def __repr__(self) -> str:
        first, best = self.trials[0], self.best
        defaults, chosen = spaces.changes_of(first.drawn), spaces.changes_of(best.drawn)
        names = list(defaults | chosen)
        columns = {"setting": [*names, f"validation {METRIC}"]}
        for title, values, trial in ("default", defaults, first), ("best", chosen, best):
            cells = [f"{values[name]:g}" if name in values else "-" for name in names]
            columns[title] = [*cells, "-" if trial.score is None else f"{trial.score:.4f}"]
        states = Counter(trial.state for trial in self.trials)
        tally = f"{states['complete']} complete, {states['pruned']} pruned, {states['fail']} failed"
        outcome = "None beat the defaults." if best is first else ""
        return f"{format_table(columns)}\n\nTrials: {tally}. {outcome}".rstrip()


def tune(
    data: Interactions,
    model: str | Model,
    *,
    out: PathLike | None = None,
    trials: int | None = None,
    budget: float | None = None,
    valid: Interactions | None = None,
    resume: bool = False,
    seed: int = 0,
    threads: int | None = None,
    progress: bool = False,
) -> Tuning:
    """Search for the settings with the best NDCG@20 on `valid`, or on a tenth of `data`.

    `model` is a name, or an untrained model whose given settings stay fixed. The search ends at
    `trials` in all or after `budget` seconds; with neither, at 30 trials. After every trial the
    best config so far goes to `out`, and the trials to a file beside it, from which `resume` goes
    on. Ctrl-C returns the best so far, marked as `interrupted`. It needs the extra `tune`.
    """
    started, shown = time.monotonic(), Progress(progress)
    check_inputs(seed, data=data, valid=valid)
    model, most = tunable(model), most_trials(trials, budget)
    if out is not None:
        check_output(out)
    elif resume:
        raise ConfigError("resume is true, but there is no study. Give out, as the first run did.")
    job = Job(data, valid, int(seed), open_backend(threads=threads), Loop(shown, None, None))
    start = model.settings_for(data)
    held_out = validation.hold_out(job._replace(loop=_silent_loop()), start["repeats"])
    if held_out is None:
        raise DataError(
            f"Tuning needs {validation.FEWEST_USERS} users to validate on, and the data has fewer. "
            "Train with the defaults, or give --valid."
        )
    space = spaces.space_for(model, start, held_out)
    if not space:
        raise ConfigError("Every setting that tune would vary is fixed. Leave at least one open.")
    file = None if out is None else Checkpoint(study_path(out), _identity(model, job, space))
    earlier = _earlier_trials(file, shown) if file and resume else []
    study = Study(space, {name: spaces.default(name, start) for name in space}, job.seed, earlier)
    shown.say(f"Varying {', '.join(space)}. Validating on {held_out.evaluator.n_users:,} users.")

    def keep() -> None:
        if file and out is not None and _has_result(study):
            file.write({}, {"trials": study.trials})
            Tuning(model.name, study.trials).save(out)

    runner, interrupted = Runner(model, job, held_out), False
    deadline = started + (budget or math.inf)
    try:
        while len(study.trials) < most and not (study.trials and time.monotonic() > deadline):
            # The defaults always finish, so that there is a result.
            trial = runner.run(
                study.draw(), study.is_hopeless, deadline if study.trials else math.inf
            )
            study.finish(trial)
            keep()
            shown.say(_told(study.trials))
    except OutOfTime:
        shown.say("The budget ended during this trial, so it is dropped.")
    except BaseException as error:
        if not (was_interrupted(error) and _has_result(study)):
            raise
        interrupted = True
    if not _has_result(study):
        raise TrainingError("Training diverged in every trial. Lower lr, or leave it open.")
    keep()  # Ctrl-C may have come between a trial and its files
    return Tuning(model.name, study.trials, interrupted)


def tunable(model: str | Model) -> LearnedModel | Filter:
    """The model, if it can be tuned here."""
    require("optuna", "tune")
    built = create(model) if isinstance(model, str) else model
    if not isinstance(built, LearnedModel | Filter):
        names = [name for name, kind in MODELS.items() if issubclass(kind, LearnedModel | Filter)]
        given = built.name if isinstance(built, Model) else f"A {type(built).__name__}"
        raise ConfigError(f"{given} has no search space. Choose from {', '.join(names)}.")
    if built.preset is not None:
        raise ConfigError(f"The preset {built.preset!r} fixes every setting. Drop it to tune.")
    return built


def most_trials(trials: int | None, budget: float | None) -> float:
    if trials is not None and not (isinstance(trials, Integral) and trials >= 1):
        raise ConfigError(f"trials is {trials!r}; give a whole number, 1 or more.")
    if budget is not None and not (isinstance(budget, Real) and 0 < budget < math.inf):
        raise ConfigError(f"budget is {budget!r}; give a number of seconds above 0.")
    return trials or (math.inf if budget else DEFAULT_TRIALS)


def study_path(out: PathLike) -> Path:
    return Path(f"{Path(out)}.study")


def _silent_loop() -> Loop:
    return Loop(Progress(False), None, None)


def _identity(model: Model, job: Job, space: spaces.Space) -> dict[str, Any]:
    settings = model.settings_for(job.train)
    return {
        "model": model.name,
        "seed": job.seed,
        "data": fingerprint(job.train),
        "validation data": fingerprint(job.valid),
        "settings": [settings, sorted(model.given)],
        "search space": space,
    }


def _earlier_trials(file: Checkpoint, shown: Progress) -> list[Trial]:
    if not file.path.exists():
        shown.say(f"There is no {file.path} to resume, so the search starts afresh.")
        return []
    journal = file.read()[1]
    with file.unpacking():
        trials = TypeAdapter(list[Trial]).validate_python(journal["trials"])
    shown.say(f"Resuming after trial {len(trials)} of {file.path}.")
    return trials


def _has_result(study: Study) -> bool:
    return any(trial.state == "complete" for trial in study.trials)


def _told(trials: list[Trial]) -> str:
    last, scores = trials[-1], [trial.score for trial in trials if trial.score is not None]
    outcome = "pruned" if last.state == "pruned" else "diverged"
    if last.score is not None:
        outcome = f"{METRIC} {last.score:.4f}, best {max(scores):.4f}"
    return f"Trial {len(trials)}: {outcome} ({validation.listed(spaces.changes_of(last.drawn))})"
