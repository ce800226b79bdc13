"""`graphcf.tune`: search one model's settings on validation data."""

import itertools
import math
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from numbers import Integral, Real
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from graphcf.backends import open_backend
from graphcf.core.config_files import write_config
from graphcf.core.errors import (
    ConfigError,
    DataError,
    ModelFileError,
    TrainingError,
    require,
    was_interrupted,
)
from graphcf.core.files import PathLike, check_output
from graphcf.core.settings import Range, Space, rounded
from graphcf.core.text import format_table
from graphcf.data.interactions import Interactions
from graphcf.models import MODELS, Model, create
from graphcf.search.budget import Budget
from graphcf.search.holdout import FEWEST_USERS, HeldOut, hold_out
from graphcf.search.search import Search, listed
from graphcf.search.searchable import half_lives
from graphcf.search.study import Study, TrialRecord
from graphcf.training.checkpoint import Checkpoint, fingerprint, stored_identity
from graphcf.training.job import Job, check_inputs, require_pairs
from graphcf.training.loop import METRIC, Loop, Run
from graphcf.training.progress import Progress

DEFAULT_TRIALS = 30
_CHECKS = 10


@dataclass(frozen=True, repr=False)
class Tuning:
    """The trials so far, of which the first is the defaults and at least one is complete."""

    start: Model
    trials: list[TrialRecord]
    interrupted: bool = False

    @property
    def best(self) -> TrialRecord:
        """The earliest of equals, so that the defaults stand unless something beats them."""
        return max(self.trials, key=lambda trial: -1 if trial.score is None else trial.score)

    @property
    def settings(self) -> dict[str, Any]:
        return dict(self.best.settings or {})

    @property
    def model(self) -> Model:
        """The untrained model with the best settings."""
        return self.start._given_only(self.settings)

    def save(self, path: PathLike) -> None:
        """Write the config that `graphcf train --config` takes."""
        note = f"For `graphcf train --config`. Validation {METRIC}: {self.best.score:.4f}."
        write_config(path, self.start.name, self.settings, note)

    def __repr__(self) -> str:
        first, best = self.trials[0], self.best
        defaults, chosen = _rounded(first.drawn), _rounded(best.drawn)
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
    best config so far goes to `out`, and the trials to a file beside it, from which the same
    search goes on later; `resume` insists on that. Ctrl-C returns the best so far, marked as
    `interrupted`. It needs the extra `tune`.
    """
    check_inputs(seed, data=data, valid=valid)
    require_pairs(data)
    model, most = tunable(model), most_trials(trials, budget)
    limit, shown = Budget(budget), Progress(progress)
    if out is not None:
        check_output(out)
    elif resume:
        raise ConfigError("resume is true, but there is no study. Give out, as the first run did.")
    job = Job(data, valid, int(seed), open_backend(threads=threads), Loop(shown))
    start = model._for(data)
    if out is not None and start.preset is None:
        start = _as_begun(start, out, data)
    start._check_memory(data, job.device)
    if (held_out := hold_out(job._replace(loop=Loop(Progress(False))), start.repeats)) is None:
        raise DataError(
            f"Tuning needs {FEWEST_USERS} users to validate on, and the data has fewer. "
            "Train with the defaults, or give --valid."
        )
    space, defaults = _open_space(start, held_out)
    file, earlier = (None, []) if out is None else _open_study(out, start, job, space, resume)
    study, interrupted = Study(space, defaults, job.seed, earlier), False
    search = Search(job, held_out, start, start._signals(), limit)
    shown.say(f"Varying {', '.join(space)}. Validating on {held_out.evaluator.n_users:,} users.")

    def keep() -> None:
        if file and out is not None and _has_result(study):
            file.write({}, {"trials": study.trials})
            Tuning(model, study.trials).save(out)

    try:
        while len(study.trials) < most and (not study.trials or limit.allows(0)):
            if (record := _trial(search, study, start)) is None:
                shown.say("The budget ended during this trial, so it is dropped.")
                break
            study.finish(record)
            keep()
            shown.say(_told(study.trials))
    except BaseException as error:
        if not (was_interrupted(error) and _has_result(study)):
            raise
        interrupted = True
    if not _has_result(study):
        raise TrainingError("Training diverged in every trial. Lower lr, or leave it open.")
    keep()  # Ctrl-C may have come between a trial and its files
    return Tuning(model, study.trials, interrupted)


def _trial(search: Search, study: Study, start: Model) -> TrialRecord | None:
    """Score a draw as `train --config` will use it: at its best step, with its signals."""
    drawn, checks, hopeless = study.draw(), list[float](), False

    def should_stop(score: float) -> bool:
        nonlocal hopeless
        checks.append(score)
        return (hopeless := study.is_hopeless(checks))

    model, stop_is_open = start._with(**_rounded(drawn)), "stop_at" not in start.given
    # The defaults always finish, so that there is a result.
    deadline = search.budget.end if study.trials else math.inf
    evaluator = search.held_out.evaluator
    run = Run("  training", "", deadline, evaluator, _CHECKS, stop_is_open, should_stop)
    try:
        model._check_memory(search.job.train, search.job.device)
        trained = search.fit(model, run)
    except TrainingError:  # it diverged, or is too large
        return TrialRecord("fail", drawn, checks)
    if trained.cut_short:
        return TrialRecord("pruned", drawn, checks) if hopeless else None
    if stop_is_open and trained.stop_at:
        model = model._with(stop_at=trained.stop_at)
    if search.weighs_signals:
        (_, signals), score = search.weigh([trained.scorer])
        model = model._with(**signals._asdict())
    else:
        score = search.judge(trained.scorer)
    return TrialRecord("complete", drawn, checks, score, model._asdict())


def tunable(model: str | Model) -> Model:
    """The model, if it can be tuned here."""
    require("optuna", "tune")
    built = create(model) if isinstance(model, str) else model
    if not (isinstance(built, Model) and _has_space(type(built))):
        names = [name for name, kind in MODELS.items() if _has_space(kind)]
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


def study_path(out: PathLike, number: int = 1) -> Path:
    return Path(f"{Path(out)}.study" + (f"-{number}" if number > 1 else ""))


def _has_space(kind: type[Model]) -> bool:
    return kind._space is not Model._space


def _open_space(model: Model, held_out: HeldOut) -> tuple[Space, dict[str, Any]]:
    """The settings that are not fixed, and the default of each, which is among its values."""
    space, values = model._space(), model._asdict()
    if held_out.days and "half_life" in values:
        space["half_life"] = [0.0, *half_lives(held_out)]
    # For a list, such as NGCF's widths, the length is what varies.
    defaults = {
        name: len(values[name]) if isinstance(values[name], list) else values[name]
        for name in space
        if name not in model._fixed()
    }
    if not defaults:
        raise ConfigError("Every setting that tune would vary is fixed. Leave at least one open.")
    return {
        name: options if isinstance(options, Range) else sorted({*options, defaults[name]})
        for name, options in space.items()
        if name in defaults
    }, defaults


def _rounded(drawn: dict[str, Any]) -> dict[str, Any]:
    return {name: rounded(v) if isinstance(v, float) else v for name, v in drawn.items()}


def _as_begun(model: Model, out: PathLike, data: Interactions) -> Model:
    """With the defaults that an earlier run of this search had, since a release may retune them."""
    study = stored_identity(study_path(out), data.processes)
    with suppress(LookupError, TypeError, ValueError):  # there is none, or it is damaged
        settings, given = study["settings"]
        same = {"model": model.name, "data": fingerprint(data), "given": sorted(model.given)}
        return model._resuming({**settings, **study, "given": given}, same | model.given)
    return model


def _open_study(
    out: PathLike, model: Model, job: Job, space: Space, resume: bool
) -> tuple[Checkpoint, list[TrialRecord]]:
    """The study file of an earlier run of this search, or else a file name that is free."""
    identity = {
        "model": model.name,
        "seed": job.seed,
        "data": fingerprint(job.train),
        "validation data": fingerprint(job.valid),
        "settings": [model._asdict(), sorted(model.given)],
        "search space": space,
    }
    refusals = []
    for number in itertools.count(1):
        file = Checkpoint(study_path(out, number), identity, at_most=job.train.mode)
        if not file.path.exists():
            break
        try:
            journal = file.read()[1]
            with file.unpacking():
                trials = TypeAdapter(list[TrialRecord]).validate_python(journal["trials"])
        except (ConfigError, ModelFileError) as error:
            refusals.append(error)
        else:
            job.progress.say(f"Resuming after trial {len(trials)} of {file.path}.")
            return file, trials
    if refusals and resume:
        raise refusals[0]
    if refusals:
        job.progress.say(f"{study_path(out)} is another search's, so this one goes to {file.path}.")
    elif resume:
        job.progress.say(f"There is no {file.path} to resume, so the search starts afresh.")
    return file, []


def _has_result(study: Study) -> bool:
    return any(trial.state == "complete" for trial in study.trials)


def _told(trials: list[TrialRecord]) -> str:
    last, scores = trials[-1], [trial.score for trial in trials if trial.score is not None]
    outcome = "pruned" if last.state == "pruned" else "failed"
    if last.score is not None:
        outcome = f"{METRIC} {last.score:.4f}, best {max(scores):.4f}"
    return f"Trial {len(trials)}: {outcome} ({listed(_rounded(last.drawn))})"
