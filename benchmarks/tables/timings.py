"""Tables of docs/results.md: every call, command and route. Each time is the slowest model's."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.common import Row, read_table
from benchmarks.tables.cells import duration

_INTERFACES = "Python", "Command", "HTTP"


def everything(results: Path) -> Iterator[Row]:
    rows = [r for r in read_table(results / "everything.csv") if r["interface"] in _INTERFACES]
    rows = [r | {"work": "other routes"} if r["work"].startswith("/") else r for r in rows]
    for work, own in _grouped(rows, "work").items():
        cells = dict.fromkeys(_INTERFACES, "")
        for interface, runs in _grouped(own, "interface").items():
            cells[interface] = " / ".join(map(_slowest, _grouped(runs, "size").values()))
        yield {"": work} | cells | {"Peak": _peak(own)}


def shapes(results: Path) -> Iterator[Row]:
    rows = [row for row in read_table(results / "everything.csv") if row["interface"] == "Shapes"]
    for shape, own in _grouped(rows, "size").items():
        cells = {work.capitalize(): _slowest(runs) for work, runs in _grouped(own, "work").items()}
        yield {"": shape} | cells | {"Peak": _peak(own)}


TABLES = everything, shapes


def _grouped(rows: list[Row], column: str) -> dict[str, list[Row]]:
    groups: dict[str, list[Row]] = {}
    for row in rows:
        groups.setdefault(row[column], []).append(row)
    return groups


def _slowest(runs: list[Row]) -> str:
    return duration(max(float(run["seconds"]) for run in runs))


def _peak(runs: list[Row]) -> str:
    return f"{max(float(run['gigabytes']) for run in runs):.2f} GB"
