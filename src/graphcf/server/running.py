"""Serving from the command line: the socket, uvicorn on it, and the worker processes.

With several workers, the supervisor alone reads the user's file. Workers follow the copy that it
has verified, so one that starts while that file is broken still gets the last good model.
"""

import logging
import multiprocessing
import os
import shutil
import signal
import socket
import sys
import threading
import time
import webbrowser
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any, NamedTuple

import uvicorn

from graphcf.core.errors import ConfigError, GraphCFError
from graphcf.core.scratch import lock_file, scratch_folder
from graphcf.recommend.recommender import Recommender
from graphcf.server import limits, reloading
from graphcf.server.access import Access, is_loopback
from graphcf.server.app import access_log, assemble, create_app
from graphcf.server.metrics import WIDTH, Metrics
from graphcf.server.reloading import POLL_SECONDS, LiveModel, Watcher, log

_SPAWN = multiprocessing.get_context("spawn")  # a fork would inherit the locks of BLAS's threads
_RETRY_SECONDS = 2
GRACE_SECONDS = 10
_BACKLOG = 2048
_IDLE_SECONDS = 75  # longer than proxies keep a connection, so that none is closed under them
_SWITCH_SECONDS = 0.0005  # a quick request waits this long for a slow one's thread, many times


def serve(
    model: Path | Recommender,
    listener: socket.socket,
    access: Access,
    *,
    workers: int = 1,
    log_requests: bool = False,
    open_page: bool = False,
) -> None:
    """Several `workers` need a file to share."""
    url = url_of(listener)

    def announce() -> None:
        log.info("Serving on %s (Ctrl-C stops it)", url)
        if open_page:  # in a thread, because a browser in the terminal does not return
            threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()

    prepare_process(log_requests)
    if workers > 1:
        assert isinstance(model, Path)
        _supervise(model.absolute(), listener, access, workers, log_requests, announce)
    else:
        app = create_app(model, token=access.token, public=access.public)
        announce()
        run(app, listener)


def listen(host: str, port: int, access: Access) -> socket.socket:
    """Connections wait in its queue until a worker is warm."""
    try:
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError) as error:
        raise ConfigError(
            f"The host {host!r:.60} has no address. Give one of this machine's, such as 127.0.0.1."
        ) from error
    family, kind, protocol, _, address = min(found, key=lambda each: each[0] != socket.AF_INET)
    if access.is_local and not is_loopback(str(address[0])):
        raise ConfigError(
            f"Other machines can reach {host}, and the model holds every user's history. Set a "
            "token with GRAPHCF_TOKEN or --token-file, or give --no-token to serve anyone."
        )
    listener = socket.socket(family, kind, protocol)
    try:
        if sys.platform != "win32":  # there it would let two servers share the port
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(address)
        listener.listen(_BACKLOG)
    except OSError as error:
        listener.close()
        raise ConfigError(
            f"Cannot listen on {host}, port {port}: {error.strerror}. Choose another port or host."
        ) from error
    return listener


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}/" if ":" in host else f"http://{host}:{port}/"


def prepare_process(log_requests: bool) -> None:
    """Messages go to standard error, and SIGTERM unwinds the stack, so that clean-ups run."""
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%Y-%m-%d %H:%M:%S")
    log.setLevel(logging.INFO)
    access_log.setLevel(logging.DEBUG if log_requests else logging.INFO)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    sys.setswitchinterval(_SWITCH_SECONDS)


def run(app: Any, listener: socket.socket) -> None:
    """Until a signal, which uvicorn raises again once the open requests are answered."""
    config = uvicorn.Config(
        app,
        # httptools is faster, but it keeps a header that never ends, and drops the body of a
        # request that offers HTTP/2, as Java's client does.
        http="h11",
        h11_max_incomplete_event_size=limits.HEAD_BYTES,
        log_config=None,
        log_level="error",  # any client could fill the log with its warnings
        access_log=False,  # it would print the ids in a query
        ws="none",
        lifespan="off",
        proxy_headers=False,
        server_header=False,
        backlog=_BACKLOG,
        timeout_keep_alive=_IDLE_SECONDS,
        timeout_graceful_shutdown=GRACE_SECONDS,
    )
    uvicorn.Server(config).run([listener])


class _Shared(NamedTuple):
    """What a worker is given. It goes through a pipe, so the token is on no command line."""

    model: Path
    listener: socket.socket
    access: Access
    log_requests: bool
    metrics: Any
    warm: Any
    """A flag for each worker."""


def _supervise(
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
            path, lambda: reloading.publish(path, shared.model), Metrics(table, count)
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
    with scratch_folder() as folder, ExitStack() as cleanup:
        with suppress(OSError):  # Windows cannot open a folder
            cleanup.callback(os.close, descriptor := os.open(folder, os.O_RDONLY))
            lock_file(descriptor)  # or systemd would clear it once it is old
        yield folder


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
    deadline = time.monotonic() + 2 * GRACE_SECONDS
    try:
        for worker in workers:
            worker.join(max(0, deadline - time.monotonic()))
    finally:
        for worker in workers:
            worker.kill()


def _work(shared: _Shared, number: int) -> None:
    threading.Thread(target=_end_with_supervisor, args=[shared.model.parent], daemon=True).start()
    metrics = Metrics(shared.metrics, number)
    live = LiveModel(shared.model, reloading.serve_shared, metrics)
    app = assemble(live.current, shared.access, metrics)
    prepare_process(shared.log_requests)
    shared.warm[number] = True
    try:
        run(app, shared.listener)
    finally:  # after a Ctrl-C, the supervisor's signal may come while the interpreter shuts down
        signal.signal(signal.SIGTERM, signal.SIG_IGN)


def _end_with_supervisor(folder: Path) -> None:
    """If it is killed, nothing else would free the port or remove the copy."""
    supervisor = multiprocessing.parent_process()
    assert supervisor is not None
    supervisor.join()
    shutil.rmtree(folder, ignore_errors=True)
    os.kill(os.getpid(), signal.SIGTERM)
