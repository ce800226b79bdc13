"""Text files: their bytes, their encoding, and the way to a table of their rows."""

from __future__ import annotations

import codecs
import csv
import gzip
import re
import shutil
import tempfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import IO, Any

from graphcf.data.layout import SEPARATORS, SPACES, Layout, parse
from graphcf.data.tables import Table, file_list, literal
from graphcf.errors import DataError

MAX_LINE_BYTES = 2_000_000
_HEAD = 1 << 17
_UTF8 = "utf-8-sig"
COMMAS = """delim = ',', quote = '"', escape = '"'"""
# Left to itself, DuckDB takes the first line break for the line end, even inside quotes.
_CLEAN_DIALECT = rf"{COMMAS}, new_line = '\r\n'"
# What spreadsheets and databases export. Rarer ones only make short files easier to mistake.
_ENCODINGS = [
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *(f"cp{page}" for page in (*range(1250, 1259), 874, 932, 949)),
    *("gb18030", "big5", "euc-jp", "mac-roman"),
]


@dataclass(frozen=True)
class TextFile:
    path: Path
    label: str
    given_encoding: str | None

    @cached_property
    def encoding(self) -> str:
        import chardet

        encoding = (
            self.given_encoding
            or chardet.detect(self._telling_bytes(), include_encodings=_ENCODINGS)["encoding"]
        )
        if encoding is None:
            raise DataError(
                f"{self.label} is not text, Parquet, a workbook or SQLite. "
                "Export it as CSV, or name its encoding with --encoding."
            )
        name = codecs.lookup(encoding).name
        return _UTF8 if name in ("ascii", "utf-8") else name

    @property
    def starts_as_utf8(self) -> bool:
        """Enough to let DuckDB try, which checks the rest as it goes."""
        return (
            self.given_encoding is None and _is_plain(self._first_bytes())
        ) or self.encoding == _UTF8

    @contextmanager
    def open(self) -> Iterator[IO[str]]:
        try:
            with self.path.open(encoding=self.encoding) as stream:
                yield stream
        except UnicodeError as error:
            raise DataError(
                f"{self.label} is not all {self.encoding.removesuffix('-sig')} text "
                f"({getattr(error, 'reason', error)}). "
                "Name its encoding with --encoding, or save it as UTF-8."
            ) from None

    def head(self) -> str:
        """The first whole lines."""
        with self.path.open(
            encoding=_UTF8 if self.starts_as_utf8 else self.encoding, errors="replace"
        ) as stream:
            return stream.read(_HEAD) + stream.readline(MAX_LINE_BYTES)

    def _first_bytes(self) -> bytes:
        with self.path.open("rb") as stream:
            return stream.read(_HEAD) + stream.readline(_HEAD)

    def _telling_bytes(self) -> bytes:
        """The lines to judge the encoding by: a file may be ASCII for its first gigabyte."""
        if not _is_plain(first := self._first_bytes()) and (
            b"\0" in first or not first[:4].isascii()
        ):
            return first
        with self.path.open("rb") as stream:
            while block := stream.read(_HEAD) + stream.readline(_HEAD):
                if not block.isascii():
                    return b"\n".join(line for line in block.splitlines() if not line.isascii())
        return first[:1024]


def _is_plain(start: bytes) -> bool:
    return start.isascii() and b"\0" not in start


def scratch_file(scratch: Path, suffix: str = "") -> Path:
    return Path(tempfile.mkdtemp(dir=scratch)) / f"data{suffix}"


def spool(stream: IO[Any], scratch: Path) -> Path:
    """Copy a stream to a file, which unlike a pipe can be read twice and in parallel."""
    path = scratch_file(scratch)
    with path.open("wb") as copy:
        while block := stream.read(1 << 20):
            copy.write(block.encode() if isinstance(block, str) else block)
    return path


def plain_file(path: Path, label: str, scratch: Path) -> Path:
    """`path` itself, or a copy if it is a pipe or compressed."""
    if not path.is_file():
        with path.open("rb") as pipe:
            path = spool(pipe, scratch)
    with path.open("rb") as stream:
        if stream.read(2) != b"\x1f\x8b":
            return path
    try:
        with gzip.open(path) as unpacked:
            return spool(unpacked, scratch)  # type: ignore[arg-type]
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise DataError(f"{label} is a damaged gzip file ({error}). Copy it again.") from None


def as_utf8(file: TextFile, scratch: Path) -> Path:
    """A copy in UTF-8, with no byte-order mark and one kind of line end."""
    path = scratch_file(scratch)
    with file.open() as stream, path.open("w", encoding="utf-8") as copy:
        shutil.copyfileobj(stream, copy)
    return path


def delimited_table(files: list[TextFile], layout: Layout, scratch: Path) -> Table:
    """Files of one layout, as one table. DuckDB reads regular ones where they lie."""
    separator = layout.separator
    label = files[0].label + (f" and {len(files) - 1:,} more files" if files[1:] else "")
    encodings = sorted({file.encoding for file in files if not file.starts_as_utf8})
    format = ", ".join([f"text separated by {SEPARATORS[separator]}", *encodings])

    def rewritten() -> Table:
        path = scratch_file(scratch)
        with clean_csv(path) as write:
            for file in files:
                write(_rows(file, layout))
        return csv_table([path], layout, label, format)

    head = files[0].head()
    # DuckDB takes neither a quote after a space, nor a stray one, as the tolerant parser does.
    doubtful_quotes = f"{separator} " in head.partition("\n")[0] or (
        '"' in head and separator in ("\t", "|")
    )
    doubtful_quotes |= any(
        f'{separator} "' in line for line in re.findall(r'^[^"\n]*"', head, re.M)
    )
    if encodings or layout.titles or separator == SPACES or doubtful_quotes:
        return rewritten()
    quote = literal("" if separator == "::" else '"')
    dialect = (
        f"delim = {literal(separator)}, quote = {quote}, escape = {quote}, skip = {layout.skip}"
    )
    return csv_table([file.path for file in files], layout, label, format, dialect, rewritten)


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
) -> Table:
    types = ", ".join(f"c{column}: 'VARCHAR'" for column in range(layout.width))
    sql = (
        f"read_csv({file_list(paths)}, {dialect}, columns = {{{types}}}, header = false, "
        "auto_detect = false, compression = 'none', hive_partitioning = false, "
        f"max_line_size = {MAX_LINE_BYTES})"
    )
    notes = (f"Passed over {layout.titles} rows above the table.",) if layout.titles else ()
    header = None if layout.header is None else list(layout.header)
    all_text = ["VARCHAR"] * layout.width
    row_bytes = sum(len(cell) + 1 for row in layout.rows for cell in row) / max(len(layout.rows), 1)
    rows = int(1.5 * sum(path.stat().st_size for path in paths) / max(row_bytes, 4))
    return Table(
        label, format, sql, header, all_text, layout.rows, layout.separator, notes, rows, rewritten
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
                    "columns. Put quotes around any value that contains the separator."
                )
            row = row[:width] + [""] * (width - len(row))
        yield row


def _rows(file: TextFile, layout: Layout) -> Iterator[list[str]]:
    separator = layout.separator
    problem = _quoting_problem(file, layout)
    if problem and separator in (",", ";", SPACES):
        raise DataError(
            f"{file.label} has a quote that is not closed where its value ends, {problem}. "
            'Close it, or write a quote inside a value twice ("").'
        )
    with file.open() as stream:
        if problem:  # tools that write tabs or bars seldom quote, so these quotes are text
            rows = (line.rstrip("\n").split(separator) for line in stream)
            yield from fit_rows(rows, layout, file.label)
        else:
            yield from fit_rows(parse(stream, separator), layout, file.label)


def _quoting_problem(file: TextFile, layout: Layout) -> str | None:
    """Where a stray quote would swallow the rows after it, if anywhere."""
    separator = layout.separator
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
                        line.count(separator) >= layout.width - 1 for line in record
                    ):
                        raise csv.Error
                done += len(record)
                record.clear()
        except csv.Error:
            return f"on line {done + 1:,}"
    return None
