"""The embedding tables that every encoder starts from. On their own they are MF and UltraGCN."""

from typing import Annotated, Any, Literal

from pydantic import Field

from graphcf.backends.protocol import Array, Rows
from graphcf.core.settings import Settings, Width
from graphcf.encoders import start
from graphcf.graph.graph import Graph, Sides


class EmbeddingSettings(Settings):
    dim: Width = 64
    init: Literal["normal", "xavier", "spectral"] = "normal"
    init_scale: Annotated[float, Field(gt=0, le=100)] = 0.1
    init_passes: Annotated[int, Field(ge=1, le=1000)] = 8


class Embedding:
    """vectors = E⁽⁰⁾: one table for users and one for items, each `dim` wide."""

    propagates = False
    """Whether a batch's gradient reaches rows outside the batch."""

    def __init__(self, settings: EmbeddingSettings, graph: Graph, key: int) -> None:
        self.graph, self.backend = graph, graph.backend
        self.width = settings.dim
        if settings.init == "spectral":
            shape = settings.dim, settings.init_scale, settings.init_passes
            self.tables = start.spectral(graph, key, *shape)
        else:
            scale = settings.init_scale if settings.init == "normal" else None
            self.tables = start.random_tables(graph, key, settings.dim, scale)
        self.parameters: dict[str, Array] = self.tables._asdict()
        self.buffers: dict[str, Array] = {}
        """What else changes with training, and so belongs in a checkpoint."""

    @staticmethod
    def columns(settings: Any) -> tuple[int, int]:
        """The vectors' width, and how many numbers it keeps for each node beside the parameters."""
        return settings.dim, 0

    def forward(self, rows: Sides[Rows], key: int | None = None) -> Sides[Array]:
        """The vectors, valid at `rows` until the next call. A key switches dropout on."""
        return self.tables

    def backward(self, gradient: Sides[Array], rows: Sides[Rows]) -> dict[str, Array]:
        """Each parameter's gradient, from that of the last `forward`, zero outside `rows`."""
        return gradient._asdict()
