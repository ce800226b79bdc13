"""Items × terms: the values of attributes, the words of texts, and regions of embeddings."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain
from typing import NamedTuple

import numpy as np

from graphcf.backends.protocol import Sparse
from graphcf.data.catalog import Catalog
from graphcf.data.pairs import entries_of

_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"  # Thai, Japanese and Chinese
_WORD = re.compile(rf"[{_UNSPACED}]|[^\W_{_UNSPACED}]+")
_MOST_WORDS, _PROSE_WORDS = 40, 4
_BANDS = 10
_RARE = 5, 50  # items
_ANCHORS_OF_AN_ITEM = 8
_FEWEST_ANCHORS, _MOST_ANCHORS = 256, 4096
_ANCHOR_WORK = 1e11  # multiplications


class Terms(NamedTuple):
    matrix: Sparse
    """Items × terms. A value counts 1; the words of a text, or the anchors, have length 1."""
    labels: list[str]
    """Such as "genre=Drama"."""
    fields: np.ndarray
    """For each term, a number for its column and for whether it is rare, middling or common."""

    def tf_idf(self, weights: np.ndarray | float = 1.0) -> Sparse:
        """With rows of length 1. `weights` has a further factor for each term."""
        indptr, terms, values = self.matrix
        size, counts = len(indptr) - 1, np.bincount(terms, minlength=len(self.fields))
        values = values * (weights * np.log((size + 1) / np.maximum(counts, 1)))[terms]
        items = np.arange(size).repeat(self.matrix.row_sizes)
        values /= np.sqrt(np.bincount(items, values**2))[items]
        return self.matrix.with_values(values.astype(np.float32))


class _Field(NamedTuple):
    items: np.ndarray
    terms: np.ndarray
    values: np.ndarray
    labels: list[str]


def terms_of(catalog: Catalog, n_items: int, texts: bool, common_share: float = 0.95) -> Terms:
    """Of the first `n_items`. With `texts`, also words and bands of numbers.

    A term that only one item has, or that nearly all have, links nothing and is left out.
    """
    parts, labels, fields = [(np.zeros(0, int), np.zeros(0, int), np.zeros(0))], list[str](), []
    for number, (items, terms, values, own) in enumerate(_fields(catalog, n_items, texts)):
        counts = np.bincount(terms, minlength=len(own))
        links = (counts > 1) & (counts <= common_share * n_items)
        kept, places = links[terms], links.cumsum() + (len(labels) - 1)
        parts.append((items[kept], places[terms[kept]], values[kept]))
        labels += [own[at] for at in links.nonzero()[0].tolist()]
        fields += (3 * number + np.searchsorted(_RARE, counts[links])).tolist()
    items, terms, values = map(np.concatenate, zip(*parts, strict=True))
    order = np.argsort(items, kind="stable")
    indptr = np.append(0, np.bincount(items, minlength=n_items).cumsum())
    matrix = Sparse(indptr, terms[order].astype(np.int32), values[order].astype(np.float32))
    return Terms(matrix, labels, np.unique(fields, return_inverse=True)[1].astype(np.int32))


def _fields(catalog: Catalog, n_items: int, texts: bool) -> Iterator[_Field]:
    everything = np.arange(n_items)
    if texts:
        yield _words(*_distinct(catalog.names(everything)))
    for name in catalog.attributes:
        cells, places = _distinct(catalog.values(name, everything))
        if texts and _is_prose(cells, n_items):
            yield _words(cells, places)
            continue
        values = [[value for value in map(str.strip, cell.split("|")) if value] for cell in cells]
        yield _field(values, places, f"{name}=")
        if texts and len(cells) > 2 * _BANDS:
            with suppress(ValueError):  # it is not a column of numbers
                yield _bands(np.array([cell or "nan" for cell in cells], float)[places], name)
    for name, vectors in catalog.embeddings.items():
        yield _anchors(vectors[:n_items], name)


def _distinct(strings: Sequence[str]) -> tuple[list[str], np.ndarray]:
    """Each string once, and the place of every one among those."""
    numbers = {string: number for number, string in enumerate(dict.fromkeys(strings))}
    return list(numbers), np.fromiter(map(numbers.__getitem__, strings), np.int64, len(strings))


def _field(lists: list[list[str]], places: np.ndarray, prefix: str) -> _Field:
    """The item n has the terms lists[places[n]]."""
    labels, terms = _distinct([*chain.from_iterable(lists)])
    offsets, entries = entries_of(np.cumsum([0, *map(len, lists)]), places)
    keys = np.sort(np.arange(len(places)).repeat(np.diff(offsets)) << 32 | terms[entries])
    items, terms = np.divmod(keys[np.diff(keys, prepend=-1) > 0], 1 << 32)
    return _Field(items, terms, np.ones(len(items)), [prefix + label for label in labels])


def _words(cells: list[str], places: np.ndarray) -> _Field:
    """A long text counts for more than a short one, but far from in proportion."""
    plain = (unicodedata.normalize("NFKC", cell).casefold() for cell in cells)
    field = _field([_WORD.findall(cell)[:_MOST_WORDS] for cell in plain], places, "the word ")
    return field._replace(values=np.bincount(field.items)[field.items] ** -0.5)


def _is_prose(cells: list[str], n_items: int) -> bool:
    """A description, rather than a category."""
    sample = cells[:: 1 + len(cells) // 200]
    words = sum(cell.count(" ") + 1 for cell in sample)
    values = sum(cell.count("|") + 1 for cell in sample)
    return len(cells) > n_items / 4 and words >= _PROSE_WORDS * values


def _bands(numbers: np.ndarray, name: str) -> _Field:
    """Two prices are seldom equal, but often close."""
    (items,) = np.isfinite(numbers).nonzero()
    edges = np.unique(np.sort(numbers[items])[:: 1 + len(items) // _BANDS])
    bands = edges.searchsorted(numbers[items], "right") - 1
    return _Field(items, bands, np.ones(len(items)), [f"{name} from {e:g}" for e in edges])


def _anchors(vectors: np.ndarray, name: str) -> _Field:
    """Some items are anchors, and each item's terms are its nearest ones.

    A term weighs what its cosine has above that of the first anchor that was left out.
    """
    items = np.flatnonzero(vectors.any(1))
    if len(items) < 3:
        return _Field(items[:0], items[:0], np.zeros(0), [])
    most = np.clip(_ANCHOR_WORK // vectors.size, _FEWEST_ANCHORS, _MOST_ANCHORS)
    count = int(min(len(items), most, max(len(items) // 4, _FEWEST_ANCHORS)))
    anchors = _units(vectors[np.random.default_rng(0).choice(items, count, replace=False)])
    mean = anchors.mean(0)  # text models put all texts in one narrow cone
    anchors, k = _units(anchors - mean), min(_ANCHORS_OF_AN_ITEM, count - 1)
    terms, values = np.empty((len(items), k), np.int64), np.empty((len(items), k))
    for start in range(0, len(items), 2048):
        some = slice(start, start + 2048)
        cosines = _units(_units(vectors[items[some]]) - mean) @ anchors.T
        best = np.argpartition(cosines, -k - 1)[:, -k - 1 :]
        cosines = np.take_along_axis(cosines, best, 1)
        terms[some], values[some] = best[:, 1:], cosines[:, 1:] - cosines[:, :1] + 1e-3
    values /= np.linalg.norm(values, axis=1, keepdims=True)
    return _Field(items.repeat(k), terms.ravel(), values.ravel(), [f"a similar {name}"] * count)


def _units(vectors: np.ndarray) -> np.ndarray:
    vectors = vectors.astype(np.float32)
    return vectors / (np.sqrt(np.einsum("nd,nd->n", vectors, vectors))[:, None] + 1e-20)
