"""What every objective has."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Annotated, Literal, NamedTuple

from pydantic import Field

from graphcf.backends.protocol import Array, Rows, Sparse
from graphcf.backends.rows import rescaled
from graphcf.core.settings import Settings
from graphcf.graph.graph import Graph, Sides
from graphcf.objectives.batches import Batch, Batching

MAX_NEGATIVES = 1_000_000
Negatives = Annotated[int, Field(ge=1, le=MAX_NEGATIVES)]
Power = Annotated[float, Field(ge=-2, le=2)]


class ObjectiveSettings(Settings):
    batching: Batching = "pairs"
    batch_size: Annotated[int, Field(ge=1, le=2**31 - 1)] = 1024
    reduction: Literal["sum", "mean"] = "sum"


class Use(NamedTuple):
    """Rows that a loss reads, and how much each counts towards an L2 on the batch."""

    ids: Array
    weights: Array | None = None


class Sample(NamedTuple):
    """A batch with its random draws made."""

    uses: Sides[list[Use]]
    loss: Callable[[Sides[Array], Sides[Array], Sides[Rows]], Array]
    """From the vectors, a gradient of zeros and the rows in use: fills it, and returns the loss."""


class Objective(ABC):
    def __init__(self, settings: ObjectiveSettings, graph: Graph, key: int) -> None:
        self.graph, self.backend = graph, graph.backend
        self.grouped = settings.batching == "users"
        self._mean = settings.reduction == "mean"

    @abstractmethod
    def sample(self, batch: Batch, step: int, key: int) -> Sample: ...

    def start(self, tables: Sides[Array]) -> None:  # noqa: B027 (optional)
        """Adjust the starting embeddings."""

    def finish(self, vectors: Sides[Array]) -> Sides[Array]:
        """The vectors whose inner product ranks items."""
        return vectors

    def row_weights(self, batch: Batch, power: float) -> Array:
        """(positives in the row)^power, scaled to add up to one if the loss is a mean."""
        weights = self.row_sizes(batch.positives) ** power
        return weights / self.graph.ranks.summed(weights.sum()) if self._mean else weights

    def row_sizes(self, matrix: Sparse) -> Array:
        return self.backend.xp.asarray(matrix.row_sizes, dtype=self.backend.xp.float32)

    def row_sums(self, matrix: Sparse) -> Array:
        backend = self.backend
        out = backend.empty(len(matrix.indptr) - 1, 1)
        backend.product(matrix, backend.zeros(self.graph.sizes.items, 1) + 1, out)
        return out[:, 0]

    def shared_out(self, weights: Array, matrix: Sparse) -> Sparse:
        """Each row's weight, divided evenly among its entries."""
        return rescaled(self.backend, matrix, weights / self.row_sizes(matrix))
