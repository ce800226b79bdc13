"""What a log says of a catalogue's terms: the items' profiles, and which terms sell."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from graphcf.backends.protocol import Backend, Sparse
from graphcf.data.histories import Histories
from graphcf.graph.item_graphs import cooccurrence, from_scipy, to_scipy
from graphcf.graph.terms import Terms

_NEIGHBOURS = 40
_OWN_WEIGHT = 0.25  # the weight of an item's own terms, where its neighbours' have up to 1
_LEAST_SHARE = 0.01  # of a profile; it bounds the entries of one
_SUPPORT = 3  # items added to each term's, so that a rare one is no sure thing
_TRUSTED = 10  # items, for what they sold to say something of their term
_MOST_FITTED, _L2, _OPTIONS = 100_000, 30.0, {"maxiter": 25}
_ROWS_AT_ONCE = 20_000
_MEMORY = 0.1  # the half-life of an event, as a share of the log's events


class TermStatistics:
    """From some histories, whose items are numbered as the rows of `terms`."""

    def __init__(self, backend: Backend, histories: Histories, terms: Terms) -> None:
        self._backend, self._histories = backend, histories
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

        blocks, term_weights = [], np.sqrt(self.term_weights)
        for start in range(0, self._size, _ROWS_AT_ONCE):
            some = slice(start, start + _ROWS_AT_ONCE)
            block = (
                self.neighbours[some] @ self._matrix + _OWN_WEIGHT * self._matrix[some]
            ).tocsr()
            least = (_LEAST_SHARE * (block @ term_weights)).repeat(np.diff(block.indptr))
            block.data[block.data * term_weights[block.indices] < least] = 0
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

    @cached_property
    def term_weights(self) -> np.ndarray:
        """Each term's inverse frequency, lowered for a rare term of items in high demand.

        That a few best-sellers have a term does not make the next item with it one too.
        """
        counts, demand = self._matrix.sum(0), self.demand
        lifts = (demand @ self._matrix) / (counts * demand.mean() + 1e-20)
        trust = np.maximum(lifts, 1) ** (-_TRUSTED / (counts + _TRUSTED))
        return self._size / (counts + _SUPPORT) * trust

    def log_priors(self) -> np.ndarray:
        """Each item's log demand above the usual, by a Poisson regression on its common terms."""
        from scipy.optimize import minimize

        (proven,) = self.demand.nonzero()
        proven = proven[:: 1 + len(proven) // _MOST_FITTED]
        (common,) = ((self._matrix[proven] > 0).sum(0) >= _TRUSTED).nonzero()
        if not len(common):
            return np.zeros(self._size)
        terms = (self._matrix[:, common] > 0).astype(np.float32)
        known, wanted = terms[proven], np.sqrt(self.demand[proven])  # one hit must not decide it
        wanted /= wanted.mean()

        def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
            logs = known @ weights
            rates = np.exp(logs - logs.max())
            rates /= rates.mean()
            value = _L2 / 2 * weights @ weights - wanted @ np.log(rates + 1e-300)
            return value, (rates - wanted) @ known + _L2 * weights

        fit = minimize(loss, np.zeros(len(common)), jac=True, method="L-BFGS-B", options=_OPTIONS)
        return ((logs := terms @ fit.x) - logs[proven].mean()).clip(-3, 3)
