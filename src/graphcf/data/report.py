"""What reading understood, and what it left out."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import SupportsInt

from graphcf.core.processes import Processes
from graphcf.core.text import counted, printable


@dataclass
class ReadReport:
    rows: int = 0
    """Rows read, before any were skipped. Each item of an adjacency list is a row."""
    formats: list[str] = field(default_factory=list)
    columns: dict[str, str] = field(default_factory=dict)
    """The column that was taken for each role: user, item, time, weight and so on."""
    skipped: dict[str, int] = field(default_factory=dict)
    """Rows left out, by reason. A row counts under its first reason only."""
    notes: list[str] = field(default_factory=list)
    events: dict[str, int] = field(default_factory=dict)
    """The rows of each event type, from the most frequent down."""

    def skip(self, reason: str, rows: SupportsInt) -> None:
        if int(rows):
            self.skipped[reason] = self.skipped.get(reason, 0) + int(rows)

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def add_up(self, processes: Processes) -> None:
        """From the counts of one process's rows to those of all."""
        counts, self.rows, self.skipped = processes.gather((self.rows, self.skipped)), 0, {}
        for rows, skipped in counts:
            self.rows += rows
            for reason, count in skipped.items():
                self.skip(reason, count)

    def lines(self) -> list[str]:
        """The report as sentences, safe to print on a terminal."""
        lines = [f"Read {counted(self.rows, 'row')} ({'; '.join(dict.fromkeys(self.formats))})."]
        if self.columns:
            chosen = ", ".join(f"{role} = {name}" for role, name in self.columns.items())
            lines.append(f"Columns: {chosen}.")
        if self.events:
            counts = ", ".join(f"{name[:40] or 'blank'} ({n:,})" for name, n in self.events.items())
            lines.append(f"Event types: {counts}.")
        lines += [f"Skipped {rows:,}: {reason}." for reason, rows in self.skipped.items()]
        return [printable(line) for line in (*lines, *self.notes)]
