"""Whom to tell about an item."""

import numpy as np
import polars
import pytest
from cli.conftest import cli  # noqa: F401
from fastapi.testclient import TestClient
from scipy.optimize import approx_fprime
from scipy.special import log_softmax
from toy_models import all_ids
from trained_models import KINDS, trained

import graphcf
from graphcf.core.errors import DataError, UnknownIdError
from graphcf.recommend.audience import PRIOR, Audiences, fitted, held_out_cases
from graphcf.server import create_app


def drinkers():
    """Tea and coffee drinkers, who have all of their kind but one. A few dislike that."""
    rows = [
        (f"{kind}{user}", f"{kind}-{item}", "like" if item != user % 5 else "dislike")
        for kind in ("tea", "coffee")
        for user in range(20)
        for item in range(5)
        if item != user % 5 or user < 5
    ]
    items = [f"{kind}-{item}" for kind in ("tea", "coffee") for item in (*range(5), "new")]
    rows += [("tea7", "tea-new", "dislike"), ("grump", "tea-1", "dislike")]
    catalog = {"item": [*items, "odd"], "kind": [*(item[:3] for item in items), "odd"]}
    log = polars.DataFrame(rows, ["user", "item", "event"], orient="row")
    return graphcf.read(log, catalog=polars.DataFrame(catalog))


def test_scores_are_the_formula():
    model = trained("repeats")
    pairs, weights = model.data.pairs, Audiences(model.data).weights(True)
    ages = (pairs.times.max() - pairs.times) / np.quantile(pairs.times.max() - pairs.times, 0.99)
    W, recent, counts = (
        pairs.to_scipy(values).toarray()
        for values in ((1 + 2 * ages) ** -2, (1 + 12 * ages) ** -2, 1.0 + pairs.repeats)
    )
    sizes = (counts > 0).sum(1)
    for item in 0, 17, 40:
        nearness = W.T @ (W[:, item] / W.sum(1)) / (1 + W.sum(0)) ** 0.75
        nearness[item] = 0
        own, near = (x / x.mean() for x in (W[:, item] * counts[:, item], W @ nearness**1.5))
        features = [
            *np.log([0.1 + own + near, 0.1 + near]),
            *(counts[:, item] > 0, np.log1p(counts[:, item]), recent[:, item]),
            *np.log([0.5 + (recent * counts).sum(1), 0.5 + counts.sum(1), 1 + sizes]),
            (1 + (counts > 1).sum(1)) / (10 + sizes),
        ]
        expected = (odds := np.exp(weights @ features)) / odds.mean()
        rows = model.audience(model.data.items.decode([item])[0], 50)
        np.testing.assert_allclose(rows["score"], np.sort(expected)[::-1][:50], 1e-3)
        np.testing.assert_allclose(
            rows["score"], expected[model.data.users.encode(rows["id"])], 1e-3
        )


def test_the_weights_are_the_likeliest():
    cases = list(held_out_cases(trained("repeats").data, True))

    def loss(weights):
        scores = [log_softmax(case.features @ weights + case.offsets)[case.took] for case in cases]
        return 5 * np.square(weights - PRIOR).sum() - np.concatenate(scores).sum()

    assert (
        np.abs(approx_fprime(fitted(cases), loss)).max()
        < 0.01
        < np.abs(approx_fprime(PRIOR, loss)).max()
    )


@pytest.mark.parametrize("returns", ["lapsed", "active"])
def test_it_learns_from_the_log_who_comes_back(returns):
    """Users come in two shifts, which either take turns or each have half of the time."""
    rng = np.random.default_rng(0)
    times = np.arange(4000) / 4000
    shifts = (times * 10).astype(int) % 2 if returns == "lapsed" else (times > 0.5).astype(int)
    users, items = 2 * rng.integers(50, size=4000) + shifts, rng.integers(30, size=4000)
    log = polars.DataFrame({"user": users, "item": items, "timestamp": 1.6e9 + 1e7 * times})
    audience = graphcf.Popular(repeats=True).fit(graphcf.read(log)).audience(3, 30)["id"]
    assert np.mean([user % 2 == (returns == "active") for user in audience]) >= 0.9


@pytest.mark.parametrize("kind", KINDS)
def test_an_audience_is_the_users_whose_lists_may_hold_the_item(kind):
    model = trained(kind)
    item = model.recommend("stranger")[0].item
    eligible = model.recommend_all(1, allow=[item], threads=1)["user"]
    assert sorted(model.audience(item, 10**6, seen=model.repeats)["id"]) == sorted(eligible)
    assert (len(eligible) == len(model.data.users)) == model.repeats


@pytest.mark.parametrize(("again", "expected"), [("purchase", "abc"), ("view", "c")])
def test_earlier_buyers_are_in_where_people_buy_again(again, expected):
    rows = [(user, "tea", event) for user in "ab" for event in (again, "purchase")]
    log = polars.DataFrame(
        [*rows, ("c", "pot", "purchase")], ["user", "item", "event"], orient="row"
    )
    log = log.with_columns(timestamp=1.6e9 + 1e5 * polars.int_range(5))
    model = graphcf.Popular().fit(graphcf.read(log, target="purchase"))
    assert sorted(model.audience("tea")["id"]) == list(expected)
    assert model.audience("tea", seen=False)["id"] == ["c"]


def test_it_goes_by_taste_and_leaves_out_those_who_avoid_the_item_or_are_forgotten():
    model = graphcf.Popular().fit(drinkers())
    assert set(model.audience("tea-1", 3)["id"]) == {"tea6", "tea11", "tea16"}
    assert {*all_ids(model.data.users)} - {*model.audience("tea-1", 99, seen=True)["id"]} == {
        "tea1"
    }
    model = graphcf.update(model, forget_user="tea6", block="tea-2")
    assert "tea6" not in model.audience("tea-1", 99, seen=True)["id"]
    with pytest.raises(DataError, match="Unblock it"):
        model.audience("tea-2")
    with pytest.raises(UnknownIdError):
        model.audience("cocoa")


def test_a_new_item_has_the_audience_of_those_like_it():
    model = graphcf.Filter(preset="chebycf-polynomial").fit(drinkers(), threads=1)
    for kind in "tea", "coffee":
        assert all(user.startswith(kind) for user in model.audience(f"{kind}-new", 19)["id"])
    assert "tea7" not in model.audience("tea-new", 99)["id"]
    assert len(model.audience("odd", 99)) == len(model.data.users)


def test_every_interface_gives_the_same_users_and_rules(cli):  # noqa: F811
    model = graphcf.Filter(preset="chebycf-polynomial").fit(drinkers(), threads=1)
    model.save("model")
    rules = {"max_per": {"kind": 2}, "boost": {"kind=cof": 9.0}}
    texts = {"max_per": "kind=2", "boost": "kind=cof:9"}
    flags = "--max-per kind=2 --boost kind=cof:9"
    cases = [
        ("audience", "tea-1 -k 4 --seen", {"item": "tea-1", "k": 4, "seen": True}, {}, "user"),
        ("recommend", f"--user tea5 {flags}", {"user": "tea5"}, rules, "item"),
        ("similar", f"tea-1 {flags}", {"item": "tea-1"}, rules, "id"),
    ]
    wanted = [
        model.audience("tea-1", 4, seen=True)["id"],
        model.recommend("tea5", **rules)["item"],
        model.similar_items("tea-1", **rules)["id"],
    ]
    assert [item[:3] for item in wanted[2]][:4] == ["cof", "cof", "tea", "tea"]
    with TestClient(create_app(model, token="secret"), base_url="http://localhost") as client:
        assert client.get("/audience?item=tea-1").status_code == 401
        client.headers["authorization"] = "Bearer secret"
        for (name, line, fields, more, column), ids in zip(cases, wanted, strict=True):
            table = polars.read_csv(cli(f"{name} model {line}").stdout.encode())
            assert table[column].to_list() == ids
            query = fields | (texts if more else {})
            for reply in client.post(name, json=fields | more), client.get(name, params=query):
                rows = reply.json().get("items") or reply.json()["users"]
                assert [row.get("item") or row["user"] for row in rows] == ids
        batch = client.post("/recommend/batch", json={"users": ["tea5"], **rules}).json()
        assert [row["item"] for row in batch["lists"][0]["items"]] == wanted[1]
        for bad in {"max_per": {"kind": "2"}}, {"max_per": {"kind": 0}}, {"boost": ["kind=cof"]}:
            reply = client.post("/recommend", json={"user": "tea5"} | bad)
            assert reply.status_code == 422 and "brand=" in reply.json()["detail"]
    assert "No item meets 'kind=te'" in cli("similar model tea-1 --boost kind=te:1").stderr
    assert cli("audience model tea-1").stdout.startswith("user,rank,score\n")
