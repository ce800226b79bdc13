"""The tables of docs/timings.md. Each cell is the slowest model's time."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.common import Row, read_table
from benchmarks.tables.cells import duration


def python_calls(results: Path) -> Iterator[Row]:
    return _slowest(results, "Python", "work", "size")


def command_lines(results: Path) -> Iterator[Row]:
    return _slowest(results, "Command", "work", "size")


def routes(results: Path) -> Iterator[Row]:
    return _slowest(results, "HTTP", "work", "size")


def shapes(results: Path) -> Iterator[Row]:
    return _slowest(results, "Shapes", "size", "work")


TABLES = python_calls, command_lines, routes, shapes


def _slowest(results: Path, interface: str, down: str, across: str) -> Iterator[Row]:
    rows = [row for row in read_table(results / "everything.csv") if row["interface"] == interface]
    for label in dict.fromkeys(row[down] for row in rows):
        own, cells = [row for row in rows if row[down] == label], {"": label}
        for column in dict.fromkeys(row[across] for row in own):
            runs = (row for row in own if row[across] == column)
            worst = max(runs, key=lambda row: float(row["seconds"]))
            model = worst["model"] and f" ({worst['model']})"
            cells[column.capitalize()] = duration(float(worst["seconds"])) + model
        yield cells | {"Peak": f"{max(float(row['gigabytes']) for row in own):.2f} GB"}
