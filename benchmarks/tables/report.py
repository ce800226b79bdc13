"""Rewrite the tables and plots of the docs from the files of results.

python -m benchmarks.tables.report
"""

import re
from pathlib import Path

from benchmarks.common import RESULTS
from benchmarks.tables import lists, new_items, plots, requests, scale, timings, training
from benchmarks.tables.cells import markdown

DOCS = Path(__file__).parents[2] / "docs"
_TABLE = re.compile(r"(?s)<!-- (?!end )(\w+) -->\n.*?<!-- end -->")


def update(results: Path = RESULTS) -> None:
    """Results kept anywhere else are a private run, and leave the docs alone."""
    if results.resolve() != RESULTS.resolve():
        return
    pages = training, lists, new_items, requests, scale, timings
    tables = {table.__name__: list(table(results)) for page in pages for table in page.TABLES}

    def filled(marked: re.Match[str]) -> str:
        rows = tables[marked[1]]
        return f"<!-- {marked[1]} -->\n{markdown(rows)}<!-- end -->" if rows else marked[0]

    for page in DOCS.glob("*.md"):
        page.write_text(_TABLE.sub(filled, page.read_text("utf-8")), "utf-8")
    plots.draw(results, DOCS / "images")


if __name__ == "__main__":
    update()
