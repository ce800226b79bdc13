"""The user's `--where`, over columns that were read as text."""

from __future__ import annotations

import re
from itertools import combinations

import duckdb

from graphcf.core.errors import ConfigError
from graphcf.io.columns.ids import EMPTY_MARKS, EMPTY_WORDS
from graphcf.io.columns.roles import Columns, looks_like_time, mostly
from graphcf.io.columns.times import ORDERS
from graphcf.io.options import ReadOptions
from graphcf.io.tables import Table, first_line, identifier, literal, reading_errors

KEEP = "graphcf_keeps_row"


def with_condition(
    connection: duckdb.DuckDBPyConnection, table: Table, columns: Columns, options: ReadOptions
) -> str:
    """`table.sql` with one more column, KEEP, that says whether the row meets the condition.

    The condition sees a column as numbers if all its values are, and as text otherwise. Ids stay
    text, so that '007' is not '7', unless the condition only makes sense on numbers.
    """
    where = options.where or ""
    mentioned: dict[str, int] = {}
    for column in reversed(range(len(table.types))):
        name = identifier(table.name(column))[1:-1].casefold()
        if re.search(rf"(?<!\w){re.escape(name)}(?!\w)", where.casefold()):
            mentioned[name] = column
    # For each column, the types to offer it in, from the likeliest.
    views = {n: _views(connection, table, n, columns, options) for n in mentioned.values()}
    flexible = [column for column, offered in views.items() if len(offered) > 1]
    attempts = (swap for count in range(4) for swap in combinations(flexible, count))
    problem = ""
    for swapped in attempts:
        named = [f"{views[n][n in swapped]} AS {identifier(table.name(n))}" for n in views]
        hidden = [f"c{n} AS graphcf_{n}" for n in range(len(table.types))]
        restored = [f"graphcf_{n} AS c{n}" for n in range(len(table.types))]
        try:
            # Parsed alone first, so that it can be nothing but one expression.
            condition = f"coalesce(({duckdb.SQLExpression(where)})::BOOLEAN, false) AS {KEEP}"
            inner = f"SELECT {', '.join(hidden + named)} FROM {table.sql}"
            sql = f"(SELECT {', '.join(restored)}, {condition} FROM ({inner}))"
            connection.sql(f"FROM {sql}")
            return sql
        except duckdb.Error as error:
            problem = problem or first_line(error)
    names = ", ".join(identifier(table.name(column)) for column in range(len(table.types)))
    raise ConfigError(
        f"--where {where!r} is not a condition on {table.label}: {problem} "
        f"Put text in 'single quotes'. The columns are {names}."
    )


def _views(
    connection: duckdb.DuckDBPyConnection,
    table: Table,
    column: int,
    columns: Columns,
    options: ReadOptions,
) -> list[str]:
    if table.types[column] != "VARCHAR":
        return [f"c{column}"]
    text = f"nullif(trim(c{column}), '')"
    pattern = options.time_format
    if column == columns.time and pattern and pattern not in ORDERS:
        return [f"try_strptime({text}, {literal(pattern)})"]
    if options.decimal == ",":
        number = f"TRY_CAST(replace(replace({text}, '.', ''), ',', '.') AS DOUBLE)"
    elif options.decimal == ".":
        number = f"TRY_CAST(replace({text}, ',', '') AS DOUBLE)"
    else:  # 4,5 is clear, but 1,200 is not
        number = rf"TRY_CAST(regexp_replace({text}, ',(\d\d?|\d{{4,}})$', '.\1') AS DOUBLE)"
    empty = ", ".join(map(literal, (*EMPTY_MARKS, *EMPTY_WORDS, table.name(column))))
    others = f"FROM {table.sql} WHERE {number} IS NULL AND {text} NOT IN ({empty}) LIMIT 1"
    with reading_errors(table.label):
        is_numeric = not connection.sql(f"SELECT c{column} {others}").fetchall()
    number = f"nullif({number}, 'NaN'::DOUBLE)"
    if column in (columns.user, columns.item):
        return [f"regexp_replace({text}, '^(\\d+)\\.0$', '\\1')", number] if is_numeric else [text]
    if is_numeric:
        return [number, text]
    values = table.values(column)
    if not mostly(looks_like_time, values):
        return [text]
    if not mostly(re.compile(r"\d{4}[-/]").match, values):
        raise ConfigError(
            f"--where would compare dates such as {values[0]!r} as text. Make "
            f"{table.name(column)!r} the --time-col and give its spelling, such as "
            "--time-format '%d/%m/%Y %H:%M'."
        )
    return [f"TRY_CAST({text} AS TIMESTAMPTZ)", text]
