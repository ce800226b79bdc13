"""Opening files, frames and databases as tables."""

from __future__ import annotations

import os
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from graphcf.core.errors import ConfigError, DataError
from graphcf.core.scratch import NO_ROOM, scratch_folder, scratch_problem
from graphcf.io.options import ReadOptions
from graphcf.io.sources import databases, paths, text_files
from graphcf.io.sources.delimited import delimited_table
from graphcf.io.sources.frames import frame_table
from graphcf.io.sources.layout import Layout, is_adjacency, text_layout
from graphcf.io.sources.text_files import TextFile
from graphcf.io.tables import (
    Table,
    connect,
    file_list,
    identifier,
    literal,
    reading_errors,
    typed_table,
)

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
_FORMAT_OF_MAGIC = {
    b"PAR1": "parquet",
    b"PK\x03\x04": "xlsx",
    b"\xd0\xcf\x11\xe0": "xlsx",
    b"SQLite format 3\0": "sqlite",
}


@dataclass
class Sources:
    """What a list of sources held. Its tables last as long as the `open_sources` block."""

    options: ReadOptions
    scratch: Path
    lists_allowed: bool
    leave_out: set[Path]
    count: int = 0
    tables: list[Table] = field(default_factory=list)
    adjacency: list[TextFile] = field(default_factory=list)
    _delimited: dict[Layout, list[TextFile]] = field(default_factory=lambda: defaultdict(list))
    _layouts: dict[str, Layout] = field(default_factory=dict)
    _seen: set[Path] = field(default_factory=set)
    _empty: list[str] = field(default_factory=list)
    _kinds: set[str] = field(default_factory=set)

    @cached_property
    def connection(self) -> DuckDBPyConnection:
        return connect(self.scratch)

    def add(self, source: Any) -> None:
        if paths.is_url(source):
            self._add_database(source)
        elif paths.is_path(source):
            for path in paths.expand(source):
                named, resolved = path == Path(source).expanduser(), path.resolve()
                # A file is read once, and a folder's catalogue is no part of its log.
                if resolved not in self._seen and (named or resolved not in self.leave_out):
                    self._seen.add(resolved)
                    self._add_file(path, os.fspath(path), in_folder=not named)
        elif isinstance(source, str):
            stream = getattr(sys.stdin, "buffer", sys.stdin)
            self._add_file(text_files.spool(stream, self.scratch), "standard input")
        elif hasattr(source, "read") and not hasattr(source, "columns"):
            self._add_file(text_files.spool(source, self.scratch), "the stream")
        else:
            self._add_frame(source)

    def finish(self) -> None:
        for layout, files in self._delimited.items():
            if (
                self.adjacency
                and layout.header is None
                and layout.width == 2
                and layout.separator.isspace()
            ):
                self.adjacency += files  # lists of one item each
            else:
                self.tables.append(delimited_table(files, layout, self.scratch))
        if not self.tables and not self.adjacency:
            what = self._empty[0] if self._empty else "The list of sources"
            raise DataError(f"{what} is empty. It needs a row for each user and item.")
        if self.tables and self.adjacency:
            raise DataError(
                f"{self.adjacency[0].label} holds adjacency lists and {self.tables[0].label} is a "
                "table. Give files of one kind, or name the kind with --format."
            )
        for option, kind in (("query", "database"), ("sheet", "workbook")):
            if getattr(self.options, option) is not None and kind not in self._kinds:
                raise ConfigError(f"--{option} applies to a {kind}, and none was given. Drop it.")

    def _add_file(self, path: Path, label: str, in_folder: bool = False) -> None:
        self.count += 1
        original = path
        path = text_files.plain_file(path, label, self.scratch)
        with path.open("rb") as stream:
            start = stream.read(16)
        magic = (kind for magic, kind in _FORMAT_OF_MAGIC.items() if start.startswith(magic))
        format = self.options.format or next(magic, None)
        if format == "sqlite":
            self._add_database(path)
        elif format == "parquet":
            # Partitioned folders keep some columns in their names, such as date=2024-01-31.
            partitioned = in_folder and "=" in path.parent.name
            sql = f"read_parquet({file_list([path])}, hive_partitioning = {partitioned})"
            self._add_typed(sql, label, "Parquet")
        elif format == "xlsx":
            from graphcf.io.sources.workbooks import sheet_table

            self._kinds.add("workbook")
            self.tables.append(sheet_table(path, label, self.options, self.scratch))
        else:
            self._add_text(TextFile(path, label, self.options.encoding), paths.suffix_of(original))

    def _add_text(self, file: TextFile, suffix: str) -> None:
        format, head = self.options.format, file.head()
        is_json = "".join(head[:200].split()).startswith(('{"', '[{"'))
        if not head.strip() and file.path.stat().st_size < 1 << 16:
            self._empty.append(file.label)
        elif format == "jsonl" or (format is None and (is_json or suffix in _JSON_SUFFIXES)):
            path = text_files.as_utf8(file, self.scratch)
            sql = f"read_json({file_list([path])}, sample_size = -1, hive_partitioning = false)"
            self._add_json(sql, path, file.label)
        elif format == "adjacency":
            self.adjacency.append(file)
        else:
            # A folder of daily files has one header; working out its layout once is enough.
            first_line = head.partition("\n")[0]
            layout = self._layouts.get(first_line) or text_layout(head, file.label, self.options)
            if layout.skip == 1 and layout.header and len(layout.rows) > 20:
                self._layouts[first_line] = layout
            named = format or self.options.named_columns().keys() & {"user", "item"}
            if (
                self.lists_allowed
                and not named
                and suffix != ".inter"
                and is_adjacency(layout, file.label)
            ):
                self.adjacency.append(file)
            else:
                self._delimited[layout].append(file)

    def _add_json(self, detected: str, path: Path, label: str) -> None:
        """Every value is read as text: detected types would respell ids that look like dates."""
        with reading_errors(label):
            found = self.connection.sql(f"FROM {detected}")
        # Lists and records keep their type, so that they are refused as ids.
        kinds = [str(kind) if kind.id in ("list", "struct") else "VARCHAR" for kind in found.types]
        types = ", ".join(
            f"{identifier(name)}: {literal(kind)}"
            for name, kind in zip(found.columns, kinds, strict=True)
        )
        sql = f"read_json({file_list([path])}, columns = {{{types}}}, hive_partitioning = false)"
        self._add_typed(sql, label, "JSON")

    def _add_typed(self, sql: str, label: str, format: str) -> None:
        self.tables.append(typed_table(self.connection, sql, label, format))

    def _add_database(self, location: str | Path) -> None:
        self.count += isinstance(location, str)
        self._kinds.add("database")
        self.tables.append(databases.query_table(location, self.options.query, self.scratch))

    def _add_frame(self, frame: Any) -> None:
        self.count += 1
        wide = self.options.format == "wide"
        self.tables.append(frame_table(self.connection, frame, f"frame{self.count}", wide))


@contextmanager
def open_sources(
    sources: list[Any],
    options: ReadOptions,
    *,
    leave_out: Iterable[Path] = (),
    lists_allowed: bool = True,
) -> Iterator[Sources]:
    """Open `sources`, but not the files `leave_out` where a folder or glob takes them in."""
    try:
        with scratch_folder() as scratch:
            opened = Sources(options, scratch, lists_allowed, set(map(Path.resolve, leave_out)))
            try:
                for source in sources:
                    opened.add(source)
                opened.finish()
                yield opened
            finally:
                if "connection" in vars(opened):
                    opened.connection.close()
    except OSError as error:
        cause = error.strerror or str(error)
        if error.errno in NO_ROOM:  # reading writes nowhere else
            raise DataError(scratch_problem(cause)) from None
        raise DataError(f"Cannot use {error.filename or 'the data'}: {cause}.") from None
