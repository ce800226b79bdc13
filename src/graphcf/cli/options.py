"""Arguments that several commands share."""

import re
from pathlib import Path
from typing import Any

import click


class _LocalPath(click.Path):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        # Refused unseen: a later "no such file" would repeat the password of a misplaced URL.
        if re.match(r"[A-Za-z][\w+]+://", str(value)):
            self.fail("it must be a local path, not a URL.", param, ctx)
        return super().convert(value, param, ctx)


# Opening the file gives better messages than click's own checks.
FILE = _LocalPath(path_type=Path, readable=False)

model_argument = click.argument("model_path", metavar="MODEL", type=FILE)
threads_option = click.option(
    "--threads",
    type=click.IntRange(min=1),
    metavar="N",
    help="How many CPU threads to use.  [default: all]",
)
device_option = click.option(
    "--device", default="cpu", metavar="D", help="cpu, cuda, cuda:N or torch-cpu.  [default: cpu]"
)
seed_option = click.option(
    "--seed",
    type=click.IntRange(0, 2**32 - 1),
    default=0,
    metavar="N",
    help="The same seed and thread count give the same result.",
)
