from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from toy_models import (
    all_ids,
    interactions,
    item_sets,
    random_histories,
    ranking_in_order,
    with_random_vectors,
    with_vectors,
)

from graphcf.core.errors import ConfigError, DataError, TrainingError
from graphcf.core.tensorfile import check_array
from graphcf.scoring import ItemBias
from graphcf.scoring import users as batches

HISTORIES = {"ann": "ab", "bob": "bc", "cy": "bcdefg"}


@pytest.fixture
def model():
    return ranking_in_order(HISTORIES, "gfedcba")


@settings(deadline=None, derandomize=True)
@given(
    histories=random_histories(),
    users=st.lists(st.integers(0, 9).map("u{}".format)),
    k=st.integers(1, 15),
    allow=st.none() | item_sets(),
    deny=st.none() | item_sets(),
    width=st.integers(1, 5),
)
def test_lists_equal_a_plain_sort(histories, users, k, allow, deny, width):
    model = with_random_vectors(interactions(histories), width)
    items = all_ids(model.data.items)
    table = model.scorer.user_vectors @ model.scorer.item_vectors.T
    scores_of = dict(zip(all_ids(model.data.users), table.tolist(), strict=True))
    popularity = [sum(item in seen for seen in histories.values()) for item in items]
    expected = []
    for user in users:
        banned = histories.get(user, set()) | (deny or set())
        ranked = sorted(
            zip(items, scores_of.get(user, popularity), strict=True), key=lambda pair: -pair[1]
        )
        kept = [p for p in ranked if p[0] not in banned and (allow is None or p[0] in allow)]
        source = "model" if user in histories else "popular"
        expected += [(user, i, r, s, source, None) for r, (i, s) in enumerate(kept[:k], 1)]
    assert list(model.recommend(users, k, allow, deny)) == expected
    assert [row for user in users for row in model.recommend(user, k, allow, deny)] == expected


@pytest.mark.parametrize("width", [1, 5, 90])
def test_one_user_alone_gets_the_list_of_a_batch(width, monkeypatch):
    monkeypatch.setattr("graphcf.scoring.one_user._BLOCK_VALUES", 64)
    n_items = 30_000 // width + 7
    model = with_random_vectors(interactions({0: [3], 1: range(n_items)}), width)
    assert model.recommend(0, 25) == model.recommend([0, 1], 25)


@pytest.mark.parametrize("k", [3, 2**31 - 1])
def test_a_short_list_has_no_filler(k):
    model = ranking_in_order({"u": "ab", "v": "c"}, "abc")
    assert list(model.recommend("u", k)) == [("u", "c", 1, 1.0, "model", None)]


def test_a_denied_item_is_replaced(model):
    assert model.recommend("ann", 2, deny=["g"])["item"] == ["f", "e"]


def test_an_unknown_user_gets_popular_items(model):
    rows = model.recommend(["ann", "stranger"], 1)
    assert [(row.user, row.item, row.source) for row in rows] == [
        ("ann", "g", "model"),
        ("stranger", "b", "popular"),
    ]


@pytest.mark.parametrize("asked", ["17850", "17850.0", 17850, 17850.0, np.int64(17850)])
def test_ids_keep_their_spelling(asked):
    model = ranking_in_order({"17850": ["x"], "1": ["007", "7"]}, ["007", "7"])
    assert [row[:2] for row in model.recommend(asked)] == [("17850", "007"), ("17850", "7")]


def test_integer_ids_stay_integers_unless_one_asked_for_is_text():
    model = ranking_in_order({1: [10], 2: [20]}, [10, 20])
    assert [row[:2] for row in model.recommend(["1", 99], 1)] == [(1, 20), (99, 10)]
    assert model.recommend([1, "guest"], 1).to_polars()["user"].to_list() == ["1", "guest"]


@pytest.mark.parametrize("collect", [tuple, iter, np.array, pd.Series, pl.Series, dict.fromkeys])
def test_any_collection_of_users(model, collect):
    assert model.recommend(collect(["bob", "ann"])) == model.recommend(["bob", "ann"])


@pytest.mark.parametrize("users", [None, [["ann"]], [True], b"ann", pd.DataFrame({"u": ["ann"]})])
def test_what_is_not_an_id_is_refused(model, users):
    with pytest.raises(DataError, match=r"[Ii]d"):
        model.recommend(users)


@pytest.mark.parametrize("k", [0, -1, 2.5, "3", True, None, 10**30])
def test_an_impossible_k_is_refused_before_streaming(model, k):
    with pytest.raises(ConfigError, match="whole number"):
        model.stream(k=k)


def test_chunks_add_up_to_the_whole(model, monkeypatch):
    whole = model.recommend(["cy", "ann", "bob"], 3)
    monkeypatch.setattr(batches, "_CHUNK_ENTRIES", 6)
    assert [len(chunk) for chunk in model.stream(k=3)] == [4, 3]
    assert model.recommend_all(3) == whole


def test_threads_may_share_a_model(model):
    requests = [["ann"], ["bob", "stranger"], ["stranger"], ["cy", "ann"]] * 25
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(model.recommend, requests)) == list(map(model.recommend, requests))


def test_frames_hold_the_rows():
    model = ranking_in_order({"u": "a", "v": "b"}, "ab", {"a": "Apple", "b": "Bean"})
    rows = model.recommend(["u", "v"])
    assert rows[-1] == ("v", "a", 1, 2.0, "model", "Apple")
    assert rows.to_polars().rows() == list(rows.to_pandas().itertuples(index=False)) == list(rows)
    columns = ["user", "item", "rank", "score", "source", "name"]
    assert list(model.recommend([]).to_pandas()) == rows.to_polars().columns == columns


def test_the_table_shows_text_as_text():
    names = {"a": "", "茶": "[bold]x[/bold] \x1b[2J\nnext"}
    assert str(ranking_in_order({"u": "a", "v": "茶"}, "茶", names).recommend("u")).split("\n") == [
        "user  item  rank   score  source  name",
        "u     茶       1  1.0000  model   [bold]x[/bold] \\x1b[2J\\nnext",
    ]


def test_a_long_table_says_what_it_leaves_out(model):
    assert repr(model.recommend(["ann"] * 30)).endswith("\n... 50 more rows")


@pytest.mark.parametrize("users", [np.ones((2, 1)), np.ones((3, 2)), np.full((3, 1), np.nan)])
def test_unusable_vectors_never_become_a_model(users):
    with pytest.raises(TrainingError, match="user vectors"):
        with_vectors(interactions(HISTORIES), users, np.ones((7, 1)))


@pytest.mark.parametrize("seen", [False, True])
@pytest.mark.parametrize("users", [0, [2, 0, 1, "new"]])
def test_a_narrow_filter_gives_the_lists_of_a_full_pass(users, seen, monkeypatch):
    data = interactions({0: range(0, 900, 3), 1: [899], 2: range(900)})
    asked = {"users": users, "k": 8, "allow": [899, 3, 4, 5, 6, 7, 0, 450, 451, 452], "seen": seen}
    narrow = with_random_vectors(data).recommend(**asked)
    monkeypatch.setattr("graphcf.scoring.users._NARROW", 901)
    assert narrow == with_random_vectors(data).recommend(**asked)
    assert len(narrow) >= 6


def test_a_list_that_has_changed_is_not_taken_for_the_last_one(model):
    deny = []
    for item in "gfedc":
        assert model.recommend("ann", 1, deny=deny)["item"] == [item]
        assert model.recommend("ann", 1, allow=deny)["item"] == deny[:1]
        deny.append(item)


@pytest.mark.parametrize("spell", [int, str, "id {}".format])
def test_a_busy_model_finds_ids_as_a_fresh_one_does(spell):
    model = ranking_in_order({spell(1): [spell(7)], spell(2): [spell(8)]}, [spell(7), spell(8)])
    for user in spell(1), spell(3), "1", " 1.0", 1, 2**70, "":
        fresh = ranking_in_order({spell(1): [spell(7)], spell(2): [spell(8)]}, [spell(7), spell(8)])
        assert model.recommend(user) == fresh.recommend([user, user])[: len(model.recommend(user))]
        assert len(model.recommend(user))
    assert model.data.users._is_busy


def test_popularity_is_counted_in_blocks(monkeypatch):
    monkeypatch.setattr("graphcf.data.pairs._BLOCK_PAIRS", 1)
    pairs, count = interactions(HISTORIES).pairs, ItemBias.popularity
    assert count(pairs).scores.tolist() == [1, 3, 2, 1, 1, 1, 1]
    assert count(pairs, np.arange(10.0)).scores.tolist() == [6, 15, 10, 2, 3, 4, 5]  # cy is first


def test_finite_vectors_whose_sum_is_not_are_accepted():
    check_array("vectors", np.full((9, 2), 3e38, "f4"), (9, 2))
    with pytest.raises(ValueError, match="finite"):
        check_array("vectors", np.array([[np.inf, -np.inf]], "f4"), (1, 2))
