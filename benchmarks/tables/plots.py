"""The two plots of docs/benchmarks.md."""

from itertools import groupby
from pathlib import Path

from matplotlib.figure import Figure

from benchmarks.accuracy.published import PUBLISHED, RECIPES
from benchmarks.common import RECALL, read_table
from benchmarks.tables.cells import title
from graphcf.models import MODELS


def draw(results: Path, images: Path) -> None:
    images.mkdir(exist_ok=True)
    for name, figure in ("recall-time", _against_time(results)), ("authors", _authors(results)):
        if figure is not None:
            figure.savefig(images / f"{name}.png", dpi=110)


def _against_time(results: Path) -> Figure | None:
    if not (rows := read_table(results / "curves.csv")):
        return None
    figure = Figure((8, 4.6), layout="constrained")
    axes = figure.subplots()
    for series, points in groupby(rows, lambda row: row["series"]):
        seconds, recalls = zip(
            *((float(p["seconds"]), float(p[RECALL])) for p in points), strict=True
        )
        ours = series in MODELS
        label = f"graphcf {MODELS[series].__name__}" if ours else series
        axes.plot(seconds, recalls, "o-" if ours else "s--", markersize=4, label=label)
    published = PUBLISHED["lightgcn", "gowalla"][0]
    axes.axhline(published, color="grey", linestyle=":", label="LightGCN as published")
    axes.set(xscale="log", xlabel="seconds of training", ylabel="Recall@20", title="Gowalla")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.grid(alpha=0.3)
    figure.legend(loc="outside right center", frameon=False)
    return figure


def _authors(results: Path) -> Figure | None:
    runs = {
        key: paths
        for key in RECIPES
        if (paths := sorted((results / "authors").glob("{}-{}-seed*.csv".format(*key))))
    }
    if not runs:
        return None
    figure = Figure((3 * len(runs), 3.2), layout="constrained")
    for axes, (key, paths) in zip(
        figure.subplots(1, len(runs), squeeze=False)[0], runs.items(), strict=True
    ):
        for curve in map(read_table, paths):
            axes.plot([int(row["epoch"]) for row in curve], [float(row[RECALL]) for row in curve])
        axes.axhline(RECIPES[key][0], color="grey", linestyle=":")
        axes.set(xlabel="epoch", title=f"{title(key[0])}, {key[1]}")
        axes.grid(alpha=0.3)
    figure.supylabel("Recall@20")
    return figure
