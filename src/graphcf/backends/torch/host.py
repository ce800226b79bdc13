"""The host beside a torch device: the CPU's kernels, but for the top-k of inner products."""

import numpy as np
import torch
from numpy import ndarray

from graphcf.backends.cpu.backend import CpuBackend
from graphcf.data.pairs import entries_of

_SCORES_AT_ONCE = 1 << 26


class TorchHost(CpuBackend):
    def __init__(self, device: torch.device, threads: int | None) -> None:
        super().__init__(threads)
        self._device = device
        self._sent: tuple[ndarray, torch.Tensor] | None = None

    def send(self, array: ndarray) -> torch.Tensor:
        """To the device, without waiting for it."""
        return torch.from_numpy(self.array(array)).to(self._device, non_blocking=True)

    def top_k(
        self,
        queries: ndarray,
        items: ndarray,
        k: int,
        seen_indptr: ndarray,
        seen_indices: ndarray,
        rows: ndarray,
        eligible: ndarray | None = None,
    ) -> tuple[ndarray, ndarray]:
        top, best = np.full((len(rows), k), -1, np.int32), np.full((len(rows), k), -np.inf, "f4")
        table, step, depth = (
            self._items(items),
            1 + _SCORES_AT_ONCE // len(items),
            min(k, len(items)),
        )
        if torch.backends.cuda.matmul.fp32_precision == "tf32":
            table = table.double()  # the process has asked for three digits, which reorders lists
        barred = None if eligible is None else self.send(~eligible)
        for start in range(0, len(rows), step):
            some = slice(start, start + step)
            scores = (self.send(queries[rows[some]]).to(table.dtype) @ table.T).float()
            offsets, entries = entries_of(seen_indptr, rows[some])
            users = np.arange(len(scores)).repeat(np.diff(offsets))
            scores[self.send(users), self.send(seen_indices[entries])] = -torch.inf
            if barred is not None:
                scores.masked_fill_(barred, -torch.inf)
            places = _best_columns(scores, depth)
            top[some, :depth] = places.cpu().numpy()
            best[some, :depth] = scores.gather(1, places).cpu().numpy()
        top[best == -np.inf] = -1
        return top, best

    def _items(self, items: ndarray) -> torch.Tensor:
        """A loaded model's table is sent once. One in training changes in place."""
        if self._sent and self._sent[0] is items:
            return self._sent[1]
        table = self.send(items)
        self._sent = None if items.flags.writeable else (items, table)
        return table


def _best_columns(scores: torch.Tensor, k: int) -> torch.Tensor:
    """`topk` breaks ties at will, so the rows in which it met one are ranked again."""
    values, places = scores.topk(min(k + 1, scores.shape[1]))
    tied = (values[:, 1:] == values[:, :-1]).any(1).nonzero()[:, 0]
    places[tied, :k] = _ordering(scores[tied]).topk(k).indices
    return places[:, :k]


def _ordering(scores: torch.Tensor) -> torch.Tensor:
    """Distinct integers in the order of the scores, and then of the columns."""
    bits = scores.view(torch.int32)
    ordered = torch.where(bits < 0, -(bits & 0x7FFFFFFF), bits).long()
    return ordered * 2**32 - torch.arange(scores.shape[1], device=scores.device)
