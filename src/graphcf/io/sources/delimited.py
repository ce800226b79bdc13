"""Delimited text as a table: in place if it is regular, and through a tidy copy if not."""

from __future__ import annotations

import csv
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from graphcf.core.errors import DataError
from graphcf.io.sources.layout import SEPARATORS, SPACES, Layout, parse
from graphcf.io.sources.text_files import MAX_LINE_BYTES, TextFile, scratch_file
from graphcf.io.tables import Table, file_list, literal

MAX_COLUMNS = 16_384  # as in a sheet. DuckDB would take a minute to set up a million.
COMMAS = """delim = ',', quote = '"', escape = '"'"""
# Left to itself, DuckDB takes the first line break for the line end, even inside quotes.
_CLEAN_DIALECT = rf"{COMMAS}, new_line = '\r\n'"


def delimited_table(files: list[TextFile], layout: Layout, scratch: Path) -> Table:
    """Files of one layout, as one table. DuckDB reads regular ones where they lie."""
    separator = layout.separator
    label, format = describe(files, separator)
    if layout.width > MAX_COLUMNS:
        raise DataError(
            f"{label} has {layout.width:,} columns, and the limit is {MAX_COLUMNS:,}. "
            "Put each interaction on a line of its own."
        )

    def rewritten() -> Table:
        path = scratch_file(scratch)
        with clean_csv(path) as write:
            for file in files:
                write(fit_rows(text_rows(file, separator, layout.width), layout, file.label))
        return csv_table([path], layout, label, format)

    is_utf8 = all(file.starts_as_utf8 for file in files)
    if not is_utf8 or layout.titles or separator == SPACES or _doubtful_quotes(files, separator):
        return rewritten()
    quote = literal("" if separator == "::" else '"')
    dialect = (
        f"delim = {literal(separator)}, quote = {quote}, escape = {quote}, skip = {layout.skip}"
    )
    return csv_table([file.path for file in files], layout, label, format, dialect, rewritten)


def describe(files: list[TextFile], separator: str) -> tuple[str, str]:
    """What messages call these files, and their format."""
    label = files[0].label + (f" and {len(files) - 1:,} more files" if files[1:] else "")
    encodings = sorted({file.encoding for file in files if not file.starts_as_utf8})
    return label, ", ".join([f"text separated by {SEPARATORS[separator]}", *encodings])


def _doubtful_quotes(files: list[TextFile], separator: str) -> bool:
    """Whether DuckDB might misread the quotes rather than stop at them."""
    if separator in ("\t", "|"):  # a stray quote may be anywhere, and swallow the rows below it
        return any(file.has_quotes() for file in files)
    head = files[0].head()
    first_line = head.partition("\n")[0]
    return (
        first_line.count('"') % 2 == 1  # the header goes on in the next line
        or f"{separator} " in first_line
        or any(f'{separator} "' in start for start in re.findall(r'^[^"\n]*"', head, re.M))
    )


@contextmanager
def clean_csv(path: Path) -> Iterator[Callable[[Iterable[Iterable[Any]]], None]]:
    """A function that writes rows as the CSV that `csv_table` reads by default."""
    with path.open("w", encoding="utf-8", newline="") as stream:
        yield csv.writer(stream).writerows


def csv_table(
    paths: list[Path],
    layout: Layout,
    label: str,
    format: str,
    dialect: str = _CLEAN_DIALECT,
    rewritten: Callable[[], Table] | None = None,
    types: list[str] | None = None,
) -> Table:
    types = types or ["VARCHAR"] * layout.width
    columns = ", ".join(f"c{column}: '{kind}'" for column, kind in enumerate(types))
    sql = (
        f"read_csv({file_list(paths)}, {dialect}, columns = {{{columns}}}, header = false, "
        "auto_detect = false, compression = 'none', hive_partitioning = false, "
        f"max_line_size = {MAX_LINE_BYTES})"
    )
    notes = (f"Passed over {layout.titles} rows above the table.",) if layout.titles else ()
    header = None if layout.header is None else list(layout.header)
    row_bytes = sum(len(cell) + 1 for row in layout.rows for cell in row) / max(len(layout.rows), 1)
    rows = int(1.5 * sum(path.stat().st_size for path in paths) / max(row_bytes, 4))
    return Table(
        label, format, sql, header, types, layout.rows, layout.separator, notes, rows, rewritten
    )


def fit_rows(rows: Iterable[list[str]], layout: Layout, label: str) -> Iterator[list[str]]:
    """The rows below the header, without blank ones, and each as wide as the table."""
    width, skip = layout.width, layout.skip
    for number, row in enumerate(rows, start=1):
        if number <= skip or not (row and (row[0].strip() or "".join(row).strip())):
            continue
        if len(row) != width:
            if "".join(row[width:]).strip():
                raise DataError(
                    f"Row {number:,} of {label} has {len(row)} values, and the table has {width} "
                    "columns. Put quotes around any value that contains the separator, or add "
                    "--format adjacency if each line is a user and then their items."
                )
            row = row[:width] + [""] * (width - len(row))
        yield row


def text_rows(file: TextFile, separator: str, width: int) -> Iterator[list[str]]:
    """All rows, by Python's tolerant parser. `width` is the fewest cells that a row has."""
    problem = _quoting_problem(file, separator, width)
    if problem and separator in (",", ";", SPACES):
        raise DataError(
            f"{file.label} has a quote that is not closed where its value ends, {problem}. "
            'Close it, or write a quote inside a value twice ("").'
        )
    with file.open() as stream:
        if problem:  # tools that write tabs or bars seldom quote, so these quotes are text
            yield from (line.rstrip("\n").split(separator) for line in stream)
        else:
            yield from parse(stream, separator)


def _quoting_problem(file: TextFile, separator: str, width: int) -> str | None:
    """Where a stray quote would swallow the rows after it, if anywhere."""
    with file.open() as stream:
        quoted = False
        while lines := stream.readlines(1 << 22):
            if max(map(len, lines)) > MAX_LINE_BYTES:
                raise DataError(
                    f"{file.label} has a line of over {MAX_LINE_BYTES:,} characters. "
                    "Put each interaction on a line of its own."
                )
            quoted = quoted or '"' in "".join(lines)
        if not quoted or separator == "::":
            return None
        stream.seek(0)
        record: list[str] = []
        done = 0

        def recorded() -> Iterator[str]:
            for line in stream:
                record.append(line)
                yield line

        try:
            # In a comma-separated file, spaces after a closing quote are harmless.
            for row in parse(recorded(), separator, strict=separator in ("\t", "|")):
                if len(record) > 1 or (row and row[-1].endswith("\n")):
                    list(parse(record, separator, strict=True))
                    if len(record) > 1 and all(
                        line.count(separator) >= width - 1 for line in record
                    ):
                        raise csv.Error
                done += len(record)
                record.clear()
        except csv.Error:
            return f"on line {done + 1:,}"
    return None
