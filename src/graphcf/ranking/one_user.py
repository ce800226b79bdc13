"""`Backend.top_k` in plain NumPy, for a request about one user.

The kernel earns its speed by ranking many users at once, and loading its compiler would be most
of the time that `graphcf recommend --user` takes.
"""

import numpy as np

# BLAS keeps a product this small on the calling thread. Its own threads stall on busy cores.
_BLOCK_VALUES = 8192
_BARRED = np.float32(-np.inf)


class OneUserRanker:
    """Stands in for a backend where `rows` has one entry."""

    def top_k(
        self,
        queries: np.ndarray,
        items: np.ndarray,
        k: int,
        seen_indptr: np.ndarray,
        seen_indices: np.ndarray,
        rows: np.ndarray,
        eligible: np.ndarray | None = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """One list of at most k ≤ len(items) items, which alone needs no padding."""
        (row,) = rows.tolist()
        scores = _inner_products(items, queries[row])
        if eligible is not None:
            scores = np.where(eligible, scores, _BARRED)
        scores[seen_indices[seen_indptr[row] : seen_indptr[row + 1]]] = _BARRED
        floor = np.partition(scores, -k)[-k]
        (best,) = (scores >= floor if floor > _BARRED else scores > floor).nonzero()
        best = best[(-scores[best]).argsort(kind="stable")[:k]]
        return best.astype(np.int32)[None], scores[best][None]


def _inner_products(items: np.ndarray, query: np.ndarray) -> np.ndarray:
    size, width = items.shape
    block = max(1, _BLOCK_VALUES // width)
    whole = size - size % block
    scores = np.empty(size, np.float32)
    np.matmul(items[:whole].reshape(-1, block, width), query, out=scores[:whole].reshape(-1, block))
    np.matmul(items[whole:], query, out=scores[whole:])
    return scores
