"""Rows that are lists rather than a table's: a basket each, or a user followed by their items."""

from __future__ import annotations

import csv
import re
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import dropwhile, islice
from pathlib import Path

from graphcf.core.errors import DataError
from graphcf.io.columns import roles
from graphcf.io.options import ReadOptions
from graphcf.io.sources.delimited import clean_csv, csv_table
from graphcf.io.sources.layout import COMMENT, MARKS, SPACES, Layout, named_header, numbered_items
from graphcf.io.sources.text_files import scratch_file
from graphcf.io.tables import SAMPLE_ROWS, Table, shorten


@dataclass(frozen=True)
class Lines:
    has_users: bool
    """The first cell of a line is its user. Otherwise the line is a basket."""
    has_header: bool


def find_lines(
    rows: list[list[str]], label: str, options: ReadOptions, spaced: bool
) -> Lines | None:
    """How the first `rows` are lists, or None for a table.

    `spaced` text, with spaces or tabs, may also be adjacency lists, which `is_adjacency` tells.
    """
    rows = list(_below_comments(rows))
    if not rows or options.format not in (None, "baskets", "adjacency"):
        return None
    lists = [list(filter(None, row)) for row in rows]
    has_header = _starts_with_header(lists) if options.header is None else options.header
    named = named_header(rows, options)
    if options.format == "baskets":
        longest = max(map(len, lists))
        if has_header or named is not None:
            if max(map(len, rows[: 1 + (named or 0)])) >= longest and not _is_counting(lists[0]):
                return None  # a table with a column of lists
        elif longest == 1:
            return None
    if options.format is not None:
        has_users = (
            options.format == "adjacency"
            or options.user_col is not None
            or (has_header and bool(roles.named_like("user", lists[0][:1])))
            or _starts_with_keys(lists[has_header:])
        )
        return Lines(has_users, has_header)
    if (
        options.named_columns().keys() & roles.IDS
        or named is not None
        or all(cell.lower() in MARKS for cells in lists[1:] for cell in cells)
        or (has_header and not _is_counting(lists[0]) and len(lists[0]) > 1)
        or any(row[: len(cells)] != cells for row, cells in zip(rows, lists, strict=True))
    ):
        return None
    guess = _guess_lines(lists[has_header:], label, spaced)
    return None if guess is None else Lines(guess, has_header)


def _guess_lines(lists: list[list[str]], label: str, spaced: bool) -> bool | None:
    """Whether the lines start with a user, or None if they are not lists.

    A table's columns hold different things, whereas an item may come anywhere in a list.
    """
    lengths = set(map(len, lists))
    if len(lists) < 2 or max(lengths) < 2 or _has_measures(lists):
        return None
    firsts, seconds = ({cells[n] for cells in lists if len(cells) > n} for n in (0, 1))
    later = [cell for cells in lists for cell in cells[1:]]
    further = [cell for cells in lists for cell in cells[2:]]
    if not further and 5 * sum(len(cells) == 1 for cells in lists) < len(lists):
        return None
    are_words = not roles.mostly(_is_value, further or later)
    # Whether later cells also start lines, and whether third and later cells also come second.
    lead = are_words and 10 * sum(cell in firsts for cell in later) >= len(later)
    follow = are_words and 0 < len(further) <= 10 * sum(cell in seconds for cell in further)
    first_again = len(firsts) < len(lists)
    if spaced and not (lead and first_again):
        return None
    if len(lengths) > 1 and lead:
        return False
    if len(lengths) > 1 and follow:
        return True
    if len(lengths) > 2 or follow or (lead and sum(cell in firsts for cell in further)):
        raise _unclear(label, max(map(", ".join, lists), key=len))
    return None


def _below_comments(rows: Iterable[list[str]]) -> Iterator[list[str]]:
    return dropwhile(lambda row: COMMENT.match(row[0]), filter(any, rows))


def _starts_with_keys(lists: list[list[str]]) -> bool:
    """Whether each line starts with a number of its own, such as T17, and goes on in words."""
    firsts, later = {cells[0] for cells in lists}, [cell for cells in lists for cell in cells[1:]]
    has_digit = re.compile(r"\d").search
    is_keyed = 1 < len(lists) == len(firsts) and all(map(has_digit, firsts))
    return is_keyed and bool(later) and not roles.mostly(has_digit, later)


def _is_value(cell: str) -> bool:
    return bool(roles.NUMBER.fullmatch(cell)) or roles.looks_like_time(cell)


def _unclear(label: str, line: str) -> DataError:
    return DataError(
        f"{label} could be a table or lists, with lines such as {shorten(line)}. Say which: "
        "--format csv for a table, --format baskets if each line is a basket, or "
        "--format adjacency if each line is a user and then their items."
    )


def _is_counting(cells: list[str]) -> bool:
    """Whether the row is 0, 1, 2 and so on, which pandas writes for columns without names."""
    return cells == list(map(str, range(len(cells))))


def _starts_with_header(lists: list[list[str]]) -> bool:
    first, below = lists[0], {cell for cells in lists[1:] for cell in cells}
    if below.intersection(first):
        return False
    if _is_counting(first):
        return bool(below) and not roles.mostly(_is_value, list(below))
    return bool(
        roles.named_like("item", first[-1:])
        or roles.named_like("user", first[:1])
        or roles.plain(first[-1]) in ("basket", "baskets", "transaction", "transactions")
        or numbered_items(first)
    )


def lines_table(
    files: Iterable[Iterable[list[str]]], lines: Lines, label: str, format: str, scratch: Path
) -> Table:
    """A row for each item of each line, in the order written."""
    path, number = scratch_file(scratch), 0
    with clean_csv(path) as write:
        for rows in files:
            lists = ([cell for cell in map(str.strip, row) if cell] for row in rows)
            for cells in islice(_below_comments(lists), lines.has_header, None):
                number += 1
                # Line numbers alone would join the baskets of this log with those of an update.
                digest = zlib.crc32(",".join(cells).encode(errors="replace"))
                user = cells.pop(0) if lines.has_users else f"{number}-{digest:08x}"
                write([(user, item) for item in cells or [""]])
    with path.open(encoding="utf-8", newline="") as text:
        sample = list(islice(csv.reader(text), SAMPLE_ROWS))
    table = csv_table([path], Layout("", 0, ("user", "item"), 2, sample), label, format)
    note = (
        "Each line is a user and then their items."
        if lines.has_users
        else f"Each of {number:,} lines is a basket, and counts as a user of its own."
    )
    return replace(table, notes=(note,), from_baskets=not lines.has_users)


def is_adjacency(layout: Layout, label: str) -> bool:
    """Whether each line of text with spaces or tabs is a user followed by their items."""
    rows = [list(filter(None, row)) for row in layout.rows]
    if layout.header is not None or not layout.separator.isspace():
        return False
    if any(
        "" in row[: len(cells)] or " " in "".join(row)
        for row, cells in zip(layout.rows, rows, strict=True)
    ):
        return False
    widths = {len(row) for row in rows}
    repeats = len(rows) - len({row[0] for row in rows})
    ragged, long, spaces = len(widths) > 1, max(widths) > 4, layout.separator == SPACES
    if max(widths) <= 2:
        return 1 in widths and not repeats and spaces
    if _has_measures(rows) or not (ragged or (spaces and not repeats)):
        return False
    if not repeats:
        if ragged or long or _same_kind([row[1] for row in rows], [row[2] for row in rows]):
            return True
    elif not long and len(widths) == 2:  # a table whose last column may be empty
        return False
    elif long and all(map(str.isdecimal, rows[-1])) and 10 * repeats <= len(rows):
        return True
    raise _unclear(label, " ".join(rows[0]))


def _has_measures(rows: list[list[str]]) -> bool:
    """Whether a column after the second holds ratings or times, where the second holds ids."""
    items = [row[1] for row in rows if len(row) > 1]
    for column in (2, 3):
        values = [row[column] for row in rows if len(row) > column]
        for test in (roles.looks_like_time, re.compile(r"-?\d+[.,]\d+").fullmatch):
            if roles.mostly(test, values) and not any(map(test, items)):
                return True
        is_usual = 2 * len(values) > len(rows)
        if is_usual and roles.looks_like_ratings(values) and not roles.looks_like_ratings(items):
            return max(map(len, rows)) <= 4
    return False


def _same_kind(items: list[str], others: list[str]) -> bool:
    """Whether `others` are items too: many occur among `items`, and they are not counts."""
    shared = set(items) & set(others)
    if not any(map(roles.NUMBER.fullmatch, others)):
        return bool(shared)
    ordered = sorted(items + others, key=lambda text: (len(text), text))
    low = set(ordered[: len(ordered) // 4])
    # Counts pile up at the low end; items spread like the other items.
    return len(shared) >= 10 and sum(value in low for value in others) < 0.4 * len(others)
