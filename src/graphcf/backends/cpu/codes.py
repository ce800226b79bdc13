"""Vectors in one byte an entry, whose integer products bound their inner products from above.

A processor multiplies four times as many bytes as floats at once. The bounds pass over nearly every
item, and the few that remain are scored exactly.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from graphcf.backends.cpu.dense import TILE, multiply
from graphcf.backends.cpu.jit import kernel, subroutine
from graphcf.backends.cpu.lanes import LANES, SHORT_LANES, WIDE, load, load_shorts_as_floats, store
from graphcf.backends.cpu.pool import Pool

_LARGEST_SUM = 2**15 - 1
# The instruction takes one side unsigned, and adds two products without room to spare.
_ITEM_OFFSET, _LARGEST_ITEM, _LARGEST_QUERY = 128, 127, 64
_ROUNDING = 1e-5  # room for float32's own errors, as a share of the largest possible score
_SAMPLE = 512


class Codes(NamedTuple):
    """query · item ≤ (integer product · terms[0] + terms[1]) · the item's step + terms[2]"""

    items: ndarray
    """Each int32 has two entries twice, which is how it is broadcast."""
    steps: ndarray
    queries: ndarray
    terms: ndarray
    """3 × queries."""
    starts: ndarray
    """What each query's sums start from, to cancel the items' offset."""


def encoded(pool: Pool, queries: ndarray, items: ndarray) -> Codes | None:
    """None if the vectors are too large or too small to bound in float32."""
    # Centred and balanced columns have the shortest vectors for their products, so the least error.
    some = items[:: 1 + len(items) // _SAMPLE].astype(np.float64)
    asked = queries[:: 1 + len(queries) // _SAMPLE].astype(np.float64)
    centre, spreads, sizes = some.mean(0), some.std(0), np.sqrt(np.square(asked).mean(0))
    if not (1e-8 < spreads.max() < 1e8 and 1e-8 < sizes.max() < 1e8):
        return None
    scale = np.sqrt((sizes + 1e-3 * sizes.max()) / (spreads + 1e-3 * spreads.max()))
    # By Cauchy-Schwarz, no sum of codes this long overflows.
    longest = math.sqrt(_LARGEST_SUM)
    length = longest - math.sqrt(items.shape[1]) / 2

    def encode(table: ndarray, *form: object) -> tuple[ndarray, ndarray]:
        words = np.empty((len(table), -(-table.shape[1] // 2)), np.int32)
        facts = np.empty((4, len(table)), np.float32)
        arguments = table, centre.astype("f4"), *form, length, words.view(np.uint8), facts
        pool.run(_encode, arguments, len(table), table.size)
        return words, facts

    item_words, (steps, item_errors, *_) = encode(
        items, scale.astype("f4"), _LARGEST_ITEM, _ITEM_OFFSET
    )
    words, (own_steps, errors, sums, means) = encode(
        queries, (1 / scale).astype("f4"), _LARGEST_QUERY, 0
    )
    slack = errors * longest + length * item_errors.max() + 1
    means += _ROUNDING * length * own_steps * np.linalg.norm(centre * scale)
    terms = np.stack([own_steps, own_steps * slack, means], dtype=np.float32)
    starts = (-_ITEM_OFFSET * sums.astype(np.int64)).astype(np.int16)
    is_sound = np.isfinite(terms).all() and np.isfinite(steps).all()
    return Codes(item_words, steps, words, terms, starts) if is_sound else None


@kernel
def _encode(
    table: ndarray, centre: ndarray, scale: ndarray, largest: int, offset: int, length: float,
    out: ndarray, facts: ndarray, start: int, stop: int,
) -> None:  # fmt: skip
    """`facts` gets each row's step, the length of its errors, its sum, and its product with the
    centre. The side with an offset is the one that is centred.
    """
    width = table.shape[1]
    vector = np.zeros(out.shape[1] // 2, np.float32)
    for row in range(start, stop):
        squares, most, mean = np.float32(0), np.float32(0), 0.0
        for at in range(width):
            vector[at] = (table[row, at] - centre[at] * np.float32(offset > 0)) * scale[at]
        for at in range(width):
            squares, most = squares + vector[at] * vector[at], max(most, abs(vector[at]))
            mean += np.float64(table[row, at]) * centre[at]
        step = np.float32(max(np.sqrt(squares) / length, most / largest, 1e-15))
        inverse, errors, total = np.float32(1) / step, np.float32(0), np.float32(0)
        for at in range(np.uint64(len(vector))):
            code = np.rint(vector[at] * inverse)
            errors, total = errors + (vector[at] * inverse - code) ** 2, total + code
            place = np.uint64(2) * at - (at & np.uint64(1))
            out[row, place] = out[row, place + np.uint64(2)] = np.int32(code) + offset
        facts[0, row], facts[1, row] = step, np.sqrt(errors)
        facts[2, row], facts[3, row] = total, mean


@subroutine
def open_panel(codes: Codes, first: int, count: int) -> tuple[ndarray, ...]:
    """WIDE queries side by side, and room for their sums."""
    panel = np.zeros((codes.queries.shape[1], WIDE), np.int16)
    terms, starts = np.zeros((3, WIDE), np.float32), np.zeros((1, WIDE), np.int16)
    for lane in range(count):
        starts[0, lane] = codes.starts[first + lane]
        for at in range(3):
            terms[at, lane] = codes.terms[at, first + lane]
        for at in range(len(panel)):
            panel[at, lane] = codes.queries[first + lane, at]
    return panel, terms, starts, np.empty((TILE, WIDE), np.int16)


@subroutine
def write_bounds(
    codes: Codes, opened: tuple[ndarray, ...], base: int, size: int, tile: ndarray
) -> None:
    """A row of `tile` for each of `size` items from `base`, and a column for each query."""
    (panel, terms, starts, sums), steps = opened, codes.steps
    for at in range(size):
        for lane in range(0, WIDE, SHORT_LANES):
            store(sums, at, lane, load(starts, 0, lane))
    multiply(codes.items[base : base + size], panel, sums, np.bool_(True))
    for lane in range(0, WIDE, LANES):
        step, slack, mean = load(terms, 0, lane), load(terms, 1, lane), load(terms, 2, lane)
        for at in range(size):
            product = load_shorts_as_floats(sums, at, lane) * step + slack
            store(tile, at, lane, product * steps[np.uint64(base + at)] + mean)
