"""Negatives that the users of a batch share, and a loss over them in plain array operations."""

import functools
import math
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import numpy as np

from graphcf.backends.keys import generator
from graphcf.backends.protocol import Array, Device, Sparse
from graphcf.backends.rows import multiplied, rescaled, row_blocks
from graphcf.core.settings import setting
from graphcf.graph.graph import ITEMS, USERS, Graph
from graphcf.graph.shape import Shape
from graphcf.objectives.objective import IN_BATCHES_OF_USERS

_GOLDEN = (math.sqrt(5) - 1) / 2
_LOCAL_SHARE = 0.8  # the rest keeps every item within reach, and so bounds the weights

Sharing = Literal["batch", "community"]


def sharing() -> Any:
    return setting(
        "batch",
        "Who shares a set of negatives. Each `community` of users mostly draws the items near it. "
        "That changes the noise, not the mean",
        needs=IN_BATCHES_OF_USERS,
    )


def gains_from_communities(shape: Shape) -> bool:
    """A set must be a small part of the items, and each community takes a number for every item."""
    return shape.users >= 8192 and 10_000 <= shape.items <= min(250_000, shape.pairs / 8)


class Sets(NamedTuple):
    """Sets of one size, one after another. Rows cuts[s] to cuts[s + 1] of a batch share set s."""

    items: Array
    weights: Array
    cuts: np.ndarray

    def weights_at(self, backend: Device, pairs: Sparse, n_items: int) -> Array:
        """For each entry of a batch's `pairs`, its item's weight in its row's set, or 0."""
        xp, sizes = backend.xp, np.diff(self.cuts)
        bases = np.arange(len(sizes)) * n_items
        of_rows = backend.array(bases.repeat(sizes))
        of_items = backend.array(bases.repeat(len(self.items) // len(sizes)))
        weights = xp.zeros(len(sizes) * n_items, dtype=xp.float32)
        weights[of_items + self.items] = self.weights
        return weights[backend.per_entry(of_rows, pairs) + pairs.indices]


class SharedNegatives:
    """Sets J of items, with weights: Σ_{j∈J} w_j f(j) estimates Σ_j f(j).

    Each row of `appeals` gives a set. Items are drawn without replacement, in proportion to it, and
    w is one over the chance of being drawn. A comb slides over the items by the golden ratio, so
    each item comes up at nearly even intervals, which is much less noisy than independent draws.
    """

    def __init__(self, backend: Device, appeals: np.ndarray, count: int, key: int) -> None:
        draws, (sets, size) = generator(key, "negatives"), appeals.shape
        self._backend, self._phase = backend, draws.random()
        self._order = draws.permutation(size).astype(np.int32)
        # The sets lie end to end on one line, on which an item is as long as its chance.
        count, self._sets = min(count, size), sets
        self._starts = np.zeros(sets * size + 1)
        for appeal, chances in zip(appeals, self._starts[1:].reshape(sets, -1), strict=True):
            chances[:] = _chances(appeal[self._order].astype(np.float64), count)
        np.cumsum(self._starts, out=self._starts)
        reach = self._starts[:-1].searchsorted(np.arange(sets * count + 1), "right") - 1
        self._firsts, self._depth = reach[:-1], int(np.diff(reach).max()).bit_length()
        self._lowest = np.arange(sets).repeat(count) * size

    def at(self, step: int, cuts: np.ndarray) -> Sets:
        """`cuts` divides the batch's rows by community."""
        drawn, starts = self._firsts.copy(), self._starts
        teeth = np.arange(len(drawn)) + (self._phase + step * _GOLDEN) % 1
        # Unlike `searchsorted`, this waits for the memory of all teeth at once.
        for power in reversed(range(self._depth)):
            drawn += (starts.take(drawn + (1 << power), mode="clip") < teeth) << power
        drawn = drawn.clip(self._lowest, self._lowest + len(self._order) - 1)
        weights = (1 / (starts[drawn + 1] - starts[drawn])).astype(np.float32)
        items, weights = map(self._backend.array, (self._order[drawn - self._lowest], weights))
        return Sets(items, weights, cuts if self._sets > 1 else cuts[[0, -1]])


def appeals(graph: Graph, appeal: Array, shared_by: Sharing) -> np.ndarray:
    """A row for each set: `appeal`, or a mixture of it and where a community's random walks end.

    A far item's score is low, so its term in the loss is next to nothing, and seldom worth a draw.
    """
    backend, starts = graph.backend, graph.communities
    everywhere = backend.to_numpy(appeal)[None]
    if shared_by == "batch" or starts is None:
        return everywhere
    members = np.repeat(np.eye(len(starts) - 1, dtype=np.float32), np.diff(starts), 0)
    inverse = [1 / backend.xp.clip(each, 1, None) for each in graph.degrees]
    ones = [backend.xp.ones_like(each) for each in inverse]
    reach = backend.array(members) * graph.degrees.users[:, None] ** 0.5
    for side in ITEMS, USERS, ITEMS:
        edges = graph.edges[side].with_values(backend.xp.ones_like(graph.by_user.values))
        reach = multiplied(backend, rescaled(backend, edges, ones[side], inverse[1 - side]), reach)
        if side == ITEMS:
            graph.add_up(reach)
    near = np.ascontiguousarray(backend.to_numpy(reach).T)
    near *= _LOCAL_SHARE / (near.sum(1, keepdims=True) + 1e-20)
    near += (1 - _LOCAL_SHARE) * everywhere / everywhere.sum()
    return near


def _chances(appeal: np.ndarray, count: int) -> np.ndarray:
    """min(1, c · appeal), with c such that they add up to `count`."""
    falling = np.sort(appeal)[::-1]
    # If the n most appealing items are certain, the others share count - n draws.
    scales = (count - np.arange(count)) / np.cumsum(falling[::-1])[::-1][:count]
    return np.minimum(1, appeal * scales[np.argmax(scales * falling[:count] <= 1 + 1e-12)])


def set_by_set(loss: Callable[..., tuple[Array, Array, Array]]) -> Callable[..., Any]:
    """Run a sum over users × their set's items, with its two gradients, on a few users at a time.

    `loss` gets arrays with a first axis for the sets. A set with fewer users is padded with some
    that have no weight.
    """

    @functools.wraps(loss)
    def blockwise(
        backend: Device, users: Array, items: Array, user_weights: Array, item_weights: Array,
        cuts: np.ndarray,
    ) -> tuple[Array, Array, Array]:  # fmt: skip
        sizes, width = np.diff(cuts), users.shape[1]
        sets = [each.reshape(len(sizes), -1, each.shape[1]) for each in (items, item_weights)]
        total, d_users, d_items = 0.0, backend.xp.empty_like(users), backend.xp.zeros_like(items)
        for some in row_blocks(backend, sizes.max(), len(items)):
            places = np.arange(sizes.max())[some]
            inside = places < sizes[:, None]
            rows, real = (cuts[:-1, None] + places) * inside, np.flatnonzero(inside)
            rows, real, inside = map(backend.array, (rows, real, inside[..., None]))
            value, own, theirs = loss(
                backend, users[rows], sets[0], user_weights[rows] * inside, sets[1]
            )
            d_users[rows.reshape(-1)[real]] = own.reshape(-1, width)[real]
            total, d_items = total + value, d_items + theirs.reshape(-1, width)
        return total, d_users, d_items

    return blockwise
