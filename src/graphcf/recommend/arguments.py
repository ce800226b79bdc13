"""Checks on what callers pass to ranking and evaluation."""

from collections.abc import Iterable
from numbers import Integral, Real
from typing import Any

from graphcf.core.errors import ConfigError, DataError

MAX_K = 2**31 - 1  # item indices are int32, so no list is longer
MAX_POPULARITY = 10


def checked_k(k: Any) -> int:
    """The length of a list as a plain integer."""
    if type(k) is int and 1 <= k <= MAX_K:
        return k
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


def checked_popularity(weight: Any) -> float:
    if not isinstance(weight, (int, float, Real)) or not abs(float(weight)) <= MAX_POPULARITY:
        raise ConfigError(
            f"popularity is {weight!r:.60}, but must be a number from -{MAX_POPULARITY} to "
            f"{MAX_POPULARITY}. Try -0.5 for less popular items."
        )
    return float(weight)


def for_candidates(ids: list[Any], seen: bool | None) -> tuple[int, bool]:
    """The k and the `seen` that list every one of `ids`, unless `seen` says otherwise."""
    return max(len(ids), 1), True if seen is None else seen


def checked_id(one: Any) -> Any:
    return one if type(one) in (str, int) else id_list([one])[0]


def id_list(ids: Any) -> list[Any]:
    if type(ids) in (str, int):
        return [ids]
    values = as_list(ids)
    if getattr(ids, "ndim", 1) > 1 or hasattr(ids, "columns"):  # would give its column names
        raise DataError("Ids were given as a table. Give one column of it.")
    for kind in set(map(type, values)):
        if not issubclass(kind, (str, int, Real)) or kind is bool:
            example = next(value for value in values if type(value) is kind)
            raise DataError(f"{example!r:.60} is not an id. Ids are text or whole numbers.")
    return values
