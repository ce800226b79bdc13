"""Tables of docs/results.md: large graphs, several processes and the replay."""

import statistics
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

from benchmarks.common import RECALL, Row, read_table
from benchmarks.tables.cells import duration, title

_STAGES = {"Read": "read", "A pass": "pass", "Save": "save"}


def largest(results: Path) -> Iterator[Row]:
    for model, (*_, row) in _by_model(results / "growth.csv", "edges"):
        seconds = sum(float(row[f"{stage} seconds"]) for stage in ("read", "fit", "save"))
        ours, start, popular = (float(row[f"{of}recall"]) for of in ("", "start ", "popular "))
        yield {
            "Model": model,
            "Edges": _millions(row),
            "Passes": f"{float(row['passes']):g}",
            "Time (yardsticks)": f"{seconds:.0f} s ({seconds / float(row['yardstick']):.0f})",
            "Peak": f"{float(row['save gigabytes']):.1f} GB",
            "Estimate": f"{float(row['estimate gigabytes']):.1f} GB",
            "Recall@20": f"{ours:.4f}",
            "Its start": f"{start:.4f} ({ours / start:.1f}×)",
            "Popularity": f"{popular:.4f} ({ours / popular:.1f}×)",
        }


def growth(results: Path) -> Iterator[Row]:
    for model, (small, *_, large) in _by_model(results / "growth.csv", "edges"):
        times = {
            name: [float(row[f"{stage} seconds"]) for row in (small, large)]
            for name, stage in _STAGES.items()
        }
        times["All three"] = [sum(each) for each in zip(*times.values(), strict=True)]
        few, many = (float(row["save gigabytes"]) for row in (small, large))
        yield (
            {"Model": model, "Edges": f"{_millions(small)} to {_millions(large)}"}
            | {name: f"{duration(b)}, {b / a:.1f}×" for name, (a, b) in times.items()}
            | {"Peak": f"{many:.1f} GB, {many / few:.1f}×"}
        )


def ranks(results: Path) -> Iterator[Row]:
    presets = [row for row in read_table(results / "accuracy.csv") if row["study"] == "presets"]
    sharded = {row["model"]: float(row[RECALL]) for row in read_table(results / "two_ranks.csv")}
    for model, rows in _by_model(results / "ranks.csv", "ranks"):
        name = rows[0]["model"]
        own = (run for run in presets if (run["model"], run["dataset"]) == (name, "gowalla"))
        gap = sharded[name] / statistics.mean(float(run[RECALL]) for run in own) - 1
        peaks = {f"Peak on {row['ranks']}": f"{float(row['largest']):.2f} GB" for row in rows}
        yield {"Model": model} | peaks | {"Recall@20 on 2": f"{sharded[name]:.4f} ({gap:+.1%})"}


def replay(results: Path) -> Iterator[Row]:
    for row in read_table(results / "replay.csv"):
        days = read_table(results / f"replay-{row['lists'].replace(' ', '-')}.csv")
        stale, updated, afresh = (
            float(row[f"{n} ndcg@10"]) for n in ("stale", "updated", "afresh")
        )
        middle, last = days[len(days) // 2], days[-1]
        yield {
            "Lists": row["lists"],
            "Failed requests": f"{row['failed']} of {int(row['requests']):,}",
            "File, MB": " → ".join(
                f"{float(day['file MB']):.0f}" for day in (days[0], middle, last)
            ),
            "Server, MB": " → ".join(day["server MB"] for day in (days[0], middle, last)),
            "Restarted, MB": row["restarted server MB"],
            "NDCG@10: not updated": f"{stale:.4f}",
            "Updated": f"{updated:.4f} ({updated / afresh:.1%})",
            "Trained afresh": f"{afresh:.4f}",
        }


TABLES = largest, growth, ranks, replay


def _by_model(path: Path, order: str) -> Iterator[tuple[str, list[Row]]]:
    rows = sorted(read_table(path), key=lambda row: (row["model"], int(row[order])))
    return ((title(model), list(own)) for model, own in groupby(rows, lambda row: row["model"]))


def _millions(row: Row) -> str:
    return f"{int(row['edges']) // 1_000_000} million"
