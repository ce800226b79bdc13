"""`graphcf.update`: bringing a trained model up to date with events, a catalogue or removals."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from graphcf.backends import Device
from graphcf.core.errors import ConfigError, DataError, NoEventsError
from graphcf.core.files import PathLike
from graphcf.core.text import counted
from graphcf.data.ids import IdMap, as_text
from graphcf.data.interactions import Interactions
from graphcf.data.joining import joined, with_later_catalog
from graphcf.models.refitting import refit, with_newer_catalog
from graphcf.recommend.erasure import Forgotten
from graphcf.recommend.model_file import read_removals
from graphcf.recommend.recommender import Recommender
from graphcf.recommend.request import as_list, id_list
from graphcf.training.job import check_inputs
from graphcf.training.progress import Progress


def update(
    model: Recommender,
    data: Interactions | None = None,
    *,
    catalog: Any = None,
    block: Any = None,
    unblock: Any = None,
    forget_user: Any = None,
    keep_from: Recommender | PathLike | Sequence[Recommender | PathLike] | None = None,
    seed: int = 0,
    threads: int | None = None,
    device: str | Device = "cpu",
    progress: bool = False,
) -> Recommender:
    """The model with the events of `data` that it lacks, and with the whole of `catalog`.

    `data` is held to the rules that the model's log was read by, such as `min_rating` and `where`.
    Settings and blend weights stay. Learned parts train on briefly from where they were, and the
    rest is computed again. With nothing to change, the result is `model` itself.

    - `block`, `unblock`: one item or several, to keep out of every list or to let in again.
    - `forget_user`: one user or several, whose id, events and vectors go and never come back.
    - `keep_from`: one model or file or several, whose blocks and forgotten users this one gets too.
    """
    from graphcf.io.catalog import with_catalog
    from graphcf.io.options import ReadOptions
    from graphcf.io.reading import conformed

    if not isinstance(model, Recommender):
        raise DataError(f"A {type(model).__name__} is not a trained model. Give what fit returns.")
    check_inputs(seed, model=model.data, data=data)
    blocked, forgotten = _removals(model, keep_from, *map(_texts, (block, unblock, forget_user)))
    log, added, say = model.data, 0, Progress(progress).say
    if forgotten != model.forgotten and not len(log := forgotten.removed_from(log)):
        raise DataError("Forgetting these users would leave the model no events. Delete it.")
    erased = len(model.data.all_users) - len(log.all_users)
    try:
        data = None if data is None else conformed(data, model.data.rules)
    except NoEventsError:
        data = None
    if data is not None:
        notes, data = data.report.notes, forgotten.removed_from(data.unscreened or data)
        both, added = joined(log, data)
        for line in both.report.notes:
            if line not in notes:
                say(f"With the model's own events: {line}")
        log = both if added else with_later_catalog(log, data)
    if catalog is not None:
        log = with_catalog(log, catalog, ReadOptions(), is_update=True)
    if added:
        say(f"Adding {counted(added, 'event')} that the model lacked.")
    if added or erased:
        return refit(model, log, seed, threads, device, progress).with_removals(blocked, forgotten)
    is_scrubbed = (log.crawlers, log.rules) != (model.data.crawlers, model.data.rules)
    if is_scrubbed or not _same_catalog(log, model.data):
        model = with_newer_catalog(model, log, threads, progress)
    is_same = (blocked, forgotten) == (model.blocked, model.forgotten)
    return model if is_same else model.with_removals(blocked, forgotten)


def _texts(ids: Any) -> list[str]:
    texts = [] if ids is None else list(map(as_text, id_list(ids)))
    if not all(texts):
        raise DataError("An id to block, unblock or forget is empty. Give it, or leave it out.")
    return texts


def _removals(
    model: Recommender, others: Any, block: list[str], unblock: list[str], users: list[str]
) -> tuple[tuple[str, ...], Forgotten]:
    """The blocked items and forgotten users after an update."""
    blocked, forgotten = model.blocked, model.forgotten
    for other in [] if others is None else as_list(others):
        is_open = isinstance(other, Recommender)
        theirs = (other.blocked, other.forgotten) if is_open else read_removals(other)
        blocked, forgotten = blocked + theirs[0], forgotten | theirs[1]
    lifted = IdMap.factorize(unblock)[0]
    if clash := [item for item, at in zip(block, lifted.encode(block), strict=True) if at >= 0]:
        raise ConfigError(f"The item {clash[0]!r:.60} is both blocked and unblocked. Give one.")
    items = sorted({*blocked, *block})
    kept = tuple(item for item, at in zip(items, lifted.encode(items), strict=True) if at < 0)
    return kept, forgotten.plus(users)


def _same_catalog(first: Interactions, second: Interactions) -> bool:
    ours, theirs = (
        {} if each.catalog is None else each.catalog.to_arrays() for each in (first, second)
    )
    return ours.keys() == theirs.keys() and all(np.array_equal(ours[n], theirs[n]) for n in ours)
