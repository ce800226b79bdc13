"""The default model on logs with a planted rule, for each kind of request and each interface."""

import json
from functools import cache

import numpy as np
import polars
import pytest
from cli.conftest import cli  # noqa: F401
from fastapi.testclient import TestClient

import graphcf
from graphcf.backends.cpu.backend import CpuBackend
from graphcf.core import hot_loops
from graphcf.ranker.building import Graphs
from graphcf.ranker.features import Layout
from graphcf.server import create_app

ITEMS = 300


def frame(rows, *columns):
    return polars.DataFrame(rows, list(columns), orient="row")


def series(users=600, seed=0):
    """After episode n comes n + 1, with a jump elsewhere now and then."""
    rng, rows = np.random.default_rng(seed), []
    for user in range(users):
        episode = rng.integers(ITEMS)
        for _ in range(8):
            rows.append((f"u{seed}-{user}", f"e{episode}"))
            episode = (episode + 1 if rng.random() < 0.7 else rng.integers(ITEMS)) % ITEMS
    return frame(rows, "user", "item")


def funnel():
    """Users view ten items, put three in the cart, and buy those."""
    rng, rows = np.random.default_rng(0), []
    for user in range(600):
        viewed = rng.choice(ITEMS, 10, replace=False)
        for kind, count in ("view", 10), ("AddToCart", 3), ("purchase", 3):
            rows += [(f"u{user}", f"p{item}", kind) for item in viewed[:count]]
    return frame(rows, "user", "item", "event")


def dinners():
    """A basket is one of a hundred sets of three, whoever buys it and whatever they had before."""
    rng = np.random.default_rng(0)
    rows = [
        (f"u{user}", f"d{3 * dinner + part}", 1.7e9 + 1000 * order)
        for order, (user, dinner) in enumerate(rng.integers([150, 100], size=(2500, 2)))
        for part in range(3)
    ]
    return frame(rows, "user", "item", "timestamp")


def fit(data, **settings):
    parts = [{"model": "filter", "response": "linear"}]
    return graphcf.Auto(parts=parts, ranker=True, budget=8, **settings).fit(data, threads=1)


@cache
def trained(name):
    if name == "series":
        tags = frame(
            [(f"e{n}", "An episode", f"s{n // 10}") for n in range(ITEMS)], "item", "name", "season"
        )
        train, test = graphcf.read(series(), in_order=True, catalog=tags).split()
    else:
        train, test = graphcf.read({"funnel": funnel, "dinners": dinners}[name]()).split()
    return fit(train, repeats=name == "dinners"), test


def test_the_next_item_follows_the_last_one_and_not_the_first():
    model, test = trained("series")
    assert graphcf.evaluate(model, test, 1)["recall@1"] > 0.6
    for history, following in (["e20", "e200"], "e201"), (["e200", "e20"], "e21"):
        assert model.recommend(history=history, k=1)["item"] == [following]
        assert model.recommend("u0-1", history=history, k=1)["item"] == [following]
    timed = [{"item": "e10", "time": "2024-02-01"}, {"item": "e200", "time": "2024-01-01"}]
    assert model.recommend(history=timed, k=1)["item"] == ["e11"]
    assert model.similar_items("e50", 1)["id"] == ["e51"]
    reasons = model.explain(None, "e201", history=["e10", "e200"])
    assert reasons[0].id == "e200"
    assert any(each.kind == "order" and each.items == ["e200"] for each in reasons.reasons)


def test_purchases_are_predicted_and_a_viewed_item_stays_eligible():
    model, test = trained("funnel")
    assert "Lists predict 'purchase'" in " ".join(graphcf.read(funnel()).report.lines())
    assert graphcf.evaluate(model, test, 2)["recall@2"] > 0.95
    user, item = test.users.decode([0])[0], test.items.decode(test.pairs.indices[:1])[0]
    assert "× AddToCart" in model.explain(user, item).reasons[0].text
    events = [
        ("p1", "view"),
        ("p2", "view"),
        ("p2", "add to cart"),
        ("p3", "purchase"),
        ("p4", "dislike"),
    ]
    history = [{"item": item, "event": event} for item, event in events]
    listed = model.recommend(user, ITEMS, history=history)["item"]
    assert listed.index("p2") < min(3, listed.index("p1"))
    assert not {"p3", "p4"} & set(listed)
    with pytest.raises(graphcf.DataError, match="purchse"):
        model.recommend(history=[{"item": "p1", "event": "purchse"}])


def test_another_type_can_be_the_target_and_emptying_a_cart_takes_no_purchase_back():
    log = frame(
        [("a", "x", "buy"), ("a", "x", "remove_from_cart"), ("a", "y", "view"), ("b", "x", "view")],
        "user",
        "item",
        "event",
    )
    assert len(graphcf.read(log)) == 3
    assert graphcf.Popular().fit(graphcf.read(log)).recommend("a")["item"] == ["y"]
    assert (
        graphcf.Popular().fit(graphcf.read(log, target=["view", "buy"])).recommend("a")["item"]
        == []
    )
    with pytest.raises(graphcf.DataError, match="--target"):
        graphcf.read(log, target="like")


@pytest.mark.parametrize("user", [None, "u1"])
def test_a_cart_gets_the_rest_of_its_basket_in_every_interface(cli, user):  # noqa: F811
    model = trained("dinners")[0]
    rows = model.recommend(user, ITEMS, cart=["d30"])
    assert set(rows["item"][:2]) == {"d31", "d32"}
    assert len(rows) == ITEMS - 1
    model.save("m")
    entry, named = {"item": "d7", "time": 1.7e9}, ["--user", user] if user else []
    expected = model.recommend(user, history=[entry], cart=["d30"])["item"]
    printed = cli(["recommend", "m", *named, "--cart", "d30", "--history", json.dumps(entry)])
    assert [line.split(",")[1] for line in printed.stdout.splitlines()[1:]] == expected
    client = TestClient(create_app(model), "http://localhost")
    answer = client.post("/recommend", json={"user": user, "history": [entry], "cart": ["d30"]})
    assert [each["item"] for each in answer.json()["items"]] == expected
    batch = client.post("/recommend/batch", json={"cart": {user or "x": ["d30"]}, "k": 5}).json()
    assert [each["item"] for each in batch["lists"][0]["items"]] == rows["item"][:5]


@pytest.mark.parametrize("name", ["series", "funnel", "dinners"])
def test_a_list_is_the_same_alone_in_a_batch_at_any_length_and_after_a_reload(name, tmp_path):
    model = trained(name)[0]
    model.save(tmp_path / "m")
    users, item = model.data.users.decode(range(40)), model.data.items.decode([5])
    history = {users[0]: item, "stranger": item}
    batch = model.recommend([*users, "stranger", "nobody"], 200, history=history)
    for user in *users[:3], "stranger", "nobody":
        own = [row for row in batch if row.user == user]
        assert [row.score for row in own] == sorted((row.score for row in own), reverse=True)
        alone = graphcf.load(tmp_path / "m").recommend(user, 5, history=history.get(user))
        assert alone["score"] == pytest.approx([row.score for row in own[:5]], abs=1e-3)
        reasons = model.explain(user, alone[0].item, history=history.get(user))
        assert reasons.total == pytest.approx(alone[0].score, abs=1e-3)


@pytest.mark.parametrize("name", ["series", "funnel", "dinners"])
def test_a_process_gives_the_same_lists_before_and_after_it_turns_to_kernels(name, monkeypatch):
    model, lists = trained(name)[0], []
    user, items = model.data.users.decode([3]), model.data.items.decode(range(9))
    for steps in np.inf, -1:
        monkeypatch.setattr(hot_loops, "_steps_left", steps)
        asked = {}, {"history": items[:2]}, {"cart": items[:3], "allow": items}, {"k": 999}
        lists.append([model.recommend(who, **own) for who in (user, "x") for own in asked])
    for plain, compiled in zip(*lists, strict=True):
        assert plain["item"][:3] == compiled["item"][:3]
        assert plain["score"] == pytest.approx(compiled["score"], rel=1e-4, abs=1e-4)


def test_the_recipe_gives_the_same_ranker_again():
    data = graphcf.read(series(300), in_order=True)
    first = graphcf.Auto(budget=4).fit(data, threads=1)
    again = graphcf.Auto(**first.recipe["settings"]).fit(data, threads=1)
    assert first.recipe["requests"]["returning"]["choice"] != "blend"
    assert first.recommend_all(3) == again.recommend_all(3)


def test_an_update_brings_new_successions_and_new_items():
    model = trained("series")[0]
    rows = [(f"new{n}", item) for n in range(60) for item in (f"e{n}", "e100", "sequel")]
    updated = graphcf.update(model, graphcf.read(frame(rows, "user", "item")), threads=1)
    assert updated.recommend(history=["e100"], k=1)["item"] == ["sequel"]
    assert updated.recommend(history=["e200"], k=1)["item"] == ["e201"]


def test_events_without_a_type_are_what_lists_predict():
    model = graphcf.Popular().fit(graphcf.read(funnel()))
    item = model.recommend("u1", 1)[0].item
    updated = graphcf.update(model, graphcf.read(frame([("u1", item)], "user", "item")))
    assert item not in updated.recommend("u1", ITEMS)["item"]
    assert item not in model.recommend("u1", ITEMS, history=[item])["item"]


def test_one_entry_is_a_history_and_an_impossible_time_is_refused():
    model, entry = trained("dinners")[0], {"item": "d1", "time": 1.7e12}
    assert model.recommend(history=entry) == model.recommend(history=[entry])
    with pytest.raises(graphcf.ConfigError, match="not a time"):
        model.recommend(history=[{"item": "d1", "time": 1e300}])


def test_a_row_dated_1970_does_not_make_a_new_item_old():
    log = polars.concat([dinners(), frame([("u1", "new", 1.7025e9)], "user", "item", "timestamp")])
    stray = polars.concat([log, frame([("u2", "new", 0.0)], "user", "item", "timestamp")])
    layout = Layout({}, ["age"], False)
    clean, dirty = (Graphs(CpuBackend(1), graphcf.read(each)) for each in (log, stray))
    ages = clean.features(layout, None).statistics
    np.testing.assert_allclose(dirty.features(layout, None).statistics, ages, atol=0.01)
    assert ages.argmin() == graphcf.read(log).items.index("new")
