"""`graphcf recommend`"""

import warnings
from pathlib import Path
from typing import Any

import click

from graphcf.cli.id_inputs import (
    FILE_OPTIONS,
    check_text,
    history_option,
    read_id_files,
    report_unknown,
    request_options,
)
from graphcf.cli.options import FILE, device_option, model_argument, threads_option
from graphcf.cli.output import Output, output_options
from graphcf.cli.ranks import DIFFERENT_COMMANDS, join_ranks
from graphcf.recommend.request import OPTIONS, Request


@click.command("recommend")
@model_argument
@click.option("--user", "named", multiple=True, metavar="ID", help="A user. Repeat it for several.")
@click.option("--users", type=FILE, metavar="FILE", help="Users, one id a line; - reads stdin.")
@click.option("--all", "everyone", is_flag=True, help="Every user of the model.")
@history_option
@request_options(OPTIONS)
@output_options
@threads_option
@device_option
def command(
    model_path: Path,
    named: tuple[str, ...],
    users: Path | None,
    everyone: bool,
    history: tuple[str, ...],
    threads: int | None,
    device: str,
    **destination: Any,
) -> None:
    """List the best items for users, or for a history.

    Rows are user, item, rank, score and source, plus name with a catalogue: a table on a terminal
    and CSV otherwise. An unknown user gets what is popular now, with the source "popular".
    Under torchrun, the ranks share out the users and the first one writes.
    """
    options = {name: destination.pop(name) for name in OPTIONS}
    given = bool(named) + (users is not None) + everyone
    if given > 1 or not (given or history):
        raise click.UsageError("Give exactly one of --user, --users and --all, or a --history.")
    if history and (users or everyone or len(named) > 1):
        raise click.UsageError("A --history is one user's. Give it alone, or with one --user.")
    if options["candidates"] and (options["allow"] or options["k"] is not None):
        raise click.UsageError("--candidates ranks them all, so it takes neither --allow nor -k.")
    check_text(*named, *history, *options["filters"])

    from graphcf import load
    from graphcf.core.tensorfile import header_checksum

    files = [users, *(options[name] for name in FILE_OPTIONS)]
    output = Output(**destination, inputs=[model_path, *files])
    ranks, device, threads = join_ranks(device, threads)
    if ranks.count > 1 and "-" in map(str, files):
        raise click.UsageError("Each rank reads the ids for itself, so give a file in place of -.")
    model = load(model_path)
    wanted, *lists = read_id_files(*files)
    wanted, options = list(named) or wanted, options | dict(zip(FILE_OPTIONS, lists, strict=True))
    request = Request(wanted, history=history or None, threads=threads, device=device, **options)
    with warnings.catch_warnings(record=True) as notices:
        chunks = model.chunks(request, ranks)
    if ranks.count > 1:
        asked = header_checksum(model_path, "model"), wanted, history, options
        ranks.require_same(asked, DIFFERENT_COMMANDS)
    if not ranks.is_first:
        list(chunks)
        return
    for notice in notices:
        click.echo(notice.message, err=True)
    outcome = "The history alone decides." if history else "They get popular items."
    report_unknown(wanted, model.data.all_users, "users", outcome)
    report_unknown(history, model.data.items, "items in --history")
    for name in FILE_OPTIONS:
        report_unknown(options[name], model.data.items, f"items in --{name}")
    output.write(chunks)
