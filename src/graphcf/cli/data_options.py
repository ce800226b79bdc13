"""The flags that every command that reads interactions shares."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from graphcf.core.processes import ALONE, Processes
from graphcf.io.options import ReadOptions, descriptions, flag

if TYPE_CHECKING:
    from graphcf.data.interactions import Interactions

# How the command line takes each type that an option of `read` has.
_BY_TYPE: dict[str, dict[str, Any]] = {
    "str | int | None": {"metavar": "COL"},
    "str | Sequence[str]": {"metavar": "TYPE", "multiple": True},
    "str | None": {"metavar": "TEXT"},
    "float | None": {"metavar": "X", "type": float},
    "int | None": {"metavar": "K", "type": click.IntRange(min=1)},
    "bool | None": {"default": None},
    "bool": {"is_flag": True, "default": None},
}
_DESCRIPTIONS = descriptions()


def data_options(function: Callable[..., Any]) -> Callable[..., Any]:
    """Add a flag for each option of `read`. The command gets those that were given as `reading`."""

    @functools.wraps(function)
    def collect(*args: Any, **kwargs: Any) -> Any:
        values = {name: kwargs.pop(f"reading_{name}") for name in _DESCRIPTIONS}
        reading = {name: value for name, value in values.items() if value not in (None, ())}
        return function(*args, reading=reading, **kwargs)

    for option in reversed(fields(ReadOptions)):
        name, kind = option.name, str(option.type)
        spelled = f"{flag(name)}/{flag(f'no_{name}')}" if kind == "bool | None" else flag(name)
        click.option(spelled, f"reading_{name}", help=_DESCRIPTIONS[name], **_BY_TYPE[kind])(
            collect
        )
    return collect


def read_data(
    sources: Sequence[str | Path],
    reading: dict[str, Any],
    catalog: str | Path | None = None,
    processes: Processes = ALONE,
    rules: Mapping[str, Any] | None = None,
) -> Interactions:
    """Read `sources`, by a model's `rules` if any, and report on standard error."""
    from graphcf.io.reading import read_shard

    data = read_shard(processes, list(sources), rules, catalog=catalog, **reading)
    users, pairs = data.shard.n_users, data.shard.n_pairs
    kept = f"Kept {users:,} users, {len(data.items):,} items and {pairs:,} pairs."
    if processes.is_first:
        click.echo("\n".join([*data.report.lines(), kept]), err=True)
    return data


def read_held_out(source: str | None, reading: dict[str, Any]) -> Interactions | None:
    """A validation or test file, read without the flags that pick the training rows."""
    shared = {key: value for key, value in reading.items() if key not in ("min_degree", "query")}
    return None if source is None else read_data([source], shared)


def input_files(sources: Iterable[str | Path | None]) -> list[Path]:
    """The files that `sources` stand for, which no output may replace."""
    from graphcf.io.reading import local_files

    return local_files(filter(None, sources))
