"""The embedding tables that every encoder starts from. On their own they are MF and UltraGCN."""

from typing import Any, ClassVar, Literal

from graphcf.backends.protocol import Array, Rows, Sparse
from graphcf.core.settings import MAX_WIDTH, Condition, Settings, Space, setting
from graphcf.encoders import start
from graphcf.graph.graph import Graph, Sides
from graphcf.graph.shape import Shape


class EmbeddingSettings(Settings):
    dim: int = setting(64, "Width of the embeddings E⁽⁰⁾", ge=1, le=MAX_WIDTH)
    precision: Literal["single", "half"] = setting(
        "single",
        "With `half`, a CPU propagates bfloat16 copies of large tables in training. Sums, Adam and "
        "the trained vectors stay float32",
    )
    init: Literal["normal", "xavier", "spectral"] = setting(
        "normal",
        "The embeddings' start. `xavier` is uniform, and `spectral` is noise smoothed over the "
        "graph, so that neighbours start close",
    )
    init_scale: float = setting(
        0.1,
        "Typical size of an entry at the start",
        gt=0,
        le=100,
        needs=Condition("init is normal or spectral", lambda s: s.init != "xavier"),
    )
    init_passes: int = setting(
        8,
        "Rounds of smoothing at the start",
        ge=1,
        le=1000,
        needs=Condition("init is spectral", lambda s: s.init == "spectral"),
    )


class Embedding:
    """vectors = E⁽⁰⁾: one table for users and one for items, each `dim` wide."""

    propagates: ClassVar[bool] = False
    """Whether a batch's gradient reaches rows outside the batch."""
    has_weights: ClassVar[bool] = False
    """Whether it learns more than the embeddings."""
    replays: ClassVar[bool] = True
    """Whether a GPU may record one step and replay it. It is not inherited."""

    def __init__(self, settings: EmbeddingSettings, graph: Graph, key: int) -> None:
        self.graph, self.backend = graph, graph.backend
        self.width, self._half = settings.dim, settings.precision == "half"
        if settings.init == "spectral":
            shape = settings.dim, settings.init_scale, settings.init_passes, self._half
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

    @staticmethod
    def space(settings: Any) -> Space:
        """What `tune` may vary beside the width."""
        return {}

    @staticmethod
    def start_cost(settings: EmbeddingSettings, shape: Shape) -> float:
        passes = settings.init_passes if settings.init == "spectral" else 0
        smoothing = settings.dim * (shape.pairs / 10 + shape.users * settings.dim / 40)
        return 200 * shape.pairs + passes * smoothing

    @staticmethod
    def step_cost(settings: Any, shape: Shape) -> float:
        """Of one pass forward and back, with Adam's update."""
        return shape.nodes * settings.dim

    def forward(self, rows: Sides[Rows], key: int | None = None) -> Sides[Array]:
        """The vectors, valid at `rows` until the next call. A key makes it a training step's."""
        return self.tables

    def own_loss(self, users: Array, positives: Sparse, key: int) -> Array:
        """What it adds to the objective's loss on a batch. `backward` includes the gradient."""
        return 0.0

    def backward(self, gradient: Sides[Array], rows: Sides[Rows]) -> dict[str, Array]:
        """Each parameter's gradient, from that of the last `forward`, zero outside `rows`."""
        return gradient._asdict()
