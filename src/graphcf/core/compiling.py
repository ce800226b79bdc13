"""Compiling kernels when they are first used, and keeping them on disk where that is possible."""

import os
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
import numpy as np
from numba.core import event
from numba.core.caching import FunctionCache
from numba.core.compiler_lock import global_compiler_lock
from numba.core.runtime import rtsys

from graphcf.core import clock

OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


def compiled(function: Callable[..., Any], **options: Any) -> Any:
    """A function that Python calls, and that runs without the GIL."""
    dispatcher = numba.njit(function, **OPTIONS, **options)
    try:
        dispatcher._cache = _Cache(function)  # as `cache=True` does, with Numba's own class
    except RuntimeError:  # no writable cache folder
        _NOTICE.outlook = "No cache folder is writable, so every run does. Set NUMBA_CACHE_DIR."
    return dispatcher


def compiled_for_reading(function: Callable[..., Any]) -> Callable[..., Any]:
    """`compiled`, for a function that writes only to `out` and `scratch`, and may reorder its sums.

    Its other arrays are declared read-only, so that one kernel serves mapped and fresh ones.
    """
    names, signatures = function.__code__.co_varnames, list[tuple[Any, ...]]()
    kernel: Any = None

    def run(*arguments: Any) -> Any:
        nonlocal kernel
        try:
            return kernel(*arguments)
        except TypeError:  # there is no kernel yet, or none for these types
            pass
        values, types = list(arguments), []
        for at, value in enumerate(arguments):
            is_read = isinstance(value, np.ndarray) and names[at] not in ("out", "scratch")
            if is_read:
                values[at] = value = np.ascontiguousarray(value)
            types.append(
                numba.typeof(value).copy(readonly=True) if is_read else numba.typeof(value)
            )
        with global_compiler_lock:
            if tuple(types) not in signatures:
                wider = compiled(function, fastmath={"reassoc", "contract"})
                for signature in [*signatures, tuple(types)]:
                    wider.compile(signature)
                wider.disable_compile()
                kernel = wider
                signatures.append(tuple(types))
        return kernel(*values)

    return run


class _Cache(FunctionCache):
    """The cache only saves time, so a full disk or a damaged entry must cost nothing else."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            # Numba's own method first imports the whole compiler, which loaded code does not need.
            rtsys.initialize(target_context)
            found = self._load_overload(sig, target_context)
        except Exception:  # unpickling can raise anything
            with suppress(OSError):
                self.flush()
            return None
        # Processes that compile at once can file one signature's code under another.
        return found if found is not None and found.signature.args == tuple(sig) else None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(Exception):  # it reads the index too, which may still be damaged
            super().save_overload(sig, data)


class _Notice(event.Listener):
    """Explains the wait once, and takes it off the clock.

    Numba sends no event for what it loads from the cache, and compiles on one thread at a time.
    """

    outlook = "Later runs load them from a cache."
    given = False
    _depth, _since = 0, 0.0

    def on_start(self, started: Any) -> None:
        self._since = self._since if self._depth else time.monotonic()
        self._depth += 1
        module = started.data["dispatcher"].py_func.__module__ or ""
        if not self.given and module.startswith("graphcf.") and sys.stderr:
            self.given = True
            with suppress(OSError, ValueError):  # a closed stream
                print(f"Compiling kernels on first use. {self.outlook}", file=sys.stderr)

    def on_end(self, ended: Any) -> None:
        self._depth -= 1
        if not self._depth:
            clock.leave_out(time.monotonic() - self._since)


_NOTICE = _Notice()
event.register("numba:compile", _NOTICE)

if hasattr(os, "register_at_fork"):
    # A child forked while another thread compiles would wait for that thread's lock for ever.
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=global_compiler_lock.release,
    )
