"""Operations on chosen rows of a table, in the array operations that every backend has."""

from typing import Any

from graphcf.backends.protocol import Array, Device, RankingBackend, Rows, Sparse, fusable

SMALLEST_NORM = 1e-12
SMALLEST_SPREAD = 1e-12  # scores below it only break ties
_BLOCK_SCORES = 1 << 21  # a block of scores should stay in the cache
_BLOCK_STEP = 64
VALUES_AT_ONCE = 1 << 24


def block_width(height: int) -> int:
    """How many columns of that height to work on at once."""
    return max(1, min(_BLOCK_SCORES // height, 512) // _BLOCK_STEP) * _BLOCK_STEP


def row_blocks(backend: Device, rows: int, width: int) -> list[slice]:
    """Slices of `rows` for which a temporary array of that width takes little memory."""
    step = max(1, getattr(backend, "values_at_once", VALUES_AT_ONCE) // max(1, width))
    return [slice(start, start + step) for start in range(0, max(1, rows), step)]


def at(rows: Rows) -> Array:
    """`rows` as an index."""
    return slice(None) if rows is None else rows


def padded_rows(backend: Device, used: Array, count: int) -> Array:
    """The rows that are `used`, and the first of the others: `count` in all, with no counting."""
    xp, passed = backend.xp, used.cumsum(0)
    passed = passed + xp.minimum(xp.arange(1, len(used) + 1) - passed, count - passed[-1])
    return xp.asarray(xp.searchsorted(passed, xp.arange(1, count + 1)), dtype=xp.int32)


def regular(backend: Device, indices: Array, values: Array) -> Sparse:
    """The matrix whose row r has values[r] in the columns indices[r]."""
    rows, count = indices.shape
    return Sparse(backend.xp.arange(rows + 1) * count, indices.reshape(-1), values.reshape(-1))


def selection(backend: Device, ids: Array, weights: Array | None = None) -> Sparse:
    """The matrix that picks the rows `ids` from a table, and scales them."""
    if weights is None:
        weights = backend.xp.ones_like(ids, dtype=backend.xp.float32)
    return regular(backend, ids[:, None], weights)


def multiplied(backend: Device, matrix: Sparse, table: Array) -> Array:
    """matrix @ table, as a new table."""
    out = backend.empty(len(matrix.indptr) - 1, table.shape[1])
    backend.product(matrix, table, out)
    return out


@fusable
def rescaled(
    backend: Device,
    matrix: Sparse,
    row_scale: Array,
    column_scale: Array | None = None,
    row_offset: Array | None = None,
) -> Sparse:
    """Each entry (r, c) times row_offset[r] + row_scale[r] · column_scale[c]."""
    factor = backend.per_entry(row_scale, matrix)
    if column_scale is not None:
        factor = factor * column_scale[matrix.indices]
    if row_offset is not None:
        factor = factor + backend.per_entry(row_offset, matrix)
    return matrix.with_values(matrix.values * factor)


@fusable
def add_rows(
    backend: Device,
    out: Array,
    source: Array,
    rows: Rows,
    weights: Array | None = None,
    scale: float = 1.0,
) -> None:
    """out[rows] += scale · (weights[:, None] · source)[rows]."""
    factor = scale if weights is None else scale * weights[at(rows)][:, None]
    out[at(rows)] += factor * source[at(rows)]


@fusable
def inverse_norms(backend: Device, table: Array, rows: Rows) -> Array:
    """1 / ‖table[r]‖ for r in `rows`, and 0 for the other rows."""
    xp, chosen = backend.xp, table[at(rows)]
    out = xp.zeros_like(table[:, 0])
    out[at(rows)] = 1 / xp.clip(xp.sqrt((chosen * chosen).sum(1)), SMALLEST_NORM, None)
    return out


@fusable
def remove_radial(
    backend: Device, gradient: Array, table: Array, inverse: Array, rows: Rows
) -> None:
    """Take from each gradient its part along the row itself, which a cosine cannot feel."""
    unit = table[at(rows)] * inverse[at(rows)][:, None]
    gradient[at(rows)] -= (gradient[at(rows)] * unit).sum(1)[:, None] * unit


@fusable
def even_columns(backend: RankingBackend, scores: Array, weight: float) -> None:
    """Each entry x becomes ±weight · √(|x| / the root mean square of its column)."""
    xp = backend.xp
    spread = xp.sqrt(xp.einsum("ij,ij->j", scores, scores) / len(scores))
    xp.copysign(xp.sqrt(xp.abs(scores)), scores, out=scores)
    scores *= weight / xp.sqrt(xp.clip(spread, SMALLEST_SPREAD, None))


@fusable
def top_with_product(
    backend: RankingBackend, items: Array, queries: Array, scores: Array, k: int, *barred: Any
) -> tuple[Array, Array]:
    """`top_in_columns` of scores + items @ queries.T, with its other arguments as `barred`."""
    backend.add_product(items, queries.T, scores)
    return backend.top_in_columns(scores, k, *barred)
