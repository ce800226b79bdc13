"""`graphcf evaluate`"""

from __future__ import annotations

import json
import math
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from graphcf.cli.data_options import data_options, read_data
from graphcf.cli.id_inputs import request_options
from graphcf.cli.options import model_argument, threads_option

if TYPE_CHECKING:
    from graphcf.evaluation.report import Metrics


@click.command("evaluate")
@model_argument
@click.argument("test", nargs=-1, required=True)
@click.option(
    "-k",
    "ks",
    type=int,
    multiple=True,
    default=[20],
    show_default=True,
    metavar="N",
    help="The length of the lists. Repeat it for several.",
)
@click.option("--json", "as_json", is_flag=True, help="Print metrics and counts as one object.")
@request_options(["exact"])
@threads_option
@data_options
def command(
    model_path: Path,
    test: tuple[str, ...],
    ks: tuple[int, ...],
    as_json: bool,
    exact: bool,
    threads: int | None,
    reading: dict[str, Any],
) -> None:
    """Measure a model on interactions that it has not seen.

    Each user in TEST gets the list that `recommend` gives, and new users are reported apart. An
    item that the model lacks is a miss. What it has already seen is left out and counted.
    """
    from graphcf import evaluate, load
    from graphcf.core.text import format_table
    from graphcf.evaluation.evaluator import checked_cutoffs
    from graphcf.evaluation.metrics import METRICS

    cutoffs = checked_cutoffs(ks)
    model = load(model_path)
    metrics = evaluate(model, read_data(test, reading), cutoffs, exact=exact, threads=threads)
    click.echo(_account(metrics), err=True)
    new = metrics.new_users
    if as_json:
        extra = {"seen_events": metrics.seen_events, "new_users": new and _plain(new)}
        click.echo(json.dumps(_plain(metrics) | extra, indent=2))
        return
    names = [f"{name}@{k}" for name in METRICS for k in cutoffs]
    groups = {"value": metrics, "new_users": new}
    columns = {
        title: [group[name] for name in names]
        for title, group in groups.items()
        if group and group.counts.scored_users
    }
    click.echo(format_table({"metric": names} | columns))


def _plain(metrics: Metrics) -> dict[str, Any]:
    """JSON has no NaN."""
    values = {name: None if math.isnan(value) else value for name, value in metrics.items()}
    return values | asdict(metrics.counts)


def _account(metrics: Metrics) -> str:
    counts = metrics.counts
    exceptions = {
        "Counted as misses, because the model lacks the item": counts.unknown_item_pairs,
        "Left out, because they are in the training data": counts.seen_pairs,
    }
    lines = [f"Scored {counts.scored_users:,} of {counts.test_users:,} users."]
    lines += [f"{rule}: {pairs:,} pairs." for rule, pairs in exceptions.items() if pairs]
    if metrics.seen_events:
        lines.append(f"Left out, because the model has seen them: {metrics.seen_events:,} events.")
    if counts.unknown_users:
        lines.append(
            f"Scored apart, as new_users: {counts.unknown_users:,} users whom the model lacks, "
            f"with {counts.unknown_user_pairs:,} pairs."
        )
    return "\n".join(lines)
