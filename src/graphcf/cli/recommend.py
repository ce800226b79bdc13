"""`graphcf recommend`"""

from __future__ import annotations

import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from graphcf.cli.id_inputs import (
    check_text,
    history_option,
    item_filters,
    read_id_files,
    report_unknown,
)
from graphcf.cli.options import FILE, device_option, model_argument, threads_option
from graphcf.cli.output import Output, output_options
from graphcf.cli.ranks import DIFFERENT_COMMANDS, join_ranks

if TYPE_CHECKING:
    from graphcf.recommend.recommender import ListOptions


@click.command("recommend")
@model_argument
@click.option("--user", "named", multiple=True, metavar="ID", help="A user. Repeat it for several.")
@click.option("--users", type=FILE, metavar="FILE", help="Users, one id a line; - reads stdin.")
@click.option("--all", "everyone", is_flag=True, help="Every user of the model.")
@history_option
@click.option("-k", type=int, metavar="N", help="Items per user.  [default: 10]")
@item_filters
@click.option(
    "--candidates", type=FILE, metavar="FILE", help="Rank all of these items, seen or not."
)
@click.option("--seen/--no-seen", default=None, help="Whether to offer the user's own items too.")
@click.option("--popularity", default=0.0, metavar="X", help="Below 0 for less popular items.")
@click.option("--exact", is_flag=True, help="Score every item, even if the model has an index.")
@output_options
@threads_option
@device_option
def command(
    model_path: Path,
    named: tuple[str, ...],
    users: Path | None,
    everyone: bool,
    history: tuple[str, ...],
    k: int | None,
    allow: Path | None,
    deny: Path | None,
    filters: tuple[str, ...],
    candidates: Path | None,
    seen: bool | None,
    popularity: float,
    exact: bool,
    threads: int | None,
    device: str,
    **destination: Any,
) -> None:
    """List the best items for users, or for a history.

    Rows are user, item, rank, score and source, plus name with a catalogue: a table on a terminal
    and CSV otherwise. An unknown user gets the most popular items, with the source "popular".
    Under torchrun, the ranks share out the users and the first one writes.
    """
    given = bool(named) + (users is not None) + everyone
    if given > 1 or not (given or history):
        raise click.UsageError("Give exactly one of --user, --users and --all, or a --history.")
    if history and (users or everyone or len(named) > 1):
        raise click.UsageError("A --history is one user's. Give it alone, or with one --user.")
    if candidates and (allow or k is not None):
        raise click.UsageError("--candidates ranks them all, so it takes neither --allow nor -k.")
    check_text(*named, *history, *filters)

    from graphcf import load
    from graphcf.core.tensorfile import header_checksum
    from graphcf.recommend.arguments import for_candidates

    output = Output(**destination, inputs=[model_path, users, allow, deny, candidates])
    ranks, device, threads = join_ranks(device, threads)
    if ranks.count > 1 and "-" in map(str, (users, allow, deny, candidates)):
        raise click.UsageError("Each rank reads the ids for itself, so give a file in place of -.")
    model = load(model_path)
    wanted, allowed, denied = read_id_files(users, allow or candidates, deny)
    wanted = list(named) or wanted
    options: ListOptions = {
        "history": history or None,
        "filters": filters or None,
        "seen": seen,
        "popularity": popularity,
        "exact": exact,
        "threads": threads,
        "device": device,
        "ranks": ranks,
    }
    if candidates and allowed is not None:
        k, options["seen"] = for_candidates(allowed, seen)
    with warnings.catch_warnings(record=True) as notices:
        chunks = model.stream(wanted, 10 if k is None else k, allowed, denied, **options)
    if ranks.count > 1:
        files = header_checksum(model_path, "model"), wanted, allowed, denied
        flags = k, history, filters, options["seen"], popularity, exact
        ranks.require_same((files, flags), DIFFERENT_COMMANDS)
    if not ranks.is_first:
        list(chunks)
        return
    for notice in notices:
        click.echo(notice.message, err=True)
    items = model.data.items
    outcome = "The history alone decides." if history else "They get popular items."
    report_unknown(wanted, model.data.users, "users", outcome)
    report_unknown(history, items, "items in --history")
    report_unknown(allowed, items, f"items in --{'candidates' if candidates else 'allow'}")
    report_unknown(denied, items, "items in --deny")
    output.write(chunks)
