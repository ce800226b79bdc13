"""UltraGCN's top-K neighbours in the item-item or user-user co-occurrence graph."""

from typing import Literal

from graphcf.backends.graph import Graph
from graphcf.backends.protocol import Sparse
from graphcf.backends.rows import multiplied

Omega = Literal["paper", "code"]


def top_neighbours(graph: Graph, side: int, k: int, omega: Omega) -> Sparse:
    """The k largest ω(i, ·) for each node i of one side, with G = RᵀR and g_i = Σ_k G_ik.

    paper: ω = G_ij / (g_i − G_ii) · √(g_i / g_j), for j ≠ i
    code:  ω = G_ij / g_i · √((g_i + 1) / (g_j + 1)), and j may be i
    """
    backend, xp = graph.backend, graph.backend.xp
    edges, back, degrees = graph.edges[side], graph.edges[1 - side], graph.degrees
    pattern = edges.with_values(xp.ones_like(edges.values))
    # g_i − G_ii, summed directly: the difference of two large float32 sums would be inexact.
    others = multiplied(backend, pattern, (degrees[1 - side] - 1).reshape(-1, 1))[:, 0]
    totals = others + degrees[side]
    divisor, under_root = (others, totals) if omega == "paper" else (totals, totals + 1)
    roots = xp.sqrt(xp.clip(under_root, 1, None))
    ids, scores = backend.top_cooccurrences(
        edges, back, 1 / roots, min(k, graph.sizes[side]), omega == "code"
    )
    found = ids >= 0
    indptr = xp.zeros_like(edges.indptr)
    indptr[1:] = found.sum(1).cumsum(0)
    values = scores * (roots / xp.clip(divisor, 1, None))[:, None]
    return Sparse(indptr, ids[found], values[found])
