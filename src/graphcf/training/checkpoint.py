"""The file from which an interrupted fit goes on."""

import json
import time
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from graphcf.data.interactions import Interactions
from graphcf.errors import ConfigError
from graphcf.files import PathLike, check_output
from graphcf.tensorfile import read_tensors, write_tensors

SECONDS_BETWEEN = 5.0
# A large checkpoint is written less often, so that writing takes at most this part of the time.
TIME_SHARE = 0.02


def fingerprint(data: Interactions | None) -> int:
    """A checksum of all that training sees of the data."""
    if data is None:
        return 0
    pairs, checksum = data.pairs, int(data.weights_requested)
    ids = *data.users.to_arrays().values(), *data.items.to_arrays().values()
    for array in (pairs.indptr, pairs.indices, pairs.weights, pairs.times, *ids):
        if array is not None:
            checksum = zlib.crc32(np.ascontiguousarray(array).data, checksum)
    return checksum


class Checkpoint:
    """`identity` names all that a fit depends on. Only a fit with an equal one may resume."""

    def __init__(self, path: PathLike, identity: Mapping[str, Any]) -> None:
        check_output(path)
        self.path = Path(path)
        self._identity = json.loads(json.dumps(identity))
        self._next = time.monotonic() + SECONDS_BETWEEN

    def is_due(self) -> bool:
        return time.monotonic() >= self._next

    def write(self, arrays: Mapping[str, np.ndarray], journal: Mapping[str, Any]) -> None:
        started = time.monotonic()
        meta = {"identity": self._identity, "journal": journal}
        write_tensors(self.path, "checkpoint", arrays, meta)
        now = time.monotonic()
        self._next = now + max(SECONDS_BETWEEN, (now - started) / TIME_SHARE)

    def read(self) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
        arrays, meta = read_tensors(self.path, "checkpoint")
        theirs, ours = meta["identity"], self._identity
        if changed := [name for name in ours | theirs if theirs.get(name) != ours.get(name)]:
            raise ConfigError(
                f"{self.path} belongs to a run that differs in: {', '.join(changed)}. "
                "Resume with the same data and settings, or drop --resume to start afresh."
            )
        # Copies, because some systems cannot replace a file that is still mapped.
        return {name: array.copy() for name, array in arrays.items()}, meta["journal"]
