"""Scanned rows, and the record of which of them still count."""

from __future__ import annotations

import numpy as np

from graphcf.data.report import ReadReport
from graphcf.data.texts import Texts
from graphcf.io.columns.ids import unescape
from graphcf.io.columns.meanings import Meaning
from graphcf.io.columns.roles import Columns
from graphcf.io.columns.scanning import Scan
from graphcf.io.options import ReadOptions
from graphcf.io.rules import Found
from graphcf.io.tables import Table


class Rows:
    """`keep` marks the rows that become events, and `avoided` those that count against their item.

    `earlier` is what a model's own log settled, and `found` what these rows settle.
    """

    def __init__(
        self, scan: Scan, tables: list[tuple[Table, Columns]], options: ReadOptions, earlier: Found
    ) -> None:
        self.parts, self.dictionaries = scan.parts, scan.dictionaries
        self.processes = scan.processes
        self.tables, self.options, self.earlier, self.found = tables, options, earlier, Found()
        self.keep, self.avoided = np.ones(scan.rows, dtype=bool), np.zeros(scan.rows, dtype=bool)
        self.rated = any(columns.rated for _, columns in tables)
        self.report = ReadReport(scan.rows, [table.format for table, _ in tables])
        for table, columns in tables:
            for note in (*table.notes, *columns.notes):
                self.report.note(note)
            for role, chosen in columns.by_role().items():
                names = list(map(table.name, chosen))
                self.found.columns[role] = sorted({*names, *self.found.columns.get(role, ())})
                is_the_weight = role in ("quantity", "rating") and chosen == (columns.weight,)
                if role != "unused" and not is_the_weight:
                    self.report.columns.setdefault(role, " and ".join(names))
        for role in {"user", "item"} - set(self.parts):
            self.parts[role] = np.full(scan.rows, -1, dtype=np.int32)

    def skip(self, reason: str, which: np.ndarray) -> None:
        if which.any():
            self.report.skip(reason, np.count_nonzero(which & self.keep & ~self.avoided))
            self.keep &= ~which

    def avoid(self, reason: str, which: np.ndarray) -> None:
        """Such rows stay as events, and are reported as skipped since nothing learns from them."""
        if which.any():
            self.report.skip(reason, np.count_nonzero(which & self.keep & ~self.avoided))
            self.avoided |= which & self.keep

    def set_aside(self, meaning: Meaning, evidence: str, which: np.ndarray) -> None:
        if meaning == Meaning.AVOIDED:
            self.avoid(f"a dislike, {evidence}", which)
        else:
            kind = "a return" if meaning == Meaning.RETURNED else "not a liking"
            self.skip(f"{kind}, {evidence}", which & ~self.avoided)

    def texts(self, part: str) -> Texts:
        """The distinct texts of a part, as they were before our own CSV output escaped them."""
        texts = self.dictionaries[part].texts()
        del self.dictionaries[part]  # its hash table is large
        is_ours = all(
            table.separator == "," and (table.header or [])[:2] == ["user", "item"]
            for table, _ in self.tables
        )
        return unescape(texts) if is_ours else texts

    def unusual(self, part: str) -> tuple[np.ndarray, list[str], np.ndarray]:
        """The kept rows with a value in the text `part`, its distinct values, and each row's."""
        if part not in self.parts:
            return np.empty(0, dtype=int), [], np.empty(0, dtype=int)
        numbers, texts = self.parts.pop(part), self.texts(part)
        rows = np.flatnonzero((numbers >= 0) & self.keep)
        used = self.processes.union(np.bincount(numbers[rows], minlength=len(texts)) > 0)
        return rows, texts.select(used).decode(), (used.cumsum() - 1)[numbers[rows]]

    def having(self, role: str, *values: str) -> np.ndarray:
        """Whether each row's text for `role` is one of `values`."""
        texts, found = self.dictionaries[role].texts(), np.zeros(len(self.keep), dtype=bool)
        widths = texts.widths()
        for value in map(str.encode, values):
            alike = np.flatnonzero(widths == len(value))
            for position, byte in enumerate(value):
                alike = alike[texts.select(alike).byte(position) == byte]
            for number in alike:
                found |= self.parts[role] == number
        return found
