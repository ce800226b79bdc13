"""Describing declared settings, for `help()` and the manual."""

import textwrap
from collections.abc import Callable, Iterable
from typing import Any, Literal, get_args, get_origin

from graphcf.core.settings import Setting


class OnDemand:
    """A class attribute that is worked out when someone asks, so that imports stay quick."""

    def __init__(self, compute: Callable[[Any], Any]) -> None:
        self._compute = compute

    def __get__(self, instance: object, owner: type) -> Any:
        return self._compute(owner)


class _FromData:
    def __repr__(self) -> str:
        return "<follows the data>"


FROM_DATA = _FromData()
"""Stands in a signature for a default that depends on the data."""


def spelt(value: Any) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int | float):
        return f"{value:,.10g}".replace("-", "−")
    return f"`{value}`" if value else ""


def allowed(field: Setting) -> str:
    """The values that a setting takes, such as "above 0 to 1"."""
    limits = field.limits
    for kind in (field.annotation, *get_args(field.annotation)):
        if get_origin(kind) is Literal:
            return ", ".join(map(spelt, get_args(kind)))
    if "max_length" in limits:
        return f"{limits.get('min_length', 0)} to {limits['max_length']} entries"
    low = spelt(limits["ge"]) if "ge" in limits else f"above {spelt(limits.get('gt'))}"
    high = spelt(limits["le"]) if "le" in limits else f"below {spelt(limits.get('lt'))}"
    if limits.keys() & {"le", "lt"}:
        return f"{low} to {high}" if limits.keys() & {"ge", "gt"} else f"at most {high}"
    return f"{low} and up" if limits else "true, false" if field.annotation is bool else ""


def meaning(field: Setting) -> str:
    return field.description + (f". Only if {field.needs.text}" if field.needs else "")


def section(title: str, fields: Iterable[tuple[Setting, Any]]) -> str:
    """A part of a docstring, with a paragraph for each setting and its default."""
    lines = [f"{title}:"]
    for field, default in fields:
        values = f" ({text})" if (text := allowed(field)) and field.annotation is not bool else ""
        line = f"{field.name} = {default!r}: {meaning(field)}{values}."
        lines += textwrap.wrap(line, 96, initial_indent="    ", subsequent_indent="        ")
    return "\n".join(lines)
