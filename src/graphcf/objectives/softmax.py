"""Sampled softmax over cosines."""

from typing import Any, Literal

from graphcf.backends.protocol import Array, Device, Rows, fusable
from graphcf.backends.rows import (
    add_rows,
    inverse_norms,
    multiplied,
    remove_radial,
    rescaled,
    selection,
)
from graphcf.core.settings import Range, Space, around, setting
from graphcf.encoders.embedding import Embedding
from graphcf.graph.graph import SIDES, Graph, Sides, sides
from graphcf.graph.shape import Shape
from graphcf.objectives.batches import Batch
from graphcf.objectives.negatives import (
    SharedNegatives,
    Sharing,
    appeals,
    gains_from_communities,
    set_by_set,
    sharing,
)
from graphcf.objectives.objective import (
    IN_BATCHES_OF_USERS,
    MAX_NEGATIVES,
    SHARED_NEGATIVE_COST,
    Objective,
    ObjectiveSettings,
    Sample,
    Use,
)


class SoftmaxSettings(ObjectiveSettings):
    negatives: int = setting(1024, "Items in a shared set", ge=1, le=MAX_NEGATIVES)
    shared_by: Sharing = sharing()
    # The lower limit keeps exp(cosine / temperature) inside float32.
    temperature: float = setting(0.1, "τ, which divides the cosines", ge=0.02, le=100)
    negative_power: float = setting(
        1.0, "p. Negatives count as their degree to this power", ge=-2, le=2
    )
    activity_power: float = setting(
        1.0,
        "q. With 0 users count equally, and with 1 pairs do",
        ge=-2,
        le=2,
        needs=IN_BATCHES_OF_USERS,
    )
    score: Literal["dot", "cosine"] = setting("dot", "What the trained model ranks by")
    popularity: float = setting(
        0.0, "Adds this times ln(an item's degree) to a score", ge=-10, le=10
    )


class SampledSoftmax(Objective):
    """loss = Σ_rows n^q · [ln Σ_j P(j) exp(c(u,j)/τ) − mean_i c(u,i)/τ]

    c is the cosine, i runs over the row's n items, P(j) ∝ degree^`negative_power`, and q is
    `activity_power`. The sum over j is estimated from `negatives` items that the batch shares.
    """

    settings = SoftmaxSettings
    sensitive = (["temperature", "popularity"], 1.4), (["popularity"], 1.3)

    @staticmethod
    def defaults(shape: Shape, grouped: bool, encoder: type[Embedding]) -> dict[str, Any]:
        """Dense data has fewer near-certain neighbours, and wants a softer softmax.

        Negatives drawn by degree make cosine / τ estimate ln P(i | u) − ln degree, so a popularity
        weight of τ ranks by P(i | u).
        """
        temperature = round(min(max(0.52 * shape.density**0.2, 0.1), 0.3), 3)
        loss = {"temperature": temperature, "score": "cosine", "popularity": temperature}
        if not grouped:
            return loss | {"negatives": 256}
        run = Objective.defaults(shape, grouped, encoder)
        if gains_from_communities(shape):
            run |= {"shared_by": "community", "negatives": 512}
        return {**loss, **run, "activity_power": 0.5, "init": "spectral"}

    @staticmethod
    def space(settings: SoftmaxSettings) -> Space:
        space = around(settings, temperature=2)
        space["popularity"] = Range(0.0, 1.5 * settings.popularity)
        if settings.batching == "users":
            space["activity_power"] = Range(0.0, 1.0)
        return space

    @staticmethod
    def epoch_cost(settings: SoftmaxSettings, shape: Shape, rows: int) -> float:
        return rows * min(settings.negatives, shape.items) * SHARED_NEGATIVE_COST + shape.pairs / 10

    def __init__(self, settings: SoftmaxSettings, graph: Graph, key: int) -> None:
        super().__init__(settings, graph, key)
        self._settings = settings
        self._degrees = self.backend.xp.clip(graph.degrees.items, 1, None)
        appeal = self._degrees**settings.negative_power
        self._prior = appeal / appeal.sum()
        each_set = appeals(graph, appeal, settings.shared_by)
        self._negatives = SharedNegatives(self.backend, each_set, settings.negatives, key)

    def sample(self, batch: Batch, step: int, key: int) -> Sample:
        backend, settings = self.backend, self._settings
        liked = self.shared_out(self.row_weights(batch, settings.activity_power), batch.positives)
        weights = self.row_sums(liked)
        negatives, stands_for, cuts = self._negatives.at(step, batch.cuts)
        items = [Use(liked.indices, liked.values), Use(negatives)]
        uses = Sides([Use(batch.users, weights)], items)

        def loss(vectors: Sides[Array], gradient: Sides[Array], rows: Sides[Rows]) -> Array:
            inverse = sides(inverse_norms(backend, vectors[s], rows[s]) for s in SIDES)
            to_users = selection(
                backend, batch.users, inverse.users[batch.users] / settings.temperature
            )
            to_negatives = selection(backend, negatives, inverse.items[negatives])
            to_liked = rescaled(backend, liked, -backend.xp.ones_like(weights), inverse.items)
            users = multiplied(backend, to_users, vectors.users)
            value, d_users, d_negatives = shared_logsumexp(
                backend,
                users,
                multiplied(backend, to_negatives, vectors.items),
                weights[:, None],
                (stands_for * self._prior[negatives])[:, None],
                cuts,
            )
            pull = multiplied(backend, to_liked, vectors.items)
            each_row = selection(backend, backend.xp.arange(len(users), dtype=backend.xp.int32))
            add_rows(backend, d_users, pull, None)
            backend.add_transposed(to_users, d_users, gradient.users)
            backend.add_transposed(to_negatives, d_negatives, gradient.items)
            backend.add_transposed(to_liked, users, gradient.items)
            for side in SIDES:
                remove_radial(backend, gradient[side], vectors[side], inverse[side], rows[side])
            # The two sums nearly cancel, which would magnify their rounding in float32.
            return value + backend.pair_dots(each_row, users, pull).sum(dtype=backend.xp.float64)

        return Sample(uses, loss)

    def finish(self, vectors: Sides[Array]) -> Sides[Array]:
        """`popularity` · ln(degree) goes in one more column, so ranking stays an inner product."""
        backend, settings = self.backend, self._settings
        if settings.score == "dot" and not settings.popularity:
            return vectors
        width = vectors.users.shape[1]
        finished = self.graph.tables(width + bool(settings.popularity))
        for out, table in zip(finished, vectors, strict=True):
            out[:, :width] = table
            if settings.score == "cosine":
                out *= inverse_norms(backend, table, None)[:, None]
        if settings.popularity:
            finished.users[:, width] = settings.popularity
            finished.items[:, width] = backend.xp.log(self._degrees)
        return finished


@fusable
@set_by_set
def shared_logsumexp(
    backend: Device, users: Array, items: Array, user_weights: Array, item_weights: Array
) -> tuple[Array, Array, Array]:
    """Σ_u user_weights[u] · ln Σ_j item_weights[j] · exp(u · j), and its two gradients.

    Both weights have one column.
    """
    terms = backend.xp.exp(users @ items.mT) * item_weights.mT
    sums = terms.sum(2)[..., None]
    slopes = terms * (user_weights / sums)
    value = (user_weights * backend.xp.log(sums)).sum(dtype=backend.xp.float64)
    return value, slopes @ items, slopes.mT @ users
