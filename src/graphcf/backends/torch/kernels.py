"""Triton kernels for the sparse primitives: one launch each, and no gathered copy of the rows.

A program takes one row of the matrix, and walks its entries a tile at a time.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from graphcf.backends.protocol import Sparse

_WIDEST_TILE = 128
_LONG_ROW = 64
_CHUNK = 512  # or a product would take as long as its most popular item
_PARTS = 4  # programs that share a long row, where they need not add up their results


@triton.jit
def _weighted_sum(  # type: ignore[no-untyped-def]
    indices, values, start, stop, table, width, columns, TALL: tl.constexpr, WIDE: tl.constexpr
):
    sums = tl.zeros((TALL, WIDE), tl.float32)
    while start < stop:
        at = start + tl.arange(0, TALL)
        others = tl.load(indices + at, at < stop, 0).to(tl.int64)
        inside = (at < stop)[:, None] & (columns < width)
        tile = tl.load(table + others[:, None] * width + columns, inside, 0)
        sums += tl.load(values + at, at < stop, 0).to(tl.float32)[:, None] * tile
        start += TALL
    return tl.sum(sums, 0)


@triton.jit
def _product(  # type: ignore[no-untyped-def]
    indptr, indices, values, table, rows, add, add_weights, out, scale, width,
    CHUNK: tl.constexpr, TALL: tl.constexpr, WIDE: tl.constexpr,
):  # fmt: skip
    """With a CHUNK, a row stops at the next multiple of that, and `_product_rest` goes on."""
    row = tl.program_id(0).to(tl.int64)
    if rows is not None:
        row = tl.load(rows + row).to(tl.int64)
    columns = tl.program_id(1) * WIDE + tl.arange(0, WIDE)
    start, stop = tl.load(indptr + row), tl.load(indptr + row + 1)
    if CHUNK:
        stop = tl.minimum(stop, (start // CHUNK + 1) * CHUNK)
    total = _weighted_sum(indices, values, start, stop, table, width, columns, TALL, WIDE)
    if add is not None:
        extra = tl.load(add + row * width + columns, columns < width)
        if add_weights is not None:
            extra *= tl.load(add_weights + row)
        total += extra
    tl.store(out + row * width + columns, scale * total, columns < width)


@triton.jit(do_not_specialize=["height"])
def _product_rest(  # type: ignore[no-untyped-def]
    indptr, indices, values, table, out, scale, width, height,
    CHUNK: tl.constexpr, TALL: tl.constexpr, WIDE: tl.constexpr,
):  # fmt: skip
    """A program for each chunk of entries, which adds those of the row that runs into it."""
    start, row, span = (tl.program_id(0).to(tl.int64) + 1) * CHUNK, height * 0, height
    while span > 1:  # the last row that starts before the chunk
        half = span // 2
        row += tl.where(tl.load(indptr + row + half) < start, half, 0)
        span -= half
    columns = tl.program_id(1) * WIDE + tl.arange(0, WIDE)
    stop = tl.minimum(tl.load(indptr + row + 1), start + CHUNK)
    total = _weighted_sum(indices, values, start, stop, table, width, columns, TALL, WIDE)
    place = out + row.to(tl.int64) * width + columns
    tl.atomic_add(place, scale * total, columns < width, sem="relaxed")


@triton.jit
def _add_transposed(  # type: ignore[no-untyped-def]
    indptr, indices, values, rows, table, out, width, TALL: tl.constexpr, WIDE: tl.constexpr
):
    row = tl.program_id(0).to(tl.int64)
    if rows is not None:
        row = tl.load(rows + row).to(tl.int64)
    columns = tl.program_id(1) * WIDE + tl.arange(0, WIDE)
    start, stop = tl.load(indptr + row) + tl.program_id(2) * TALL, tl.load(indptr + row + 1)
    own = tl.load(table + row * width + columns, columns < width)
    while start < stop:
        at = start + tl.arange(0, TALL)
        others = tl.load(indices + at, at < stop, 0).to(tl.int64)
        inside = (at < stop)[:, None] & (columns < width)
        tile = tl.load(values + at, at < stop, 0).to(tl.float32)[:, None] * own
        tl.atomic_add(out + others[:, None] * width + columns, tile, inside, sem="relaxed")
        start += tl.num_programs(2) * TALL


@triton.jit
def _pair_dots(  # type: ignore[no-untyped-def]
    indptr, indices, left, right, out, width: tl.constexpr, TALL: tl.constexpr, WIDE: tl.constexpr
):
    row = tl.program_id(0).to(tl.int64)
    start, stop = tl.load(indptr + row) + tl.program_id(1) * TALL, tl.load(indptr + row + 1)
    while start < stop:
        at = start + tl.arange(0, TALL)
        others = tl.load(indices + at, at < stop, 0).to(tl.int64)
        sums = tl.zeros((TALL, WIDE), tl.float32)
        for first in range(0, width, WIDE):
            columns = first + tl.arange(0, WIDE)
            inside = (at < stop)[:, None] & (columns < width)
            tile = tl.load(right + others[:, None] * width + columns, inside, 0)
            sums += tile * tl.load(left + row * width + columns, columns < width, 0)
        tl.store(out + at, tl.sum(sums, 1), at < stop)
        start += tl.num_programs(1) * TALL


def product(
    matrix: Sparse, table: Tensor, out: Tensor, rows: Tensor | None, add: Tensor | None,
    add_weights: Tensor | None, scale: float,
) -> None:  # fmt: skip
    (height, across), tile = _layout(matrix, rows, out.shape[1])
    entries, operands = len(matrix.indices), _dense(*matrix, table)
    chunk = _CHUNK if rows is None and entries > max(height, _CHUNK) else 0
    result = out, float(scale), out.shape[1]
    with torch.cuda.device_of(out):
        _product[height, across](*operands, *_dense(rows, add, add_weights), *result, chunk, **tile)
        if chunk:
            _product_rest[(entries - 1) // chunk, across](*operands, *result, height, chunk, **tile)


def add_transposed(matrix: Sparse, table: Tensor, out: Tensor, rows: Tensor | None) -> None:
    grid, tile = _layout(matrix, rows, out.shape[1])
    with torch.cuda.device_of(out):
        _add_transposed[*grid, _PARTS](*_dense(*matrix, rows, table), out, out.shape[1], **tile)


def pair_dots(pairs: Sparse, left: Tensor, right: Tensor, out: Tensor) -> None:
    (height, _), tile = _layout(pairs, None, left.shape[1])
    with torch.cuda.device_of(out):
        _pair_dots[height, _PARTS](*_dense(*pairs[:2], left, right), out, left.shape[1], **tile)


def _layout(
    matrix: Sparse, rows: Tensor | None, width: int
) -> tuple[tuple[int, int], dict[str, int]]:
    """The grid of programs, and their tile. Few or long rows get more threads each."""
    height, wide = len(matrix.indptr) - 1, min(triton.next_power_of_2(width), _WIDEST_TILE)
    warps = 4 if rows is not None or len(matrix.indices) > _LONG_ROW * height else 1
    grid = height if rows is None else len(rows), triton.cdiv(width, wide)
    return grid, {"TALL": 16 * warps, "WIDE": wide, "num_warps": warps}


def _dense(*tensors: Tensor | None) -> list[Tensor | None]:
    return [None if each is None else each.contiguous() for each in tensors]
