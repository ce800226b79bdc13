"""SQLite and PostgreSQL: a query in, a table out. No message here holds a password."""

from __future__ import annotations

import os
import re
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path, PurePath
from typing import Any
from urllib.parse import quote

from graphcf.core.errors import ConfigError, DataError, GraphCFError, OutputError, require
from graphcf.io.sources.delimited import COMMAS, clean_csv, csv_table
from graphcf.io.sources.layout import Layout, first_rows
from graphcf.io.sources.paths import SQLITE_SCHEME
from graphcf.io.sources.text_files import scratch_file
from graphcf.io.tables import SAMPLE_ROWS, Table, first_line, identifier

_POSTGRES_SCHEME = re.compile(r"postgres(ql)?(\+\w+)?://")
_POSTGRES_CELLS = {"bool": "{}::text", "timestamptz": "{} AT TIME ZONE 'UTC'"}


def redact(url: str) -> str:
    """`url` without its credentials or parameters, however badly they were quoted."""
    scheme, _, rest = url.partition("://")
    if "?" in rest.rpartition("@")[0]:  # the @ may belong to either of them
        return f"{scheme}://…"
    return f"{scheme}://{rest.rpartition('@')[2].partition('?')[0]}"


def sqlite_path(location: str | Path) -> Path | None:
    """The file of an SQLite database, or None for a PostgreSQL URL."""
    if isinstance(location, Path):
        return location
    if location.startswith(SQLITE_SCHEME):
        return Path(location.removeprefix(SQLITE_SCHEME))
    if not _POSTGRES_SCHEME.match(location):
        raise ConfigError(
            f"{redact(location)} is not a database that graphcf knows, and nothing is downloaded. "
            "Give a local file, sqlite:///FILE or postgresql://HOST/DATABASE."
        )
    return None


def query_table(location: str | Path, query: str | None, scratch: Path) -> Table:
    """Run `query` without the right to change anything, and keep its rows in a file."""
    path, copy = sqlite_path(location), scratch_file(scratch)
    label = redact(str(location)) if path is None else str(path)
    if query is None:
        raise ConfigError(
            f"{label} is a database. Say what to read, such as "
            "--query 'SELECT user_id, item_id FROM events'."
        )
    if path is None:
        header, types = _copy_postgres(str(location), query, copy)
    else:
        with _sqlite(path, "ro", DataError) as database, clean_csv(copy) as write:
            found = database.execute(query)
            header = [column[0] for column in found.description or [("",)]]
            write(found)
    with copy.open(encoding="utf-8", newline="") as text:
        sample = first_rows("".join(islice(text, SAMPLE_ROWS)), ",", SAMPLE_ROWS)
    layout = Layout("", 0, tuple(header), len(header), sample)
    if path is not None:
        return csv_table([copy], layout, label, "SQLite")
    return csv_table(
        [copy], layout, label, "PostgreSQL", rf"{COMMAS}, new_line = '\n'", types=types
    )


def _copy_postgres(url: str, query: str, copy: Path) -> tuple[list[str], list[str]]:
    """Write the query's rows to `copy` as CSV. Returns the columns' names and DuckDB types."""
    with _postgres(url, DataError) as connection, copy.open("wb") as stream:
        connection.read_only = True
        # The time zone stays the role's own: it decides which rows a date in the query selects.
        connection.execute("SET DateStyle = 'ISO'")
        # A named cursor takes one statement only, so nothing can ride along with the query.
        with connection.cursor("check") as cursor:
            columns = cursor.execute(query).description
        kinds = [re.sub(r"\(.*\)", "", column.type_display) for column in columns]
        forms = ["to_json({})" if k.endswith("[]") else _POSTGRES_CELLS.get(k, "{}") for k in kinds]
        cells = [form.format(f"c{n}") for n, form in enumerate(forms)]
        names = ", ".join(f"c{n}" for n in range(len(columns)))
        select = f"SELECT {', '.join(cells)} FROM ({query.strip().rstrip(';')}\n) AS q({names})"
        with connection.cursor().copy(f"COPY ({select}) TO STDOUT (FORMAT csv)") as rows:
            stream.writelines(rows)
    types = ["BOOLEAN" if kind == "bool" else "VARCHAR" for kind in kinds]
    return [column.name for column in columns], types


def check_table(location: str | Path, table: str) -> None:
    """Refuse, before any work, a table that could not be written. Nothing is changed."""
    if (path := sqlite_path(location)) is not None:
        if path.exists():
            with _sqlite(path, "rw", OutputError) as database:
                _sqlite_columns(database, identifier(table))
        return
    name = _postgres_name(table)
    with _postgres(str(location), OutputError) as connection:
        if _postgres_columns(connection, name) is None:
            connection.execute(f"CREATE TABLE {name} ()")
        elif connection.execute("SHOW transaction_read_only").fetchone() == ("on",):
            raise OutputError(f"{redact(str(location))} is read-only. Choose another database.")
        else:  # EXPLAIN checks the rights, and runs nothing
            connection.execute(f"EXPLAIN DELETE FROM {name}")
            connection.execute(f"EXPLAIN INSERT INTO {name} DEFAULT VALUES")
        connection.rollback()


def replace_sqlite_rows(
    path: Path, table: str, types: dict[str, str], rows: Iterable[tuple[Any, ...]]
) -> None:
    with _sqlite(path, "rwc", OutputError) as database:
        database.execute("BEGIN IMMEDIATE")
        name = identifier(table)
        _ensure_table(database, name, _sqlite_columns(database, name), types)
        database.execute(f"DELETE FROM {name}")
        marks = ", ".join("?" * len(types))
        database.executemany(f"INSERT INTO {name} ({_column_list(types)}) VALUES ({marks})", rows)
        database.execute("COMMIT")


def replace_postgres_rows(
    url: str, table: str, types: dict[str, str], csv_blocks: Iterable[bytes]
) -> None:
    with _postgres(url, OutputError) as connection:
        name = _postgres_name(table)
        _ensure_table(connection, name, _postgres_columns(connection, name), types)
        # Two writers at once would each miss the other's rows, and leave both sets.
        connection.execute(f"LOCK TABLE {name} IN EXCLUSIVE MODE")
        connection.execute(f"DELETE FROM {name}")
        statement = f"COPY {name} ({_column_list(types)}) FROM STDIN (FORMAT csv)"
        with connection.cursor().copy(statement) as copy:
            for block in csv_blocks:
                copy.write(block)


def _postgres_name(table: str) -> str:
    return ".".join(map(identifier, table.split(".", 1)))


def _postgres_columns(connection: Any, name: str) -> list[str] | None:
    """The table's columns, or None if it is missing. This needs no right on the table."""
    return connection.execute(
        "SELECT array_agg(attname::text ORDER BY attnum) FROM pg_attribute "
        "WHERE attrelid = to_regclass(%s) AND attnum > 0 AND NOT attisdropped",
        [name],
    ).fetchone()[0]


def _sqlite_columns(database: sqlite3.Connection, name: str) -> list[str] | None:
    return [column[1] for column in database.execute(f"PRAGMA table_info({name})")] or None


def _ensure_table(
    connection: Any, name: str, found: list[str] | None, types: dict[str, str]
) -> None:
    """An existing table is kept, and with it its indexes, grants and views."""
    if found is None:
        definitions = ", ".join(f"{identifier(column)} {kind}" for column, kind in types.items())
        connection.execute(f"CREATE TABLE IF NOT EXISTS {name} ({definitions})")
    elif set(types) != set(found):
        raise OutputError(
            f"The table {name} exists with the columns {', '.join(found)}, not "
            f"{', '.join(types)}. It was left as it is. Choose another --table, or drop it."
        )


def _column_list(names: Iterable[str]) -> str:
    return ", ".join(map(identifier, names))


def sqlite_uri(path: PurePath) -> str:
    """Unlike `as_uri`, this keeps a Windows share's server in the path: SQLite refuses a host."""
    spelled = quote(os.fsencode(path.as_posix()), safe="/:")
    return f"file://{spelled}" if spelled.startswith("/") else f"file:///{spelled}"


@contextmanager
def _sqlite(path: Path, mode: str, failure: type[GraphCFError]) -> Iterator[sqlite3.Connection]:
    try:
        uri = f"{sqlite_uri(path.absolute())}?mode={mode}"
        with closing(sqlite3.connect(uri, uri=True, isolation_level=None)) as database:
            yield database
    except (sqlite3.Error, OverflowError) as error:
        raise failure(f"SQLite, on {path}: {error}. Nothing was changed.") from None


@contextmanager
def _postgres(url: str, failure: type[GraphCFError]) -> Iterator[Any]:
    """One transaction, which commits only if the block succeeds."""
    psycopg = require("psycopg", "postgres")
    url = _POSTGRES_SCHEME.sub("postgresql://", url, count=1)
    # With these unquoted, parts of a password are taken for the host, and repeated in errors.
    credentials = url.partition("://")[2].rpartition("@")[0]
    try:
        if re.search("[@/?]", credentials) and ":" in credentials.partition("/")[0]:
            raise psycopg.ProgrammingError
        _check_parameters(url, psycopg)
        settings: dict[str, Any] = psycopg.conninfo.conninfo_to_dict(url)
    except (psycopg.Error, UnicodeError):
        raise ConfigError(
            "The PostgreSQL URL is not of the form postgresql://USER:PASSWORD@HOST/DATABASE. "
            "Percent-encode signs such as @, / and % in the password, or set PGPASSWORD."
        ) from None
    settings = {"connect_timeout": 20, **settings, "client_encoding": "utf8"}
    try:
        with psycopg.connect(**settings) as connection:
            yield connection
    except psycopg.Error as error:
        raise failure(
            f"PostgreSQL, at {redact(url)}: {first_line(error)}. Nothing was changed."
        ) from None


def _check_parameters(url: str, psycopg: Any) -> None:
    """Name a parameter that only another client knows, such as Prisma's `schema`."""
    known = {option.keyword.decode() for option in psycopg.pq.Conninfo.get_defaults()} | {"ssl"}
    may_be_secret = False  # an unquoted & makes the rest of a password look like a parameter
    for name in re.findall(r"[?&](\w+)=", "?" + url.partition("?")[2]):
        if name not in known and (name == "schema" or not may_be_secret):
            instead = " To choose a schema, write options=-csearch_path%3DNAME, or SCHEMA.TABLE."
            raise ConfigError(
                f"PostgreSQL has no URL parameter {name!r}. Remove it from the URL."
                + instead * ("schema" in name.lower())
            )
        may_be_secret |= "password" in name
