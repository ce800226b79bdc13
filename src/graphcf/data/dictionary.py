"""Numbering the distinct strings of a column as its batches stream past.

This is where reading spends its time. A GROUP BY and a join in DuckDB take five times as long and
hold the whole column, so batches go through a hash table of our own.
"""

from __future__ import annotations

import secrets
from collections.abc import Callable
from typing import Any

import numba
import numpy as np

from graphcf.data.texts import Texts

# A slot is three words: the string's first 16 bytes (for a longer one, its hash and where it is
# stored), then its width and its number plus one. A short string is thus found in one cache line.
_SLOT = 3
_INLINE = 16
_AHEAD = 256
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


class Dictionary:
    """Gives each distinct string the next number. Equal numbers mean equal bytes."""

    def __init__(self) -> None:
        self._slots = np.zeros((1 << 10, _SLOT), dtype=np.uint64)
        self._text = np.zeros(1 << 10, dtype=np.uint8)
        self._offsets = np.zeros(1 << 10, dtype=np.int64)
        self._size = 0
        # No file can be built to collide. Numbers do not depend on the seed.
        self._seed = np.uint64(secrets.randbits(64))

    def __len__(self) -> int:
        return self._size

    def texts(self) -> Texts:
        offsets = self._offsets[: self._size + 1]
        return Texts.joined(self._text[: offsets[-1]], offsets)

    def add(self, text: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        """The int32 number of each string `text[offsets[n]:offsets[n + 1]]`; -1 if it is empty."""
        most = self._size + len(offsets)
        self._offsets = _with_room(self._offsets, most)
        self._text = _with_room(self._text, self._offsets[self._size] + len(text) + 8)
        if 3 * most > 2 * len(self._slots):
            larger = np.zeros((1 << (2 * most).bit_length(), _SLOT), dtype=np.uint64)
            _move_slots(self._slots, larger, self._seed)
            self._slots = larger
        padded = np.concatenate([text, np.zeros(_INLINE, dtype=np.uint8)])
        numbers = np.empty(len(offsets) - 1, dtype=np.int32)
        self._size, _ = _insert(
            (padded, _words(padded), offsets.astype(np.int64)),
            (self._text, _words(self._text), self._offsets),
            self._slots,
            self._size,
            self._seed,
            numbers,
        )
        return numbers


def _with_room(array: np.ndarray, size: int) -> np.ndarray:
    if size <= len(array):
        return array
    larger = np.zeros(2 * size, dtype=array.dtype)
    larger[: len(array)] = array
    return larger


def _words(text: np.ndarray) -> np.ndarray:
    """A view whose element n is the 8 bytes that start at byte n."""
    return np.ndarray((len(text) - 7,), dtype="<u8", buffer=text.data, strides=(1,))


def _compiled(function: Callable[..., Any]) -> Any:
    try:
        return numba.njit(function, nogil=True, cache=True)
    except RuntimeError:  # no writable cache folder
        return numba.njit(function, nogil=True)


@numba.njit(inline="always")
def _mix(state: Any, word: Any) -> Any:
    state = (state ^ word) * _MULTIPLIER
    return state ^ (state >> np.uint64(32))


@numba.njit(inline="always")
def _home(first: Any, second: Any, width: Any, seed: Any) -> Any:
    hashed = _mix(_mix(seed, first), second if width <= _INLINE else np.uint64(0))
    return _mix(hashed, np.uint64(width))


@numba.njit(inline="always")
def _word(words: Any, start: Any, width: Any) -> Any:
    """The 8 bytes at `start`, with those past `width` cleared."""
    half = np.uint64(4 * min(max(width, 0), 8))
    return words[np.uint64(start)] & ((np.uint64(1) << half << half) - np.uint64(1))


@_compiled
def _move_slots(old: np.ndarray, new: np.ndarray, seed: np.uint64) -> None:
    mask = np.uint64(len(new) - 1)
    for slot in range(len(old)):
        if old[slot, 2]:
            at = _home(old[slot, 0], old[slot, 1], old[slot, 2] >> np.uint64(32), seed) & mask
            while new[at, 2]:
                at = (at + np.uint64(1)) & mask
            for word in range(_SLOT):
                new[at, word] = old[slot, word]


@_compiled
def _insert(
    batch: Any, stored: Any, slots: np.ndarray, size: int, seed: np.uint64, numbers: np.ndarray
) -> tuple[int, np.uint64]:
    text, words, offsets = batch
    stored_text, stored_words, stored_offsets = stored
    mask = np.uint64(len(slots) - 1)
    keys = np.empty((_AHEAD, 3), dtype=np.uint64)
    touched = np.uint64(0)
    for base in range(0, len(numbers), _AHEAD):
        count = min(_AHEAD, len(numbers) - base)
        for row in range(count):
            start, width = offsets[base + row], offsets[base + row + 1] - offsets[base + row]
            first, second = _word(words, start, width), _word(words, start + 8, width - 8)
            if width > _INLINE:
                first = _mix(seed, first)
                for at in range(8, width, 8):
                    first = _mix(first, _word(words, start + at, width - at))
            keys[row, 0], keys[row, 1] = first, second
            keys[row, 2] = _home(first, second, width, seed) & mask
        # These loads do not wait for each other, so their cache misses overlap. The sum is
        # returned only to keep the compiler from dropping them.
        for row in range(count):
            touched += slots[keys[row, 2], 0] + slots[(keys[row, 2] + np.uint64(1)) & mask, 2]
        for row in range(count):
            start, width = offsets[base + row], offsets[base + row + 1] - offsets[base + row]
            first, second, slot = keys[row, 0], keys[row, 1], keys[row, 2]
            while width and slots[slot, 2]:
                if slots[slot, 0] == first and slots[slot, 2] >> np.uint64(32) == width:
                    same = slots[slot, 1] == second
                    if width > _INLINE:
                        other = np.int64(slots[slot, 1])
                        same = words[start + width - 8] == stored_words[other + width - 8]
                        for at in range(0, width - 8, 8):
                            same &= words[start + at] == stored_words[other + at]
                    if same:
                        break
                slot = (slot + np.uint64(1)) & mask
            if width and not slots[slot, 2]:
                end = stored_offsets[size]
                for at in range(width):
                    stored_text[end + at] = text[start + at]
                size += 1
                stored_offsets[size] = end + width
                slots[slot, 0] = first
                slots[slot, 1] = second if width <= _INLINE else np.uint64(end)
                slots[slot, 2] = np.uint64(width << 32 | size)
            numbers[base + row] = (
                np.int64(slots[slot, 2] & np.uint64(0xFFFFFFFF)) - 1 if width else -1
            )
    return size, touched
