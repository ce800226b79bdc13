"""Fitting a model whose users are shared out among ranks."""

from pathlib import Path
from typing import Any

from graphcf.core.errors import ConfigError
from graphcf.core.heap import trim_heap
from graphcf.data.interactions import Interactions
from graphcf.models import MODELS
from graphcf.models.learned import LearnedModel
from graphcf.models.model import Model, edge_weights, finished
from graphcf.recommend.recommender import Recommender
from graphcf.training.gathering import gathered


def checked(model: Model) -> LearnedModel:
    if not isinstance(model, LearnedModel):
        names = [name for name, kind in MODELS.items() if issubclass(kind, LearnedModel)]
        raise ConfigError(
            f"The model {model.name} trains in one process. Start it without torchrun, or give "
            f"--model with one of {', '.join(names)}."
        )
    return model


def fit(
    model: LearnedModel, folder: Path, train: Interactions, **options: Any
) -> Recommender | None:
    """`model.fit` on every rank. The first gets the whole model, mapped from files in `folder`."""
    trim_heap()
    job = model.job(train, **options)
    trained, recipe = model.train(job)
    edges = edge_weights(train, recipe.settings())
    if (whole := gathered(train, trained, folder)) is None:
        return None
    del trained  # its own users' tables are in the files now
    trim_heap()
    job, trained = job._replace(train=whole[0]), whole[1]
    return finished(job, model.fitted(job, trained, recipe), model.origin(job.seed), edges)
