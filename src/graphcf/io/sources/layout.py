"""How a text file or a sheet is laid out: its separator, its header, and whether it is a table.

DuckDB's sniffer does not know `::`, runs of spaces or adjacency lists, and it cannot use the
column names that we look for, which are the best evidence of where the header is.
"""

from __future__ import annotations

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice

from graphcf.core.errors import DataError
from graphcf.io.columns import roles as columns
from graphcf.io.options import NO_COLUMN, ReadOptions
from graphcf.io.sources.text_files import MAX_LINE_BYTES
from graphcf.io.tables import SAMPLE_ROWS, shorten

SPACES = " "
# Where the evidence is equal the earlier wins: commas are often decimal marks, and bars join tags.
SEPARATORS = {
    "\t": "tabs",
    "::": "'::'",
    ";": "semicolons",
    ",": "commas",
    "|": "bars",
    SPACES: "spaces",
}
MAX_TITLE_ROWS = 100
_HEADER_NAMES = columns.KNOWN_NAMES | {"id", "name"}


@dataclass(frozen=True)
class Layout:
    separator: str
    titles: int
    """Rows above the header, or above the data if there is none."""
    header: tuple[str, ...] | None
    width: int
    rows: list[list[str]] = field(compare=False, repr=False)
    """The first rows of data."""

    @property
    def skip(self) -> int:
        return self.titles + (self.header is not None)


def parse(lines: Iterable[str], separator: str, strict: bool = False) -> Iterator[list[str]]:
    """The rows of `lines`, with quotes as in RFC 4180."""
    if separator == "::":
        return (line.rstrip("\r\n").split("::") for line in lines)
    if separator == SPACES:
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    if csv.field_size_limit() < MAX_LINE_BYTES:  # it can be set only for the whole process
        csv.field_size_limit(MAX_LINE_BYTES)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def text_layout(head: str, label: str, options: ReadOptions) -> Layout:
    """The layout of a file that starts with `head`."""
    candidates = [separator for separator in SEPARATORS if separator in head] or [","]
    if options.format == "tsv":
        candidates = ["\t"]
    elif (declared := re.match(r'"?sep=([,;|\t])', head)) is not None:
        candidates = [declared[1]]

    def evidence(separator: str) -> tuple[bool, bool, float]:
        rows = first_rows(head, separator, 2 * MAX_TITLE_ROWS)
        widths = [len(row) for row in rows if any(row)] or [0]
        usual, count = Counter(widths).most_common(1)[0]
        named = _named_header(rows, options)
        # Words in a title may look like a header when split at spaces.
        header = named is not None and (separator != SPACES or len(rows[named]) == usual)
        splits = sum(width > 1 for width in widths) / len(widths)
        regularity = splits + count / len(widths) * (usual > 1)
        return header, splits >= 0.5 and separator != SPACES, regularity

    separator = max(candidates, key=evidence) if candidates[1:] else candidates[0]
    return rows_layout(first_rows(head, separator, SAMPLE_ROWS), label, options, separator)


def rows_layout(rows: list[list[str]], label: str, options: ReadOptions, separator: str) -> Layout:
    """Find the header, if there is one, among the first `rows` of a file or sheet."""
    if not any(map(any, rows)):
        raise DataError(f"{label} is empty. It needs a row for each user and item.")
    start = None if options.header is False else _named_header(rows, options)
    has_header = start is not None
    if start is None:
        start = _first_full_row(rows)
        body = [row for row in rows[start + 1 :] if any(row)]
        has_header = (
            _is_header(rows[start], body, label) if options.header is None else options.header
        )
    data = [row for row in rows[start + has_header :] if any(row)]
    if has_header:
        return Layout(separator, start, tuple(rows[start]), len(rows[start]), data)
    widths = Counter(map(len, data))
    width = max(size for size, count in widths.items() if 10 * count >= max(widths.values()))
    return Layout(separator, start, None, width, data)


def is_adjacency(layout: Layout, label: str) -> bool:
    """Whether each line is a user followed by their items, rather than a row of a table."""
    rows = [list(filter(None, row)) for row in layout.rows]
    if layout.header is not None:
        return False
    if layout.separator not in (SPACES, "\t"):
        if len(set(map(len, rows))) > 2 and len({row[0] for row in rows}) == len(rows):
            raise DataError(
                f"{label} has no header and rows of many lengths. For lines of a user and their "
                "items, separate the ids with spaces. For a table, add --format csv."
            )
        return False
    if any(
        "" in row[: len(cells)] or " " in "".join(row)
        for row, cells in zip(layout.rows, rows, strict=True)
    ):
        return False
    widths = {len(row) for row in rows}
    repeats = len(rows) - len({row[0] for row in rows})
    if max(widths) <= 2:
        return 1 in widths and not repeats and layout.separator == SPACES
    ragged = len(widths) > 1
    if repeats:
        if not ragged or max(widths) <= 4:
            return False
        if all(map(str.isdecimal, rows[-1])) and 10 * repeats <= len(rows):
            return True
    elif max(widths) > 4:
        if ragged or layout.separator == SPACES:
            return not _has_measures(rows)
        return False
    elif ragged:
        if not _has_measures(rows):
            return True
    elif _has_measures(rows) or layout.separator != SPACES:
        return False
    elif _same_kind([row[1] for row in rows], [row[2] for row in rows]):
        return True
    raise DataError(
        f"{label} could be a table of user, item and weight, or lines of a user followed by "
        f"their items, such as {shorten(' '.join(rows[0]))}. "
        "Say which with --format csv or --format adjacency."
    )


def _has_measures(rows: list[list[str]]) -> bool:
    """Whether a column after the second holds ratings or times, where the second holds ids."""
    items = [row[1] for row in rows if len(row) > 1]
    for column in (2, 3):
        values = [row[column] for row in rows if len(row) > column]
        if 2 * len(values) > len(rows):
            for test in (columns.looks_like_time, re.compile(r"-?\d+[.,]\d+").fullmatch):
                if columns.mostly(test, values) and not any(map(test, items)):
                    return True
            if columns.looks_like_ratings(values) and not columns.looks_like_ratings(items):
                return max(map(len, rows)) <= 4
    return False


def _same_kind(items: list[str], others: list[str]) -> bool:
    """Whether `others` are more items: many of them occur among `items`, and are no ratings."""
    shared = set(items) & set(others)
    if not any(map(columns.NUMBER.fullmatch, others)):
        return bool(shared)
    ranks = sorted(items + others, key=lambda text: (len(text), text))
    low = set(ranks[: len(ranks) // 4])
    # Counts pile up at the low end; items spread like the other items.
    return len(shared) >= 10 and sum(value in low for value in others) < 0.4 * len(others)


def first_rows(head: str, separator: str, count: int) -> list[list[str]]:
    try:
        rows = list(islice(parse(io.StringIO(head), separator), count))
    except csv.Error:  # an unclosed quote; the full parse names its line
        rows = [line.split(separator) for line in head.split("\n", count)[:count]]
    return [list(map(str.strip, row)) for row in rows]


def _named_header(rows: list[list[str]], options: ReadOptions) -> int | None:
    """The row that names the most columns that we know, or that the user named."""
    named = {columns.plain(name) for name in options.named_columns().values()}
    named = {name for name in named if name and not name.isdecimal() and name != NO_COLUMN}
    best, most, fullest = None, 1, 0
    for number, row in enumerate(rows[:MAX_TITLE_ROWS]):
        cells = list(filter(None, row))
        names = {columns.plain(cell) for cell in cells if not cell.isdecimal()}
        known = len(names & _HEADER_NAMES) + 2 * len(names & named) if len(row) > 1 else 0
        # Data can hold words such as "book" too, but titles are not as full as the table.
        if known > most and (len(cells) > fullest or _names_only(cells)):
            best, most = number, known
        fullest = max(fullest, len(cells))
    return best


def _names_only(cells: list[str]) -> bool:
    """Whether the row names a user and an item column, and holds no value."""
    roles = (columns.matching(cells, columns.VOCABULARY[role]) for role in ("user", "item"))
    return all(roles) and not any(cell[-1].isdigit() for cell in cells)


def _first_full_row(rows: list[list[str]]) -> int:
    """The first row below any comments, blank rows and titles of one cell."""
    filled = [number for number, row in enumerate(rows) if any(row)]
    for number in filled[:MAX_TITLE_ROWS]:
        first, *others = rows[number]
        is_comment = re.match(r"(#|%|//)( |$)|```", first) is not None
        # A lone id is a row with no item, not a title.
        is_title = not any(others) and not re.fullmatch(r"[^\s=\d]*\d\S*", first)
        if not is_comment and not is_title:
            return number
    return filled[0]


def _is_header(first: list[str], body: list[list[str]], label: str) -> bool:
    """Whether `first` names the columns, although in words that we do not know."""
    cells = list(filter(None, first))
    if any(columns.NUMBER.fullmatch(cell) or columns.looks_like_time(cell) for cell in cells):
        return False
    below = [[row[n] for row in body if n < len(row) and row[n]] for n in range(len(first))]
    if any(cell in values for cell, values in zip(first, below, strict=True)):
        return False
    if any(columns.plain(cell) in _HEADER_NAMES for cell in cells):
        return True
    for cell, values in zip(first, below, strict=True):
        if cell and values and all(map(columns.NUMBER.fullmatch, values)):
            return True
    if any(char.isdigit() for cell in cells for char in cell):
        return False
    if any(values and all(re.search(r"\d", value) for value in values) for values in below):
        return True
    # Only words. A header is suspected if its words alone never come again.
    counts = Counter(cell for row in body for cell in row)
    if len(body) >= 5 and all(any(counts[cell] > 1 for cell in row) for row in body):
        raise DataError(
            f"The first row of {label}, {shorten(', '.join(first))}, could be a header or data. "
            "Say which with --no-header, or name the columns with --user-col and --item-col."
        )
    return False
