import math
import sys
from collections import Counter, defaultdict
from statistics import fmean

import numpy as np
import pytest
from block_data import blocks, same
from toy_models import all_ids, interactions

import graphcf
from graphcf.models.model import Model
from graphcf.scoring import users as batches
from graphcf.selection.als import ALS


def compare(data, models, **options):
    return graphcf.compare(data, models, **{"als": False, "threads": 1} | options)


def sets(data):
    found = defaultdict(set)
    users = data.users.decode(data.pairs.user_indices())
    for user, item in zip(users, data.items.decode(data.pairs.indices), strict=True):
        found[user].add(item)
    return dict(found)


@pytest.fixture
def fits(monkeypatch):
    """Every model that is trained."""
    trained, fit = [], Model.fit

    def spy(self, *args, **kwargs):
        trained.append(fit(self, *args, **kwargs))
        return trained[-1]

    monkeypatch.setattr(Model, "fit", spy)
    return trained


@pytest.mark.parametrize("repeats", [False, True])
def test_every_figure_equals_a_plain_count(shop, fits, monkeypatch, repeats):
    monkeypatch.setattr(batches, "_CHUNK_USERS", 7)
    k, (train, test) = 5, shop.split()
    result = compare(shop, {"mf": graphcf.MF(dim=8, epochs=9, stop_at=1)}, k=k, repeats=repeats)
    figures, model, had = result.to_dict()["models"]["mf"], fits[-1], sets(train)
    evaluated = graphcf.evaluate(model, test, k)
    means = {name: each["mean"] for name, each in figures["metrics"].items()}
    assert means | {"coverage@5": figures["coverage@5"]} == pytest.approx(evaluated)

    wanted = {
        u: items if repeats else items - had[u] for u, items in sets(test).items() if u in had
    }
    wanted = {user: items for user, items in wanted.items() if items}
    degree = Counter(item for items in had.values() for item in items)

    def listed(user, deny=None):
        return model.recommend(user, k, deny=deny).to_pandas()["item"].tolist()

    def recall(belongs, lists):
        parts = {u: {i for i in items if belongs(u, i)} for u, items in wanted.items()}
        return fmean(len(part & set(lists[u])) / len(part) for u, part in parts.items() if part)

    def ndcg(user):
        gains = [1 / math.log2(rank + 2) for rank in range(k)]
        found = sum(g for g, item in zip(gains, lists[user], strict=True) if item in wanted[user])
        return found / sum(gains[: len(wanted[user])])

    def span(label):
        ends = label.split()[0].split("–")
        return range(int(ends[0]), int(ends[-1]) + 1)

    lists = {user: listed(user) for user in wanted}
    surprise = [-math.log2(degree[item] / len(had)) for top in lists.values() for item in top]
    assert figures["novelty@5"] == pytest.approx(fmean(surprise))

    groups = {n: [u for u in wanted if len(had[u]) in span(n)] for n in figures["user_activity"]}
    assert len(groups) == 4
    assert sorted(user for users in groups.values() for user in users) == sorted(wanted)
    for label, users in groups.items():
        assert figures["user_activity"][label]["mean"] == pytest.approx(fmean(map(ndcg, users)))

    assert len(figures["item_popularity"]) == 3
    for label, each in figures["item_popularity"].items():
        expected = recall(lambda _, item, label=label: degree[item] in span(label), lists)
        assert each["mean"] == pytest.approx(expected)

    fresh = {user: listed(user, deny=sorted(had[user])) for user in wanted}
    apart = repeats and {
        "Repeat items": recall(lambda user, item: item in had[user], lists),
        "New items": recall(lambda user, item: item not in had[user], lists),
        "New items, with repeats barred": recall(lambda user, item: item not in had[user], fresh),
    }
    found = {label: each["mean"] for label, each in figures["new_and_repeat"].items()}
    assert found == pytest.approx(apart or {})
    for user, items in result.best_model.measures.examples.items():
        assert train.items.decode(items) == lists[all_ids(train.users)[user]]


def test_the_baselines_follow_the_data(shop):
    def baselines(data, **options):
        return {result.label for result in compare(data, "popular", **options).results}

    assert baselines(blocks()[0]) == {"popular"}
    assert baselines(shop) == {"popular", "recent"}
    assert baselines(shop, repeats=True) == {"popular", "recent", "buy-again"}


def test_als_joins_when_it_is_installed(monkeypatch):
    monkeypatch.setattr(ALS, "_axes", lambda *_: [])
    train, test = blocks()
    result = compare(train, "popular", test=test, als=True)
    assert {each.label for each in result.results if each.baseline} == {"popular", "als"}

    monkeypatch.setitem(sys.modules, "implicit.cpu.als", None)
    result = compare(train, "popular", test=test, als=True)
    assert [each.label for each in result.results] == ["popular"]
    assert "graphcf[als]" in str(result)


def test_the_test_set_has_no_effect_on_any_model(fits):
    train, test = blocks()
    for held_out in test, interactions({"u0": ["g1i1"], "u1": ["elsewhere"]}):
        compare(train, ["filter", graphcf.MF(dim=4, epochs=3)], test=held_out)
    assert len(fits) == 6
    assert all(map(same, fits[:3], fits[3:]))


def test_a_clear_lead():
    train, test = blocks()
    result = compare(train, "filter", test=test, k=1)
    assert result.winner == "filter"
    assert result.verdict[0] == "filter beats the best baseline, popular."
    assert result.differences["filter"].p_value < 0.001


def test_a_lead_that_could_be_chance():
    result = compare(blocks()[0], "filter", test=interactions({"u17": ["g1i1"]}), k=1)
    assert result.results[0].label == "filter"
    assert result.winner is None
    assert result.verdict[0] == "No model clearly beats the baseline popular."
    assert "only 1 of the users" in str(result)


def test_it_says_so_when_a_simple_baseline_wins():
    rng = np.random.default_rng(0)
    chance = 0.8 / np.arange(1, 61) ** 0.7
    data = interactions({u: np.flatnonzero(rng.random(60) < chance).tolist() for u in range(150)})
    weak = {name: graphcf.MF(dim=4, epochs=1, stop_at=1, popularity=0) for name in ("a", "b")}
    result = compare(data, weak, k=5)
    assert result.winner == "popular"
    assert result.verdict[0] == "The simple baseline popular wins: no model beats it."
    assert result.verdict[-1] == "The simple baseline popular scores higher than b."
    assert result.differences["a"].estimate.high < 0


def test_nothing_wins_without_a_hit():
    result = compare(blocks()[0], "filter", test=interactions({"u0": ["g3i7"]}), k=1)
    assert (result.winner, result.verdict[0]) == (None, "Nothing wins.")


def test_one_failure_spares_the_others_but_ctrl_c_does_not(monkeypatch):
    def broken(*_):
        raise RuntimeError("no luck") from cause

    monkeypatch.setattr(graphcf.MF, "_fit", broken)
    cause = None
    with pytest.warns(UserWarning, match="mf failed"):
        result = compare(blocks()[0], ["mf", "filter"])
    assert "no luck" in result.failures["mf"]
    assert {each.label for each in result.results} == {"popular", "filter"}
    cause = KeyboardInterrupt()
    with pytest.raises(RuntimeError):
        compare(blocks()[0], ["mf", "filter"])


def test_repeats_reach_the_test_set_without_times(orders):
    data = graphcf.read(orders, time_col="none")
    result = compare(data, "buy-again", repeats=True)
    assert result.to_dict()["models"]["buy-again"]["new_and_repeat"]["Repeat items"]["mean"] > 0.9


@pytest.mark.parametrize(
    ("models", "options", "message"),
    [
        ("lightgnc", {}, "Unknown model"),
        ([3], {}, "not a model"),
        ("mf", {"budget": 5}, "budget is for the model auto"),
        ("mf", {"budget": -1, "als": True}, "budget is -1"),
        ("buy-again", {}, "Add --repeats"),
        ({"popular": "mf"}, {}, "belongs to a baseline"),
        ("mf", {"k": 0}, "k is 0"),
        ("mf", {"seed": -1}, "seed is -1"),
        ("mf", {"test": "test.csv"}, "graphcf.read"),
        ("mf", {"test": blocks()[1], "at": "2024-01-01"}, "Drop one"),
    ],
)
def test_mistakes_are_refused_before_any_training(fits, models, options, message):
    with pytest.raises(graphcf.GraphCFError, match=message):
        compare(blocks()[0], models, **options)
    assert not fits
