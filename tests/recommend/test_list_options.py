"""Filters, candidates and the control for popularity."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from toy_models import all_ids, interactions, item_sets, with_vectors
from trained_models import trained

from graphcf import ConfigError, DataError
from graphcf.data.catalog import Catalog

GENRES = ["Comedy", "Drama|comedy", "", "Drama", "Sci-Fi | Drama", "Comedy drama"]
PRICES = ["5", "20", "n/a", "7,50", "19.99", "-1"]
RULES = {
    "genres=comedy": {0, 1},
    " Genres == DRAMA ": {1, 3, 4},
    "genres=Drama|Comedy": {1},
    "genres!=Drama": {0, 2, 5},
    "price<20": {0, 3, 4, 5},
    "price >= 7.5": {1, 3, 4},
}


def shelf(prices=PRICES):
    """It ranks i5 first and i0 last."""
    data = interactions({"u": ["i1"], "v": [f"i{n}" for n in range(6)]})
    catalog = Catalog.from_columns([""] * 6, {"genres": GENRES, "price": prices})
    return with_vectors(replace(data, catalog=catalog), np.ones((2, 1)), np.arange(6)[:, None])


@settings(deadline=None, derandomize=True)
@given(
    rules=st.sets(st.sampled_from(list(RULES))),
    allow=st.none() | item_sets(7),
    deny=st.none() | item_sets(7),
    seen=st.booleans(),
    k=st.integers(1, 7),
)
def test_every_filter_combines_and_lists_stay_full(rules, allow, deny, seen, k):
    choices = [RULES[rule] for rule in rules if "=" in rule and not set("!<>") & set(rule)]
    others = [RULES[rule] for rule in rules if set("!<>") & set(rule)]
    kept = set(range(6)).intersection(*others, *([set().union(*choices)] if choices else []))
    expected = [
        item
        for item in (f"i{n}" for n in sorted(kept, reverse=True))
        if (allow is None or item in allow) and item not in (deny or ()) and (seen or item != "i1")
    ]
    model = shelf()
    for users in "u", ["u", "u"]:
        items = model.recommend(users, k, allow, deny, filters=rules, seen=seen)["item"]
        assert items == expected[:k] * len(users)


def test_a_comparison_holds_if_any_of_an_items_values_does():
    model = shelf(["0|5", "0", "n/a|9", "", "3 | 20", "1"])
    assert model.recommend("u", filters="price>4")["item"] == ["i4", "i2", "i0"]
    assert model.recommend("u", filters="price<=1", seen=True)["item"] == ["i5", "i1", "i0"]


def test_filters_as_a_mapping_reach_histories_and_strangers_too():
    filters = {"genres": ["comedy", "sci-fi"]}
    assert shelf().recommend(history=["i4"], filters=filters)["item"] == ["i1", "i0"]
    assert shelf().recommend("stranger", filters=filters)["item"] == ["i1", "i0", "i4"]


@pytest.mark.parametrize(
    ("filters", "error", "message"),
    [
        ("comedy", ConfigError, "is not a filter"),
        ("colour=red", ConfigError, "Choose from genres, price"),
        ("price<cheap", ConfigError, "Give a number"),
        ({"genres": []}, ConfigError, "has no value"),
        ("genres<3", DataError, "not a plain number"),
    ],
)
def test_a_bad_filter_names_its_cause(filters, error, message):
    with pytest.raises(error, match=message):
        shelf().recommend("u", filters=filters)


@pytest.mark.parametrize("price", ["$5", "1,200"])
def test_a_number_that_could_be_misread_is_refused(price):
    with pytest.raises(DataError, match="not a plain number"):
        shelf([price, *PRICES[1:]]).recommend("u", filters="price<9")


def test_candidates_are_all_ranked_seen_ones_too():
    ranked = shelf().rank("u", ["i1", "new", "i4", "i0", "i4"])
    assert (ranked["item"], ranked.unknown_items) == (["i4", "i1", "i0"], ["new"])
    assert shelf().rank("u", ["i1", "i0"], seen=False)["item"] == ["i0"]
    assert len(shelf().rank("u", [])) == 0


@pytest.mark.parametrize("kind", ["lightgcn", "ultragcn", "filter", "blend"])
def test_the_popularity_of_lists_rises_with_the_control(kind):
    model = trained(kind)
    degrees = np.bincount(model.data.pairs.indices)
    means = [
        degrees[model.data.items.encode(model.recommend_all(popularity=weight)["item"])].mean()
        for weight in (-1, -0.3, 0, 0.3, 1)
    ]
    assert (np.diff(means) > 0).all() and means[-1] > 1.5 * means[0]


def test_the_control_adds_log_degree_in_deviations_of_the_scores():
    model = trained("mf")
    user, items = all_ids(model.data.users)[0], all_ids(model.data.items)
    plain = model.scorer.item_vectors @ model.scorer.user_vectors[0]
    expected = plain - 0.5 * plain.std() * np.log(np.bincount(model.data.pairs.indices))
    rows = model.rank(user, items, popularity=-0.5)
    np.testing.assert_allclose(
        rows["score"], expected[model.data.items.encode(rows["item"])], 1e-4, 1e-5
    )


@pytest.mark.parametrize("weight", [11, float("nan"), "less", None])
def test_an_impossible_popularity_is_refused(weight):
    with pytest.raises(ConfigError, match="popularity is"):
        shelf().recommend("u", popularity=weight)
