"""Another tool's lists, lined up with a test set, and an account of what is odd in them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from graphcf.core.errors import DataError
from graphcf.data.pairs import entries_of

if TYPE_CHECKING:
    from graphcf.evaluation.evaluator import Evaluator
    from graphcf.io.ranked_lists import RankedLists


@dataclass(frozen=True)
class ListCounts:
    """Items are counted by the places that they take in the scored users' lists."""

    scored_users: int
    missing_users: int
    """Scored users without a list. They score 0."""
    short_lists: int
    """Those with some items, but fewer than k. The empty places are misses."""
    unknown_items: int
    """In neither the training data nor the test set. They are misses."""
    later_items: int
    """In the test set alone. They can be hits, but lists that know them may know more."""
    repeated_items: int
    """The same item again in one list. It keeps its best place, and later items move up."""
    seen_items: int
    """The user's own, where repeats are not scored. They are misses."""
    unscored_users: int
    """Users who have a list, and nothing in the test set to score it on."""
    blank_entries: int
    """Entries that lack a user or an item."""

    def phrases(self) -> list[str]:
        """One for each count that is not 0."""
        told = {
            "users without a list, who score 0": self.missing_users,
            "short lists": self.short_lists,
            "unknown items, counted as misses": self.unknown_items,
            "items new in the test, a sign of lists made after it began": self.later_items,
            "repeated items, counted once": self.repeated_items,
            "items that the user already had, counted as misses": self.seen_items,
            "lists of users with nothing to score": self.unscored_users,
            "entries without a user or an item": self.blank_entries,
        }
        return [f"{what}: {count:,}" for what, count in told.items() if count]


class GivenLists:
    """The top k of each list, in an evaluator's numbers for users and items."""

    def __init__(self, lists: RankedLists, evaluator: Evaluator, k: int) -> None:
        self._rows, self._lists = evaluator.rows, lists
        owners = lists.users.encode(evaluator.user_ids(evaluator.rows))
        (found,) = (owners >= 0).nonzero()
        offsets, entries = entries_of(lists.indptr, owners[found])
        sizes = np.diff(offsets)
        rows, places = found.repeat(sizes), np.arange(len(entries)) - offsets[:-1].repeat(sizes)
        items = evaluator.item_numbers(lists.items)[lists.indices[entries[places < k]]]
        rows, places = rows[places < k], places[places < k]
        self._top = np.full((len(owners), places.max(initial=0) + 1), -1, np.int32)
        self._top[rows, places] = items
        self._known_items = np.count_nonzero(items < evaluator.n_items)
        self.counts = ListCounts(
            scored_users=len(owners),
            missing_users=len(owners) - int(np.count_nonzero(sizes)),
            short_lists=int(np.count_nonzero((sizes > 0) & (sizes < k))),
            unknown_items=len(items) - int(self._known_items),
            later_items=int(self._known_items - (items < len(evaluator.train.all_items)).sum()),
            repeated_items=int(lists.repeated[owners[found]].sum()),
            seen_items=int(evaluator.is_left_out(evaluator.rows[rows], items).sum()),
            unscored_users=len(lists.users) - len(found),
            blank_entries=lists.blank,
        )

    def of(self, rows: np.ndarray) -> np.ndarray:
        return self._top[self._rows.searchsorted(rows)]

    def check(self, evaluator: Evaluator, label: str) -> None:
        """Lists that share no id with the data are a mistake, and not a score of 0."""
        if self._known_items:
            return
        role, theirs, ours = "item", self._lists.items, evaluator.train.items.decode([0])
        if self.counts.missing_users == self.counts.scored_users:
            role, theirs, ours = "user", self._lists.users, evaluator.user_ids(self._rows[:1])
        raise DataError(
            f"No {role} in {label} is one of the test's: it has {theirs.decode([0])[0]!r:.60} "
            f"({self._lists.understood}), and the data has {ours[0]!r:.60}. "
            "Write the log's own ids, and not a matrix's row or column numbers."
        )
