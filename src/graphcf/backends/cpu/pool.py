"""Dividing the rows of a kernel among threads.

Numba's `prange` is not used: it stalls on busy cores, does not survive a fork and aborts on
concurrent calls.
"""

import math
from collections.abc import Callable
from typing import Any

import numba
import numpy as np

from graphcf.core.resources import usable_cores
from graphcf.core.threads import run_pieces

# Costs are rough nanoseconds on one core.
_WORTH_A_THREAD = 100_000
_WORTH_A_PIECE = 150_000
_PIECES_PER_THREAD = 6
_LONGEST_CALL = 50_000_000  # Ctrl-C has to wait for the running call


class Pool:
    """Cuts work by its size alone, never by timing, so that sums are reproducible."""

    def __init__(self, threads: int | None) -> None:
        self.threads: int = threads or min(usable_cores(), numba.config.NUMBA_NUM_THREADS)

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
        private: tuple[Any, ...] = (),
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

        def task(worker: int, piece: int) -> float:
            own = (array[worker] for array in private)
            return kernel(*arguments, *own, cuts[piece], cuts[piece + 1]) or 0.0

        return sum(run_pieces(task, pieces, workers, balanced))
