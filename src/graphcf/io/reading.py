"""Turn any source into Interactions."""

from __future__ import annotations

from dataclasses import fields, replace
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np

from graphcf.core.errors import ConfigError, DataError
from graphcf.core.ranks import ALONE, Ranks
from graphcf.data.events import Events
from graphcf.data.ids import IdMap
from graphcf.data.interactions import Interactions
from graphcf.data.report import ReadReport
from graphcf.io.options import NO_COLUMN, ReadOptions
from graphcf.io.sources import paths

if TYPE_CHECKING:
    from graphcf.io.sources.opening import Sources


def read(source: Any, *, catalog: Any = None, **options: Any) -> Interactions:
    """Read a log of who interacted with what. The result's `report` says what was understood.

    `source` is a file, folder or glob; "-" for standard input; an open file; a database URL; a
    pandas, Polars or Arrow frame; a list of those; or a SciPy matrix of users × items.

    Args:
        catalog: A second file or frame, of item ids with names and attributes.
        user_col, item_col, time_col: A name, or a position from 1. By default the usual names are
            recognised. `time_col="none"` ignores times.
        weight_col: Counts or ratings that models should weight the pairs by, or "none".
        header: Whether the first row names the columns, where that is unclear.
        time_format: "day-first", "month-first", "year-first" or a strptime pattern.
        decimal: "." or ",", where a weight such as 1,234 is unclear.
        where: An SQL condition on the source's own columns.
        min_rating: Keep the rows rated this or more.
        min_degree: Keep the k-core: users and items with at least this many pairs.
        format: "csv", "tsv", "adjacency", "parquet", "jsonl", "xlsx" or "sqlite".
        encoding: The text encoding.
        sheet: The sheet of a workbook.
        query: The SELECT to run on a database.
    """
    return read_shard(ALONE, source, catalog=catalog, **options)


def read_shard(ranks: Ranks, source: Any, *, catalog: Any = None, **options: Any) -> Interactions:
    """`read`, of which each of the ranks keeps some users."""
    known = [field.name for field in fields(ReadOptions)]
    if unknown := sorted(set(options) - set(known)):
        raise ConfigError(
            f"read has no option {unknown[0]!r}. Choose from catalog, {', '.join(known)}."
        )
    settings = ReadOptions(**options)
    sources = list(source) if isinstance(source, list | tuple) else [source]
    if ranks.count > 1 and not all(isinstance(s, str | PathLike) and s != "-" for s in sources):
        raise ConfigError("Each rank reads the data for itself, so give files or a database.")
    if len(sources) == 1 and hasattr(sources[0], "tocoo"):
        data = _read_matrix(sources[0], settings)
    else:
        from graphcf.io.sources.opening import open_sources

        leave_out = paths.expand(catalog) if paths.is_path(catalog) else []
        with open_sources(sources, settings, leave_out=leave_out) as opened:
            data = (_read_lists if opened.adjacency else _read_tables)(opened, ranks)
    if settings.min_degree is not None:
        data = _keep_core(data, settings.min_degree)
    if catalog is not None:
        from graphcf.io.catalog import with_catalog

        data = with_catalog(data, catalog, settings)
    return data


def _read_lists(opened: Sources, ranks: Ranks) -> Interactions:
    from graphcf.io.sources.adjacency import read_adjacency

    opened.options.refuse_column_options(f"{opened.adjacency[0].label} holds adjacency lists")
    return read_adjacency(opened.adjacency, opened.options.format is None, ranks)


def _read_tables(opened: Sources, ranks: Ranks) -> Interactions:
    from graphcf.io.columns.cleaning import to_interactions
    from graphcf.io.columns.roles import choose_columns
    from graphcf.io.columns.rows import Rows
    from graphcf.io.columns.scanning import scan
    from graphcf.io.tables import IrregularTextError

    options = opened.options
    tables = [(table, choose_columns(table, options)) for table in opened.tables]
    try:
        rows = Rows(scan(opened.connection, tables, options, ranks), tables, options)
    except IrregularTextError:
        tables = [
            (table.rewritten() if table.rewritten else table, chosen) for table, chosen in tables
        ]
        rows = Rows(scan(opened.connection, tables, options, ranks), tables, options)
    return to_interactions(rows, several_files=opened.count > 1)


def _read_matrix(matrix: Any, options: ReadOptions) -> Interactions:
    """Rows are users and columns are items; their numbers are the ids."""
    replace(options, min_rating=None).refuse_column_options("this is a matrix")
    if matrix.ndim != 2 or matrix.dtype.kind not in "biuf":
        raise DataError(
            f"The matrix is {matrix.dtype} of shape {matrix.shape}. "
            "It must hold real numbers, as users × items."
        )
    cells = matrix.tocoo()
    with np.errstate(over="ignore"):
        values = cells.data.astype(np.float32)
    if not np.isfinite(values).all():
        raise DataError("The matrix holds NaN, infinity or a value over 1e38. Remove those cells.")
    report = ReadReport(rows=len(values), formats=["sparse matrix"])
    keep = values > 0
    report.skip("zero or negative value", np.count_nonzero(~keep))
    if options.min_rating is not None:
        low = keep & (values < np.float32(options.min_rating))
        report.skip(f"rated below {options.min_rating:g}", np.count_nonzero(low))
        keep &= ~low
    if not keep.any():
        raise DataError("The matrix has no interactions to use: it needs a positive value.")
    users, user_indices = IdMap.factorize(cells.row[keep])
    items, item_indices = IdMap.factorize(cells.col[keep])
    events = Events(user_indices, item_indices, values[keep])
    data = Interactions.from_events(users, items, events, report=report)
    weights = data.pairs.weights
    if weights is None or weights.min() == weights.max() or options.weight_col == NO_COLUMN:
        return replace(data, pairs=replace(data.pairs, weights=None))
    return replace(data, weights_requested=True)


def _keep_core(data: Interactions, min_degree: int) -> Interactions:
    """The k-core. Rows that were merged into a pair go with it."""
    core, report = data.core(min_degree), data.report
    reason = f"outside the {min_degree}-core"
    before, after = (data.ranks.total(len(each.events())) for each in (data, core))
    merged = report.rows - sum(report.skipped.values()) - before
    report.skip(f"{reason} (repeats not counted)" if merged else reason, before - after)
    return replace(core, report=report)
