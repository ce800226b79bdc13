"""The flags that every command that reads interactions shares."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from graphcf.core.ranks import ALONE, Ranks

if TYPE_CHECKING:
    from graphcf.data.interactions import Interactions

_FLAGS: dict[str, dict[str, Any]] = {
    "user_col": {"metavar": "COL", "help": "The user column: a name, or a position from 1."},
    "item_col": {"metavar": "COL", "help": "The item column."},
    "time_col": {"metavar": "COL", "help": "The time column, or 'none' to ignore times."},
    "weight_col": {
        "metavar": "COL",
        "help": "Weight the pairs by this column of counts or ratings; 'none' ignores them.",
    },
    "header": {"default": None, "help": "Whether the first row names the columns."},
    "time_format": {"metavar": "HOW", "help": "day-first, month-first, or such as %d/%m/%Y."},
    "decimal": {"type": click.Choice([".", ","]), "help": "The decimal mark in weights."},
    "where": {"metavar": "SQL", "help": "Keep the rows that meet this SQL condition."},
    "min_rating": {"type": float, "metavar": "X", "help": "Keep the rows rated X or more."},
    "min_degree": {
        "type": click.IntRange(min=1),
        "metavar": "K",
        "help": "Keep the k-core: users and items with at least K pairs.",
    },
    "format": {
        "metavar": "NAME",
        "help": "csv, tsv, adjacency, baskets, wide, parquet, jsonl, xlsx or sqlite.",
    },
    "encoding": {"metavar": "NAME", "help": "The text encoding, such as cp1252."},
    "sheet": {"metavar": "NAME", "help": "The sheet of a workbook."},
    "query": {"metavar": "SQL", "help": "The SELECT to run when DATA is a database."},
}


def data_options(function: Callable[..., Any]) -> Callable[..., Any]:
    """Add the reading flags to a command, which gets those that were given as `reading`."""

    @functools.wraps(function)
    def collect(*args: Any, **kwargs: Any) -> Any:
        values = {name: kwargs.pop(f"reading_{name}") for name in _FLAGS}
        reading = {name: value for name, value in values.items() if value is not None}
        return function(*args, reading=reading, **kwargs)

    for name, settings in reversed(_FLAGS.items()):
        flag = "--header/--no-header" if name == "header" else f"--{name.replace('_', '-')}"
        click.option(flag, f"reading_{name}", **settings)(collect)
    return collect


def read_data(
    sources: Sequence[str | Path],
    reading: dict[str, Any],
    catalog: str | Path | None = None,
    ranks: Ranks = ALONE,
) -> Interactions:
    """Read `sources`, and say on standard error what was understood and skipped."""
    from graphcf.io.reading import read_shard

    data = read_shard(ranks, list(sources), catalog=catalog, **reading)
    users, pairs = data.shard.n_users, data.shard.n_pairs
    kept = f"Kept {users:,} users, {len(data.items):,} items and {pairs:,} pairs."
    if ranks.is_first:
        click.echo("\n".join([*data.report.lines(), kept]), err=True)
    return data


def read_held_out(source: str | None, reading: dict[str, Any]) -> Interactions | None:
    """A validation or test file, read without the flags that pick the training rows."""
    shared = {key: value for key, value in reading.items() if key not in ("min_degree", "query")}
    return None if source is None else read_data([source], shared)


def input_files(sources: Iterable[str | Path | None]) -> list[Path]:
    """The files that `sources` stand for, which no output may replace."""
    from graphcf.io.sources.paths import SQLITE_SCHEME, expand, is_path

    names = (str(source).removeprefix(SQLITE_SCHEME) for source in sources if source)
    return [file for name in names if is_path(name) for file in expand(name)]
