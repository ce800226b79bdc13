"""The options of `read`, declared once. Its signature and the command line's flags follow them."""

from __future__ import annotations

import ast
import inspect
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from itertools import pairwise
from pathlib import Path
from typing import Any

from graphcf.core.errors import ConfigError
from graphcf.io.sources.paths import is_utf8

FORMATS = ("csv", "tsv", "adjacency", "baskets", "wide", "parquet", "jsonl", "xlsx", "sqlite")
NO_COLUMN = "none"


class ConditionError(ConfigError):
    """`where` cannot be applied to a source."""


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """What the caller said about how to read a source."""

    user_col: str | int | None = None
    """The user column: a name, or a position from 1."""
    item_col: str | int | None = None
    """The item column."""
    time_col: str | int | None = None
    """The time column, or 'none' to ignore times."""
    weight_col: str | int | None = None
    """Weight the pairs by these counts or ratings; 'none' ignores ratings and yes/no columns."""
    event_col: str | int | None = None
    """The column of event types, such as view or purchase, or 'none'."""
    basket_col: str | int | None = None
    """The column of order or basket ids, or 'none'."""
    target: str | Sequence[str] = ()
    """An event type to predict. By default purchases, if there are any. Repeatable."""
    avoid: str | Sequence[str] = ()
    """An event type that counts against its item, besides dislikes and the like. Repeatable."""
    in_order: bool = False
    """There are no times, but a user's rows, or a line's items, are oldest first."""
    header: bool | None = None
    """Whether the first row names the columns."""
    time_format: str | None = None
    """day-first, month-first, year-first, or a pattern such as %d/%m/%Y."""
    decimal: str | None = None
    """The decimal mark, '.' or ',', where a weight such as 1,234 is unclear."""
    where: str | None = None
    """Keep the rows that meet this SQL condition on the source's own columns."""
    min_rating: float | None = None
    """Learn from ratings of this or more. A lower one counts against its item."""
    min_degree: int | None = None
    """Keep the k-core: users and items with at least this many pairs."""
    keep_crawlers: bool = False
    """Keep users who have far more events than anyone else."""
    format: str | None = None
    """csv, tsv, adjacency, baskets, wide, parquet, jsonl, xlsx or sqlite. Detected by default."""
    encoding: str | None = None
    """The text encoding, such as cp1252. Detected by default."""
    sheet: str | None = None
    """The sheet of a workbook."""
    query: str | None = None
    """The SELECT to run when the source is a database."""

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> ReadOptions:
        known = [field.name for field in fields(cls)]
        if unknown := sorted(set(given) - set(known)):
            raise ConfigError(
                f"read has no option {unknown[0]!r}. Choose from catalog, {', '.join(known)}."
            )
        return cls(**{name: value for name, value in given.items() if value is not None})

    def __post_init__(self) -> None:
        for name in "target", "avoid":
            given = getattr(self, name)
            several = isinstance(given, list | tuple | set | frozenset)
            object.__setattr__(self, name, tuple(sorted(map(str, given if several else [given]))))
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
                    f"{flag(name)} {value!r:.60} is not text in your locale's encoding. "
                    "Give it as UTF-8."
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

    @property
    def condition(self) -> str | None:
        """`where`, unless it is "true", which only overrides a model's remembered condition."""
        return None if self.where is None or self.where.strip().lower() == "true" else self.where

    def named_columns(self) -> dict[str, str]:
        """The name, position or "none" that was given for each role."""
        return {
            name.removesuffix("_col"): str(column)
            for name, column in vars(self).items()
            if name.endswith("_col") and column is not None
        }

    def refuse_column_options(self, source: str) -> None:
        """Stop rather than ignore an option that needs columns, for a source that has none."""
        if self.condition is not None:
            raise ConditionError(f"--where needs a table, and {source}.")
        names = [f"{role}_col" for role, name in self.named_columns().items() if name != NO_COLUMN]
        names += ["min_rating"] * (self.min_rating is not None) + [
            n for n in ("target", "avoid") if getattr(self, n)
        ]
        if names:
            raise ConfigError(f"{flag(names[0])} needs a table, and {source}. Drop the option.")


def flag(option: str) -> str:
    return f"--{option.replace('_', '-')}"


def descriptions(declared: type = ReadOptions) -> dict[str, str]:
    """The line below each field of a class. Editors show these lines, but Python drops them."""
    module = ast.parse(Path(inspect.getfile(declared)).read_bytes())
    return {
        ast.unparse(option.target): " ".join(ast.literal_eval(line.value).split())
        for node in module.body
        if isinstance(node, ast.ClassDef) and node.name == declared.__name__
        for option, line in pairwise(node.body)
        if isinstance(option, ast.AnnAssign) and isinstance(line, ast.Expr)
    }
