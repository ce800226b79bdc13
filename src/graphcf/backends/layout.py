"""Numbering the nodes so that neighbours lie close in memory.

Sparse products are bound by how often a row is already in the core's cache, and ids as users
bring them say nothing about that.
"""

import numpy as np
import scipy.sparse

from graphcf.backends.graph import ITEMS, SIDES, USERS, Graph, Sides, sides
from graphcf.backends.rows import multiplied
from graphcf.data.pairs import Pairs

FEWEST_NODES = 12_000  # smaller tables stay in cache anyway
_COMMUNITIES = 64
_ROUNDS = 6


def arranged(graph: Graph) -> Graph:
    """The same graph, community by community if it is large enough to gain from that."""
    if sum(graph.sizes) < FEWEST_NODES:
        return graph
    backend, pairs = graph.backend, graph.pairs
    labels = _communities(graph)
    # Rows of equal length in a row let the processor predict where each one ends.
    order = sides(np.lexsort((backend.to_numpy(graph.degrees[s]), labels[s])) for s in SIDES)
    arrays = backend.to_numpy(graph.by_user.values), pairs.indices, pairs.indptr
    # Each conversion also sorts the indices that the step before it renumbered.
    matrix = scipy.sparse.csr_matrix(arrays, graph.sizes)[order.users].tocsc()
    matrix = matrix[:, order.items].tocsr()
    pairs = Pairs(matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32), pairs.n_items)
    return Graph(backend, pairs, matrix.data, order=order)


def _communities(graph: Graph) -> Sides[np.ndarray]:
    """Label propagation: each node takes the label that is most over-represented around it."""
    backend, xp = graph.backend, graph.backend.xp
    labels = [xp.arange(size) % _COMMUNITIES for size in graph.sizes]
    one_hot = backend.array(np.eye(_COMMUNITIES, dtype=np.float32))
    for side in (ITEMS, USERS) * _ROUNDS:
        # With labels for columns, the product with this small table counts them.
        edges, theirs = graph.edges[side], xp.asarray(labels[1 - side], dtype=xp.int32)
        sizes = backend.bincount(theirs, graph.degrees[1 - side], _COMMUNITIES)
        votes = edges._replace(indices=theirs[edges.indices])
        labels[side] = multiplied(backend, votes, one_hot / xp.sqrt(sizes + 1)).argmax(1)
    return sides(backend.to_numpy(each).astype(np.uint8) for each in labels)
