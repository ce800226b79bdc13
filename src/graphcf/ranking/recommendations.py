"""Ranked lists as rows."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import TYPE_CHECKING, Any, NamedTuple, overload

import numpy as np

from graphcf.ranking.text_table import format_table

if TYPE_CHECKING:
    import pandas
    import polars

_SHOWN_ROWS = 100


class Row(NamedTuple):
    """One place in one user's list. `name` is None without a catalogue."""

    user: str | int
    item: str | int
    rank: int
    score: float
    source: str
    name: str | None = None


class Recommendations:
    """Rows of user, item, rank (from 1), score and source, plus name with a catalogue.

    Iterating gives `Row`s; `lists[0]` is a row, and `lists["item"]` a column.
    """

    def __init__(self, columns: dict[str, Any]) -> None:
        self.columns = columns
        """Lists of ids and text, and arrays of numbers, by column name."""

    @classmethod
    def join(cls, chunks: Iterable[Recommendations]) -> Recommendations:
        """One or more chunks end to end."""
        first, *others = chunks
        if not others:
            return first
        columns: dict[str, Any] = {}
        for name, column in first.columns.items():
            parts = [column, *(other.columns[name] for other in others)]
            is_array = isinstance(column, np.ndarray)
            columns[name] = np.concatenate(parts) if is_array else list(chain.from_iterable(parts))
        return cls(columns)

    def __len__(self) -> int:
        return len(self.columns["rank"])

    def __iter__(self) -> Iterator[Row]:
        return map(Row, *map(self._column, self.columns))

    @overload
    def __getitem__(self, key: int) -> Row: ...
    @overload
    def __getitem__(self, key: slice) -> Recommendations: ...
    @overload
    def __getitem__(self, key: str) -> list[Any]: ...
    def __getitem__(self, key: int | slice | str) -> Row | Recommendations | list[Any]:
        if isinstance(key, str):
            return self._column(key)
        if isinstance(key, slice):
            return Recommendations({name: column[key] for name, column in self.columns.items()})
        at = range(len(self))[key]
        return next(iter(self[at : at + 1]))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Recommendations) and list(self) == list(other)

    def __repr__(self) -> str:
        hidden = len(self) - _SHOWN_ROWS
        return self[:_SHOWN_ROWS].to_text() + (f"\n... {hidden:,} more rows" if hidden > 0 else "")

    def to_text(self) -> str:
        """Every row, as an aligned table that is safe to print."""
        return format_table({name: self._column(name) for name in self.columns})

    def to_pandas(self) -> pandas.DataFrame:
        import pandas

        return pandas.DataFrame(self.columns)

    def to_polars(self) -> polars.DataFrame:
        import polars

        return polars.DataFrame(self.columns)

    def _column(self, name: str) -> list[Any]:
        column = self.columns[name]
        return column.tolist() if isinstance(column, np.ndarray) else list(column)
