"""`graphcf.update`: bringing a trained model up to date with new events."""

from graphcf.backends import Device
from graphcf.core.errors import DataError
from graphcf.data.interactions import Interactions
from graphcf.data.joining import joined
from graphcf.models.refitting import refit
from graphcf.recommend.recommender import Recommender
from graphcf.training.job import check_inputs


def update(
    model: Recommender,
    data: Interactions,
    *,
    seed: int = 0,
    threads: int | None = None,
    device: str | Device = "cpu",
    progress: bool = False,
) -> Recommender:
    """A new model that also knows the events, users and items of `data`.

    Its settings and blend weights stay. Learned parts train on briefly from where they were, and
    the rest is computed again, its index too.
    """
    if not isinstance(model, Recommender):
        raise DataError(f"A {type(model).__name__} is not a trained model. Give what fit returns.")
    check_inputs(seed, data=data)
    return refit(model, joined(model.data, data)[0], seed, threads, device, progress)
