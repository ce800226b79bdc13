"""The kinds of compiled function in this folder."""

import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba

from graphcf.core.compiling import OPTIONS, compiled, compiled_for_reading

# Numba checks only a kernel's own file, so a changed helper would leave stale machine code behind.
_SOURCE_STAMP = zlib.crc32(
    b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
)


def kernel(function: Callable[..., Any]) -> Any:
    """A function that Python calls: compiled on first use, and cached on disk where possible."""
    function.__qualname__ += f"_{_SOURCE_STAMP:08x}"
    return compiled(function)


def reading_kernel(function: Callable[..., Any]) -> Any:
    """A kernel that takes mapped and fresh arrays alike. See `compiled_for_reading`."""
    function.__qualname__ += f"_{_SOURCE_STAMP:08x}"
    return compiled_for_reading(function)


def subroutine(function: Callable[..., Any]) -> Any:
    """A function that only kernels call."""
    return numba.njit(function, no_cpython_wrapper=True, **OPTIONS)


def inlined(function: Callable[..., Any]) -> Any:
    """A subroutine that is always inlined, so that its vectors stay in registers."""
    return numba.njit(function, no_cpython_wrapper=True, forceinline=True, **OPTIONS)
