"""Many strings in one array of bytes, so that millions need no Python objects."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view


@dataclass(frozen=True, eq=False)
class Texts:
    """String n is the UTF-8 bytes `text[starts[n]:ends[n]]`."""

    text: np.ndarray
    starts: np.ndarray
    ends: np.ndarray

    @classmethod
    def of(cls, strings: Sequence[str] | np.ndarray) -> Texts:
        joined = "".join(strings)
        measured = strings if joined.isascii() else map(str.encode, strings)
        offsets = np.zeros(len(strings) + 1, dtype=np.int64)
        np.cumsum(np.fromiter(map(len, measured), np.int64, len(strings)), out=offsets[1:])
        return cls.joined(np.frombuffer(joined.encode(), dtype=np.uint8), offsets)

    @classmethod
    def joined(cls, text: np.ndarray, offsets: np.ndarray) -> Texts:
        return cls(text, offsets[:-1], offsets[1:])

    def __len__(self) -> int:
        return len(self.starts)

    def widths(self) -> np.ndarray:
        return self.ends - self.starts

    def select(self, which: np.ndarray) -> Texts:
        return Texts(self.text, self.starts[which], self.ends[which])

    def decode(self) -> list[str]:
        view = self.text.data
        spans = zip(self.starts.tolist(), self.ends.tolist(), strict=True)
        return [str(view[start:end], "utf-8", "replace") for start, end in spans]

    def byte(self, position: int) -> np.ndarray:
        """Each string's byte at `position`, from the end if negative; 0 if it is too short."""
        if not len(self.text):
            return np.zeros(len(self), dtype=np.uint8)
        at = (self.starts if position >= 0 else self.ends) + position
        return self.text.take(at, mode="clip") * (self.widths() > max(position, ~position))

    def sorted_blocks(self) -> tuple[list[np.ndarray], np.ndarray]:
        """The distinct strings as one sorted array per width, and each string's overall rank."""
        widths = self.widths()
        by_width = np.argsort(widths, kind="stable")
        groups = np.split(by_width, np.flatnonzero(np.diff(widths[by_width])) + 1)
        ranks = np.empty(len(self), dtype=np.int32)
        blocks, first = [], 0
        for group in groups if len(self) else []:
            width = int(widths[group[0]])
            windows = sliding_window_view(self.text, width).view(f"S{width}")[:, 0]
            block = windows[self.starts[group]]
            order, is_new = _sort_block(block)
            ranks[group[order]] = is_new.cumsum(dtype=np.int32) + (first - 1)
            blocks.append(block.take(order[is_new]))
            first += len(blocks[-1])
        return blocks, ranks


def _sort_block(block: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The order that sorts strings of one width, and which of the sorted ones are no repeat."""
    rows = block.view(np.uint8).reshape(len(block), -1)
    shared = 0
    while shared < min(block.itemsize, 64) and (rows[:, shared] == rows[0, shared]).all():
        shared += 1
    # Integers sort ten times faster than strings, and the first 8 bytes that vary settle most.
    leading = np.zeros((len(block), 8), dtype=np.uint8)
    leading[:, : block.itemsize - shared] = rows[:, shared : shared + 8]
    keys = leading.view(">u8")[:, 0].astype(np.uint64)
    order = keys.argsort()
    keys = keys[order]
    is_new = np.concatenate([[True], keys[1:] != keys[:-1]])
    if block.itemsize > shared + 8:
        tied = np.flatnonzero(~is_new | np.append(~is_new[1:], False))
        order[tied] = order[tied][block[order[tied]].argsort(kind="stable")]
        later = np.flatnonzero(~is_new)
        is_new[later] = block[order[later]] != block[order[later - 1]]
    return order, is_new
