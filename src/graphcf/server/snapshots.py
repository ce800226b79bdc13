"""Private copies of a model file.

`cp` onto a mapped file changes its bytes under the process, or kills it. So the server never maps
the file that it was given.
"""

import hashlib
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from graphcf.core.errors import ModelFileError
from graphcf.recommend.recommender import load
from graphcf.server.served import Served

PREFIX = "graphcf-serve-"


def serve_copy(path: Path) -> Served:
    """The copy loses its name once it is mapped, so even a killed process leaves nothing behind."""
    with _copied(path) as copy:
        sha256, model = _sha256(copy), load(copy)
    return Served(model, sha256)


def publish(path: Path, shared: Path) -> None:
    """Make a copy the workers' file, if it is sound. `shared` thus always holds a good model."""
    with _copied(path, shared.parent) as copy:
        load(copy)
        copy.replace(shared)


def serve_shared(shared: Path) -> Served:
    while True:
        before = shared.stat().st_ino
        model, sha256 = load(shared), _sha256(shared)
        if shared.stat().st_ino == before:  # or the two might be of different files
            return Served(model, sha256)


@contextmanager
def _copied(path: Path, parent: Path | None = None) -> Iterator[Path]:
    if not path.is_file():
        load(path)  # for its message; a pipe or a device must not be copied
    with tempfile.TemporaryDirectory(prefix=PREFIX, dir=parent) as folder:
        copy = Path(folder, "model")
        try:
            shutil.copyfile(path, copy)
        except OSError as error:
            raise ModelFileError(
                f"Cannot copy the model {path} to {tempfile.gettempdir()}: {error.strerror}. "
                "It must be readable, and TMPDIR must have room for it."
            ) from error
        try:
            yield copy
        except ModelFileError as error:
            raise ModelFileError(str(error).replace(str(copy), str(path))) from error


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
