"""Opening the files of an update, which may be too small to show how they are laid out."""

from __future__ import annotations

import io
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from graphcf.core.errors import DataError
from graphcf.io.columns.roles import IDS, VOCABULARY, matching, named_like, plain
from graphcf.io.options import ReadOptions
from graphcf.io.rules import Rules
from graphcf.io.sources import paths
from graphcf.io.sources.opening import Sources, open_sources
from graphcf.io.sources.text_files import TextFile


@contextmanager
def open_like(
    earlier: Rules, sources: list[Any], options: ReadOptions, leave_out: list[Path]
) -> Iterator[Sources]:
    """`open_sources`, with the format, header, encoding and sheet of the `earlier` log for files
    that leave them open. With no earlier log it is just `open_sources`."""
    # A header is found by the names in it, so the first log's unusual ones are passed on.
    unusual: dict[str, Any] = {
        f"{role}_col": name
        for role in IDS
        for name in earlier.found.columns.get(role, ())
        if role not in options.named_columns()
        and not (named_like(role, [name]) or name.removeprefix("column").isdecimal())
    }
    options = replace(options, **unusual)
    layout = {"format": earlier.found.format} | earlier.among(
        "format", "header", "encoding", "sheet"
    )
    layout = {n: v for n, v in layout.items() if v is not None and getattr(options, n) is None}
    if layout and all(paths.is_path(each) or _is_stream(each) for each in sources):
        sources = [_in_memory(each) if _is_stream(each) else each for each in sources]
        options = replace(options, **_left_open(layout, earlier, sources, options))
        for stream in filter(_is_stream, sources):
            stream.seek(0)
    with open_sources(sources, options, leave_out=leave_out) as opened:
        yield opened


def _left_open(
    layout: dict[str, Any], earlier: Rules, sources: list[Any], options: ReadOptions
) -> dict[str, Any]:
    """The part of `layout` that the files do not settle when they are opened without it."""
    needed = set() if all(map(_is_utf8, sources)) else {"encoding"}
    try:
        with open_sources(sources, options) as opened:
            tables = opened.tables
    except DataError:
        needed |= {"format", "header", "sheet"}
    else:
        before = [{*map(plain, earlier.found.columns.get(role, ()))} for role in IDS]
        usual = [[*VOCABULARY[role], names] for role, names in zip(IDS, before, strict=True)]
        is_named = all(matching(t.header or (), tiers) for t in tables for tiers in usual)
        is_alike = all(matching(t.header or (), [names]) for t in tables for names in before)
        # Lines of two or three ids pass for a table, and a few cells do not show if they are lists.
        applies = {
            "adjacency": "format" in earlier.options
            and not is_named
            and all(table.separator.isspace() for table in tables),
            "baskets": is_alike or not is_named,
            "wide": not is_named,
            "csv": all(table.format.startswith("text") for table in tables),
        }
        if applies.get(layout.get("format", "")):
            needed.add("format")
        if not is_named and not layout.get("header"):
            needed.add("header")
    return {name: value for name, value in layout.items() if name in needed}


def _is_stream(source: Any) -> bool:
    if paths.is_path(source):
        return Path(source).is_fifo()
    return (
        source == paths.STANDARD_INPUT if isinstance(source, str) else hasattr(type(source), "read")
    )


def _in_memory(source: Any) -> io.BytesIO | io.StringIO:
    if paths.is_path(source):
        return io.BytesIO(Path(source).read_bytes())
    content = (
        getattr(sys.stdin, "buffer", sys.stdin) if isinstance(source, str) else source
    ).read()
    return io.StringIO(content) if isinstance(content, str) else io.BytesIO(content)


def _is_utf8(source: Any) -> bool:
    if paths.is_path(source):
        return all(TextFile(path, "", None).starts_as_utf8 for path in paths.expand(source))
    content = source.getvalue()
    return isinstance(content, str) or content.decode(errors="ignore").encode() == content
