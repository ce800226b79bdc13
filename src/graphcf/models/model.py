"""What every model has: settings, and `fit`."""

import dataclasses
import inspect
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from graphcf.backends import Device, open_device
from graphcf.core.config_files import read_config
from graphcf.core.describing import FROM_DATA, OnDemand, section
from graphcf.core.errors import ConfigError, require
from graphcf.core.files import PathLike, check_output
from graphcf.core.settings import Setting
from graphcf.data.interactions import Interactions
from graphcf.graph.edge_weights import EdgeWeights, span_in_days
from graphcf.graph.shape import Shape
from graphcf.recommend.recommender import Recommender
from graphcf.scoring import Signal
from graphcf.search.holdout import HeldOut, hold_out
from graphcf.search.new_items import with_new_items
from graphcf.search.search import Search, listed
from graphcf.search.searchable import Searchable
from graphcf.search.signals import blended
from graphcf.training.checkpoint import Checkpoint, fingerprint, repeats_checksum, stored_identity
from graphcf.training.job import Job, check_inputs, require_pairs
from graphcf.training.loop import METRIC, Loop, Trained
from graphcf.training.memory import too_large
from graphcf.training.progress import Progress

MODELS: dict[str, type["Model"]] = {}
"""Every model that can be asked for by name."""

MOST_TRIALS = 8
_PRESETS = Path(__file__).parent / "presets"
_SMALL_AND_LARGE = Shape(300, 200, 20_000), Shape(10**5, 10**4, 10**6), Shape(10**7, 10**6, 10**8)


def register(*models: type["Model"]) -> None:
    MODELS.update({model.name: model for model in models})


def preset_names(model: str) -> list[str]:
    return sorted(path.stem for path in (_PRESETS / model).glob("*.toml"))


def read_preset(model: str, name: str) -> dict[str, Any]:
    if name not in (names := preset_names(model)):
        fix = f"Choose from {', '.join(names)}." if names else "It takes no preset."
        raise ConfigError(f"The model {model} has no preset {name!r}. {fix}")
    return read_config(_PRESETS / model / f"{name}.toml")


class Model(Searchable):
    """An untrained model. Settings given by keyword beat those of the preset."""

    preset: str | None = dataclasses.field(default=None, kw_only=False)

    _summary: ClassVar[str] = ""
    """What its lists go by, in words for someone who does not know the field."""
    _is_baseline: ClassVar[bool] = False
    _requires: ClassVar[tuple[str, ...]] = ()
    """An optional module that it needs, and the extra that installs it."""
    _search_cost: ClassVar[float] = 2e10
    """What the trials of a plain fit may cost together: about ten seconds on two cores."""
    _validation_users: ClassVar[int | None] = None
    _verbose: ClassVar[bool] = True
    """Whether progress has every trial and loss without being asked."""

    def __init__(self, /, preset: str | None = None, **settings: Any) -> None:
        if self._requires:
            require(*self._requires)
        self._take(preset, settings)
        # Settings that would fail on any data are refused now.
        checked = vars(self._with())
        vars(self).update({name: checked.get(name, value) for name, value in settings.items()})

    def _take(self, preset: str | None, settings: Mapping[str, Any]) -> None:
        Searchable.__init__(self, settings)
        self.preset, self._resumed = preset, dict[str, Any]()
        self._preset_values = {} if preset is None else read_preset(self.name, preset)

    def __repr__(self) -> str:
        shown = self.given if self.preset is None else {"preset": self.preset} | self.given
        return f"{type(self).__name__}({', '.join(f'{k}={v!r}' for k, v in shown.items())})"

    if not TYPE_CHECKING:  # a type checker should still catch a misspelt name

        def __getattr__(self, name: str) -> Any:
            hint = " It was not given; see settings_for(data)." if name in self._fields else ""
            raise AttributeError(f"{type(self).__name__} has no attribute {name!r}.{hint}")

    def fit(
        self,
        train: Interactions,
        *,
        valid: Interactions | None = None,
        seed: int = 0,
        threads: int | None = None,
        device: str | Device = "cpu",
        checkpoint: PathLike | None = None,
        resume: bool = False,
        curve: PathLike | None = None,
        progress: bool = False,
        verbose: bool = False,
    ) -> Recommender:
        """Train on all of `train`. The same seed and thread count give the same model.

        Without a preset, settings are first chosen on `valid`, or on a tenth of `train`. With a
        preset nothing is held out, and `valid` only chooses the step to keep. A `checkpoint` file
        is written every few seconds, and `resume` goes on from it. `curve` is a file for the
        learning curve. `progress` reports on standard error, and `verbose` adds auto's trials.
        """
        files = checkpoint, resume, curve
        start, job = self._job(
            train, valid, seed, open_device(device, threads), *files, progress, verbose
        )
        model, trained = start._search(job)
        return model._recommender(job, trained)

    def settings_for(self, data: Interactions) -> dict[str, Any]:
        """Every setting, as it stands for this data before any is chosen on validation."""
        return self._for(data)._asdict()

    # A plain fit. A model may change how it chooses, but most only declare what `Searchable` asks.

    def _search(self, job: Job) -> tuple[Self, Trained]:
        """The model with the settings that validation prefers, and its fit to all of the data."""
        # First, or a trial on less of the data could run before the last fit is refused.
        self._check_memory(job.train, job.device)
        model, trained = self, None
        if self._validates(job) and (
            held_out := hold_out(job, self.repeats, self._validation_users)
        ):
            model, trained = self._choose(job, held_out)
        return model, trained or model._fit(job)

    def _validates(self, job: Job) -> bool:
        """Whether validation has anything to choose."""
        if self._is_complete():
            return False
        return self._most_trials() > 1 or self.repeats or span_in_days(job.train) > 0

    def _is_complete(self) -> bool:
        """Whether the settings are a whole recipe, as a preset's and a trained model's are."""
        return self.preset is not None or self.given.keys() >= self._asdict().keys()

    def _most_trials(self) -> int:
        return self._trials_at(self._cost())

    def _trials_at(self, cost: float) -> int:
        return max(1, min(MOST_TRIALS, int(self._search_cost / max(cost, 1))))

    def _choose(self, job: Job, held_out: HeldOut) -> tuple[Self, Trained | None]:
        """The best settings and signals, with their fit if a trial has made it already."""
        complete = self._is_complete()
        search = Search(job, held_out, self, None if complete else self._signals())
        axes, most = [] if complete else self._axes(held_out), self._most_trials()
        best = search.climb(search.trial(self, only_one=most == 1 or not axes), axes, most)
        model, score = best.result, best.score
        chosen = model._changes
        if search.weighs_signals and best.trained:
            (_, signals), score = search.weigh([best.trained.scorer])
            chosen = chosen | {name: getattr(signals, name) for name in search.open_signals}
            model = model._with(**signals._asdict())
        shown = listed(chosen) or "the defaults"
        job.progress.say(f"Chose {shown}: validation {METRIC} {score:.4f}.")
        return model, best.trained if search.is_final(model) else None

    def _refit(self, job: Job, old: Interactions, parameters: Mapping[str, np.ndarray]) -> Trained:
        """`_fit` for an update. It may start from the `parameters` that the `old` data gave."""
        return self._fit(job)

    def _check_memory(self, data: Interactions, device: Device, as_part: bool = False) -> None:
        needed, free = self._memory(data, device), self._free_memory(data, device)
        with data.processes.together():
            if needed > free:
                size = self._largest_size(data, device, free)
                place = f" in the part {self.name}" if as_part else ""
                remedies = [f"with {self._size_setting}={size}{place}"] if size else []
                remedies += [] if as_part else self._other_remedies(data, device, free)
                raise too_large(needed, free, remedies)

    def _other_remedies(self, data: Interactions, device: Device, free: float) -> list[str]:
        return []

    # From a fit to a recommender.

    def _recommender(
        self,
        job: Job,
        trained: Trained,
        recipe: Mapping[str, Any] | None = None,
        edges: EdgeWeights | None = None,
        before: Recommender | None = None,
    ) -> Recommender:
        """`before` is the model that this one is an update of."""
        recipe = recipe or self._origin(job.seed) | {"settings": self._asdict()}
        scorer, edges = self._scorer(job.train, trained), edges or self._edge_weights(job.train)
        model = Recommender.from_training(
            job.train, scorer, trained.parameters, recipe, self.repeats, edges, job.backend
        )
        if trained.ranker:
            model = model.with_ranker(*trained.ranker[:2])
            model.recipe["requests"] = trained.ranker[2]
        return with_new_items(model, job.backend, job.progress, before)

    def _scorer(self, data: Interactions, trained: Trained) -> Signal:
        signals = self._signals()
        return blended(data.pairs, [trained.scorer], [1.0], signals) if signals else trained.scorer

    def _edge_weights(self, data: Interactions) -> EdgeWeights:
        """How it weighs pairs, in training and in the histories that come later."""
        values = self._asdict()
        return EdgeWeights.fit(data, values.get("weighting", "auto"), values.get("half_life", 0))

    def _origin(self, seed: int) -> dict[str, Any]:
        """A recipe, less its settings."""
        return {"model": self.name, "preset": self.preset, "seed": int(seed)}

    def _job(
        self,
        train: Interactions,
        valid: Interactions | None,
        seed: int,
        device: Device,
        checkpoint: PathLike | None = None,
        resume: bool = False,
        curve: PathLike | None = None,
        progress: bool = False,
        verbose: bool = False,
    ) -> tuple[Self, Job]:
        """The model for `train`, and the checked arguments of `fit` with its checkpoint open."""
        check_inputs(seed, train=train, valid=valid)
        require_pairs(train)
        if resume and checkpoint is None:
            raise ConfigError("resume is true, but there is no checkpoint. Give its path.")
        if curve is not None:
            from graphcf.io.writing import output_format

            check_output(curve)
            output_format(curve)
        model, saver = self._for(train), None
        if checkpoint is not None:
            inputs = {
                "data": fingerprint(train),
                "repeats in the data": repeats_checksum(train),
                "validation data": fingerprint(valid),
                "which settings are given": sorted(self.given),
            }
            if resume:
                same = {name: inputs[name] for name in ("data", "which settings are given")}
                same |= {"model": self.name, "preset": self.preset}
                model = model._resuming(stored_identity(checkpoint, train.processes), same)
            identity = self._origin(seed) | inputs | model._asdict()
            saver = Checkpoint(checkpoint, identity, train.processes, at_most=train.mode)
        speaks = train.processes.is_first
        shown = Progress((progress or verbose) and speaks, verbose or self._verbose)
        loop = Loop(shown, saver, curve if speaks else None)
        if resume:
            loop.resume()
        return model, Job(train, valid, int(seed), device, loop)

    # Settings.

    def _starting_values(self, chosen: Mapping[str, Any]) -> dict[str, Any]:
        values = self._defaults(chosen) if self.preset is None else self._preset_values
        return self._as_resumed(values)

    def _as_resumed(self, values: dict[str, Any]) -> dict[str, Any]:
        """A resumed run keeps the values that it began with, since a release may retune them."""
        if not (run := self._resumed):
            return values
        return {name: run[name] for name in values if name in run}

    def _resuming(self, run: Mapping[str, Any], same: Mapping[str, Any]) -> Self:
        """`run` is a checkpoint's identity, and is this fit's only if it has the `same` values."""
        if all(run.get(name) == value for name, value in same.items()):
            self._resumed = dict(run)
        return self._with()

    def _given_only(self, settings: Mapping[str, Any]) -> Self:
        """A new model of this kind and preset."""
        return type(self)(self.preset, **settings)

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        # help() finds this only while the class has no metaclass, such as ABCMeta.
        about = inspect.cleandoc(cls.__doc__ or "")
        cls.__doc__ = OnDemand(lambda owner: f"{about}\n\n{owner._help()}")  # type: ignore[assignment]

    __signature__ = OnDemand(lambda owner: owner._signature())

    @classmethod
    def _signature(cls) -> inspect.Signature:
        kind = inspect.Parameter
        settings = (
            kind(field.name, kind.KEYWORD_ONLY, default=default, annotation=field.annotation)
            for field, default in cls._usual_values()
        )
        return inspect.Signature([cls._first_parameter(), *settings], return_annotation=None)

    @classmethod
    def _first_parameter(cls) -> inspect.Parameter:
        kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
        return inspect.Parameter("preset", kind, default=None, annotation=str | None)

    @classmethod
    def _help(cls) -> str:
        names = preset_names(getattr(cls, "name", "none"))
        presets = f"Presets, each a whole recipe: {', '.join(names)}.\n\n" if names else ""
        return presets + section("Settings, with their defaults", cls._usual_values())

    @classmethod
    def _usual_values(cls) -> list[tuple[Setting, Any]]:
        """Each setting with its value when nothing is given, or a note that it follows the data."""
        found: dict[str, tuple[Setting, Any]] = {}
        for given in cls._examples() if hasattr(cls, "name") else ():
            model = object.__new__(cls)
            model._take(None, given)
            first, *others = (vars(model._resolved(shape, {})) for shape in _SMALL_AND_LARGE)
            for name, field in model._fields_for(given).items():
                varies = any(other[name] != first[name] for other in others)
                value = field.default if isinstance(first[name], list) else first[name]
                found.setdefault(name, (field, FROM_DATA if varies else value))
        rest = [(field, field.default) for name, field in cls._fields.items() if name not in found]
        return [*found.values(), *rest]

    @classmethod
    def _examples(cls) -> Iterator[dict[str, Any]]:
        """Enough sets of given settings to bring out all of the others."""
        yield {}
