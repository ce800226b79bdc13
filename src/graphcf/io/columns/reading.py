"""From opened tables to Interactions: choose the columns, scan them, and clean the rows."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import TYPE_CHECKING

from graphcf.core.errors import DataError, NoEventsError
from graphcf.core.processes import Processes
from graphcf.data.interactions import Interactions
from graphcf.io.columns.choosing import choose_columns
from graphcf.io.columns.cleaning import to_interactions
from graphcf.io.columns.feedback import is_named
from graphcf.io.columns.roles import IDS, Columns, named_like, plain
from graphcf.io.columns.rows import Rows
from graphcf.io.columns.scanning import scan
from graphcf.io.columns.times import ORDERS, strptime_sql
from graphcf.io.options import NO_COLUMN, ReadOptions, flag
from graphcf.io.rules import Found, Rules
from graphcf.io.tables import IrregularTextError, Table, reading_errors, shorten

if TYPE_CHECKING:
    from graphcf.io.sources.opening import Sources

Chosen = list[tuple[Table, Columns]]


def read_tables(
    opened: Sources, given: ReadOptions, earlier: Rules, processes: Processes
) -> tuple[Interactions, Found]:
    try:
        return _read(opened, opened.tables, given, earlier, processes)
    except IrregularTextError:
        tables = [table.tolerant() for table in opened.tables]
        return _read(opened, tables, given, earlier, processes)


def _read(
    opened: Sources, tables: list[Table], given: ReadOptions, earlier: Rules, processes: Processes
) -> tuple[Interactions, Found]:
    def choose(thorough: bool) -> Chosen:
        remembered = earlier.found.columns
        return choose_columns(opened.connection, tables, given, remembered, thorough)

    def read(chosen: Chosen) -> tuple[Interactions, Found]:
        if not chosen:
            raise NoEventsError(f"{tables[0].label} has no interactions: it has no rows of data.")
        options = _applicable(opened, chosen, given, earlier)
        order = earlier.options.get("time_format")
        likely = replace(earlier.found, time_format=order) if order in ORDERS else earlier.found
        rows = Rows(scan(opened.connection, chosen, options, processes), chosen, options, likely)
        return to_interactions(rows, several_files=opened.count > 1), rows.found

    data, found = read(chosen := choose(thorough=False))
    # Ids that fill the first rows may be missing from most of the rest.
    in_doubt = any(
        2 * data.report.skipped.get(f"no {role}", 0) > data.report.rows
        and named_like(role, table.header or (), [getattr(columns, role)])
        for table, columns in chosen[:1]
        for role in IDS
    )
    if in_doubt and (again := choose(thorough=True)) != chosen:
        del data
        data, found = read(again)
    if not earlier.found.columns:
        _add_advice(data, given, tables[0])
    if any(table.from_baskets for table in tables):
        found.format = "baskets"
    return data, found


def _applicable(
    opened: Sources, chosen: Chosen, options: ReadOptions, earlier: Rules
) -> ReadOptions:
    """The given options, and the remembered ones for which the tables have the columns."""
    table, columns = chosen[0]
    remembered = earlier.among(
        "min_rating", "target", "avoid", "weight_col", "time_format", "decimal"
    )
    remembered.setdefault("decimal", earlier.found.decimal)
    weight_names = set(map(plain, earlier.found.columns.get("weight", ())))
    if columns.weight is None or plain(table.name(columns.weight)) not in weight_names:
        remembered.pop("weight_col", None)
    # Without ratings, the minimum applies to the weights that were asked for.
    weighted = options.weights_requested or remembered.get("weight_col", NO_COLUMN) != NO_COLUMN
    unrated = [t for t, c in chosen if c.rating is None and not weighted]
    untyped = [t for t, c in chosen if c.event is None]
    needs = {
        "min_rating": ("ratings", "weight", unrated),
        "target": ("event types", "event", untyped),
        "avoid": ("event types", "event", untyped),
    }
    for option, (what, role, lacking) in needs.items():
        if lacking and getattr(options, option) not in (None, ()):
            raise DataError(
                f"{flag(option)} needs {what}, and {lacking[0].label} has no column named like "
                f"one. Name it with --{role}-col. {lacking[0].describe_columns()}"
            )
        if len(lacking) == len(chosen):
            remembered.pop(option, None)
    pattern = remembered.get("time_format")
    if pattern and (pattern in ORDERS or not _matches(opened, table, columns.time, pattern)):
        del remembered["time_format"]
    other_mark = re.compile(rf"-?\d+[{'.' if remembered['decimal'] == ',' else ','}]\d\d?")
    numbers = {columns.weight, columns.rating, columns.quantity}
    if any(other_mark.fullmatch(v) for n in numbers if n is not None for v in table.values(n)):
        del remembered["decimal"]
    unset = {n: value for n, value in remembered.items() if getattr(options, n) in (None, ())}
    return replace(options, **unset)


def _matches(opened: Sources, table: Table, column: int | None, pattern: str) -> bool:
    query = f"SELECT count({strptime_sql('cell', pattern)}) FROM unnest(?::VARCHAR[]) AS t(cell)"
    cells = [] if column is None else table.values(column)
    with reading_errors(table.label):
        return bool(opened.connection.execute(query, [cells]).fetchall()[0][0])


def _add_advice(data: Interactions, options: ReadOptions, table: Table) -> None:
    """Add the notices that need the whole log."""
    report, n_items = data.report, len(data.items)
    for name in options.avoid:
        if not any(is_named(event_type, [name]) for event_type in report.events):
            report.note(f"No event has the type {shorten(name)}, which --avoid names.")
    by_position = table.header is None and not {"user", "item"} & options.named_columns().keys()
    # In most logs an item has more rows than a user, and at least a few.
    if by_position and max(10, 2 * data.shard.n_users) <= n_items > data.shard.n_pairs / 3:
        user, item = (report.columns[role].removeprefix("column") for role in IDS)
        report.note(
            f"There are far more items than users, and most items have one or two rows. If the "
            f"item comes first, swap them with --user-col {item} --item-col {user}."
        )
