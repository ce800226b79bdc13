"""Fitting a trained model to a later state of its log, from a warm start."""

from graphcf.backends import Device, open_device
from graphcf.core.errors import ConfigError, require
from graphcf.data.interactions import Interactions
from graphcf.models.model import MODELS
from graphcf.recommend.recommender import Recommender
from graphcf.search.ranking import refreshed_features
from graphcf.training.job import Job, require_pairs
from graphcf.training.loop import Loop, Run
from graphcf.training.progress import Progress
from graphcf.training.warm_start import stored_recipe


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
    require_pairs(data)
    loop, run = Loop(Progress(progress)), Run(f"updating {name}")
    job = Job(data, None, seed, open_device(device, threads), loop, run)
    with stored_recipe():
        untrained = MODELS[name](**settings)._for(data)
        recipe = model.recipe | {"updates": model.recipe.get("updates", 0) + 1}
        if not untrained._is_complete():
            raise ValueError("a setting is missing")
    untrained._check_memory(data, job.device)
    trained = untrained._refit(job, model.data, model.parameters)
    if ranker := model.pipeline.ranker:
        features, own = refreshed_features(
            job, ranker.features.layout, model.data, model.parameters
        )
        second_stage = features, ranker.networks, recipe.get("requests", {})
        trained = trained._replace(parameters={**trained.parameters, **own}, ranker=second_stage)
    updated = untrained._recommender(job, trained, recipe)
    if model.index:
        updated = updated.with_index(model.index.calibration.target, threads=threads)
        job.progress.say(str(updated.index))
    return updated
