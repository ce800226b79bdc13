"""The family of filters that holds GF-CF and ChebyCF, and pruning one to a table for serving."""

from collections.abc import Callable, Iterator
from typing import Literal

import numpy as np

from graphcf.backends.blas import one_blas_thread
from graphcf.backends.protocol import Array, Sparse
from graphcf.backends.rows import block_width, rescaled, selection
from graphcf.core.settings import MAX_WIDTH, Condition, Settings, setting
from graphcf.graph import response
from graphcf.graph.graph import ITEMS, USERS, Graph

_SPARSE_BLOCK = 4096
_PLATEAU = Condition("response is plateau", lambda s: s.response == "plateau")
_IDEAL = Condition("ideal_weight is above 0", lambda s: s.ideal_weight > 0)


class FilterSettings(Settings):
    response: Literal["plateau", "linear"] = setting(
        "plateau",
        "The polynomial. `linear` is P itself, and `plateau` is ChebyCF's fit to "
        "½ − ½ sign(x) abs(x)^φ in x = I − 2P",
    )
    # Past this order, Horner's rule loses too much to rounding in float32.
    order: int = setting(4, "The order of that fit", ge=1, le=12, needs=_PLATEAU)
    flatness: float = setting(1.5, "φ, which widens the plateau", ge=0.1, le=100, needs=_PLATEAU)
    degree_power: float = setting(0.4, "b. Higher values favour popular items", ge=-1, le=1)
    ideal_weight: float = setting(0.0, "a, the weight of the projection on V", ge=0, le=1e9)
    ideal_power: float = setting(
        0.5, "c, the power of degrees around the projection", ge=-1, le=1, needs=_IDEAL
    )
    rank: int = setting(
        256, "The number of singular vectors in V", ge=1, le=MAX_WIDTH, needs=_IDEAL
    )


class GraphFilter:
    """With N = D_u^-½ R D_i^-½ and P = NᵀN, a history r scores

        r · [ D_i^-b · polynomial(P) · D_i^b  +  a · D_i^-c · V Vᵀ · D_i^c ]

    V holds N's top `rank` right singular vectors. b is `degree_power`, a `ideal_weight` and c
    `ideal_power`. The items × items matrix is never formed: scores come from sparse products.
    """

    def __init__(self, settings: FilterSettings, graph: Graph) -> None:
        self.graph, self.backend = graph, graph.backend.host
        backend, xp = self.backend, self.backend.xp
        plateau = settings.response == "plateau"
        powers = (
            response.plateau(settings.order, settings.flatness) if plateau else response.linear()
        )
        self._powers = powers.tolist()
        users, items = (xp.where(d > 0, d, 1.0) for d in graph.sums(graph.by_user.values))
        # D^b polynomial(P) D^-b is the polynomial of D^b P D^-b, so the products do the scaling.
        inward, outward = (items ** (sign * settings.degree_power - 0.5) for sign in (-1, 1))
        self._to_users = rescaled(backend, graph.edges[USERS], 1 / users, inward)
        self._from_items = rescaled(backend, graph.edges[ITEMS], inward, 1 / users)
        self._to_items = rescaled(backend, graph.edges[ITEMS], -2 * outward)
        self._identity = selection(backend, xp.arange(graph.sizes.items, dtype=xp.int32))
        self._users = backend.empty(graph.sizes.users, 0)
        self._ideal = None
        self.one_hop = None
        """If it is only P: the factors of D^-b P D^b, whose product is sparse."""
        if not (plateau or settings.ideal_weight):
            self.one_hop = self._from_items, graph.edges[USERS], outward
        if settings.ideal_weight:
            vectors = backend.array(_singular_vectors(graph, settings.rank))
            scale = items[:, None] ** settings.ideal_power
            self._ideal = vectors / scale, settings.ideal_weight * vectors * scale

    def apply(self, histories: Sparse, out: Array) -> None:
        """Fill `out`, a table of zeros with a row for each item and a column for each history."""
        backend = self.backend
        if self._users.shape[1] != out.shape[1]:
            self._users = backend.empty(self.graph.sizes.users, out.shape[1])
        # Horner's rule in I − 2P.
        for step, power in enumerate(reversed(self._powers)):
            if step == 1:  # `out` is still as sparse as the histories
                backend.clear(self._users)
                first = histories.with_values(self._powers[-1] * histories.values)
                backend.add_spread(first, self._from_items, self._users)
            elif step:
                backend.product(self._to_users, out, self._users)
            if step:
                backend.product(self._to_items, self._users, out, add=out)
            backend.add_spread(histories.with_values(power * histories.values), self._identity, out)
        if self._ideal is not None:
            sources, targets = self._ideal
            coordinates = backend.empty(out.shape[1], sources.shape[1])
            backend.product(histories, sources, coordinates)
            backend.add_product(targets, coordinates.T, out)


def pruned_table(
    graph_filter: GraphFilter, count: int, report: Callable[[int, str], None]
) -> Sparse:
    """Row j holds the `count` entries of largest magnitude among the scores of the history {j}.

    An item's effect on itself is left out. `report` hears how many items are done.
    """
    original = graph_filter.graph.original_indices(ITEMS)
    blocks, done = [], 0
    for found, strengths in _largest_entries(graph_filter, min(count, len(original))):
        kept, done = found >= 0, done + len(found)
        blocks.append((kept.sum(1), original[found[kept]].astype(np.int32), strengths[kept]))
        report(done, "")
    sizes, ids, values = map(np.concatenate, zip(*blocks, strict=True))
    blocks.clear()
    table = Sparse(np.append(0, sizes.cumsum()), ids, values)
    return graph_filter.backend.take_rows(table, np.argsort(original).astype(np.int32))


def _largest_entries(graph_filter: GraphFilter, count: int) -> Iterator[tuple[Array, Array]]:
    """The columns and values of one block of rows after another."""
    graph, backend = graph_filter.graph, graph_filter.backend
    size, scores = graph.sizes.items, backend.empty(graph.sizes.items, 0)
    block = _SPARSE_BLOCK if graph_filter.one_hop else block_width(sum(graph.sizes))
    for first in range(0, size, block):
        sources = np.arange(first, min(first + block, size), dtype=np.int32)
        if graph_filter.one_hop:
            left, right, scale = graph_filter.one_hop
            yield backend.top_of_sums(backend.take_rows(left, sources), right, scale, count, first)
            continue
        if scores.shape[1] != len(sources):
            scores = backend.empty(size, len(sources))
        backend.clear(scores)
        graph_filter.apply(selection(backend, sources), scores)
        scores[sources, sources - first] = 0
        yield backend.largest_in_columns(scores, count)


def _singular_vectors(graph: Graph, rank: int) -> np.ndarray:
    from scipy.sparse.linalg import svds

    matrix = graph.pairs.to_scipy(graph.propagation().blocks[USERS].values)
    with one_blas_thread():
        if rank < min(graph.sizes):
            _, strengths, vectors = svds(matrix, rank, v0=np.linspace(1, 2, min(graph.sizes)))
        else:  # one side is then no longer than the vectors are many
            _, strengths, vectors = np.linalg.svd(matrix.toarray(), full_matrices=False)
    # The directions that N wipes out are arbitrary.
    return np.ascontiguousarray(vectors[strengths > 1e-3].T, np.float32)
