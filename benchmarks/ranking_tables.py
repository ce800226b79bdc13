"""The tables of docs/ann.md, and the one beside implicit in docs/lists.md."""

from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter
from pathlib import Path

from cells import duration
from common import Row, read_table


def ann(results: Path) -> Iterator[Row]:
    for row in read_table(results / "ann.csv"):
        cells = {"Filter": row["filter"], "Overlap": f"{float(row['overlap']):.1%}"}
        for title, way in ("One user", "one"), ("In a batch", "batch"):
            exact, ours = (float(row[f"{by} {way} seconds"]) for by in ("exact", "indexed"))
            cells[title] = f"{duration(ours)}, from {duration(exact)}: **{exact / ours:.1f}×**"
        yield cells


def ann_build(results: Path) -> Iterator[Row]:
    for row in read_table(results / "ann_build.csv"):
        yield {
            "Items": f"{int(row['items']):,}",
            "Build": f"{float(row['core seconds']):.0f} core-seconds",
            "Recall": f"{float(row['recall']):.1%}",
            "Under the worst trial filter": f"{float(row['filtered_recall']):.1%}",
            "Items scored": f"{float(row['work']):.2%}",
        }


def beside_implicit(results: Path) -> Iterator[Row]:
    for case, rows in groupby(read_table(results / "beside_implicit.csv"), itemgetter("case")):
        cells = {"Case": case}
        for row in rows:
            ours, theirs = float(row["seconds"]), float(row["peer seconds"])
            cells[row["call"].capitalize()] = f"{duration(ours)} ({ours / theirs:.2f})"
        yield cells


TABLES = ann, ann_build, beside_implicit
