"""The tables of docs/benchmarks.md."""

import statistics
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

from benchmarks.accuracy.published import PUBLISHED
from benchmarks.common import NDCG, RECALL, Row, read_table
from benchmarks.tables.cells import duration, title
from graphcf.models import MODELS
from graphcf.models.model import read_preset


def presets(results: Path) -> Iterator[Row]:
    study = _study(results, "presets")
    for (model, dataset), published in PUBLISHED.items():
        if runs := [row for row in study if (row["model"], row["dataset"]) == (model, dataset)]:
            seconds = statistics.mean(float(row["core_seconds"]) for row in runs)
            row = {"Model": title(model), "Data": dataset, "Seeds": len(runs)}
            yield row | _beside(runs, published) | {"Core-seconds": f"{seconds:.0f}"}


def authors(results: Path) -> Iterator[Row]:
    files = sorted((results / "authors").glob("*.csv"))
    for name, paths in groupby(files, lambda path: path.stem.rpartition("-seed")[0]):
        model, dataset = name.split("-", 1)
        ends = [read_table(path)[-1] for path in paths]
        planned = read_preset(model, f"{dataset}-authors")["epochs"]
        epochs = f"{min(int(end['epoch']) for end in ends)} of {planned}"
        row = {"Model": title(model), "Data": dataset, "Epochs": epochs, "Seeds": len(ends)}
        yield row | _beside(ends, PUBLISHED[model, dataset])


def untuned(results: Path) -> Iterator[Row]:
    for study, recipe in ("defaults", "no preset"), ("equations", "`equations`"):
        for row in _study(results, study):
            named = {"Model": title(row["model"]), "Recipe": recipe}
            yield named | _scores(row) | {"Core-seconds": row["core_seconds"]}


def ablation(results: Path) -> Iterator[Row]:
    return ({"Loss": row["label"]} | _scores(row) for row in _study(results, "ablation"))


def depth(results: Path) -> Iterator[Row]:
    for row in _study(results, "depth"):
        yield {"Model": title(row["model"]), "Layers": row["label"]} | _scores(row)


def commands(results: Path) -> Iterator[Row]:
    for row in read_table(results / "commands.csv"):
        seconds, yardstick = float(row["seconds"]), float(row["yardstick"])
        yield {
            "Model": title(row["model"]),
            "Whole command": duration(seconds),
            "Yardstick": duration(yardstick),
            "Yardsticks": f"{seconds / yardstick:.1f}",
            "Peak memory": f"{float(row['megabytes']):.0f} MB",
        } | _scores(row)


def same_work(results: Path) -> Iterator[Row]:
    for row in read_table(results / "same_work.csv"):
        model, _, rest = row["work"].partition(" ")
        work = f"{title(model)} {rest}" if model in MODELS else row["work"].capitalize()
        yield {"Work": work, "Peer": row["peer"]} | _ratio(row)


def against_als(results: Path) -> Iterator[Row]:
    for row in read_table(results / "against_als.csv"):
        ours, theirs = (f"{float(row[key]):.4f}" for key in (RECALL, f"peer {RECALL}"))
        yield {"Our Recall@20": ours, "ALS's Recall@20": theirs} | _ratio(row)


def kernels(results: Path) -> Iterator[Row]:
    for row in read_table(results / "kernels.csv"):
        rate, limit = float(row["rate"]), float(row["limit"])
        yield {
            "Kernel": row["kernel"],
            "Time": duration(float(row["seconds"])),
            "Rate": f"{rate:.0f} {row['unit']}",
            "Limit": f"{limit:.0f} ({row['limit_name']})",
            "Of the limit": f"{rate / limit:.0%}",
        }


TABLES = presets, authors, untuned, ablation, depth, commands, same_work, against_als, kernels


def _study(results: Path, name: str) -> list[Row]:
    return [row for row in read_table(results / "accuracy.csv") if row["study"] == name]


def _scores(row: Row) -> Row:
    return {"Recall@20": f"{float(row[RECALL]):.4f}", "NDCG@20": f"{float(row[NDCG]):.4f}"}


def _beside(runs: list[Row], published: tuple[float, float]) -> Row:
    cells, gaps = {}, []
    for name, metric, theirs in zip(
        ("Recall@20", "NDCG@20"), (RECALL, NDCG), published, strict=True
    ):
        values = [float(run[metric]) for run in runs]
        spread = f" ± {statistics.stdev(values):.4f}" if len(values) > 1 else ""
        cells[name] = f"{statistics.mean(values):.4f}{spread}"
        gaps.append(f"{statistics.mean(values) / theirs - 1:+.1%}")
    return cells | {"Published": "{:.4f} / {:.4f}".format(*published), "Gap": " / ".join(gaps)}


def _ratio(row: Row) -> Row:
    ratio, lowest, highest = (float(row[key]) for key in ("ratio", "lowest", "highest"))
    return {
        "Ours": duration(float(row["seconds"])),
        "Theirs": duration(float(row["peer seconds"])),
        "Ratio (range)": f"**{ratio:.1f}×** ({lowest:.1f} to {highest:.1f})",
    }
