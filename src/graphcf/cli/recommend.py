"""`graphcf recommend`"""

from __future__ import annotations

import codecs
import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from graphcf.cli.options import FILE, model_argument, threads_option
from graphcf.errors import DataError

if TYPE_CHECKING:
    from graphcf.data.ids import IdMap

MAX_ID_FILE_BYTES = 1 << 30
_BLOCK_BYTES = 1 << 22
_UNDECODED = re.compile(r"[\udc80-\udcff]")  # what Python makes of stray bytes in an argument


@click.command("recommend")
@model_argument
@click.option("--user", "named", multiple=True, metavar="ID", help="A user. Repeat it for several.")
@click.option("--users", type=FILE, metavar="FILE", help="Users, one id a line; - reads stdin.")
@click.option("--all", "everyone", is_flag=True, help="Every user of the model.")
@click.option("-k", type=int, default=10, show_default=True, metavar="N", help="Items per user.")
@click.option("--allow", type=FILE, metavar="FILE", help="Offer only these items, one id a line.")
@click.option("--deny", type=FILE, metavar="FILE", help="Never offer these items, one id a line.")
@click.option("--out", metavar="FILE", help="A .csv, .parquet or .jsonl file, or a database URL.")
@click.option("--table", metavar="NAME", help="The table to replace, when --out is a database.")
@click.option("--raw", is_flag=True, help="In CSV, do not escape text that looks like a formula.")
@threads_option
def command(
    model_path: Path,
    named: tuple[str, ...],
    users: Path | None,
    everyone: bool,
    k: int,
    allow: Path | None,
    deny: Path | None,
    out: str | None,
    table: str | None,
    raw: bool,
    threads: int | None,
) -> None:
    """List the best unseen items for users.

    Rows are user, item, rank, score and source, plus name with a catalogue: a table on a terminal
    and CSV otherwise. An unknown user gets the most popular items, with the source "popular".
    """
    if bool(named) + (users is not None) + everyone != 1:
        raise click.UsageError("Give exactly one of --user, --users and --all.")
    if [users, allow, deny].count(Path("-")) > 1:
        raise click.UsageError("Only one of --users, --allow and --deny can read standard input.")
    if any(_UNDECODED.search(user) for user in named):
        raise click.UsageError("A --user is not text in your locale's encoding. Give it as UTF-8.")

    from graphcf import load
    from graphcf.data.paths import is_path
    from graphcf.data.writing import output_format, write_rows
    from graphcf.files import check_output

    if out is not None and is_path(out):
        check_output(out, filter(None, [model_path, users, allow, deny]))
    output_format(out, table)
    model = load(model_path)
    wanted = list(named) or _read_ids(users)
    allowed, denied = _read_ids(allow), _read_ids(deny)
    chunks = model.stream(wanted, k, allowed, denied, threads=threads)
    _report_unknown(wanted, model.data.users, "users", "They get popular items.")
    _report_unknown(allowed, model.data.items, "items in --allow", "They are ignored.")
    _report_unknown(denied, model.data.items, "items in --deny", "They are ignored.")
    if out is None and sys.stdout.isatty():
        for chunk in chunks:
            click.echo(chunk.to_text())
    else:
        write_rows((chunk.columns for chunk in chunks), out, table=table, raw=raw)


def _read_ids(source: Path | None) -> list[str] | None:
    """One id a line, without surrounding spaces and empty lines."""
    if source is None:
        return None
    content = bytearray()
    with click.open_file(source, "rb") as file:
        while block := file.read(_BLOCK_BYTES):
            content += block
            if len(content) > MAX_ID_FILE_BYTES:
                raise DataError(f"{source} is over {MAX_ID_FILE_BYTES:,} bytes. Split it up.")
    is_utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = content.decode("utf-16" if is_utf16 else "utf-8-sig")
    except UnicodeDecodeError as error:
        raise DataError(f"{source} is not UTF-8 text. Save it so, with one id a line.") from error
    return list(filter(None, map(str.strip, text.replace("\r", "\n").split("\n"))))


def _report_unknown(ids: list[str] | None, known: IdMap, what: str, outcome: str) -> None:
    if ids and len(unknown := (known.encode(ids) < 0).nonzero()[0]):
        click.echo(
            f"Unknown {what}: {len(unknown):,} of {len(ids):,}, such as {ids[unknown[0]]!r:.60}. "
            + outcome,
            err=True,
        )
