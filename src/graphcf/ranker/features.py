"""What the ranker knows of each candidate."""

from __future__ import annotations

import json
import threading
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from graphcf.backends.protocol import Sparse
from graphcf.core.tensorfile import check_array, join_groups, pick_group
from graphcf.data.histories import Histories
from graphcf.ranker import kernels, likeness
from graphcf.scoring.history_table import HistoryTable
from graphcf.scoring.readings import Readings
from graphcf.scoring.table import check_table

OWN, ATTRIBUTES, NEIGHBOURS, VECTORS = "own", "attributes", "neighbours", "vectors"
SQUARED = "squared cosine"
"""The graph "cosine" with its values squared, so that one close item outweighs many far ones."""
_NORMS = "sum", "2-norm", "4-norm"
_MOST_EVENTS = 200  # of a history, the last ones, that an item table is read for
_OF_THREAD = threading.local()
_NO_STEPS, _NO_VECTORS = np.zeros(0, np.int32), np.zeros((0, 0), np.float32)


class Layout(NamedTuple):
    """The features of one model, by name. An update makes the same ones again."""

    graphs: dict[str, list[str]]
    """Each graph between items, and the readings that a history goes through it in."""
    statistics: list[str]
    """Of the candidate alone."""
    sequence: bool
    """Whether there is a learned model over ordered histories."""
    likeness: tuple[str, ...] = ()
    """Of NEIGHBOURS, the users who are like a history, and VECTORS, the items that are."""

    @property
    def readings(self) -> list[str]:
        used = [name for names in self.graphs.values() for name in names]
        return [*dict.fromkeys(used), *["context"] * self.sequence]

    @property
    def stored_graphs(self) -> list[str]:
        made = OWN, SQUARED, VECTORS
        return [name for name in (*self.graphs, *self.likeness) if name not in made]

    @property
    def names(self) -> list[tuple[str, str]]:
        """Each feature's source, and its reading or statistic."""
        return [
            ("candidates", "blend"),
            ("candidates", "table"),
            *((graph, reading) for graph, names in self.graphs.items() for reading in names),
            *(("item", name) for name in self.statistics),
            *(("history", name) for name in [*self.readings, "baskets"]),
            *((NEIGHBOURS, name) for name in _NORMS if NEIGHBOURS in self.likeness),
            *((VECTORS, name) for name in likeness.NAMES if VECTORS in self.likeness),
            *[("sequence", "context")] * self.sequence,
        ]


@dataclass(eq=False)
class Features:
    layout: Layout
    graphs: dict[str, Sparse]
    """Items × items, but ATTRIBUTES is items × values, NEIGHBOURS items × users, and OWN none."""
    statistics: np.ndarray
    sequence: tuple[np.ndarray, np.ndarray] | None
    """Two tables: what an item adds to the query of a history, and its own unit vector."""
    now: int
    type_names: tuple[str, ...]

    def of(
        self,
        histories: Histories,
        candidates: np.ndarray,
        scores: np.ndarray,
        table: HistoryTable | None = None,
        vectors: likeness.Likeness | None = None,
    ) -> np.ndarray:
        """Users × candidates × features. `scores` made them candidates, and include `table`."""
        out = np.zeros((*candidates.shape, self.width), np.float32)
        weights = self._readings.weights(histories)
        asked = histories.indptr, histories.items, candidates, weights, out
        if len(getattr(own := _OF_THREAD, "scratch", ())) < self._columns:
            own.scratch = np.zeros(self._columns, np.float32)
        for path in self._paths:
            kernels.add_paths(*asked, own.scratch, *path)
        steps = _NO_STEPS if histories.steps is None else histories.steps
        sequence = self.sequence or (_NO_VECTORS, _NO_VECTORS)
        kernels.complete(*asked, scores, steps, self._shrunk_by, self.statistics, *sequence)
        if (first := self._firsts.get(NEIGHBOURS)) is not None:
            users = _MOST_EVENTS, first, *self.graphs[NEIGHBOURS]
            kernels.add_neighbours(
                histories.indptr, histories.items, candidates, out, own.scratch, *users
            )
        if vectors and (first := self._firsts.get(VECTORS)) is not None:
            found = np.zeros((*candidates.shape, len(likeness.NAMES)), np.float32)
            vectors.write(histories, _MOST_EVENTS, candidates, found)
            out[..., first : first + len(likeness.NAMES)] = found
        if table:
            kernels.split_score(
                *table.queries(histories), candidates, out, own.scratch, *table.table
            )
        return out

    @cached_property
    def width(self) -> int:
        return len(self.layout.names)

    @cached_property
    def _firsts(self) -> dict[str, int]:
        """The first column of each source."""
        return {source: at for at, (source, _) in reversed([*enumerate(self.layout.names)])}

    @cached_property
    def _readings(self) -> Readings:
        return Readings(self.layout.readings, self.now, self.type_names)

    @cached_property
    def _paths(self) -> list[tuple[Any, ...]]:
        """The arguments of `add_paths` that are each graph's own."""
        size, readings, first, paths = len(self.statistics), self.layout.readings, 2, []
        identity = Sparse(np.arange(size + 1), np.arange(size, dtype="i4"), np.ones(size, "f4"))
        for name, own in self.layout.graphs.items():
            left = identity if name == OWN else self.graphs["cosine" if name == SQUARED else name]
            left = left.with_values(np.square(left.values)) if name == SQUARED else left
            right = left if name == ATTRIBUTES else identity
            limits = 1 << 31 if name == OWN else _MOST_EVENTS, int(left.row_sizes.max(initial=1))
            columns = np.array([*map(readings.index, own)], np.uint32)
            paths.append((*limits, first, columns, *left, *right))
            first += len(own)
        return paths

    @cached_property
    def _columns(self) -> int:
        """The most that any graph has."""
        others = (self.graphs[name] for name in self.graphs.keys() & {ATTRIBUTES, NEIGHBOURS})
        return max([len(self.statistics), *(1 + each.indices.max(initial=0) for each in others)])

    @cached_property
    def _shrunk_by(self) -> np.ndarray:
        graphs, place = self.layout.graphs, self.layout.readings.index
        return np.array([-1 if n == OWN else place(r) for n in graphs for r in graphs[n]], np.int64)

    def check(self, n_items: int) -> None:
        """Raise ValueError unless it is safe to use: the kernel checks no bounds."""
        for name in self.layout.stored_graphs:
            is_square = name not in (ATTRIBUTES, NEIGHBOURS)
            columns = n_items if is_square else len(self.graphs[name].indices) + 1
            check_table(self.graphs[name], n_items, columns)
            if self.graphs[name].values.min(initial=0) < 0:
                raise ValueError("a graph of the ranker has a negative weight")
        check_array("items' statistics", self.statistics, (n_items, len(self.layout.statistics)))
        if self.layout.sequence != bool(self.sequence):
            raise ValueError("the ranker's sequence model does not fit")
        for table in self.sequence or ():
            check_array("sequence vectors", table, (n_items, self.sequence[0].shape[-1]))  # type: ignore[index]
        _ = self._readings  # an unknown one raises

    def to_arrays(self) -> dict[str, np.ndarray]:
        facts = json.dumps([self.layout, self.now, self.type_names]).encode()
        arrays = {"facts": np.frombuffer(facts, np.uint8), "statistics": self.statistics}
        arrays |= zip(("queries", "vectors"), self.sequence or (), strict=False)
        return arrays | join_groups({n: graph._asdict() for n, graph in self.graphs.items()})

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Features:
        layout, now, type_names = json.loads(arrays["facts"].tobytes())
        layout = Layout(dict(layout[0]), list(layout[1]), bool(layout[2]), tuple(layout[3]))
        graphs = {n: Sparse(**pick_group(arrays, n)) for n in layout.stored_graphs}
        sequence = (arrays["queries"], arrays["vectors"]) if layout.sequence else None
        return cls(layout, graphs, arrays["statistics"], sequence, int(now), tuple(type_names))
