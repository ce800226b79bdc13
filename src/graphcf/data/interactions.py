"""A log in memory: its events, and the pairs that models learn from."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from graphcf.core.errors import ConfigError, DataError
from graphcf.core.processes import ALONE, Processes
from graphcf.data import splits
from graphcf.data.catalog import Catalog
from graphcf.data.events import Events
from graphcf.data.histories import Histories
from graphcf.data.ids import IdMap
from graphcf.data.merging import in_parallel, merge
from graphcf.data.numbering import Numbering, present, union
from graphcf.data.outliers import Period, crawlers
from graphcf.data.pairs import Pairs
from graphcf.data.report import ReadReport
from graphcf.data.shards import Shard, SharedUsers

_CRAWLERS_NAMED = 5


@dataclass(frozen=True, eq=False, repr=False)
class Interactions:
    """`users`, `items` and `pairs` are what models learn from: each id there has a pair.

    `all_users` and `all_items` go on numbering where those end, with the ids that have only avoided
    events or are in the catalogue alone. The events and the catalogue use those numbers.
    Under `torchrun` it holds one process's users, and all of the items.
    """

    users: IdMap
    items: IdMap
    pairs: Pairs
    all_users: IdMap
    all_items: IdMap
    catalog: Catalog | None = None
    weights_requested: bool = False
    """Whether models should use `pairs.weights`."""
    rated: bool = False
    """The weights are ratings rather than counts."""
    log: Events | None = None
    """The events, unless the pairs say all that they did."""
    rules: dict[str, Any] = field(default_factory=dict)
    """How the log was read, so that later events are read in the same way."""
    crawlers: tuple[str, ...] = ()
    """The users who were left out as crawlers."""
    mode: int | None = None
    """The most permissions that a file may have which holds these histories."""
    report: ReadReport = field(default_factory=ReadReport)
    source: Any = None
    """The reader's note of where the log is."""
    unscreened: Interactions | None = None
    """With its crawlers, whom an update judges again beside the model's own users."""
    shared: SharedUsers | None = None
    """If other processes have users too: where these stand among them."""

    @classmethod
    def from_events(
        cls,
        users: IdMap,
        items: IdMap,
        events: Events,
        *,
        catalog: Catalog | None = None,
        listed: np.ndarray | None = None,
        report: ReadReport | None = None,
        processes: Processes = ALONE,
        **facts: Any,
    ) -> Interactions:
        """Derive the pairs from `events`, which index `users` and `items`.

        Ids without events are dropped, but for the items that are true in `listed`. `facts` are
        other fields, such as `rules`. All of a user's events are on one of the `processes`.
        """
        liked = events.liked()
        if processes.anywhere(processes.count > 1 and not len(liked)):
            raise DataError(f"The data has too few users for {processes.count} ranks. Use fewer.")
        sides = [(liked.users, len(users)), (liked.items, len(items))]
        if liked is not events:
            sides += [(events.users, len(users)), (events.items, len(items))]
        masks = in_parallel(lambda side: present(*side), sides)
        (paired_user, paired_item), (has_user, has_item) = masks[:2], masks[-2:]
        has_item = processes.union(has_item if listed is None else has_item | listed)
        by_user = Numbering.of(users, paired_user, has_user)
        by_item = Numbering.of(items, processes.union(paired_item), has_item)

        def renumbered(some: Events) -> Events:
            jobs = (by_user, some.users), (by_item, some.items)
            new_users, new_items = in_parallel(lambda job: job[0].of_old(job[1]), jobs)
            return replace(some, users=new_users, items=new_items)

        if liked is events:
            liked = events = renumbered(events)
        else:
            liked, events = renumbered(liked), renumbered(events)
        if events.times is not None and liked.times is not None:
            liked = replace(liked, times=Period.of(events.times, processes).clamped(liked.times))
        pairs, shared = merge(liked, len(by_user.paired), len(by_item.paired)), None
        if processes.count > 1:
            everyone = Numbering.of(users, processes.union(paired_user), processes.union(has_user))
            numbers = everyone.of_old(by_user.old_indices())
            sizes = len(everyone.paired), processes.total(len(pairs))
            shard = Shard(processes, numbers[: pairs.n_users].astype(np.int64), *sizes)
            shared = SharedUsers(shard, everyone.paired, everyone.all, numbers)
        details = set(events.columns()) - {"users", "items", "repeats"}
        if not processes.anywhere(len(events) > len(pairs)):
            details -= {"weights"}
        return cls(
            by_user.paired,
            by_item.paired,
            pairs,
            by_user.all,
            by_item.all,
            None if catalog is None else catalog.take(by_item.old_indices()),
            rated=events.rated,
            log=events if details or events.ordered else None,
            report=report or ReadReport(rows=len(events)),
            shared=shared,
            **facts,
        )

    @cached_property
    def shard(self) -> Shard:
        return self.shared.shard if self.shared else Shard.alone(self.pairs)

    @property
    def processes(self) -> Processes:
        return self.shared.shard.processes if self.shared else ALONE

    def __len__(self) -> int:
        return len(self.pairs)

    def __repr__(self) -> str:
        return (
            f"Interactions({len(self.users):,} users, {len(self.items):,} items, "
            f"{len(self.pairs):,} pairs)"
        )

    def events(self) -> Events:
        """Every event. A log of plain pairs has one entry for each pair."""
        if self.log is not None:
            return self.log
        pairs = self.pairs
        extras = pairs.weights, pairs.times, self.rated, pairs.repeats
        return Events(pairs.user_indices(), pairs.indices, *extras)

    @property
    def type_names(self) -> tuple[str, ...]:
        return () if self.log is None else self.log.type_names

    @property
    def targets(self) -> tuple[str, ...]:
        return () if self.log is None else self.log.targets

    @cached_property
    def is_ordered(self) -> bool:
        """Whether it says which of a user's events came first."""
        if self.log is None or self.pairs.times is None:
            return self.log is not None and self.log.ordered
        return self.processes.anywhere(len(self) and np.ptp(self.pairs.times))

    def is_target(
        self, types: np.ndarray | None, targets: tuple[str, ...] = ()
    ) -> np.ndarray | None:
        """Which of these events are of its `targets`, or of the given ones. None if all are."""
        if types is None or not (targets := targets or self.targets):
            return None
        wanted = set(map(str.casefold, targets))
        return np.array([name.casefold() in wanted for name in self.type_names])[types]

    def pairs_of(self, targets: tuple[str, ...]) -> Pairs:
        """The pairs that have an event of one of these types."""
        if self.log is None or self.log.types is None or not targets:
            return self.pairs
        liked = self.log.liked()
        keys = np.unique(liked.pair_keys()[self.is_target(liked.types, targets)])
        return self.pairs if len(keys) == len(self) else Pairs.from_keys(keys, *self.pairs.shape)

    @cached_property
    def target_pairs(self) -> Pairs:
        """What lists should foretell, and so do not offer again. A viewed item is still wanted."""
        return self.pairs_of(self.targets)

    @cached_property
    def histories(self) -> Histories:
        if self.log is None:
            return Histories(self.pairs.indptr, self.pairs.indices)
        liked = self.log.liked()
        if liked.times is not None and self.log.times is not None:
            liked = replace(liked, times=Period.of(self.log.times, ALONE).clamped(liked.times))
        return Histories.of(liked, len(self.users), self.is_target(liked.types))

    def excluded(self, repeats: bool) -> Pairs:
        """For each of `all_users`, the items never to offer: those that they avoid, and their own
        unless lists may hold `repeats`."""
        return self.exclusions[not repeats]

    @cached_property
    def exclusions(self) -> tuple[Pairs, Pairs]:
        """The avoided pairs, and those together with the target pairs."""
        log, shape = self.log, (len(self.all_users), len(self.items))
        if log is None or log.avoided is None:
            return Pairs.from_keys(np.zeros(0, np.int64), *shape), self.target_pairs
        own = self.target_pairs.keys()
        both = np.union1d(own, log.select(log.avoided & (log.items < shape[1])).pair_keys())
        avoided = np.delete(both, both.searchsorted(own))
        return Pairs.from_keys(avoided, *shape), Pairs.from_keys(both, *shape)

    def select(self, keep: np.ndarray) -> Interactions:
        """The log of those of `events()` that are true in `keep`."""
        return self.with_events(self.events().select(keep))

    def with_events(self, events: Events, keep_described: bool = False) -> Interactions:
        """Another log, of events that are numbered as this one's.

        With `keep_described`, an item that has attributes stays though it loses all its events.
        """
        users, listed = self.all_users, None
        if self.shared:
            users = self.shared.all_users
            events = replace(events, users=self.shared.numbers[events.users])
        if len(self.all_items) > len(self.items):
            listed = ~self.processes.union(present(self.events().items, len(self.all_items)))
        if keep_described and self.catalog is not None:
            listed = self.catalog.has_attributes() | (False if listed is None else listed)
        return Interactions.from_events(
            users,
            self.all_items,
            events,
            catalog=self.catalog,
            listed=listed,
            processes=self.processes,
            weights_requested=self.weights_requested,
            rules=self.rules,
            crawlers=self.crawlers,
            mode=self.mode,
        )

    def with_catalog(self, ids: IdMap, catalog: Catalog) -> Interactions:
        """Take up a catalogue that has a row for each of `ids`, with the items that are new."""
        items, old_places, new_places = union(self.all_items, ids, keep_integers=True)
        paired = present(old_places[: len(self.items)], len(items))
        numbering = Numbering.of(items, paired, np.ones(len(items), bool))
        old_places = numbering.of_old(old_places)
        new_places = np.where(new_places < 0, -1, numbering.of_old(new_places))
        merged = Catalog.overlay(len(items), (self.catalog, old_places), (catalog, new_places))
        log = self.log
        if log is not None and log.avoided is not None:
            log = replace(log, items=old_places[log.items])
        uncut = self.unscreened and self.unscreened.with_catalog(ids, catalog)
        return replace(self, all_items=numbering.all, catalog=merged, log=log, unscreened=uncut)

    def screened(self, keep_crawlers: bool = False) -> Interactions:
        """The log without its crawlers. Its report names them, and counts the stray dates."""
        data, report, processes = self, self.report, self.processes
        if len(self) and not keep_crawlers:
            found = crawlers(self.pairs, processes).nonzero()[0]
            found = np.union1d(found, self.all_users.encode(self.crawlers))
            found = found[found >= 0]
            if names := [
                str(one) for part in processes.gather(self.all_users.decode(found)) for one in part
            ]:
                events = self.events()
                theirs = np.isin(events.users, found)
                report.skip("by a crawler", processes.total(int(events.counts()[theirs].sum())))
                shown = ", ".join(f"{name!r:.60}" for name in sorted(names)[:_CRAWLERS_NAMED])
                report.note(
                    f"Left out as crawlers, with far more events than anyone else: {shown}"
                    f"{', …' * (len(names) > _CRAWLERS_NAMED)}. --keep-crawlers keeps them."
                )
                known = tuple(sorted({*self.crawlers, *names}))
                kept = self.select(~theirs)
                data = replace(
                    kept, crawlers=known, report=report, source=self.source, unscreened=self
                )
        if data.log is not None and data.log.times is not None:
            for line in Period.of(data.log.times, processes).notes():
                report.note(line)
        return data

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
        - "last", the default when the log is in order: each user's latest
          event or basket, unless it is their only one.
        """
        method = self.split_method(method, at)
        if not 0 < test_share < 1:
            raise ConfigError(f"The test share is {test_share}; it must lie between 0 and 1.")
        if seed < 0:
            raise ConfigError(f"The seed is {seed}; it must be 0 or more.")
        events = self.events()
        if method == "random":
            is_test = splits.random_per_user(self.target_pairs, test_share, seed)
            if self.log is not None:
                places = self.target_pairs.find(events.users, events.items)
                is_test = np.append(is_test, False)[places]
                if (is_target := self.is_target(events.types)) is not None:
                    is_test &= is_target  # a held-out purchase leaves its views
            problem = "no user has two items"
        else:
            is_test, problem = splits.by_time(events, method, test_share, at, self.processes)
        liked = is_test if events.avoided is None else is_test[~events.avoided]
        if self.processes.anywhere(liked.all() or not liked.any()):
            raise DataError(f"The split leaves one half empty: {problem}.")
        return self.with_events(events.select(~is_test)), self.with_events(events.select(is_test))

    def split_events(self, test_share: float, seed: int) -> tuple[Interactions, Interactions]:
        """A random split of events rather than pairs, so that a repeat can be in both halves."""
        events = self.events()
        counts = events.counts()
        held = np.random.default_rng(seed).binomial(counts, test_share).astype(np.int32)
        if events.avoided is not None:
            held[events.avoided] = 0
        if (is_target := self.is_target(events.types)) is not None:
            held[~is_target] = 0
        if self.processes.anywhere(not 0 < held.sum() < counts.sum()):
            raise DataError("The split leaves one half empty: there are too few events.")

        def half(kept: np.ndarray) -> Interactions:
            weights = events.weights
            if weights is not None and not self.rated:  # or a total would give the other half away
                weights = weights * (kept / counts).astype(np.float32)
            part = replace(events, weights=weights, repeats=kept - 1)
            return self.with_events(part.select(kept > 0))

        return half(counts - held), half(held)

    def split_method(self, method: str | None = None, at: splits.Moment | None = None) -> str:
        """The method that `split` takes for these arguments."""
        if method is None:
            times = self.events().times if self.pairs.times is not None else None
            if times is not None:
                period = Period.of(times, self.processes)
            timed = times is not None and period.start < period.now
            if timed or at is not None:
                return "time"
            return "last" if times is None and self.is_ordered else "random"
        if method not in splits.METHODS:
            raise ConfigError(f"{method!r} is not a split method. Choose from {splits.METHODS}.")
        if at is not None and method != "time":
            raise ConfigError(f"A cut-off applies to the method 'time', not {method!r}. Drop one.")
        return method

    def core(self, min_degree: int) -> Interactions:
        """The k-core: the largest part in which every user and item has `min_degree` pairs."""
        users, items = self.pairs.user_indices(), self.pairs.indices
        while True:
            good_user = np.bincount(users, minlength=len(self.all_users)) >= min_degree
            item_degrees = np.bincount(items, minlength=len(self.all_items))
            self.processes.add_up(item_degrees)
            good_item = item_degrees >= min_degree
            keep = good_user[users] & good_item[items]
            if not self.processes.anywhere(not keep.all()):
                break
            users, items = users[keep], items[keep]
        if not self.processes.anywhere(len(users)):
            raise DataError(
                f"No user and item both keep {min_degree} pairs. Lower --min-degree, or drop it."
            )
        events = self.events()
        return self.with_events(events.select(good_user[events.users] & good_item[events.items]))
