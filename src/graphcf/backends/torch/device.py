"""The primitives of `Device`, which documents them, on torch tensors.

None of them waits for the device, unless it is not told `entries`, or is given `rows` where Triton
is absent.
"""

import warnings
from collections.abc import Callable, Iterator, Mapping
from functools import cache, partial
from types import ModuleType
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.weak import WeakTensorKeyDictionary

from graphcf.backends.protocol import SortedSparse, Sparse
from graphcf.backends.rows import VALUES_AT_ONCE, at, regular, row_blocks
from graphcf.backends.torch import draws
from graphcf.backends.torch.host import TorchHost
from graphcf.backends.torch.replay import Replay
from graphcf.core.errors import ConfigError

STEPS_TO_COMPILE = 100_000  # compiling takes up to a minute, and saves up to 2 ms a step
_VALUES_IN_CACHE = 1 << 18
_TEMPORARY_BYTES = 32  # for each value of a block, while a loss works on it


class _Namespace(ModuleType):
    """torch, with new tensors on one device."""

    def __init__(self, device: torch.device) -> None:
        super().__init__("torch")
        for name in "arange", "asarray", "zeros":
            setattr(self, name, partial(getattr(torch, name), device=device))

    def __getattr__(self, name: str) -> Any:
        return getattr(torch, name)


class TorchDevice:
    lists_rows = False

    def __init__(self, name: str, threads: int | None = None) -> None:
        self.place = _present(name)
        self.host = TorchHost(self.place, threads)
        self.xp: ModuleType = _Namespace(self.place)
        self.fused: Mapping[str, Callable[..., Any]] = {}
        # A GPU needs large blocks to be kept busy.
        self.values_at_once = VALUES_AT_ONCE if self.place.type == "cuda" else _VALUES_IN_CACHE
        self._kernels = _triton_kernels() if self.place.type == "cuda" else None
        self.padded_share = 0.125 if self._kernels else 0.0
        self._gaps = WeakTensorKeyDictionary()
        # torch warns once that CSR is in beta and unchecked, which a user can do nothing about.
        with warnings.catch_warnings(action="ignore"):
            torch.sparse_csr_tensor([0, 1], [0], [1.0], device="cpu")

    def free_memory(self) -> int | None:
        if self.place.type != "cuda":
            return None
        cached = torch.cuda.memory_reserved(self.place) - torch.cuda.memory_allocated(self.place)
        free = torch.cuda.mem_get_info(self.place)[0] + cached
        return max(0, free - _TEMPORARY_BYTES * self.values_at_once)

    def array(self, host: np.ndarray | Tensor) -> Tensor:
        return host if isinstance(host, Tensor) else self.host.send(host)

    def to_numpy(self, array: Tensor) -> np.ndarray:
        return array.cpu().numpy()

    def zeros(self, rows: int, width: int) -> Tensor:
        return torch.zeros(rows, width, dtype=torch.float32, device=self.place)

    def empty(self, rows: int, width: int) -> Tensor:
        return torch.empty(rows, width, dtype=torch.float32, device=self.place)

    def clear(self, table: Tensor, rows: Tensor | None = None) -> None:
        table.zero_() if rows is None else table.index_fill_(0, rows.long(), 0)

    def replayer(self, steps: int) -> Replay:
        return Replay(self, self.place, bool(self._kernels) and steps >= STEPS_TO_COMPILE)

    def repeat(self, values: Tensor, count: int) -> Tensor:
        return values[:, None].expand(-1, count).reshape(-1)

    def per_entry(self, values: Tensor, matrix: Sparse) -> Tensor:
        return values.repeat_interleave(matrix.row_sizes, output_size=len(matrix.indices))

    def bincount(self, ids: Tensor, weights: Tensor, size: int) -> Tensor:
        return self.xp.zeros(size, dtype=torch.float64).index_add_(0, ids, weights.double()).float()

    def product(
        self,
        matrix: Sparse,
        table: Tensor,
        out: Tensor,
        *,
        rows: Tensor | None = None,
        add: Tensor | None = None,
        add_weights: Tensor | None = None,
        scale: float = 1.0,
        half: bool = False,
    ) -> None:
        if self._kernels:
            return self._kernels.product(matrix, table, out, rows, add, add_weights, scale)
        sums = _multiplied(matrix if rows is None else self.take_rows(matrix, rows), table)
        if add is not None:
            sums += (add if add_weights is None else add_weights[:, None] * add)[at(rows)]
        out[at(rows)] = sums if scale == 1 else sums.mul_(scale)

    def product_of_few(self, matrix: Sparse, table: Tensor, rows: Tensor, out: Tensor) -> None:
        few = torch.zeros_like(table)
        few[rows] = table[rows]
        self.product(matrix, few, out)

    def add_transposed(
        self, matrix: Sparse, table: Tensor, out: Tensor, rows: Tensor | None = None
    ) -> None:
        if self._kernels:
            return self._kernels.add_transposed(matrix, table, out, rows)
        if rows is not None:
            matrix, table = self.take_rows(matrix, rows), table[rows]
        for some, sources in self._entries(matrix, table.shape[1]):
            out.index_add_(0, matrix.indices[some], matrix.values[some, None] * table[sources])

    def pair_dots(self, pairs: Sparse, left: Tensor, right: Tensor) -> Tensor:
        out = torch.empty_like(pairs.indices, dtype=torch.float32)
        if self._kernels:
            self._kernels.pair_dots(pairs, left, right, out)
            return out
        for some, rows in self._entries(pairs, left.shape[1]):
            out[some] = torch.linalg.vecdot(left[rows], right[pairs.indices[some]])
        return out

    def take_rows(self, matrix: Sparse, rows: Tensor, entries: int | None = None) -> Sparse:
        starts = matrix.indptr[rows]
        sizes = matrix.indptr[1:][rows] - starts
        indptr = torch.nn.functional.pad(sizes.cumsum(0), (1, 0))
        shifts = (starts - indptr[:-1]).repeat_interleave(sizes, output_size=entries)
        chosen = shifts + self.xp.arange(len(shifts))
        return Sparse(indptr, matrix.indices[chosen], matrix.values[chosen])

    def uniform(self, key: int, ids: Tensor, count: int) -> Tensor:
        return draws.uniform(key, ids, count)

    def sample_entries(self, key: int, ids: Tensor, matrix: Sparse, count: int) -> Sparse:
        chosen = matrix.indptr[:-1, None] + draws.below(key, ids, count, matrix.row_sizes)
        return regular(self, matrix.indices[chosen], matrix.values[chosen])

    def sample_absent(
        self, key: int, ids: Tensor, matrix: Sparse, rows: Tensor, columns: int, count: int
    ) -> Tensor:
        """Draw a rank among the absent columns, and add the present ones that come before it."""
        starts = matrix.indptr[rows]
        absent = columns - (matrix.indptr[1:][rows] - starts)
        ranks = draws.below(key, ids, count, absent)
        if not len(matrix.indices):
            return ranks.int()
        wanted = rows.long()[:, None] * columns + ranks
        passed = torch.searchsorted(self._absent_before(matrix, columns), wanted, right=True)
        return ((ranks + passed - starts[:, None]) * (absent > 0)[:, None]).int()

    def _absent_before(self, matrix: Sparse, columns: int) -> Tensor:
        """For each entry, row · columns + the row's absent columns before it. It never falls."""
        if matrix.indices not in self._gaps:
            bases = self.xp.arange(len(matrix.indptr) - 1) * columns + matrix.indptr[:-1]
            places = self.xp.arange(len(matrix.indices))
            self._gaps[matrix.indices] = self.per_entry(bases, matrix) + matrix.indices - places
        return self._gaps[matrix.indices]

    def _entries(self, matrix: Sparse, width: int) -> Iterator[tuple[slice, Tensor]]:
        """Runs of entries whose gathered vectors take little memory, with the row of each."""
        rows = self.per_entry(self.xp.arange(len(matrix.indptr) - 1), matrix)
        return ((some, rows[some]) for some in row_blocks(self, len(rows), width))


def _multiplied(matrix: Sparse, table: Tensor) -> Tensor:
    indptr, indices, values = matrix
    # Offsets and columns must be of one type, and the offsets are the fewer.
    indptr, indices = (indptr.int(), indices) if len(indices) < 2**31 else (indptr, indices.long())
    if isinstance(matrix, SortedSparse):
        shape = len(indptr) - 1, len(table)
        csr = torch.sparse_csr_tensor(
            indptr, indices, values, shape, device=table.device, check_invariants=False
        )
        return csr @ table
    # The same product over CSR arrays, in which a column may repeat.
    return torch.nn.functional.embedding_bag(
        indices, table, indptr, mode="sum", per_sample_weights=values, include_last_offset=True
    )


def _present(name: str) -> torch.device:
    if name == "cpu":
        return torch.device(name)
    index, found = int(name.partition(":")[2] or 0), torch.cuda.device_count()
    if not torch.cuda.is_available() or index >= found:
        why = f"PyTorch finds {found or 'no'} GPU{'s' * (found > 1)}"
        if not torch.backends.cuda.is_built():
            why = f"this PyTorch ({torch.__version__}) is built without CUDA"
        raise ConfigError(f"The device {name} is absent: {why}. Use --device cpu.")
    return torch.device("cuda", index if ":" in name else torch.cuda.current_device())


@cache
def _triton_kernels() -> Any:
    """The module of Triton kernels, or None without Triton or the C compiler that it needs."""
    try:
        import triton

        triton.runtime.driver.active.get_current_target()
    except Exception:  # its build can fail in many ways
        return None
    from graphcf.backends.torch import kernels

    return kernels
