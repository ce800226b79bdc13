"""UltraGCN's top-K neighbours in the item-item or user-user co-occurrence graph."""

from typing import Literal

import numpy as np

from graphcf.backends.protocol import Sparse
from graphcf.backends.rows import multiplied, regular
from graphcf.data.pairs import runs
from graphcf.graph.graph import Graph

Omega = Literal["paper", "code"]

_COUNTS_AT_ONCE = 1 << 20  # that one process adds up


def top_neighbours(graph: Graph, side: int, k: int, omega: Omega) -> Sparse:
    """The k largest ω(i, ·) for each node i of one side, with G = RᵀR and g_i = Σ_k G_ik.

    paper: ω = G_ij / (g_i − G_ii) · √(g_i / g_j), for j ≠ i
    code:  ω = G_ij / g_i · √((g_i + 1) / (g_j + 1)), and j may be i

    A node with fewer has itself in the other places, with no weight.
    """
    backend, host = graph.backend, graph.backend.host
    edges, back = (Sparse(*map(backend.to_numpy, graph.edges[s])) for s in (side, 1 - side))
    edges, back = (each.with_values(np.ones_like(edges.values)) for each in (edges, back))
    # g_i − G_ii, summed directly: the difference of two large float32 sums would be inexact.
    others = multiplied(host, edges, (back.row_sizes - 1).astype(np.float32)[:, None])[:, 0]
    graph.processes.add_up(others)
    totals = others + backend.to_numpy(graph.degrees[side])
    divisor, under_root = (others, totals) if omega == "paper" else (totals, totals + 1)
    roots = np.sqrt(np.clip(under_root, 1, None))
    if graph.processes.count == 1:
        ids, scores = host.top_of_sums(edges, back, 1 / roots, k, None if omega == "code" else 0)
    else:
        ids, scores = _top_across_processes(graph, totals, 1 / roots, k, omega == "code")
    found = ids >= 0
    ids = np.where(found, ids, np.arange(len(ids), dtype=np.int32)[:, None])
    values = np.where(found, scores, 0) * (roots / np.clip(divisor, 1, None))[:, None]
    return regular(backend, backend.array(ids), backend.array(values))


def _top_across_processes(
    graph: Graph, totals: np.ndarray, scale: np.ndarray, k: int, keep_self: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Processes take blocks of G's rows in turn, and get every process's counts for them."""
    processes, size = graph.processes, graph.sizes.items
    pattern = graph.pairs.to_scipy(np.ones(len(graph.pairs), np.int32))
    by_item = pattern.T.tocsr()
    most_counts = np.minimum(totals, size * processes.count).cumsum(dtype=np.int64)
    blocks = list(runs(np.append(0, most_counts), _COUNTS_AT_ONCE))
    blocks += [slice(0, 0)] * (-len(blocks) % processes.count)
    ids, scores = np.zeros((size, k), np.int32), np.zeros((size, k), np.float32)
    for first in range(0, len(blocks), processes.count):
        turn = blocks[first : first + processes.count]
        parts, own = (
            processes.exchange([by_item[rows] @ pattern for rows in turn]),
            turn[processes.own],
        )
        counts = Sparse(
            np.append(0, np.hstack([np.diff(part.indptr) for part in parts]).cumsum(dtype="i8")),
            np.hstack([part.indices for part in parts], dtype=np.int32),
            np.hstack([part.data for part in parts], dtype=np.float32),
        )
        rows = np.arange(len(counts.row_sizes), dtype=np.int32).reshape(processes.count, -1).T
        chosen = regular(graph.backend.host, rows, np.ones(rows.shape, np.float32))
        diagonal = None if keep_self else own.start
        ids[own], scores[own] = graph.backend.host.top_of_sums(chosen, counts, scale, k, diagonal)
    processes.add_up(ids)
    processes.add_up(scores)
    return ids, scores
