"""Finding items by the words of their names, and the values of attributes, as a person types."""

import re
import threading
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from graphcf.recommend.pipeline import Pipeline

_BLOCK = 2048  # items to a string: the interpreter's lock is let go between them
_BRACKETS = re.compile(r"\([^()\n]*\)|\[[^][\n]*\]")
_APOSTROPHES = "'’`"


class _Letters(dict[int, str]):
    """For `str.translate`: lower case without accents, and `gap` in place of punctuation."""

    def __init__(self, gap: str) -> None:
        super().__init__({ord("\n"): "\n"} | dict.fromkeys(map(ord, _APOSTROPHES), ""))
        self._gap = gap

    def __missing__(self, code: int) -> str:
        parts = unicodedata.normalize("NFKD", chr(code)).casefold()
        kept = "".join(c for c in parts if c.isalnum() or c == " ")
        is_mark = unicodedata.category(chr(code)).startswith("M")
        self[code] = plain = " " if chr(code).isspace() else kept or ("" if is_mark else self._gap)
        return plain


_JOINED, _APART = _Letters(""), _Letters(" ")
_ASCII_LETTERS = bytes(ord(_JOINED[code] or " ") if code < 128 else code for code in range(256))
_ASCII_PUNCTUATION = bytes(code for code in range(128) if not _JOINED[code])
_BEYOND_ASCII = re.compile("[^\\0-\\x7f]+")


def _joined(text: str) -> str:
    """`text.translate(_JOINED)`, which one letter beyond ASCII would slow tenfold."""
    text = text.encode().translate(_ASCII_LETTERS, _ASCII_PUNCTUATION).decode()
    return _BEYOND_ASCII.sub(lambda found: found[0].translate(_JOINED), text)


class _Index(NamedTuple):
    order: np.ndarray
    """Item indices, the popular first. The rest is in this order."""
    blocks: list[str]
    """A line " id name " for each item, without punctuation."""
    names: np.ndarray
    """Two rows: hashes of each name's letters, with and without what it has in brackets."""


class Finder:
    """Its indexes are built when they are first needed, and once."""

    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline, self._data, self._lock = pipeline, pipeline.data, threading.Lock()
        self._index: _Index | None = None
        self._values: dict[str, list[tuple[str, int]]] = {}

    def items(self, text: str, count: int, new_only: bool = False) -> list[int]:
        """The very id, then exact names, whole words, and parts of words; each by popularity."""
        with self._lock:
            index = self._index = self._index or self._indexed()
        first = len(self._data.items) if new_only else 0
        text = text.replace("\n", " ")
        words, parts = text.translate(_JOINED).split(), text.translate(_APART).split()
        places: Iterable[int] = range(first, len(index.order))
        if words:
            exact = (index.names == hash("".join(words))).any(0).nonzero()[0].tolist()
            whole = _lines_with([f" {word} " for word in words], index.blocks, first)
            places = chain(exact, whole, _lines_with(parts, index.blocks, first))
        elif text.strip():  # punctuation alone
            places = ()
        found = chain([self._data.all_items.index(text)], (index.order.item(at) for at in places))
        return list(islice(_distinct(item for item in found if item >= first), count))

    def values(self, attribute: str, text: str) -> Iterator[tuple[str, int]]:
        """An attribute's values that hold `text`, with their numbers of items; the common first."""
        with self._lock:
            if attribute not in self._values:
                self._values[attribute] = self._counted(attribute)
        wanted = text.strip().translate(_JOINED)
        return (each for each in self._values[attribute] if wanted in each[0].translate(_JOINED))

    def _indexed(self) -> _Index:
        data = self._data
        degrees = np.zeros(len(data.all_items), np.int64)
        degrees[: len(self._pipeline.degrees)] = self._pipeline.degrees
        order = np.argsort(-degrees, kind="stable")
        blocks, hashes = [], np.zeros((2, len(order)), np.int64)
        for start in range(0, len(order), _BLOCK):
            some = order[start : start + _BLOCK]
            ids = [str(each).replace("\n", " ") for each in data.all_items.decode(some)]
            names = data.catalog.names(some) if data.catalog else [""] * len(some)
            names = [name.replace("\n", " ") for name in names]
            blocks.append(_joined("\n".join(map(" {} {} ".format, ids, names))))
            whole = "\n".join(names)
            for row, text in zip(hashes, (whole, _BRACKETS.sub("", whole)), strict=True):
                letters = _joined(text).replace(" ", "").split("\n")
                row[start : start + _BLOCK] = list(map(hash, letters))
        return _Index(order, blocks, hashes)

    def _counted(self, attribute: str) -> list[tuple[str, int]]:
        catalog, counts = self._data.catalog, Counter[str]()
        assert catalog is not None
        for cell, items in Counter(catalog.values(attribute, np.arange(len(catalog)))).items():
            for value in dict.fromkeys(filter(None, map(str.strip, cell.split("|")))):
                counts[value] += items
        return counts.most_common()


def _lines_with(words: list[str], blocks: list[str], first: int) -> Iterator[int]:
    """The numbers of the lines that have all of `words`, from the block of line `first` on."""
    words = sorted(set(words), key=blocks[0].count)  # the rare first
    for number in range(first // _BLOCK, len(blocks)):
        if all(word in blocks[number] for word in words):
            lines = blocks[number].split("\n")
            found = [at for at, line in enumerate(lines) if words[0] in line]
            for word in words[1:]:
                found = [at for at in found if word in lines[at]]
            yield from (number * _BLOCK + at for at in found)


def _distinct(items: Iterable[int]) -> Iterator[int]:
    seen = set()
    for item in items:
        if item not in seen:
            seen.add(item)
            yield item
