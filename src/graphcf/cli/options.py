"""Arguments that several commands share."""

from pathlib import Path

import click

# Opening the file gives better messages than click's own checks.
FILE = click.Path(path_type=Path, readable=False)

model_argument = click.argument("model_path", metavar="MODEL", type=FILE)
threads_option = click.option(
    "--threads",
    type=click.IntRange(min=1),
    metavar="N",
    help="How many CPU threads to use.  [default: all]",
)
