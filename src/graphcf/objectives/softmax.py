"""Sampled softmax over cosines."""

from typing import Annotated, Literal

from pydantic import Field

from graphcf.backends.protocol import Array, Device, Rows, fusable
from graphcf.backends.rows import (
    add_rows,
    inverse_norms,
    multiplied,
    remove_radial,
    rescaled,
    selection,
)
from graphcf.graph.graph import SIDES, Graph, Sides, sides
from graphcf.objectives.batches import Batch
from graphcf.objectives.objective import (
    Negatives,
    Objective,
    ObjectiveSettings,
    Power,
    Sample,
    Use,
)
from graphcf.objectives.terms import SharedNegatives


class SoftmaxSettings(ObjectiveSettings):
    negatives: Negatives = 1024
    # The lower limit keeps exp(cosine / temperature) inside float32.
    temperature: Annotated[float, Field(ge=0.02, le=100)] = 0.1
    negative_power: Power = 1.0
    activity_power: Power = 1.0
    score: Literal["dot", "cosine"] = "dot"
    popularity: Annotated[float, Field(ge=-10, le=10)] = 0.0


class SampledSoftmax(Objective):
    """loss = Σ_rows n^q · [ln Σ_j P(j) exp(c(u,j)/τ) − mean_i c(u,i)/τ]

    c is the cosine, i runs over the row's n items, P(j) ∝ degree^`negative_power`, and q is
    `activity_power`. The sum over j is estimated from `negatives` items that the batch shares.
    """

    def __init__(self, settings: SoftmaxSettings, graph: Graph, key: int) -> None:
        super().__init__(settings, graph, key)
        self._settings = settings
        self._degrees = self.backend.xp.clip(graph.degrees.items, 1, None)
        appeal = self._degrees**settings.negative_power
        self._prior = appeal / appeal.sum()
        host_appeal = self.backend.to_numpy(appeal)
        self._negatives = SharedNegatives(self.backend, host_appeal, settings.negatives, key)

    def sample(self, batch: Batch, step: int, key: int) -> Sample:
        backend, settings = self.backend, self._settings
        liked = self.shared_out(self.row_weights(batch, settings.activity_power), batch.positives)
        weights = self.row_sums(liked)
        negatives, stands_for = self._negatives.at(step)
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
                weights,
                stands_for * self._prior[negatives],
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
def shared_logsumexp(
    backend: Device, users: Array, items: Array, user_weights: Array, item_weights: Array
) -> tuple[Array, Array, Array]:
    """Σ_u user_weights[u] · ln Σ_j item_weights[j] · exp(u · j), and its two gradients."""
    terms = backend.xp.exp(users @ items.T) * item_weights
    sums = terms.sum(1)
    slopes = terms * (user_weights / sums)[:, None]
    value = (user_weights * backend.xp.log(sums)).sum(dtype=backend.xp.float64)
    return value, slopes @ items, slopes.T @ users
