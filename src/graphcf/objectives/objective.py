"""What every objective has."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Literal, NamedTuple

from graphcf.backends.protocol import Array, Rows, Sparse
from graphcf.backends.rows import rescaled
from graphcf.core.settings import Condition, Settings, Space, setting
from graphcf.encoders.embedding import Embedding
from graphcf.graph.graph import Graph, Sides
from graphcf.graph.shape import Shape
from graphcf.objectives.batches import Batch, Batching

MAX_NEGATIVES = 1_000_000
IN_BATCHES_OF_USERS = Condition("batching is users", lambda s: s.batching == "users")
SHARED_NEGATIVE_COST = 1 / 30  # beside one that a row draws for itself: it is a dense product

_FEWEST_STEPS = 100
_MANY_PAIRS = 10_000_000


class ObjectiveSettings(Settings):
    batching: Batching = setting(
        "pairs", "What a row of a batch is: a pair, a user with one item, or a user with all"
    )
    batch_size: int = setting(1024, "Rows in a batch", ge=1, le=2**31 - 1)
    reduction: Literal["sum", "mean"] = setting("sum", "Of the loss over a batch")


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
    """A loss, with all that models and searches need to know of it. Only `sample` is required.

    `settings` below is the model, which has the training's settings as well as the objective's.
    """

    settings: ClassVar[type[ObjectiveSettings]] = ObjectiveSettings
    sensitive: ClassVar[Sequence[tuple[list[str], float]]] = ()
    """Settings for validation to move together, and by what factor; the most important first."""
    replays: ClassVar[bool] = False
    """Whether a GPU may record one step on pairs and replay it, which is not inherited. `sample`
    must then ignore the step's number, and give its key only to `derive` and the backend.
    """

    @staticmethod
    def defaults(shape: Shape, grouped: bool, encoder: type[Embedding]) -> dict[str, Any]:
        """Settings that suit this loss on a graph of that size. `grouped` is batches of users."""
        if not grouped:
            return {}
        # A step pays for the whole graph, so the batch grows with it.
        batch_size, steps = max(8192, shape.users // 16), default_steps(shape, 100, most=300)
        return {**schedule(shape, batch_size, steps, fewest_epochs=5), "lr": 0.05}

    @staticmethod
    def space(settings: Any) -> Space:
        """What `tune` may vary."""
        return {}

    @staticmethod
    def epoch_cost(settings: Any, shape: Shape, rows: int) -> float:
        """Of an epoch with that many rows, for each column of the vectors."""
        return rows + shape.pairs / 10

    @staticmethod
    def draws_per_row(settings: Any) -> int:
        """The items that a step holds for each row of its batch. Shared ones do not count."""
        return 0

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
        return weights / self.graph.processes.summed(weights.sum()) if self._mean else weights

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


def default_steps(shape: Shape, users_per_step: int, most: int) -> int:
    """More for more users. Past many pairs there are fewer again, as each step learns more."""
    steps = min(max(shape.users // users_per_step, _FEWEST_STEPS), most)
    return round(steps * min(1, _MANY_PAIRS / shape.pairs))


def schedule(shape: Shape, batch_size: int, steps: int, fewest_epochs: int) -> dict[str, int]:
    """The settings for about that many steps in batches of users."""
    epochs = max(fewest_epochs, round(steps / math.ceil(shape.users / batch_size)))
    return {"batch_size": batch_size, "epochs": epochs}
