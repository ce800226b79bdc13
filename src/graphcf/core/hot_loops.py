"""Loops that Python runs as they stand, until compiling them pays.

Loading the compiler takes longer than all the rest of a one-off request. So a process interprets
such loops until that has cost about as much, and then runs the same source as kernels.
"""

import math
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar

_Loops = TypeVar("_Loops", bound=Callable[..., Any])

_steps_left: float = 500_000  # of an interpreted inner loop: about a quarter of a second


def is_hot(steps: float = 0) -> bool:
    """Whether to use a kernel for work that would otherwise cost that many interpreted steps."""
    global _steps_left
    _steps_left -= steps
    return _steps_left < 0


def stop_interpreting() -> None:
    """For a process that is sure to run long, such as a server."""
    is_hot(math.inf)


def compiled_when_hot(steps: Callable[..., float]) -> Callable[[_Loops], _Loops]:
    """`steps` estimates a call's work from its arguments. See `compiled_for_reading`."""

    def decorate(loops: _Loops) -> _Loops:
        kernel = None

        @wraps(loops)
        def run(*arguments: Any) -> Any:
            nonlocal kernel
            if _steps_left >= 0 and not is_hot(steps(*arguments)):
                return loops(*arguments)
            if kernel is None:
                from graphcf.core.compiling import compiled_for_reading

                kernel = compiled_for_reading(loops)
            return kernel(*arguments)

        return run  # type: ignore[return-value]

    return decorate
