"""UltraGCN's loss (Mao et al., CIKM 2021)."""

from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from graphcf.backends.keys import derive
from graphcf.backends.protocol import Array, Device, Rows, Sparse, fusable
from graphcf.backends.rows import (
    multiplied,
    regular,
    rescaled,
    row_blocks,
    selection,
)
from graphcf.core.errors import ConfigError
from graphcf.core.settings import Condition, Space, around, setting
from graphcf.encoders.embedding import Embedding
from graphcf.graph.graph import ITEMS, USERS, Graph, Sides
from graphcf.graph.shape import Shape
from graphcf.objectives.batches import Batch
from graphcf.objectives.negatives import (
    SharedNegatives,
    Sharing,
    appeals,
    set_by_set,
    sharing,
)
from graphcf.objectives.neighbours import Omega, top_neighbours
from graphcf.objectives.objective import (
    IN_BATCHES_OF_USERS,
    MAX_NEGATIVES,
    SHARED_NEGATIVE_COST,
    Objective,
    ObjectiveSettings,
    Sample,
    Use,
    default_steps,
    schedule,
)
from graphcf.objectives.terms import softplus_and_sigmoid

_MANY_BATCHES = 32


class UltraGCNSettings(ObjectiveSettings):
    main_loss: Literal["bce", "bpr"] = setting(
        "bce",
        "The form of L_O. `bpr` ranks each pair above its negatives, with the weight `w1` · W",
        needs=Condition("batching is pairs or sampled_users", lambda s: s.batching != "users"),
    )
    w1: float = setting(1.0, "The weight of a positive pair in L_O", ge=0, le=1e9)
    w2: float = setting(1.0, "The weight of a positive pair in L_C", ge=0, le=1e9)
    w3: float = setting(
        1.0,
        "The weight of a negative pair in L_O",
        ge=0,
        le=1e9,
        needs=Condition("main_loss is bce", lambda s: s.main_loss == "bce"),
    )
    w4: float = setting(1.0, "The weight of a negative pair in L_C", ge=0, le=1e9)
    negatives: int = setting(
        64,
        "Draws for each pair or, in batches of users, the size of one shared set",
        ge=1,
        le=MAX_NEGATIVES,
    )
    shared_by: Sharing = sharing()
    negative_weight: float = setting(64.0, "W, the weight of the negatives' mean", ge=0, le=1e9)
    unseen_negatives: bool = setting(False, "Leave the user's own items out of the negatives")
    separate_negatives: bool = setting(False, "Draw the negatives of L_O and of L_C separately")
    sampling_power: float = setting(
        0.0,
        "Draw the shared set in proportion to (degree + 1) to this power. It changes the noise, "
        "not the mean",
        ge=-2,
        le=2,
        needs=IN_BATCHES_OF_USERS,
    )
    item_weight: float = setting(1.0, "γ, the weight of L_I", ge=0, le=1e9)
    user_weight: float = setting(0.0, "γ′, the weight of L_U", ge=0, le=1e9)
    neighbours: int = setting(10, "The size of S, a node's most similar ones", ge=1, le=1000)
    omega: Omega = setting("paper", "Whose form of the similarity ω to use")
    offset: float = setting(
        0.0,
        "Start the first coordinate at +`offset` for users and −`offset` for items",
        ge=0,
        le=10,
    )


class _Term(NamedTuple):
    """Σ pairs[r, c] · softplus(sign · s(u, c) − s(u, liked[r])), for the user u of row r."""

    pairs: Sparse
    sign: float
    liked: Array | None = None


class _Shared(NamedTuple):
    """Σ_{r,j} (user_weights @ item_weights.T)[r, j] · softplus(s(user of row r, items[j]))."""

    items: Array
    user_weights: Array
    item_weights: Array
    cuts: np.ndarray


class _Drawn(NamedTuple):
    """The `_Term` in which row r has plain[r] + by_beta[r] · β in the columns items[r]."""

    items: Array
    plain: Array
    by_beta: Array
    liked: Array | None = None


class _Group(NamedTuple):
    """Terms over one list of users."""

    users: Array
    terms: list[_Term]
    shared: Sequence[_Shared] = ()
    drawn: Sequence[_Drawn] = ()


class UltraGCNLoss(Objective):
    """For each positive pair (u, i), with β(u,i) = √((d_u + 1) / (d_i + 1)) / d_u:

      (w1 + w2 β(u,i)) softplus(−s(u,i))                    L_O and L_C, positives
    + W mean_j (w3 + w4 β(u,j)) softplus(s(u,j))            L_O and L_C, uniform negatives j
    + γ Σ_{k∈S(i)} ω(i,k) softplus(−s(u,k))                 L_I
    + γ′ Σ_{v∈S(u)} ω′(u,v) softplus(−s(v,i))               L_U

    W is `negative_weight`, γ `item_weight` and γ′ `user_weight`. In batches of pairs each pair
    draws its own negatives. In batches of users, all share one set, which estimates the same mean.
    With BPR as the main loss, L_O is w1 W mean_j softplus(s(u,j) − s(u,i)).
    """

    settings = UltraGCNSettings
    sensitive = (["l2"], 1.3), (["item_weight"], 3.0)
    replays = True

    @staticmethod
    def defaults(shape: Shape, grouped: bool, encoder: type[Embedding]) -> dict[str, Any]:
        loss = {
            "w1": 1e-7,
            "w3": 1e-7,
            "negative_weight": 300,
            "unseen_negatives": True,
            "omega": "code",
            # Neighbours help where histories are short, and drown the other terms elsewhere.
            "item_weight": float(f"{min(2 * shape.noise, 1) ** 6:.2g}"),
            "offset": 0 if encoder.has_weights else 2.5,  # it would swamp the layers' input
            # L2 silences the directions of β's matrix that are weaker than it: those of noise.
            "l2": round(min(0.6 * shape.noise, 0.25), 3),
            "l2_on": "epoch",
        }
        if not grouped:
            return loss | {"negatives": 200, "init_scale": 0.01}
        # Enough batches for each item to be a negative about once an epoch.
        negatives = 4096
        batch_size = max(2048, shape.users // max(64, shape.items // negatives))
        return loss | {
            **schedule(shape, batch_size, default_steps(shape, 30, most=1000), fewest_epochs=5),
            "negatives": negatives,
            # Or L2 alone would move a user at every step between their turns, and wipe them out.
            "lazy_adam": shape.users > _MANY_BATCHES * batch_size and not encoder.propagates,
            "init": "spectral",
            "init_scale": 0.2,
            "lr": 0.05,
        }

    @staticmethod
    def space(settings: Any) -> Space:
        return around(settings, l2=2, item_weight=10, negative_weight=2)

    @staticmethod
    def epoch_cost(settings: UltraGCNSettings, shape: Shape, rows: int) -> float:
        negatives = min(settings.negatives, shape.items) * SHARED_NEGATIVE_COST
        return rows * negatives + shape.pairs * (1 + 2 * settings.neighbours) / 10

    @staticmethod
    def draws_per_row(settings: UltraGCNSettings) -> int:
        sets = 1 + settings.separate_negatives
        return 0 if settings.batching == "users" else 1 + sets * settings.negatives

    def __init__(self, settings: UltraGCNSettings, graph: Graph, key: int) -> None:
        super().__init__(settings, graph, key)
        self._settings = settings
        backend, degrees, xp = self.backend, graph.degrees, self.backend.xp
        self._beta = Sides(
            xp.sqrt(degrees.users + 1) / xp.clip(degrees.users, 1, None),
            1 / xp.sqrt(degrees.items + 1),
        )
        if settings.user_weight and graph.processes.count > 1:
            raise ConfigError(
                "user_weight ties users together, and ranks do not share theirs. Set it to 0, or "
                "train in one process."
            )
        choice = settings.neighbours, settings.omega
        self._similar_items = (
            top_neighbours(graph, ITEMS, *choice) if settings.item_weight else None
        )
        self._similar_users = (
            top_neighbours(graph, USERS, *choice) if settings.user_weight else None
        )
        # What a user's negatives must avoid, and how many items that leaves.
        self._avoided = seen = graph.by_user
        if not settings.unseen_negatives:
            self._avoided = Sparse(xp.zeros_like(seen.indptr), seen.indices[:0], seen.values[:0])
        self._candidates = graph.sizes.items - self.row_sizes(self._avoided)
        appeal = appeals(graph, (degrees.items + 1) ** settings.sampling_power, settings.shared_by)
        self._negatives = [
            (SharedNegatives(backend, appeal, settings.negatives, own), w3, w4)
            for own, w3, w4 in self._samples(key)
        ]

    def _samples(self, key: int) -> list[tuple[int, float, float]]:
        """The key of each sample of negatives, and its weights in L_O and in L_C."""
        w3, w4 = self._settings.w3, self._settings.w4
        if self._settings.separate_negatives:
            return [(key, w3, 0), (derive(key, "constraint"), 0, w4)]
        return [(key, w3, w4)]

    def start(self, tables: Sides[Array]) -> None:
        """Nearly all scores must end up very negative; starting them there skips a long plateau."""
        if self._settings.offset:
            tables.users[:, 0] = self._settings.offset
            tables.items[:, 0] = -self._settings.offset

    def sample(self, batch: Batch, step: int, key: int) -> Sample:
        backend, settings = self.backend, self._settings
        liked = self.shared_out(self.row_weights(batch, 1), batch.positives)
        weights = self.row_sums(liked)
        ones = backend.xp.ones_like(weights)
        w1 = settings.w1 if settings.main_loss == "bce" else 0
        positive = self._constrained(liked, batch.users, w1 * ones, settings.w2 * ones)
        push = settings.negative_weight * weights * (self._candidates[batch.users] > 0)
        own = (
            self._with_shared(batch, push, step)
            if self.grouped
            else self._with_own(batch, push, key)
        )
        own.terms.append(_Term(positive, -1))
        k = settings.neighbours
        if self._similar_items:
            near = backend.take_rows(self._similar_items, liked.indices, k * len(liked.indices))
            near = rescaled(backend, near, settings.item_weight * liked.values)
            own.terms.append(_Term(near._replace(indptr=near.indptr[liked.indptr]), -1))
        groups = [own]
        if self._similar_users:
            near = backend.take_rows(self._similar_users, batch.users, k * len(batch.users))
            rows = backend.xp.arange(len(weights), dtype=backend.xp.int32)
            theirs = backend.take_rows(liked, backend.repeat(rows, k), k * len(liked.indices))
            theirs = rescaled(backend, theirs, settings.user_weight * near.values)
            groups.append(_Group(near.indices, [_Term(theirs, -1)]))

        users = [Use(batch.users, weights), *(Use(group.users) for group in groups[1:])]
        items = [Use(liked.indices, liked.values)]
        items += [Use(term.pairs.indices) for group in groups for term in group.terms]
        items += [Use(each.items.reshape(-1)) for each in own.shared]
        items += [Use(each.items.reshape(-1)) for each in own.drawn if each.liked is None]

        def loss(vectors: Sides[Array], gradient: Sides[Array], rows: Sides[Rows]) -> Array:
            return sum(self._loss(group, vectors, gradient) for group in groups if len(group.users))

        return Sample(Sides(users, items), loss)

    def _constrained(self, pairs: Sparse, users: Array, plain: Array, by_beta: Array) -> Sparse:
        """Each pair times plain + by_beta · β, both given by row."""
        scale = by_beta * self._beta.users[users]
        return rescaled(self.backend, pairs, scale, self._beta.items, plain)

    def _with_own(self, batch: Batch, push: Array, key: int) -> _Group:
        backend, settings, n_items = self.backend, self._settings, self.graph.sizes.items
        count, xp, drawn = settings.negatives, backend.xp, []
        ranks = settings.main_loss == "bpr"
        for own, w3, w4 in self._samples(key):
            items = xp.zeros((len(batch.users), count), dtype=xp.int32)
            for some in row_blocks(backend, *items.shape):
                items[some] = backend.sample_absent(
                    own, batch.ids[some], self._avoided, batch.users[some], n_items, count
                )
            drawn.append(_Drawn(items, (0 if ranks else w3) * push / count, w4 * push / count))
        if ranks:
            weights = settings.w1 * push / count, 0 * push
            drawn.append(_Drawn(drawn[0].items, *weights, batch.positives.indices))
        return _Group(batch.users, [], drawn=drawn)

    def _with_shared(self, batch: Batch, push: Array, step: int) -> _Group:
        backend, xp, shared, terms = self.backend, self.backend.xp, [], []
        push = push / xp.clip(self._candidates[batch.users], 1, None)
        for negatives, w3, w4 in self._negatives:
            items, stands_for, cuts = sets = negatives.at(step, batch.cuts)
            plain, by_beta = w3 * push, w4 * push
            of_users = xp.column_stack([plain, by_beta * self._beta.users[batch.users]])
            of_items = xp.column_stack([stands_for, stands_for * self._beta.items[items]])
            shared.append(_Shared(items, of_users, of_items, cuts))
            if self._settings.unseen_negatives:
                # The shared term covers every user and item, so take back the pairs that were seen.
                counts = sets.weights_at(backend, batch.positives, len(self._beta.items))
                seen = batch.positives.with_values(-counts)
                terms.append(_Term(self._constrained(seen, batch.users, plain, by_beta), 1))
        return _Group(batch.users, terms, shared)

    def _loss(self, group: _Group, vectors: Sides[Array], gradient: Sides[Array]) -> Array:
        backend, loss = self.backend, 0.0
        to_users = selection(backend, group.users)
        users = multiplied(backend, to_users, vectors.users)
        d_users = backend.zeros(*users.shape)
        for shared in group.shared:
            to_items = selection(backend, shared.items)
            items = multiplied(backend, to_items, vectors.items)
            value, part, d_items = shared_softplus(backend, users, items, *shared[1:])
            backend.add_transposed(to_items, d_items, gradient.items)
            d_users += part
            loss = loss + value
        for (pairs, sign, liked), some in self._terms(group):
            scores = backend.pair_dots(pairs, users[some], vectors.items)
            if liked is not None:
                high = backend.pair_dots(selection(backend, liked), users[some], vectors.items)
                scores -= backend.per_entry(high, pairs)
            value, slopes = weighted_softplus(backend, scores, pairs.values, sign)
            pulls = [pairs.with_values(slopes)]
            if liked is not None:
                pulls.append(selection(backend, liked, -self.row_sums(pulls[0])))
            for pull in pulls:
                backend.product(pull, vectors.items, d_users[some], add=d_users[some])
                backend.add_transposed(pull, users[some], gradient.items)
            loss = loss + value
        backend.add_transposed(to_users, d_users, gradient.users)
        return loss

    def _terms(self, group: _Group) -> Iterator[tuple[_Term, slice]]:
        """Each term and its rows. Drawn negatives come in blocks, as they can outgrow the model."""
        backend, xp = self.backend, self.backend.xp
        for items, plain, by_beta, liked in group.drawn:
            for some in row_blocks(backend, *items.shape):
                pairs = regular(backend, items[some], xp.ones_like(items[some], dtype=xp.float32))
                pairs = self._constrained(pairs, group.users[some], plain[some], by_beta[some])
                yield _Term(pairs, 1, None if liked is None else liked[some]), some
        yield from ((term, slice(None)) for term in group.terms)


@fusable
def weighted_softplus(
    backend: Device, scores: Array, weights: Array, sign: float
) -> tuple[Array, Array]:
    """Σ weights · softplus(sign · scores), and its slope in each score."""
    value, slope = softplus_and_sigmoid(backend, sign * scores)
    return (weights * value).sum(), sign * weights * slope


@fusable
@set_by_set
def shared_softplus(
    backend: Device, users: Array, items: Array, user_weights: Array, item_weights: Array
) -> tuple[Array, Array, Array]:
    """The sum that `_Shared` describes, and its two gradients. Both weights have two columns."""
    weights = user_weights @ item_weights.mT
    value, slope = softplus_and_sigmoid(backend, users @ items.mT)
    slope = slope * weights
    return (weights * value).sum(), slope @ items, slope.mT @ users
