"""Who interacted with what: the input of every model."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from graphcf.core.errors import ConfigError, DataError
from graphcf.core.ranks import ALONE, Ranks
from graphcf.data import splits
from graphcf.data.catalog import Catalog
from graphcf.data.ids import IdMap
from graphcf.data.merging import in_parallel, merge
from graphcf.data.pairs import Events, Pairs
from graphcf.data.report import ReadReport
from graphcf.data.shards import Shard


@dataclass(frozen=True, eq=False, repr=False)
class Interactions:
    """Distinct user-item pairs over dense indices. Every user and item has at least one pair.

    Under `torchrun` it holds one rank's users, and every rank's items.
    """

    users: IdMap
    items: IdMap
    pairs: Pairs
    catalog: Catalog | None = None
    weights_requested: bool = False
    """Whether models should use `pairs.weights`."""
    report: ReadReport = field(default_factory=ReadReport)
    rated: bool = False
    """The weights are ratings rather than counts."""
    log: Events | None = None
    """The unmerged events, kept only if they have times and some pair repeats."""
    among: tuple[Shard, IdMap] | None = None
    """If other ranks have users too: where these stand among them all, and all of their ids."""

    @classmethod
    def from_events(
        cls,
        users: IdMap,
        items: IdMap,
        events: Events,
        *,
        catalog: Catalog | None = None,
        weights_requested: bool = False,
        report: ReadReport | None = None,
        ranks: Ranks = ALONE,
    ) -> Interactions:
        """Merge `events`, which index `users` and `items`, and drop the ids that have none.

        All of a user's events are on one of the `ranks`.
        """
        has_user, has_item = in_parallel(
            lambda side: _present(*side), [(events.users, len(users)), (events.items, len(items))]
        )
        any_has_user, has_item = ranks.union(has_user), ranks.union(has_item)
        if ranks.anywhere(ranks.count > 1 and not len(events)):
            raise DataError(f"The data has too few users for {ranks.count} ranks. Use fewer.")
        user_indices, item_indices = in_parallel(
            lambda side: _compact(*side), [(events.users, has_user), (events.items, has_item)]
        )
        events = replace(events, users=user_indices, items=item_indices)
        own, items = users.select(has_user), items.select(has_item)
        pairs, among = merge(events, len(own), len(items)), None
        if ranks.count > 1:
            everyone, numbers = users.select(any_has_user), np.flatnonzero(has_user[any_has_user])
            among = Shard(ranks, numbers, len(everyone), ranks.total(len(pairs))), everyone
        return cls(
            own,
            items,
            pairs,
            None if catalog is None else catalog.select(has_item),
            weights_requested,
            report or ReadReport(rows=len(events)),
            events.rated,
            events if events.times is not None and len(events) > len(pairs) else None,
            among,
        )

    @cached_property
    def shard(self) -> Shard:
        return self.among[0] if self.among else Shard.alone(self.pairs)

    @property
    def all_users(self) -> IdMap:
        return self.among[1] if self.among else self.users

    @property
    def ranks(self) -> Ranks:
        return self.among[0].ranks if self.among else ALONE

    def __len__(self) -> int:
        return len(self.pairs)

    def __repr__(self) -> str:
        return (
            f"Interactions({len(self.users):,} users, {len(self.items):,} items, "
            f"{len(self.pairs):,} pairs)"
        )

    def events(self) -> Events:
        """Every event if there are times; otherwise one for each pair."""
        if self.log is not None:
            return self.log
        pairs = self.pairs
        extras = pairs.weights, pairs.times, self.rated, pairs.repeats
        return Events(pairs.user_indices(), pairs.indices, *extras)

    def split(
        self,
        method: str | None = None,
        *,
        test_share: float = 0.2,
        at: splits.Moment | None = None,
        seed: int = 0,
    ) -> tuple[Interactions, Interactions]:
        """A training and a test half, each with its own id maps.

        - "time", the default when times differ: one cut-off for everyone, `at` or the one that
          leaves `test_share` of the events. A pair that recurs after it is in both halves.
        - "random", the default otherwise: `test_share` of each user's pairs, never all of them.
        - "last": each user's latest event or basket, unless it is their only one.
        """
        method = self.split_method(method, at)
        if not 0 < test_share < 1:
            raise ConfigError(f"The test share is {test_share}; it must lie between 0 and 1.")
        if seed < 0:
            raise ConfigError(f"The seed is {seed}; it must be 0 or more.")
        events = self.events()
        if method == "random":
            is_test = splits.random_per_user(self.pairs, test_share, seed)
            if self.log is not None:
                is_test = is_test[self.pairs.find(events.users, events.items)]
            problem = "no user has two items"
        elif events.times is None:
            raise DataError(
                f"A split by {method!r} needs times, and the data has none. "
                "Name the column with --time-col, or use --method random."
            )
        elif method == "last":
            is_test = splits.last_per_user(events.users, events.times, len(self.users))
            problem = "no user has events at two different times"
        else:
            times = events.times
            if at is None:
                cut = self.ranks.decided(lambda: splits.cut_off(times, test_share))
            else:
                cut = splits.to_microseconds(at)
            is_test = times >= cut
            first, last = splits.format_time(times.min()), splits.format_time(times.max())
            problem = f"the cut-off {at} must be after {first} and no later than {last}"
        if self.ranks.anywhere(is_test.all() or not is_test.any()):
            raise DataError(f"The split leaves one half empty: {problem}.")
        return self._of(events.select(~is_test)), self._of(events.select(is_test))

    def split_events(self, test_share: float, seed: int) -> tuple[Interactions, Interactions]:
        """A random split of events rather than pairs, so that a repeat can be in both halves."""
        pairs = self.pairs
        counts = 1 + (np.zeros(len(pairs), np.int32) if pairs.repeats is None else pairs.repeats)
        held = np.random.default_rng(seed).binomial(counts, test_share).astype(np.int32)
        if self.ranks.anywhere(not 0 < held.sum() < counts.sum()):
            raise DataError("The split leaves one half empty: there are too few events.")

        def half(kept: np.ndarray) -> Interactions:
            weights = pairs.weights
            if weights is not None and not self.rated:  # or a total would give the other half away
                weights = weights * (kept / counts).astype(np.float32)
            extras = weights, pairs.times, self.rated, kept - 1
            return self._of(Events(pairs.user_indices(), pairs.indices, *extras).select(kept > 0))

        return half(counts - held), half(held)

    def split_method(self, method: str | None = None, at: splits.Moment | None = None) -> str:
        """The method that `split` takes for these arguments."""
        if method is None:
            times = self.events().times if self.pairs.times is not None else None
            timed = times is not None and times.min() < times.max()
            return "time" if timed or at is not None else "random"
        if method not in splits.METHODS:
            raise ConfigError(f"{method!r} is not a split method. Choose from {splits.METHODS}.")
        if at is not None and method != "time":
            raise ConfigError(f"A cut-off applies to the method 'time', not {method!r}. Drop one.")
        return method

    def core(self, min_degree: int) -> Interactions:
        """The k-core: the largest part in which every user and item has `min_degree` pairs."""
        users, items = self.pairs.user_indices(), self.pairs.indices
        while True:
            good_user = np.bincount(users, minlength=len(self.users)) >= min_degree
            item_degrees = np.bincount(items, minlength=len(self.items))
            self.ranks.add_up(item_degrees)
            good_item = item_degrees >= min_degree
            keep = good_user[users] & good_item[items]
            if not self.ranks.anywhere(not keep.all()):
                break
            users, items = users[keep], items[keep]
        if not self.ranks.anywhere(len(users)):
            raise DataError(
                f"No user and item both keep {min_degree} pairs. Lower --min-degree, or drop it."
            )
        events = self.events()
        return self._of(events.select(good_user[events.users] & good_item[events.items]))

    def _of(self, events: Events) -> Interactions:
        if self.among:
            events = replace(events, users=self.shard.numbers.astype(np.int32)[events.users])
        return Interactions.from_events(
            self.all_users,
            self.items,
            events,
            catalog=self.catalog,
            weights_requested=self.weights_requested,
            ranks=self.ranks,
        )


def _present(indices: np.ndarray, size: int) -> np.ndarray:
    present = np.zeros(size, dtype=bool)
    present[indices] = True
    return present


def _compact(indices: np.ndarray, present: np.ndarray) -> np.ndarray:
    """`indices` renumbered over the ids that are present."""
    return indices if present.all() else (present.cumsum(dtype=np.int32) - 1)[indices]
