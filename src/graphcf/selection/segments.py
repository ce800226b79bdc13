"""Parts of a test set to report apart: by user activity, item popularity, and new or repeat."""

from typing import NamedTuple

import numpy as np

from graphcf.evaluation.evaluator import Evaluator

_ACTIVITY_GROUPS = 4
_POPULARITY_GROUPS = 3


class Segment(NamedTuple):
    """Some of the test pairs. Its metric is a mean over the users who have one of them."""

    label: str
    n_relevant: np.ndarray
    """For each user of the training data, their test pairs in this segment."""
    items: np.ndarray | None = None
    """Which items belong, if not all do."""
    seen: bool | None = None
    """Whether only pairs in the history belong, or only the others."""
    barred: bool = False
    """Whether it is measured on lists of its own, in which repeats are barred."""

    @property
    def users(self) -> int:
        return int(np.count_nonzero(self.n_relevant))

    @property
    def pairs(self) -> int:
        return int(self.n_relevant.sum())

    def holds(self, top: np.ndarray, seen: np.ndarray) -> np.ndarray:
        """Which places of some lists are filled from this segment."""
        places = top >= 0
        if self.items is not None:
            places &= self.items[top]
        return places if self.seen is None else places & (seen == self.seen)


def by_activity(evaluator: Evaluator) -> list[Segment]:
    """Up to four groups of about as many test users, by the length of their history."""
    degrees = np.diff(evaluator.history.indptr)
    return [
        Segment(label, evaluator.n_relevant * members)
        for label, members in _ranges(degrees, evaluator.n_relevant > 0, _ACTIVITY_GROUPS, "item")
    ]


def by_popularity(evaluator: Evaluator) -> list[Segment]:
    """Up to three groups of items with about as many training pairs, by their number of users."""
    history, (users, items) = evaluator.history, evaluator.truth()
    degrees = history.item_degrees()
    segments = [
        Segment(label, np.bincount(users[members[items]], minlength=history.n_users), members)
        for label, members in _ranges(degrees, degrees, _POPULARITY_GROUPS, "user")
    ]
    return [segment for segment in segments if segment.pairs]


def by_repetition(evaluator: Evaluator) -> list[Segment]:
    """Items that are new to the user, and those that they have had. Empty without `repeats`."""
    if not evaluator.repeats:
        return []
    history, (users, items) = evaluator.history, evaluator.truth()
    again = np.bincount(users[history.find(users, items) >= 0], minlength=history.n_users)
    segments = (
        Segment("Repeat items", again, seen=True),
        Segment("New items", evaluator.n_relevant - again, seen=False),
        Segment("New items, with repeats barred", evaluator.n_relevant - again, barred=True),
    )
    return [segment for segment in segments if segment.pairs]


def _ranges(
    degrees: np.ndarray, weights: np.ndarray, count: int, noun: str
) -> list[tuple[str, np.ndarray]]:
    """Labelled masks over ranges of degree with about equal weight. Equal degrees stay together."""
    shares = np.arange(1, count) / count
    edges = np.quantile(degrees, shares, weights=weights.astype(float), method="inverted_cdf")
    group, ranges = np.searchsorted(edges, degrees), []
    for each in np.unique(group[weights > 0]):
        members = (group == each) & (weights > 0)
        low, high = degrees[members].min(), degrees[members].max()
        span = f"{low:,}" if low == high else f"{low:,}–{high:,}"
        ranges.append((f"{span} {noun}{'s' * int(high > 1)}", members))
    return ranges
