"""The clock that budgets go by. It stands still while kernels compile.

Otherwise a first run would spend its budget on that, and give a worse model than the second.
"""

import time

_stood_still = 0.0


def monotonic() -> float:
    return time.monotonic() - _stood_still


def leave_out(seconds: float) -> None:
    global _stood_still
    _stood_still += seconds
