"""Starting values for parameters."""

import math

import numpy as np

from graphcf.backends.blas import one_blas_thread
from graphcf.backends.graph import ITEMS, SIDES, USERS, Graph, Sides, sides
from graphcf.backends.keys import derive, generator
from graphcf.backends.protocol import Array, Backend
from graphcf.backends.rows import inverse_norms, multiplied, regular

_DAMPING = 0.5  # added to every degree, as a share of the pairs per node


def xavier(backend: Backend, key: int, rows: int, width: int, fans: int | None = None) -> Array:
    """Uniform on ±√(6 / fans), by default with fans = rows + width."""
    table = backend.zeros(rows, width)
    table += backend.uniform(key, backend.xp.arange(rows), width)
    table -= 0.5
    table *= 2 * math.sqrt(6 / (fans or rows + width))
    return table


def random_tables(graph: Graph, key: int, width: int, deviation: float | None) -> Sides[Array]:
    """Normal with the given deviation, or Xavier without one."""
    backend = graph.backend
    if deviation is None:
        return sides(xavier(backend, derive(key, s), graph.sizes[s], width) for s in SIDES)
    tables = graph.tables(width)
    for side, table in enumerate(tables):
        table += backend.array(generator(key, side).standard_normal(table.shape, np.float32))
        table *= deviation
    return tables


def spectral(graph: Graph, key: int, width: int, deviation: float, passes: int) -> Sides[Array]:
    """Noise smoothed over the graph: `passes` rounds of subspace iteration on D^-½ R D^-½.

    Neighbours then start close together. Every row gets the norm deviation · √width.
    """
    backend = graph.backend
    # Undamped, each one-off pair would be a top singular vector and take a column to itself.
    damping = _DAMPING * float(graph.by_user.values.sum()) / sum(graph.sizes)
    blocks = graph.propagation(damping=damping).blocks
    users, items = tables = random_tables(graph, key, width, None)
    trace = 1e-3 * users  # what is left for the nodes that smoothing wipes out
    with one_blas_thread():
        for _ in range(passes):
            backend.product(blocks[ITEMS], users, items)
            backend.product(blocks[USERS], items, users)
            _whiten(backend, users)
    users += trace
    backend.product(blocks[ITEMS], users, items)
    for table in tables:
        table *= inverse_norms(backend, table, None)[:, None] * deviation * math.sqrt(width)
    return tables


def _whiten(backend: Backend, table: Array) -> None:
    """Make the columns orthonormal, or all would collapse onto the largest singular vector."""
    # Through the backend's products, which keep to its threads as BLAS would not.
    xp, width = backend.xp, table.shape[1]
    columns = xp.zeros_like(table, dtype=xp.int32) + xp.arange(width, dtype=xp.int32)
    matrix, gram = regular(backend, columns, table), backend.zeros(width, width)
    backend.add_transposed(matrix, table, gram)
    variances, axes = np.linalg.eigh(backend.to_numpy(gram).astype(np.float64))
    spread = np.sqrt(np.maximum(variances, 1e-4 * variances.max()))
    whitening = backend.array(((axes / spread) @ axes.T).astype(np.float32))
    table[:] = multiplied(backend, matrix, whitening)
