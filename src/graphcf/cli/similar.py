"""`graphcf similar`"""

from pathlib import Path
from typing import Any

import click

from graphcf.cli.id_inputs import check_text, read_id_files, request_options
from graphcf.cli.options import model_argument
from graphcf.cli.output import Output, output_options
from graphcf.recommend.request import ITEM_OPTIONS


@click.command("similar")
@model_argument
@click.argument("item", required=False)
@click.option("--user", metavar="ID", help="List the users who are like this one instead.")
@click.option("-k", type=int, default=10, show_default=True, metavar="N", help="How many.")
@request_options(ITEM_OPTIONS)
@output_options
def command(
    model_path: Path,
    item: str | None,
    user: str | None,
    k: int,
    allow: Path | None,
    deny: Path | None,
    filters: tuple[str, ...],
    **destination: Any,
) -> None:
    """List the items most like ITEM, or the users most like one.

    Rows are id, rank and score, from -1 to 1, plus name for items with a catalogue.
    """
    if (item is None) == (user is None):
        raise click.UsageError("Give either an ITEM or a --user.")
    if user is not None and (allow or deny or filters):
        raise click.UsageError("--allow, --deny and --filter pick items, so --user takes none.")
    check_text(item, user, *filters)

    from graphcf import load

    output = Output(**destination, inputs=[model_path, allow, deny])
    model = load(model_path)
    if user is not None:
        output.write([model.similar_users(user, k)])
    else:
        allowed, denied = read_id_files(allow, deny)
        output.write([model.similar_items(item, k, allowed, denied, filters=filters or None)])
