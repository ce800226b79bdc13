"""SQLite and PostgreSQL: a query in, a table out. No message here holds a password."""

from __future__ import annotations

import re
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

from graphcf.core.errors import ConfigError, DataError, GraphCFError, OutputError
from graphcf.core.extras import require
from graphcf.io.sources.delimited import COMMAS, clean_csv, csv_table
from graphcf.io.sources.layout import Layout, first_rows
from graphcf.io.sources.paths import SQLITE_SCHEME
from graphcf.io.sources.text_files import scratch_file
from graphcf.io.tables import SAMPLE_ROWS, Table, first_line, identifier

_POSTGRES_SCHEME = re.compile(r"postgres(ql)?(\+\w+)?://")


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
        with _postgres(str(location), DataError) as connection, copy.open("wb") as stream:
            connection.read_only = True
            connection.execute("SET TimeZone = 'UTC'; SET DateStyle = 'ISO'")
            # A named cursor takes one statement only, so nothing can ride along with the query.
            with connection.cursor("check") as cursor:
                header = [column.name for column in cursor.execute(query).description]
            statement = f"COPY ({query.strip().rstrip(';')}\n) TO STDOUT (FORMAT csv)"
            with connection.cursor().copy(statement) as rows:
                stream.writelines(rows)
    else:
        with _sqlite(path, "ro", DataError) as database, clean_csv(copy) as write:
            found = database.execute(query)
            header = [column[0] for column in found.description or [("",)]]
            write(found)
    with copy.open(encoding="utf-8", newline="") as text:
        sample = first_rows("".join(islice(text, SAMPLE_ROWS)), ",", SAMPLE_ROWS)
    layout = Layout("", 0, tuple(header), len(header), sample)
    if path is None:
        return csv_table([copy], layout, label, "PostgreSQL", rf"{COMMAS}, new_line = '\n'")
    return csv_table([copy], layout, label, "SQLite")


def replace_sqlite_rows(
    path: Path, table: str, types: dict[str, str], rows: Iterable[tuple[Any, ...]]
) -> None:
    with _sqlite(path, "rwc", OutputError) as database:
        database.execute("BEGIN IMMEDIATE")
        name = identifier(table)
        _empty_table(database, name, types)
        marks = ", ".join("?" * len(types))
        database.executemany(f"INSERT INTO {name} ({_column_list(types)}) VALUES ({marks})", rows)
        database.execute("COMMIT")


def replace_postgres_rows(
    url: str, table: str, types: dict[str, str], csv_blocks: Iterable[bytes]
) -> None:
    with _postgres(url, OutputError) as connection:
        name = ".".join(map(identifier, table.split(".", 1)))
        _empty_table(connection, name, types)
        statement = f"COPY {name} ({_column_list(types)}) FROM STDIN (FORMAT csv)"
        with connection.cursor().copy(statement) as copy:
            for block in csv_blocks:
                copy.write(block)


def _empty_table(connection: Any, name: str, types: dict[str, str]) -> None:
    """Rows are deleted, not the table: its indexes, grants and views stay, and readers see the
    old rows until the transaction commits."""
    definitions = ", ".join(f"{identifier(column)} {kind}" for column, kind in types.items())
    connection.execute(f"CREATE TABLE IF NOT EXISTS {name} ({definitions})")
    if not isinstance(connection, sqlite3.Connection):
        # Two writers at once would each miss the other's rows, and leave both sets.
        connection.execute(f"LOCK TABLE {name} IN EXCLUSIVE MODE")
    found = [
        column[0] for column in connection.execute(f"SELECT * FROM {name} LIMIT 0").description
    ]
    if set(types) != set(found):
        raise OutputError(
            f"The table {name} exists with the columns {', '.join(found)}, not "
            f"{', '.join(types)}. It was left as it is. Choose another --table, or drop it."
        )
    connection.execute(f"DELETE FROM {name}")


def _column_list(names: Iterable[str]) -> str:
    return ", ".join(map(identifier, names))


@contextmanager
def _sqlite(path: Path, mode: str, failure: type[GraphCFError]) -> Iterator[sqlite3.Connection]:
    try:
        uri = f"{path.absolute().as_uri()}?mode={mode}"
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
