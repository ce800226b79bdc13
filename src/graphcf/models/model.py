"""What every model has: settings, and `fit`."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from numbers import Integral
from typing import Any, ClassVar, NamedTuple

import numpy as np

from graphcf.backends import Backend, Device, open_device
from graphcf.core.errors import ConfigError, DataError
from graphcf.core.files import PathLike, check_output
from graphcf.data.interactions import Interactions
from graphcf.graph.edge_weights import EdgeWeights
from graphcf.models.config_files import read_preset
from graphcf.recommend.recommender import Recommender
from graphcf.scoring.scorers import StoredScorer
from graphcf.training.checkpoint import Checkpoint, fingerprint, repeats_checksum
from graphcf.training.loop import Loop
from graphcf.training.progress import Progress


class Job(NamedTuple):
    """The checked arguments of one `fit`."""

    train: Interactions
    valid: Interactions | None
    seed: int
    device: Device
    loop: Loop

    @property
    def backend(self) -> Backend:
        """For all but the steps of training."""
        return self.device.host


class Fitted(NamedTuple):
    scorer: StoredScorer
    parameters: Mapping[str, np.ndarray]
    settings: dict[str, Any]


def check_inputs(seed: Any, **datasets: Any) -> None:
    """Refuse a bad seed, and data that has not been read. Only the first dataset is required."""
    for at, (name, data) in enumerate(datasets.items()):
        if not isinstance(data, Interactions) and (data is not None or at == 0):
            raise DataError(
                f"{name} is a {type(data).__name__}. Pass it through graphcf.read first."
            )
    if not isinstance(seed, Integral) or seed < 0:
        raise ConfigError(f"The seed is {seed!r}; give a whole number, 0 or more.")


def edge_weights(data: Interactions, settings: Mapping[str, Any]) -> EdgeWeights:
    """The fold-in weighs a history as the heaviest learned part of a blend did."""
    learned = [part for part in settings.get("parts", []) if "dim" in part]
    own = max(learned, key=lambda part: part["weight"], default=settings)
    return EdgeWeights.fit(data, own.get("weighting", "auto"), own.get("half_life", 0))


def finished(
    job: Job, fitted: Fitted, recipe: Mapping[str, Any], edges: EdgeWeights | None = None
) -> Recommender:
    scorer, parameters, settings = fitted
    edges = edges or edge_weights(job.train, settings)
    recipe = {**recipe, "settings": settings}
    return Recommender.from_training(
        job.train, scorer, parameters, recipe, settings["repeats"], edges, job.backend
    )


class Model(ABC):
    """Settings given by keyword beat those of the preset."""

    name: ClassVar[str]

    def __init__(self, /, preset: str | None = None, **settings: Any) -> None:
        self.preset, self.given = preset, settings
        self.preset_settings = {} if preset is None else read_preset(self.name, preset)
        self._check_settings()

    def __repr__(self) -> str:
        shown = self.given if self.preset is None else {"preset": self.preset} | self.given
        return f"{type(self).__name__}({', '.join(f'{k}={v!r}' for k, v in shown.items())})"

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
    ) -> Recommender:
        """Train on all of `train`. The same seed and thread count give the same model.

        Without a preset, settings are first chosen on `valid`, or on a tenth of `train`. With a
        preset nothing is held out, and `valid` only chooses the step to keep. A `checkpoint` file
        is written every few seconds, and `resume` goes on from it. `curve` is a file for the
        learning curve.
        """
        device = open_device(device, threads)
        job = self.job(train, valid, seed, device, checkpoint, resume, curve, progress)
        return finished(job, self._fit(job), self.origin(seed))

    def origin(self, seed: int) -> dict[str, Any]:
        """A recipe, less its settings."""
        return {"model": self.name, "preset": self.preset, "seed": int(seed)}

    def job(
        self,
        train: Interactions,
        valid: Interactions | None,
        seed: int,
        device: Device,
        checkpoint: PathLike | None = None,
        resume: bool = False,
        curve: PathLike | None = None,
        progress: bool = False,
    ) -> Job:
        """Check the arguments of `fit`, and open its checkpoint."""
        check_inputs(seed, train=train, valid=valid)
        if resume and checkpoint is None:
            raise ConfigError("resume is true, but there is no checkpoint. Give its path.")
        if curve is not None:
            from graphcf.io.writing import output_format

            check_output(curve)
            output_format(curve)
        saver = None
        if checkpoint is not None:
            inputs = {
                "data": fingerprint(train),
                "repeats in the data": repeats_checksum(train),
                "validation data": fingerprint(valid),
                "which settings are given": sorted(self.given),
            }
            identity = self.origin(seed) | inputs | self.settings_for(train)
            saver = Checkpoint(checkpoint, identity, train.ranks)
        speaks = train.ranks.is_first
        loop = Loop(Progress(progress and speaks), saver, curve if speaks else None)
        if resume:
            loop.resume()
        return Job(train, valid, int(seed), device, loop)

    @abstractmethod
    def settings_for(self, data: Interactions) -> dict[str, Any]:
        """Every setting, as it stands for this data before any is chosen on validation."""

    @abstractmethod
    def _check_settings(self) -> None:
        """Raise ConfigError now for what would fail on any data."""

    @abstractmethod
    def _fit(self, job: Job) -> Fitted: ...
