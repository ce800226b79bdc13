"""Numbering the distinct strings of a column as its batches stream past.

This is where reading spends its time. A GROUP BY and a join in DuckDB take five times as long and
hold the whole column, so batches go through a hash table of our own.
"""

from __future__ import annotations

import secrets
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from graphcf.core.compiling import compiled
from graphcf.core.errors import DataError
from graphcf.data.texts import Texts

MAX_IDS = 2**31 - 1  # indices are int32

# A slot is three words: the string's first 16 bytes (for a longer one, its hash and where it is
# stored), then its width and its number plus one. A short string is thus found in one cache line.
_SLOT = 3
_INLINE = 16
_AHEAD = 64
_U = np.uint64
_MULTIPLIER = _U(0x9E3779B97F4A7C15)


class Dictionary:
    """Gives each distinct string the next number. Equal numbers mean equal bytes."""

    def __init__(self) -> None:
        self._slots = np.zeros((1 << 10, _SLOT), dtype=np.uint64)
        self._text = np.zeros(1 << 10, dtype=np.uint8)
        self._offsets = np.zeros(1 << 10, dtype=np.int64)
        self._size = 0
        # No file can be built to collide. Numbers do not depend on the seed.
        self._seed = _U(secrets.randbits(64))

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
            larger = np.zeros((1 << (3 * most // 2).bit_length(), _SLOT), dtype=np.uint64)
            _move_slots(self._slots, larger, self._seed)
            self._slots = larger
        padded = np.concatenate([text, np.zeros(_INLINE, dtype=np.uint8)])
        numbers = np.empty(len(offsets) - 1, dtype=np.int32)
        self._size = _insert(
            (padded, _words(padded), offsets),
            (self._text, _words(self._text), self._offsets),
            self._slots,
            self._size,
            self._seed,
            numbers,
        )
        if self._size > MAX_IDS:
            raise DataError(
                f"A column has over {MAX_IDS:,} distinct values, the most that graphcf can number. "
                "Read a part of the log."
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


@numba.njit(inline="always")
def _mix(state: Any, word: Any) -> Any:
    state = (state ^ word) * _MULTIPLIER
    return state ^ (state >> _U(32))


@numba.njit(inline="always")
def _home(first: Any, second: Any, width: Any, seed: Any) -> Any:
    hashed = _mix(_mix(seed, first), second if width <= _INLINE else _U(0))
    return _mix(hashed, _U(width))


@numba.njit(inline="always")
def _word(words: Any, start: Any, width: Any) -> Any:
    """The 8 bytes at `start`, with those past `width` cleared."""
    half = _U(4 * min(max(width, 0), 8))
    return words[_U(start)] & ((_U(1) << half << half) - _U(1))


@compiled
def _move_slots(old: np.ndarray, new: np.ndarray, seed: np.uint64) -> None:
    mask = _U(len(new) - 1)
    for slot in range(len(old)):
        if old[slot, 2]:
            at = _home(old[slot, 0], old[slot, 1], old[slot, 2] >> _U(32), seed) & mask
            while new[at, 2]:
                at = (at + _U(1)) & mask
            for word in range(_SLOT):
                new[at, word] = old[slot, word]


@intrinsic
def _prefetch(_: Any, address: Any) -> Any:
    """Start loading the cache line at `address`, without waiting for it."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        flags = [ir.IntType(32)(flag) for flag in (0, 3, 1)]  # to read, to keep, as data
        pointer = builder.inttoptr(arguments[0], cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [value.type for value in (pointer, *flags)])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [pointer, *flags])
        return context.get_dummy_value()

    return numba.void(numba.uint64), generate


@compiled
def _insert(
    batch: Any, stored: Any, slots: np.ndarray, size: int, seed: np.uint64, numbers: np.ndarray
) -> int:
    # Indices are unsigned throughout, which spares Numba's check for negative ones.
    text, words, offsets = batch
    stored_text, stored_words, stored_offsets = stored
    mask, table = _U(len(slots) - 1), slots.ctypes.data
    keys = np.empty((_AHEAD, 3), dtype=np.uint64)
    for base in range(0, len(numbers), _AHEAD):
        count = min(_AHEAD, len(numbers) - base)
        # Hash a few rows first and ask for their slots, so that the cache misses overlap.
        for row in range(count):
            start = offsets[_U(base + row)]
            width = offsets[_U(base + row + 1)] - start
            first, second = _word(words, start, width), _word(words, start + 8, width - 8)
            if width > _INLINE:
                first = _mix(seed, first)
                for at in range(8, width, 8):
                    first = _mix(first, _word(words, start + at, width - at))
            slot = _home(first, second, width, seed) & mask
            keys[_U(row), 0], keys[_U(row), 1], keys[_U(row), 2] = first, second, slot
            _prefetch(table + slot * _U(8 * _SLOT))
            _prefetch(table + slot * _U(8 * _SLOT) + _U(64))
        if offsets[base + count] - offsets[base] > _INLINE * count:  # long ids lie elsewhere
            for row in range(count):
                _prefetch(stored_text.ctypes.data + slots[keys[_U(row), 2], 1])
        for row in range(count):
            start = offsets[_U(base + row)]
            width = offsets[_U(base + row + 1)] - start
            first, second, slot = keys[_U(row), 0], keys[_U(row), 1], keys[_U(row), 2]
            if not width:
                numbers[_U(base + row)] = -1
                continue
            entry = slots[slot, 2]
            while entry:
                if slots[slot, 0] == first and entry >> _U(32) == _U(width):
                    same = slots[slot, 1] == second
                    if width > _INLINE:
                        other = np.int64(slots[slot, 1])
                        same = words[_U(start + width - 8)] == stored_words[_U(other + width - 8)]
                        for at in range(0, width - 8, 8):
                            same &= words[_U(start + at)] == stored_words[_U(other + at)]
                    if same:
                        break
                slot = (slot + _U(1)) & mask
                entry = slots[slot, 2]
            if not entry:
                end = stored_offsets[size]
                for at in range(width):
                    stored_text[_U(end + at)] = text[_U(start + at)]
                size += 1
                stored_offsets[size] = end + width
                entry = _U(width << 32 | size)
                slots[slot, 0], slots[slot, 2] = first, entry
                slots[slot, 1] = second if width <= _INLINE else _U(end)
            numbers[_U(base + row)] = np.int64(entry & _U(0xFFFFFFFF)) - 1
    return size
