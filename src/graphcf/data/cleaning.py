"""From scanned rows to Interactions: which rows count, and what their values mean."""

from __future__ import annotations

import numpy as np

from graphcf.data import time_column
from graphcf.data.catalog import Catalog
from graphcf.data.columns import Columns
from graphcf.data.id_column import clean_ids
from graphcf.data.ids import IdMap
from graphcf.data.interactions import Interactions
from graphcf.data.number_column import AmbiguousNumberError, parse_numbers
from graphcf.data.options import NO_COLUMN, ReadOptions
from graphcf.data.pairs import Events
from graphcf.data.report import ReadReport
from graphcf.data.scanning import FLOAT_TYPE, INTEGER_TYPE, Scan
from graphcf.data.tables import Table
from graphcf.data.texts import Texts
from graphcf.errors import DataError

_TINIEST = np.finfo(np.float32).tiny


class Cleaner:
    """Applies the rules in turn, and records what each one skipped."""

    def __init__(
        self, scan: Scan, tables: list[tuple[Table, Columns]], options: ReadOptions
    ) -> None:
        self.parts, self.dictionaries = scan.parts, scan.dictionaries
        self.tables, self.options = tables, options
        self.keep = np.ones(scan.rows, dtype=bool)
        self.requested = options.weight_col not in (None, NO_COLUMN)
        self.rated = any(columns.rated for _, columns in tables)
        self.unclear: set[str] = set()
        self.report = ReadReport(scan.rows, [table.format for table, _ in tables])
        for table, columns in tables:
            for note in table.notes:
                self.report.note(note)
            for role in ("user", "item", "time", "clock", "weight", "quantity", "rating", "name"):
                column = getattr(columns, role)
                if column is not None and (role == "weight" or column != columns.weight):
                    self.report.columns.setdefault(role, table.name(column))

    def interactions(self, several_files: bool) -> Interactions:
        for role in ("user", "item"):
            if role not in self.parts:
                self.parts[role] = np.full(len(self.keep), -1, dtype=np.int32)
        self._drop_non_rows()
        if "keep" in self.parts:
            self._skip("did not meet --where", self.parts.pop("keep") == 0)
        (users, user_indices), (items, item_indices) = (
            self._ids(role, several_files) for role in ("user", "item")
        )
        self._skip("no user", user_indices < 0)
        self._skip("no item", item_indices < 0)
        weights = self._weights()
        if not self.keep.any():
            why = "; ".join(
                f"{rows:,} skipped: {reason}" for reason, rows in self.report.skipped.items()
            )
            raise DataError(
                f"{self.tables[0][0].label} has no interactions to use "
                f"({why or 'it has no rows of data'}). At least one row needs a user and an item."
            )
        events = Events(user_indices, item_indices, weights, self._times(), self.rated)
        return Interactions.from_events(
            users,
            items,
            events if self.keep.all() else events.select(self.keep),
            catalog=self._names(item_indices, len(items)),
            weights_requested=self.requested,
            report=self.report,
        )

    def _skip(self, reason: str, rows: np.ndarray) -> None:
        if rows.any():
            self.report.skip(reason, np.count_nonzero(rows & self.keep))
            self.keep &= ~rows

    def _drop_non_rows(self) -> None:
        """Rows of bare separators, and the headers inside files that were joined end to end."""
        if len(self.keep) and self.parts["user"].min() < 0:
            values = (
                part
                for name, part in self.parts.items()
                if name not in ("keep", "time", "time_text")
            )
            blank = np.logical_and.reduce(
                [np.isnan(p) if p.dtype.kind == "f" else p < 0 for p in values]
            )
            self.report.rows -= int(np.count_nonzero(blank))
            self.keep &= ~blank
        for table, columns in self.tables:
            if table.header is not None and table.separator:
                repeated = self._rows_with("item", table.header[columns.item])
                if repeated is not None:
                    user = table.header[columns.user]
                    for spelling in (user, f"\ufeff{user}"):
                        if (also := self._rows_with("user", spelling)) is not None:
                            self._skip("the header again", repeated & also)

    def _rows_with(self, role: str, value: str) -> np.ndarray | None:
        texts = self.dictionaries[role].texts()
        alike = np.flatnonzero(texts.widths() == len(value.encode()))
        for position, byte in enumerate(value.encode()):
            alike = alike[texts.select(alike).byte(position) == byte]
        return self.parts[role] == alike[0] if len(alike) else None

    def _ids(self, role: str, several_files: bool) -> tuple[IdMap, np.ndarray]:
        numbers, texts = self.parts[role], self.dictionaries.pop(role).texts()
        # What is written in rows that do not count, such as "Total", must not sway the id rules.
        used = np.ones(len(texts), dtype=bool)
        if role == "user":
            self._skip("no user", numbers < 0)
            self._skip("no item", self.parts["item"] < 0)
        if not self.keep.all():
            used[:] = False
            used[numbers[self.keep]] = True
        indices = np.full(len(texts) + 1, -1, dtype=np.int32)
        ids, indices[:-1][used] = clean_ids(
            texts.select(used),
            role,
            self.report,
            integers=all(
                _holds_integers(table, getattr(columns, role), texts)
                for table, columns in self.tables
            ),
            escaped=all(
                table.separator == "," and (table.header or [])[:2] == ["user", "item"]
                for table, _ in self.tables
            ),
            several_files=several_files,
        )
        return ids, indices.take(numbers, out=numbers, mode="wrap")

    def _unusual(self, part: str) -> tuple[np.ndarray, list[str], np.ndarray]:
        """The kept rows with a value in the text `part`, its distinct values, and each row's."""
        numbers = self.parts.pop(part, None)
        rows = (
            np.empty(0, dtype=int)
            if numbers is None
            else np.flatnonzero((numbers >= 0) & self.keep)
        )
        if numbers is None or not len(rows):
            return rows, [], rows
        distinct, inverse = IdMap.factorize(numbers[rows])
        texts = self.dictionaries[part].texts().select(distinct.to_arrays()["integers"])
        return rows, texts.decode(), inverse

    def _numbers(self, role: str) -> np.ndarray | None:
        if role not in self.report.columns:
            return None
        name = self.report.columns[role]
        values = (
            self.parts.pop(role)
            if role in self.parts
            else np.full(len(self.keep), np.nan, np.float32)
        )
        rows, texts, inverse = self._unusual(f"{role}_text")
        if texts:
            values[rows] = np.nan
            settings = {
                "separator": self.tables[0][0].separator,
                "has_fractions": bool((values % 1 > 0).any()),
            }
            try:
                parsed = parse_numbers(texts, name, mark=self.options.decimal, **settings)
            except AmbiguousNumberError as error:
                if self.requested or self.options.min_rating is not None:
                    raise
                # Only the signs matter so far, and they are the same either way.
                parsed = parse_numbers(texts, name, mark=".", **settings)
                self.report.note(f"No weights are stored. {error}")
                self.unclear.add(role)
            with np.errstate(over="ignore"):
                values[rows] = parsed[inverse]
        if (np.isinf(values) & self.keep).any():
            raise DataError(
                f"The column {name!r} holds an infinite number, or one over 1e38. "
                "Correct it, drop its row with --where, or use --weight-col none."
            )
        return values

    def _weights(self) -> np.ndarray | None:
        weights = self._numbers("weight")
        if (quantities := self._numbers("quantity")) is not None:
            self._skip_unwanted(quantities, "quantity")
        if self.options.min_rating is not None:
            ratings = self._numbers("rating")
            ratings = weights if ratings is None else ratings
            assert ratings is not None
            self._skip("no rating", np.isnan(ratings))
            self._skip(
                f"rated below {self.options.min_rating:g}",
                ratings < np.float32(self.options.min_rating),
            )
        if weights is None:
            return None
        name = self.report.columns["weight"]
        if not weights.min(initial=1) > 0:
            is_quantity = any(c.weight == c.quantity for _, c in self.tables)
            self._skip_unwanted(
                weights, "rating" if self.rated else "quantity" if is_quantity else "weight"
            )
            if self.requested:
                self._skip("no weight", np.isnan(weights))
            # What is left is a rating of 0, or an empty cell in a column that nobody asked for.
            lowest = weights.min(where=weights > 0, initial=1)
            weights[weights == 0] = lowest / 2
            weights[np.isnan(weights)] = lowest
        if "weight" in self.unclear:
            return None
        if not self.requested:
            hint = (
                " or --min-rating to drop low ones"
                if self.rated and self.options.min_rating is None
                else ""
            )
            flag = name if self.tables[0][0].header else name.removeprefix("column")
            self.report.note(
                f"Every pair counts the same. Add --weight-col {flag!r} to weight them{hint}."
            )
        return np.maximum(weights, _TINIEST, out=weights)

    def _skip_unwanted(self, values: np.ndarray, kind: str) -> None:
        self._skip(
            "negative quantity (a return)" if kind == "quantity" else f"negative {kind}", values < 0
        )
        # On a scale, 0 is a low rating like any other; beside 1 alone it means "no".
        if kind != "rating" or np.array_equal(np.unique(values[values > 0]), [1]):
            self._skip(f"zero {kind}", values == 0)

    def _times(self) -> np.ndarray | None:
        if "time" not in self.report.columns:
            return None
        name, pattern = self.report.columns["time"], self.options.time_format
        times = self.parts.pop("time", None)
        rows, texts, inverse = self._unusual("time_text")
        if texts:
            days = time_column.parse_days(texts, name, pattern)
            if times is not None:
                times[rows] += days[inverse]
        time_column.refuse_unless_empty(self._unusual("epoch_text")[1], name)
        if (epochs := self.parts.pop("epoch", None)) is not None:
            epochs[~self.keep] = np.nan
            epochs, unit = time_column.from_numbers(epochs, name)
            self.report.columns["time"] = f"{name} ({unit})"
            times = epochs if times is None else np.fmax(times, epochs)
        if times is not None and (missing := np.isnan(times)).any():
            undated = np.count_nonzero(missing & self.keep)
            if undated == np.count_nonzero(self.keep):
                times = None
            else:
                times[missing] = times.min(where=self.keep & ~missing, initial=np.inf)
                if undated:
                    self.report.note(f"{undated:,} rows have no time, and count as the earliest.")
        if times is None:
            del self.report.columns["time"]
            self.report.note(f"The column {name!r} is empty, so there are no times.")
            return None
        return np.rint(times, out=times).astype(np.int64)

    def _names(self, items: np.ndarray, n_items: int) -> Catalog | None:
        """Each item's most frequent name; of equally frequent ones, the first in the alphabet."""
        if "name" not in self.parts:
            return None
        written = [" ".join(name.split()) for name in self.dictionaries["name"].texts().decode()]
        names, ranks = np.unique(np.array([*written, ""], dtype=object), return_inverse=True)
        ranks = ranks[self.parts.pop("name")]
        named = self.keep & (ranks > 0)
        keys, counts = np.unique(
            items[named].astype(np.int64) * len(names) + ranks[named], return_counts=True
        )
        item, rank = np.divmod(keys[np.lexsort((-counts, keys // len(names)))], len(names))
        first = np.diff(item, prepend=-1) > 0
        # Where nearly every row has its own text, it is about the event, such as a review's title.
        if 2 * (len(keys) - first.sum()) > max(named.sum() - first.sum(), 20):
            del self.report.columns["name"]
            return None
        best = np.zeros(n_items, dtype=int)
        best[item[first]] = rank[first]
        return Catalog.from_columns(names[best].tolist())


def _holds_integers(table: Table, column: int, texts: Texts) -> bool:
    kind = table.types[column]
    if FLOAT_TYPE.fullmatch(kind):  # a frame's integers turn to floats when some are missing
        return bool(
            (
                (texts.byte(-2) == ord("."))
                & (texts.byte(-1) == ord("0"))
                & (texts.byte(0) != ord("-"))
            ).all()
        )
    return INTEGER_TYPE.fullmatch(kind) is not None
