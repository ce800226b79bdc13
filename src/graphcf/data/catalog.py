"""Item names and attributes."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np

from graphcf.core.errors import DataError
from graphcf.core.tensorfile import join_groups, pick_group
from graphcf.data.pairs import entries_of
from graphcf.data.texts import Texts

NAME = "name"


class Catalog:
    """Text columns with one row per item, in the items' order. An absent value is empty.

    The first column is the name, and `name_column` is what its source called it. The others are
    attributes. A cell with several values has `|` between them. `embeddings` has a table of
    unit vectors (float16) for each column of those, with zeros for an item that has none.
    """

    def __init__(
        self,
        columns: Sequence[str],
        text: np.ndarray,
        offsets: np.ndarray,
        name_column: str = NAME,
        embeddings: Mapping[str, np.ndarray] | None = None,
    ) -> None:
        self.name_column, self.embeddings = name_column, dict(embeddings or {})
        self._columns = list(columns)
        self._text = text
        self._offsets = offsets

    @classmethod
    def from_columns(
        cls, names: Sequence[str], attributes: Mapping[str, Sequence[str]] | None = None
    ) -> Catalog:
        attributes = attributes or {}
        cells = Texts.of([cell for column in (names, *attributes.values()) for cell in column])
        if len(cells) != len(names) * (1 + len(attributes)):
            raise DataError(f"Each attribute needs {len(names)} values, one for every name.")
        return cls(list(attributes), cells.text, np.concatenate([[0], cells.ends]))

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Catalog:
        """The inverse of `to_arrays`. Raises DataError for arrays that it cannot have written."""
        try:
            text, offsets = arrays["text"], arrays["offsets"]
            columns = json.loads(arrays["attributes"].tobytes())
        except (KeyError, ValueError, RecursionError) as error:
            raise DataError("The stored catalogue is incomplete.") from error
        if not (
            isinstance(columns, list)
            and all(isinstance(column, str) for column in columns)
            and (text.dtype, text.ndim, offsets.dtype, offsets.ndim) == (np.uint8, 1, np.int64, 1)
            and len(offsets) > 0
            and (len(offsets) - 1) % (1 + len(columns)) == 0
            and (offsets[0], offsets[-1]) == (0, len(text))
            and (offsets[1:] >= offsets[:-1]).all()
        ):
            raise DataError("The stored catalogue does not match its lengths.")
        name = arrays["name"].tobytes().decode(errors="replace") if "name" in arrays else NAME
        catalog = cls(columns, np.ascontiguousarray(text), offsets, name)
        catalog.embeddings = pick_group(arrays, "embeddings")
        for table in catalog.embeddings.values():
            if (table.dtype, table.shape[:-1]) != (np.float16, (len(catalog),)):
                raise DataError("The stored catalogue does not match its embeddings.")
        return catalog

    def to_arrays(self) -> dict[str, np.ndarray]:
        attributes = np.frombuffer(json.dumps(self._columns).encode(), dtype=np.uint8)
        arrays = {"text": self._text, "offsets": self._offsets, "attributes": attributes}
        if self.name_column != NAME:
            arrays["name"] = np.frombuffer(self.name_column.encode(), dtype=np.uint8)
        return arrays | join_groups({"embeddings": self.embeddings})

    def __len__(self) -> int:
        return (len(self._offsets) - 1) // (1 + len(self._columns))

    def __repr__(self) -> str:
        return f"Catalog({len(self):,} items, attributes={self._columns})"

    @property
    def attributes(self) -> list[str]:
        """The names of the columns other than the id and the name."""
        return list(self._columns)

    @property
    def is_descriptive(self) -> bool:
        """Whether it has more than names, which may come from the log."""
        return bool(self._columns or self.embeddings)

    @property
    def columns(self) -> list[str]:
        """All that a filter may name: the attributes, and the name if any item has one."""
        return list(self._places)

    @cached_property
    def _places(self) -> dict[str, int]:
        places = {column: n for n, column in enumerate(self._columns, start=1)}
        for title in (self.name_column, NAME) if self._offsets[len(self)] else ():
            places.setdefault(title, 0)
        for title, place in list(places.items()):  # RecBole's `genre:token_seq` is also `genre`
            places.setdefault(re.sub(r":(token|float)(_seq)?$", "", title), place)
        return places

    def names(self, indices: Sequence[int] | np.ndarray) -> list[str]:
        return self._cells(0, indices)

    def values(self, column: str, indices: Sequence[int] | np.ndarray) -> list[str]:
        if column not in self._places:
            raise DataError(f"The catalogue has no {column!r}. Choose from {self.columns}.")
        return self._cells(self._places[column], indices)

    def take(self, indices: np.ndarray) -> Catalog:
        """The rows of these items, in that order."""
        if len(indices) == len(self) and (np.diff(indices) == 1).all():
            return self
        cells = (np.arange(1 + len(self._columns))[:, None] * len(self) + indices).ravel()
        offsets, places = entries_of(self._offsets, cells)
        embeddings = {name: table[indices] for name, table in self.embeddings.items()}
        return Catalog(self._columns, self._text[places], offsets, self.name_column, embeddings)

    def has_attributes(self) -> np.ndarray:
        """Which items have a value for any attribute, or an embedding."""
        widths = np.diff(self._offsets).reshape(-1, len(self))[1:].sum(0)
        return np.any([widths, *(table.any(1) for table in self.embeddings.values())], 0)

    @staticmethod
    def overlay(size: int, *sources: tuple[Catalog | None, np.ndarray]) -> Catalog:
        """A catalogue of `size` items, from others and the place of each of their rows, or -1.

        A later source's cell wins, except that an empty name leaves the earlier one. Embeddings
        of another length come from another model, so they replace their whole column.
        """
        given = [(catalog, places) for catalog, places in sources if catalog is not None]
        columns = list(dict.fromkeys(name for catalog, _ in given for name in catalog._columns))
        offsets = [np.zeros(2, np.int64)]  # cell 0 is empty
        cells, first = np.zeros((1 + len(columns), size), np.int64), 1
        for catalog, places in given:
            offsets.append(offsets[-1][-1] + catalog._offsets[1:])
            named = np.diff(catalog._offsets[: len(catalog) + 1]) > 0
            for column in 0, *(1 + columns.index(name) for name in catalog._columns):
                (rows,) = ((places >= 0) & (named | (column > 0))).nonzero()
                cells[column, places[rows]] = first + rows
                first += len(catalog)
        ends, entries = entries_of(np.concatenate(offsets), cells.ravel())
        text = np.concatenate([each._text for each, _ in given])[entries]
        titles = [each.name_column for each, _ in given if each.name_column != NAME]
        tables: dict[str, np.ndarray] = {}
        for catalog, places in given:
            for name, table in catalog.embeddings.items():
                if name not in tables or tables[name].shape[1] != table.shape[1]:
                    tables[name] = np.zeros((size, table.shape[1]), np.float16)
                tables[name][places[places >= 0]] = table[places >= 0]
        return Catalog(columns, text, ends, titles[-1] if titles else NAME, tables)

    def _cells(self, column: int, indices: Sequence[int] | np.ndarray) -> list[str]:
        size = len(self)
        wanted = np.asarray(indices, dtype=np.intp)
        offsets = self._offsets[column * size : (column + 1) * size + 1]
        if len(wanted) > size:
            # Long lists repeat the same items, so decode each once.
            return np.array(self._cells(column, np.arange(size)), dtype=object)[wanted].tolist()
        return Texts.joined(self._text, offsets).select(wanted).decode()
