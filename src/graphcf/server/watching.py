"""Following a model file as it is replaced."""

import gc
import logging
import threading
from collections.abc import Callable
from pathlib import Path

from graphcf.core.errors import GraphCFError
from graphcf.core.text import printable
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
        metrics.count_verdict(refused=False)

    def poll(self) -> bool:
        """Whether a new version was taken. One that is still being written is left alone."""
        if self._just_tried:
            # A cycle, such as a refusal's traceback, would keep a whole copy in a quiet server.
            self._just_tried = False
            gc.collect()
        before, self._seen = self._seen, _stamp(self._path)
        if self._seen == self._tried or self._seen != before:
            return False
        self._tried, self._just_tried = self._seen, True
        try:
            self._take()
        except Exception as error:  # whatever went wrong, the old model still works
            reason = printable(str(error) if isinstance(error, GraphCFError) else repr(error))
            log.error("The new model is refused, and the old one keeps serving. %s", reason)
            self._metrics.count_verdict(refused=True)
            return False
        self._metrics.count_verdict(refused=False)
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
