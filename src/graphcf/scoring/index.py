"""An approximate index over the items' vectors, as the plain arrays that a model file holds."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from graphcf.scoring.scorers import StoredScorer, VectorScorer, check_table

DEFAULT_RECALL = 0.95
DEPTH = 20
"""The length of the lists that an index is calibrated on."""
MAX_CELLS = 1 << 16


class Calibration(NamedTuple):
    """All but `optimism` and `target` are measured on users whom calibration did not see."""

    optimism: float
    target: float
    recall: float
    """The share of the exact top 20 that lists hold."""
    filtered_recall: float
    """The same under the worst of three filters."""
    work: float
    """The share of the items that a list scores."""


@dataclass(frozen=True, eq=False, repr=False)
class ItemIndex:
    """The items in cells of similar vectors. For a user's vector u, a cell's hope is

    u · centre + optimism · radius · √(u · metric · u)

    and a search scores every cell whose hope reaches the k-th best score that it has found.
    """

    items: np.ndarray
    cells: np.ndarray
    """uint16: each item's cell."""
    centres: np.ndarray
    radii: np.ndarray
    metric: np.ndarray
    """The covariance within cells, scaled so that the root is 1 for a typical user."""
    calibration: Calibration

    def __repr__(self) -> str:
        _, target, recall, filtered, work = self.calibration
        return (
            f"An index of {len(self.items):,} items in {len(self.centres):,} cells. Lists hold "
            f"{recall:.1%} of the exact top {DEPTH}, and {filtered:.1%} under the worst trial "
            f"filter; the aim was {100 * target:g}%. A list scores {work:.2%} of the items."
        )

    def spreads(self, users: np.ndarray) -> np.ndarray:
        """How much each user's scores vary in a cell of radius 1."""
        squares = np.einsum("ue,ue->u", np.einsum("ud,de->ue", users, self.metric), users)
        return np.sqrt(np.maximum(squares, 0))

    def to_arrays(self) -> dict[str, np.ndarray]:
        arrays = {name: getattr(self, name) for name in ("cells", "centres", "radii", "metric")}
        return arrays | {"calibration": np.array(self.calibration, np.float64)}

    @classmethod
    def from_arrays(cls, scorer: StoredScorer, arrays: Mapping[str, np.ndarray]) -> ItemIndex:
        """Raises ValueError or KeyError for arrays that do not fit `scorer`."""
        if not isinstance(scorer, VectorScorer):
            raise ValueError("it has an index, but is not an inner product")
        items, cells, count = scorer.item_vectors, arrays["cells"], arrays["radii"].size
        size, width = items.shape
        if (cells.dtype, cells.shape) != (np.uint16, (size,)) or not (
            int(cells.max()) < count <= MAX_CELLS
        ):
            raise ValueError("the index's cells are out of shape or range")
        shapes = {"centres": (count, width), "radii": (count,), "metric": (width, width)}
        for name, shape in (shapes | {"calibration": (len(Calibration._fields),)}).items():
            check_table(f"index's {name}", arrays[name], shape)
        tables = {name: arrays[name].astype(np.float32, copy=False) for name in shapes}
        return cls(items, cells, calibration=Calibration(*arrays["calibration"].tolist()), **tables)
