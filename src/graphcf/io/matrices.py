"""A SciPy sparse matrix as a log."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from graphcf.core.errors import DataError, NoEventsError
from graphcf.data.events import Events
from graphcf.data.ids import IdMap
from graphcf.data.interactions import Interactions
from graphcf.data.report import ReadReport
from graphcf.io.options import NO_COLUMN, ReadOptions
from graphcf.io.rules import Rules


def read_matrix(matrix: Any, options: ReadOptions, earlier: Rules) -> Interactions:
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
    keep = values != 0
    if not keep.any():
        raise NoEventsError("The matrix has no interactions to use: it needs a positive value.")
    report.skip("zero or negative value", np.count_nonzero(values <= 0))
    values, least = values[keep], options.min_rating
    if least is None and (values != 1).any():
        least = earlier.options.get("min_rating")
    avoided = values < np.float32(max(least or 0, 0))
    report.skip(f"rated below {least or 0:g}", np.count_nonzero(avoided & (values > 0)))
    users, user_indices = IdMap.factorize(cells.row[keep])
    items, item_indices = IdMap.factorize(cells.col[keep])
    events = Events(user_indices, item_indices, values, avoided=avoided if avoided.any() else None)
    data = Interactions.from_events(users, items, events, report=report)
    weights = data.pairs.weights
    if weights is not None and (weights != weights[:1]).any() and options.weight_col != NO_COLUMN:
        return replace(data, weights_requested=True)
    log = None if events.avoided is None else replace(data.events(), weights=None)
    return replace(data, pairs=replace(data.pairs, weights=None), log=log)
