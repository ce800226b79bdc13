"""A source opened as a DuckDB query, whatever its format was."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from graphcf.core.errors import DataError, NoEventsError
from graphcf.core.resources import usable_cores

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

SAMPLE_ROWS = 1000
_SAMPLE_CELLS = 100_000
# From these on, a float cannot hold every whole number.
_FIRST_INEXACT = {"FLOAT": 2**24, "DOUBLE": 2**53}


@dataclass(frozen=True)
class Table:
    label: str
    """What messages call it."""
    format: str
    sql: str
    """A FROM clause whose columns are c0, c1 and so on."""
    header: list[str] | None
    types: list[str]
    sample: list[list[str]] = field(repr=False)
    """The first rows, as text."""
    separator: str = ""
    notes: tuple[str, ...] = ()
    expected_rows: int = 0
    """A generous guess, if there is one."""
    rewritten: Callable[[], Table] | None = None
    """For text that DuckDB may find irregular: the same table, by a slower, tolerant parser."""
    advice: str = ""
    """What to add to a message about its columns."""
    from_baskets: bool = False
    """Its rows come from lines that were baskets, or from cells that were split at a separator."""

    def name(self, column: int) -> str:
        return (self.header and self.header[column]) or f"column{column + 1}"

    def names(self) -> list[str]:
        return list(map(self.name, range(len(self.types))))

    def values(self, column: int) -> list[str]:
        """The column's values in the sample, without the empty ones."""
        return [row[column] for row in self.sample if column < len(row) and row[column]]

    def columns(self) -> list[tuple[str, str]]:
        """Each column's name and SQL, as `derived_table` takes them."""
        return [(name, f"c{column}") for column, name in enumerate(self.names())]

    def tolerant(self) -> Table:
        """The same table, in a form that raises no IrregularTextError."""
        return self.rewritten() if self.rewritten else self

    def holds_lists(self, column: int) -> bool:
        return self.types[column].endswith("]")

    def id_sql(self, column: int) -> str:
        """The column as text. Refuses lists, and floats so large that ids may have merged."""
        cell, name, kind = f"c{column}", self.name(column), self.types[column]
        if self.holds_lists(column) or kind.startswith("MAP"):
            raise DataError(
                f"The column {name!r} of {self.label} holds lists, not ids. "
                "Only the lists of items or of users are read as a row for each entry."
            )
        if kind not in _FIRST_INEXACT:
            return f"{cell}::VARCHAR"
        problem = (
            f"The column {name!r} holds ids of {_FIRST_INEXACT[kind]:,} or more as floats, which "
            "round them, so different ids may have merged. Load that column as integers or text."
        )
        return (
            f"CASE WHEN isnan({cell}) THEN NULL "
            f"WHEN abs({cell}) >= {_FIRST_INEXACT[kind]} THEN error({literal(problem)}) "
            f"ELSE {cell}::DOUBLE::VARCHAR END"
        )

    def describe_columns(self) -> str:
        shown = [
            f"{column + 1} {shorten(self.header[column])}"
            if self.header
            else f"{column + 1} (such as {shorten(next(iter(self.values(column)), ''))})"
            for column in range(min(len(self.types), 60))
        ]
        more = ", …" * (len(self.types) > 60)
        return f"{self.advice} Its columns are: {', '.join(shown)}{more}.".lstrip()


class IrregularTextError(DataError):
    """DuckDB's strict CSV parser gave up."""


def empty_log(label: str) -> NoEventsError:
    return NoEventsError(f"{label} is empty. It needs a row for each user and item.")


def connect(scratch: Path) -> DuckDBPyConnection:
    """A private database that downloads nothing, prints nothing and spills into `scratch`."""
    import duckdb

    connection = duckdb.connect(
        config={
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "python_enable_replacements": False,
            "enable_external_file_cache": False,
            "threads": usable_cores(),
            "temp_directory": str(scratch / "spill"),
        }
    )
    connection.execute("SET enable_progress_bar = false; SET GLOBAL TimeZone = 'UTC'")
    # With less, threads that are ahead in a file wait for the first one's rows to be taken.
    connection.execute("SET streaming_buffer_size = '64MB'")
    return connection


def rows_as_text(connection: DuckDBPyConnection, sql: str) -> list[list[str]]:
    rows = connection.sql(f"SELECT COLUMNS(*)::VARCHAR FROM {sql}").fetchall()
    return [[(cell or "").strip() for cell in row] for row in rows]


def typed_table(connection: DuckDBPyConnection, sql: str, label: str, format: str) -> Table:
    """The table of a source that knows its own column names and types."""
    with reading_errors(label):
        relation = connection.sql(f"FROM {sql}")
        header, types = relation.columns, [str(kind) for kind in relation.types]
        sql = f"{sql} AS source({', '.join(f'c{n}' for n in range(len(header)))})"
        limit = min(SAMPLE_ROWS, 20 + _SAMPLE_CELLS // len(header))
        sample = rows_as_text(connection, f"{sql} LIMIT {limit}")
    return Table(label, format, sql, [name.strip() for name in header], types, sample)


def derived_table(
    connection: DuckDBPyConnection, table: Table, columns: list[tuple[str, str]]
) -> Table:
    """A table whose `columns` are each a name and an expression on those of `table`."""
    cells = ", ".join(f"{sql} AS d{n}" for n, (_, sql) in enumerate(columns))
    found = typed_table(connection, f"(SELECT {cells} FROM {table.sql})", table.label, table.format)
    header = [name for name, _ in columns]
    return replace(found, header=header, separator=table.separator, notes=table.notes)


@contextmanager
def reading_errors(label: str) -> Iterator[None]:
    """Turn what DuckDB raises, directly or through a stream of batches, into a DataError."""
    import duckdb
    from nanoarrow._utils import NanoarrowException

    try:
        yield
    except (duckdb.Error, NanoarrowException, UnicodeDecodeError) as error:
        kind = IrregularTextError if "CSV" in _message(error) else DataError
        raise kind(f"Cannot read {label}: {first_line(error)}") from None


def _message(error: Exception) -> str:
    """DuckDB may cut a character in half as it quotes a value, and then not decode its message."""
    if isinstance(error, UnicodeDecodeError):
        return error.object.decode(errors="replace")
    return str(error)


def first_line(error: Exception) -> str:
    line = _message(error).strip().partition("\n")[0]
    return re.sub(r"^(ArrowArrayStream.*?\): )?(\w[\w ]* Error: )?", "", line)[:400]


def literal(text: Any) -> str:
    return "'" + str(text).replace("'", "''") + "'"


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def file_list(paths: list[Path]) -> str:
    """`paths` as SQL, such that DuckDB does not take their names for patterns or URLs."""
    escaped = (re.sub(r"[\[*?]", r"[\g<0>]", str(path.absolute())) for path in paths)
    return f"[{', '.join(map(literal, escaped))}]"


def shorten(text: str) -> str:
    """A value from the user's data, quoted and cut short for a message."""
    return repr(text if len(text) <= 40 else f"{text[:40]}…")
