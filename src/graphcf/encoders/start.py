"""Starting values for parameters."""

import math

import numpy as np

from graphcf.backends.blas import one_blas_thread
from graphcf.backends.keys import derive, generator
from graphcf.backends.protocol import Array, Device
from graphcf.backends.rows import inverse_norms
from graphcf.core.threads import in_parallel
from graphcf.graph.graph import ITEMS, SIDES, USERS, Graph, Sides, sides

_DAMPING = 0.5  # added to every degree, as a share of the pairs per node
_BLOCK_VALUES = 1 << 18


def xavier(backend: Device, key: int, ids: Array, width: int, fans: int) -> Array:
    """A row for each id, uniform on ±√(6 / fans)."""
    table = backend.zeros(len(ids), width)
    table += backend.uniform(key, ids, width)
    table -= 0.5
    table *= 2 * math.sqrt(6 / fans)
    return table


def random_tables(graph: Graph, key: int, width: int, deviation: float | None) -> Sides[Array]:
    """Normal with the given deviation, or Xavier without one."""
    backend = graph.backend
    if deviation is None:
        return sides(
            xavier(backend, derive(key, s), graph.numbers[s], width, graph.whole_sizes[s] + width)
            for s in SIDES
        )
    tables = graph.tables(width)
    for side, table in enumerate(tables):
        # Each process draws every row and keeps its own, so that any number of them start alike.
        draws, numbers = generator(key, side), backend.to_numpy(graph.numbers[side])
        for rows in _blocks(graph.whole_sizes[side], width):
            block = draws.standard_normal((rows.stop - rows.start, width), np.float32)
            own = slice(*numbers.searchsorted([rows.start, rows.stop]).tolist())
            table[own] = backend.array(block[numbers[own] - rows.start])
        table *= deviation
    return tables


def spectral(
    graph: Graph, key: int, width: int, deviation: float, passes: int, half: bool = False
) -> Sides[Array]:
    """Noise smoothed over the graph: `passes` rounds of subspace iteration on D^-½ R D^-½.

    Neighbours then start close together. Every row gets the norm deviation · √width.
    """
    backend = graph.backend
    # Undamped, each one-off pair would be a top singular vector and take a column to itself.
    damping = _DAMPING * float(graph.processes.total(graph.weights.sum())) / sum(graph.whole_sizes)
    blocks = graph.propagation(damping=damping).blocks
    users, items = tables = random_tables(graph, key, width, None)
    trace = 1e-3 * users  # what is left for the nodes that smoothing wipes out
    with one_blas_thread():
        for _ in range(passes):
            backend.product(blocks[ITEMS], users, items, half=half)
            graph.add_up(items)
            backend.product(blocks[USERS], items, users, half=half)
            _whiten(graph, users)
    users += trace
    backend.product(blocks[ITEMS], users, items)
    graph.add_up(items)
    for table in tables:
        table *= inverse_norms(backend, table, None)[:, None] * deviation * math.sqrt(width)
    return tables


def _whiten(graph: Graph, table: Array) -> None:
    """Make the columns orthonormal, or all would collapse onto the largest singular vector."""
    # BLAS keeps to one thread, so that the backend's number of them holds.
    backend, width = graph.backend, table.shape[1]
    blocks = [table[rows] for rows in _blocks(*table.shape)]
    threads = backend.host.threads if backend is backend.host else 1
    gram = sum(
        in_parallel(lambda block: block.T @ block, blocks, threads), backend.zeros(width, width)
    )
    graph.processes.add_up(gram)
    variances, axes = np.linalg.eigh(backend.to_numpy(gram).astype(np.float64))
    spread = np.sqrt(np.maximum(variances, 1e-4 * variances.max()))
    whitening = backend.array(((axes / spread) @ axes.T).astype(np.float32))

    def whiten(block: Array) -> None:
        block[:] = block @ whitening

    in_parallel(whiten, blocks, threads)


def _blocks(height: int, width: int) -> list[slice]:
    size = _BLOCK_VALUES // width
    return [slice(start, min(start + size, height)) for start in range(0, height, size)]
