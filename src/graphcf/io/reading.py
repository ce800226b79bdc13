"""Turn any source into Interactions, by the caller's options and by a model's remembered rules."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import Any, ParamSpec

import numpy as np

from graphcf.core.errors import ConfigError, DataError, NoEventsError
from graphcf.core.files import shared_mode
from graphcf.core.processes import ALONE, Processes
from graphcf.data.interactions import Interactions
from graphcf.io.matrices import read_matrix
from graphcf.io.options import NO_COLUMN, ConditionError, ReadOptions, descriptions
from graphcf.io.rules import Found, Rules
from graphcf.io.sources import paths

_Arguments = ParamSpec("_Arguments")
_OVERRIDE = "Give another --where, or --where true to keep every row."


@dataclass(frozen=True)
class _ReadArguments(ReadOptions):
    source: Any
    """A file, folder or glob; "-" for standard input; an open file; a database URL; a pandas,
    Polars or Arrow frame; a list of those; or a SciPy matrix of users × items."""
    catalog: Any = field(default=None, kw_only=True)
    """A second file or frame, of item ids with names and attributes."""


def _taking(
    arguments: Callable[_Arguments, object],
) -> Callable[[Callable[..., Interactions]], Callable[_Arguments, Interactions]]:
    """Give a function the signature of the dataclass `arguments`, and its fields' descriptions."""

    def declare(function: Any) -> Any:
        lines = descriptions(_ReadArguments) | descriptions(ReadOptions)
        listed = "".join(f"        {name}: {line}\n" for name, line in lines.items())
        function.__doc__ = f"{function.__doc__}\n\n    Args:\n{listed}    "
        function.__signature__ = inspect.signature(arguments).replace(
            return_annotation="Interactions"
        )
        return function

    return declare


@_taking(_ReadArguments)
def read(source: Any, **options: Any) -> Interactions:
    """Read a log of who interacted with what. The result's `report` says what was understood."""
    return read_shard(ALONE, source, **options)


def read_like(rules: Mapping[str, Any], source: Any, **given: Any) -> Interactions:
    """Read later events by a model's `data.rules`, as far as they apply. Given options win."""
    return read_shard(ALONE, source, rules, **given)


def read_shard(
    processes: Processes,
    source: Any,
    rules: Mapping[str, Any] | None = None,
    /,
    *,
    catalog: Any = None,
    **given: Any,
) -> Interactions:
    """`read` or `read_like`, in a job whose processes each keep some of the users."""
    earlier = Rules.of(rules or {})
    given = {name: value for name, value in given.items() if value is not None}
    options = ReadOptions.of(earlier.for_any_source() | given)
    sources = list(source) if isinstance(source, list | tuple) else [source]
    if processes.count > 1 and not all(isinstance(s, str | PathLike) and s != "-" for s in sources):
        raise ConfigError("Each process reads the data for itself, so give files or a database.")
    try:
        if len(sources) == 1 and hasattr(sources[0], "tocoo"):
            data, found = read_matrix(sources[0], options, earlier), Found()
        else:
            data, found = _read_sources(sources, catalog, options, earlier, processes)
    except ConditionError as error:
        if "where" in given:
            raise
        raise ConditionError(f"{error} The model remembers this condition. {_OVERRIDE}") from None
    data = replace(
        data,
        rules=earlier.followed_by(options, given, found),
        mode=shared_mode(local_files(sources)),
        source=_Source.of(sources, catalog, given, dict(rules or {})),
    )
    data = data.screened(keep_crawlers=options.keep_crawlers)
    if options.min_degree is not None:
        data = _keep_core(data, options.min_degree)
    if catalog is not None:
        from graphcf.io.catalog import with_catalog

        data = with_catalog(data, catalog, options)
    return data


def local_files(sources: Iterable[Any]) -> list[Path]:
    """The files that `sources` stand for."""
    names = (s.removeprefix(paths.SQLITE_SCHEME) if isinstance(s, str) else s for s in sources)
    return [file for name in names if paths.is_path(name) for file in paths.expand(name)]


def _read_sources(
    sources: list[Any], catalog: Any, options: ReadOptions, earlier: Rules, processes: Processes
) -> tuple[Interactions, Found]:
    from graphcf.io.later_files import open_like
    from graphcf.io.sources.adjacency import read_adjacency

    leave_out = paths.expand(catalog) if paths.is_path(catalog) else []
    with open_like(earlier, sources, options, leave_out) as opened:
        if not opened.adjacency:
            from graphcf.io.columns.reading import read_tables  # which imports DuckDB and Numba

            return read_tables(opened, options, earlier, processes)
        options.refuse_column_options(f"{opened.adjacency[0].label} holds adjacency lists")
        guessed = opened.options.format is None
        data = read_adjacency(opened.adjacency, guessed, processes, options.in_order)
        return data, Found(format="adjacency")


def _keep_core(data: Interactions, min_degree: int) -> Interactions:
    """The k-core. Rows that were merged into a pair go with it."""
    core, report = data.core(min_degree), data.report
    before, after = (
        data.processes.total(int(each.events().liked().counts().sum())) for each in (data, core)
    )
    report.skip(f"outside the {min_degree}-core", before - after)
    return replace(core, report=report, source=data.source)


@dataclass(frozen=True, repr=False)
class _Source:
    """`Interactions.source`: what it takes to read the same data by other rules."""

    sources: list[Any] | None
    """None if one is a stream."""
    given: dict[str, Any]
    rules: dict[str, Any]
    """The model's rules that it was read by, if any."""

    @classmethod
    def of(
        cls, sources: list[Any], catalog: Any, given: dict[str, Any], rules: dict[str, Any]
    ) -> _Source:
        if not all(map(_can_be_read_again, [*sources, catalog])):
            return cls(None, given, rules)
        catalog, *sources = (
            Path(each).expanduser().absolute() if paths.is_path(each) else each
            for each in (catalog, *sources)
        )
        return cls(sources, given | {"catalog": catalog}, rules)


def _can_be_read_again(source: Any) -> bool:
    if paths.is_path(source):
        path = Path(source).expanduser()
        return path.is_file() or path.is_dir() or not path.exists()  # not a pipe
    if isinstance(source, str):
        return source != paths.STANDARD_INPUT
    return not any(hasattr(type(source), method) for method in ("read", "read_next_batch"))


def conformed(data: Interactions, rules: Mapping[str, Any]) -> Interactions:
    """`data` as `read_like` would have given it, for a caller who read it without the `rules`."""
    source = data.source if isinstance(data.source, _Source) else _Source(None, {}, {})
    if not rules or rules in (data.rules, source.rules):
        return data
    wanted, had = Rules.of(rules), Rules.of(data.rules)
    missing = {name: value for name, value in wanted.options.items() if name not in had.options}
    where = ReadOptions(where=missing.get("where")).condition
    alike = (wanted.found.columns, wanted.found.scale) == (had.found.columns, had.found.scale)
    cause = "it came from a stream or is a part of a log"
    on_events = {"target", "avoid", "keep_crawlers", *["min_rating"] * data.rated}
    if source.sources and not (alike and missing.keys() <= on_events):
        try:
            return read_like(rules, source.sources, **source.given)
        except NoEventsError:
            raise
        except DataError as error:
            cause = str(error).rstrip(".")
    if where is not None:
        raise ConditionError(
            f"The model's log was read with where={where!r}, and the new data was not. It cannot "
            f"be read again: {cause}. Give `read` that condition, or where='true' for every row."
        )
    return _with_options(data, missing)


def _with_options(data: Interactions, options: dict[str, Any]) -> Interactions:
    """Apply the options that need no more than the events."""
    from graphcf.io.columns.meanings import is_named

    events = data.events()
    avoided = np.zeros(len(events), bool) if events.avoided is None else events.avoided.copy()
    if "min_rating" in options and events.rated and events.weights is not None:
        avoided |= events.weights < np.float32(options["min_rating"])
    if events.types is not None:
        is_avoided = [is_named(name, options.get("avoid", ())) for name in events.type_names]
        avoided |= np.array(is_avoided)[events.types]
    events = replace(events, avoided=avoided if avoided.any() else None)
    if options.get("time_col") == NO_COLUMN:
        events = replace(events, times=None)
    if options.get("in_order") and events.times is None:
        events = replace(events, ordered=True)
    weighted = options.get("weight_col", NO_COLUMN) != NO_COLUMN and events.weights is not None
    return replace(
        data.with_events(events),
        weights_requested=data.weights_requested or weighted,
        rules=data.rules | options,
        report=data.report,
        unscreened=None if data.unscreened is None else _with_options(data.unscreened, options),
    )
