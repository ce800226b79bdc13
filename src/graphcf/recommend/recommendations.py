"""Results as rows: lists, similar items and explanations."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from copy import copy
from functools import reduce
from operator import iadd
from typing import TYPE_CHECKING, Any, ClassVar, Generic, NamedTuple, Self, TypeVar, overload

import numpy as np

from graphcf.core.text import format_table, printable

if TYPE_CHECKING:
    import pandas
    import polars

    from graphcf.data.catalog import Catalog
    from graphcf.data.ids import IdMap
    from graphcf.data.interactions import Interactions
    from graphcf.scoring.base import Ranked

_SHOWN_ROWS = 100


class Row(NamedTuple):
    """One place in one user's list. `name` is None without a catalogue."""

    user: str | int
    item: str | int
    rank: int
    score: float
    source: str
    name: str | None = None


class Entry(NamedTuple):
    """An item or a user, and what it scores."""

    id: str | int
    rank: int
    score: float
    name: str | None = None


class Reason(NamedTuple):
    """One reason for a score, in plain words.

    `share` is an estimate, of all that lifts the item above an average one. `items` are the ids of
    the history that `text` names.
    """

    kind: str
    share: float
    text: str
    items: list[str | int]


Kind = TypeVar("Kind", Row, Entry)


class Rows(Generic[Kind]):
    """Iterating gives rows; `rows[0]` is a row, and `rows["rank"]` a column."""

    _row: ClassVar[Callable[..., Any]]

    def __init__(self, columns: dict[str, Any]) -> None:
        self.columns = columns
        """Lists of ids and text, and arrays of numbers, by column name."""

    def __len__(self) -> int:
        return len(self.columns["rank"])

    def __iter__(self) -> Iterator[Kind]:
        return map(type(self)._row, *map(self._column, self.columns))

    @overload
    def __getitem__(self, key: int) -> Kind: ...
    @overload
    def __getitem__(self, key: slice) -> Self: ...
    @overload
    def __getitem__(self, key: str) -> list[Any]: ...
    def __getitem__(self, key: int | slice | str) -> Kind | Self | list[Any]:
        if isinstance(key, str):
            return self._column(key)
        if isinstance(key, slice):
            part = copy(self)
            part.columns = {name: column[key] for name, column in self.columns.items()}
            return part
        at = range(len(self))[key]
        return next(iter(self[at : at + 1]))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Rows) and list(self) == list(other)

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


class Recommendations(Rows[Row]):
    """Rows of user, item, rank (from 1), score and source, plus name with a catalogue."""

    _row = Row

    def __init__(
        self, columns: dict[str, Any], unknown_items: list[Any], lists: list[tuple[str, int]]
    ) -> None:
        self.columns, self.lists = columns, lists
        """The source and the length of each list of the request, the empty ones too."""
        self.unknown_items = list(dict.fromkeys(unknown_items)) if unknown_items else []
        """The ids among the histories or candidates that the model lacks, and has ignored.
        In a stream, the first chunk has them all."""

    @classmethod
    def of(
        cls,
        data: Interactions,
        users: list[Any],
        sources: list[str],
        lists: Ranked,
        unknown_items: list[Any],
    ) -> Recommendations:
        """From each user's id, source and list of item indices."""
        top, scores = lists
        count, k = top.shape
        if not top.size or (top.item(-1) if count == 1 else top[:, -1].min()) >= 0:  # all are full
            items, scores, sizes = top.ravel(), scores.ravel(), [k] * count
            ranks = np.arange(1, k + 1) if count == 1 else np.tile(np.arange(1, k + 1), count)
        else:
            row, position = (filled := top >= 0).nonzero()
            items, scores, ranks = top[filled], scores[filled], position + 1
            sizes = np.bincount(row, minlength=count).tolist()
        who, kinds = [], []
        for user, source, size in zip(users, sources, sizes, strict=True):
            who += [user] * size
            kinds += [source] * size
        columns = {
            "user": who,
            "item": data.all_items.decode(items),
            "rank": ranks,
            "score": scores,
            "source": kinds,
        }
        if data.catalog is not None:
            columns["name"] = data.catalog.names(items)
        return cls(columns, unknown_items, list(zip(sources, sizes, strict=True)))

    @classmethod
    def join(cls, chunks: Iterable[Recommendations]) -> Recommendations:
        """The chunks of one request, end to end."""
        parts = list(chunks)
        if len(parts) == 1:
            return parts[0]
        columns: dict[str, Any] = {}
        for name, first in parts[0].columns.items():
            pieces = [part.columns[name] for part in parts]
            is_array = isinstance(first, np.ndarray)
            columns[name] = np.concatenate(pieces) if is_array else reduce(iadd, pieces, [])
        return cls(columns, parts[0].unknown_items, [x for part in parts for x in part.lists])


class Entries(Rows[Entry]):
    """Rows of id, rank (from 1) and score, plus name for items with a catalogue."""

    _row = Entry


class Explanation(Entries):
    """The history's items that added most to an item's score. A row's score is what it added."""

    def __init__(
        self, columns: dict[str, Any], total: float, method: str, exact: bool, reasons: list[Reason]
    ) -> None:
        super().__init__(columns)
        self.total = total
        """The score of the explained item."""
        self.method, self.exact = method, exact
        self.reasons = reasons
        """The main one first."""

    def summary(self) -> str:
        how = f"Score {self.total:.4g}. {'Exact' if self.exact else 'Approximate'}: {self.method}"
        lines = [f"{each.share:4.0%}  {printable(each.text)}" for each in self.reasons]
        return "\n".join([*lines, how])

    def __repr__(self) -> str:
        return f"{self.summary()}\n{super().__repr__()}"


def entry_columns(
    ids: IdMap, indices: np.ndarray, scores: np.ndarray, catalog: Catalog | None = None
) -> dict[str, Any]:
    columns = {"id": ids.decode(indices), "rank": np.arange(1, len(indices) + 1), "score": scores}
    if catalog is not None:
        columns["name"] = catalog.names(indices)
    return columns
