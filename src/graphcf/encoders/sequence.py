"""The encoder of the learned model over ordered histories."""

import numpy as np

from graphcf.backends.keys import derive, generator
from graphcf.backends.protocol import Array, Backend, Rows, Sparse
from graphcf.backends.rows import at, multiplied
from graphcf.encoders.embedding import Embedding
from graphcf.graph.graph import Graph, Sides

_INIT_SCALE = 0.05


class SequenceEncoder(Embedding):
    """X = E + A T        V = X + S X        query = (Σ_k V[k-th last item] / k) W

    E has a row for each item and T for each attribute value, A is items × values, and S is the
    succession graph, made symmetric and normalised. The graph's "users" are the beginnings of
    histories, each with the item that came next, and row n of `contexts` has that one's 1 / k.
    There is no table of users, so any new history has a query.
    """

    propagates = has_weights = True
    backend: Backend

    def __init__(
        self,
        graph: Graph,
        contexts: Sparse,
        succession: Sparse,
        attributes: Sparse,
        n_values: int,
        dim: int,
        key: int,
    ) -> None:
        self.graph, self.backend, self.width = graph, graph.backend.host, dim
        self._contexts, self._succession, self._attributes = contexts, succession, attributes
        self.parameters: dict[str, Array] = {}
        for name, rows in ("items", graph.sizes.items), ("values", n_values), ("mixing", dim):
            self.parameters[name] = self.backend.zeros(rows, dim)
        for name in "items", "values":
            table = self.parameters[name]
            table += generator(derive(key, name)).normal(0, _INIT_SCALE, table.shape)
        self.parameters["mixing"] += np.eye(dim)
        self.buffers: dict[str, Array] = {}
        self.tables = graph.tables(dim)

    def item_vectors(self) -> Array:
        backend, out = self.backend, self.tables.items
        summed = backend.empty(*out.shape)
        backend.product(
            self._attributes, self.parameters["values"], summed, add=self.parameters["items"]
        )
        backend.product(self._succession, summed, out, add=summed)
        return out

    def forward(self, rows: Sides[Rows], key: int | None = None) -> Sides[Array]:
        backend, contexts = self.backend, self._contexts
        self._chosen = contexts if rows.users is None else backend.take_rows(contexts, rows.users)
        self._sums = multiplied(backend, self._chosen, self.item_vectors())
        queries = backend.zeros(*self._sums.shape)
        backend.add_product(self._sums, self.parameters["mixing"], queries)
        self.tables.users[at(rows.users)] = queries
        return self.tables

    def backward(self, gradient: Sides[Array], rows: Sides[Rows]) -> dict[str, Array]:
        backend, d_queries = self.backend, gradient.users[at(rows.users)]
        slopes = {name: backend.zeros(*table.shape) for name, table in self.parameters.items()}
        d_sums, d_vectors = backend.zeros(*d_queries.shape), gradient.items.copy()
        backend.add_product(np.ascontiguousarray(self._sums.T), d_queries, slopes["mixing"])
        backend.add_product(d_queries, self.parameters["mixing"].T, d_sums)
        backend.add_transposed(self._chosen, d_sums, d_vectors)
        backend.product(self._succession, d_vectors, slopes["items"], add=d_vectors)
        backend.add_transposed(self._attributes, slopes["items"], slopes["values"])
        return slopes
