"""pandas, Polars and Arrow frames, with each column in a type that DuckDB reads rightly."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from graphcf.core.errors import DataError
from graphcf.io.columns.roles import named_like
from graphcf.io.tables import Table, reading_errors, typed_table

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_CONTAINERS = (list, tuple, dict, np.ndarray)
_LABEL = "the frame"


def frame_table(connection: DuckDBPyConnection, frame: Any, name: str, wide: bool) -> Table:
    """Register `frame` under `name`. `wide` says that it is known to be users × items."""
    library, unnamed = type(frame).__module__.partition(".")[0], False
    if library == "pandas" and hasattr(frame, "to_frame"):  # as from groupby(...).agg(list)
        frame = frame.to_frame("items" if frame.name is None else frame.name)
    if library == "pandas" and hasattr(frame, "columns"):
        frame = _with_index(frame, wide)
        unnamed = not wide and list(frame.columns) == list(range(frame.shape[1]))
        frame = _from_pandas(frame, connection)
    else:
        import nanoarrow

        if library == "polars" and hasattr(frame, "lazy"):
            frame = _from_polars(frame.lazy().collect())
        elif library == "pyarrow" and hasattr(frame, "schema"):
            frame = _from_pyarrow(frame)
        if not hasattr(frame, "__arrow_c_stream__"):
            raise DataError(
                f"Cannot read a {type(frame).__name__}. Give a path, a database URL, a pandas, "
                "Polars or Arrow frame, or a SciPy sparse matrix."
            )
        frame = nanoarrow.Array(frame)  # a stream could be read only once
    with reading_errors(_LABEL):
        connection.register(name, frame)
    table = typed_table(connection, name, _LABEL, f"{library} frame")
    return replace(table, header=None) if unnamed else table


def _with_index(frame: Any, wide: bool) -> Any:
    """The index as columns, if it holds ids, as it does after `groupby` or `pivot`."""
    import pandas as pd

    if frame.columns.nlevels > 1:  # a pivot has the values' name above each item
        frame = frame.set_axis([levels[-1] or levels[0] for levels in frame.columns], axis=1)
    if any(frame.index.names):
        return frame.reset_index(allow_duplicates=True)
    is_labelled = pd.api.types.is_string_dtype(frame.index) or (
        wide and not isinstance(frame.index, pd.RangeIndex)
    )
    if (
        is_labelled
        and all(map(pd.api.types.is_numeric_dtype, frame.dtypes))
        and not named_like("user", map(str, frame.columns))
        and (wide or frame.shape[1] > 2)
    ):
        return frame.rename_axis("user").reset_index()
    return frame


def _from_pandas(frame: Any, connection: DuckDBPyConnection) -> Any:
    import pandas as pd

    if set(map(str, frame.dtypes)) <= {"int32", "int64", "float32", "float64", "bool", "str"}:
        return frame
    columns = [_pandas_column(column, connection) for _, column in frame.items()]
    return pd.DataFrame(dict(enumerate(columns)), copy=False).set_axis(frame.columns, axis=1)


def _pandas_column(column: Any, connection: DuckDBPyConnection) -> Any:
    import pandas as pd

    column = column.reset_index(drop=True)
    kind = column.dtype
    if isinstance(kind, pd.SparseDtype):
        return _pandas_column(column.sparse.to_dense(), connection)
    if isinstance(kind, pd.PeriodDtype):
        return column.dt.start_time
    if isinstance(kind, pd.CategoricalDtype):
        if kind.categories.inferred_type == "string":
            return column
        plain = kind.categories.dtype if kind.categories.dtype.kind == "f" else object
        return _pandas_column(column.astype(plain), connection)
    if isinstance(kind, pd.ArrowDtype):
        return column.astype(pd.ArrowDtype(_pyarrow_type(kind.pyarrow_dtype)))
    if isinstance(kind, pd.IntervalDtype) or kind.kind == "c":
        return _as_text(column)
    if not isinstance(kind, np.dtype):
        return column
    if kind.kind == "f":
        return column.astype(np.float32 if kind.itemsize <= 4 else np.float64)
    if kind.kind != "O":
        return column.astype(kind.newbyteorder("="))
    # DuckDB would take the type from a sample of the objects, and turn a rare "007" into 7.
    held = pd.api.types.infer_dtype(column, skipna=True)
    if held in ("integer", "mixed-integer-float"):
        for whole in ("Int64", "UInt64"):
            with suppress(OverflowError, TypeError, ValueError):
                return column.astype(whole)
    elif held.startswith("mixed") and any(isinstance(cell, _CONTAINERS) for cell in column):
        connection.execute(f"SET GLOBAL pandas_analyze_sample = {2**31 - 1}")
        return column
    is_uniform = held in ("string", "floating", "decimal", "boolean", "datetime", "date", "bytes")
    return column if is_uniform else _as_text(column)


def _as_text(column: Any) -> Any:
    return column.astype(object).map(_text).astype(object).where(column.notna(), None)


def _text(cell: Any) -> str:
    """A set is written as a list, in an order that is the same in every run."""
    return str(sorted(map(str, cell)) if isinstance(cell, set | frozenset) else cell)


def _from_polars(frame: Any) -> Any:
    import polars as pl

    for name, kind in frame.schema.items():
        if kind == pl.Object:
            texts = [None if cell is None else str(cell) for cell in frame[name]]
            frame = frame.with_columns(pl.Series(name, texts, pl.String))
    return frame.cast({name: _polars_type(kind) for name, kind in frame.schema.items()})


def _polars_type(kind: Any) -> Any:
    """The nearest type that DuckDB can take through Arrow."""
    import polars as pl

    if isinstance(kind, pl.List | pl.Array):
        return pl.List(_polars_type(kind.inner))
    if isinstance(kind, pl.Struct):
        return pl.Struct({field.name: _polars_type(field.dtype) for field in kind.fields})
    nearest = {"Float16": pl.Float32, "Null": pl.String, "Int128": pl.String, "UInt128": pl.String}
    return nearest.get(str(kind), kind)


def _from_pyarrow(frame: Any) -> Any:
    import pyarrow as pa

    table = pa.table(frame)
    return table.cast(
        pa.schema(field.with_type(_pyarrow_type(field.type)) for field in table.schema)
    )


def _pyarrow_type(kind: Any) -> Any:
    """The nearest type that DuckDB can take."""
    import pyarrow as pa

    if pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind):
        inner = _pyarrow_type(kind.value_type)
        return kind if inner == kind.value_type else pa.large_list(inner)
    if pa.types.is_struct(kind):
        return pa.struct(field.with_type(_pyarrow_type(field.type)) for field in kind)
    if pa.types.is_decimal256(kind):
        return pa.string()
    return pa.float32() if pa.types.is_float16(kind) else kind
