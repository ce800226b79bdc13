"""NGCF (Wang et al., SIGIR 2019)."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from pydantic import BeforeValidator, Field, ValidationInfo

from graphcf.backends.keys import derive
from graphcf.backends.protocol import Array, Rows
from graphcf.core.settings import MAX_LAYERS, MAX_WIDTH, Range, Space, setting
from graphcf.encoders.embedding import Embedding, EmbeddingSettings
from graphcf.encoders.ngcf_layer import (
    Form,
    Layer,
    ngcf_layer,
    ngcf_layer_backward,
    place_columns,
    place_columns_backward,
)
from graphcf.encoders.start import xavier
from graphcf.graph.graph import EVERY_ROW, SIDES, Graph, Propagation, Sides
from graphcf.graph.shape import Shape


def _as_widths(layers: Any, others: ValidationInfo) -> Any:
    """A number is that many layers as wide as the embeddings; a list gives each width."""
    if isinstance(layers, str):
        widths = [width for width in layers.strip("[] ").split(",") if width.strip()]
        layers = int(layers) if layers.strip().isdecimal() else widths
    if isinstance(layers, int):
        return [others.data.get("dim", 1)] * min(layers, MAX_LAYERS + 1)
    return layers


class NGCFSettings(EmbeddingSettings):
    """The base values are the paper's. In each choice, the second is that of the authors' code."""

    layers: int | Sequence[int] = setting(
        3,
        "A number of layers as wide as `dim`, or a list of widths up to 4,096",
        min_length=1,
        max_length=MAX_LAYERS,
        checked_as=Annotated[
            list[Annotated[int, Field(ge=1, le=MAX_WIDTH)]],
            BeforeValidator(_as_widths),
        ],
    )
    adjacency: Literal["symmetric", "mean"] = setting("symmetric", "How the graph is normalised")
    activation: Literal["sum", "branch"] = setting("sum", "Where LeakyReLU applies")
    slope: float = setting(0.2, "LeakyReLU's slope below zero", ge=0, le=1)
    bias: bool = setting(False, "Whether each term has a bias")
    normalize_layers: bool = setting(False, "Concatenate the layers' outputs as unit rows")
    layer_init: Literal["xavier", "identity"] = setting(
        "xavier", "The weights' start. With `identity`, W₁ = I and W₂ = 0: a layer only smooths"
    )
    message_dropout: float = setting(0.0, "Share of messages dropped in training", ge=0, lt=1)
    message_dropout_on: Literal["edges", "outputs"] = setting("edges", "What message dropout drops")
    node_dropout: float = setting(0.0, "Share of nodes dropped in training", ge=0, lt=1)
    node_dropout_on: Literal["nodes", "edges"] = setting("nodes", "What node dropout drops")


class _Pass(NamedTuple):
    """What the backward pass needs to know of one layer's forward pass."""

    propagation: Propagation
    rows: Sides[Rows]
    memos: list[Any]


class NGCFEncoder(Embedding):
    """vectors = E⁽⁰⁾ ‖ … ‖ E⁽ᴸ⁾, where, with L = D^-½ A D^-½,

    E⁽ˡ⁾ = LeakyReLU((L + I) E⁽ˡ⁻¹⁾ W₁⁽ˡ⁾ + (L E⁽ˡ⁻¹⁾ ⊙ E⁽ˡ⁻¹⁾) W₂⁽ˡ⁾).
    """

    propagates = has_weights = replays = True

    def __init__(self, settings: Any, graph: Graph, key: int) -> None:
        super().__init__(settings, graph, key)
        self._settings = settings
        mean = settings.adjacency == "mean"
        self._propagation = (
            graph.propagation(1, 0, self_loops=True) if mean else graph.propagation()
        )
        form = Form(float(not mean), settings.activation == "branch", settings.slope)
        widths = settings.dim, *settings.layers
        self._layers = [
            self._new_layer(number, narrow, wide, form, derive(key, "layer", number))
            for number, (narrow, wide) in enumerate(pairwise(widths), 1)
        ]
        *self._offsets, self.width = accumulate(widths, initial=0)
        self._outputs = [self.tables, *map(graph.tables, widths[1:])]
        self._gathered = [graph.tables(width) for width in widths[:-1]]
        self._vectors = graph.tables(self.width)
        self._spare: dict[tuple[int, int], Sides[Array]] = {}
        self._passes: list[_Pass] = []

    @staticmethod
    def columns(settings: Any) -> tuple[int, int]:
        widths = settings.dim, *settings.layers
        return sum(widths), 3 * sum(widths) - settings.dim - widths[-1] + 2 * max(widths)

    @staticmethod
    def space(settings: Any) -> Space:
        return {"layers": Range(1, 4), "message_dropout": Range(0.0, 0.4)}

    @staticmethod
    def step_cost(settings: Any, shape: Shape) -> float:
        products = len(settings.layers) * shape.pairs * settings.dim / 5
        return shape.nodes * (settings.dim + 5 * sum(settings.layers)) + products

    def _new_layer(self, number: int, narrow: int, wide: int, form: Form, key: int) -> Layer:
        rows = self.backend.xp.arange(2 * narrow)
        weights = xavier(self.backend, key, rows, wide, narrow + wide)
        if self._settings.layer_init == "identity":
            weights[:] = self.backend.array(np.eye(2 * narrow, wide, dtype=np.float32))
        self.parameters[f"layer{number}.weights"] = weights
        bias = self.backend.zeros(2, wide)
        if self._settings.bias:
            bias += xavier(self.backend, derive(key, "bias"), rows[:2], wide, 1 + wide)
            self.parameters[f"layer{number}.bias"] = bias
        return Layer(weights, bias, form)

    def forward(self, rows: Sides[Rows], key: int | None = None) -> Sides[Array]:
        self._passes = []
        for depth, layer in enumerate(self._layers):
            own, out = self._outputs[depth : depth + 2]
            gathered = self._gathered[depth]
            # No later layer reads the last one, so it is needed for the batch alone.
            needed = rows if layer is self._layers[-1] else EVERY_ROW
            propagation, dropout = self._with_dropout(key, depth)
            propagation.apply(own, gathered, rows=needed, half=self._half and key is not None)
            memos = []
            for s in SIDES:
                chance = derive(key or 0, "outputs", depth, s), self.graph.numbers[s], dropout
                memos.append(
                    ngcf_layer(self.backend, layer, own[s], gathered[s], *chance, needed[s], out[s])
                )
            self._passes.append(_Pass(propagation, needed, memos))
        for depth in range(len(self._outputs)):
            for side in SIDES:
                place_columns(*self._placement(depth, side, rows), self._vectors[side])
        return self._vectors

    def backward(self, gradient: Sides[Array], rows: Sides[Rows]) -> dict[str, Array]:
        """The gradient of a layer's gathered messages overwrites them, to save a table."""
        backend, processes, gradients = self.backend, self.graph.processes, {}
        upstream = self._gradient_tables(len(self._layers))
        for side in SIDES:
            backend.clear(upstream[side], rows[side])
        for depth in reversed(range(len(self._outputs))):
            for s in SIDES:
                place_columns_backward(*self._placement(depth, s, rows), gradient[s], upstream[s])
            if depth == 0:
                break
            layer, (propagation, needed, memos) = self._layers[depth - 1], self._passes[depth - 1]
            own, gathered = self._outputs[depth - 1], self._gathered[depth - 1]
            d_own = self._gradient_tables(depth - 1)
            shares = []
            for s in SIDES:
                if needed[s] is not None:
                    backend.clear(d_own[s])
                inputs = own[s], gathered[s], memos[s], needed[s], upstream[s]
                shares.append(ngcf_layer_backward(backend, layer, *inputs, d_own[s], gathered[s]))
            propagation.add_transposed(gathered, d_own, needed, self._half)
            for name, from_users, from_items in zip(("weights", "bias"), *shares, strict=True):
                # Every process has the items' share whole.
                gradients[f"layer{depth}.{name}"] = total = (
                    from_users + from_items / processes.count
                )
                processes.add_up(total)
            upstream = d_own
        return gradients | upstream._asdict()

    def _gradient_tables(self, depth: int) -> Sides[Array]:
        """Layers of one width take turns with two sets of tables."""
        slot = depth % 2, self._outputs[depth].users.shape[1]
        if slot not in self._spare:
            self._spare[slot] = self.graph.tables(slot[1])
        return self._spare[slot]

    def _placement(
        self, depth: int, side: int, rows: Sides[Rows]
    ) -> tuple[Any, Array, bool, Rows, int]:
        normalize = self._settings.normalize_layers and depth > 0
        return self.backend, self._outputs[depth][side], normalize, rows[side], self._offsets[depth]

    def _with_dropout(self, key: int | None, depth: int) -> tuple[Propagation, float]:
        """This layer's matrix, and the dropout rate of its outputs."""
        settings, propagation = self._settings, self._propagation
        if key is None:
            return propagation, 0.0
        if settings.node_dropout_on == "nodes":
            propagation = propagation.without_nodes(
                derive(key, "nodes", depth), settings.node_dropout
            )
        else:  # the authors' code draws once for all layers
            propagation = propagation.without_edges(derive(key, "nodes"), settings.node_dropout)
        if settings.message_dropout_on == "outputs":
            return propagation, settings.message_dropout
        return propagation.without_edges(derive(key, "edges", depth), settings.message_dropout), 0.0
