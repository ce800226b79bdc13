"""`graphcf explain`"""

from pathlib import Path
from typing import Any

import click

from graphcf.cli.id_inputs import check_text, history_option, report_unknown
from graphcf.cli.options import model_argument
from graphcf.cli.output import Output, output_options


@click.command("explain")
@model_argument
@click.option("--user", metavar="ID", help="The user who got the recommendation.")
@history_option
@click.option("--item", metavar="ID", required=True, help="The item to explain.")
@click.option("-k", type=int, default=5, show_default=True, metavar="N", help="How many reasons.")
@output_options
def command(
    model_path: Path,
    user: str | None,
    history: tuple[str, ...],
    item: str,
    k: int,
    **destination: Any,
) -> None:
    """List the items of a history that added most to an item's score.

    Rows are id, rank and score, which is what the item added, plus name with a catalogue. The
    method, and whether it is exact for this model, go to standard error.
    """
    if user is None and not history:
        raise click.UsageError("Give a --user, a --history or both.")
    check_text(user, item, *history)

    from graphcf import load

    output = Output(**destination, inputs=[model_path])
    model = load(model_path)
    reasons = model.explain(user, item, k, history=history or None)
    outcome = "The history alone decides." if history else "They get popular items."
    report_unknown(None if user is None else [user], model.data.all_users, "users", outcome)
    report_unknown(history, model.data.items, "items in --history")
    click.echo(reasons.summary(), err=True)
    output.write([reasons])
