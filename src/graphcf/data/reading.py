"""Turn a source into Interactions."""

from __future__ import annotations

import csv
from pathlib import Path
from typing import Any

import numpy as np

from graphcf.data.ids import IdMap
from graphcf.data.interactions import Interactions
from graphcf.data.pairs import Events
from graphcf.data.report import ReadReport
from graphcf.errors import DataError


def read(source: Any, **options: Any) -> Interactions:
    """Read adjacency lists, a CSV of user, item and time, a frame or a SciPy matrix."""
    source = source[0] if isinstance(source, list | tuple) else source
    weights = times = None
    if hasattr(source, "tocoo"):
        matrix = source.tocoo()
        users, items, weights = matrix.row, matrix.col, matrix.data.astype(np.float32)
    elif hasattr(source, "columns"):
        users, items = (np.asarray(source[name]) for name in list(source.columns)[:2])
    elif Path(source).suffix == ".txt":
        rows = [line.split() for line in Path(source).read_text().splitlines()]
        users = [row[0] for row in rows for _ in row[1:]]
        items = [item for row in rows for item in row[1:]]
    else:
        header, *rows = list(csv.reader(Path(source).read_text().splitlines())) or [[]]
        users, items = [row[0] for row in rows], [row[1] for row in rows]
        if "timestamp" in header:
            times = np.array([int(row[header.index("timestamp")]) for row in rows]) * 10**6
    if not len(users):
        raise DataError(f"{source} has no interactions.")
    user_ids, user_indices = IdMap.factorize(users)
    item_ids, item_indices = IdMap.factorize(items)
    return Interactions.from_events(
        user_ids,
        item_ids,
        Events(user_indices, item_indices, weights, times),
        weights_requested=weights is not None and weights.min() < weights.max(),
        report=ReadReport(rows=len(users)),
    )
