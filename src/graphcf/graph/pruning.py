"""Cutting a filter down to a sparse item-item table, which is quick to serve."""

from collections.abc import Callable

import numpy as np

from graphcf.backends.protocol import Sparse
from graphcf.backends.rows import block_width, selection
from graphcf.graph.graph import ITEMS
from graphcf.graph.spectral_filter import GraphFilter


def pruned_table(
    graph_filter: GraphFilter, count: int, report: Callable[[int, str], None]
) -> Sparse:
    """Row j holds the `count` entries of largest magnitude among the scores of the history {j}.

    An item's effect on itself is left out. `report` hears how many items are done.
    """
    graph, backend, xp = graph_filter.graph, graph_filter.backend, graph_filter.backend.xp
    size, block = graph.sizes.items, block_width(sum(graph.sizes))
    original, count = graph.original_indices(ITEMS), min(count, size)
    ids, values = np.empty((size, count), np.int32), np.empty((size, count), np.float32)
    scores = backend.empty(size, 0)
    for first in range(0, size, block):
        sources = xp.arange(first, min(first + block, size), dtype=xp.int32)
        if scores.shape[1] != len(sources):
            scores = backend.empty(size, len(sources))
        backend.clear(scores)
        graph_filter.apply(selection(backend, sources), scores)
        scores[sources, sources - first] = 0
        found, strengths = map(backend.to_numpy, backend.largest_in_columns(scores, count))
        rows = original[first : first + block]
        ids[rows], values[rows] = np.where(found < 0, -1, original[found]), strengths
        report(first + len(sources), "")
    kept = ids >= 0
    return Sparse(np.concatenate([[0], kept.sum(1).cumsum()]), ids[kept], values[kept])
