"""Lists that another tool made: for each user, some items from the best down."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from graphcf.core.errors import DataError
from graphcf.data.ids import IdMap
from graphcf.data.report import ReadReport
from graphcf.data.texts import Texts
from graphcf.io.columns.ids import clean_ids, unescape
from graphcf.io.columns.numbers import parse_numbers
from graphcf.io.columns.roles import IDS, NUMBER, VOCABULARY, matching, plain
from graphcf.io.options import ReadOptions
from graphcf.io.sources import nesting
from graphcf.io.sources.opening import open_sources
from graphcf.io.tables import IrregularTextError, Table, literal, reading_errors

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_OFFERED = "(rec|reco|recommendation|recommended|suggestion|suggested|predicted|top[kn]?)"
_ITEMS = re.compile(f"{_OFFERED}(item|product|movie|sku)?s?(ids?)?")
_NUMBERED = re.compile(rf"({_OFFERED}|item|product|movie|sku|rank|position)?(item)?(id)?(\d+)")
# A column that orders a list, from the surest name down, and whether high values come first.
_ORDERS = (
    (re.compile(f"({_OFFERED}|item|list)?(rank(ing)?|position|pos|place|slot|order|rn)"), False),
    (re.compile(r".*(score|prediction|probability|relevance|similarity|confidence)s?"), True),
    (re.compile(r"(pred(icted)?)?(rating|weight|value)s?|preds?|est|proba?|affinity"), True),
    (re.compile(r"dist(ance)?s?"), False),
)

_Columns = tuple[int, list[int], int | None, bool]
"""Those of the user, of the items and of their order, and whether that falls."""


class RankedLists(NamedTuple):
    """A row for each of `users`, in CSR form. An item that a list repeats keeps its best place."""

    users: IdMap
    items: IdMap
    indptr: np.ndarray
    indices: np.ndarray
    repeated: np.ndarray
    """For each user, the entries that were such repeats."""
    blank: int
    """Entries without a user or an item."""
    understood: str
    """Which columns were taken, as a phrase."""


def read_lists(source: Any, known_columns: Mapping[str, str]) -> RankedLists:
    """From a file, a frame, or a mapping from users to their items.

    `known_columns` has the names that a log gives its user and item columns.
    """
    if isinstance(source, Mapping):
        return _from_mapping(source)
    with open_sources([source], ReadOptions(), is_log=False) as opened:
        try:
            return _read(opened.connection, opened.tables, known_columns)
        except IrregularTextError:
            return _read(opened.connection, [t.tolerant() for t in opened.tables], known_columns)


def _from_mapping(lists: Mapping[Any, Any]) -> RankedLists:
    rows = [[items] if isinstance(items, str | int) else list(items) for items in lists.values()]
    users = np.arange(len(rows)).repeat(list(map(len, rows)))
    items = [str(item) for row in rows for item in row]
    columns = (list(map(str, lists)), users), (items, np.arange(len(items)))
    return _assembled(*columns, np.zeros(len(items)), "a mapping from users to their items")


def _read(
    connection: DuckDBPyConnection, tables: list[Table], known: Mapping[str, str]
) -> RankedLists:
    flat = [nesting.parse_records(connection, nesting.flatten(connection, t)) for t in tables]
    selects, phrases = zip(*(_select(connection, table, known) for table in flat), strict=True)
    with reading_errors(tables[0].label):
        connection.execute(f"CREATE TABLE listed AS {' UNION ALL '.join(selects)}")
        sides = []
        for side in "who", "what":
            connection.execute(f"CREATE TABLE {side}s AS SELECT DISTINCT {side} FROM listed")
            texts = connection.sql(f"SELECT {side} FROM {side}s ORDER BY rowid").fetchall()
            numbers = connection.sql(
                f"SELECT ids.rowid AS n FROM listed JOIN {side}s AS ids USING ({side}) "
                "ORDER BY listed.rowid"
            )
            sides.append(([text for (text,) in texts], np.asarray(numbers.fetchnumpy()["n"])))
        places = _places(connection, tables[0])
    return _assembled(sides[0], sides[1], places, phrases[0])


def _places(connection: DuckDBPyConnection, table: Table) -> np.ndarray:
    """For each entry, a number by which the best comes first. NaN if it has none."""
    query = "SELECT coalesce(number, 'nan') AS n, falling, unusual FROM listed ORDER BY rowid"
    numbers, falling, unusual = connection.sql(query).fetchnumpy().values()
    numbers, is_unusual = np.array(numbers), ~np.ma.getmaskarray(unusual)
    if is_unusual.any():
        texts, places = np.unique(np.asarray(unusual[is_unusual], str), return_inverse=True)
        has_fractions = bool((np.modf(numbers[~is_unusual])[0] > 0).any())
        try:
            values, _ = parse_numbers(
                texts.tolist(), "rank or score", None, table.separator, has_fractions
            )
        except DataError as error:
            cause = str(error).partition(". ")[0].replace("'rank or score'", "of ranks or scores")
            raise DataError(f"In {table.label}, {cause}. Write it as a plain number.") from None
        numbers[is_unusual] = values[places]
    return np.where(falling, -numbers, numbers)


def _assembled(
    who: tuple[list[str], np.ndarray],
    what: tuple[list[str], np.ndarray],
    places: np.ndarray,
    understood: str,
) -> RankedLists:
    """Each side is some texts and every entry's index among them. Ties keep their order."""
    (users, owners), (items, indices) = _ids(*who, "user"), _ids(*what, "item")
    order = np.lexsort((places, owners))
    order = order[(owners[order] >= 0) & (indices[order] >= 0)]
    if not len(order):
        raise DataError(f"The lists are empty ({understood}). Give a row for each user and item.")
    owners, indices = owners[order], indices[order]
    first = np.zeros(len(order), bool)
    first[np.unique(owners.astype(np.int64) << 32 | indices, return_index=True)[1]] = True
    indptr = owners[first].searchsorted(np.arange(len(users) + 1))
    repeated, blank = np.bincount(owners[~first], minlength=len(users)), len(places) - len(order)
    return RankedLists(users, items, indptr, indices[first], repeated, blank, understood)


def _ids(texts: list[str], numbers: np.ndarray, role: str) -> tuple[IdMap, np.ndarray]:
    ids, indices = clean_ids(unescape(Texts.of(texts)), role, ReadReport(), False, True)
    return ids, indices[numbers]


def _select(
    connection: DuckDBPyConnection, table: Table, known: Mapping[str, str]
) -> tuple[str, str]:
    """SQL for the columns `who`, `what` and `place`, and a phrase on how they were found."""
    user, items, order, falling = (
        _named(table, known) if table.header else _unnamed(connection, table)
    )
    listed = _list_sql(table, items)
    what = f"unnest({listed})" if listed else table.id_sql(items[0])
    place, told = "NULL", "in the order given"
    if order is not None and (values := _list_sql(table, [order]) if listed else f"c{order}"):
        place = f"unnest({values})" if listed else values
        told = f"{'highest' if falling else 'lowest'} {table.name(order)} first"
    # Files that were joined end to end repeat their header.
    is_row = f"who IS DISTINCT FROM {literal(table.name(user))}" if table.header else "true"
    # With three decimals, a point may be one between thousands.
    sql = f"""SELECT coalesce(who, '') AS who, coalesce(what, '') AS what, {falling} AS falling,
        TRY_CAST(place AS DOUBLE) AS number, CASE WHEN number IS NULL OR (typeof(place) = 'VARCHAR'
        AND place::VARCHAR LIKE '%.___') THEN place::VARCHAR END AS unusual
        FROM (SELECT {table.id_sql(user)} AS who, {what} AS what, {place} AS place FROM {table.sql})
        WHERE {is_row}"""
    names = " to ".join(dict.fromkeys(table.name(each) for each in (items[0], items[-1])))
    return sql, f"user = {table.name(user)}, item = {names}, {told}"


def _named(table: Table, known: Mapping[str, str]) -> _Columns:
    header = table.header or []
    names = [plain(name.rpartition(".")[2]) for name in header]
    orders = [
        (column, falling)
        for pattern, falling in _ORDERS
        for column, name in enumerate(names)
        if pattern.fullmatch(name)
    ]
    # A frame's index has no name, or the one that pandas gives it.
    others = [
        column
        for column, name in enumerate(names)
        if name not in ("", "index", "unnamed0", "indexlevel0") and column not in dict(orders)
    ]
    taken = set(range(len(names))) - set(others)
    users, items = (
        matching(header, [{plain(known.get(role, ""))} - {""}, *VOCABULARY[role]], taken)
        for role in IDS
    )
    items = [n for n in others if _ITEMS.fullmatch(names[n])] or items
    places = {n: int(found[5]) for n in others if (found := _NUMBERED.fullmatch(names[n]))}
    if len(places) > 1 and not items:
        rest = [n for n in range(len(names)) if n not in places]
        return (users or rest or [0])[-1], sorted(places, key=places.__getitem__), None, False
    rest = [column for column in others if column not in users + items]
    if len(rest) == (not users) + (not items):
        users, items = users or rest[:1], items or rest[-1:]
    if users and not items and not rest and orders:  # such as a column `prediction` of lists
        items = [orders.pop()[0]]
    if not (users and items):
        raise DataError(
            f"Which columns of {table.label} hold the user and the item is unclear. Name them user "
            f"and item, beside any rank or score. {table.describe_columns()}"
        )
    return users[0], items[:1], *(orders[0] if orders else (None, False))


def _unnamed(connection: DuckDBPyConnection, table: Table) -> _Columns:
    width = len(table.types)
    if width < 2:
        raise DataError(f"{table.label} has one column. Lists need a user and an item in each row.")
    if width == 6 and set(table.values(1)) <= {"Q0", "0"}:  # a TREC run, which its scores order
        return 0, [2], 4, True
    with reading_errors(table.label):
        found = connection.sql(f"SELECT count(c0) = count(DISTINCT c0) FROM {table.sql}").fetchall()
    is_scored = width == 3 and all(value == "1" or "." in value for value in table.values(2))
    if found[0][0] and not is_scored:  # each line is a user and their items
        return 0, list(range(1, width)), None, False
    numeric = [n for n in range(2, width) if all(map(NUMBER.fullmatch, table.values(n)))]
    ranks = [
        column for column in range(1, min(width, 4) * (width > 2)) if _are_ranks(table, column)
    ]
    if ranks:
        return 0, [2 if ranks[-1] == 1 else 1], ranks[-1], False
    return 0, [1], next(iter(numeric), None), True


def _are_ranks(table: Table, column: int) -> bool:
    """Whether a column counts from 0 or 1 without gaps, and gives no user one number twice."""
    cells = [(row[0], row[column]) for row in table.sample if len(row) > column and row[column]]
    if not (cells and all(re.fullmatch(r"\d{1,9}(\.0)?", cell) for _, cell in cells)):
        return False
    numbers = {int(float(cell)) for _, cell in cells}
    is_a_count = min(numbers) <= 1 and max(numbers) - min(numbers) < 1.1 * len(numbers)
    return is_a_count and len(set(cells)) > 0.9 * len(cells)


def _list_sql(table: Table, columns: list[int]) -> str | None:
    """The cells as a list of text, unless they are one cell with one value."""
    if len(columns) > 1:
        return f"list_filter([{', '.join(map(table.id_sql, columns))}], lambda x: trim(x) <> '')"
    (column,) = columns
    if table.holds_lists(column):
        return f"c{column}::VARCHAR[]"
    if table.types[column] != "VARCHAR":
        return None
    users = table.values(0)
    one_row_each = len(set(users)) == len(users)
    plural = nesting.is_plural(table.name(column)) or (one_row_each and len(table.types) == 2)
    separator = plural and nesting.list_separator(table.values(column), plural, one_row_each)
    return nesting.bracketed_sql(table, column) or (
        nesting.split_sql(column, separator) if separator else None
    )
