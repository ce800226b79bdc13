"""A comparison as one HTML page, with no script and nothing to fetch."""

from itertools import groupby
from typing import Any, NamedTuple

import jinja2
import numpy as np

import graphcf
from graphcf.selection.charts import Chart
from graphcf.selection.comparison import Comparison, Result, p_text
from graphcf.training.loop import METRIC

_PANEL = 340, 210
_WIDE = 1000, 340
_SHORTEST_SECONDS = 0.01
_MOST_ITEMS = 10

Points = list[tuple[float, float]]


class Panel(NamedTuple):
    title: str
    chart: Chart
    lines: list[tuple[str, Points]]
    """The line to emphasize comes last."""

    @property
    def validated(self) -> bool:
        return METRIC in self.chart.y.title


class Item(NamedTuple):
    id: Any
    name: str
    hit: bool
    seen: bool


class Example(NamedTuple):
    user: Any
    columns: list[tuple[str, list[Item]]]


def render(comparison: Comparison, title: str) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"p": p_text, "count": "{:,}".format, "fixed": "{:.4f}".format}
    results, yardstick = comparison.results, comparison.yardstick
    leading = [result.measures.metrics[yardstick.metric] for result in results]
    seconds = [max(result.seconds, _SHORTEST_SECONDS) for result in results]
    heights = [0, *(each.high for each in leading)]
    timing = Chart.around(_WIDE, ("seconds to fit", seconds), (yardstick.metric, heights), True)
    points = [(r.label, taken, r.score) for r, taken in zip(results, seconds, strict=True)]
    return environment.get_template("report.html").render(
        comparison=comparison,
        title=title,
        version=graphcf.__version__,
        timing=timing,
        timing_labels=timing.labels(points),
        panels=[panel for result in results for panel in _panels(result)],
        examples=[_example(comparison, user) for user in yardstick.example_users],
    )


def _panels(result: Result) -> list[Panel]:
    """One panel for all the trials on validation, and one for the loss of each final run."""
    runs = [(run, list(rows)) for run, rows in groupby(result.curve, lambda row: row["run"])]
    trials = [(run, _points(rows, METRIC)) for run, rows in runs if METRIC in rows[0]]
    trials.sort(key=lambda trial: max(score for _, score in trial[1]))
    panels = [_panel(f"{result.label}: trials", f"validation {METRIC}", trials)] if trials else []
    # A blend may keep none of the learned models that it tried.
    for run, rows in [each for each in runs if each[0].startswith("training")] or runs[-1:]:
        panels.append(_panel(f"{result.label}: {run}", "loss", [(run, _points(rows, "loss"))]))
    return panels


def _points(rows: list[dict[str, Any]], column: str) -> Points:
    return [(row["epoch"], row[column]) for row in rows]


def _panel(title: str, measure: str, lines: list[tuple[str, Points]]) -> Panel:
    epochs, values = zip(*(point for _, points in lines for point in points), strict=True)
    return Panel(title, Chart.around(_PANEL, ("epoch", [0, *epochs]), (measure, values)), lines)


def _example(comparison: Comparison, user: int) -> Example:
    train, evaluator = comparison.train, comparison.yardstick.evaluator
    own = train.pairs.take(np.array([user]))
    history = own.indices if own.times is None else own.indices[np.argsort(-own.times)]
    users, items = evaluator.truth()
    wanted = items[users == user]

    def listed(indices: Any, marked: bool = False) -> list[Item]:
        some = np.asarray(indices, np.int32)[:_MOST_ITEMS]
        names = train.catalog.names(some) if train.catalog else [""] * len(some)
        hits, seen = ((np.isin(some, among) & marked).tolist() for among in (wanted, history))
        return list(map(Item, train.items.decode(some), names, hits, seen))

    def heading(text: str, shown: int, total: int) -> str:
        shown = min(shown, _MOST_ITEMS)
        return text if shown == total else f"{text} ({shown} of {total:,})"

    shown = [each for each in (comparison.best_model, comparison.best_baseline) if each]
    columns = [
        (heading("Had before", len(history), len(history)), listed(history)),
        *((result.label, listed(result.measures.examples[user], True)) for result in shown),
        (heading("Test items", len(wanted), evaluator.n_relevant[user]), listed(wanted)),
    ]
    return Example(train.users.decode([user])[0], columns)
