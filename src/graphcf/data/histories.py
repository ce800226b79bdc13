"""Each user's events in order, which is what a signal reads of them."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from graphcf.data.events import Events
from graphcf.data.pairs import entries_of

STORED, FRESH, CART = range(3)
"""Where an event comes from: the model's log, a request's history, or its cart."""


class Histories(NamedTuple):
    """Liked events in CSR form: a row for each user, oldest first. A column may be None."""

    indptr: np.ndarray
    items: np.ndarray
    steps: np.ndarray | None = None
    """int32: how many baskets the user has had since. An event by itself is a basket too."""
    times: np.ndarray | None = None
    types: np.ndarray | None = None
    origins: np.ndarray | None = None
    """uint8. None if all are STORED."""

    @classmethod
    def of(cls, events: Events, n_users: int, is_target: np.ndarray | None) -> Histories:
        """Events without any order are grouped by basket, or else end with the targets."""
        within = events.times
        if within is None and not events.ordered:
            within = is_target if events.baskets is None else events.baskets
        order = np.lexsort([events.users] if within is None else [within, events.users])
        events = events.select(order)
        indptr, steps = events.users.searchsorted(np.arange(n_users + 1)), None
        if events.times is not None or events.ordered or events.baskets is not None:
            begins = np.ones(len(events), bool)
            if events.times is not None:
                begins[1:] = events.times[1:] != events.times[:-1]
            if (baskets := events.baskets) is not None:
                begins[1:] = np.where(baskets[1:] < 0, begins[1:], baskets[1:] != baskets[:-1])
            steps = steps_back(indptr, begins)
        return cls(indptr, events.items, steps, events.times, events.types)

    @property
    def sizes(self) -> np.ndarray:
        return self.indptr[1:] - self.indptr[:-1]

    def users(self) -> np.ndarray:
        """The row of each event."""
        return np.arange(len(self.indptr) - 1).repeat(self.sizes)

    def take(self, rows: np.ndarray) -> Histories:
        """The given rows. One that it lacks, such as -1, is empty."""
        if len(rows) == 1:  # most requests, so it takes views and copies nothing
            row = rows.item()
            is_known = 0 <= row < len(self.indptr) - 1
            start, stop = self.indptr[row : row + 2].tolist() if is_known else (0, 0)
            return self.at(np.array((0, stop - start)), slice(start, stop))
        return self.spans(*(self.indptr.take(rows + end, mode="clip") for end in (0, 1)))

    def spans(self, starts: np.ndarray, stops: np.ndarray) -> Histories:
        """A row for each run of events."""
        offsets, entries = entries_of(
            np.stack([starts, stops], 1).ravel(), 2 * np.arange(len(starts))
        )
        return self.at(offsets, entries)

    def select(self, keep: np.ndarray) -> Histories:
        (kept,) = keep.nonzero()
        return self.at(kept.searchsorted(self.indptr), kept)

    def at(self, indptr: np.ndarray, entries: np.ndarray | slice) -> Histories:
        columns: Any = [None if column is None else column[entries] for column in self[1:]]
        return Histories(indptr, *columns)

    def followed_by(self, later: Histories) -> Histories:
        """Each row with the events of `later`'s after it. `later` has every column."""
        if not len(self.items):
            return later
        assert later.steps is not None
        steps, is_one = self.steps, len(self.indptr) == 2
        if steps is not None and is_one:  # most requests
            steps = steps + (later.steps.item(0) + 1 if len(later.steps) else 0)
        elif steps is not None:
            added = np.append(later.steps + 1, 0)[later.indptr[:-1]] * (later.sizes > 0)
            steps = steps + added.astype(np.int32).repeat(self.sizes)
        earlier = self.items, steps, self.times, self.types, np.zeros(len(self.items), np.uint8)
        columns: Any = [
            None if ours is None or theirs is None else np.concatenate((ours, theirs))
            for ours, theirs in zip(earlier, later[1:], strict=True)
        ]
        both = Histories(self.indptr + later.indptr, *columns)
        if is_one:
            return both
        return both.at(both.indptr, np.append(self.users(), later.users()).argsort(kind="stable"))


def steps_back(indptr: np.ndarray, begins: np.ndarray) -> np.ndarray:
    """`Histories.steps`, from which events begin a basket."""
    counted = np.add.accumulate(begins, dtype=np.int32)
    if len(indptr) == 2:  # most requests
        return counted[-1:] - counted
    sizes = indptr[1:] - indptr[:-1]
    return counted[indptr[1:][sizes > 0] - 1].repeat(sizes[sizes > 0]) - counted
