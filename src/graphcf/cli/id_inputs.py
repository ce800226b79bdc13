"""Ids and filters as the commands take them: in arguments, and in files of one a line."""

from __future__ import annotations

import codecs
import json
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from graphcf.cli.options import FILE
from graphcf.core.errors import DataError
from graphcf.recommend.request import OPTIONS

if TYPE_CHECKING:
    from graphcf.data.ids import IdMap

MAX_ID_FILE_BYTES = 1 << 30
_BLOCK_BYTES = 1 << 22


def _entries(context: click.Context, flag: click.Parameter, given: tuple[str, ...]) -> list[Any]:
    check_text(*given)
    try:
        return [json.loads(entry) if re.match(r'\s*{\s*"', entry) else entry for entry in given]
    except (ValueError, RecursionError) as error:
        raise click.BadParameter(f"an entry starts like JSON, but is not ({error}).") from None


history_option = click.option(
    "--history",
    multiple=True,
    metavar="ITEM",
    callback=_entries,
    help="An item of a new user, or a fresh one of --user. Repeat it, oldest first. To say more, "
    """give JSON: {"item": "P1", "event": "view", "time": "2024-01-31"}.""",
)
cart_option = click.option(
    "--cart", multiple=True, metavar="ITEM", help="An item to find company for. Repeat it."
)


_FLAGS: dict[str, dict[str, Any]] = {
    "length": {"type": int, "metavar": "N"},
    "items": {"type": FILE},
    "candidates": {"type": FILE},
    "rules": {"multiple": True, "metavar": "RULE"},
    "caps": {"multiple": True, "metavar": "ATTRIBUTE=N"},
    "boosts": {"multiple": True, "metavar": "RULE:AMOUNT"},
    "choice": {},
    "weight": {"metavar": "X"},
    "switch": {"is_flag": True},
}
_SPELLINGS = {"k": "-k", "filters": "--filter"}
FILE_OPTIONS = [name for name, option in OPTIONS.items() if option.kind in ("items", "candidates")]


def request_options(names: Iterable[str]) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """A flag for each of these options of a `Request`. A list of ids is a file."""

    def add_flags(function: Callable[..., Any]) -> Callable[..., Any]:
        for name in reversed(list(names)):
            kind, default, text = OPTIONS[name]
            flag = _SPELLINGS.get(name, f"--{name.replace('_', '-')}")
            flag += f"/--no-{flag[2:]}" * (kind == "choice")
            text += " One id a line." * (name in FILE_OPTIONS)
            text += " Repeat it." * ("multiple" in _FLAGS[kind])
            click.option(flag, name, default=default, help=text, **_FLAGS[kind])(function)
        return function

    return add_flags


def check_text(*arguments: str | None) -> None:
    from graphcf.io.sources.paths import is_utf8

    if not all(is_utf8(argument or "") for argument in arguments):
        raise click.UsageError(
            "An argument is not text in your locale's encoding. Give it as UTF-8."
        )


def read_id_files(*sources: Path | None) -> list[list[str] | None]:
    if sources.count(Path("-")) > 1:
        raise click.UsageError("Only one file of ids can read standard input.")
    return list(map(_read_ids, sources))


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


def report_unknown(
    ids: Sequence[Any] | None, known: IdMap, what: str, outcome: str = "They are ignored."
) -> None:
    ids = [each["item"] if isinstance(each, dict) else each for each in ids or ()]
    if ids and len(unknown := (known.encode(ids) < 0).nonzero()[0]):
        click.echo(
            f"Unknown {what}: {len(unknown):,} of {len(ids):,}, such as {ids[unknown[0]]!r:.60}. "
            + outcome,
            err=True,
        )
