"""How alike two items are, or two users."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from graphcf.backends.blas import one_blas_thread
from graphcf.data.pairs import Pairs, entries_of
from graphcf.ranking.one_user import inner_products

Similarity = Callable[[int], np.ndarray]
"""From one index to its similarity with every index of that side."""

_SAMPLE = 8192
_BLOCK = 16_384


def of_vectors(own: np.ndarray, other: np.ndarray) -> Similarity:
    """The correlation of two rows of scores, after taking out each row's and column's mean.

    A plain cosine would count the columns that only hold popularity or an offset.
    """
    mean = own.mean(0, dtype=np.float64).astype(np.float32)
    inverse = np.zeros(len(own), np.float32)
    with one_blas_thread():
        sample = other[:: 1 + len(other) // _SAMPLE].astype(np.float64)
        sample -= sample.mean(0)
        metric = (sample.T @ sample / len(sample)).astype(np.float32)
        for start in range(0, len(own), _BLOCK):
            block = own[start : start + _BLOCK] - mean
            squares = np.einsum("nd,nd->n", block @ metric, block)
            np.power(squares, -0.5, out=inverse[start : start + _BLOCK], where=squares > 1e-30)

    def similarity(index: int) -> np.ndarray:
        query = inverse[index] * np.einsum("de,e->d", metric, own[index] - mean)
        scores = inner_products(own, query)
        scores -= np.einsum("d,d->", mean, query)
        scores *= inverse
        return scores

    return similarity


def of_pairs(pairs: Pairs, items: bool) -> Similarity:
    """The cosine of two columns, or rows, of the interaction matrix."""
    import scipy.sparse

    shape = pairs.n_users, pairs.n_items
    matrix = scipy.sparse.csr_matrix(
        (np.ones(len(pairs), bool), pairs.indices, pairs.indptr), shape
    )
    own, other = (matrix.tocsc(), matrix) if items else (matrix, matrix.tocsc())
    inverse = np.diff(own.indptr) ** -0.5

    def similarity(index: int) -> np.ndarray:
        _, entries = entries_of(
            other.indptr, own.indices[own.indptr[index] : own.indptr[index + 1]]
        )
        shared = np.bincount(other.indices[entries], minlength=len(inverse))
        return (shared * inverse * inverse[index]).astype(np.float32)

    return similarity
