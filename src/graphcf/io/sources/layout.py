"""How a text file or a sheet is laid out: its separator and its header.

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
from itertools import chain, islice

from graphcf.core.errors import DataError
from graphcf.io.columns import roles
from graphcf.io.options import NO_COLUMN, ReadOptions
from graphcf.io.sources.text_files import MAX_LINE_BYTES
from graphcf.io.tables import empty_log, shorten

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
# How a users × items sheet says yes and no.
MARKS = dict.fromkeys(("x", "y", "yes", "t", "true", "✓", "✔"), "1") | dict.fromkeys(
    ("n", "no", "f", "false", "-", "?", "na", "n/a", "#n/a", "nan", "null", "none"), "0"
)
COMMENT = re.compile(r"(#|%|//)( |$)|sep=|```")
_HEADER_NAMES = roles.KNOWN_NAMES | {"id", "name"}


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


def find_separator(head: str, options: ReadOptions) -> str:
    """The separator of a file that starts with `head`."""
    candidates = [separator for separator in SEPARATORS if separator in head] or [","]
    if options.format == "tsv":
        candidates = ["\t"]
    elif (declared := re.match(r'"?sep=([,;|\t])', head)) is not None:
        candidates = [declared[1]]

    def evidence(separator: str) -> tuple[bool, bool, float]:
        rows = first_rows(head, separator, 2 * MAX_TITLE_ROWS)
        widths = [len(row) for row in rows if any(row)] or [0]
        usual, count = Counter(widths).most_common(1)[0]
        named = named_header(rows, options)
        # Words in a title may look like a header when split at spaces.
        header = named is not None and (separator != SPACES or len(rows[named]) == usual)
        splits = sum(width > 1 for width in widths) / len(widths)
        regularity = splits + count / len(widths) * (usual > 1)
        # Most baskets may have one item, but a table's rows seldom have three lengths.
        enough = 0.05 if options.format == "baskets" or len(set(widths)) > 2 else 0.5
        return header, splits >= enough and separator != SPACES, regularity

    return max(candidates, key=evidence) if candidates[1:] else candidates[0]


def find_layout(rows: list[list[str]], label: str, options: ReadOptions, separator: str) -> Layout:
    """Find the header, if there is one, among the first `rows` of a file or sheet."""
    if not any(map(any, rows)):
        raise empty_log(label)
    wide = options.format == "wide"  # its header is data, such as the titles of films
    start = None if options.header is False or wide else named_header(rows, options)
    has_header = start is not None
    if start is None:
        start = _first_full_row(rows)
        body = [row for row in rows[start + 1 :] if any(row)]
        if options.header is not None:
            has_header = options.header
        elif wide:  # a row of marks or ratings repeats itself, and a row of items does not
            cells = list(filter(None, rows[start][1:]))
            has_header = len(set(cells)) == len(cells) or not all(map(is_mark_or_number, cells))
        else:
            has_header = _is_header(rows[start], body, label)
    data = [row for row in rows[start + has_header :] if any(row)]
    if has_header:
        return Layout(separator, start, tuple(rows[start]), len(rows[start]), data)
    widths = Counter(map(len, data))
    width = max(size for size, count in widths.items() if 10 * count >= max(widths.values()))
    return Layout(separator, start, None, width, data)


def is_mark_or_number(cell: str) -> bool:
    return cell.lower() in MARKS or roles.NUMBER.fullmatch(cell) is not None


def is_wide(header: list[str], rows: list[list[str]]) -> bool:
    """Whether this is clearly a users × items sheet: a user a row, with marks or ratings."""
    names, users = header[1:], [row[0] for row in rows]
    if len(names) < 2 or len(rows) < 2:
        return False
    cells = Counter(chain.from_iterable(row[1:] for row in rows))
    if not all(map(is_mark_or_number, filter(None, cells))):
        return False
    sizes = [abs(float(MARKS.get(cell.lower(), cell).replace(",", ".") or 0)) for cell in cells]
    known = sum(
        roles.plain(name) in roles.KNOWN_NAMES or roles.words(name)[-1:] == ["id"] for name in names
    )
    if 5 * known >= len(names) or roles.matching(header, roles.VOCABULARY["item"][:1]):
        return False
    if set(sizes) == {0, 1}:
        return True
    blank = sum(count for count, size in zip(cells.values(), sizes, strict=True) if not size)
    is_sparse = 3 * blank >= cells.total()
    if len(names) < 3 or len(set(users)) < len(users):
        return False
    return is_sparse or (max(sizes) <= 10 and not numbered_items(names))


def numbered_items(header: list[str]) -> list[int]:
    """The columns named `Item 1`, `Item 2` and so on, if there are several."""
    parts = {n: re.fullmatch(r"(\D+)(\d{1,5})", roles.plain(name)) for n, name in enumerate(header)}
    numbers = {
        column: int(found[2])
        for column, found in parts.items()
        if found and roles.matching([found[1]], roles.VOCABULARY["item"][:2])
    }
    in_order = list(numbers.values()) in (list(range(n, n + len(numbers))) for n in (0, 1))
    return list(numbers) if in_order and len(numbers) > 1 else []


def first_rows(head: str, separator: str, count: int) -> list[list[str]]:
    try:
        rows = list(islice(parse(io.StringIO(head), separator), count))
    except csv.Error:  # an unclosed quote; the full parse names its line
        rows = [line.split(separator) for line in head.split("\n", count)[:count]]
    return [list(map(str.strip, row)) for row in rows]


def named_header(rows: list[list[str]], options: ReadOptions) -> int | None:
    """The row that names the most columns that we know, or that the user named."""
    named = {roles.plain(name) for name in options.named_columns().values()}
    named = {name for name in named if name and not name.isdecimal() and name != NO_COLUMN}
    best, most, fullest = None, 1, 0
    for number, row in enumerate(rows[:MAX_TITLE_ROWS]):
        cells = list(filter(None, row))
        names = {roles.plain(cell) for cell in cells if not cell.isdecimal()}
        known = len(names & _HEADER_NAMES) + 2 * len(names & named) if len(row) > 1 else 0
        # Data can hold words such as "book" too. So a header has more cells than any row above
        # it, or names both ids and holds no value.
        if known > most and (
            len(cells) > fullest
            or (roles.names_user_and_item(cells) and not any(c[-1].isdigit() for c in cells))
        ):
            best, most = number, known
        fullest = max(fullest, len(cells))
    return best


def _first_full_row(rows: list[list[str]]) -> int:
    """The first row below any comments, blank rows and titles of one cell."""
    filled = [number for number, row in enumerate(rows) if any(row)]
    for number in filled[:MAX_TITLE_ROWS]:
        first, *others = rows[number]
        # A lone id is a row with no item, not a title.
        is_title = not any(others) and not re.fullmatch(r"[^\s=\d]*\d\S*", first)
        if not COMMENT.match(first) and not is_title:
            return number
    return filled[0]


def _is_header(first: list[str], body: list[list[str]], label: str) -> bool:
    """Whether `first` names the columns, although in words that we do not know."""
    cells = list(filter(None, first))
    corner = not first[0] or roles.named_like("user", first[:1])
    if corner and len(first) > 3 and len(set(cells)) >= len(first) - 1 and is_wide(first, body):
        return True
    if any(roles.NUMBER.fullmatch(cell) or roles.looks_like_time(cell) for cell in cells):
        return False
    below = [[row[n] for row in body if n < len(row) and row[n]] for n in range(len(first))]
    if any(cell in values for cell, values in zip(first, below, strict=True)):
        return False
    if numbered_items(first) or any(roles.plain(cell) in _HEADER_NAMES for cell in cells):
        return True
    for cell, values in zip(first, below, strict=True):
        if cell and values and not is_mark_or_number(cell) and all(map(is_mark_or_number, values)):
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
