"""Numbering the nodes so that neighbours lie close in memory.

Sparse products are bound by how often a row is already in the core's cache, and ids as users
bring them say nothing about that.
"""

from dataclasses import replace

import numpy as np

from graphcf.backends.protocol import Sparse
from graphcf.backends.rows import multiplied
from graphcf.data.pairs import Pairs
from graphcf.graph.graph import ITEMS, USERS, Graph, Sides, sides

FEWEST_NODES = 12_000  # smaller tables stay in cache anyway
_COMMUNITIES = 64
_ROUNDS = 6


def arranged(graph: Graph) -> Graph:
    """The same graph, community by community if it is large enough to gain from that."""
    if sum(graph.whole_sizes) < FEWEST_NODES:
        return graph
    backend, shard = graph.backend, graph.shard
    # Rows of equal length in a row let the processor predict where each one ends.
    users, items = zip(map(backend.to_numpy, graph.degrees), _communities(graph), strict=True)
    places = np.argsort(np.lexsort([shard.for_all_users(key) for key in users]))[shard.numbers]
    order = Sides(np.argsort(places), np.lexsort(items))
    # Each conversion also sorts the indices that the step before it renumbered.
    matrix = graph.pairs.to_scipy(graph.weights)[order.users].tocsc()
    matrix = matrix[:, order.items].tocsr()
    indptr, indices = matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32, copy=False)
    pairs, shard = Pairs(indptr, indices, len(order.items)), replace(shard, numbers=np.sort(places))
    starts = users[1][order.users].searchsorted(np.arange(_COMMUNITIES + 1))
    return Graph(backend, pairs, matrix.data, shard, order, graph.ids, starts)


def _communities(graph: Graph) -> Sides[np.ndarray]:
    """Label propagation: each node takes the label that is most over-represented around it."""
    backend, xp = graph.backend, graph.backend.xp
    labels = [numbers % _COMMUNITIES for numbers in graph.numbers]
    one_hot = backend.array(np.eye(_COMMUNITIES, dtype=np.float32))
    for side in (ITEMS, USERS) * _ROUNDS:
        # With labels for columns, the product with this small table counts them.
        edges, theirs = graph.edges[side], xp.asarray(labels[1 - side], dtype=xp.int32)
        sizes = backend.bincount(theirs, graph.degrees[1 - side], _COMMUNITIES)
        votes = multiplied(
            backend, Sparse(edges.indptr, theirs[edges.indices], edges.values), one_hot
        )
        if side == ITEMS:
            graph.processes.add_up(sizes)
            graph.add_up(votes)
        votes /= xp.sqrt(sizes + 1)
        labels[side] = votes.argmax(1)
    return sides(backend.to_numpy(each).astype(np.uint8) for each in labels)
