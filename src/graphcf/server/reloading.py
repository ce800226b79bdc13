"""Following a model file as it is replaced.

The server maps a private copy, never the file that it was given: `cp` onto a mapped file changes
its bytes under the process, or kills it.
"""

import gc
import hashlib
import logging
import os
import shutil
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from graphcf.core.errors import GraphCFError, ModelFileError
from graphcf.core.resources import trim_heap
from graphcf.core.scratch import scratch_folder
from graphcf.core.text import printable
from graphcf.recommend.recommender import load
from graphcf.server.metrics import Metrics
from graphcf.server.served import Served

POLL_SECONDS = 0.25

log = logging.getLogger("graphcf.server")


class Watcher:
    """Calls `take` at once, where it may raise, and again for each new version of the file."""

    def __init__(self, path: Path, take: Callable[[], None], metrics: Metrics) -> None:
        self._path, self._take, self._metrics = path, take, metrics
        self._tried = self._seen = _stamp(path)
        self._just_tried = False
        take()
        metrics.count_file(refused=False)

    def poll(self) -> bool:
        """Whether a new version was taken. One that is still being written is left alone."""
        if self._just_tried:
            # A cycle, such as a refusal's traceback, would keep a whole copy in a quiet server.
            self._just_tried = False
            gc.collect()
            trim_heap()
        before, self._seen = self._seen, _stamp(self._path)
        if self._seen == self._tried or self._seen != before:
            return False
        self._tried, self._just_tried = self._seen, True
        try:
            self._take()
        except Exception as error:  # whatever went wrong, the old model still works
            reason = printable(str(error) if isinstance(error, GraphCFError) else repr(error))
            log.error("The new model is refused, and the old one keeps serving. %s", reason)
            self._metrics.count_file(refused=True)
            return False
        self._metrics.count_file(refused=False)
        return True


class LiveModel:
    """The latest good model of a file. A request keeps the one that it started with."""

    def __init__(self, path: Path, opener: Callable[[Path], Served], metrics: Metrics) -> None:
        self._stopped = threading.Event()

        def take() -> None:
            self._served = opener(path)
            metrics.count_load()

        watcher = Watcher(path, take, metrics)
        threading.Thread(target=self._follow, args=[watcher], daemon=True).start()

    def current(self) -> Served:
        return self._served

    def stop(self) -> None:
        self._stopped.set()

    def _follow(self, watcher: Watcher) -> None:
        while not self._stopped.wait(POLL_SECONDS):
            if watcher.poll():
                log.info("Serving the new model, with SHA-256 %.12s.", self._served.sha256)


def _stamp(path: Path) -> tuple[int, ...] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    # ctime too: `cp -p` and `rsync --inplace` can keep all of the rest.
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def serve_copy(path: Path) -> Served:
    """The copy loses its name once it is mapped, so even a killed process leaves nothing behind."""
    with _copied(path) as copy:
        sha256, model, written = _sha256(copy), load(copy), copy.stat().st_mtime
    return Served(model, sha256, written)


def publish(path: Path, shared: Path) -> None:
    """Make a copy the workers' file, if it is sound. `shared` thus always holds a good model."""
    with _copied(path, shared.parent) as copy:
        load(copy)
        copy.replace(shared)


def serve_shared(shared: Path) -> Served:
    while True:
        before = shared.stat()
        model, sha256 = load(shared), _sha256(shared)
        if shared.stat().st_ino == before.st_ino:  # or the two might be of different files
            return Served(model, sha256, before.st_mtime)


@contextmanager
def _copied(path: Path, parent: Path | None = None) -> Iterator[Path]:
    if not path.is_file():
        load(path)  # for its message; a pipe or a device must not be copied
    with scratch_folder(parent) as folder:
        copy = folder / "model"
        try:
            written = path.stat().st_mtime
            shutil.copyfile(path, copy)
            os.utime(copy, (time.time(), written))  # the model's age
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
