"""Checks on what callers pass to ranking and evaluation."""

from collections.abc import Iterable
from numbers import Integral
from typing import Any

from graphcf.errors import ConfigError

MAX_K = 2**31 - 1  # item indices are int32, so no list is longer


def checked_k(k: Any) -> int:
    """The length of a list as a plain integer."""
    if isinstance(k, bool) or not isinstance(k, (int, Integral)) or not 1 <= int(k) <= MAX_K:
        raise ConfigError(f"k is {k!r}, but must be a whole number from 1 to {MAX_K:,}. Try 10.")
    return int(k)


def as_list(values: Any) -> list[Any]:
    """One value, or any collection of them, as a list. A string is one value, not its letters."""
    if isinstance(values, list):
        return values
    if hasattr(values, "tolist"):  # NumPy and pandas: far faster than iterating
        values = values.tolist()
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        return [values]
    return list(values)
