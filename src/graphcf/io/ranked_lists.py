"""Lists that another tool made: for each user, some items from the best down."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from graphcf.core.errors import DataError
from graphcf.data.ids import IdMap
from graphcf.data.report import ReadReport
from graphcf.data.texts import Texts
from graphcf.io.columns.ids import clean_ids, unescape
from graphcf.io.columns.numbers import parse_numbers
from graphcf.io.columns.roles import IDS, NUMBER, VOCABULARY, matching, named_like, plain
from graphcf.io.options import ReadOptions
from graphcf.io.sources import nesting
from graphcf.io.sources.opening import open_sources
from graphcf.io.sources.paths import is_path
from graphcf.io.tables import IrregularTextError, Table, literal, reading_errors

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

    from graphcf.data.interactions import Interactions

_OFFERED = "(rec|reco|recommendation|recommended|suggestion|suggested|predicted|top[kn]?)"
_ITEMS = re.compile(f"{_OFFERED}(item|product|movie|sku)?s?(ids?)?")
_NUMBERED = re.compile(rf"({_OFFERED}|item|product|movie|sku|rank|position)?(item)?(id)?(\d+)")
# A column that orders a list, from the surest name down, and whether high values come first.
_ORDERS = (
    (re.compile(f"({_OFFERED}|item|list)?(rank(ing)?|position|pos|rnk?|rownumber)"), False),
    (re.compile(r".*(score|prediction|probability|relevance|similarity|confidence)s?"), True),
    (re.compile(r"(pred(icted)?)?(rating|weight|value)s?|preds?|est|proba?|affinity"), True),
    (re.compile(f"dist(ance)?s?|({_OFFERED}|item|list)?(place|slot|order)"), False),
)
# In a list of items with their scores: [('a', 0.9), ('b', 0.8)], or [a:0.9,b:0.8].
_SCORED_ITEM = r"""['"]?([^,:'"()\[\]]+)['"]?(?:, ?-?[\d.eE-]+[)\]]|: ?-?\d*\.[\deE-]+)"""
_SCORED_LIST = re.compile(rf"\[([(\[]|(?=[^,]*:)){_SCORED_ITEM}")
_MOST_TIED = 0.25  # of the entries: more, and a user has several lists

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


def read_lists(source: Any, data: Interactions) -> RankedLists:
    """From a file, a frame or a mapping, whose columns may be named as those of `data` were."""
    if isinstance(source := _keyed_json(source) or _with_users(source), Mapping):
        return _from_mapping(source, data)
    with open_sources([source], ReadOptions(), is_log=False) as opened:
        try:
            return _read(opened.connection, opened.tables, data)
        except IrregularTextError:
            return _read(opened.connection, [t.tolerant() for t in opened.tables], data)


def _keyed_json(source: Any) -> Mapping[str, Any] | None:
    """A file such as {"ann": {"mug": 0.9}}, which a table would give a column for each user."""
    if is_path(source) and Path(source).suffix.lower() == ".json":
        with suppress(OSError, ValueError, RecursionError):  # the reader says what is wrong
            found = json.loads(Path(source).read_bytes())
            is_keyed = isinstance(found, dict) and len(found) > 2
            if is_keyed and not any(named_like(role, found) for role in IDS):
                return found if all(isinstance(v, dict | list) for v in found.values()) else None
    return None


def _with_users(frame: Any) -> Any:
    """Names the index of a pandas frame that has a numbered column for each place."""
    if type(frame).__module__.startswith("pandas") and frame.ndim == 2 and frame.shape[1] > 3:
        is_wide = frame.columns.dtype.kind == "i" and frame.dtypes.nunique() == 1
        if is_wide and not any(frame.index.names) and list(frame.index) != list(range(len(frame))):
            return frame.rename_axis("user")
    return frame


def _from_mapping(lists: Mapping[Any, Any], data: Interactions) -> RankedLists:
    try:
        rows = [[str(item) for item in _in_order(entries)] for entries in lists.values()]
    except (TypeError, LookupError):
        raise DataError("Map each user to a list of items, or to items and their scores.") from None
    users = np.arange(len(rows)).repeat(list(map(len, rows)))
    items = [item for row in rows for item in row]
    columns = (list(map(str, lists)), users), (items, np.arange(len(items)))
    return _assembled(*columns, np.zeros(len(items)), "a mapping from users to their items", data)


def _in_order(entries: Any) -> Iterable[Any]:
    """By score where it has that name or is a mapping's value. Pairs keep their order."""
    if isinstance(entries, Mapping):
        return sorted(entries, key=lambda item: -entries[item])
    if entries is None or isinstance(entries, str | int):
        return [] if entries is None else [entries]
    entries = list(entries)
    if all(isinstance(entry, Mapping) and "score" in entry for entry in entries):
        entries = sorted(entries, key=lambda entry: -entry["score"])
    return map(_item_of, entries)


def _item_of(entry: Any) -> Any:
    if isinstance(entry, Mapping):
        return list(entry.values())[(named_like("item", map(str, entry)) or [0])[0]]
    return entry[0] if isinstance(entry, tuple | list) else "" if entry is None else entry


def _read(connection: DuckDBPyConnection, tables: list[Table], data: Interactions) -> RankedLists:
    known = data.report.columns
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
        ((ranks, entries, kinds),) = connection.sql(
            "SELECT count(DISTINCT (who, number)), count(DISTINCT (who, number, what)), "
            "count(DISTINCT number) FROM listed WHERE NOT falling AND who <> '' AND number >= 0"
        ).fetchall()
    if kinds > 1 and ranks < (1 - _MOST_TIED) * entries:
        raise DataError(
            f"In {tables[0].label}, users have several items at one rank ({phrases[0]}). Keep one "
            "list for each user: that of one day, and of one model."
        )
    return _assembled(sides[0], sides[1], places, phrases[0], data)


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
    data: Interactions,
) -> RankedLists:
    """Each side is some texts and every entry's index among them. Ties keep their order."""
    users, owners = _ids(*who, "user", data.all_users)
    items, indices = _ids(*what, "item", data.all_items)
    if len(users) == np.count_nonzero(owners >= 0) <= len(owners) / 2:
        # Merged cells, or a pivot table: only a list's first row names its user.
        owners = owners[np.maximum.accumulate(np.arange(len(owners)) * (owners >= 0))]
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


def _ids(texts: list[str], numbers: np.ndarray, role: str, own: IdMap) -> tuple[IdMap, np.ndarray]:
    """The log's `own` ids give back the leading zeros that a spreadsheet or pandas drops."""
    known = list(map(str, own.decode(np.arange(len(own)))))
    padded = {one.lstrip("0"): one for one in known if re.fullmatch(r"0+[1-9]\d*", one)}
    if padded:
        padded |= {one: one for one in known}
        texts = [padded.get(text, text) for text in texts]
    ids, indices = clean_ids(unescape(Texts.of(texts)), role, ReadReport(), False, True)
    return ids, indices[numbers]


def _select(
    connection: DuckDBPyConnection, table: Table, known: Mapping[str, str]
) -> tuple[str, str]:
    """SQL for the columns `who`, `what` and `place`, and a phrase on how they were found."""
    user, items, order, falling = (
        _named(connection, table, known) if table.header else _unnamed(connection, table)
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


def _named(connection: DuckDBPyConnection, table: Table, known: Mapping[str, str]) -> _Columns:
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
    rest = [column for column in others if column not in (users[0], items[0])]
    return users[0], items[:1], *_order(connection, table, users[0], orders, rest)


def _order(
    connection: DuckDBPyConnection,
    table: Table,
    user: int,
    named: list[tuple[int, bool]],
    rest: list[int],
) -> tuple[int | None, bool]:
    """Of the columns that are `named` like an order, the first that varies. Else one of ranks."""
    with reading_errors(table.label):
        for column, falling in named:
            varies = f"SELECT min(c{column}::VARCHAR) <> max(c{column}::VARCHAR) FROM {table.sql}"
            if re.search(r"\d", "".join(table.values(column))) and (
                len(named) == 1 or connection.sql(varies).fetchall()[0][0]
            ):
                return column, falling
    if named:
        return named[0]
    for column in rest:
        if nesting.ATTRIBUTE.search(name := table.name(column)):
            continue
        if _are_ranks(table, column, user):
            return column, False
        values = table.values(column)
        if all(map(NUMBER.fullmatch, values)) and re.search(r"[.,]\d*[1-9]", " ".join(values)):
            raise DataError(
                f"Whether the column {name!r} of {table.label} orders the lists is unclear. Name "
                "it score or distance, or drop it to keep the order of the rows."
            )
    return None, False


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


def _are_ranks(table: Table, column: int, user: int = 0) -> bool:
    """Whether a column counts from 0 or 1 without gaps, and gives no user one number twice."""
    cells = [(r[user], r[column]) for r in table.sample if len(r) > max(user, column) and r[column]]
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
    if any(map(_SCORED_LIST.match, table.values(column))):
        return f"regexp_extract_all(c{column}, {literal(_SCORED_ITEM)}, 1)"
    users = table.values(0)
    one_row_each = len(set(users)) == len(users)
    plural = nesting.is_plural(table.name(column)) or (one_row_each and len(table.types) == 2)
    separator = plural and nesting.list_separator(table.values(column), plural, one_row_each)
    return nesting.bracketed_sql(table, column) or (
        nesting.split_sql(column, separator) if separator else None
    )
