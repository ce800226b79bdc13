"""The package's one pool of threads, for work that releases the GIL.

The executors of `concurrent.futures` refuse work once the main thread has ended, though another
thread may still be training.
"""

import functools
import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Future, wait
from contextlib import suppress
from queue import SimpleQueue
from typing import Any, TypeVar

from graphcf.core.resources import usable_cores

T = TypeVar("T")
_Inbox = SimpleQueue[tuple[Future[None], Callable[[int], None]]]


def in_parallel(
    function: Callable[[Any], T], jobs: Iterable[Any], threads: int | None = None
) -> list[T]:
    """`map` on threads, by default one for each usable core. Results keep the order of `jobs`."""
    listed = list(jobs)
    return run_pieces(lambda _, at: function(listed[at]), len(listed), threads or usable_cores())


def run_pieces(
    task: Callable[[int, int], T], pieces: int, workers: int, balanced: bool = True
) -> list[T]:
    """The results of `task(worker, piece)` for each piece. The calling thread is worker 0.

    If `balanced`, a piece goes to whichever worker is free. Otherwise workers take turns.
    """
    results: list[Any] = [None] * pieces
    queue, stopped = iter(range(pieces)), False

    def work(worker: int) -> None:
        for piece in queue if balanced else range(worker, pieces, workers):
            if not stopped:
                results[piece] = task(worker, piece)

    others: list[Future[None]] = [Future() for _ in range(1, min(workers, pieces))]
    try:
        for worker, other in enumerate(others, 1):
            with suppress(RuntimeError):  # the system refuses another thread
                _inbox(worker).put((other, work))
        work(0)
        for worker, other in enumerate(others, 1):
            # The caller takes over from a thread that has not started, so calls can be nested.
            if other.cancel():
                work(worker)
            else:
                other.result()
    except BaseException:
        stopped = True
        wait([other for other in others if not other.cancel()])
        raise
    return results


@functools.cache
def _inbox(worker: int) -> _Inbox:
    inbox: _Inbox = SimpleQueue()

    def serve() -> None:
        while True:
            _run(*inbox.get(), worker)

    threading.Thread(target=serve, name=f"graphcf-{worker}", daemon=True).start()
    return inbox


def _run(future: Future[None], work: Callable[[int], None], worker: int) -> None:
    if future.set_running_or_notify_cancel():
        try:
            work(worker)
            future.set_result(None)
        except BaseException as error:
            future.set_exception(error)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_inbox.cache_clear)
