"""Starting a run from the parameters that an earlier state of the log gave."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import numpy as np

from graphcf.core.errors import ModelFileError
from graphcf.data.interactions import Interactions


@contextmanager
def stored_recipe() -> Iterator[None]:
    """Loading checks only what ranking reads, so the rest may still be unsound."""
    try:
        yield
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError) as error:
        raise ModelFileError(
            "The model's settings or parameters are damaged, so it cannot be updated. "
            "Restore it from a copy, or train again."
        ) from error


@stored_recipe()
def carried_over(
    trained: Mapping[str, np.ndarray],
    old: Interactions,
    new: Interactions,
    noise: Mapping[str, np.ndarray],
) -> dict[str, np.ndarray]:
    """A new user starts among the known users who share their items, and a new item likewise."""
    matrix = new.pairs.to_scipy(np.ones(len(new), np.float32))
    parameters = {
        name: trained[name].reshape(array.shape)
        for name, array in noise.items()
        if name not in ("users", "items")
    }
    for side, edges in ("users", matrix), ("items", matrix.T.tocsr()):
        places = getattr(new, side).translate(getattr(old, side))
        known = np.zeros(len(noise[side]), np.float32)
        table = np.zeros_like(noise[side])
        # A user or item loses all of its pairs if they are cancelled, or prove to be a crawler's.
        places, rows = places[places >= 0], trained[side][places >= 0]
        known[places], table[places] = 1, rows
        (added,) = (known == 0).nonzero()
        across = edges[places].T @ rows / (edges.T @ known + 1e-9)[:, None]
        reached = edges[added] @ (edges.T @ known > 0).astype(np.float32)
        table[added] = noise[side][added] + edges[added] @ across / (reached + 1e-9)[:, None]
        table[added[reached == 0]] += trained[side].mean(0)
        parameters[side] = table
    return parameters
