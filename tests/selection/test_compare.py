import math
import sys
from collections import Counter, defaultdict
from statistics import fmean

import numpy as np
import pandas as pd
import pytest
from block_data import blocks, same
from toy_models import all_ids, interactions

import graphcf
from graphcf.models.model import Model
from graphcf.scoring import users as batches
from graphcf.search.cases import CaseMaker
from graphcf.selection.als import ALS
from graphcf.selection.entrants import TUNED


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
        return range(int(ends[0]), 10**6 if "or more" in label else int(ends[-1]) + 1)

    lists = {user: listed(user) for user in wanted}
    surprise = [-math.log2(degree[item] / len(had)) for top in lists.values() for item in top]
    assert figures["novelty@5"] == pytest.approx(fmean(surprise))

    groups = {n: [u for u in wanted if len(had[u]) in span(n)] for n in figures["user_activity"]}
    assert len(groups) == 4
    assert sorted(user for users in groups.values() for user in users) == sorted(wanted)
    for label, users in groups.items():
        assert figures["user_activity"][label]["mean"] == pytest.approx(fmean(map(ndcg, users)))

    assert len(figures["item_popularity"].keys() - {"0 users"}) == 3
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
    for user, items in result.best_model.examples.items():
        assert train.items.decode(items) == lists[all_ids(train.users)[user]]


def test_the_baselines_follow_the_data(shop):
    def baselines(data, **options):
        return {result.label for result in compare(data, "popular", **options).results}

    assert baselines(blocks()[0]) == {"popular"}
    assert baselines(shop) == {"popular", "recent"}
    assert baselines(shop, repeats=True) == {"popular", "recent", "buy-again"}


def test_tuned_baselines_join_where_they_fit(monkeypatch):
    monkeypatch.setattr(ALS, "_axes", lambda *_: [])
    train, test = blocks()
    result = compare(train, "popular", test=test, als=True)
    assert {each.label for each in result.results if each.baseline} == {"popular", *TUNED}
    result = compare(train, "popular", test=test, als=True, baselines="ease")
    assert result.by_label.keys() == {"popular", "ease"}

    monkeypatch.setattr(graphcf.EASE, "_memory", lambda *_: 1e18)
    monkeypatch.setattr(graphcf.RP3Beta, "_cost", lambda *_: 1e18)
    monkeypatch.setitem(sys.modules, "implicit.cpu.als", None)
    result = compare(train, "popular", test=test, als=True)
    assert result.by_label.keys() == {"popular", "cosine"}
    for reason in "graphcf[als]", "ease was left out. It needs more memory", "--baseline rp3beta":
        assert reason in str(result)


def test_the_share_of_a_baseline_that_is_left_out_goes_to_the_others(monkeypatch):
    for kind in graphcf.ItemCosine, graphcf.RP3Beta, graphcf.EASE:
        monkeypatch.setattr(kind, "_cost", lambda _: 29e9)
    monkeypatch.setitem(sys.modules, "implicit.cpu.als", None)
    with pytest.warns(UserWarning, match="search short"):
        result = compare(blocks()[0], "popular", als=True, budget=60)
    assert result.by_label.keys() == {"popular", "cosine", "rp3beta"}
    assert "ease was left out. It needs a --budget about 2 times as long" in str(result)


def test_a_named_item_table_that_cannot_fit_is_refused_before_any_training(fits, monkeypatch):
    monkeypatch.setattr(graphcf.EASE, "_cost", lambda *_: 100e9)
    with pytest.raises(graphcf.ConfigError, match=r"ease cannot run.* --budget about 10 times"):
        compare(blocks()[0], "auto", baselines="ease", budget=20)
    monkeypatch.setattr(graphcf.EASE, "_memory", lambda *_: 1e18)
    with pytest.raises(graphcf.ConfigError, match=r"ease cannot run. It needs more memory"):
        compare(blocks()[0], "auto", against="ease")
    assert not fits


def test_the_searches_share_the_budget(monkeypatch):
    given, search = defaultdict(list), Model.fit

    def spy(model, *args, **kwargs):
        given[model.name].append(model.given.get("budget"))
        return search(graphcf.Popular(), *args, **kwargs)

    monkeypatch.setattr(Model, "fit", spy)
    monkeypatch.setattr("time.perf_counter", lambda: 0.0)
    compare(blocks()[0], "auto", budget=48, seeds=2, baselines=["cosine", "als"])
    assert given == {"popular": [None] * 2, "auto": [12, 12], "cosine": [6, 8], "als": [12, 24]}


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
        ("mf", {"against": "nobody"}, "Choose from mf, popular"),
        ("mf", {"against": "recent"}, "needs times"),
        ("mf", {"folds": 2}, "A backtest needs times"),
        ("mf", {"folds": 0}, "folds is 0"),
        ("mf", {"seeds": 101}, "seeds is 101"),
        ("mf", {"baselines": "knn"}, "no tuned baseline"),
        ("mf", {"max_per": {"brand": 2}}, "no attribute 'brand'"),
        ("mf", {"lists": {"mf": {"u0": ["g0i0"]}}}, "given twice"),
        ("mf", {"lists": {"old": {0: [1, 2]}}}, "No user in the lists 'old'"),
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


def test_a_baseline_that_leads_by_chance_is_not_said_to_win():
    train, test = blocks()[0], interactions({"u17": ["g1i1"], "u18": ["g1i2"]})
    result = compare(
        train, "popular", test=test, k=1, against="ours", lists={"ours": {"u17": ["g1i1"]}}
    )
    assert result.verdict[0] == "No model clearly beats ours."
    assert result.decision == "unclear"


def test_lists_and_a_model_file_score_as_the_model_that_made_them(shop, tmp_path):
    train, _ = shop.split()
    untrained = graphcf.Filter("gf-cf", repeats=True)
    model = untrained.fit(train, threads=1)
    model.save(tmp_path / "old.graphcf")
    lists = {"served": model.recommend(all_ids(shop.users), 20).to_pandas().sample(frac=1)}
    models = {"new": untrained, "old": tmp_path / "old.graphcf"}
    result = compare(shop, models, lists=lists, repeats=True, against="served").to_dict()
    new, old, served = (result["models"][label] for label in ("new", "old", "served"))
    assert new["metrics"] == old["metrics"] == served["metrics"]
    assert new["against_baseline"] == {"mean": 0, "low": 0, "high": 0, "p_value": 1}
    assert served["lists"]["missing_users"] == served["lists"]["short_lists"] == 0
    assert {"history", "cart", "similar", "audience"} <= result["requests"].keys()
    for kind in result["requests"].values():
        assert kind["models"]["new"] == kind["models"]["old"]


def test_a_model_of_an_older_log_is_asked_by_ids(shop):
    train, _ = shop.split()
    model = graphcf.Filter("gf-cf").fit(train.split(test_share=0.7)[0], threads=1)
    assert len(model.data.items) < len(train.items)
    lists = {u: model.recommend(u, 20, deny=items)["item"] for u, items in sets(train).items()}
    found = compare(shop, {"old": model}, lists={"its lists": lists}).to_dict()["models"]
    assert found["old"]["metrics"] == found["its lists"]["metrics"]


def test_a_model_that_has_learned_from_the_test_is_refused(shop, orders, fits):
    untimed = graphcf.read(orders, time_col="none")
    train, test = shop.split()
    with_times, without, early = (graphcf.Popular().fit(each) for each in (shop, untimed, train))
    for model, data, options in [
        (with_times, shop, {}),
        (without, shop, {}),
        (with_times, untimed, {}),
        (with_times, train, {"test": test}),
        (early, shop, {"folds": 2}),
    ]:
        with pytest.raises(graphcf.DataError, match="The model old has learned from"):
            compare(data, {"old": model}, **options)
    assert len(fits) == 3
    assert not compare(train, {"old": early}, test=test).failures


def test_other_kinds_of_request_equal_a_plain_count(shop, fits):
    train, test = shop.split(test_share=0.8)
    result = compare(train, graphcf.Filter("gf-cf"), test=test, k=5)
    kinds, model, had = result.to_dict()["requests"], fits[-1], sets(train)

    def ndcg(top, wanted):
        gains = [1 / math.log2(rank + 2) for rank in range(len(top))]
        found = sum(gain for gain, item in zip(gains, top, strict=True) if item in wanted)
        return found / sum(gains[: len(wanted)])

    def figure(kind):
        return next(iter(kinds[kind]["models"].values()))["mean"]

    assert figure("newcomer") == pytest.approx(graphcf.evaluate(model, test, 5).new_users["ndcg@5"])
    maker = CaseMaker(train, test, False, 0)
    cases = {"history": maker.histories(2000), "similar": maker.similar(500)}
    for kind, (users, truth, _) in (cases | {"cart": maker.carts(2000)}).items():
        scores = []
        for at, row in enumerate(users.rows):
            given, wanted = (
                train.items.decode(each)
                for each in (users[[at]].fresh.items, truth.take(np.array([at])).indices)
            )
            if kind == "similar":
                top = model.similar_items(given[0], 5)["id"]
            else:
                user = train.users.decode([row])[0] if row >= 0 else None
                top = model.recommend(user, 5, **{kind: given})["item"]
            scores.append(ndcg(top, wanted))
        assert figure(kind) == pytest.approx(fmean(scores), abs=1e-3)

    (audiences,) = (each for each in result.last_fold.kinds if each.name == "audience")
    scores = []
    for item in test.all_items.decode(audiences.owners):
        takers = {u for u, items in sets(test).items() if item in items - had.get(u, items)}
        top = model.audience(item, audiences.length, seen=False)["id"]
        scores.append(ndcg(top, takers))
    assert figure("audience") == pytest.approx(fmean(scores))


def test_what_a_rule_costs(orders, shop, fits):
    items = all_ids(shop.items)
    catalog = pd.DataFrame({"item": items, "brand": np.arange(len(items)) % 2})
    data, rules = graphcf.read(orders, catalog=catalog), {"max_per": {"brand": 1}}
    result = compare(data, {"f": graphcf.Filter("gf-cf")}, **rules)
    train, test = data.split()
    with pytest.warns(UserWarning, match="short lists"):
        expected = graphcf.evaluate(fits[-1].recommend_all(20, **rules), test, train=train)
    ruled, plain = (result.score(result.by_label[label]) for label in ("f + rules", "f"))
    assert ruled == pytest.approx(expected["ndcg@20"])
    assert result.rule_costs["f"].estimate.mean == pytest.approx(ruled - plain)
    assert f"The rules change the score of f by {ruled / plain - 1:+.1%}" in str(result)


def test_seeds_are_separate_runs_on_one_split(shop):
    model = {"mf": graphcf.MF(dim=4, epochs=2, stop_at=1, half_life=0, init="normal")}
    both = compare(shop, model, seeds=2, seed=3).to_dict()["models"]["mf"]
    alone = [compare(shop, model, seed=n).to_dict()["models"]["mf"] for n in (3, 4)]
    assert both["runs"] == [[each["runs"][0][0] for each in alone]]
    ours, theirs = both["metrics"]["ndcg@20"], alone[0]["metrics"]["ndcg@20"]
    assert ours["high"] - ours["mean"] > theirs["high"] - theirs["mean"]
