"""Bayesian personalised ranking (Rendle et al., UAI 2009)."""

from typing import Any

from graphcf.backends.keys import derive
from graphcf.backends.protocol import Array, Device, Rows, fusable
from graphcf.backends.rows import multiplied, regular, selection
from graphcf.core.settings import Space, around, setting
from graphcf.encoders.embedding import Embedding
from graphcf.graph.graph import Graph, Sides
from graphcf.graph.shape import Shape
from graphcf.objectives.batches import Batch
from graphcf.objectives.objective import (
    IN_BATCHES_OF_USERS,
    Objective,
    ObjectiveSettings,
    Sample,
    Use,
    schedule,
)
from graphcf.objectives.terms import softplus_and_sigmoid


class BPRSettings(ObjectiveSettings):
    positives: int = setting(
        1, "Items that a row draws from its user's own", ge=1, le=1024, needs=IN_BATCHES_OF_USERS
    )
    negatives: int = setting(1, "Unseen items that a row draws", ge=1, le=1024)
    activity_power: float = setting(
        0.0,
        "q. With 0 users count equally, and with 1 pairs do",
        ge=-2,
        le=2,
        needs=IN_BATCHES_OF_USERS,
    )


class BPR(Objective):
    """loss = Σ_rows n^q · mean_{i,j} −ln σ(s(u,i) − s(u,j))

    i runs over `positives` draws from the row's n items, j over `negatives` draws from the items
    that u has not seen, and q is `activity_power`. With one pair a row and one draw of each, this
    is the papers' loss. A user who has seen every item adds nothing.
    """

    settings = BPRSettings
    sensitive = ((["l2"], 4.0),)
    replays = True

    @staticmethod
    def defaults(shape: Shape, grouped: bool, encoder: type[Embedding]) -> dict[str, Any]:
        if not grouped:
            return {"l2": 1e-4, "l2_on": "batch_embeddings"}
        return {
            **schedule(shape, 32_768, steps=600, fewest_epochs=10),
            "positives": 8,
            "negatives": 4,
            "init_scale": 0.01,
            "lr": 0.1,
            "l2": 2e-4,
            "l2_on": "batch_embeddings",
        }

    @staticmethod
    def space(settings: Any) -> Space:
        return around(settings, l2=30)

    @staticmethod
    def epoch_cost(settings: BPRSettings, shape: Shape, rows: int) -> float:
        return rows * settings.negatives + shape.pairs / 10

    @staticmethod
    def draws_per_row(settings: BPRSettings) -> int:
        return settings.positives + settings.negatives

    def __init__(self, settings: BPRSettings, graph: Graph, key: int) -> None:
        super().__init__(settings, graph, key)
        self._settings = settings
        self._has_unseen = graph.degrees.users < graph.sizes.items

    def sample(self, batch: Batch, step: int, key: int) -> Sample:
        backend, graph, settings = self.backend, self.graph, self._settings
        count, positives, negatives = len(batch.users), settings.positives, settings.negatives
        weights = self.row_weights(batch, settings.activity_power) * self._has_unseen[batch.users]
        liked = backend.sample_entries(key, batch.ids, batch.positives, positives)
        liked = self.shared_out(weights, liked)
        unseen = backend.sample_absent(
            derive(key, "unseen"),
            batch.ids,
            graph.by_user,
            batch.users,
            graph.sizes.items,
            negatives,
        )
        other = regular(backend, unseen, backend.repeat(weights / negatives, negatives))

        def loss(vectors: Sides[Array], gradient: Sides[Array], rows: Sides[Rows]) -> Array:
            chosen = selection(backend, batch.users)
            users = multiplied(backend, chosen, vectors.users)
            high = backend.pair_dots(liked, users, vectors.items).reshape(count, positives)
            low = backend.pair_dots(other, users, vectors.items).reshape(count, negatives)
            pair_weights = liked.values.reshape(count, positives) / negatives
            value, *slopes = ranking_softplus(backend, high, low, pair_weights)
            d_users = backend.empty(*users.shape)
            for pairs, slope, add in zip((liked, other), slopes, (None, d_users), strict=True):
                pairs = pairs.with_values(slope.reshape(-1))
                backend.product(pairs, vectors.items, d_users, add=add)
                backend.add_transposed(pairs, users, gradient.items)
            backend.add_transposed(chosen, d_users, gradient.users)
            return value

        items = [Use(each.indices, each.values) for each in (liked, other)]
        return Sample(Sides([Use(batch.users, weights)], items), loss)


@fusable
def ranking_softplus(
    backend: Device, liked: Array, other: Array, weights: Array
) -> tuple[Array, Array, Array]:
    """Σ weights[r, i] · softplus(other[r, j] − liked[r, i]), and its slopes in both scores."""
    value, slope = softplus_and_sigmoid(backend, other[:, None, :] - liked[:, :, None])
    slope = slope * weights[:, :, None]
    return (value * weights[:, :, None]).sum(), -slope.sum(2), slope.sum(1)
