"""Fused forms of NGCF's layer: a tile of rows goes through all of it while in cache."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy import ndarray

from graphcf.backends.cpu.arrays import aligned, listed
from graphcf.backends.cpu.dense import TILE, dot, multiply
from graphcf.backends.cpu.jit import kernel, subroutine
from graphcf.backends.cpu.lanes import (
    LANES,
    WIDE,
    bits_less,
    broadcast,
    load,
    prefetch,
    random_lanes,
    store,
    total,
    where_bits,
)
from graphcf.backends.cpu.sampling import stream
from graphcf.backends.rows import SMALLEST_NORM

if TYPE_CHECKING:
    from graphcf.backends.cpu.backend import CpuBackend


@subroutine
def _branch_inputs(
    own: ndarray, gathered: ndarray, rows: ndarray, first: int, count: int, self_weight: float,
    plain: ndarray, mixed: ndarray,
) -> None:  # fmt: skip
    for at in range(count):
        row = rows[first + at] if rows.size else first + at
        for column in range(0, own.shape[1], LANES):
            mine, theirs = load(own, row, column), load(gathered, row, column)
            store(plain, at, column, theirs + self_weight * mine)
            store(mixed, at, column, theirs * mine)


@kernel
def _forward(
    own: ndarray, gathered: ndarray, weights: ndarray, bias: ndarray, self_weight: float,
    per_branch: bool, slope: float, key: int, ids: ndarray, dropout: float, rows: ndarray,
    out: ndarray, masks: ndarray, inputs: ndarray, sums: ndarray, start: int, stop: int,
) -> None:  # fmt: skip
    """`masks` gets three bits an output: whether each branch is positive, and whether dropped."""
    plain, mixed, plain_sums, mixed_sums = inputs[0], inputs[1], sums[0], sums[1]
    overwrite = np.bool_(False)
    for first in range(start, stop, TILE):
        count = min(TILE, stop - first)
        _branch_inputs(own, gathered, rows, first, count, self_weight, plain, mixed)
        multiply(plain[:count], weights[0], plain_sums, overwrite)
        multiply(mixed[:count], weights[1], mixed_sums, overwrite)
        for at in range(count):
            row = rows[first + at] if rows.size else first + at
            seed = stream(key, ids[row])
            for column in range(0, out.shape[1], LANES):
                if column % WIDE == 0:
                    prefetch(own, row + TILE, column)
                    prefetch(gathered, row + TILE, column)
                a = load(plain_sums, at, column) + load(bias, 0, column)
                b = load(mixed_sums, at, column) + load(bias, 1, column)
                if per_branch:
                    a_positive, b_positive = bits_less(0.0, a), bits_less(0.0, b)
                else:
                    a_positive = b_positive = bits_less(0.0, a + b)
                value = where_bits(a_positive, a, slope * a) + where_bits(b_positive, b, slope * b)
                dropped = bits_less(random_lanes(seed, column), dropout) if dropout else 0
                store(out, row, column, where_bits(dropped, 0.0, value * (1 / (1 - dropout))))
                place = first + at, column // LANES
                masks[(*place, 0)], masks[(*place, 1)] = a_positive, b_positive
                masks[(*place, 2)] = dropped


def ngcf_layer(
    backend: "CpuBackend", layer: Any, own: ndarray, gathered: ndarray, key: int, ids: ndarray,
    dropout: float, rows: ndarray | None, out: ndarray,
) -> tuple[ndarray, float]:  # fmt: skip
    chosen, count = listed(rows, len(own))
    narrow, wide = own.shape[1], out.shape[1]
    masks = np.empty((count, -(-wide // LANES), 3), np.int64)
    cost = count * narrow * wide / 30
    workers = backend.pool.workers(cost)
    private = aligned(workers, 2, TILE, narrow), aligned(workers, 2, TILE, wide)
    form = layer.weights.reshape(2, narrow, wide), layer.bias, *layer.form
    arguments = own, gathered, *form, key, ids, dropout, chosen, out, masks
    backend.pool.run(_forward, arguments, count, cost, private=private)
    return masks, dropout


@kernel
def _backward(
    own: ndarray, gathered: ndarray, transposed: ndarray, self_weight: float, slope: float,
    masks: ndarray, dropout: float, rows: ndarray, upstream: ndarray, d_own: ndarray,
    d_gathered: ndarray, d_weights: ndarray, d_bias: ndarray, inputs: ndarray, d_sums: ndarray,
    start: int, stop: int,
) -> None:  # fmt: skip
    plain, mixed, d_plain_sums, d_mixed_sums = inputs[0], inputs[1], d_sums[0], d_sums[1]
    overwrite, accumulate = np.bool_(False), np.bool_(True)
    for first in range(start, stop, TILE):
        count = min(TILE, stop - first)
        _branch_inputs(own, gathered, rows, first, count, self_weight, plain, mixed)
        for column in range(0, upstream.shape[1], LANES):
            block, bias_a, bias_b = column // LANES, broadcast(0.0), broadcast(0.0)
            for at in range(count):
                row = rows[first + at] if rows.size else first + at
                kept = load(upstream, row, column) * (1 / (1 - dropout))
                kept = where_bits(masks[first + at, block, 2], 0.0, kept)
                a = where_bits(masks[first + at, block, 0], kept, slope * kept)
                b = where_bits(masks[first + at, block, 1], kept, slope * kept)
                store(d_plain_sums, at, column, a)
                store(d_mixed_sums, at, column, b)
                bias_a, bias_b = bias_a + a, bias_b + b
            store(d_bias, 0, column, load(d_bias, 0, column) + bias_a)
            store(d_bias, 1, column, load(d_bias, 1, column) + bias_b)
        for branch in range(2):
            multiply(inputs[branch][:count].T, d_sums[branch], d_weights[branch], accumulate)
            # The branch's input is spent, so its gradient takes its place.
            multiply(d_sums[branch][:count], transposed[branch], inputs[branch], overwrite)
        for at in range(count):
            row = rows[first + at] if rows.size else first + at
            for column in range(0, own.shape[1], LANES):
                a, b = load(plain, at, column), load(mixed, at, column)
                store(d_own, row, column, self_weight * a + b * load(gathered, row, column))
                store(d_gathered, row, column, a + b * load(own, row, column))


def ngcf_layer_backward(
    backend: "CpuBackend", layer: Any, own: ndarray, gathered: ndarray, memo: Any,
    rows: ndarray | None, upstream: ndarray, d_own: ndarray, d_gathered: ndarray,
) -> tuple[ndarray, ndarray]:  # fmt: skip
    chosen, count = listed(rows, len(own))
    narrow, wide = own.shape[1], upstream.shape[1]
    transposed = aligned(2, wide, narrow)
    transposed[:] = layer.weights.reshape(2, narrow, wide).transpose(0, 2, 1)
    cost = count * narrow * wide / 15
    shapes = (2, narrow, wide), (2, wide), (2, TILE, narrow), (2, TILE, wide)
    private = tuple(aligned(backend.pool.workers(cost), *shape) for shape in shapes)
    form = transposed, layer.form.self_weight, layer.form.slope
    arguments = own, gathered, *form, *memo, chosen, upstream, d_own, d_gathered
    backend.pool.run(_backward, arguments, count, cost, private=private, balanced=False)
    return private[0].sum(0).reshape(2 * narrow, wide), private[1].sum(0)


@kernel
def _place(
    part: ndarray, normalize: bool, rows: ndarray, offset: int, whole: ndarray,
    start: int, stop: int,
) -> None:  # fmt: skip
    """Zeros may spill into the columns to the right, which are placed later."""
    for at in range(start, stop):
        row = rows[at] if rows.size else at
        scale = 1 / max(np.sqrt(dot(part, row, part, row)), SMALLEST_NORM) if normalize else 1.0
        for column in range(0, part.shape[1], LANES):
            store(whole, row, offset + column, scale * load(part, row, column))


def place_columns(
    backend: "CpuBackend", part: ndarray, normalize: bool, rows: ndarray | None, offset: int,
    whole: ndarray,
) -> None:  # fmt: skip
    chosen, count = listed(rows, len(part))
    arguments = part, normalize, chosen, offset, whole
    backend.pool.run(_place, arguments, count, count * part.shape[1] / 2)


@kernel
def _place_backward(
    part: ndarray, normalize: bool, rows: ndarray, offset: int, d_whole: ndarray, d_part: ndarray,
    start: int, stop: int,
) -> None:  # fmt: skip
    for at in range(start, stop):
        row = rows[at] if rows.size else at
        prefetch(d_whole, rows[min(at + 8, stop - 1)] if rows.size else at + 8, offset)
        scale, radial = 1.0, 0.0
        if normalize:
            scale = 1 / max(np.sqrt(dot(part, row, part, row)), SMALLEST_NORM)
            along = broadcast(0.0)
            for column in range(0, part.shape[1], LANES):
                along += load(d_whole, row, offset + column) * load(part, row, column)
            radial = total(along) * scale * scale
        for column in range(0, part.shape[1], LANES):
            slope = load(d_whole, row, offset + column)
            if normalize:
                slope = scale * (slope - radial * load(part, row, column))
            store(d_part, row, column, load(d_part, row, column) + slope)


def place_columns_backward(
    backend: "CpuBackend", part: ndarray, normalize: bool, rows: ndarray | None, offset: int,
    d_whole: ndarray, d_part: ndarray,
) -> None:  # fmt: skip
    chosen, count = listed(rows, len(part))
    arguments = part, normalize, chosen, offset, d_whole, d_part
    backend.pool.run(_place_backward, arguments, count, count * part.shape[1])


FUSED = ngcf_layer, ngcf_layer_backward, place_columns, place_columns_backward
