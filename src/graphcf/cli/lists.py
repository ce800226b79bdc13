"""The commands that ask a model for lists: `recommend`, `similar`, `audience` and `explain`."""

import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from graphcf.cli.id_inputs import (
    FILE_OPTIONS,
    cart_option,
    check_text,
    history_option,
    read_id_files,
    report_unknown,
    request_options,
)
from graphcf.cli.options import (
    DIFFERENT_COMMANDS,
    FILE,
    device_option,
    join_processes,
    model_argument,
    threads_option,
)
from graphcf.cli.output import Output, output_options
from graphcf.recommend.request import ITEM_OPTIONS, OPTIONS, Request

if TYPE_CHECKING:
    from graphcf import Recommender


@click.command("recommend")
@model_argument
@click.option("--user", "named", multiple=True, metavar="ID", help="A user. Repeat it for several.")
@click.option("--users", type=FILE, metavar="FILE", help="Users, one id a line; - reads stdin.")
@click.option("--all", "everyone", is_flag=True, help="Every user of the model.")
@history_option
@cart_option
@request_options(OPTIONS)
@output_options
@threads_option
@device_option
def recommend_command(
    model_path: Path,
    named: tuple[str, ...],
    users: Path | None,
    everyone: bool,
    history: list[Any],
    cart: tuple[str, ...],
    threads: int | None,
    device: str,
    **destination: Any,
) -> None:
    """List the best items for users, a history or a cart.

    Rows are user, item, rank, score and source, plus name with a catalogue: a table on a terminal
    and CSV otherwise. An unknown user gets what is popular now, with the source "popular".
    Under torchrun, the processes share out the users and the first one writes.
    """
    options = {name: destination.pop(name) for name in OPTIONS}
    given = bool(named) + (users is not None) + everyone
    if given > 1 or not (given or history or cart):
        raise click.UsageError(
            "Give exactly one of --user, --users and --all, or a --history or --cart."
        )
    if (history or cart) and (users or everyone or len(named) > 1):
        raise click.UsageError(
            "A --history or --cart is one user's. Give it alone, or with one --user."
        )
    if options["candidates"] and (options["allow"] or options["k"] is not None):
        raise click.UsageError("--candidates ranks them all, so it takes neither --allow nor -k.")
    check_text(*named, *cart, *options["filters"], *options["max_per"], *options["boost"])

    from graphcf import load
    from graphcf.core.tensorfile import header_checksum

    files = [users, *(options[name] for name in FILE_OPTIONS)]
    output = Output(**destination, inputs=[model_path, *files])
    processes, device, threads = join_processes(device, threads)
    if processes.count > 1 and "-" in map(str, files):
        raise click.UsageError(
            "Each process reads the ids for itself, so give a file in place of -."
        )
    model = load(model_path)
    wanted, *lists = read_id_files(*files)
    wanted, options = list(named) or wanted, options | dict(zip(FILE_OPTIONS, lists, strict=True))
    request = Request(
        wanted,
        history=history or None,
        cart=cart or None,
        threads=threads,
        device=device,
        **options,
    )
    with warnings.catch_warnings(record=True) as notices:
        chunks = model.chunks(request, processes)
    if processes.count > 1:
        asked = header_checksum(model_path, "model"), wanted, history, cart, options
        processes.require_same(asked, DIFFERENT_COMMANDS)
    if not processes.is_first:
        list(chunks)
        return
    for notice in notices:
        click.echo(notice.message, err=True)
    outcome = "The history alone decides." if history or cart else "They get popular items."
    report_unknown(wanted, model.data.all_users, "users", outcome)
    report_unknown(history, model.data.items, "items in --history")
    report_unknown(cart, model.data.items, "items in --cart")
    for name in FILE_OPTIONS:
        report_unknown(options[name], model.data.items, f"items in --{name}")
    _report_idle_boosts(model, request.boost)
    output.write(chunks)


@click.command("similar")
@model_argument
@click.argument("item", required=False)
@click.option("--user", metavar="ID", help="List the users who are like this one instead.")
@click.option("-k", type=int, default=10, show_default=True, metavar="N", help="How many.")
@request_options(ITEM_OPTIONS)
@output_options
def similar_command(
    model_path: Path,
    item: str | None,
    user: str | None,
    k: int,
    allow: Path | None,
    deny: Path | None,
    filters: tuple[str, ...],
    max_per: tuple[str, ...],
    boost: tuple[str, ...],
    **destination: Any,
) -> None:
    """List the items most like ITEM, or the users most like one.

    Rows are id, rank and score, from -1 to 1, plus name for items with a catalogue.
    """
    if (item is None) == (user is None):
        raise click.UsageError("Give either an ITEM or a --user.")
    if user is not None and (allow or deny or filters or max_per or boost):
        raise click.UsageError(
            "--allow, --deny, --filter, --max-per and --boost pick items, so --user takes none."
        )
    check_text(item, user, *filters, *max_per, *boost)

    from graphcf import load

    output = Output(**destination, inputs=[model_path, allow, deny])
    model = load(model_path)
    if user is not None:
        output.write([model.similar_users(user, k)])
    else:
        allowed, denied = read_id_files(allow, deny)
        rules = {"filters": filters, "max_per": max_per, "boost": boost}
        rows = model.similar_items(item, k, allowed, denied, **rules)
        _report_idle_boosts(model, Request(boost=boost).boost)
        output.write([rows])


def _report_idle_boosts(model: "Recommender", boosts: dict[str, float] | None) -> None:
    """Unlike a misspelt filter, a misspelt boost would not show in the list."""
    for rule, amount in (boosts or {}).items():
        if amount and not model.pipeline.eligibility.rules(Request(boost={rule: amount})).boosts:
            click.echo(f"No item meets {rule!r:.60}, so its boost does nothing.", err=True)


@click.command("audience")
@model_argument
@click.argument("item")
@click.option("-k", type=int, default=10, show_default=True, metavar="N", help="How many users.")
@click.option(
    "--seen/--no-seen",
    default=None,
    help="Whether to include the users who have the item. By default, if repeats are common.",
)
@output_options
def audience_command(
    model_path: Path, item: str, k: int, seen: bool | None, **destination: Any
) -> None:
    """List the users who are most likely to want ITEM, which may be a new one.

    Rows are user, rank and score, where the average user has 1.
    """
    check_text(item)

    from graphcf import load

    output = Output(**destination, inputs=[model_path])
    rows = load(model_path).audience(item, k, seen=seen)
    rows.columns = {"user": rows.columns.pop("id"), **rows.columns}
    output.write([rows])


@click.command("explain")
@model_argument
@click.option("--user", metavar="ID", help="The user who got the recommendation.")
@history_option
@cart_option
@click.option("--item", metavar="ID", required=True, help="The item to explain.")
@click.option("-k", type=int, default=5, show_default=True, metavar="N", help="How many reasons.")
@output_options
def explain_command(
    model_path: Path,
    user: str | None,
    history: list[Any],
    cart: tuple[str, ...],
    item: str,
    k: int,
    **destination: Any,
) -> None:
    """List the items of a history that added most to an item's score.

    Rows are id, rank and score, which is what the item added, plus name with a catalogue. The
    method, and whether it is exact for this model, go to standard error.
    """
    if user is None and not (history or cart):
        raise click.UsageError("Give a --user, a --history or a --cart.")
    check_text(user, item, *cart)

    from graphcf import load

    output = Output(**destination, inputs=[model_path])
    model = load(model_path)
    reasons = model.explain(user, item, k, history=history or None, cart=cart or None)
    outcome = "The history alone decides." if history or cart else "They get popular items."
    report_unknown(None if user is None else [user], model.data.all_users, "users", outcome)
    report_unknown(history, model.data.items, "items in --history")
    report_unknown(cart, model.data.items, "items in --cart")
    click.echo(reasons.summary(), err=True)
    output.write([reasons])
