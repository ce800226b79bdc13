"""Fitting a trained model to a later state of its log, from a warm start."""

from dataclasses import replace

from graphcf.backends import Device, open_backend, open_device
from graphcf.core.errors import ConfigError, require
from graphcf.data.interactions import Interactions
from graphcf.graph.item_graphs import attribute_matrix
from graphcf.models.model import MODELS
from graphcf.ranker.features import ATTRIBUTES
from graphcf.recommend.recommender import Recommender
from graphcf.search.new_items import with_new_items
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
    updated = untrained._recommender(job, trained, recipe, before=model)
    if model.index:
        updated = updated.with_index(model.index.calibration.target, threads=threads)
        job.progress.say(str(updated.index))
    return updated


def with_newer_catalog(
    model: Recommender, data: Interactions, threads: int | None, progress: bool
) -> Recommender:
    """The model for the same events, with all that it draws from the catalogue made again."""
    updated, ranker = model.with_data(data), model.pipeline.ranker
    if ranker and ATTRIBUTES in ranker.features.graphs:
        graphs = {ATTRIBUTES: attribute_matrix(data.catalog, len(data.items))[0]}
        features = replace(ranker.features, graphs=ranker.features.graphs | graphs)
        updated = updated.with_ranker(features, ranker.networks)
    return with_new_items(updated, open_backend(threads=threads), Progress(progress), model)
