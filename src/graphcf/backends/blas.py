"""Keeping small calls to LAPACK on the calling thread."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

# The limit is the whole process's, so the first caller sets it and the last one lifts it.
_lock, _limit, _callers = threading.Lock(), ExitStack(), 0


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """On busy cores BLAS's threads wait for one another: a 256 × 256 `eigh` then takes a second."""
    from threadpoolctl import threadpool_limits

    global _callers
    with _lock:
        if not _callers:
            _limit.enter_context(threadpool_limits(1, "blas"))
        _callers += 1
    try:
        yield
    finally:
        with _lock:
            _callers -= 1
            if not _callers:
                _limit.close()
