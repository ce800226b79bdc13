"""The reasons of an explanation are the real ones."""

from dataclasses import replace

import numpy as np
import pytest
from toy_models import interactions

import graphcf
from graphcf.recommend.recommender import Recommender
from graphcf.scoring import Blend, ItemBias, Repeats, Vectors, Weighted


def test_shares_are_each_signals_lift_above_the_average_item():
    data = interactions({"u": ["a", "b"], "v": ["a", "c"], "w": ["a", "d"]})
    data = replace(data, pairs=replace(data.pairs, times=np.zeros(6, np.int64)))
    scorer = Blend([Weighted(Repeats(seen=4)), Weighted(ItemBias(np.array([4, 0, 0, 0])), 2)])
    model = Recommender.from_training(data, scorer, {}, {}, repeats=True)
    assert [each[:3] for each in model.explain("u", "a").reasons] == [
        ("popular", pytest.approx(0.6), "Popular: chosen by 3 users"),
        ("repeat", pytest.approx(0.4), "They have had it once, on 1970-01-01"),
    ]
    assert model.explain("u", "c").reasons == []


def test_an_item_that_gains_by_being_rare_is_not_called_popular():
    data = interactions({"u": ["a", "b"], "v": ["a", "c"], "w": ["a", "d"]})
    terms = (
        Weighted(Vectors(np.zeros((3, 1)), np.eye(4, 1))),
        Weighted(ItemBias.popularity(data.pairs), -1),
    )
    model = Recommender.from_training(data, Blend(terms), {}, {})
    assert "popular" not in [each.kind for each in model.explain("u", "c").reasons]


def test_an_item_that_nobody_else_has_is_not_said_to_be_chosen_by_others():
    log = interactions({"u": ["tea", "own"], "v": ["tea", "pot"], "w": ["cup", "jug"]})
    model = graphcf.Filter(preset="chebycf-polynomial", repeats=True).fit(log)
    assert "taste" not in [each.kind for each in model.explain("u", "own").reasons]
    assert "taste" in [each.kind for each in model.explain("v", "own").reasons]


def test_only_items_that_stand_out_are_named_and_never_the_item_itself():
    many = [f"m{n}" for n in range(30)]
    log = {f"u{n}": [*many, "wide"] for n in range(3)} | {"x": ["tea", "pot"], "y": ["tea", "pot"]}
    model = graphcf.Filter(preset="chebycf-polynomial").fit(interactions(log))
    (reason,) = model.explain(None, "wide", history=many).reasons
    assert reason.items == [] and reason.text.endswith("30 of their items point to it")
    reasons = model.explain(None, "pot", history=[*many, "tea", "pot"]).reasons
    assert [item for each in reasons for item in each.items] == ["tea"]
    assert "Chosen by people who chose tea" in [each.text for each in reasons]
