"""How kernels are compiled and cached."""

import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba

# Numba checks only a kernel's own file, so a changed helper would leave stale machine code behind.
_SOURCE_STAMP = zlib.crc32(
    b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
)
_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: Callable[..., Any]) -> Any:
    """A function that Python calls: compiled on first use, and cached on disk where possible."""
    function.__qualname__ += f"_{_SOURCE_STAMP:08x}"
    try:
        return numba.njit(function, cache=True, **_OPTIONS)
    except RuntimeError:  # no writable cache folder
        return numba.njit(function, **_OPTIONS)


def subroutine(function: Callable[..., Any]) -> Any:
    """A function that only kernels call."""
    return numba.njit(function, no_cpython_wrapper=True, **_OPTIONS)


def inlined(function: Callable[..., Any]) -> Any:
    """A subroutine that is always inlined, so that its vectors stay in registers."""
    return numba.njit(function, no_cpython_wrapper=True, forceinline=True, **_OPTIONS)
