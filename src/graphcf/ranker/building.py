"""Which features a log allows, and computing their tables."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property

import numpy as np

from graphcf.backends.protocol import Backend, Sparse
from graphcf.data.histories import Histories
from graphcf.data.interactions import Interactions
from graphcf.data.outliers import DAY
from graphcf.graph import item_graphs
from graphcf.graph.edge_weights import span_in_days
from graphcf.ranker.features import ATTRIBUTES, NEIGHBOURS, OWN, SQUARED, VECTORS, Features, Layout

_ROW_SIZE = 100
_MOST_TYPES = 6
_SHARE_IN_BASKETS = 0.2  # with fewer events in company, equal times are only chance
_LEAST_SUPPORT = 2.0


def layout_for(data: Interactions, sequence: bool) -> Layout:
    histories, days = data.histories, span_in_days(data)
    order = ["last", "recent", "lasting"] * data.is_ordered
    half_lives = [f"days {days / parts:.3g}" for parts in (100, 20, 4)] if days else []
    types = []
    if histories.types is not None:
        counts, names = np.bincount(histories.types), data.type_names
        common = np.argsort(-counts, kind="stable")[: min(_MOST_TYPES, np.count_nonzero(counts))]
        types = [f"type {names[each]}" for each in common] if len(common) > 1 else []
    cart = ["cart"] * has_baskets(data)
    fresh = ["fresh"] * bool(days)
    graphs = {
        OWN: ["all", *order, *half_lives[1:], *types, *fresh],
        "together": ["all", *order[:2], *types, *fresh, *cart],
        "cosine": ["all"],
    }
    if order:
        graphs |= {"next": order + fresh, "previous": order + fresh, "onward": order}
    if cart:
        graphs["baskets"] = ["lasting", *cart, *fresh]
    # Beside the order of events these gain about 1%, and would make a request a third slower.
    likeness = () if order else (NEIGHBOURS, VECTORS)
    if likeness:
        graphs[SQUARED] = ["all"]
    if data.target_pairs is not data.pairs:
        graphs["targets"] = ["all", *types]
    if data.catalog is not None and data.catalog.is_descriptive:
        graphs[ATTRIBUTES] = ["all", *order[:2], *fresh, *cart]
    statistics = ["users", *half_lives, *types, *["age"] * bool(days)]
    statistics += ["lately"] * (data.is_ordered and not days)
    statistics += ["repeat rate"] * (data.pairs.repeats is not None)
    return Layout(graphs, statistics, sequence and data.is_ordered, likeness)


def has_baskets(data: Interactions) -> bool:
    if not data.is_ordered:
        return False
    sizes = baskets_of(data.histories).sizes
    return bool(sizes[sizes > 1].sum() >= _SHARE_IN_BASKETS * sizes.sum())


def baskets_of(histories: Histories) -> Histories:
    """The same events, with a row for each basket."""
    assert histories.steps is not None
    begins = np.ones(len(histories.items) + 1, bool)
    begins[1:-1] = histories.steps[1:] != histories.steps[:-1]
    begins[histories.indptr] = True
    return histories._replace(indptr=begins.nonzero()[0])


class Graphs:
    """A log's graphs and statistics, each made when a layout asks for it."""

    def __init__(self, backend: Backend, data: Interactions) -> None:
        self._backend, self._data, self.histories = backend, data, data.histories
        self._degrees = data.pairs.item_degrees().astype(np.float64)
        self._now = 0 if data.pairs.times is None else int(data.pairs.times.max())

    def features(self, layout: Layout, sequence: tuple[np.ndarray, np.ndarray] | None) -> Features:
        data = self._data
        builders: dict[str, Callable[[], Sparse]] = {
            "together": lambda: self._together(self._distinct),
            "targets": self._targets,
            "cosine": self._cosine,
            "next": lambda: self._succession(0.3),
            "previous": lambda: self._succession(0.8, back=True),
            "onward": lambda: self._onward(sequence),
            "baskets": self._baskets,
            ATTRIBUTES: lambda: self.attributes[0],
            NEIGHBOURS: lambda: item_graphs.users_of_items(data.pairs),
        }
        graphs = {name: builders[name]() for name in layout.stored_graphs}
        statistics = np.stack([self._statistic(name) for name in layout.statistics], 1, dtype="f4")
        return Features(layout, graphs, statistics, sequence, self._now, data.type_names)

    @cached_property
    def attributes(self) -> tuple[Sparse, list[str]]:
        return item_graphs.attribute_matrix(self._data.catalog, len(self._degrees))

    def symmetric_succession(self) -> Sparse:
        """D^-½ (S + Sᵀ) D^-½, for the sequence model to propagate over."""
        size = len(self._degrees)
        forward = item_graphs.succession(self._backend, self.histories, np.ones(size), 0.5, 30)
        both = item_graphs.to_scipy(forward, size)
        both = both + both.T
        scale = np.maximum(both.sum(1), 1e-9) ** -0.5
        return item_graphs.from_scipy(both * scale * scale[:, None])

    @cached_property
    def _distinct(self) -> Histories:
        """Each user's items, the latest last."""
        pairs = self._data.pairs
        rows = Histories(pairs.indptr, pairs.indices, times=pairs.times)
        return (
            rows
            if rows.times is None
            else rows.at(rows.indptr, np.lexsort((rows.times, rows.users())))
        )

    def _together(self, groups: Histories, weights: np.ndarray | float = 1.0) -> Sparse:
        """A large group says less about any two of its items."""
        weights = weights * np.maximum(groups.sizes, 1) ** -0.5
        scale = self._degrees**-0.3
        table = item_graphs.cooccurrence(self._backend, groups, weights, scale, _ROW_SIZE)
        return item_graphs.scaled_rows(table, self._degrees**-0.5)

    def _targets(self) -> Sparse:
        pairs = self._data.target_pairs
        return self._together(Histories(pairs.indptr, pairs.indices))

    def _cosine(self) -> Sparse:
        """Damped, so that two rare items which one user shares do not come first."""
        groups, scale = self._distinct, (self._degrees + _LEAST_SUPPORT) ** -0.5
        table = item_graphs.cooccurrence(
            self._backend, groups, np.ones(len(groups.sizes)), scale, _ROW_SIZE
        )
        return item_graphs.scaled_rows(table, scale)

    def _baskets(self) -> Sparse:
        baskets, days = baskets_of(self.histories), span_in_days(self._data)
        if baskets.times is None or not days:
            return self._together(baskets)
        return self._together(baskets, self._faded(baskets.times[baskets.indptr[:-1]], days / 8))

    def _succession(self, decay: float, back: bool = False) -> Sparse:
        scale = self._degrees**-0.25
        table = item_graphs.succession(self._backend, self.histories, scale, decay, _ROW_SIZE, back)
        return item_graphs.scaled_rows(table, self._degrees**-0.5)

    def _onward(self, sequence: tuple[np.ndarray, np.ndarray] | None) -> Sparse:
        """What comes soon after an item: by the counts, and by any sequence model."""
        counted, size = self._succession(0.8), len(self._degrees)
        if sequence is None:
            return counted
        queries, vectors = sequence
        queries = queries / (np.linalg.norm(queries, axis=1, keepdims=True) + 1e-20)
        # The model's cosines are lifts, which would favour the rarest items.
        queries = np.column_stack([queries, np.full(size, 0.08, np.float32)])
        vectors = np.column_stack([vectors, np.log(self._degrees, dtype=np.float32)])
        learned = item_graphs.nearest(self._backend, queries, vectors, _ROW_SIZE)
        first, second = (item_graphs.to_scipy(each, size) for each in (counted, learned))
        return item_graphs.from_scipy(first + second * (first.sum() / max(second.sum(), 1e-20)))

    def _statistic(self, name: str) -> np.ndarray:
        """Counts are relative to the mean item's, so that they compare from one log to the next."""
        pairs, histories, (kind, _, detail) = self._data.pairs, self.histories, name.partition(" ")
        if kind == "age":
            assert histories.times is not None
            # Blank and stray dates are at the log's start, and would make a new hit look old.
            (dated,) = (histories.times > (start := histories.times.min())).nonzero()
            first = np.full(pairs.n_items, self._now + 1)
            np.minimum.at(first, histories.items[dated], histories.times[dated])
            days = (self._now - np.where(first > self._now, start, first)) / DAY
            return np.log(days / max(span_in_days(self._data), 1e-3) + 0.01).clip(max=-0.7)
        if kind == "repeat":
            again = np.zeros(len(pairs)) if pairs.repeats is None else pairs.repeats
            return np.log(
                (np.bincount(pairs.indices, again) + 3 * again.mean() + 1e-3) / (self._degrees + 3)
            )
        counts: np.ndarray = self._degrees
        if kind == "days":
            assert pairs.times is not None
            counts = np.bincount(pairs.indices, self._faded(pairs.times, float(detail)))
        elif kind == "lately":
            assert histories.steps is not None
            counts = np.bincount(histories.items, 0.6**histories.steps)
        elif kind == "type":
            is_type = (np.array(self._data.type_names) == detail)[histories.types]
            counts = np.bincount(histories.items, is_type)
        return np.log(counts / max(counts.mean(), 1e-20) + 0.05)

    def _faded(self, times: np.ndarray, half_life: float) -> np.ndarray:
        return np.exp2(np.maximum((times - self._now) / (half_life * DAY), -30))
