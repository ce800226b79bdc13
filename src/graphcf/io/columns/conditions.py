"""The user's `--where`, over columns that were read as text."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator
from itertools import combinations
from typing import Any

import duckdb

from graphcf.io.columns.ids import EMPTY_MARKS, EMPTY_WORDS
from graphcf.io.columns.roles import Columns, looks_like_time, mostly
from graphcf.io.columns.times import ORDERS, iso_sql, strptime_sql
from graphcf.io.options import ConditionError, ReadOptions
from graphcf.io.tables import Table, first_line, identifier, literal, reading_errors, rows_as_text

KEEP = "graphcf_keeps_row"
# DuckDB reaches files only through table functions, which need a subquery. These are the other
# functions that see more than their arguments and the clock, or that run or plan a query.
_OUTSIDE = re.compile(
    r"(pg|has|duckdb|inet|read|txid)_.*|current_(?!date|time|local).*|get(env|variable|_block_size)"
    r"|json_((de)?serialize|execute).*|in_search_path|format_type|(next|curr|set)val|setseed|stats"
    r"|sleep_ms|write_log|version|which_secret|(session_)?user"
)
_VALUE = r"'(?:[^']|'')*'|(?<![\w.])-?[0-9]+(?:\.[0-9]+)?"
_MATCHES = r"(?:==?|!=|<>|!?~~\*?|(?:NOT\s+)?(?:IN|I?LIKE)|IS\s+(?:NOT\s+)?DISTINCT\s+FROM)"
_NOBODY = str(1 - 2**63)


def with_condition(
    connection: duckdb.DuckDBPyConnection, table: Table, columns: Columns, options: ReadOptions
) -> str:
    """`table.sql` with one more column, KEEP, that says whether the row meets the condition.

    The condition sees a column as numbers if all its values are, and as text otherwise. Ids stay
    text, so that '007' is not '7', unless the condition only makes sense on numbers.
    """
    where, every = options.where or "", range(len(table.types))
    mentioned: dict[str, int] = {}
    for column in reversed(every):
        name = identifier(table.name(column))[1:-1].casefold()
        if re.search(rf"(?<!\w){re.escape(name)}(?!\w)", where.casefold()):
            mentioned[name] = column
    try:
        condition = _one_expression(connection, where)
    except duckdb.Error as error:
        raise _not_a_condition(where, table, error) from None
    # For each column, the types to offer it in, from the likeliest.
    views = {n: _views(connection, table, n, columns, options) for n in mentioned.values()}
    flexible = [column for column, offered in views.items() if len(offered) > 1]
    with reading_errors(table.label):  # so that a fault of the file is not blamed on the condition
        rows_as_text(connection, f"{table.sql} LIMIT 1")
    errors = []
    for swapped in (swap for count in range(4) for swap in combinations(flexible, count)):
        named = _named({table.name(n): views[n][n in swapped] for n in views})
        inner = f"SELECT {', '.join([f'c{n} AS graphcf_{n}' for n in every] + named)}"
        restored = ", ".join(f"graphcf_{n} AS c{n}" for n in every)
        outer = f"SELECT {restored}, coalesce(({condition})::BOOLEAN, false) AS {KEEP}"
        try:
            # Run on one row, since code <> 'POST' fails only then if every code is a number.
            first = f"{outer} FROM ({inner} FROM (FROM {table.sql} LIMIT 1))"
            connection.sql(f"SELECT {KEEP} FROM ({first})").fetchall()
        except duckdb.Error as error:
            errors.append(error)
            continue
        return f"({outer} FROM ({inner} FROM {table.sql}))"
    raise _not_a_condition(where, table, errors[0])


def _one_expression(connection: duckdb.DuckDBPyConnection, where: str) -> str:
    """`where` as DuckDB parses it. It may come from a model file, so it may see only its row."""
    condition = str(duckdb.SQLExpression(where))
    ((tree,),) = connection.execute(
        "SELECT json_serialize_sql(?)", [f"SELECT ({condition})"]
    ).fetchall()
    for node in _nodes(json.loads(tree)):
        function = str(node.get("function_name", "")).lower()
        if node.get("error") or node.get("class") == "SUBQUERY" or _OUTSIDE.fullmatch(function):
            raise ConditionError(
                f"--where {where!r} uses {f'{function}()' if function else 'a subquery'}. A model "
                "stores its condition, so that may look only at the row. List the values, as in "
                "item NOT IN ('a', 'b'), or select the rows beforehand or with --query."
            )
    return condition


def without_values(where: str, columns: list[str], is_secret: Callable[[str], bool]) -> str:
    """`where`, with a value that no row has for each secret one that it seeks in these columns."""

    def replaced(value: re.Match[str]) -> str:
        is_text = value[0].startswith("'")
        text = value[0][1:-1].replace("''", "'") if is_text else value[0]
        if not is_secret(text):
            return value[0]
        return f"'{_NOBODY}'" if is_text else _NOBODY

    names = "|".join(re.escape(identifier(name)[1:-1]) for name in columns) or "(?!)"
    column = rf'(?<![\w."])(?:(?:lower|upper|trim)\()*"?(?:{names})(?!\w)"?\)*(?:::\w+)?'
    values = rf"\(?\s*(?:{_VALUE})(?:\s*,\s*(?:{_VALUE}))*"
    tests = rf"(?i){column}\s*{_MATCHES}\s*{values}|(?:{_VALUE})\s*{_MATCHES}\s*{column}"
    new = re.sub(tests, lambda test: re.sub(f'"[^"]*"|{_VALUE}', replaced, test[0]), where)
    return where if new == where else str(duckdb.SQLExpression(new))  # without its comments


def _nodes(tree: Any) -> Iterator[dict[str, Any]]:
    waiting = [tree]
    while waiting:
        node = waiting.pop()
        if isinstance(node, dict):
            yield node
            waiting += node.values()
        elif isinstance(node, list):
            waiting += node


def _named(views: dict[str, str]) -> list[str]:
    """The views under their names. One named `a.b` is also the field `b` of a record `a`."""

    def fields(paths: dict[str, str]) -> dict[str, str]:
        records: dict[str, dict[str, str]] = {}
        for path, view in paths.items():
            first, _, rest = path.partition(".")
            if first and rest and first not in paths:
                records.setdefault(first, {})[rest] = view
        return paths | {name: record(inner) for name, inner in records.items()}

    def record(paths: dict[str, str]) -> str:
        entries = (f"{identifier(name)}: {view}" for name, view in fields(paths).items())
        return "{" + ", ".join(entries) + "}"

    return [f"{view} AS {identifier(name)}" for name, view in fields(views).items()]


def _not_a_condition(where: str, table: Table, error: Exception) -> ConditionError:
    names = ", ".join(map(identifier, table.names()))
    return ConditionError(
        f"--where {where!r} is not a condition on {table.label}: {first_line(error)} "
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
        return [strptime_sql(text, pattern)]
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
        raise ConditionError(
            f"--where would compare dates such as {values[0]!r} as text. Make "
            f"{table.name(column)!r} the --time-col and give its spelling, such as "
            "--time-format '%d/%m/%Y %H:%M'."
        )
    return [iso_sql(text), text]
