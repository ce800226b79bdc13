"""Text files: from a pipe or gzip to plain bytes, and from bytes to text."""

from __future__ import annotations

import codecs
import gzip
import shutil
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import IO, Any

from graphcf.core.errors import DataError
from graphcf.io.sources.paths import is_utf8

MAX_LINE_BYTES = 2_000_000
_HEAD = 1 << 17
_UTF8 = "utf-8-sig"
# What spreadsheets and databases export. Rarer ones only make short files easier to mistake.
_ENCODINGS = [
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *(f"cp{page}" for page in (*range(1250, 1259), 874, 932, 949)),
    *("gb18030", "big5", "euc-jp", "mac-roman"),
]


@dataclass(frozen=True)
class TextFile:
    path: Path
    label: str
    given_encoding: str | None

    @cached_property
    def encoding(self) -> str:
        import chardet

        encoding = (
            self.given_encoding
            or chardet.detect(self._telling_bytes(), include_encodings=_ENCODINGS)["encoding"]
        )
        if encoding is None:
            raise DataError(
                f"{self.label} is not text, Parquet, a workbook or SQLite. "
                "Export it as CSV, or name its encoding with --encoding."
            )
        name = codecs.lookup(encoding).name
        return _UTF8 if name in ("ascii", "utf-8") else name

    @property
    def starts_as_utf8(self) -> bool:
        """Enough to let DuckDB try, which checks the rest as it goes."""
        return (
            self.given_encoding is None and _is_plain(self._first_bytes())
        ) or self.encoding == _UTF8

    @contextmanager
    def open(self, encoding: str | None = None, errors: str = "strict") -> Iterator[IO[str]]:
        try:
            with self.path.open(encoding=encoding or self.encoding, errors=errors) as stream:
                yield stream
        except UnicodeError as error:
            raise DataError(
                f"{self.label} is not all {self.encoding.removesuffix('-sig')} text "
                f"({getattr(error, 'reason', error)}). "
                "Name its encoding with --encoding, or save it as UTF-8."
            ) from None

    def head(self) -> str:
        """The first whole lines."""
        with self.open(_UTF8 if self.starts_as_utf8 else None, "replace") as stream:
            return stream.read(_HEAD) + stream.readline(MAX_LINE_BYTES)

    def has_quotes(self) -> bool:
        with self.path.open("rb") as stream:
            return any(b'"' in block for block in iter(lambda: stream.read(_HEAD), b""))

    def _first_bytes(self) -> bytes:
        with self.path.open("rb") as stream:
            return stream.read(_HEAD) + stream.readline(_HEAD)

    def _telling_bytes(self) -> bytes:
        """The lines to judge the encoding by: a file may be ASCII for its first gigabyte."""
        if not _is_plain(first := self._first_bytes()) and (
            b"\0" in first or not first[:4].isascii()
        ):
            return first
        with self.path.open("rb") as stream:
            while block := stream.read(_HEAD) + stream.readline(_HEAD):
                if not block.isascii():
                    return b"\n".join(line for line in block.splitlines() if not line.isascii())
        return first[:1024]


def _is_plain(start: bytes) -> bool:
    return start.isascii() and b"\0" not in start


def scratch_file(scratch: Path, suffix: str = "") -> Path:
    return Path(tempfile.mkdtemp(dir=scratch)) / f"data{suffix}"


def spool(stream: IO[Any], scratch: Path) -> Path:
    """Copy a stream to a file, which unlike a pipe can be read twice and in parallel."""
    path = scratch_file(scratch)
    with path.open("wb") as copy:
        while block := stream.read(1 << 20):
            copy.write(block.encode() if isinstance(block, str) else block)
    return path


def plain_file(path: Path, label: str, scratch: Path) -> Path:
    """`path` itself, or a copy if it is a pipe, compressed, or named in another encoding."""
    if not path.is_file() or not is_utf8(path.absolute()):
        with path.open("rb") as pipe:
            path = spool(pipe, scratch)
    with path.open("rb") as stream:
        if stream.read(2) != b"\x1f\x8b":
            return path
    try:
        with gzip.open(path) as unpacked:
            return spool(unpacked, scratch)  # type: ignore[arg-type]
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise DataError(f"{label} is a damaged gzip file ({error}). Copy it again.") from None


def as_utf8(file: TextFile, scratch: Path) -> Path:
    """A copy in UTF-8, with no byte-order mark and one kind of line end."""
    path = scratch_file(scratch)
    with file.open() as stream, path.open("w", encoding="utf-8") as copy:
        shutil.copyfileobj(stream, copy)
    return path
