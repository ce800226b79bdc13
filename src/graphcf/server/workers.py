"""Several worker processes on one socket, and one copy of the model.

The supervisor alone reads the user's file. Workers follow the copy that it has verified, so one
that starts while that file is broken still gets the last good model.
"""

import fcntl
import multiprocessing
import os
import shutil
import signal
import socket
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any, NamedTuple

from graphcf.core.errors import GraphCFError
from graphcf.server import listening, snapshots
from graphcf.server.access import Access
from graphcf.server.app import assemble
from graphcf.server.metrics import WIDTH, Metrics
from graphcf.server.watching import POLL_SECONDS, LiveModel, Watcher, log

_SPAWN = multiprocessing.get_context("spawn")  # a fork would inherit the locks of BLAS's threads
_RETRY_SECONDS = 2


class _Shared(NamedTuple):
    """What a worker is given. It goes through a pipe, so the token is on no command line."""

    model: Path
    listener: socket.socket
    access: Access
    log_requests: bool
    metrics: Any
    warm: Any
    """A flag for each worker."""


def supervise(
    path: Path,
    listener: socket.socket,
    access: Access,
    count: int,
    log_requests: bool,
    on_ready: Callable[[], None],
) -> None:
    """Until a signal. A worker that dies is replaced."""
    with _private_folder() as folder:
        table, warm = _SPAWN.RawArray("d", (count + 1) * WIDTH), _SPAWN.RawArray("b", count)
        shared = _Shared(folder / "model", listener, access, log_requests, table, warm)
        watcher = Watcher(
            path, lambda: snapshots.publish(path, shared.model), Metrics(table, count)
        )
        workers: list[BaseProcess] = []
        try:
            workers.extend(_start(shared, number) for number in range(count))
            while not all(warm):
                if not all(worker.is_alive() for worker in workers):
                    raise GraphCFError("A worker could not start. Try again with one, to see why.")
                time.sleep(POLL_SECONDS / 5)
            on_ready()
            while True:
                time.sleep(POLL_SECONDS)
                watcher.poll()
                _replace_the_dead(workers, shared)
        finally:
            listener.close()
            _stop(workers)


@contextmanager
def _private_folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix=snapshots.PREFIX) as folder:
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_SH)  # systemd clears old files unless it is locked
            yield Path(folder)
        finally:
            os.close(descriptor)


def _start(shared: _Shared, number: int) -> BaseProcess:
    shared.warm[number] = False
    worker = _SPAWN.Process(target=_work, args=(shared, number), daemon=True)
    # Ctrl-C reaches the whole process group, and would end a starting worker with a traceback.
    handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        worker.start()
    finally:
        signal.signal(signal.SIGINT, handler)
    return worker


def _replace_the_dead(workers: list[BaseProcess], shared: _Shared) -> None:
    for number, worker in enumerate(workers):
        if not worker.is_alive():
            log.error("Worker %d ended with status %s. Starting another.", number, worker.exitcode)
            if not shared.warm[number]:  # the next may well fail in the same way
                time.sleep(_RETRY_SECONDS)
            workers[number] = _start(shared, number)


def _stop(workers: list[BaseProcess]) -> None:
    for worker in workers:
        worker.terminate()
    deadline = time.monotonic() + 2 * listening.GRACE_SECONDS
    try:
        for worker in workers:
            worker.join(max(0, deadline - time.monotonic()))
    finally:
        for worker in workers:
            worker.kill()


def _work(shared: _Shared, number: int) -> None:
    threading.Thread(target=_end_with_supervisor, args=[shared.model.parent], daemon=True).start()
    metrics = Metrics(shared.metrics, number)
    live = LiveModel(shared.model, snapshots.serve_shared, metrics)
    app = assemble(live.current, shared.access, metrics)
    listening.prepare_process(shared.log_requests)
    shared.warm[number] = True
    try:
        listening.run(app, shared.listener)
    finally:  # after a Ctrl-C, the supervisor's signal may come while the interpreter shuts down
        signal.signal(signal.SIGTERM, signal.SIG_IGN)


def _end_with_supervisor(folder: Path) -> None:
    """If it is killed, nothing else would free the port or remove the copy."""
    supervisor = multiprocessing.parent_process()
    assert supervisor is not None
    supervisor.join()
    shutil.rmtree(folder, ignore_errors=True)
    os.kill(os.getpid(), signal.SIGTERM)
