"""The translation between the user's own ids and dense indices."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import groupby
from typing import Any

import numpy as np

from graphcf.core.errors import DataError
from graphcf.data.texts import Texts

# Whole numbers that print back as they were written.
PLAIN_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,38}")
_DIGITS = re.compile(r"[0-9]+")
_UUID = re.compile(r"(?i)[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_MOST_HELD = 1 << 17  # ids, as Python objects
_CALL_COST = 32  # what a call to `decode` takes, counted in ids


class IdMap:
    """Distinct ids in a fixed order, held in arrays that need no loading.

    Whole numbers are in numeric order. Text is ordered by length and then by bytes, which is also
    numeric order for digits, and lets the ids of each length be searched in place.
    """

    _decoded = 0
    _is_busy = False
    """The map is small, and has by now decoded enough that holding every id as an object pays."""

    @staticmethod
    def factorize(
        ids: Sequence[str] | Texts | np.ndarray, *, integers: bool | None = None
    ) -> tuple[IdMap, np.ndarray]:
        """The map of the distinct `ids`, text or an integer array, and the int32 index of each.

        `integers` says whether they decode as integers; by default only an integer array's do.
        """
        if isinstance(ids, np.ndarray) and ids.dtype.kind in "iu":
            numbers, indices = _factorize_integers(ids)
            return _NumberIds(numbers.astype(np.int64), as_text=integers is False), indices
        texts = ids if isinstance(ids, Texts) else Texts.of(ids)
        if not texts.widths().all():
            raise DataError("An id is empty. Ids need at least one character; leave that row out.")
        blocks, indices = texts.sorted_blocks()
        if all(map(_plain_digits, blocks)):
            numbers = np.concatenate([np.empty(0, np.int64), *map(_numbers_of, blocks)])
            return _NumberIds(numbers, as_text=not integers), indices
        return _from_blocks(blocks, as_text=not integers), indices

    @staticmethod
    def from_arrays(arrays: Mapping[str, np.ndarray]) -> IdMap:
        """The inverse of `to_arrays`. Raises DataError for arrays that it cannot have written."""
        if set(arrays) in ({"integers"}, {"digits"}):
            ((name, numbers),) = arrays.items()
            _require(numbers.dtype == np.int64 and numbers.ndim == 1, "are not 64-bit integers")
            _require(bool((numbers[1:] > numbers[:-1]).all()), "are out of order")
            return _NumberIds(np.asarray(numbers), as_text=name == "digits")
        name = "text" if "text" in arrays else "integer_text"
        _require(set(arrays) == {name, "widths", "counts"}, f"have parts {sorted(arrays)}")
        text, widths, counts = arrays[name], arrays["widths"], arrays["counts"]
        _require(
            (text.dtype, widths.dtype, counts.dtype) == (np.uint8, np.int64, np.int64)
            and text.ndim == widths.ndim == 1
            and widths.shape == counts.shape
            and bool((np.diff(widths, prepend=0) > 0).all() and (counts > 0).all())
            and sum(map(int.__mul__, widths.tolist(), counts.tolist())) == len(text),
            "do not match their lengths",
        )
        ids = _TextIds(np.ascontiguousarray(text), widths, counts, as_text=name == "text")
        for _, block in ids.blocks.values():
            _require(bool((block[1:] > block[:-1]).all()), "are out of order")
        if not ids.as_text:
            written = Texts.joined(ids.text, ids.offsets).decode()
            _require(all(map(PLAIN_INTEGER.fullmatch, written)), "are not integers")
        return ids

    def encode(self, ids: Iterable[Any]) -> np.ndarray:
        """The int32 index of each id, or -1. `17850`, "17850" and "17850.0" are one id."""
        if isinstance(ids, str):
            ids = [ids]
        if self._is_busy and type(ids) is list and len(ids) <= _CALL_COST:
            known = [self._places.get(one) if type(one) in (str, int) else None for one in ids]
            if None not in known:
                return np.array(known, np.int32)
        texts = [as_text(one) for one in (ids.tolist() if isinstance(ids, np.ndarray) else ids)]
        indices = self._find(texts)
        if len(indices) and indices.min() < 0:
            unknown = np.flatnonzero(indices < 0)
            indices[unknown] = self._find([_other_spelling(texts[at]) for at in unknown.tolist()])
        return indices

    def index(self, one: Any) -> int:
        """`encode` for one id."""
        if self._is_busy and type(one) in (str, int) and one in self._places:
            return self._places[one]
        return self.encode([one]).item()

    def decode(self, indices: Sequence[int] | np.ndarray) -> list[Any]:
        """The ids as they were written: text, or integers if a frame or matrix gave integers."""
        wanted = np.asarray(indices, dtype=np.intp)
        if self._is_busy or len(wanted) > len(self):
            return self._all[wanted].tolist()
        self._decoded += len(wanted) + _CALL_COST
        self._is_busy = len(self) < min(self._decoded, _MOST_HELD)
        return self._decode(wanted)

    def translate(self, other: IdMap) -> np.ndarray:
        """For each index of `other`, the same id's index here, or -1."""
        return self.encode(other.decode(np.arange(len(other))))

    @cached_property
    def _all(self) -> np.ndarray:
        """Every id as an object, so that long lists share them instead of rebuilding each."""
        return np.array(self._decode(np.arange(len(self))), dtype=object)

    @cached_property
    def _places(self) -> dict[Any, int]:
        return dict(zip(self._all.tolist(), range(len(self)), strict=True))

    def __len__(self) -> int:
        raise NotImplementedError

    def __repr__(self) -> str:
        return f"IdMap({len(self):,} ids)"

    def select(self, keep: np.ndarray) -> IdMap:
        """The ids where the boolean array `keep` is true, in the same order."""
        raise NotImplementedError

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Numeric arrays that `from_arrays` can use straight from a memory-mapped file."""
        raise NotImplementedError

    def _find(self, texts: list[str]) -> np.ndarray:
        raise NotImplementedError

    def _decode(self, indices: np.ndarray) -> list[Any]:
        raise NotImplementedError


class _NumberIds(IdMap):
    def __init__(self, numbers: np.ndarray, as_text: bool) -> None:
        self.numbers = numbers
        self.as_text = as_text

    def __len__(self) -> int:
        return len(self.numbers)

    def encode(self, ids: Iterable[Any]) -> np.ndarray:
        if isinstance(ids, np.ndarray) and ids.dtype.kind == "i":
            return _search(self.numbers, ids)
        if isinstance(ids, list) and set(map(type, ids)) == {int}:
            with suppress(OverflowError):
                return _search(self.numbers, np.array(ids, np.int64))
        return super().encode(ids)

    def select(self, keep: np.ndarray) -> IdMap:
        return _NumberIds(self.numbers[keep], self.as_text)

    def to_arrays(self) -> dict[str, np.ndarray]:
        return {"digits" if self.as_text else "integers": self.numbers}

    def _find(self, texts: list[str]) -> np.ndarray:
        numbers = [int(text) if PLAIN_INTEGER.fullmatch(text) else None for text in texts]
        fits = [number is not None and -(2**63) <= number < 2**63 for number in numbers]
        wanted = np.array([n if ok else 0 for n, ok in zip(numbers, fits, strict=True)], np.int64)
        indices = _search(self.numbers, wanted)
        if not all(fits):
            indices[~np.array(fits)] = -1
        return indices

    def _decode(self, indices: np.ndarray) -> list[Any]:
        numbers = self.numbers[indices].tolist()
        return list(map(str, numbers)) if self.as_text else numbers


class _TextIds(IdMap):
    """UTF-8 ids end to end: `counts[n]` sorted ids of `widths[n]` bytes each."""

    def __init__(
        self, text: np.ndarray, widths: np.ndarray, counts: np.ndarray, as_text: bool
    ) -> None:
        self.text, self.widths, self.counts, self.as_text = text, widths, counts, as_text
        self.blocks: dict[int, tuple[int, np.ndarray]] = {}
        first = start = 0
        for width, count in zip(widths.tolist(), counts.tolist(), strict=True):
            self.blocks[width] = first, text[start : start + width * count].view(f"S{width}")
            first += count
            start += width * count
        self._size = first

    def __len__(self) -> int:
        return self._size

    def select(self, keep: np.ndarray) -> IdMap:
        if keep.all():
            return self
        kept = (block[keep[first : first + len(block)]] for first, block in self.blocks.values())
        return _from_blocks([block for block in kept if len(block)], self.as_text)

    def to_arrays(self) -> dict[str, np.ndarray]:
        name = "text" if self.as_text else "integer_text"
        return {name: self.text, "widths": self.widths, "counts": self.counts}

    @cached_property
    def offsets(self) -> np.ndarray:
        return np.concatenate([[0], np.repeat(self.widths, self.counts).cumsum()])

    def _find(self, texts: list[str]) -> np.ndarray:
        encoded = [text.encode(errors="surrogatepass") for text in texts]
        widths = list(map(len, encoded))
        indices = np.full(len(texts), -1, dtype=np.int32)
        for width, group in groupby(
            sorted(range(len(texts)), key=widths.__getitem__), widths.__getitem__
        ):
            if width in self.blocks:
                first, block = self.blocks[width]
                positions = list(group)
                wanted = np.array([encoded[at] for at in positions], dtype=block.dtype)
                indices[positions] = _search(block, wanted, first)
        return indices

    def _decode(self, indices: np.ndarray) -> list[Any]:
        texts = Texts.joined(self.text, self.offsets).select(indices).decode()
        return texts if self.as_text else list(map(int, texts))


def _factorize_integers(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    if len(values) and values.min() >= 0 and values.max() < 4 * len(values):
        # Small numbers are ranked through a table, many times faster than by sorting.
        present = np.zeros(int(values.max()) + 1, dtype=bool)
        present[values] = True
        return np.flatnonzero(present), (present.cumsum(dtype=np.int32) - 1)[values]
    numbers, indices = np.unique(values, return_inverse=True)
    return numbers, indices.astype(np.int32)


def _plain_digits(block: np.ndarray) -> bool:
    """Whether sorted ids of one width are 64-bit numbers that print back as they were written."""
    if block.itemsize > 18 or (block.itemsize > 1 and block[0].startswith(b"0")):
        return False
    return bool((block.view(np.uint8) - ord("0") < 10).all())


def _numbers_of(block: np.ndarray) -> np.ndarray:
    numbers = np.zeros(len(block), dtype=np.int64)
    for digits in block.view(np.uint8).reshape(len(block), -1).T:
        numbers = numbers * 10 + (digits - ord("0"))
    return numbers


def _from_blocks(blocks: list[np.ndarray], as_text: bool) -> _TextIds:
    return _TextIds(
        np.concatenate([np.empty(0, np.uint8), *(block.view(np.uint8) for block in blocks)]),
        np.array([block.itemsize for block in blocks], dtype=np.int64),
        np.array([len(block) for block in blocks], dtype=np.int64),
        as_text,
    )


def _search(ordered: np.ndarray, wanted: np.ndarray, first: int = 0) -> np.ndarray:
    if not len(ordered):
        return np.full(len(wanted), -1, dtype=np.int32)
    at = ordered.searchsorted(wanted)
    return np.where(ordered.take(at, mode="clip") == wanted, at + first, -1).astype(np.int32)


def as_text(one: Any) -> str:
    if isinstance(one, str):
        return one.strip()
    if isinstance(one, float | np.floating) and float(one).is_integer():
        return str(int(one))
    return "" if one is None else str(one)


def plain_spelling(one: Any) -> str:
    """One text for the spellings of an id that files differ in: `17850.0`, or a UUID's capitals."""
    digits, _, decimals = (text := as_text(one)).partition(".")
    if decimals and not decimals.strip("0") and _DIGITS.fullmatch(digits):
        return digits
    return text.lower() if len(text) == 36 and _UUID.fullmatch(text) else text


def _other_spelling(text: str) -> str:
    """`17850` for `17850.0` and the reverse: a data frame adds the suffix to a column with gaps."""
    digits = text.removesuffix(".0")
    if not _DIGITS.fullmatch(digits):
        return ""
    return f"{text}.0" if digits == text else digits


def _require(condition: bool, problem: str) -> None:
    if not condition:
        raise DataError(f"The stored ids {problem}.")
