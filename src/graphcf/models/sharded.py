"""Fitting a model whose users are shared out among ranks."""

from pathlib import Path
from typing import Any

from graphcf.core.errors import ConfigError
from graphcf.core.resources import trim_heap
from graphcf.data.interactions import Interactions
from graphcf.models.model import MODELS, Model
from graphcf.recommend.recommender import Recommender
from graphcf.training.gathering import gathered


def checked(model: Model) -> Model:
    if not model._has_steps:
        names = [name for name, kind in MODELS.items() if kind._has_steps]
        raise ConfigError(
            f"The model {model.name} trains in one process. Start it without torchrun, or give "
            f"--model with one of {', '.join(names)}."
        )
    return model


def fit(model: Model, folder: Path, train: Interactions, **options: Any) -> Recommender | None:
    """`model.fit` on every process. The first gets the whole, mapped from files in `folder`."""
    trim_heap()
    model, job = model._job(train, **options)
    model, trained = model._search(job)
    edges = model._edge_weights(train)
    if (whole := gathered(train, trained, folder)) is None:
        return None
    del trained  # its own users' tables are in the files now
    trim_heap()
    return model._recommender(job._replace(train=whole[0]), whole[1], edges=edges)
