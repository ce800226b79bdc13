"""From a table of any shape to one with a row for each user and item.

Records become columns, lists become rows, and a users × items sheet is unpivoted. This comes
before the columns are chosen, which therefore deals with plain tables only.
"""

from __future__ import annotations

import re
from dataclasses import replace
from typing import TYPE_CHECKING

from graphcf.core.errors import DataError
from graphcf.io.columns.roles import (
    IDS,
    KNOWN_NAMES,
    VOCABULARY,
    given_columns,
    looks_like_ratings,
    looks_like_time,
    matching,
    mostly,
    named_like,
    plain,
    words,
)
from graphcf.io.options import ReadOptions
from graphcf.io.sources import nesting
from graphcf.io.sources.layout import MARKS, SEPARATORS, is_mark_or_number, is_wide, numbered_items
from graphcf.io.tables import SAMPLE_ROWS, Table, derived_table, literal, reading_errors, shorten

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_ZERO_OR_ONE = ("0", "1", "0.0", "1.0")
_INNERMOST = re.compile(r"[\[(][^\[\]()]+[\])]")
_TOTALS = ("total", "totals", "grand total")


def reshape(connection: DuckDBPyConnection, table: Table, options: ReadOptions) -> Table:
    table = nesting.flatten(connection, table)
    named = options.named_columns()
    if options.format == "wide" or (
        options.format is None and "item" not in named and is_wide(table.header or [], table.sample)
    ):
        return _unpivot(connection, table.tolerant(), options)
    if not all(_candidates(table, options, role) for role in (*IDS, *named)):
        table = nesting.parse_records(connection, table)
    if "item" not in named:
        table = _gather_items(connection, table, options)
    users, items = (_candidates(table, options, role) for role in IDS)
    if found := _list_of_items(table, options, users, items):
        column, separator = found
        alone = len(table.types) == 1 or (options.format == "baskets" and not users)
        _refuse_tuples(table, column, alone and options.format is None)
        table = _unnest(connection, table.tolerant(), column, separator, numbered=alone)
    elif users and table.holds_lists(users[0]):
        table = _unnest(connection, table, users[0], None, numbered=False)
    elif options.format == "baskets" and len(table.types) == 1:
        table = _unnest(connection, table.tolerant(), 0, ",", numbered=True)
    elif table.header is None and len(table.types) > 4:
        advice = "For a basket a line add --format baskets, and for users × items --format wide."
        table = replace(table, advice=advice)
    elif table.header is not None and not items and "item" not in named:
        table = _unless_sheet(table, users)
    return table


def _unless_sheet(table: Table, users: list[int]) -> Table:
    """Refuse what is nearly a users × items sheet, or one of its columns would become the item."""
    names = [name for n, name in enumerate(table.names()) if n not in users]
    numbers = sum(
        mostly(is_mark_or_number, table.values(n)) and plain(table.name(n)) not in KNOWN_NAMES
        for n in range(len(table.types))
        if n not in users
    )
    if numbers < max(2, 0.6 * len(names)):
        return table
    owners = table.values(users[0] if users else 0)
    has_ids = any(words(name)[-1:] == ["id"] for name in names)
    if numbers < 3 or has_ids or len(set(owners)) < len(owners):
        return replace(table, advice="If each column is an item, add --format wide.")
    raise DataError(
        f"{table.label} has no column named like the item, and mostly columns of numbers. If each "
        "of those is an item, add --format wide. Otherwise name the columns with --user-col and "
        f"--item-col. {table.describe_columns()}"
    )


def _candidates(table: Table, options: ReadOptions, role: str) -> list[int]:
    """The columns that are named for `role`. Lists count only if no plain column does."""
    if (given := options.named_columns().get(role)) is not None:
        found = given_columns(given, table.names())
    elif table.header is None:
        found = [IDS.index(role)] if role in IDS and len(table.types) > 1 else []
    else:
        found = named_like(role, table.header)
    return [column for column in found if not table.holds_lists(column)] or found


def _gather_items(connection: DuckDBPyConnection, table: Table, options: ReadOptions) -> Table:
    """One list in place of the columns `Item 1`, `Item 2` and so on."""
    header, width = table.header or [], len(table.types)
    slots = numbered_items(header)
    has_lists = any(map(table.holds_lists, range(width)))
    if table.header is None and options.format == "baskets" and width > 1 and not has_lists:
        users = _candidates(table, options, "user") if options.user_col is not None else []
        slots = [column for column in range(width) if column not in users]
    if not slots or matching(header, VOCABULARY["item"][:1], slots):
        return table
    counts = named_like("item", header, slots)  # such as "Item(s)"
    kept = [named for n, named in enumerate(table.columns()) if n not in (*slots, *counts)]
    cells = ", ".join(map(table.id_sql, slots))
    items = "item", f"list_filter([{cells}], lambda x: trim(x) <> '')"
    return derived_table(connection, table.tolerant(), [*kept, items])


def _list_of_items(
    table: Table, options: ReadOptions, users: list[int], items: list[int]
) -> tuple[int, str | None] | None:
    """The column whose cells are lists of items, with their separator if they have one."""
    told = options.format == "baskets"
    owners = table.values(users[0]) if users else []
    one_row_each = told or len(set(owners)) >= 0.9 * len(owners)
    found: dict[int, str | None] = {}
    for column in items or _unnamed_candidates(table, users):
        if table.holds_lists(column):
            found[column] = None
        elif table.types[column] == "VARCHAR" and options.format not in ("csv", "tsv"):
            values, plural = table.values(column), told or nesting.is_plural(table.name(column))
            if nesting.bracketed_sql(table, column):
                found[column] = None
            elif separator := nesting.list_separator(values, plural, one_row_each):
                found[column] = separator
    if len(found) < len(items) or not found or (options.item_col is not None and not items):
        return None
    # The fields of one list of records are one list. Of several lists, none may be guessed.
    names = [table.name(column) for column in found]
    sources = {
        name.partition(".")[0] if not items else name.rpartition(".")[0] or name for name in names
    }
    if len(sources) > 1:
        raise DataError(
            f"{table.label} has lists in {', '.join(map(shorten, names[:10]))}. "
            "Name the one that holds the items with --item-col."
        )
    column = min(found, key=lambda n: table.types[n].count("["))
    return column, found[column]


def _unnamed_candidates(table: Table, users: list[int]) -> list[int]:
    """The columns that may hold lists of items although none is named like the item.

    There are none if a plain column of ids could be the item.
    """
    others = [n for n in range(len(table.types)) if n not in users]
    baskets = named_like("basket", table.header or [])
    keyed = [
        n
        for n in others
        if n not in baskets and not table.holds_lists(n) and plain(table.name(n)).endswith("id")
    ]
    if len(keyed) > (not users):
        return []
    return [n for n in others if not nesting.ATTRIBUTE.search(table.name(n).partition(".")[0])]


def _unnest(
    connection: DuckDBPyConnection, table: Table, column: int, separator: str | None, numbered: bool
) -> Table:
    """A row for each entry of `column`. If `numbered`, each of the old rows becomes a user."""
    name = table.name(column)
    how = f", split at {SEPARATORS[separator]}" if separator else ""
    note = f"Each entry of the lists in {name!r} is a row{how}."
    if separator and table.separator:
        note += " If those are whole ids, add --format csv."
    if numbered:
        note = "Each row is a basket, and counts as a user of its own."
        user = _basket_id_sql(f"c{column}::VARCHAR")
        columns = table.columns()
        columns[column] = "item", f"c{column}"
        table = derived_table(connection, table, [("user", user), *columns])
        column += 1
    headerless = table.header is None
    while True:
        lists = _lists_in_step(connection, table, column, separator)
        # An empty list keeps its row, so that it is counted as one with no item.
        columns = [
            (title, f"unnest(CASE WHEN len({lists[n]}) > 0 THEN {lists[n]} ELSE [NULL] END)")
            if n in lists
            else (title, cell)
            for n, (title, cell) in enumerate(table.columns())
        ]
        table = derived_table(connection, table, columns)
        if not table.holds_lists(column):
            header = None if headerless else table.header
            notes = (*table.notes, note)
            return replace(table, header=header, notes=notes, from_baskets=separator is not None)


def _basket_id_sql(text: str) -> str:
    """The row's number and a digest of it. Numbers alone would join the baskets of two files."""
    return f"concat(row_number() OVER (), '-', md5({text})[:8])"


def _lists_in_step(
    connection: DuckDBPyConnection, table: Table, column: int, separator: str | None
) -> dict[int, str]:
    """SQL for `column` as a list, and for other lists of the same lengths, such as the times."""
    lists, doubtful = {}, set()
    for n, kind in enumerate(table.types):
        if table.holds_lists(n):
            lists[n] = f"c{n}" if kind.endswith("[]") else f"c{n}[:]"
        elif kind == "VARCHAR" and (bracketed := nesting.bracketed_sql(table, n)):
            lists[n] = bracketed
        elif kind == "VARCHAR" and separator:
            lists[n] = nesting.split_sql(n, separator)
            doubtful.add(n)
    length = f"len({lists[column]})"
    tests = [
        f"bool_and(coalesce(len({sql}), {length}) = {length}) AND count({sql}) > 0"
        # Any text has parts. They must vary in number with the items, or be named like a list.
        + f" AND max({length}) > {1 if nesting.is_plural(table.name(n)) else f'min({length})'}"
        * (n in doubtful)
        for n, sql in lists.items()
    ]
    rows = f"(FROM {table.sql} WHERE {length} > 0 LIMIT {SAMPLE_ROWS})"
    with reading_errors(table.label):
        (verdicts,) = connection.sql(f"SELECT {', '.join(tests)} FROM {rows}").fetchall()
    return {
        n: lists[n] for n, in_step in zip(lists, verdicts, strict=True) if in_step or n == column
    }


def _refuse_tuples(table: Table, column: int, may_be_rows: bool) -> None:
    """Refuse short lists of one length, which may be [item, rating] or [user, item] pairs."""
    name, values = table.name(column), table.values(column)
    nested = [value for value in values if re.match(r"\[\s*[\[(]", value) and "." not in name]
    if not nested and (not may_be_rows or nesting.is_plural(name)):
        return
    parts = [part for value in nested or values for part in _INNERMOST.findall(value)]
    if len(parts) > 2 and {part.count(",") for part in parts} in ({1}, {2}, {3}):
        raise DataError(
            f"The column {name!r} of {table.label} holds tuples, such as {shorten(parts[0])}. "
            'Name their parts, as in {"item": 7, "rating": 4}'
            + ("." if nested else ", or add --format baskets if each is a basket.")
        )


def _holds_marks(values: list[str]) -> bool:
    """Whether a sheet's first column holds marks or ratings, and not the users."""
    if set(map(str.lower, values)) <= {*MARKS, *_ZERO_OR_ONE}:
        return True
    are_ratings = all(map(is_mark_or_number, values)) and looks_like_ratings(values)
    return are_ratings and len(set(values)) < len(values)


def _unpivot(connection: DuckDBPyConnection, table: Table, options: ReadOptions) -> Table:
    """A row for each cell that is neither blank nor a no. Columns of text or times are kept."""
    everything = range(len(table.types))
    by_position = table.header is None and options.user_col is None
    users = [] if by_position else _candidates(table, options, "user")[:1]
    if options.user_col is not None and not users:
        return table  # choosing the columns will say so
    times = [
        n for n in _candidates(table, options, "time") if mostly(looks_like_time, table.values(n))
    ]
    first = next((n for n in everything if n not in times), 0)
    if not users and not _holds_marks(table.values(first)):  # if it does, each row is a basket
        users = [first]
    others = [
        n
        for n in everything
        if n not in users
        and (n in times or (table.values(n) and not mostly(is_mark_or_number, table.values(n))))
    ]
    totals = [n for n in everything if table.name(n).lower() in _TOTALS]
    items = sorted(set(everything) - {*users, *others, *totals})
    if not items:
        raise DataError(
            f"{table.label} is not a users × items sheet: that has items in its first row, users "
            f"in its first column, and numbers or marks between. {table.describe_columns()}"
        )
    cells = f"[{', '.join(f'c{n}::VARCHAR' for n in items)}]"
    if users:
        user = f"c{users[0]}"
        totals_sql = ", ".join(map(literal, _TOTALS))
        rows = f"WHERE coalesce(lower(trim({user}::VARCHAR)) NOT IN ({totals_sql}), true)"
    else:
        user, rows = _basket_id_sql(f"{cells}::VARCHAR"), ""
    kept = "".join(f", c{n}" for n in others)
    titles = [table.name(n) for n in items]
    record = titles[0].partition(".")[0] + "."  # as in {"ratings": {"Up": 5, "Heat": 3}}
    if table.format == "JSON" and all(title.startswith(record) for title in titles):
        titles = [title.removeprefix(record) for title in titles]
    names = f"[{', '.join(map(literal, titles))}]"
    pairs = (
        f"SELECT owner, unnest({names}) AS title, lower(trim(unnest(cells))) AS cell{kept} "
        f"FROM (SELECT {user} AS owner, {cells} AS cells{kept} FROM {table.sql} {rows})"
    )
    marked = " ".join(f"WHEN {literal(mark)} THEN '{value}'" for mark, value in MARKS.items())
    value = f"CASE cell {marked} ELSE cell END"
    zero = f"TRY_CAST(replace({value}, ',', '.') AS DOUBLE) IS NOT DISTINCT FROM 0"
    source = replace(table, sql=f"(FROM ({pairs}) WHERE cell <> '' AND NOT ({zero}))")
    weight = str(options.weight_col or "")
    if not weight or weight.isdecimal() or weight == "none":
        weight = "weight" if options.min_rating is None else "rating"
    down, across = "user", "item"
    if options.user_col is None and users and users == _candidates(table, options, "item")[:1]:
        down, across = across, down
    columns = [(down, "owner"), (across, "title"), (weight, value)]
    table = derived_table(connection, source, columns + [(table.name(n), f"c{n}") for n in others])
    note = f"Read {len(items):,} columns as {across}s, and each cell but a blank or 0 as a row."
    if others or totals:
        left = ", ".join(shorten(source.name(n)) for n in (*others, *totals)[:10])
        note += f" These are not {across}s: {left}."
    return replace(table, notes=(*table.notes, note))
