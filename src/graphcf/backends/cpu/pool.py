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

from graphcf.backends import MAX_THREADS

# Costs are rough nanoseconds on one core.
_WORTH_A_THREAD = 100_000
_LONGEST_CALL = 50_000_000  # Ctrl-C has to wait for the running call


@functools.cache
def _executor() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(MAX_THREADS, thread_name_prefix="graphcf")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_executor.cache_clear)


class Pool:
    """Divides work by its size alone, never by timing, so that sums are reproducible."""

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
    ) -> float:
        """Call `kernel(*arguments, *private, start, stop)` over range(size); sum the results.

        `offsets` is the cumulative work before each row, where rows differ. The first axis of
        each `private` array has an entry for each of `workers(cost)`.
        """
        workers = self.workers(cost)
        pieces = max(1, min(size, workers * math.ceil(cost / workers / _LONGEST_CALL)))
        if offsets is None:
            cuts = [size * piece // pieces for piece in range(pieces)]
        else:
            shares = [int(offsets[-1]) * piece // pieces for piece in range(pieces)]
            cuts = offsets.searchsorted(shares).tolist()
        cuts.append(size)
        stopped = False

        def work(worker: int) -> float:
            own = [array[worker] for array in private]
            result = 0.0
            for piece in range(worker, pieces, workers):
                if not stopped:
                    result += kernel(*arguments, *own, cuts[piece], cuts[piece + 1]) or 0.0
            return result

        others = [_executor().submit(work, worker) for worker in range(1, min(workers, pieces))]
        try:
            return work(0) + sum(other.result() for other in others)
        except BaseException:
            stopped = True
            wait(others)
            raise
