"""What training and ranking ask of a device."""

import functools
from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any, NamedTuple, ParamSpec, Protocol, TypeAlias, TypeVar, cast, runtime_checkable

import numpy as np

Array: TypeAlias = Any
"""An array of the backend: float32 for values, int32 for ids, int64 for offsets."""

Rows: TypeAlias = Array | None
"""Sorted, distinct row numbers, or None for every row."""


class Sparse(NamedTuple):
    """A CSR matrix. A column may occur more than once in a row."""

    indptr: Array
    indices: Array
    values: Array

    def with_values(self, values: Array) -> "Sparse":
        # PyTorch 2.11 compiles `_replace` into an empty tuple.
        return type(self)(self.indptr, self.indices, values)

    @property
    def row_sizes(self) -> Array:
        return self.indptr[1:] - self.indptr[:-1]


class SortedSparse(Sparse):
    """One whose columns rise within each row, as sparse libraries demand."""


class Tables(Protocol):
    """Tables are C-contiguous float32, and no primitive checks an index."""

    xp: ModuleType
    """The array namespace. Code outside a backend keeps to what NumPy and torch share."""

    fused: Mapping[str, Callable[..., Any]]
    """Kernels that stand in for `fusable` operations, by name."""

    def zeros(self, rows: int, width: int) -> Array:
        """A new table of zeros."""

    def clear(self, table: Array, rows: Rows = None) -> None:
        """table[rows] = 0."""


class RankingBackend(Tables, Protocol):
    """The primitives of ranking, on NumPy arrays."""

    def add_product(self, left: Array, right: Array, out: Array) -> None:
        """out += left @ right, all dense."""

    def add_spread(self, queries: Sparse, table: Sparse, out: Array) -> None:
        """out += (queries @ table).T, with a column for each query."""

    def top_k(
        self,
        queries: Array,
        items: Array,
        k: int,
        seen_indptr: Array,
        seen_indices: Array,
        rows: Array,
        eligible: Array | None = None,
    ) -> tuple[Array, Array]:
        """The k best unseen, eligible items for each of queries[rows], and their inner products.

        Ties go to the lower item. Short lists are padded with -1.
        """

    def top_in_columns(
        self,
        scores: Array,
        k: int,
        seen_indptr: Array,
        seen_indices: Array,
        rows: Array,
        eligible: Array | None = None,
    ) -> tuple[Array, Array]:
        """`top_k` for scores at hand: an items × len(rows) table, which it may spoil."""


class Device(Tables, Protocol):
    """The primitives of training, on the device's own arrays.

    A random draw is a pure function of a key, an id and a counter, so that it depends neither on
    the device nor on how the work is divided.
    """

    lists_rows: bool
    """Whether to find just the rows that a batch uses. A GPU would have to stop and count them."""

    @property
    def host(self) -> "Backend":
        """For what comes before and after the steps."""

    def free_memory(self) -> int | None:
        """Bytes, or None if it is the host's memory that it uses."""

    def array(self, host: np.ndarray) -> Array:
        """The array on this device, copied only if need be."""

    def to_numpy(self, array: Array) -> np.ndarray:
        """The array on the host, copied only if need be."""

    def empty(self, rows: int, width: int) -> Array:
        """A new table that holds anything."""

    def repeat(self, values: Array, count: int) -> Array:
        """Each value, that many times."""

    def per_entry(self, values: Array, matrix: Sparse) -> Array:
        """values[r] for each entry of row r."""

    def bincount(self, ids: Array, weights: Array, size: int) -> Array:
        """The sum of the weights of each id below `size`."""

    def product(
        self,
        matrix: Sparse,
        table: Array,
        out: Array,
        *,
        rows: Rows = None,
        add: Array | None = None,
        add_weights: Array | None = None,
        scale: float = 1.0,
        half: bool = False,
    ) -> None:
        """out[rows] = scale · (matrix @ table + add_weights[:, None] · add)[rows].

        `add` may be `out`. With `half` it may round `table` to bfloat16, where that is faster.
        """

    def product_of_few(self, matrix: Sparse, table: Array, rows: Array, out: Array) -> None:
        """out = matrix[:, rows] @ table[rows]."""

    def add_transposed(self, matrix: Sparse, table: Array, out: Array, rows: Rows = None) -> None:
        """out += matrix[rows].T @ table[rows]."""

    def pair_dots(self, pairs: Sparse, left: Array, right: Array) -> Array:
        """left[r] · right[c] for each stored entry (r, c) of `pairs`."""

    def take_rows(self, matrix: Sparse, rows: Array, entries: int | None = None) -> Sparse:
        """matrix[rows], where rows may repeat. Told their `entries`, a GPU need not stop."""

    def uniform(self, key: int, ids: Array, count: int) -> Array:
        """`count` draws from [0, 1) for each id."""

    def sample_entries(self, key: int, ids: Array, matrix: Sparse, count: int) -> Sparse:
        """`count` entries of each row, with replacement. `ids` seeds the rows; none is empty."""

    def sample_absent(
        self, key: int, ids: Array, matrix: Sparse, rows: Array, columns: int, count: int
    ) -> Array:
        """For each of `rows`, `count` columns that the row lacks, with replacement.

        The matrix has sorted, distinct columns. A row that lacks none gets column 0.
        """


@runtime_checkable
class Accelerator(Protocol):
    """What a device that runs apart from the host has besides."""

    padded_share: float
    """A batch with fewer ids than this share of a table gains from a list of that many rows."""

    def replayer(self, steps: int) -> Callable[..., Array]:
        """A faster way to call `step(key, *inputs)` about that many times, given all of those.

        Each input is a named tuple of numbers and host arrays. Their shapes may not change, and
        the step may do nothing with them, or with the key, that needs their values on the host.
        """


class Backend(Device, RankingBackend, Protocol):
    """All the primitives, on NumPy arrays."""

    @property
    def threads(self) -> int:
        """How many cores' worth of work it does at once."""

    def top_of_sums(
        self, left: Sparse, right: Sparse, scale: Array, k: int, diagonal: int | None
    ) -> tuple[Array, Array]:
        """Columns and values of the k largest G[r, c] · scale[c] in each row, padded with -1.

        G = left @ right, whose values are positive, is never held whole. G[r, diagonal + r] is
        left out. Ties go to the lower column if k is below 49, and else to the one met first.
        """

    def largest_in_columns(self, table: Array, k: int) -> tuple[Array, Array]:
        """Each column's k non-zero entries of largest magnitude: rising rows, and their values.

        Ties go to the lower row. Short lists are padded with -1.
        """


Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def fusable(plain: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Let a backend, the first argument, run its own kernel of the same name instead."""

    @functools.wraps(plain)
    def dispatch(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        backend = cast(Tables, args[0])
        return backend.fused.get(plain.__name__, plain)(*args, **kwargs)

    return dispatch
