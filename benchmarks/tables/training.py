"""The tables of docs/benchmarks.md."""

import statistics
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

from benchmarks.accuracy.published import BEST_PUBLISHED, PUBLISHED, RECIPES, XSIMGCL_EPOCHS
from benchmarks.common import NDCG, RECALL, Row, read_table
from benchmarks.tables.cells import duration, title
from graphcf.models import MODELS
from graphcf.models.model import read_preset


def presets(results: Path) -> Iterator[Row]:
    study = _study(results, "presets")
    for (model, dataset), published in PUBLISHED.items():
        if runs := _matching(study, model=model, dataset=dataset):
            seconds = statistics.mean(float(row["core_seconds"]) for row in runs)
            row = {"Model": title(model), "Data": dataset, "Seeds": len(runs)}
            yield row | _beside(runs, published) | {"Core-seconds": f"{seconds:.0f}"}


def controls(results: Path) -> Iterator[Row]:
    study = _study(results, "presets") + _study(results, "controls")
    for model, dataset in PUBLISHED:
        row = {"Model": title(model), "Data": dataset}
        for name, label in ("The preset", ""), ("As MF", "mf"), ("The start alone", "start"):
            runs = _matching(study, model=model, dataset=dataset, label=label)
            row[name] = _mean(runs, RECALL) if runs else "–"
        yield row


def authors(results: Path) -> Iterator[Row]:
    files = sorted((results / "authors").glob("*.csv"))
    for name, paths in groupby(files, lambda path: path.stem.rpartition("-seed")[0]):
        (model, dataset), curves = name.split("-", 1), [*map(read_table, paths)]
        planned = XSIMGCL_EPOCHS
        if model in MODELS:
            planned = read_preset(model, f"{dataset}-authors")["epochs"]
        ends = [[row for row in curve if int(row["epoch"]) <= planned][-1] for curve in curves]
        peaks = [max(curve, key=lambda row: float(row[RECALL])) for curve in curves]
        published = RECIPES[model, dataset]
        gap = statistics.mean(float(peak[RECALL]) for peak in peaks) / published[0] - 1
        yield (
            {"Model": title(model), "Data": dataset}
            | {"On": "GPU" if ends[0].get("device") == "cuda" else "CPU", "Seeds": len(ends)}
            | {"Epochs": f"{min(int(end['epoch']) for end in ends)} of {planned}"}
            | _beside(ends, published)
            | {"Best recall on test": f"{_mean(peaks, RECALL)} ({gap:+.1%})"}
        )


def equations(results: Path) -> Iterator[Row]:
    study = _study(results, "equations")
    for dataset in BEST_PUBLISHED:
        if popular := _matching(study, model="popular", dataset=dataset):
            row = {"Data": dataset, "Popular": _mean(popular, RECALL)}
            for model in "ngcf", "lightgcn", "ultragcn":
                row[title(model)] = "not run"
                if runs := _matching(study, model=model, dataset=dataset):
                    least = min(float(run[RECALL]) for run in runs) / float(popular[0][RECALL])
                    row[title(model)] = f"{_mean(runs, RECALL)} ({least:.2f}×)"
            yield row


def untuned(results: Path) -> Iterator[Row]:
    for row in _study(results, "defaults"):
        yield {"Model": title(row["model"])} | _scores(row) | {"Core-seconds": row["core_seconds"]}


def ablation(results: Path) -> Iterator[Row]:
    return ({"Loss": row["label"]} | _scores(row) for row in _study(results, "ablation"))


def depth(results: Path) -> Iterator[Row]:
    for row in _study(results, "depth"):
        yield {"Model": title(row["model"]), "Layers": row["label"]} | _scores(row)


def commands(results: Path) -> Iterator[Row]:
    for row in read_table(results / "commands.csv"):
        seconds, released = float(row["seconds"]), float(row.get("released seconds") or "nan")

        def pair(prefix: str, row: Row = row) -> str:
            return " / ".join(f"{float(row.get(prefix + m) or 'nan'):.4f}" for m in (RECALL, NDCG))

        yield {
            "Model": title(row["model"]),
            "Time (yardsticks)": f"{duration(seconds)} ({seconds / float(row['yardstick']):.1f})",
            "Of 0.2.0's time": f"{seconds / released:.2f}",
            "Peak memory": f"{float(row['megabytes']):.0f} MB",
            "Mean": pair(""),
            "Worst seed": pair("lowest "),
            "0.2.0": pair("released "),
        }


def same_work(results: Path) -> Iterator[Row]:
    for row in read_table(results / "same_work.csv"):
        yield _work(row) | _times(row) | _ratio(row)


def gpu(results: Path) -> Iterator[Row]:
    for row in read_table(results / "gpu.csv"):
        ratio = float(row["peer seconds"]) / float(row["seconds"])
        yield _work(row) | _times(row) | {"Ratio": f"**{ratio:.1f}×**"}


def gpu_fits(results: Path) -> Iterator[Row]:
    for row in read_table(results / "gpu_fits.csv"):
        yield {"Model": title(row["model"]), "Fit": duration(float(row["seconds"]))} | _scores(row)


def against_als(results: Path) -> Iterator[Row]:
    for row in read_table(results / "against_als.csv"):
        ours, theirs = (f"{float(row[key]):.4f}" for key in (RECALL, f"peer {RECALL}"))
        yield (
            {
                "Model": title(row["model"]),
                "Preset": f"`{row['preset']}`",
                "Our Recall@20": ours,
                "ALS's Recall@20": theirs,
            }
            | _times(row)
            | _ratio(row)
        )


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


TABLES = (
    *(presets, controls, authors, equations, untuned, ablation, depth),
    *(commands, same_work, gpu, gpu_fits, against_als, kernels),
)


def _study(results: Path, name: str) -> list[Row]:
    return _matching(read_table(results / "accuracy.csv"), study=name)


def _matching(rows: list[Row], **wanted: str) -> list[Row]:
    return [row for row in rows if wanted.items() <= row.items()]


def _mean(runs: list[Row], metric: str) -> str:
    values = [float(run[metric]) for run in runs]
    spread = f" ± {statistics.stdev(values):.4f}" if len(values) > 1 else ""
    return f"{statistics.mean(values):.4f}{spread}"


def _scores(row: Row) -> Row:
    return {"Recall@20": f"{float(row[RECALL]):.4f}", "NDCG@20": f"{float(row[NDCG]):.4f}"}


def _beside(runs: list[Row], published: tuple[float, float]) -> Row:
    cells, gaps = {}, []
    for name, metric, theirs in zip(
        ("Recall@20", "NDCG@20"), (RECALL, NDCG), published, strict=True
    ):
        cells[name] = _mean(runs, metric)
        gaps.append(f"{statistics.mean(float(run[metric]) for run in runs) / theirs - 1:+.1%}")
    return cells | {"Published": "{:.4f} / {:.4f}".format(*published), "Gap": " / ".join(gaps)}


def _work(row: Row) -> Row:
    model, _, rest = row["work"].partition(" ")
    work = f"{title(model)} {rest}" if model in MODELS else row["work"].capitalize()
    return {"Work": work, "Peer": row["peer"]}


def _times(row: Row) -> Row:
    return {"Ours": duration(float(row["seconds"])), "Theirs": duration(float(row["peer seconds"]))}


def _ratio(row: Row) -> Row:
    ratio, lowest, highest = (float(row[key]) for key in ("ratio", "lowest", "highest"))
    return {"Ratio (range)": f"**{ratio:.1f}×** ({lowest:.1f} to {highest:.1f})"}
