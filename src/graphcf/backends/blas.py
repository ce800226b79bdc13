"""Keeping small calls to LAPACK on the calling thread."""

from contextlib import AbstractContextManager
from typing import Any


def one_blas_thread() -> AbstractContextManager[Any]:
    """On busy cores BLAS's threads wait for one another: a 256 × 256 `eigh` then takes a second."""
    from threadpoolctl import threadpool_limits

    return threadpool_limits(1, "blas")
