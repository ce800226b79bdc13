"""Fitting a trained model to a later state of its log, from a warm start."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial

import numpy as np

from graphcf.backends import Device, open_device
from graphcf.core.errors import ConfigError, ModelFileError
from graphcf.core.extras import require
from graphcf.core.tensorfile import pick_group
from graphcf.data.interactions import Interactions
from graphcf.models import MODELS, Auto
from graphcf.models.auto.parts import Part, assembled
from graphcf.models.defaults import Shape
from graphcf.models.model import Fitted, Job, finished
from graphcf.objectives.batches import steps_per_epoch
from graphcf.recommend.recommender import Recommender
from graphcf.scoring.signals import SignalSettings
from graphcf.training.loop import Loop
from graphcf.training.progress import Progress

_LEAST_SHARE = 0.1  # of the first run's steps
_FEWEST_STEPS = 8


def refit(
    model: Recommender,
    data: Interactions,
    seed: int,
    threads: int | None,
    device: str | Device,
    progress: bool,
) -> Recommender:
    """The model with its settings and blend weights, on `data`, which is the whole log."""
    name, settings = model.recipe.get("model"), model.recipe.get("settings", {})
    if not isinstance(name, str) or name not in MODELS:
        raise ConfigError(f"A model of the kind {name!r} cannot be updated. Train it again.")
    if model.index:
        require("faiss", "ann")  # before the work, not after it
    device = open_device(device, threads)
    job = Job(data, None, seed, device, Loop(Progress(progress), None, None))
    with _stored_recipe():
        blend = "parts" in settings
        parts = [Part(**each) for each in settings["parts"]] if blend else [Part.of(name, settings)]
        own = {key: settings[key] for key in SignalSettings.model_fields if key in settings}
        signals, updates = SignalSettings(**own), model.recipe.get("updates", 0) + 1
        Auto(parts=parts)  # refuses parts that make no blend
        if not parts or not isinstance(settings["repeats"], bool):
            raise ValueError
    fitted = []
    for at, part in enumerate(parts):
        label, start = f"updating {part.model}", None
        if trained := pick_group(model.parameters, f"part{at}") if blend else model.parameters:
            with _stored_recipe():
                part = _shortened(part, model.data, job.train)
            start = partial(_carried_over, trained, model.data, job.train)
        fitted.append(part.fit(job.train, job, label, start=start))
    scorer, parameters = assembled(parts, fitted, job.train.pairs, signals)
    recipe = model.recipe | {"updates": updates}
    result = Fitted(scorer, parameters if blend else fitted[0].parameters, settings)
    updated = finished(job, result, recipe)
    if model.index:
        updated = updated.with_index(model.index.calibration.target, threads=threads)
        job.loop.progress.say(str(updated.index))
    return updated


@contextmanager
def _stored_recipe() -> Iterator[None]:
    """Loading checks only what ranking reads, so the rest may still be unsound."""
    try:
        yield
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError) as error:
        raise ModelFileError(
            "The model's settings or parameters are damaged, so it cannot be updated. "
            "Restore it from a copy, or train again."
        ) from error


def _shortened(part: Part, old: Interactions, new: Interactions) -> Part:
    """The more of the pairs are new, the more of the first run is made again."""
    settings, shape = part.settings, Shape.of(new)
    whole = settings["epochs"] * settings["stop_at"]
    batches = steps_per_epoch(
        settings["batching"], settings["batch_size"], shape.users, shape.pairs
    )
    share = max(_LEAST_SHARE, 1 - len(old) / len(new), _FEWEST_STEPS / (whole * batches))
    if settings["batching"] == "users":
        share = max(share, 1 / whole)  # a whole pass, or some users would miss their new events
    schedule = {"epochs": whole * min(share, 1), "stop_at": 1, "lr_decay": 1}
    start = {"init": "normal", "init_passes": 8, "init_scale": 0.01}
    if "offset" in settings:
        start["offset"] = 0  # the neighbours that a new row starts among have it already
    return part.model_copy(update=schedule | start)


@_stored_recipe()
def _carried_over(
    trained: Mapping[str, np.ndarray],
    old: Interactions,
    new: Interactions,
    noise: Mapping[str, np.ndarray],
) -> dict[str, np.ndarray]:
    """A new user starts among the known users who share their items, and a new item likewise."""
    matrix = new.pairs.to_scipy(np.ones(len(new), np.float32))
    parameters = {
        name: trained[name].reshape(array.shape)
        for name, array in noise.items()
        if name not in ("users", "items")
    }
    for side, edges in ("users", matrix), ("items", matrix.T.tocsr()):
        places = getattr(new, side).translate(getattr(old, side))
        known = np.zeros(len(noise[side]), np.float32)
        table = np.zeros_like(noise[side])
        # A user or item loses all of its pairs if they are cancelled, or prove to be a crawler's.
        places, rows = places[places >= 0], trained[side][places >= 0]
        known[places], table[places] = 1, rows
        (added,) = (known == 0).nonzero()
        across = edges[places].T @ rows / (edges.T @ known + 1e-9)[:, None]
        reached = edges[added] @ (edges.T @ known > 0).astype(np.float32)
        table[added] = noise[side][added] + edges[added] @ across / (reached + 1e-9)[:, None]
        table[added[reached == 0]] += trained[side].mean(0)
        parameters[side] = table
    return parameters
