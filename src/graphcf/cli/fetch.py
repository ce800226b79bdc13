"""`graphcf fetch`"""

from pathlib import Path

import click

from graphcf.cli.options import FILE


@click.command("fetch")
@click.argument("dataset")
@click.option(
    "--cache",
    type=FILE,
    metavar="DIR",
    help="Where to keep datasets.  [default: $GRAPHCF_CACHE, or your cache folder]",
)
@click.option("--mirror", metavar="URL", help="Use this in place of raw.githubusercontent.com.")
def command(dataset: str, cache: Path | None, mirror: str | None) -> None:
    """Download a standard benchmark split.

    DATASET is gowalla, yelp2018, amazon-book, ml-1m, amazon-cds or amazon-electronics. Prints the
    folder that holds its verified train.txt and test.txt. The data keeps its owners' terms.
    """
    from graphcf import fetch

    click.echo(fetch(dataset, cache, mirror))
