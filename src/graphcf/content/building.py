"""What a log says of a catalogue's terms: where a walk from each item leads, and what sells."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from graphcf.backends.protocol import Backend, Sparse
from graphcf.data.histories import Histories
from graphcf.graph.item_graphs import cooccurrence, from_scipy, to_scipy
from graphcf.graph.terms import Terms

_NEIGHBOURS = 40
_STAY = 0.25  # the weight of an item's own terms, where its neighbours' have up to 1
_LEAST_SHARE = 0.01  # of a profile; it bounds the entries of one
_SUPPORT = 3  # items added to each term's, so that a rare one is no sure thing
_ROWS_AT_ONCE = 20_000
_MEMORY = 0.1  # the half-life of an event, as a share of the log's events


def term_scales(terms: Terms) -> np.ndarray:
    """What a walk's step from a term to one item weighs, beside a step to any item."""
    indptr, indices, values = terms.matrix
    return (len(indptr) - 1) / (np.bincount(indices, values, len(terms.fields)) + _SUPPORT)


class Evidence:
    """From some histories, whose items are numbered as the rows of `terms`."""

    def __init__(self, backend: Backend, histories: Histories, terms: Terms) -> None:
        self._backend, self._histories, self._terms = backend, histories, terms
        self._matrix = to_scipy(terms.matrix, len(terms.fields))
        self._size = self._matrix.shape[0]

    @cached_property
    def neighbours(self) -> Any:
        """Items × items: the chance of a step through one user. Thin rows sum to less than 1."""
        weights = 1 / np.maximum(self._histories.sizes, 1)
        table = cooccurrence(
            self._backend, self._histories, weights, np.ones(self._size), _NEIGHBOURS
        )
        counts = to_scipy(table, self._size)
        return (counts * (1 / (counts.sum(1) + 1))[:, None]).tocsr()

    def profiles(self) -> Sparse:
        """Items × the terms that they and their neighbours have, but for the faintest."""
        import scipy.sparse

        blocks, scales = [], np.sqrt(term_scales(self._terms))
        for start in range(0, self._size, _ROWS_AT_ONCE):
            some = slice(start, start + _ROWS_AT_ONCE)
            block = (self.neighbours[some] @ self._matrix + _STAY * self._matrix[some]).tocsr()
            least = (_LEAST_SHARE * (block @ scales)).repeat(np.diff(block.indptr))
            block.data[block.data * scales[block.indices] < least] = 0
            block.eliminate_zeros()
            blocks.append(block)
        return from_scipy(scipy.sparse.vstack(blocks))

    @cached_property
    def demand(self) -> np.ndarray:
        """Each item's events, of which the latest count most."""
        _, items, _, times, _, _ = self._histories
        weights = None
        if times is not None and len(times):
            places = np.sort(times).searchsorted(times, "right") / len(times)
            weights = np.exp2((places - 1) / _MEMORY)
        return np.bincount(items, weights, self._size)

    def promise(self) -> np.ndarray:
        """Each item's log demand above the usual, as ridge regression on terms foretells it."""
        from scipy.sparse.linalg import lsqr

        (proven,) = self.demand.nonzero()
        if not len(proven) or not self._matrix.shape[1]:
            return np.zeros(self._size)
        wanted = np.log1p(self.demand[proven])
        weights = lsqr(self._matrix[proven], wanted - wanted.mean(), damp=2, iter_lim=15)[0]
        return (self._matrix @ weights).clip(-3, 3)
