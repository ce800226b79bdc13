"""`graphcf evaluate`"""

from __future__ import annotations

import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from graphcf.cli.data_options import data_options, read_data
from graphcf.cli.options import model_argument, threads_option

if TYPE_CHECKING:
    from graphcf.evaluation.evaluator import PairCounts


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
@threads_option
@data_options
def command(
    model_path: Path,
    test: tuple[str, ...],
    ks: tuple[int, ...],
    as_json: bool,
    threads: int | None,
    reading: dict[str, Any],
) -> None:
    """Measure a model on interactions that it has not seen.

    Every unseen item is ranked for each user in TEST. An item that the model lacks is a miss.
    Unknown users, and pairs that were in the training data, are left out and counted.
    """
    from graphcf import evaluate, load
    from graphcf.core.text import format_table
    from graphcf.evaluation.evaluator import checked_cutoffs
    from graphcf.evaluation.metrics import METRICS

    cutoffs = checked_cutoffs(ks)
    model = load(model_path)
    metrics = evaluate(model, read_data(test, reading), cutoffs, threads=threads)
    click.echo(_account(metrics.counts), err=True)
    if as_json:
        click.echo(json.dumps(metrics | asdict(metrics.counts), indent=2))
    else:
        names = [f"{name}@{k}" for name in METRICS for k in cutoffs]
        click.echo(format_table({"metric": names, "value": [metrics[name] for name in names]}))


def _account(counts: PairCounts) -> str:
    exceptions = {
        "Counted as misses, because the model lacks the item": counts.unknown_item_pairs,
        "Left out, because they are in the training data": counts.seen_pairs,
        "Left out, because the model lacks the user": counts.unknown_user_pairs,
    }
    lines = [f"{rule}: {pairs:,} pairs." for rule, pairs in exceptions.items() if pairs]
    return "\n".join([f"Scored {counts.scored_users:,} of {counts.test_users:,} users.", *lines])
