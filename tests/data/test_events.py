"""Events, their pairs and exclusions, and joining logs, all held to plain Python."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from graphcf import Interactions
from graphcf.core.tensorfile import join_groups
from graphcf.data import storage
from graphcf.data.catalog import Catalog
from graphcf.data.events import Events
from graphcf.data.ids import IdMap
from graphcf.data.joining import joined


def log_of(rows):
    """Rows of user, item and optionally time, type. The type "dislike" is avoided."""
    user, item, *rest = zip(*rows, strict=True)
    (users, user_of), (items, item_of) = IdMap.factorize(user), IdMap.factorize(item)
    events = Events(user_of, item_of, times=np.array(rest[0], np.int64) if rest else None)
    if rest[1:]:
        names, types = np.unique(rest[1], return_inverse=True)
        avoided = np.array(rest[1]) == "dislike"
        events = replace(
            events, types=types.astype("u1"), type_names=tuple(names.tolist()), avoided=avoided
        )
    return Interactions.from_events(users, items, events)


def rows_of(data):
    events = data.events()
    columns = [data.all_users.decode(events.users), data.all_items.decode(events.items)]
    if events.times is not None:
        columns.append(events.times.tolist())
    if events.types is not None:
        columns.append([events.type_names[each] for each in events.types])
    return Counter(row for row, n in zip(zip(*columns), events.counts()) for _ in range(n))  # noqa: B905


def named(data, pairs):
    users, items = data.all_users.decode(pairs.user_indices()), data.items.decode(pairs.indices)
    return set(zip(users, items, strict=True))


def reloaded(data):
    groups, meta = storage.to_arrays(data)
    return storage.from_arrays(join_groups(groups), meta)


def random_rows(rng, count=60):
    kinds = rng.choice(["buy", "view", "dislike"], count).tolist()
    numbers = rng.integers([12, 15, 4], size=(count, 3)).tolist()
    return [(f"u{u}", f"i{i}", t, kind) for (u, i, t), kind in zip(numbers, kinds, strict=True)]


@pytest.mark.parametrize("seed", range(25))
def test_pairs_and_exclusions_follow_from_the_events(seed):
    rows = random_rows(np.random.default_rng(seed))
    disliked = {(u, i) for u, i, _, kind in rows if kind == "dislike"}
    liked = {
        (u, i)
        for u, i, t, _ in rows
        if not any(row[:2] == (u, i) and row[2] >= t and row[3] == "dislike" for row in rows)
    }
    offered = {item for _, item in liked}
    avoided = {pair for pair in disliked - liked if pair[1] in offered}
    first = log_of(rows)
    for data in first, reloaded(first), first.select(np.ones(len(rows), bool)):
        assert rows_of(data) == Counter(rows)
        assert named(data, data.pairs) == liked
        assert named(data, data.excluded(repeats=True)) == avoided
        assert named(data, data.excluded(repeats=False)) == avoided | liked
        assert len(data.items) == len(offered)
        assert data.excluded(repeats=True).n_users == len({row[0] for row in rows})


@pytest.mark.parametrize("seed", range(25))
def test_with_times_overlapping_logs_in_any_order_join_into_the_whole(seed):
    rng = np.random.default_rng(seed)
    parts = [random_rows(rng, 40) for _ in range(3)]
    data, expected = log_of(parts[0]), Counter(parts[0])
    for part in *parts[1:], parts[0] + parts[1], parts[2]:
        data, added = joined(reloaded(data), log_of(part))
        assert added == (Counter(part) - expected).total()
        expected |= Counter(part)
        assert rows_of(data) == expected


def test_without_times_a_log_counts_once_and_a_true_repeat_counts_again():
    first, second = [("a", "x"), ("a", "x"), ("b", "y")], [("a", "x"), ("c", "y")]
    third, data = [("a", "x"), ("d", "z")], log_of(first)
    for part, new in (first, 0), (second, 2), (second, 0), (second + third, 2), (third + first, 0):
        data, added = joined(reloaded(data), log_of(part))
        assert added == new
    assert rows_of(data) == Counter(first + second + third)


def test_merged_events_are_recognised_in_the_log_that_they_came_from():
    rows = [("a", "x", 1), ("a", "x", 5), ("a", "x", 9), ("b", "x", 7)]
    merged = replace(log_of(rows), log=None)
    assert joined(merged, log_of(rows))[1] == 0
    more = log_of([*rows, ("a", "x", 3), ("a", "x", 10), ("b", "x", 2)])
    data, added = joined(merged, more)
    assert (added, data.pairs.repeats.tolist(), joined(data, more)[1]) == (3, [4, 1], 0)


def test_items_of_the_catalogue_alone_keep_their_rows_and_get_their_first_events():
    ids, _ = IdMap.factorize(["a", "m", "z"])
    catalog = Catalog.from_columns(["A", "M", "Z"], {"stock": ["1", "2", "3"]})
    data = log_of([("u", "m", 1, "buy"), ("u", "n", 2, "buy"), ("v", "z", 1, "dislike")])
    data = reloaded(data.with_catalog(ids, catalog))

    def stock(data):
        everything = np.arange(len(data.all_items))
        values = data.catalog.values("stock", everything)
        return list(zip(data.all_items.decode(everything), values, strict=True))

    assert (len(data.items), stock(data)) == (2, [("m", "2"), ("n", ""), ("a", "1"), ("z", "3")])
    assert ("v", "z", 1, "dislike") in rows_of(data)
    assert ("a", "1") in stock(data.split(test_share=0.3)[0])
    later = joined(data, log_of([("v", "a", 3, "buy")]))[0]
    assert (len(later.items), stock(later)) == (3, [("a", "1"), ("m", "2"), ("n", ""), ("z", "3")])


def test_a_log_of_plain_pairs_keeps_no_events():
    data = log_of([("a", "x"), ("a", "x"), ("b", "y")])
    assert data.log is None
    assert data.excluded(repeats=False) is data.pairs
