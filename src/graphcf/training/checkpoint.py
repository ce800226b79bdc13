"""The file from which an interrupted fit goes on."""

import json
import time
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from graphcf.core.errors import ConfigError, ModelFileError
from graphcf.core.files import PathLike, check_output
from graphcf.core.processes import ALONE, Processes
from graphcf.core.tensorfile import damaged, read_tensors, write_tensors
from graphcf.data.interactions import Interactions

T = TypeVar("T")

SECONDS_BETWEEN = 5.0
# A large checkpoint is written less often, so that writing takes at most this part of the time.
TIME_SHARE = 0.02
# How many different interrupted runs can wait to be resumed for one model file.
KEPT_RUNS = 3


class OtherRunError(ConfigError):
    """A checkpoint belongs to a run with other data or settings."""


def fingerprint(data: Interactions | None) -> int:
    """A checksum of the ids and the pairs, with their weights and times."""
    if data is None:
        return 0
    pairs, checksum = data.pairs, int(data.weights_requested)
    ids = *data.users.to_arrays().values(), *data.items.to_arrays().values()
    for array in (pairs.indptr, pairs.indices, pairs.weights, pairs.times, *ids):
        if array is not None:
            checksum = zlib.crc32(np.ascontiguousarray(array).data, checksum)
    return checksum


def repeats_checksum(data: Interactions) -> int:
    return 0 if data.pairs.repeats is None else zlib.crc32(data.pairs.repeats.data)


def checkpoint_files(path: PathLike, processes: Processes) -> list[Path]:
    """Each of several ranks has its own, and one that waits until all have written theirs."""
    if processes.count == 1:
        return [Path(path)]
    return [Path(f"{path}.{processes.own}"), Path(f"{path}.{processes.own}.next")]


def stored_identity(path: PathLike, processes: Processes) -> dict[str, Any]:
    """That of the run which wrote a checkpoint, or nothing. `Checkpoint.read` reports faults."""
    with suppress(ModelFileError, LookupError, TypeError):
        return {**read_tensors(checkpoint_files(path, processes)[0], "checkpoint")[1]["identity"]}
    return {}


def _holds(stored: Any, ours: Any) -> bool:
    """Whether they are equal, but for the settings that an earlier release did not have."""
    if isinstance(stored, dict) and isinstance(ours, dict):
        return all(_holds(value, ours.get(name)) for name, value in stored.items())
    if isinstance(stored, list) and isinstance(ours, list) and len(stored) == len(ours):
        return all(map(_holds, stored, ours))
    return bool(stored == ours)


class Checkpoint:
    """`identity` names all that a fit depends on. Only a fit with an equal one may resume."""

    def __init__(
        self,
        path: PathLike,
        identity: Mapping[str, Any],
        processes: Processes = ALONE,
        at_most: int | None = None,
    ) -> None:
        self._at_most = at_most
        self._files, self._ranks = checkpoint_files(path, processes), processes
        self.path = self._files[0]
        check_output(self.path)
        self._identity = json.loads(json.dumps(identity))
        if processes.count > 1:
            self._identity["the number of ranks"] = processes.count
        self._next = time.monotonic() + SECONDS_BETWEEN

    def exists(self) -> bool:
        return self._ranks.anywhere(self.path.exists())

    def is_due(self) -> bool:
        return self._ranks.anywhere(time.monotonic() >= self._next)

    def write(self, arrays: Mapping[str, np.ndarray], journal: Mapping[str, Any]) -> None:
        started, stamp = time.monotonic(), self._ranks.decided(time.time_ns)
        meta = {"identity": self._identity, "journal": journal, "stamp": stamp}
        with self._ranks.together():
            write_tensors(self._files[-1], "checkpoint", arrays, meta, at_most=self._at_most)
        self._files[-1].replace(self.path)
        now = time.monotonic()
        self._next = now + max(SECONDS_BETWEEN, (now - started) / TIME_SHARE)

    def read(self) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
        with self._ranks.together():
            found = [(f, *read_tensors(f, "checkpoint")) for f in self._files if f.exists()]
        with self.unpacking():
            own = {int({**each[-1]}.get("stamp", 0)): each for each in found}
        if not (shared := set.intersection(*self._ranks.gather(set(own)))):
            raise ModelFileError(
                f"The ranks have no checkpoint in common, such as {self.path}. Resume with as many "
                "ranks, each on the machine that it had, or drop --resume to start afresh."
            )
        file, arrays, meta = own[max(shared)]
        with self.unpacking():
            theirs, ours, journal = {**meta["identity"]}, self._identity, {**meta["journal"]}
        with self._ranks.together():
            if changed := [name for name in theirs if not _holds(theirs[name], ours.get(name))]:
                raise OtherRunError(
                    f"{file} belongs to a run that differs in: {', '.join(changed)}. "
                    "Resume with the same data and settings, or drop --resume to start afresh."
                )
        # Copies, because some systems cannot replace a file that is still mapped.
        arrays, found, own = {name: array.copy() for name, array in arrays.items()}, [], {}
        file.replace(self.path)  # or the next write could spoil it
        return arrays, journal

    @contextmanager
    def unpacking(self) -> Iterator[None]:
        """Around code that takes up what `read` gave, whose checksums do not make it sound."""
        try:
            yield
        except (LookupError, TypeError, ValueError) as error:
            raise damaged(self.path, "its contents do not fit this run") from error


class Reruns:
    """The checkpoints beside one model file, so that a command can simply be run again.

    A run goes on from its own checkpoint. A different run takes the next free name, and only once
    all are taken that of the oldest.
    """

    def __init__(self, model: PathLike, processes: Processes) -> None:
        ends = ["", *(f"-{number}" for number in range(2, KEPT_RUNS + 1))]
        self._paths = [Path(f"{model}.checkpoint{end}") for end in ends]
        self._ranks, self._own = processes, self._paths[0]

    def all_files(self) -> list[Path]:
        return [file for path in self._paths for file in checkpoint_files(path, self._ranks)]

    def own_files(self) -> list[Path]:
        """Those of the latest `run`."""
        return checkpoint_files(self._own, self._ranks)

    def run(self, fit: Callable[..., T], must_resume: bool, say: Callable[[str], None]) -> T:
        """Call `fit(checkpoint=, resume=)`. With `must_resume`, other runs' checkpoints stop it."""
        written = {path: self._written_at(path) for path in self._paths}
        refusals = []
        for path in filter(written.get, self._paths):
            self._own = path
            try:
                return fit(checkpoint=self._own, resume=True)
            except (OtherRunError, ModelFileError) as error:
                refusals.append(error.with_traceback(None))
        if refusals and must_resume:
            raise refusals[0]
        self._own = min(self._paths, key=written.__getitem__)
        if others := [str(path) for path in self._paths if written[path] and path != self._own]:
            say(
                f"Starting afresh: this run cannot go on from {' or '.join(others)}, which is "
                "kept for the run that wrote it. Delete it if that is not wanted any more."
            )
        if written[self._own]:
            say(f"At most {KEPT_RUNS} checkpoints are kept, so the oldest, {self._own}, gives way.")
        return fit(checkpoint=self._own, resume=must_resume)

    def _written_at(self, path: Path) -> float:
        """When any rank last wrote it, or 0."""
        file = checkpoint_files(path, self._ranks)[0]
        return max(self._ranks.gather(max(file.stat().st_mtime, 1) if file.exists() else 0))
