"""Item names and attributes from a second source."""

from __future__ import annotations

import re
from itertools import chain
from typing import TYPE_CHECKING, Any

import nanoarrow
import numpy as np

from graphcf.core.errors import DataError
from graphcf.data.catalog import NAME, Catalog
from graphcf.data.ids import IdMap
from graphcf.data.interactions import Interactions
from graphcf.data.report import ReadReport
from graphcf.data.texts import Texts
from graphcf.io.columns.ids import clean_ids
from graphcf.io.columns.roles import CATALOG_ID, CATALOG_NAME, NUMBER, matching, mostly, plain
from graphcf.io.embeddings import embedding_columns, read_embeddings
from graphcf.io.options import ReadOptions
from graphcf.io.rules import Rules
from graphcf.io.sources import nesting
from graphcf.io.sources.opening import open_sources
from graphcf.io.tables import IrregularTextError, Table, literal, reading_errors, shorten

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_NO_NAME = re.compile(rf"(?i)^\w+://|\S\|\S|^(\[.*\]|true|false|yes|no|{NUMBER.pattern})$")
_SPACE = literal(" \t\r\n\xa0")


def with_catalog(
    data: Interactions, source: Any, options: ReadOptions, is_update: bool = False
) -> Interactions:
    """`data` with all the items of `source`, whose cells replace those that they had."""
    with open_sources([source], ReadOptions(encoding=options.encoding), is_log=False) as opened:
        try:
            ids, catalog, (table, key, name) = _read(opened.connection, opened.tables, data)
        except IrregularTextError:
            tables = [table.tolerant() for table in opened.tables]
            ids, catalog, (table, key, name) = _read(opened.connection, tables, data)
    is_listed = ids.translate(data.all_items) >= 0
    known = int(is_listed[: len(data.items)].sum())
    # An update may list just the new products. A whole catalogue of strangers is misspelled.
    is_addition = is_update and data.catalog is not None and 2 * len(ids) <= len(data.all_items)
    if not (is_listed.any() or is_addition):
        theirs, ours = next(iter(table.values(key)), ""), str(data.items.decode([0])[0])
        raise DataError(
            f"No id in the catalogue {table.label} is an item of the data: it has "
            f"{shorten(theirs)} in {table.name(key)!r}, and the data has {shorten(ours)}. "
            "Give the ids' column the same name in both, and spell the ids alike."
        )
    chosen = f"item = {table.name(key)}" + ("" if name is None else f", name = {table.name(name)}")
    chosen += "".join(f", embeddings = {title}" for title in catalog.embeddings)
    others = f", and {len(ids) - known:,} others" * (len(ids) > known)
    data.report.note(
        f"The catalogue ({chosen}) lists {known:,} of the {len(data.items):,} items{others}."
    )
    return data.with_catalog(ids, catalog)


def _read(
    connection: DuckDBPyConnection, tables: list[Table], data: Interactions
) -> tuple[IdMap, Catalog, tuple[Table, int, int | None]]:
    """The ids, a catalogue in their order, and the last table with its id and name columns."""
    selects = []
    attributes: dict[str, int] = {}  # each one's number, from 1; the name is number 0
    embedded: dict[str, list[str]] = {}
    for table in tables:
        table = nesting.parse_records(connection, nesting.flatten(connection, table))
        key, vectors = _id_column(table, data), embedding_columns(table)
        name = _name_column(table, [key, *vectors], data)
        cells = {0: "''" if name is None else _cell_sql(table, name, is_name=True)}
        for column, title in enumerate(table.names()):
            if column not in (key, name, *vectors) and (not table.header or table.header[column]):
                number = attributes.setdefault(title, len(attributes) + 1)
                cells.setdefault(number, _cell_sql(table, column, is_name=False))
        listed = "".join(f", {sql} AS a{number}" for number, sql in cells.items())
        item = _trimmed(table.id_sql(key))
        # Files that were joined end to end repeat their header.
        header = f" AND {item} <> {literal(table.name(key))}" if table.header else ""
        rows = f"FROM {table.sql} WHERE {item} <> ''{header}"
        selects.append(f"SELECT {item} AS item{listed} {rows}")
        for column, sql in vectors.items():
            select = f"SELECT {item} AS item, {sql} AS vector {rows}"
            embedded.setdefault(table.name(column), []).append(select)
    with reading_errors(table.label):
        written, text, offsets = _by_item(connection, selects, 1 + len(attributes))
        embeddings = {
            title: read_embeddings(connection, title, own, len(written))
            for title, own in embedded.items()
        }
    ids, indices = clean_ids(written, "item", ReadReport(), integers=False, several_files=True)
    # Of two spellings of one id, such as 7 and 7.0, the first counts. What is no id is negative.
    numbers, first_rows = np.unique(indices, return_index=True)
    title = NAME if name is None else table.name(name)
    catalog = Catalog(list(attributes), text, offsets, title, embeddings)
    return ids, catalog.take(first_rows[numbers >= 0]), (table, key, name)


def _id_column(table: Table, data: Interactions) -> int:
    """Of several columns of ids, such as sku and product_id, the one that the log uses."""
    header = table.header or []
    logged = [
        data.report.columns.get("item", ""),
        *Rules.of(data.rules).found.columns.get("item", ()),
    ]
    lists = list(filter(table.holds_lists, range(len(table.types))))
    keys = matching(header, [set(map(plain, logged)) - {""}], lists)
    others = [column for names in CATALOG_ID for column in matching(header, [names], lists)]

    def items_in(column: int) -> int:
        return len(set(data.all_items.encode(table.values(column)).tolist()) - {-1})

    return keys[0] if keys else max(others or [0], key=items_in)


def _name_column(table: Table, others: list[int], data: Interactions) -> int | None:
    """One that is called a name, or else the first text that tells the items apart.

    `others` cannot be it. The first of them has the ids.
    """
    attributes = [] if data.catalog is None else data.catalog.attributes
    titles, key = table.names(), others[0]
    taken = [
        column
        for column, title in enumerate(titles)
        if column in others
        or table.holds_lists(column)
        or nesting.ATTRIBUTE.search(title.rpartition(".")[0])  # brand.name
    ]
    if named := matching(table.header or [], CATALOG_NAME, taken):
        return min(named, key=lambda column: titles[column].count("."))
    for column, title in enumerate(titles):
        if column in taken or title in attributes or nesting.ATTRIBUTE.search(title):
            continue
        rows = (row for row in table.sample if len(row) > max(key, column) and row[column])
        values = list({row[key]: row[column] for row in rows}.values())
        if len(set(values)) > 0.7 * len(values) and not mostly(_NO_NAME.search, values):
            return column
    return None


def _cell_sql(table: Table, column: int, is_name: bool) -> str:
    """The cell as text, with `|` between its values if it has several."""
    cell, title, values = f"c{column}", table.name(column), table.values(column)
    entries = None
    if table.holds_lists(column) and "MAP(" not in table.types[column]:
        for _ in range(table.types[column].count("[") - 1):
            cell = f"flatten({cell})"
        entries = f"{cell}::VARCHAR[]"
    elif table.types[column] == "VARCHAR" and not is_name:
        entries = nesting.bracketed_sql(table, column)
        if title.endswith("_seq") and ":" in title:  # RecBole
            entries = nesting.split_sql(column, " ")
        elif not entries and not mostly(re.compile(r"[^A-Za-z]*\d").match, values):
            plural = nesting.is_plural(title) and nesting.ATTRIBUTE.search(title) is not None
            if (separator := nesting.list_separator(values, plural, False)) in (",", ";"):
                entries = nesting.split_sql(column, separator)
    if entries is None:
        return _trimmed(f"{cell}::VARCHAR")
    return f"array_to_string(list_transform({entries}, lambda x: nullif(trim(x), '')), '|')"


def _trimmed(text: str) -> str:
    """Trimming tabs and line ends too is several times slower, so only cells with one pay."""
    rare = " OR ".join(f"contains({text}, chr({code}))" for code in (9, 10, 13))
    return f"CASE WHEN {rare} THEN trim({text}, {_SPACE}) ELSE trim({text}) END"


def _by_item(
    connection: DuckDBPyConnection, selects: list[str], width: int
) -> tuple[Texts, np.ndarray, np.ndarray]:
    """Each id once, and the text and offsets of its cells, column after column.

    An id with several rows has its first name, and every distinct value of each attribute.
    """
    connection.execute(f"CREATE TABLE listed AS {' UNION ALL BY NAME '.join(selects)}")
    connection.execute(
        "CREATE TABLE again AS SELECT item FROM listed GROUP BY 1 HAVING count(*) > 1"
    )
    gathered = ", ".join(
        f"list(a{n} ORDER BY rowid) FILTER (a{n} <> '') AS a{n}" for n in range(width)
    )
    distinct = "list_filter({0}, lambda x, place: list_position({0}, x) = place)"
    joined = "".join(f", array_to_string({distinct.format(f'a{n}')}, '|')" for n in range(1, width))
    connection.execute(
        f"CREATE TABLE merged AS SELECT item, a0[1]{joined} FROM "
        f"(SELECT item, {gathered} FROM listed WHERE item IN (FROM again) GROUP BY 1 ORDER BY 1)"
    )
    cells = ", ".join(["item", *(f"a{n}" for n in range(width))])
    rows = connection.sql(
        f"FROM (SELECT {cells} FROM listed WHERE item NOT IN (FROM again) UNION ALL FROM merged) "
        "ORDER BY strlen(item), item"  # as an IdMap has them, so that the cells need not move
    )
    texts: list[list[np.ndarray]] = [[np.empty(0, np.uint8)] for _ in range(1 + width)]
    lengths: list[list[np.ndarray]] = [[np.empty(0, np.int32)] for _ in range(1 + width)]
    for batch in nanoarrow.c_array_stream(rows):
        for number, column in enumerate(batch.children):
            _, ends, text = column.view().buffers  # a null has no bytes
            offsets = np.frombuffer(ends, np.int32, len(column) + 1)
            texts[number].append(np.frombuffer(text, np.uint8, offsets[-1]).copy())
            lengths[number].append(np.diff(offsets))
    return Texts.joined(*_join(texts[:1], lengths[:1])), *_join(texts[1:], lengths[1:])


def _join(
    texts: list[list[np.ndarray]], lengths: list[list[np.ndarray]]
) -> tuple[np.ndarray, np.ndarray]:
    ends = np.concatenate([[0], *chain.from_iterable(lengths)]).cumsum(dtype=np.int64)
    return np.concatenate([*chain.from_iterable(texts)]), ends
