"""`graphcf export`"""

from pathlib import Path

import click

from graphcf.cli.options import FILE, model_argument


@click.command("export")
@model_argument
@click.option("--out", type=FILE, metavar="DIR", required=True, help="The folder to write to.")
def command(model_path: Path, out: Path) -> None:
    """Write a model's vectors and ids as Parquet and .npy.

    A score is the inner product of a user's vector and an item's.
    """
    from graphcf import load
    from graphcf.core.files import check_folder
    from graphcf.recommend.exporting import FILES

    check_folder(out, FILES, [model_path])
    facts = load(model_path).export(out)
    click.echo(f"Wrote vectors of {facts['width']} numbers to {out}.", err=True)
    for name in facts["user_ids"], facts["item_ids"]:
        if not name.endswith(".npy"):
            click.echo(f"A few ids are very long, so they are all in {name}, not .npy.", err=True)
    if facts["left_out"]:
        click.echo(
            f"This model is more than its vectors: it also has {' and '.join(facts['left_out'])}. "
            "Inner products alone give other lists, and usually worse ones.",
            err=True,
        )
