"""Opening files, frames and databases as tables."""

from __future__ import annotations

import os
import re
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
from graphcf.io.sources.delimited import delimited_table, describe, text_rows
from graphcf.io.sources.frames import frame_table
from graphcf.io.sources.layout import Layout, find_layout, find_separator, first_rows
from graphcf.io.sources.lines import Lines, find_lines, is_adjacency, lines_table
from graphcf.io.sources.nesting import json_table
from graphcf.io.sources.reshaping import reshape
from graphcf.io.sources.text_files import TextFile
from graphcf.io.tables import SAMPLE_ROWS, Table, connect, empty_log, file_list, typed_table

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
_SHAPES = ("adjacency", "baskets", "wide")  # formats that any kind of file may have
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
    is_log: bool
    """False for a catalogue, which is taken as the table that it is."""
    leave_out: set[Path]
    count: int = 0
    tables: list[Table] = field(default_factory=list)
    adjacency: list[TextFile] = field(default_factory=list)
    _delimited: dict[Layout, list[TextFile]] = field(default_factory=lambda: defaultdict(list))
    _lines: dict[tuple[Lines, str], list[TextFile]] = field(
        default_factory=lambda: defaultdict(list)
    )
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
            if not (files := paths.expand(source)):
                self._empty.append(f"The folder {os.fspath(source)}")
            for path in files:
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
            # Beside files of lists, two nameless columns are lists too.
            lists = [key for key in self._lines if key[1] == layout.separator]
            is_bare = layout.header is None and layout.width <= 2
            if is_bare and self.adjacency and layout.separator.isspace():
                self.adjacency += files
            elif is_bare and lists:
                self._lines[lists[0]] += files
            else:
                self.tables.append(delimited_table(files, layout, self.scratch))
        if self.is_log:
            self.tables = [reshape(self.connection, table, self.options) for table in self.tables]
        for (lines, separator), files in self._lines.items():
            rows = (text_rows(file, separator, 1) for file in files)
            self.tables.append(lines_table(rows, lines, *describe(files, separator), self.scratch))
        if not self.tables and not self.adjacency:
            what = self._empty[0] if self._empty else "The list of sources"
            if self.is_log:
                raise empty_log(what)
            raise DataError(f"{what} is empty. It needs a row for each item.")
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
        format = self.options.format
        format = next(magic, None) if format in (None, *_SHAPES) else format
        if format == "sqlite":
            self._add_database(path)
        elif format == "parquet":
            # Partitioned folders keep some columns in their names, such as date=2024-01-31.
            partitioned = in_folder and "=" in path.parent.name
            sql = f"read_parquet({file_list([path])}, hive_partitioning = {partitioned})"
            self.tables.append(typed_table(self.connection, sql, label, "Parquet"))
        elif format == "xlsx":
            from graphcf.io.sources.workbooks import sheet_table

            self._kinds.add("workbook")
            self.tables.append(sheet_table(path, label, self.options, self.scratch, self.is_log))
        else:
            self._add_text(TextFile(path, label, self.options.encoding), paths.suffix_of(original))

    def _add_text(self, file: TextFile, suffix: str) -> None:
        format, head = self.options.format, file.head()
        is_json = re.match(r'\s*([\[{]\s*)+"', head) or suffix in _JSON_SUFFIXES
        if not head.strip() and file.path.stat().st_size < 1 << 16:
            self._empty.append(file.label)
        elif format == "jsonl" or (is_json and format in (None, *_SHAPES)):
            path = text_files.as_utf8(file, self.scratch)
            self.tables.append(json_table(self.connection, path, file.label))
        elif known := self._layouts.get(head.partition("\n")[0]):
            self._delimited[known].append(file)
        else:
            self._add_delimited(file, head, may_be_lists=self.is_log and suffix != ".inter")

    def _add_delimited(self, file: TextFile, head: str, may_be_lists: bool) -> None:
        options, separator = self.options, find_separator(head, self.options)
        spaced = separator.isspace()
        if options.format == "adjacency" and (spaced or separator not in head):
            self.adjacency.append(file)
            return
        rows = first_rows(head, separator, SAMPLE_ROWS)
        if may_be_lists and (lines := find_lines(rows, file.label, options, spaced)):
            self._lines[lines, separator].append(file)
            return
        layout = find_layout(rows, file.label, options, separator)
        # A folder of daily files has one header; working out its layout once is enough.
        if layout.skip == 1 and layout.header and len(layout.rows) > 20:
            self._layouts[head.partition("\n")[0]] = layout
        told = options.format or options.named_columns().keys() & {"user", "item"}
        if may_be_lists and not told and is_adjacency(layout, file.label):
            self.adjacency.append(file)
        else:
            self._delimited[layout].append(file)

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
    is_log: bool = True,
) -> Iterator[Sources]:
    """Open `sources`, but not the files `leave_out` where a folder or glob takes them in."""
    try:
        with scratch_folder() as scratch:
            opened = Sources(options, scratch, is_log, set(map(Path.resolve, leave_out)))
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
