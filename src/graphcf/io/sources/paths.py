"""Which files a source stands for."""

from __future__ import annotations

import glob
import os
import re
from pathlib import Path
from typing import Any

from graphcf.core.errors import DataError

STANDARD_INPUT = "-"
SQLITE_SCHEME = "sqlite:///"
_DATA_SUFFIXES = {
    *(".csv", ".tsv", ".tab", ".psv", ".txt", ".dat", ".data", ".inter", ""),
    *(".parquet", ".pq", ".jsonl", ".ndjson", ".json", ".xlsx", ".xlsm", ".xls", ".ods"),
}
_NOT_DATA = re.compile(r"[._]|~\$|(readme|licen[cs]e|changelog|thumbs|desktop)(\.\w+)?$", re.I)


def is_url(source: Any) -> bool:
    return isinstance(source, str) and re.match(r"[A-Za-z][\w+]+://", source) is not None


def is_path(source: Any) -> bool:
    return isinstance(source, str | os.PathLike) and source != STANDARD_INPUT and not is_url(source)


def is_utf8(text: str | Path) -> bool:
    """False for an argument or a file name with stray bytes, which DuckDB cannot take."""
    return re.search(r"[\ud800-\udfff]", str(text)) is None


def suffix_of(path: Path) -> str:
    """The extension in lower case, looking past `.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def expand(source: str | os.PathLike[str]) -> list[Path]:
    """The file itself, the files below a folder, or the matches of a glob, in name order."""
    path = Path(source).expanduser()
    if path.exists():
        matches = [path]
    else:
        matches = [Path(name) for name in sorted(glob.glob(str(path), recursive=True))]  # noqa: PTH207
    if not matches:
        raise DataError(f"No file matches {str(source)!r}. Check the path.")
    files = [file for match in matches for file in (_below(match) if match.is_dir() else [match])]
    if not files and any(file.is_file() for match in matches for file in match.rglob("*")):
        raise DataError(f"The folder {str(source)!r} has no data files. Name a file instead.")
    return list(dict.fromkeys(files))


def _below(folder: Path) -> list[Path]:
    """Leaves out hidden files, markers such as `_SUCCESS`, and READMEs."""
    return [
        file
        for file in sorted(folder.rglob("*"))
        if file.is_file()
        and not any(map(_NOT_DATA.match, file.relative_to(folder).parts))
        and suffix_of(file) in _DATA_SUFFIXES
    ]
