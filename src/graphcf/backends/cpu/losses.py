"""Fused forms of the objectives' operations."""

from typing import TYPE_CHECKING, Any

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


@subroutine
def _lay_out(items: ndarray, blocks: ndarray, panels: ndarray) -> None:
    """A set's items in blocks of _PANEL, and each block transposed. The padding stays zero."""
    for at in range(len(items)):
        panel, place = uint64(at // _PANEL), uint64(at % _PANEL)
        for column in range(uint64(items.shape[1])):
            blocks[panel, place, column] = panels[panel, column, place] = items[uint64(at), column]


@kernel
def _shared(
    users: ndarray, items: ndarray, row_weights: ndarray, item_weights: ndarray, bounds: ndarray,
    softmax: bool, user_slopes: ndarray, item_slopes: ndarray, blocks: ndarray, panels: ndarray,
    tiles: ndarray, sums: ndarray, scaled: ndarray, start: int, stop: int,
) -> float:  # fmt: skip
    """Three products a tile: the scores, and the slopes times the items and times the users.

    `bounds` divides the users into runs: one for each set of items, or any if there is one set.
    A softmax must see a whole row before it can weigh it, so it keeps every tile of the row and
    comes back for the last product.
    """
    loss, overwrite, accumulate = 0.0, np.bool_(False), np.bool_(True)
    for run in range(start, stop):
        own = min(run, len(items) - 1)
        weights, set_slopes = item_weights[own], item_slopes[own]
        if run == start or len(items) > 1:
            _lay_out(items[own], blocks, panels)
        for first in range(bounds[run], bounds[run + 1], TILE):
            last = min(first + TILE, bounds[run + 1])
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
                    multiply(tile[:count].T, block, set_slopes[panel], accumulate)
                multiply(tile[:count], blocks[panel], slopes, panel > 0)
            if not softmax:
                continue
            for row in range(count):
                weight, denominator = row_weights[first + row, 0], total(load(sums, row, 0))
                loss += weight * np.log(denominator)
                for column in range(0, users.shape[1], LANES):
                    store(slopes, row, column, weight / denominator * load(slopes, row, column))
                    store(scaled, row, column, weight / denominator * load(block, row, column))
            for panel in range(panels.shape[0]):
                multiply(tiles[panel][:count].T, scaled, set_slopes[panel], accumulate)
    return loss


def _run_shared(
    softmax: bool, backend: "CpuBackend", users: ndarray, items: ndarray, row_weights: ndarray,
    weights: ndarray, cuts: ndarray,
) -> tuple[float, ndarray, ndarray]:  # fmt: skip
    sets, width = len(cuts) - 1, items.shape[1]
    size = len(items) // sets
    count = -(-size // _PANEL)
    # The padding has no weight, so it adds nothing.
    padded = aligned(sets, weights.shape[1], count * _PANEL)
    padded[..., :size] = weights.reshape(sets, size, -1).mT
    user_slopes = aligned(*users.shape, zeroed=False)
    cost = len(users) * count * _PANEL * width / 30
    workers = backend.pool.workers(cost)
    # Threads that share the one set each add up its slopes apart.
    bounds = cuts if sets > 1 else np.append(np.arange(0, len(users), TILE), len(users))
    item_slopes, *others = aligned(workers if sets == 1 else 1, sets, count, _PANEL, width)
    private = (
        [item_slopes, *(others or [item_slopes] * workers)],
        aligned(workers, count, _PANEL, width),
        aligned(workers, count, width, _PANEL),
        aligned(workers, count if softmax else 1, TILE, _PANEL, zeroed=False),
        aligned(workers, TILE, LANES, zeroed=False),
        aligned(workers, TILE, width, zeroed=False),
    )
    inputs = users, items.reshape(sets, size, width), row_weights, padded, bounds
    loss = backend.pool.run(
        _shared, (*inputs, softmax, user_slopes), len(bounds) - 1, cost,
        offsets=bounds, private=private, balanced=sets > 1,
    )  # fmt: skip
    for other in others:
        item_slopes += other
    return loss, user_slopes, item_slopes.reshape(sets, -1, width)[:, :size].reshape(-1, width)


def shared_logsumexp(*arguments: Any) -> tuple[float, ndarray, ndarray]:
    return _run_shared(True, *arguments)


def shared_softplus(*arguments: Any) -> tuple[float, ndarray, ndarray]:
    return _run_shared(False, *arguments)


FUSED = weighted_softplus, ranking_softplus, shared_logsumexp, shared_softplus
