"""Comparisons as one HTML page, with no script and nothing to fetch."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from typing import TYPE_CHECKING, Any, NamedTuple

import jinja2
import numpy as np

import graphcf
from graphcf.data.events import format_time
from graphcf.selection import tables, verdict
from graphcf.selection.measuring import EXAMPLE_LENGTH, Result, metric_of
from graphcf.selection.segments import ACTIVITY, REPETITION
from graphcf.selection.statistics import Estimate, estimate
from graphcf.training.loop import METRIC

if TYPE_CHECKING:
    from graphcf.selection.results import Comparison

_WIDTH, _HEIGHT = 340, 210  # of a chart, in SVG's units
_LEFT, _RIGHT, _TOP, _BOTTOM = 66, 18, 14, 42
_SHORTEST_SECONDS = 0.01

Points = list[tuple[float, float]]


class Bars(NamedTuple):
    """A table with a row for each entrant, in which every bar has one scale."""

    metric: str
    columns: list[tuple[str, str]]
    """Each one's name, and what it covers."""
    rows: list[tuple[Result, list[Estimate | None]]]

    @property
    def top(self) -> float:
        return max(each.high for _, cells in self.rows for each in cells if each)


class Axis(NamedTuple):
    title: str
    ticks: list[float]
    start: float
    end: float

    def at(self, value: float) -> float:
        low, high = self.ticks[0], self.ticks[-1]
        return round(self.start + (self.end - self.start) * (value - low) / (high - low), 1)


class Chart(NamedTuple):
    title: str
    x: Axis
    y: Axis
    lines: list[tuple[str, Points]]
    """The best first."""

    def path(self, points: Points) -> str:
        return " ".join(f"{self.x.at(x)},{self.y.at(y)}" for x, y in points)


class Item(NamedTuple):
    id: Any
    name: str
    hit: bool
    seen: bool


class Example(NamedTuple):
    user: Any
    group: str
    columns: list[tuple[str, list[Item]]]


def render(comparisons: Mapping[str, Comparison], title: str) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"count": "{:,}".format, "fixed": "{:.4f}".format}
    environment.filters |= {"p": verdict.p_text, "finding": verdict.finding, "decades": _decades}
    parts = verdict.summary, tables.grid, breakdown, by_fold, charts, examples
    environment.globals |= {"width": _WIDTH, "height": _HEIGHT}
    return environment.get_template("report.html").render(
        {part.__name__: part for part in parts},
        comparisons=comparisons,
        title=title,
        version=graphcf.__version__,
    )


def breakdown(comparison: Comparison, name: str) -> Bars:
    sizes, groups = comparison.best_baseline.samples, comparison.last_fold.groups
    names = {group.label: group.name for group in groups.get(name, ())}
    labels = [
        label for label in names or comparison.best_baseline.section(name) if (name, label) in sizes
    ]
    columns = []
    for label in labels:
        users = f"{sum(len(each.users) for each in sizes[name, label].values()):,}"
        about = f"{label}; {users} users" if name == ACTIVITY else f"taken by {users} users"
        about = about if name in (ACTIVITY, REPETITION) else f"{label} in training; {about}"
        columns.append((names.get(label, label), about))
    rows = [(r, [r.estimates.get((name, label)) for label in labels]) for r in comparison.results]
    return Bars(metric_of(name, comparison.last_fold.k), columns, rows)


def by_fold(comparison: Comparison) -> Bars:
    periods = zip(comparison.split.cuts, comparison.fold_counts, strict=True)
    columns = [
        (f"From {format_time(c or 0)[:10]}", f"{n.scored_users:,} users") for c, n in periods
    ]
    rows: Any = [
        (result, [estimate({0: scores}) for scores in result.samples[comparison.key].values()])
        for result in comparison.results
    ]
    return Bars(comparison.metric, columns, rows)


def _decades(seconds: float) -> float:
    """The length of a bar on a scale of powers of ten."""
    return math.log10(max(seconds / _SHORTEST_SECONDS, 1)) + 0.05


def charts(comparison: Comparison) -> Iterator[Chart]:
    """One for a model's trials on validation, and one for the loss of each run that it kept."""
    for result in comparison.results:
        runs = [(run, list(rows)) for run, rows in groupby(result.curve, lambda row: row["run"])]
        trials = [(run, _points(rows, METRIC)) for run, rows in runs if METRIC in rows[0]]
        trials.sort(key=lambda trial: -max(score for _, score in trial[1]))
        if trials:
            yield _chart(f"{result.label}: trials", f"validation {METRIC}", trials)
        for run, rows in runs:
            if run.startswith("training"):
                yield _chart(f"{result.label}: {run}", "loss", [(run, _points(rows, "loss"))])


def _points(rows: list[dict[str, Any]], column: str) -> Points:
    return [(row["epoch"], row[column]) for row in rows]


def _chart(title: str, measure: str, lines: list[tuple[str, Points]]) -> Chart:
    epochs, values = zip(*(point for _, points in lines for point in points), strict=True)
    x = Axis("epoch", round_ticks([0, *epochs]), _LEFT, _WIDTH - _RIGHT)
    return Chart(title, x, Axis(measure, round_ticks(values), _HEIGHT - _BOTTOM, _TOP), lines)


def round_ticks(values: Sequence[float]) -> list[float]:
    """Three to six round numbers that span the values."""
    low, high = min(values), max(values)
    if math.isclose(low, high, rel_tol=1e-4):
        high = low + (abs(low) or 1)
    unit = 10.0 ** math.floor(math.log10((high - low) / 4))
    step = next(unit * size for size in (1, 2, 5, 10, 20) if unit * size * 4 >= high - low)
    return [step * n for n in range(math.floor(low / step), math.ceil(high / step) + 1)]


def examples(comparison: Comparison) -> Iterator[Example]:
    fold = comparison.last_fold
    names = {group.label: group.name for group in fold.groups[ACTIVITY]}
    for label, user in fold.example_users.items():
        (user_id,) = fold.train.users.decode([user])
        yield Example(user_id, names[label].lower(), _columns(comparison, user))


def _columns(comparison: Comparison, user: int) -> list[tuple[str, list[Item]]]:
    train, evaluator = comparison.last_fold.train, comparison.last_fold.evaluator
    own = train.pairs.take(np.array([user]))
    history = (own.indices if own.times is None else own.indices[np.argsort(-own.times)]).tolist()
    users, items = evaluator.truth(with_new_items=True)
    wanted = items[users == user].tolist()
    shown = {r.label: r.examples[user] for r in (comparison.best_model, comparison.reference) if r}
    hits = list(dict.fromkeys(item for top in shown.values() for item in top if item in wanted))

    def item_of(number: int, marked: bool) -> Item:
        one = evaluator.item_id(number)
        half = train if number < len(train.all_items) else comparison.last_fold.test
        place = half.all_items.index(one)
        name = half.catalog.names([place])[0] if half.catalog and place >= 0 else ""
        marks = (marked and number in among for among in (hits, history))
        return Item(one, name, *marks)

    def column(title: str, numbers: list[int], most: int, marked: bool) -> tuple[str, list[Item]]:
        part = f" ({most} of {len(numbers):,})" * (len(numbers) > most)
        return title + part, [item_of(number, marked) for number in numbers[:most]]

    taken = hits + [item for item in wanted if item not in hits]
    return [
        column("Had before", history, EXAMPLE_LENGTH, False),
        *(column(label, top, EXAMPLE_LENGTH, True) for label, top in shown.items()),
        column("Took in the test", taken, max(EXAMPLE_LENGTH, len(hits)), True),
    ]
