"""Tables of docs/results.md: new items."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.common import Row, read_table


def hidden_items(results: Path) -> Iterator[Row]:
    for row in read_table(results / "hidden_items.csv"):
        yield {
            "Data": row["dataset"],
            "Method": row["method"],
            "Next item": f"{float(row['next']):.4f}",
            "Any item": f"{float(row['any']):.4f}",
            "Fit": f"{row['seconds']} s",
            "Settings": row["settings"],
        }


def new_items(results: Path) -> Iterator[Row]:
    for row in sorted(read_table(results / "new_items.csv"), key=lambda row: row["test share"]):
        before, after = float(row["without"]), float(row["with"])
        yield {
            "Test share": f"{float(row['test share']):.0%}",
            "Without new items": f"{before:.4f}",
            "With them": f"{after:.4f} ({after / before - 1:+.1%})",
            "Their places": f"{float(row['places']):.1%}",
            "Their hits": row["hits"],
        }


TABLES = hidden_items, new_items
