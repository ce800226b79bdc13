"""Recency, trends and repeats."""

import numpy as np
import polars
import pytest
from block_data import LEARNED, same, shop
from toy_models import interactions

import graphcf
from graphcf import BuyAgain, ConfigError, Filter, Recent
from graphcf.graph.edge_weights import EdgeWeights
from graphcf.models import MODELS

DAY, START = 86_400, 1_600_000_000


def log(rows):
    """From (user, item, day)."""
    users, items, days = zip(*rows, strict=True)
    seconds = [START + int(DAY * day) for day in days]
    return graphcf.read(polars.DataFrame({"user": users, "item": items, "timestamp": seconds}))


def scores(model, user):
    return {row.item: row.score for row in model.recommend(user, k=99)}


def fashions(seed=0):
    """Each item sells for ten days of a hundred, and who buys it is random."""
    rng = np.random.default_rng(seed)
    days = rng.uniform(0, 100, 6000)
    items = (days + rng.uniform(0, 10, len(days))).astype(int)
    return log(zip(rng.integers(300, size=len(days)).tolist(), items.tolist(), days, strict=True))


def test_an_edge_loses_half_its_weight_in_each_half_life():
    data = log([("u", "a", 0), ("u", "b", 7), ("u", "c", 14)])
    weights = EdgeWeights.fit(data, half_life=7).of(data.pairs)
    np.testing.assert_allclose(weights, np.array([1, 2, 4]) * 3 / 7, rtol=1e-6)


def test_recent_counts_each_user_by_the_age_of_their_latest_event():
    data = log(
        [("u", "old", 0), ("v", "old", 0), ("v", "old", 10), ("v", "new", 20), ("w", "x", 0)]
    )
    assert scores(Recent(half_life=10).fit(data), "w") == {"new": 1, "old": 0.75}


def test_buy_again_lists_the_frequent_then_the_latest_then_the_popular():
    own = [("u", "twice", 0), ("u", "twice", 1), ("u", "early", 2), ("u", "late", 9)]
    data = log([*own, ("v", "common", 3), ("w", "common", 3), ("w", "rare", 3)])
    assert list(scores(BuyAgain().fit(data), "u")) == ["twice", "late", "early", "common", "rare"]


@pytest.mark.parametrize("model", [Recent(), Filter(half_life=3), Filter(trend=1)], ids=repr)
def test_recency_without_times_is_refused(model):
    with pytest.raises(ConfigError, match="needs times"):
        model.fit(interactions({"u": "ab", "v": "b"}))


@pytest.mark.parametrize("name", ["auto", "filter", "lightgcn", "recent"])
def test_models_follow_fashion_without_being_told(name):
    train, test = fashions().split(test_share=0.03)
    settings = {"auto": {"budget": 5}, "lightgcn": {"dim": 8, "epochs": 10}}.get(name, {})
    ndcg, popular = (
        graphcf.evaluate(model.fit(train, threads=1), test)["ndcg@20"]
        for model in (MODELS[name](**settings), graphcf.Popular())
    )
    assert ndcg > 0.25 and ndcg > 5 * popular


@pytest.mark.parametrize("name", ["filter", *LEARNED])
def test_a_half_life_changes_the_model(name):
    fixed = {"preset": "gf-cf", "rank": 4} if name == "filter" else {"epochs": 2, "stop_at": 1}
    assert not same(*(MODELS[name](**fixed, half_life=days).fit(shop()[0]) for days in (0, 30)))


def test_with_repeats_the_default_beats_buying_again_and_lists_seen_items():
    train, test = shop()
    auto, again = graphcf.Auto(budget=5, repeats=True).fit(train), BuyAgain().fit(train)
    ours, theirs = (graphcf.evaluate(model, test) for model in (auto, again))
    assert ours["ndcg@20"] > theirs["ndcg@20"]
    assert (
        ours.counts.seen_pairs == 0 < graphcf.evaluate(Recent().fit(train), test).counts.seen_pairs
    )


def test_the_gain_of_a_repeat_follows_its_formula():
    data = log([("u", "a", 0), ("u", "a", 4), ("u", "a", 8), ("u", "b", 20), ("v", "c", 20)])
    weights = {"repeat_seen": 3, "repeat_count": 5, "repeat_recency": 7}
    with_gain, without = (
        scores(Filter("gf-cf", repeats=True, trend_half_life=2, **each).fit(data), "u")
        for each in (weights, dict.fromkeys(weights, 0) | {"repeat_seen": 1})
    )
    gains = {item: with_gain[item] - without[item] for item in "abc"}
    assert gains == pytest.approx({"a": 2 + 5 * np.log(3) + 7 / 2, "b": 2 + 7, "c": 0}, abs=1e-5)
