"""What the user said about how to read a source."""

from __future__ import annotations

import math
from dataclasses import dataclass

from graphcf.core.errors import ConfigError
from graphcf.io.sources.paths import is_utf8

FORMATS = ("csv", "tsv", "adjacency", "baskets", "wide", "parquet", "jsonl", "xlsx", "sqlite")
NO_COLUMN = "none"


@dataclass(frozen=True)
class ReadOptions:
    """The keyword arguments of `read`, which documents them."""

    user_col: str | int | None = None
    item_col: str | int | None = None
    time_col: str | int | None = None
    weight_col: str | int | None = None
    in_order: bool = False
    header: bool | None = None
    time_format: str | None = None
    decimal: str | None = None
    where: str | None = None
    min_rating: float | None = None
    min_degree: int | None = None
    format: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    query: str | None = None

    def __post_init__(self) -> None:
        if self.format not in (None, *FORMATS):
            raise ConfigError(f"{self.format!r} is not a format. Choose from {', '.join(FORMATS)}.")
        if self.decimal not in (None, ".", ","):
            raise ConfigError(f"The decimal mark is {self.decimal!r}; it must be '.' or ','.")
        if self.min_degree is not None and self.min_degree < 1:
            raise ConfigError(f"The minimum degree is {self.min_degree}; it must be 1 or more.")
        if self.min_rating is not None and not math.isfinite(self.min_rating):
            raise ConfigError(f"The minimum rating is {self.min_rating}; it must be a number.")
        for name, value in vars(self).items():
            if isinstance(value, str) and not is_utf8(value):
                raise ConfigError(
                    f"--{name.replace('_', '-')} {value!r:.60} is not text in your locale's "
                    "encoding. Give it as UTF-8."
                )
        if self.encoding is not None:
            try:
                b"a".decode(self.encoding, "replace")
            except (LookupError, ValueError):
                raise ConfigError(
                    f"{self.encoding!r} is not a text encoding. Try utf-8, utf-16 or cp1252."
                ) from None

    @property
    def weights_requested(self) -> bool:
        return self.weight_col not in (None, NO_COLUMN)

    def named_columns(self) -> dict[str, str]:
        """The name, position or "none" that was given for each role."""
        given = {
            "user": self.user_col,
            "item": self.item_col,
            "time": self.time_col,
            "weight": self.weight_col,
        }
        return {role: str(column) for role, column in given.items() if column is not None}

    def refuse_column_options(self, source: str) -> None:
        """Stop rather than ignore an option that needs columns, for a source that has none."""
        flags = [
            f"--{role}-col" for role, name in self.named_columns().items() if name != NO_COLUMN
        ]
        flags += ["--where"] * (self.where is not None)
        flags += ["--min-rating"] * (self.min_rating is not None)
        if flags:
            raise ConfigError(f"{flags[0]} needs a table, and {source}. Drop the option.")
