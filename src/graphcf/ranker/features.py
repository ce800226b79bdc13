"""What the ranker knows of each candidate."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from graphcf.backends.protocol import Sparse
from graphcf.core.tensorfile import check_array, join_groups, pick_group
from graphcf.data.histories import Histories
from graphcf.data.outliers import DAY
from graphcf.data.pairs import entries_of
from graphcf.scoring.history_table import READINGS
from graphcf.scoring.table import check_table

OWN, ATTRIBUTES = "own", "attributes"
_MOST_EVENTS = 200  # of a history, the last ones, that an item table is read for
_CALLS_BEFORE_KERNEL = 8  # loading the compiler would be most of a one-off request's time


class Layout(NamedTuple):
    """The features of one model, by name. An update makes the same ones again.

    A reading is one of READINGS, "days N" for a half-life, or "type NAME" for one type of event.
    """

    graphs: dict[str, list[str]]
    """Each graph between items, and the readings that a history goes through it in."""
    statistics: list[str]
    """Of the candidate alone."""
    sequence: bool
    """Whether there is a learned model over ordered histories."""

    @property
    def readings(self) -> list[str]:
        used = [name for names in self.graphs.values() for name in names]
        return list(dict.fromkeys(used + ["context"] * self.sequence))

    @property
    def names(self) -> list[tuple[str, str]]:
        """Each feature's source, and its reading or statistic."""
        return [
            ("candidates", "score"),
            *((graph, reading) for graph, names in self.graphs.items() for reading in names),
            *(("item", name) for name in self.statistics),
            *(("history", name) for name in [*self.readings, "baskets"]),
            *[("sequence", "context")] * self.sequence,
        ]


@dataclass(eq=False)
class Features:
    layout: Layout
    graphs: dict[str, Sparse]
    """Items × items, but ATTRIBUTES is items × values, and OWN needs none."""
    statistics: np.ndarray
    sequence: tuple[np.ndarray, np.ndarray] | None
    """Two tables: what an item adds to the query of a history, and its own unit vector."""
    now: int
    type_names: tuple[str, ...]
    _calls: int = 0

    def of(self, histories: Histories, candidates: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """Users × candidates × features. `scores` are what made them candidates."""
        layout, weights, sizes = self.layout, self._weights(histories), histories.sizes
        out = np.zeros((*candidates.shape, self.width), np.float32)
        totals = _row_sums(weights, histories.indptr)
        # A long history is more evidence, but far from in proportion.
        shrunk = weights / np.sqrt(np.maximum(totals, 1)).repeat(sizes, 0)
        self._calls += len(candidates)
        add, at = self._add_paths(), 1
        for name, (left, right, columns) in self._paths.items():
            read = (weights, columns, 1 << 62) if name == OWN else (shrunk, columns, _MOST_EVENTS)
            add(histories.indptr, histories.items, *read, *left, *right, candidates, out, at)
            at += len(columns)
        np.sqrt(out, out=out)
        out[..., 0] = scores
        out[..., at : (at := at + len(layout.statistics))] = self.statistics[candidates]
        out[..., at : (at := at + totals.shape[1])] = np.log1p(totals)[:, None]
        if histories.steps is not None and len(histories.items):
            first_steps = histories.steps.take(histories.indptr[:-1], mode="clip")
            out[..., at] = np.log1p(first_steps * (sizes > 0))[:, None]
        if self.sequence:
            (places,) = weights[:, -1].nonzero()
            terms = self.sequence[0][histories.items[places]] * weights[places, -1:]
            queries = _row_sums(terms, places.searchsorted(histories.indptr))
            queries /= np.sqrt(np.einsum("ud,ud->u", queries, queries))[:, None] + 1e-20
            out[..., -1:] = self.sequence[1][candidates] @ queries[..., None]
        return out

    @cached_property
    def width(self) -> int:
        return len(self.layout.names)

    @cached_property
    def _readings(self) -> list[tuple[str, str]]:
        return [name.partition(" ")[::2] for name in self.layout.readings]

    def _weights(self, histories: Histories) -> np.ndarray:
        """Events × readings."""
        weights = np.zeros((len(histories.items), len(self._readings)), np.float32)
        for at, (name, detail) in enumerate(self._readings):
            if name in READINGS:
                weights[:, at] = READINGS[name](histories)
            elif name == "days" and histories.times is not None:
                ages = (histories.times - self.now) / (float(detail) * DAY)
                weights[:, at] = np.exp2(np.minimum(np.maximum(ages, -30), 0))
            elif detail in self.type_names and histories.types is not None:
                weights[:, at] = histories.types == self.type_names.index(detail)
        return weights

    @cached_property
    def _paths(self) -> dict[str, tuple[Sparse, Sparse, np.ndarray]]:
        size, readings = len(self.statistics), self.layout.readings
        identity = Sparse(np.arange(size + 1), np.arange(size, dtype="i4"), np.ones(size, "f4"))
        paths = {}
        for name, own in self.layout.graphs.items():
            left = identity if name == OWN else self.graphs[name]
            sides = left, left if name == ATTRIBUTES else identity
            paths[name] = (
                *(Sparse(*map(_read_only, m)) for m in sides),
                np.array([*map(readings.index, own)]),
            )
        return paths  # type: ignore[return-value]

    def _add_paths(self) -> Any:
        if self._calls <= _CALLS_BEFORE_KERNEL:
            return add_paths
        from graphcf.ranker import kernels

        return lambda indptr, items, *rest: kernels.add_paths(indptr, _read_only(items), *rest)

    def check(self, n_items: int) -> None:
        """Raise ValueError unless it is safe to use: the kernel checks no bounds."""
        for name in self.layout.graphs.keys() - {OWN}:
            columns = 2**31 if name == ATTRIBUTES else n_items
            check_table(self.graphs[name], n_items, columns)
            if self.graphs[name].values.min(initial=0) < 0:
                raise ValueError("a graph of the ranker has a negative weight")
        check_array("items' statistics", self.statistics, (n_items, len(self.layout.statistics)))
        if self.layout.sequence != bool(self.sequence):
            raise ValueError("the ranker's sequence model does not fit")
        for table in self.sequence or ():
            check_array("sequence vectors", table, (n_items, self.sequence[0].shape[-1]))  # type: ignore[index]
        if any(name == "days" and not float(detail) > 0 for name, detail in self._readings):
            raise ValueError("a half-life of the ranker is not positive")

    def to_arrays(self) -> dict[str, np.ndarray]:
        facts = json.dumps([self.layout, self.now, self.type_names]).encode()
        arrays = {"facts": np.frombuffer(facts, np.uint8), "statistics": self.statistics}
        arrays |= zip(("queries", "vectors"), self.sequence or (), strict=False)
        return arrays | join_groups({n: graph._asdict() for n, graph in self.graphs.items()})

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Features:
        layout, now, type_names = json.loads(arrays["facts"].tobytes())
        layout = Layout(dict(layout[0]), list(layout[1]), bool(layout[2]))
        graphs = {n: Sparse(**pick_group(arrays, n)) for n in layout.graphs if n != OWN}
        sequence = (arrays["queries"], arrays["vectors"]) if layout.sequence else None
        return cls(layout, graphs, arrays["statistics"], sequence, int(now), tuple(type_names))


def add_paths(
    indptr: np.ndarray, items: np.ndarray, weights: np.ndarray, columns: np.ndarray, most: int,
    *rest: Any,
) -> None:  # fmt: skip
    """out[u, c, first + r] += Σ weights[e, columns[r]] (left right.T)[items[e], candidates[u, c]]

    e runs over the last `most` events of the user u. `rest` is left, right, candidates, out, first.
    """
    left, right, (candidates, out, first) = Sparse(*rest[:3]), Sparse(*rest[3:6]), rest[6:]
    for user, own in enumerate(candidates):
        events = slice(max(indptr[user], indptr[user + 1] - most), indptr[user + 1])
        offsets, entries = entries_of(left.indptr, items[events])
        ends, wanted = entries_of(right.indptr, own)
        if len(wanted):
            keys, places = np.unique(right.indices[wanted], return_inverse=True)
            at = keys.searchsorted(left.indices[entries]).clip(max=len(keys) - 1)
            strengths = left.values[entries] * (keys[at] == left.indices[entries])
            terms = weights[events][:, columns].repeat(np.diff(offsets), 0) * strengths[:, None]
            np.add.at(sums := np.zeros((len(keys), len(columns)), np.float32), at, terms)
            found = _row_sums(sums[places] * right.values[wanted, None], ends)
            out[user, :, first : first + len(columns)] += found


def _row_sums(terms: np.ndarray, indptr: np.ndarray) -> np.ndarray:
    if len(indptr) == 2:
        return terms.sum(0, keepdims=True)
    sums = np.zeros((len(indptr) - 1, terms.shape[1]), np.float32)
    (filled,) = (indptr[1:] > indptr[:-1]).nonzero()
    sums[filled] = np.add.reduceat(terms, indptr[filled])
    return sums


def _read_only(array: np.ndarray) -> np.ndarray:
    """So that one compiled kernel serves a model in memory and a mapped one."""
    view = array.view()
    view.flags.writeable = False
    return view
