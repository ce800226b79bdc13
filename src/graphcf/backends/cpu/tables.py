"""Fused forms of the operations that pass once over the rows of a table."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy import ndarray

from graphcf.backends.cpu.arrays import NO_VALUES, listed
from graphcf.backends.cpu.dense import dot
from graphcf.backends.cpu.jit import kernel
from graphcf.backends.cpu.lanes import (
    LANES,
    absolute,
    broadcast,
    load,
    prefetch,
    sqrt,
    store,
    total,
    where_less,
)
from graphcf.backends.protocol import Sparse
from graphcf.backends.rows import SMALLEST_NORM, SMALLEST_SPREAD

if TYPE_CHECKING:
    from graphcf.backends.cpu.backend import CpuBackend

_NEGLIGIBLE = 1e-30  # idle moments would decay into subnormal numbers, which are slow


@kernel
def _adam(
    table: ndarray, gradient: ndarray, mean: ndarray, square: ndarray, rows: ndarray,
    decay: ndarray, rate: float, beta1: float, beta2: float, epsilon: float, start: int, stop: int,
) -> float:  # fmt: skip
    penalty = broadcast(0.0)
    for at in range(start, stop):
        row = rows[at] if rows.size else at
        for column in range(0, table.shape[1], LANES):
            value = load(table, row, column)
            pull = decay[at] * value
            penalty += pull * value
            slope = load(gradient, row, column) + pull
            first = beta1 * load(mean, row, column) + (1 - beta1) * slope
            second = beta2 * load(square, row, column) + (1 - beta2) * slope * slope + _NEGLIGIBLE
            store(mean, row, column, where_less(absolute(first), _NEGLIGIBLE, 0.0, first))
            store(square, row, column, second)
            store(table, row, column, value - rate * first / (sqrt(second) + epsilon))
    return total(penalty) / 2


def adam_update(
    backend: "CpuBackend", table: ndarray, gradient: ndarray, moments: tuple[ndarray, ndarray],
    rows: ndarray | None, decay: ndarray, rates: Any,
) -> float:  # fmt: skip
    chosen, count = listed(rows, len(table))
    arguments = table, gradient, *moments, chosen, decay, *rates
    return backend.pool.run(_adam, arguments, count, count * table.shape[1])


@kernel
def _add_rows(
    out: ndarray, source: ndarray, rows: ndarray, weights: ndarray, scale: float,
    start: int, stop: int,
) -> None:  # fmt: skip
    for at in range(start, stop):
        row = rows[at] if rows.size else at
        coming = rows[min(at + 16, stop - 1)] if rows.size else at
        factor = scale * weights[row] if weights.size else scale
        prefetch(out, coming, 0)
        prefetch(source, coming, 0)
        for column in range(0, out.shape[1], LANES):
            store(out, row, column, load(out, row, column) + factor * load(source, row, column))


def add_rows(
    backend: "CpuBackend", out: ndarray, source: ndarray, rows: ndarray | None,
    weights: ndarray | None = None, scale: float = 1.0,
) -> None:  # fmt: skip
    chosen, count = listed(rows, len(out))
    arguments = out, source, chosen, NO_VALUES if weights is None else weights, float(scale)
    backend.pool.run(_add_rows, arguments, count, count * out.shape[1] / 2)


@kernel
def _inverse_norms(table: ndarray, rows: ndarray, out: ndarray, start: int, stop: int) -> None:
    for at in range(start, stop):
        row = rows[at] if rows.size else at
        out[row] = 1 / max(np.sqrt(dot(table, row, table, row)), SMALLEST_NORM)


def inverse_norms(backend: "CpuBackend", table: ndarray, rows: ndarray | None) -> ndarray:
    chosen, count = listed(rows, len(table))
    out = np.zeros(len(table), np.float32)
    backend.pool.run(_inverse_norms, (table, chosen, out), count, count * table.shape[1] / 4)
    return out


@kernel
def _remove_radial(
    gradient: ndarray, table: ndarray, inverse: ndarray, rows: ndarray, start: int, stop: int
) -> None:
    for at in range(start, stop):
        row = rows[at] if rows.size else at
        radial = dot(gradient, row, table, row) * inverse[row] * inverse[row]
        for column in range(0, table.shape[1], LANES):
            tangent = load(gradient, row, column) - radial * load(table, row, column)
            store(gradient, row, column, tangent)


def remove_radial(
    backend: "CpuBackend", gradient: ndarray, table: ndarray, inverse: ndarray, rows: ndarray | None
) -> None:
    chosen, count = listed(rows, len(table))
    arguments = gradient, table, inverse, chosen
    backend.pool.run(_remove_radial, arguments, count, count * table.shape[1] / 2)


@kernel
def _rescaled(
    indptr: ndarray, indices: ndarray, values: ndarray, row_scale: ndarray, column_scale: ndarray,
    row_offset: ndarray, out: ndarray, start: int, stop: int,
) -> None:  # fmt: skip
    for row in range(start, stop):
        scale, offset = row_scale[row], row_offset[row] if row_offset.size else np.float32(0)
        for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            factor = scale * column_scale[np.uint64(indices[entry])] if column_scale.size else scale
            out[entry] = values[entry] * (offset + factor)


def rescaled(
    backend: "CpuBackend", matrix: Sparse, row_scale: ndarray, column_scale: ndarray | None = None,
    row_offset: ndarray | None = None,
) -> Sparse:  # fmt: skip
    out = np.empty_like(matrix.values)
    optional = (NO_VALUES if each is None else each for each in (column_scale, row_offset))
    arguments = *matrix, row_scale, *optional, out
    backend.pool.run(_rescaled, arguments, len(row_scale), len(out), offsets=matrix.indptr)
    return matrix.with_values(out)


@kernel
def _even_columns(scores: ndarray, weight: float, start: int, stop: int) -> None:
    for column in range(start * LANES, stop * LANES, LANES):
        squares = broadcast(0.0)
        for row in range(len(scores)):
            squares += load(scores, row, column) * load(scores, row, column)
        spread = sqrt(squares / len(scores))
        scale = weight / sqrt(where_less(spread, SMALLEST_SPREAD, SMALLEST_SPREAD, spread))
        for row in range(len(scores)):
            score = load(scores, row, column)
            root = scale * sqrt(absolute(score))
            store(scores, row, column, where_less(score, 0.0, 0.0 - root, root))


def even_columns(backend: "CpuBackend", scores: ndarray, weight: float) -> None:
    groups, cost = -(-scores.shape[1] // LANES), scores.size / 2
    backend.pool.run(_even_columns, (scores, float(weight)), groups, cost, balanced=False)


FUSED = adam_update, rescaled, add_rows, inverse_norms, remove_radial, even_columns
