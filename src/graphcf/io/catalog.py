"""Item names and attributes from a second file."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from graphcf.core.errors import DataError
from graphcf.data.catalog import Catalog
from graphcf.data.interactions import Interactions
from graphcf.io.columns.roles import CATALOG_ID, CATALOG_NAME, NUMBER, matching, mostly, plain
from graphcf.io.options import ReadOptions
from graphcf.io.sources.opening import open_sources
from graphcf.io.tables import Table, reading_errors, shorten


def with_catalog(data: Interactions, source: Any, options: ReadOptions) -> Interactions:
    """`data` with the names and attributes of `source`. Names from the log fill its gaps."""
    size = len(data.items)
    names = [""] * size
    attributes: dict[str, list[str]] = {}
    listed = np.zeros(size, dtype=bool)
    item_column = data.report.columns.get("item", "")
    example = ""
    with open_sources(
        [source], ReadOptions(encoding=options.encoding), lists_allowed=False
    ) as opened:
        for table in opened.tables:
            # Names are where stray quotes are, so they get the tolerant parser from the start.
            table = table.rewritten() if table.rewritten else table
            key, name = _choose(table, item_column, data)
            others = [
                n
                for n in range(len(table.types))
                if n not in (key, name) and (table.header is None or table.header[n])
            ]
            targets = {n: attributes.setdefault(table.name(n), [""] * size) for n in others}
            if name is not None:
                targets[name] = names
            cells = [table.id_sql(key), *(f"c{column}::VARCHAR" for column in targets)]
            with reading_errors(table.label):
                result = opened.connection.execute(f"SELECT {', '.join(cells)} FROM {table.sql}")
                while rows := result.fetchmany(50_000):
                    example = example or str(rows[0][0])
                    indices = data.items.encode([row[0] for row in rows])
                    for index, row in zip(indices.tolist(), rows, strict=True):
                        if index >= 0 and not listed[index]:
                            listed[index] = True
                            for target, cell in zip(targets.values(), row[1:], strict=True):
                                target[index] = (cell or "").strip()
    if not listed.any():
        raise DataError(
            f"No id in the catalogue {table.label} is an item of the data: it has "
            f"{shorten(example)} in {table.name(key)!r}, and the data has "
            f"{shorten(str(data.items.decode([0])[0]))}. "
            "Give the ids' column the same name in both, and spell the ids alike."
        )
    if data.catalog is not None:
        logged = data.catalog.names(np.arange(size))
        names = [name or fallback for name, fallback in zip(names, logged, strict=True)]
    chosen = f"item = {table.name(key)}" + ("" if name is None else f", name = {table.name(name)}")
    data.report.note(f"The catalogue ({chosen}) lists {listed.sum():,} of the {size:,} items.")
    return replace(data, catalog=Catalog.from_columns(names, attributes))


def _choose(table: Table, item_column: str, data: Interactions) -> tuple[int, int | None]:
    """The columns of the id and of the name."""
    header = table.header or []
    keys = matching(header, [{plain(item_column)} - {""}]) or [
        column for tier in CATALOG_ID for column in matching(header, [tier])
    ]
    # Of several columns of ids, such as sku and product_id, take the one that the log uses.
    key = max(keys or [0], key=lambda n: np.count_nonzero(data.items.encode(table.values(n)) >= 0))
    wordy = (
        column
        for column in range(len(table.types))
        if column != key
        and table.values(column)
        and not mostly(NUMBER.fullmatch, table.values(column))
    )
    named = matching(header, CATALOG_NAME, [key])
    return key, named[0] if named else next(wordy, None)
