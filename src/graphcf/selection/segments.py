"""Parts of a test set to report apart: by user activity, item popularity, and new or repeat."""

from typing import NamedTuple

import numpy as np

from graphcf.evaluation.evaluator import Evaluator

ACTIVITY, POPULARITY, REPETITION = "user_activity", "item_popularity", "new_and_repeat"
REPEATED, NEW, BARRED = "Repeat items", "New items", "New items, with repeats barred"

_ACTIVITY_NAMES = "Light users", "Occasional users", "Regular users", "Heavy users"
_POPULARITY_NAMES = "Rare items", "Common items", "Top items"


class Group(NamedTuple):
    """The users or items with `low` to `high` training pairs, in every fold."""

    name: str
    label: str
    low: int
    high: float


class Segment(NamedTuple):
    """Some of the test pairs. Its metric is a mean over the users who have one of them."""

    label: str
    n_relevant: np.ndarray
    """For each user of the training data, their test pairs in this segment."""
    items: np.ndarray | None = None
    """Which items belong, if not all do."""
    seen: bool | None = None
    """Whether only pairs in the history belong, or only the others."""

    def holds(self, top: np.ndarray, seen: np.ndarray) -> np.ndarray:
        """Which places of some lists are filled from this segment."""
        places = top >= 0
        if self.items is not None:
            places &= self.items[top]
        return places if self.seen is None else places & (seen == self.seen)


def groups_of(evaluator: Evaluator) -> dict[str, list[Group]]:
    """Groups of about as many test users, and groups of items with about as many training pairs."""
    lengths, degrees = np.diff(evaluator.history.indptr), evaluator.history.item_degrees()
    unseen = Group("Items new since training", "0 users", 0, 0)
    return {
        ACTIVITY: _groups(lengths, evaluator.n_relevant > 0, _ACTIVITY_NAMES, "item"),
        POPULARITY: [unseen, *_groups(degrees, degrees, _POPULARITY_NAMES, "user")],
    }


def segments_of(evaluator: Evaluator, groups: dict[str, list[Group]]) -> dict[str, list[Segment]]:
    """Each breakdown's segments that have a test pair."""
    history, (users, items) = evaluator.history, evaluator.truth(with_new_items=True)
    lengths, wanted = np.diff(history.indptr), evaluator.n_relevant
    degrees = np.pad(history.item_degrees(), (0, evaluator.n_items + 1 - history.n_items))
    found: dict[str, list[Segment]] = {ACTIVITY: [], POPULARITY: [], REPETITION: []}
    for _, label, low, high in groups[ACTIVITY]:
        found[ACTIVITY].append(Segment(label, wanted * ((low <= lengths) & (lengths <= high))))
    for _, label, low, high in groups[POPULARITY]:
        members = (low <= degrees) & (degrees <= high)
        own = np.bincount(users[members[items]], minlength=len(wanted))
        found[POPULARITY].append(Segment(label, own, members))
    if evaluator.repeats:
        again = np.bincount(users[history.find(users, items) >= 0], minlength=len(wanted))
        found[REPETITION] = [
            Segment(REPEATED, again, seen=True),
            Segment(NEW, wanted - again, seen=False),
            Segment(BARRED, wanted - again),
        ]
    return {name: [s for s in parts if s.n_relevant.any()] for name, parts in found.items()}


def _groups(
    degrees: np.ndarray, weights: np.ndarray, names: tuple[str, ...], noun: str
) -> list[Group]:
    """Ranges of degree with about equal weight. Equal degrees stay together."""
    shares = np.arange(1, len(names)) / len(names)
    edges = np.quantile(degrees, shares, weights=weights.astype(float), method="inverted_cdf")
    highs = np.unique(edges[edges < degrees[weights > 0].max()]).tolist()
    if not highs:
        return [Group(f"All {names[0].split()[1]}", f"1 or more {noun}s", 1, np.inf)]
    groups = []
    lows = [1, *(high + 1 for high in highs)]
    for name, low, high in zip(names, lows, highs, strict=False):
        span = f"{low:,}" if low == high else f"{low:,}–{high:,}"
        groups.append(Group(name, f"{span} {noun}{'s' * (high > 1)}", low, high))
    return [*groups, Group(names[-1], f"{lows[-1]:,} or more {noun}s", lows[-1], np.inf)]
