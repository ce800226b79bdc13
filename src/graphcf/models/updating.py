"""`graphcf.update`: bringing a trained model up to date with new events or a new catalogue."""

from typing import Any

import numpy as np

from graphcf.backends import Device
from graphcf.core.errors import DataError, NoEventsError
from graphcf.core.text import counted
from graphcf.data.interactions import Interactions
from graphcf.data.joining import joined, with_later_catalog
from graphcf.models.refitting import refit
from graphcf.recommend.recommender import Recommender
from graphcf.training.job import check_inputs
from graphcf.training.progress import Progress


def update(
    model: Recommender,
    data: Interactions | None = None,
    *,
    catalog: Any = None,
    seed: int = 0,
    threads: int | None = None,
    device: str | Device = "cpu",
    progress: bool = False,
) -> Recommender:
    """The model with the events of `data` that it lacks, and with the whole of `catalog`.

    `data` is held to the rules that the model's log was read by, such as `min_rating` and `where`.
    Settings and blend weights stay. Learned parts train on briefly from where they were, and the
    rest is computed again. With nothing to add, the result is `model` itself.
    """
    from graphcf.io.catalog import with_catalog
    from graphcf.io.options import ReadOptions
    from graphcf.io.reading import conformed

    if not isinstance(model, Recommender):
        raise DataError(f"A {type(model).__name__} is not a trained model. Give what fit returns.")
    check_inputs(seed, model=model.data, data=data)
    log, added, say = model.data, 0, Progress(progress).say
    try:
        data = None if data is None else conformed(data, log.rules)
    except NoEventsError:
        data = None
    if data is not None:
        both, added = joined(log, data)
        for line in both.report.notes:
            if line not in data.report.notes:
                say(f"With the model's own events: {line}")
        log = both if added else with_later_catalog(log, data)
    if catalog is not None:
        log = with_catalog(log, catalog, ReadOptions())
    if added:
        say(f"Adding {counted(added, 'event')} that the model lacked.")
        return refit(model, log, seed, threads, device, progress)
    return model if _same_catalog(log, model.data) else model.with_data(log)


def _same_catalog(first: Interactions, second: Interactions) -> bool:
    ours, theirs = (
        {} if each.catalog is None else each.catalog.to_arrays() for each in (first, second)
    )
    return ours.keys() == theirs.keys() and all(np.array_equal(ours[n], theirs[n]) for n in ours)
