from collections import defaultdict
from datetime import date

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from logs import contents, pairs_of, stream

from graphcf import Interactions, read
from graphcf.core.errors import ConfigError, DataError
from graphcf.data import merging
from graphcf.data.events import Events
from graphcf.data.ids import IdMap

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=60)
small = st.integers(1, 6)
logs = st.lists(st.tuples(small, small, small, small), min_size=1, max_size=60)


def build(rows, rated=False):
    user, item, weight, time = np.array(rows).T
    (users, user), (items, item) = IdMap.factorize(user), IdMap.factorize(item)
    events = Events(user, item, weight.astype(np.float32), time, rated)
    return Interactions.from_events(users, items, events)


def rows_of(data):
    events = data.events()
    columns = data.users.decode(events.users), data.items.decode(events.items)
    return sorted(zip(*columns, events.weights.tolist(), events.times.tolist(), strict=True))


@seeded
@given(logs, st.booleans(), st.sampled_from([0, 63]))
def test_merging_matches_a_dictionary(rows, rated, key_bits):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(merging, "_BLOCK", 4)
        patch.setattr(merging, "_KEY_BITS", key_bits)
        data = build(rows, rated)
    grouped = defaultdict(list)
    for user, item, *values in rows:
        grouped[user, item].append(values)
    assert list(contents(data)) == sorted(grouped)
    expected = [np.array(grouped[pair]) for pair in sorted(grouped)]
    assert data.pairs.weights == pytest.approx(
        [v[:, 0].mean() if rated else v[:, 0].sum() for v in expected]
    )
    assert data.pairs.times.tolist() == [values[:, 1].max() for values in expected]


@seeded
@given(logs, st.sampled_from(["time", "random", "last"]), st.floats(0.05, 0.95))
def test_a_split_loses_nothing_and_leaks_nothing(rows, method, share):
    data = build(rows)
    try:
        train, test = data.split(method, test_share=share)
    except DataError:
        by_user = defaultdict(set)
        for user, item, _, time in rows:
            by_user[0 if method == "time" else user].add(item if method == "random" else time)
        assert max(map(len, by_user.values())) == 1
        return
    assert sorted(rows_of(train) + rows_of(test)) == sorted(rows)
    for half in (train, test):
        assert np.diff(half.pairs.indptr).all()
        assert len(set(half.pairs.indices)) == len(half.items)
    if method == "time":  # one cut-off for all, so a basket stays whole
        assert train.pairs.times.max() < test.events().times.min()
    else:
        assert len(train.users) == len(data.users)
    if method == "random":
        assert not pairs_of(train) & pairs_of(test)


def test_the_default_is_by_time_and_keeps_seconds_apart():
    data = read(stream("user,item,timestamp\nu,late,1700000001\nu,early,1700000000\n"))
    assert [pairs_of(half) for half in data.split()] == [{("u", "early")}, {("u", "late")}]


def test_a_repeat_after_the_cut_off_does_not_change_the_training_half():
    data = read(stream("user,item,date,qty\nu,a,2024-01-01,1\nu,a,2024-03-01,9\n"))
    for at in ("2024-02-01", date(2024, 3, 1), "2024-03-01T01:00+01:00", 1706745600):
        train, test = data.split(at=at)
        assert (train.pairs.weights.tolist(), test.pairs.weights.tolist()) == ([1], [9])


def test_a_random_split_is_seeded_and_takes_its_share():
    rng = np.random.default_rng(0)
    data = build([(*pair, 1, 0) for pair in rng.integers(1000, size=(5000, 2))])
    first, again, other = (pairs_of(data.split(seed=seed)[1]) for seed in (1, 1, 2))
    assert first == again != other
    assert len(first) / len(data) == pytest.approx(0.2, abs=0.015)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"test_share": 1}, "between 0 and 1"),
        ({"method": "loo"}, "not a split method"),
        ({"at": "next week"}, "not a time"),
        ({"at": "2030-01-01"}, "no later than 1970"),
        ({"at": "2030-01-01", "method": "random"}, "Drop one"),
    ],
)
def test_an_impossible_split_names_the_cause(arguments, message):
    with pytest.raises((ConfigError, DataError), match=message):
        build([(1, 1, 1, 1), (1, 2, 1, 2)]).split(**arguments)


def test_the_core_is_peeled_until_it_holds():
    text = "user,item\na,x\na,y\nb,x\nb,y\nc,y\nc,z\nd,z\n"
    data = read(stream(text), min_degree=2)
    assert pairs_of(data) == {(user, item) for user in "ab" for item in "xy"}
    assert data.report.skipped == {"outside the 2-core": 3}
    with pytest.raises(DataError, match="min-degree"):
        read(stream(text), min_degree=3)


def test_pair_keys_are_64_bit():
    diagonal = np.arange(70_000)
    data = build(np.stack([diagonal, diagonal, diagonal + 1, diagonal], axis=1))
    assert (data.pairs.indices == diagonal).all()
    assert data.pairs.find(diagonal[-2:], np.array([0, 69_999])).tolist() == [-1, 69_999]
