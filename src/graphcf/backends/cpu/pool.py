"""Threads that share the rows of a kernel.

A pool of our own, because Numba's `prange` stalls on busy cores, does not survive a fork and
aborts on concurrent calls.
"""

import functools
import math
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any

import numba
import numpy as np

# Costs are rough nanoseconds on one core.
_WORTH_A_THREAD = 100_000
_WORTH_A_PIECE = 150_000
_PIECES_PER_THREAD = 6
_LONGEST_CALL = 50_000_000  # Ctrl-C has to wait for the running call


@functools.cache
def _thread(worker: int) -> ThreadPoolExecutor:
    """One executor each: a shared one starts another thread whenever it miscounts the idle ones."""
    return ThreadPoolExecutor(1, thread_name_prefix=f"graphcf-{worker}")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_thread.cache_clear)


class Pool:
    """Cuts work by its size alone, never by timing, so that sums are reproducible."""

    def __init__(self, threads: int | None) -> None:
        self.threads: int = threads or numba.config.NUMBA_NUM_THREADS

    def workers(self, cost: float) -> int:
        return max(1, min(self.threads, int(cost // _WORTH_A_THREAD)))

    def run(
        self,
        kernel: Callable[..., Any],
        arguments: tuple[Any, ...],
        size: int,
        cost: float,
        *,
        offsets: np.ndarray | None = None,
        private: tuple[np.ndarray, ...] = (),
        balanced: bool = True,
    ) -> float:
        """Call `kernel(*arguments, *private, start, stop)` over range(size); sum the results.

        `offsets` is the cumulative work before each row, where rows differ. The first axis of
        each `private` array has an entry for each of `workers(cost)`.

        If `balanced`, the pieces are small and go to whichever thread is free. A kernel that sums
        into its private arrays cannot have that, and gets fixed pieces.
        """
        workers = self.workers(cost)
        each = math.ceil(cost / workers / _LONGEST_CALL)
        if balanced and workers > 1:
            each = max(each, min(_PIECES_PER_THREAD, int(cost / workers / _WORTH_A_PIECE)))
        pieces = max(1, min(size, workers * each))
        if pieces == 1:
            return kernel(*arguments, *(array[0] for array in private), 0, size) or 0.0
        if offsets is None:
            cuts = [size * piece // pieces for piece in range(pieces)]
        else:
            total = int(offsets[-1])
            cuts = offsets.searchsorted(
                [total * piece // pieces for piece in range(pieces)]
            ).tolist()
        cuts.append(size)
        results, queue, stopped = [0.0] * pieces, iter(range(pieces)), False

        def work(worker: int) -> None:
            own = [array[worker] for array in private]
            for piece in queue if balanced else range(worker, pieces, workers):
                if not stopped:
                    results[piece] = kernel(*arguments, *own, cuts[piece], cuts[piece + 1]) or 0.0

        others = [_thread(worker).submit(work, worker) for worker in range(1, min(workers, pieces))]
        try:
            work(0)
            for other in others:
                # A thread that has not started by now would find the queue empty.
                if not (balanced and other.cancel()):
                    other.result()
        except BaseException:
            stopped = True
            wait(others)
            raise
        return sum(results)
