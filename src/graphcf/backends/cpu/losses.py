"""Fused forms of the objectives' operations."""

from typing import TYPE_CHECKING

import numpy as np
from numpy import ndarray, uint64

from graphcf.backends.cpu.arrays import aligned
from graphcf.backends.cpu.dense import TILE, multiply
from graphcf.backends.cpu.functions import exp, softplus_and_sigmoid
from graphcf.backends.cpu.jit import kernel, subroutine
from graphcf.backends.cpu.lanes import LANES, broadcast, load, store, total

if TYPE_CHECKING:
    from graphcf.backends.cpu.backend import CpuBackend

_PANEL = 64  # shared negatives in a tile


@kernel
def _softplus(
    scores: ndarray, weights: ndarray, sign: float, slopes: ndarray, start: int, stop: int
) -> float:
    loss = 0.0
    for column in range(start * LANES, stop * LANES, LANES):
        value, slope = softplus_and_sigmoid(sign * load(scores, 0, column))
        weight = load(weights, 0, column)
        loss += total(weight * value)
        store(slopes, 0, column, sign * weight * slope)
    return loss


def weighted_softplus(
    backend: "CpuBackend", scores: ndarray, weights: ndarray, sign: float
) -> tuple[float, ndarray]:
    slopes = np.empty_like(scores)
    arguments = scores[None], weights[None], float(sign), slopes[None]
    return backend.pool.run(_softplus, arguments, -(-len(scores) // LANES), len(scores) / 2), slopes


@kernel
def _bpr(
    liked: ndarray, other: ndarray, weights: ndarray, liked_slopes: ndarray, other_slopes: ndarray,
    start: int, stop: int,
) -> float:  # fmt: skip
    """Each lane is a user, so the inputs of LANES users are first laid side by side."""
    positives, negatives = liked.shape[1], other.shape[1]
    others = np.zeros((2 * negatives, LANES), np.float32)
    one = np.zeros((3, LANES), np.float32)
    loss = 0.0
    for first in range(start, stop, LANES):
        count = min(LANES, stop - first)
        store(one, 1, 0, broadcast(0.0))
        for j in range(negatives):
            store(others, negatives + j, 0, broadcast(0.0))
            for lane in range(count):
                others[j, lane] = other[uint64(first + lane), j]
        for i in range(positives):
            for lane in range(count):
                one[0, lane] = liked[uint64(first + lane), i]
                one[1, lane] = weights[uint64(first + lane), i]
            losses = pull = broadcast(0.0)
            for j in range(negatives):
                value, slope = softplus_and_sigmoid(load(others, j, 0) - load(one, 0, 0))
                losses += load(one, 1, 0) * value
                push = load(one, 1, 0) * slope
                pull -= push
                store(others, negatives + j, 0, load(others, negatives + j, 0) + push)
            loss += total(losses)
            store(one, 2, 0, pull)
            for lane in range(count):
                liked_slopes[uint64(first + lane), i] = one[2, lane]
        for j in range(negatives):
            for lane in range(count):
                other_slopes[uint64(first + lane), j] = others[negatives + j, lane]
    return loss


def ranking_softplus(
    backend: "CpuBackend", liked: ndarray, other: ndarray, weights: ndarray
) -> tuple[float, ndarray, ndarray]:
    slopes = np.empty_like(liked), np.empty_like(other)
    cost = liked.size * (2 + other.shape[1] / 2)
    return backend.pool.run(_bpr, (liked, other, weights, *slopes), len(liked), cost), *slopes


@subroutine
def _exponentiate(tile: ndarray, count: int, weights: ndarray, base: int, sums: ndarray) -> None:
    for column in range(0, _PANEL, LANES):
        weight = load(weights, 0, base + column)
        for row in range(count):
            term = weight * exp(load(tile, row, column))
            store(tile, row, column, term)
            store(sums, row, 0, load(sums, row, 0) + term)


@subroutine
def _soften(tile: ndarray, row_weights: ndarray, weights: ndarray, base: int) -> float:
    loss = broadcast(0.0)
    for column in range(0, _PANEL, LANES):
        for row in range(row_weights.shape[0]):
            weight = row_weights[row, 0] * load(weights, 0, base + column)
            weight += row_weights[row, 1] * load(weights, 1, base + column)
            value, slope = softplus_and_sigmoid(load(tile, row, column))
            loss += weight * value
            store(tile, row, column, weight * slope)
    return total(loss)


@kernel
def _shared(
    users: ndarray, items: ndarray, panels: ndarray, row_weights: ndarray, weights: ndarray,
    softmax: bool, user_slopes: ndarray,
    item_slopes: ndarray, tiles: ndarray, sums: ndarray, scaled: ndarray, start: int, stop: int,
) -> float:  # fmt: skip
    """Three products a tile: the scores, and the slopes times the items and times the users.

    A softmax must see a whole row before it can weigh it, so it keeps every tile of the row and
    comes back for the last product.
    """
    loss, overwrite, accumulate = 0.0, np.bool_(False), np.bool_(True)
    for first in range(start, stop, TILE):
        last = min(first + TILE, stop)
        count, block, slopes = last - first, users[first:last], user_slopes[first:last]
        for row in range(count):
            store(sums, row, 0, broadcast(0.0))
        for panel in range(panels.shape[0]):
            tile = tiles[panel if softmax else 0]
            multiply(block, panels[panel], tile, overwrite)
            if softmax:
                _exponentiate(tile, count, weights, panel * _PANEL, sums)
            else:
                loss += _soften(tile, row_weights[first:last], weights, panel * _PANEL)
                multiply(tile[:count].T, block, item_slopes[panel], accumulate)
            multiply(tile[:count], items[panel], slopes, panel > 0)
        if softmax:
            for row in range(count):
                weight, denominator = row_weights[first + row, 0], total(load(sums, row, 0))
                loss += weight * np.log(denominator)
                for column in range(0, users.shape[1], LANES):
                    store(slopes, row, column, weight / denominator * load(slopes, row, column))
                    store(scaled, row, column, weight / denominator * load(block, row, column))
            for panel in range(panels.shape[0]):
                multiply(tiles[panel][:count].T, scaled, item_slopes[panel], accumulate)
    return loss


def _run_shared(
    backend: "CpuBackend", users: ndarray, items: ndarray, row_weights: ndarray, weights: ndarray,
    softmax: bool,
) -> tuple[float, ndarray, ndarray]:  # fmt: skip
    size, width = items.shape
    count = -(-size // _PANEL)
    # The padding has no weight, so it adds nothing.
    padded, padded_weights = aligned(count, _PANEL, width), aligned(len(weights), count * _PANEL)
    padded.reshape(-1, width)[:size], padded_weights[:, :size] = items, weights
    panels = aligned(count, width, _PANEL, zeroed=False)
    panels[:] = padded.transpose(0, 2, 1)
    user_slopes = aligned(*users.shape, zeroed=False)
    cost = len(users) * padded.size / 30
    workers = backend.pool.workers(cost)
    private = (
        aligned(workers, count, _PANEL, width),
        aligned(workers, count if softmax else 1, TILE, _PANEL, zeroed=False),
        aligned(workers, TILE, LANES, zeroed=False),
        aligned(workers, TILE, width, zeroed=False),
    )
    arguments = users, padded, panels, row_weights, padded_weights, softmax, user_slopes
    loss = backend.pool.run(_shared, arguments, len(users), cost, private=private, balanced=False)
    item_slopes, *others = private[0]
    for other in others:
        item_slopes += other
    return loss, user_slopes, item_slopes.reshape(-1, width)[:size]


def shared_logsumexp(
    backend: "CpuBackend", users: ndarray, items: ndarray, user_weights: ndarray,
    item_weights: ndarray,
) -> tuple[float, ndarray, ndarray]:  # fmt: skip
    return _run_shared(backend, users, items, user_weights.reshape(-1, 1), item_weights[None], True)


def shared_softplus(
    backend: "CpuBackend", users: ndarray, items: ndarray, user_weights: ndarray,
    item_weights: ndarray,
) -> tuple[float, ndarray, ndarray]:  # fmt: skip
    return _run_shared(backend, users, items, user_weights, item_weights.T, False)


FUSED = weighted_softplus, ranking_softplus, shared_logsumexp, shared_softplus
