"""Joining the processes' users on the first process, in files that it maps rather than holds."""

import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import IO, Any, cast

import numpy as np

from graphcf.data.events import Events
from graphcf.data.interactions import Interactions
from graphcf.data.pairs import Pairs, entries_of, runs
from graphcf.scoring import Vectors
from graphcf.training.loop import Arrays, Trained

_VALUES_AT_ONCE = 1 << 19
_EXTRAS = "weights", "times", "repeats"


def gathered(
    data: Interactions, trained: Trained, folder: Path
) -> tuple[Interactions, Trained] | None:
    """The whole data and model for the first process. Scratch files in `folder` have no name."""
    pairs, shard = data.pairs, data.shard
    if data.processes.anywhere(pairs.repeats is not None) and pairs.repeats is None:
        pairs = replace(pairs, repeats=np.zeros(len(pairs), np.int32))
    by_pair = {n: a for n in ("indices", *_EXTRAS) if (a := getattr(pairs, n)) is not None}
    vectors = cast(Vectors, trained.scorer)
    by_user = {"vectors": vectors.user_vectors, "parameters": trained.parameters["users"]}
    indptr = np.append(0, shard.for_all_users(np.diff(pairs.indptr)).cumsum())
    with ExitStack() as stack:

        def new_file() -> IO[bytes]:
            return stack.enter_context(tempfile.TemporaryFile(dir=folder))

        files: dict[str, IO[bytes]] = {}
        for block in _in_order(data, indptr, by_pair, by_user):
            for name, array in block.items():
                if name not in files:
                    files[name] = new_file()
                files[name].write(array.data)
        events = _gathered_events(data, new_file)
        if not data.processes.is_first:
            return None
        whole = {name: _mapped(files[name], like) for name, like in (by_pair | by_user).items()}
    pairs = Pairs(indptr, whole["indices"], pairs.n_items, *map(whole.get, _EXTRAS))
    scorer = Vectors(whole["vectors"], vectors.item_vectors)
    assert data.shared is not None
    everyone = data.shared
    data = replace(
        data,
        users=everyone.users,
        all_users=everyone.all_users,
        pairs=pairs,
        log=events,
        shared=None,
    )
    return data, trained._replace(
        scorer=scorer, parameters={**trained.parameters, "users": whole["parameters"]}
    )


def _gathered_events(data: Interactions, new_file: Callable[[], IO[bytes]]) -> Events | None:
    """Each process's events in turn. A user's are all on one, so they keep their order."""
    log, processes = data.log, data.processes
    if log is None or data.shared is None:
        return None
    files = {name: new_file() for name in log.columns()}
    for start in range(0, max(processes.gather(len(log))), _VALUES_AT_ONCE):
        own = log.select(slice(start, start + _VALUES_AT_ONCE))
        for part in processes.collect(replace(own, users=data.shared.numbers[own.users])):
            for name, column in part.columns().items():
                files[name].write(column.data)
    if not processes.is_first:
        return None
    columns: Any = {name: _mapped(files[name], like) for name, like in log.columns().items()}
    return replace(log, **columns)


def _in_order(
    data: Interactions,
    indptr: np.ndarray,
    by_pair: Mapping[str, np.ndarray],
    by_user: Mapping[str, np.ndarray],
) -> Iterator[Arrays]:
    """All processes' arrays for the first process, a run of users at a time."""
    numbers, offsets = data.shard.numbers, data.pairs.indptr
    values_before = indptr + np.arange(len(indptr)) * by_user["vectors"].shape[1]
    for users in runs(values_before, _VALUES_AT_ONCE):
        start, stop = numbers.searchsorted([users.start, users.stop])
        own = {name: array[start:stop] for name, array in by_user.items()}
        own |= {name: array[offsets[start] : offsets[stop]] for name, array in by_pair.items()}
        if parts := data.processes.collect(own | {"numbers": numbers[start:stop]}):
            joined = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
            arrived = joined.pop("numbers")
            order, sizes = arrived.argsort(), indptr[arrived + 1] - indptr[arrived]
            entries = entries_of(np.append(0, sizes.cumsum()), order)[1]
            yield {n: array[order if n in by_user else entries] for n, array in joined.items()}


def _mapped(file: IO[bytes], like: np.ndarray) -> np.ndarray:
    file.flush()
    return np.asarray(np.memmap(file, like.dtype, "r")).reshape(-1, *like.shape[1:])
