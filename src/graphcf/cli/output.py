"""Where a command's rows go: a terminal, a pipe, a file or a database."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from graphcf.recommend.recommendations import Rows


def output_options(function: Callable[..., Any]) -> Callable[..., Any]:
    """The arguments of `Output`."""
    for option in (
        click.option(
            "--raw", is_flag=True, help="In CSV, do not escape what looks like a formula."
        ),
        click.option("--table", metavar="NAME", help="The table to replace in a database."),
        click.option(
            "--out", metavar="FILE", help="A .csv, .parquet or .jsonl file, or a database URL."
        ),
    ):
        option(function)
    return function


class Output:
    """Made before the work, so that a bad destination is refused at once."""

    def __init__(
        self, out: str | None, table: str | None, raw: bool, inputs: Iterable[Path | None]
    ) -> None:
        from graphcf.core.files import shared_mode
        from graphcf.io.writing import check_destination

        files = list(filter(None, inputs))
        check_destination(out, table, files)
        self._mode = shared_mode(files)
        self._out, self._table, self._raw = out, table, raw

    def write(self, chunks: Iterable[Rows[Any]]) -> None:
        from graphcf.io.writing import write_rows

        if self._out is None and sys.stdout.isatty():
            for chunk in chunks:
                click.echo(chunk.to_text())
        else:
            columns = (chunk.columns for chunk in chunks)
            write_rows(columns, self._out, table=self._table, raw=self._raw, at_most=self._mode)
