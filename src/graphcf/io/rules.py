"""How a log was read. A model stores this, and reads later events in the same way."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

from graphcf.core.errors import ModelFileError
from graphcf.io.options import NO_COLUMN, ReadOptions

# The options that are remembered, with their JSON types. `query` is not, since it says where the
# data is; nor is `min_degree`, since a small later file has no core.
_REMEMBERED: dict[str, type] = {
    **{f"{role}_col": str for role in ("user", "item", "time", "weight", "event", "basket")},
    **dict.fromkeys(("where", "time_format", "decimal", "format", "encoding", "sheet"), str),
    **dict.fromkeys(("header", "in_order", "keep_crawlers"), bool),
    "min_rating": float,
    "target": list,
    "avoid": list,
}


@dataclass
class Found:
    """What the whole log settled, and a small later file may not."""

    columns: dict[str, list[str]] = field(default_factory=dict)
    """The names of the columns that were taken for each role."""
    format: str | None = None
    """If the lines or cells were lists: adjacency or baskets."""
    time_format: str | None = None
    """Whether dates such as 01/02/2024 have the day or the month first."""
    decimal: str | None = None
    scale: bool | None = None
    """Whether the ratings are a scale, on which 0 is a low rating, rather than just 0 and 1."""


@dataclass(frozen=True)
class Rules:
    options: dict[str, Any] = field(default_factory=dict)
    """Those that were given."""
    found: Found = field(default_factory=Found)

    @classmethod
    def of(cls, stored: Mapping[str, Any]) -> Rules:
        """From `Interactions.rules`, which may come from a model file."""
        try:
            options = {n: kind(stored[n]) for n, kind in _REMEMBERED.items() if n in stored}
            found = Found(**stored.get("found", {}))
            found.columns = {role: list(map(str, names)) for role, names in found.columns.items()}
            found.time_format = found.time_format and str(found.time_format)
            ReadOptions(**options)  # which checks them
            ReadOptions(format=found.format, decimal=found.decimal)
        except (TypeError, ValueError, AttributeError):
            raise ModelFileError(
                "The model's record of how its log was read is damaged. Train it again."
            ) from None
        return cls(options, found)

    def followed_by(
        self, options: ReadOptions, given: Mapping[str, Any], found: Found
    ) -> dict[str, Any]:
        """`Interactions.rules` for a source that was read by these rules and the `given` ones."""
        new = {
            name: kind(getattr(options, name))
            for name, kind in _REMEMBERED.items()
            if given.get(name) is not None
        }
        settled = {name: value for name, value in asdict(found).items() if value not in (None, {})}
        return self.options | new | ({"found": settled} if settled else {})

    def for_any_source(self) -> dict[str, Any]:
        """The options that hold whichever columns a later source has."""
        return {
            name: value
            for name, value in self.options.items()
            if name in ("where", "in_order", "keep_crawlers")
            or (name.endswith("_col") and value == NO_COLUMN)
        }

    def among(self, *names: str) -> dict[str, Any]:
        return {name: self.options[name] for name in names if name in self.options}
