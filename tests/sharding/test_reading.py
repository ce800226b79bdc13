"""Ranks share out the very data that one process reads."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from thread_processes import on_ranks

import graphcf
from graphcf import ConfigError, DataError
from graphcf.data.shards import median
from graphcf.io.reading import read_shard


def table(header, row, *last):
    rng = np.random.default_rng(0)
    return "\n".join([header, *(row(*rng.integers(1, 13, 3).tolist()) for _ in range(150)), *last])


# In each, one row alone settles how all the others are read.
LOGS = {
    "spellings": (table("user,item", "{}.0,{}".format, " 3.0 ,4", ",5", "NULL,2", ","), {}),
    "a total": (table("user,item,quantity", "{}.0,{},{}".format, "Total,1,-5"), {}),
    "dates": (table("user,item,date", "u{},i{},{}/02/2024".format, "u1,i1,13/02/2024"), {}),
    "no time": (table("user,item,timestamp", "{},{},17000000{:02}".format, "1,13,"), {}),
    "two units": (
        table("user,item,timestamp", "{},{},17000000000{:02}".format, "1,13,1700000000"),
        {},
    ),
    "ratings": (table("user,item,rating", lambda u, i, r: f"{u},{i},{r % 2}", "1,13,0.5"), {}),
    "names": (table("user,item,title", lambda u, i, n: f"{u},{i},Book {i}{'!' * (n > 6)}"), {}),
    "options": (table("user,item,n", "{},{},{}".format), {"where": "n > 3", "min_degree": 5}),
    "types": (
        table(
            "user,item,event,order_id",
            lambda u, i, n: f"{u},{i},{'dislike' if n > 9 else 'view'},{n}",
            "1,13,,",
        ),
        {"in_order": True},
    ),
    "lists": ("\n".join(f"{u} " + " ".join(map(str, range(u, 3 * u))) for u in range(9)), {}),
    "words": ("a x y z w v\nb x\nc\nd 7 07 y y x\ne\nf z\n", {"format": "adjacency"}),
}


def contents(data):
    pairs = data.pairs
    users, items = data.users.decode(pairs.user_indices()), data.items.decode(pairs.indices)
    repeats = np.zeros(len(pairs)) if pairs.repeats is None else pairs.repeats
    extras = [each.tolist() for each in (pairs.weights, pairs.times, repeats) if each is not None]
    return list(zip(users, items, *extras, strict=True))


@pytest.mark.parametrize("name", LOGS)
def test_the_shards_add_up_to_what_one_process_reads(tmp_path, name):
    text, options = LOGS[name]
    (path := tmp_path / "log.txt").write_text(text)
    whole = graphcf.read(path, **options)
    shards = on_ranks(3, lambda processes: read_shard(processes, path, **options))
    assert sorted(row for shard in shards for row in contents(shard)) == sorted(contents(whole))
    for shard in shards:
        assert len(shard) < len(whole) == shard.shard.n_pairs
        assert shard.report == whole.report
        assert shard.users.decode(range(len(shard.users))) == whole.users.decode(
            shard.shard.numbers
        )
        np.testing.assert_equal(shard.items.to_arrays(), whole.items.to_arrays())
        if whole.catalog:
            np.testing.assert_equal(shard.catalog.to_arrays(), whole.catalog.to_arrays())


@pytest.mark.parametrize(
    "lines",
    [
        ["user,item", "1,2", "3,4"],
        ["user,item,rating", "2,2,1", "1,2,4", "1,2,5"],
        ["1 2 3 4 5 6", "2 3 4 5 6 7 8"],
    ],
)
def test_processes_that_read_different_rows_stop(tmp_path, lines):
    for rank, order in enumerate([lines, [*lines[:-2], *lines[:-3:-1]]]):
        (tmp_path / f"{rank}.txt").write_text("\n".join(order))
    with pytest.raises(DataError, match="processes read different rows"):
        on_ranks(2, lambda processes: read_shard(processes, tmp_path / f"{processes.own}.txt"))


def test_too_few_users_and_standard_input_are_refused(tmp_path):
    (path := tmp_path / "log.csv").write_text("user,item\n1,2\n1,3\n2,2\n")
    with pytest.raises(DataError, match="too few users for 3 ranks"):
        on_ranks(3, lambda processes: read_shard(processes, path))
    with pytest.raises(ConfigError, match="give files or a database"):
        on_ranks(2, lambda processes: read_shard(processes, "-"))


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.lists(st.floats(2**-20, 2**40, width=32), min_size=1, max_size=9))
def test_the_median_across_ranks(values):
    values = np.array(values, np.float32)
    found = on_ranks(2, lambda processes: median(processes, values[processes.own :: 2]))
    assert found == [np.median(values.astype(float))] * 2
