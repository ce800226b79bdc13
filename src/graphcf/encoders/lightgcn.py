"""LightGCN (He et al., SIGIR 2020)."""

from typing import Any

from graphcf.backends.protocol import Array, Rows
from graphcf.backends.rows import add_rows
from graphcf.core.settings import MAX_LAYERS, Range, Space, setting
from graphcf.encoders.embedding import Embedding, EmbeddingSettings
from graphcf.graph.graph import EVERY_ROW, SIDES, Graph, Sides
from graphcf.graph.shape import Shape


class LightGCNSettings(EmbeddingSettings):
    layers: int = setting(3, "Rounds of propagation", ge=1, le=MAX_LAYERS)
    self_loops: bool = setting(False, "Build L from A + I and d + 1")


class LightGCNEncoder(Embedding):
    """vectors = mean of E⁽⁰⁾ … E⁽ᴸ⁾, where E⁽ˡ⁾ = L E⁽ˡ⁻¹⁾ and L = D^-½ A D^-½.

    Horner's rule, E + L(E + L(E + …)), needs no stored layers. L is symmetric, so the gradient is
    the same polynomial applied to the vectors' gradient.
    """

    propagates = replays = True

    def __init__(self, settings: LightGCNSettings, graph: Graph, key: int) -> None:
        super().__init__(settings, graph, key)
        self._layers = settings.layers
        self._propagation = graph.propagation(self_loops=settings.self_loops)
        # Layers take turns with two tables of items, and overwrite one of users.
        first = graph.tables(self.width)
        self._buffers = first, first._replace(items=self.backend.zeros(*first.items.shape))

    @staticmethod
    def columns(settings: Any) -> tuple[int, int]:
        return settings.dim, 2 * settings.dim

    @staticmethod
    def space(settings: Any) -> Space:
        return {"layers": Range(1, 4)}

    @staticmethod
    def step_cost(settings: Any, shape: Shape) -> float:
        pairs_at_once = 7 if settings.precision == "half" else 5
        return settings.dim * (shape.nodes + settings.layers * shape.pairs / pairs_at_once)

    def forward(self, rows: Sides[Rows], key: int | None = None) -> Sides[Array]:
        return self._polynomial(self.tables, EVERY_ROW, rows, self._half and key is not None)

    def backward(self, gradient: Sides[Array], rows: Sides[Rows]) -> dict[str, Array]:
        return self._polynomial(gradient, rows, EVERY_ROW, self._half)._asdict()

    def _polynomial(
        self, source: Sides[Array], nonzero: Sides[Rows], wanted: Sides[Rows], half: bool
    ) -> Sides[Array]:
        """A small batch wants few rows of the last product, and feeds few into the first."""
        sparse = all(rows is not None for rows in nonzero)
        partial = source
        for layer in range(1, self._layers + 1):
            out, last = self._buffers[layer % 2], layer == self._layers
            scale = 1 / (self._layers + 1) if last else 1
            if sparse and layer == 1 and not last:
                self._propagation.apply_to_few(source, nonzero, out)
            else:
                rows, add = wanted if last else EVERY_ROW, None if sparse else source
                self._propagation.apply(partial, out, rows=rows, add=add, scale=scale, half=half)
            if sparse:
                for side in SIDES:
                    add_rows(self.backend, out[side], source[side], nonzero[side], scale=scale)
            partial = out
        return partial
