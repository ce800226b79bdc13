"""Tables of docs/results.md: tasks, kinds of request, large logs and faults."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from statistics import mean

from benchmarks.accuracy.published import TASKS
from benchmarks.common import Row, read_table
from graphcf.core.text import counted

_NOT_BASELINES = "dataset", "kind", "cut", "cases", "auto"


def tasks(results: Path) -> Iterator[Row]:
    for row in read_table(results / "tasks.csv"):
        yield {
            "Task": row["task"],
            "auto": f"{float(row['recall']):.4f} / {float(row['ndcg']):.4f}",
            "Published": TASKS.get(row["task"], ""),
            "Fit (yardsticks)": f"{row['seconds']} s ({row['yardsticks']})",
            "A user's list": f"{1000 * float(row['user seconds']):.2f} ms",
            "× implicit's": " / ".join(row[n] for n in ("user", "history", "cart", "similar")),
        }


def carts(results: Path) -> Iterator[Row]:
    for row in read_table(results / "carts.csv"):
        yield {"Kind": row["kind"], "Cases": row["cases"]} | _beside_baselines([row])


def kinds_of_request(results: Path) -> Iterator[Row]:
    groups = _grouped(results / "kinds_of_request.csv", "kind")
    titles = {data: f"{data}, {counted(len(rows), 'cut')}" for (data, _), rows in groups.items()}
    for kind in dict.fromkeys(kind for _, kind in groups):
        yield {"Kind": kind} | {
            title: "{auto} ({Gain})".format(**_beside_baselines(rows))
            if (rows := groups.get((data, kind)))
            else ""
            for data, title in titles.items()
        }


def sasrec(results: Path) -> Iterator[Row]:
    rows = read_table(results / "sasrec.csv")
    theirs = [row for row in rows if row["epoch"]]
    best = sorted(theirs, key=lambda row: float(row["ndcg"]))[-1:]
    for row in *best, *(row for row in rows if not row["epoch"]):
        yield {
            "Model": row["model"] + f", epoch {row['epoch']} of {len(theirs)}" * (row in best),
            "Recall / NDCG": f"{float(row['recall']):.4f} / {float(row['ndcg']):.4f}",
            "Processor time": f"{row['seconds']} s",
        }


def events(results: Path) -> Iterator[Row]:
    for row in read_table(results / "events.csv"):
        yield {
            "Events": f"{row['millions']} million",
            "Time (yardsticks)": f"{row['seconds']} s ({row['yardsticks']})",
            "Peak memory": f"{float(row['gigabytes']):.1f} GB",
            "Chose": row["parts"],
        }


def faults(results: Path) -> Iterator[Row]:
    groups = _grouped(results / "faults.csv", "fault")
    for (dataset, fault), rows in groups.items():
        cells, both = {}, list(zip(rows, groups[dataset, "none"], strict=False))
        for way in "train", "update":
            changes = [float(row[way]) / float(clean[way]) - 1 for row, clean in both]
            cells[f"Through `{way}`"] = f"{mean(changes):+.1%} ({min(changes):+.1%})"
        if fault != "none":
            yield {"Data": dataset, "Fault": fault, "Cuts": len(both)} | cells


def _grouped(path: Path, column: str) -> dict[tuple[str, str], list[Row]]:
    groups = defaultdict(list)
    for row in sorted(read_table(path), key=lambda row: (row["dataset"], row["cut"])):
        groups[row["dataset"], row[column]].append(row)
    return groups


def _beside_baselines(rows: list[Row]) -> Row:
    names = [name for name in rows[0] if rows[0][name] and name not in _NOT_BASELINES]
    means = {name: mean(float(row[name]) for row in rows) for name in ("auto", *names)}
    best = max(names, key=means.__getitem__)
    gain = f"{means['auto'] / means[best] - 1:+.0%}"
    return {
        "auto": f"{means['auto']:.4f}",
        "Best baseline": f"{means[best]:.4f}, {best}",
        "Gain": gain,
    }


TABLES = tasks, carts, kinds_of_request, sasrec, events, faults
