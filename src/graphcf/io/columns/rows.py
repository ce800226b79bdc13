"""Scanned rows, and the record of which of them still count."""

from __future__ import annotations

from dataclasses import fields

import numpy as np

from graphcf.data.report import ReadReport
from graphcf.io.columns.roles import Columns
from graphcf.io.columns.scanning import Scan
from graphcf.io.options import ReadOptions
from graphcf.io.tables import Table

_ROLES = [field.name for field in fields(Columns) if field.name != "rated"]


class Rows:
    def __init__(
        self, scan: Scan, tables: list[tuple[Table, Columns]], options: ReadOptions
    ) -> None:
        self.parts, self.dictionaries, self.ranks = scan.parts, scan.dictionaries, scan.ranks
        self.tables, self.options = tables, options
        self.keep = np.ones(scan.rows, dtype=bool)
        self.rated = any(columns.rated for _, columns in tables)
        self.report = ReadReport(scan.rows, [table.format for table, _ in tables])
        for table, columns in tables:
            for note in table.notes:
                self.report.note(note)
            for role in _ROLES:
                column = getattr(columns, role)
                if column is not None and (role == "weight" or column != columns.weight):
                    self.report.columns.setdefault(role, table.name(column))
        for role in {"user", "item"} - set(self.parts):
            self.parts[role] = np.full(scan.rows, -1, dtype=np.int32)

    def skip(self, reason: str, which: np.ndarray) -> None:
        if which.any():
            self.report.skip(reason, np.count_nonzero(which & self.keep))
            self.keep &= ~which

    def unusual(self, part: str) -> tuple[np.ndarray, list[str], np.ndarray]:
        """The kept rows with a value in the text `part`, its distinct values, and each row's."""
        if part not in self.parts:
            return np.empty(0, dtype=int), [], np.empty(0, dtype=int)
        numbers, texts = self.parts.pop(part), self.dictionaries[part].texts()
        rows = np.flatnonzero((numbers >= 0) & self.keep)
        used = self.ranks.union(np.bincount(numbers[rows], minlength=len(texts)) > 0)
        return rows, texts.select(used).decode(), (used.cumsum() - 1)[numbers[rows]]

    def having(self, role: str, *values: str) -> np.ndarray:
        """Whether each row's text for `role` is one of `values`."""
        texts, found = self.dictionaries[role].texts(), np.zeros(len(self.keep), dtype=bool)
        for value in map(str.encode, values):
            alike = np.flatnonzero(texts.widths() == len(value))
            for position, byte in enumerate(value):
                alike = alike[texts.select(alike).byte(position) == byte]
            for number in alike:
                found |= self.parts[role] == number
        return found
