"""Items that are only in the catalogue: in lists, in requests, under rules, and after updates."""

import json
from collections import Counter
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from fastapi.testclient import TestClient

import graphcf
from graphcf.backends import open_backend
from graphcf.cli.main import main
from graphcf.content.affinity import event_weights
from graphcf.content.merging import merged
from graphcf.core.errors import DataError, ModelFileError
from graphcf.core.tensorfile import read_tensors, write_tensors
from graphcf.graph.item_graphs import attribute_matrix, to_scipy
from graphcf.graph.terms import terms_of
from graphcf.ranker.building import Graphs, layout_for
from graphcf.ranker.network import Network
from graphcf.ranker.ranker import KINDS
from graphcf.scoring import UserBatch
from graphcf.search.new_items import _with_equal_favourites
from graphcf.server import create_app

THEMES = "mug", "lamp", "kite", "sock", "tent", "drum"
PROVEN, ALL, USERS = 180, 216, 600
NEW = [f"i{n}" for n in range(PROVEN, ALL)]
FILTER = {"preset": "chebycf-polynomial"}


def theme(one):
    """Of an item or a user."""
    return int(one[1:]) % len(THEMES)


def catalog(size=ALL):
    numbers = np.arange(size)
    names = [f"{THEMES[n % 6].title()} no{n}" for n in numbers]
    columns = {"item": [f"i{n}" for n in numbers], "name": names}
    return pd.DataFrame(columns | {"brand": [f"b{n // 6 % 5}" for n in numbers]})


@cache
def log(launches=True):
    """Users keep to their theme. With `launches`, items come out all along, and sell while new."""
    rng, rows = np.random.default_rng(0), []
    for user in range(USERS):
        for day in rng.integers(100, size=8):
            place = min(29, max(0, (day + 10) * 3 // 11 - rng.geometric(0.3) + 1))
            place = place if launches else rng.integers(30)
            rows.append((f"u{user}", f"i{6 * place + user % 6}", 1_700_000_000 + 86_400 * day))
    return pd.DataFrame(rows, columns=["user", "item", "time"])


@cache
def plain(launches=True):
    return graphcf.Filter(**FILTER).fit(graphcf.read(log(launches), catalog=catalog(PROVEN)))


@cache
def trained(kind="filter"):
    model = plain()
    if kind == "lightgcn":
        model = graphcf.LightGCN(dim=8, epochs=5, stop_at=1)
        model = model._for(plain().data).fit(plain().data, threads=1)
    if kind == "ranker":
        layout = layout_for(model.data, False)
        features = Graphs(open_backend(threads=1), model.data).features(layout, None)
        network = Network.of_one(0, features.width)
        model = model.with_ranker(features, dict.fromkeys(KINDS, network))
    return graphcf.update(model, catalog=catalog())


def share_of_new(model, items=NEW):
    return pd.Series(model.recommend_all(10)["item"]).isin(items).mean()


every_kind = pytest.mark.parametrize("kind", ["filter", "lightgcn", "ranker"])


def test_a_model_without_new_items_has_no_part_for_them():
    assert plain().pipeline.new_items is None


@every_kind
def test_lists_hold_new_items_of_the_users_taste(kind):
    rows = [row for row in trained(kind).recommend_all(10) if row.item in NEW]
    assert 0.03 < len(rows) / (10 * USERS) < 0.6
    assert np.mean([theme(row.item) == theme(row.user) for row in rows]) > 0.95


@every_kind
def test_a_list_among_new_items_is_full_and_personal(kind):
    for user in "u0", "u1", "u5":
        rows = trained(kind).recommend(user, 12, allow=NEW)
        assert len(rows) == 12 and {theme(item) for item in rows["item"][:6]} == {theme(user)}
        assert (np.diff(rows["score"]) <= 0).all()
    assert len(trained(kind).recommend("stranger", 12, allow=NEW)) == 12


def test_proven_items_keep_their_scores_and_order():
    before, after = (model.recommend("u3", 1000) for model in (plain(), trained()))
    assert [(r.item, r.score) for r in after if r.item not in NEW] == [
        (r.item, r.score) for r in before
    ]
    assert len(after) == len(before) + len(NEW) and (np.diff(after["score"]) <= 0).all()
    for k in 1, 7, 30:
        assert trained().recommend("u3", k) == after[:k]


@every_kind
def test_a_batch_gives_what_single_requests_do(kind):
    model, users = trained(kind), ["u0", "stranger", "u7", "guest"]
    history = {"u7": [NEW[2]], "guest": [NEW[3], "i9"]}
    alone = [model.recommend(user, 8, history=history.get(user)) for user in users]
    together = model.recommend(users, 8, history=history)
    assert together["item"] == [item for rows in alone for item in rows["item"]]


@every_kind
@pytest.mark.parametrize("given", ["history", "cart"])
def test_a_new_item_can_be_all_that_is_known(kind, given):
    rows = trained(kind).recommend(**{given: [NEW[4]]})
    assert not rows.unknown_items and set(rows["source"]) == {"history"}
    assert NEW[4] not in rows["item"] and len(rows) == 10
    assert Counter(map(theme, rows["item"]))[4] >= 8
    why = trained(kind).explain(
        None, next(i for i in rows["item"] if i not in NEW), **{given: [NEW[4]]}
    )
    assert set(why["id"]) <= {NEW[4]}


@every_kind
def test_similar_takes_and_gives_new_items(kind):
    model = trained(kind)
    rows = model.similar_items(NEW[1], 5)
    assert {theme(item) for item in rows["id"]} == {1} and NEW[1] not in rows["id"]
    assert all(0 < score <= 1 for score in rows["score"])
    assert {theme(item) for item in model.similar_items("i171", 3, allow=NEW)["id"]} == {3}
    rows = model.similar_items("i171", 1000)
    assert set(rows["id"][:20]) & set(NEW) and "i171" not in rows["id"]
    assert len(rows) == PROVEN + len(NEW) - 1 and max(map(abs, rows["score"])) <= 1


def test_an_explanation_names_the_terms_and_has_the_lists_score():
    row = next(row for row in trained().recommend("u2", 30) if row.item in NEW)
    why = trained().explain("u2", row.item)
    assert why.total == pytest.approx(row.score) and "kite" in why.reasons[0].text
    assert set(why["id"]) <= set(log().item[log().user == "u2"]) and len(why)


@every_kind
@pytest.mark.parametrize("seed", range(4))
def test_rules_hold_for_new_items_and_lists_stay_full(kind, seed):
    rng, brands = np.random.default_rng(seed), dict(catalog()[["item", "brand"]].to_numpy())
    blocked = rng.choice(NEW, 8).tolist()
    model = graphcf.update(trained(kind), block=blocked)
    for _ in range(10):
        allow = [*rng.choice(NEW, 20), *rng.choice(list(brands), rng.choice([0, 3, 150]))]
        k, most, barred = (int(rng.integers(1, end)) for end in (25, 6, 5))
        rules = {"allow": allow, "filters": f"brand!=b{barred}", "max_per": {"brand": most}}
        rules["boost"] = [None, {"brand=b0": 1.0}, {"brand=b1": -2.0}][rng.integers(3)]
        left = {item for item in allow if brands[item] != f"b{barred}"} - set(blocked)
        asked = str(rng.choice(list(brands)))
        lists = model.recommend("u1", k, seen=True, **rules), model.similar_items(asked, k, **rules)
        for rows, items, pool in (
            (lists[0], lists[0]["item"], left),
            (lists[1], lists[1]["id"], left - {asked}),
        ):
            room = sum(min(most, count) for count in Counter(map(brands.get, pool)).values())
            assert set(items) <= pool and len(set(items)) == len(items) == min(k, room)
            assert max(Counter(map(brands.get, items)).values(), default=0) <= most
            assert (np.diff(rows["score"]) <= 0).all()


@every_kind
def test_a_boost_moves_new_items_either_way(kind):
    model, own = trained(kind), set(catalog().item[catalog().brand == "b2"])
    up, down = (model.recommend("u0", 30, boost={"brand=b2": by})["item"] for by in (10, -10))
    assert set(up) & set(NEW) and len(set(up) & own) >= 28 and not set(down) & own


def test_a_disliked_new_item_is_not_offered_to_that_user():
    rows = pd.concat([log().assign(event="buy"), log()[:1].assign(item=NEW[0], event="dislike")])
    model = graphcf.Filter(**FILTER).fit(graphcf.read(rows, catalog=catalog()))
    assert NEW[0] not in model.recommend("u0", 99, allow=NEW)["item"]
    assert NEW[0] in model.recommend("u6", 99, allow=NEW)["item"]
    assert model.rank("u0", [NEW[0], NEW[1], "i7"])["item"][-1] == NEW[0]
    history = ["i0", {"item": NEW[6], "event": "dislike"}]
    assert NEW[6] not in model.recommend(history=history, k=99, allow=NEW)["item"]


def test_dead_stock_gets_no_place_but_an_arrival_does():
    data = graphcf.read(log(), catalog=catalog(20_000))
    model, dead = graphcf.Filter(**FILTER).fit(data), catalog(20_000).item[PROVEN:]
    assert share_of_new(model, dead) < 0.002
    assert len(model.recommend("u0", 20, allow=dead)) == 20
    for number in 9_001, 19_999:  # too unlikely for the shortlist, until they are boosted
        assert model.recommend("u1", boost={f"name=Lamp no{number}": 100})[0].item == f"i{number}"
    later = graphcf.update(model, catalog=catalog(20_012))
    arrivals = catalog(20_012).item[20_000:]
    assert share_of_new(later, arrivals) > 0.02 and share_of_new(later, dead) < 0.002


def test_a_favourite_shares_its_demand_with_the_next_best():
    new = trained().pipeline.new_items
    priors, chances = new.priors.copy(), np.where(np.arange(len(NEW)) < 30, 1, 0.1)
    priors[0], priors[30:] = 100 * priors[0], 1.0
    asked = replace(new, priors=priors), chances, open_backend(threads=1), trained().data.histories
    evened = _with_equal_favourites(*asked).priors
    assert evened[0] < priors[0] and np.count_nonzero(evened > priors) == 3
    assert evened.max() < 3 * np.sort(evened)[-4] and (evened[30:] == 1).all()


def test_a_log_in_which_nothing_is_launched_leaves_few_places():
    steady = graphcf.Filter(**FILTER).fit(graphcf.read(log(False), catalog=catalog()))
    launching = graphcf.Filter(**FILTER).fit(graphcf.read(log(), catalog=catalog()))
    assert share_of_new(steady) < 0.002 and share_of_new(launching) > 0.03


def test_a_log_without_times_learns_by_hiding_items():
    data = graphcf.read(log(False)[["user", "item"]], catalog=catalog())
    rows = graphcf.Filter(**FILTER).fit(data).recommend("u4", 6, allow=NEW)
    assert set(map(theme, rows["item"])) == {4}


def test_a_baselines_list_stays_as_it_is():
    model = graphcf.Popular().fit(plain().data)
    assert graphcf.update(model, catalog=catalog()).recommend_all(20) == model.recommend_all(20)


def test_an_item_does_not_vanish_with_its_first_event():
    model = trained()
    item, before = Counter(i for i in model.recommend_all(10)["item"] if i in NEW).most_common()[0]
    first = log()[:1].assign(user="first", item=item, time=log().time.max())
    later = graphcf.update(model, graphcf.read(first))
    assert later.data.items.index(item) >= 0
    assert later.recommend_all(10)["item"].count(item) > before / 2
    assert later.recommend("u0", 1000)["item"].count(item) == 1
    assert item not in later.recommend("first", 1000)["item"]


def test_an_update_may_list_only_the_new_products():
    model = graphcf.update(plain(), catalog=catalog()[PROVEN:])
    assert model.recommend_all(10) == trained().recommend_all(10)
    with pytest.raises(DataError, match="spell the ids alike"):
        graphcf.update(plain(), catalog=catalog().assign(item=catalog().item + "x"))


def test_a_catalogue_alone_renews_the_rankers_attributes():
    other = catalog().assign(brand=[f"c{n % 7}" for n in range(len(catalog()))])
    model = graphcf.update(trained("ranker"), catalog=other)
    stored, old = (
        m.pipeline.ranker.features.graphs["attributes"] for m in (model, trained("ranker"))
    )
    assert np.array_equal(stored.indices, attribute_matrix(model.data.catalog, PROVEN)[0].indices)
    assert not np.array_equal(stored.indices, old.indices)


def test_the_file_keeps_them_and_is_checked(tmp_path):
    trained().save(path := tmp_path / "model")
    assert graphcf.load(path).recommend_all(10) == trained().recommend_all(10)
    tensors, meta = read_tensors(path, "model")
    for name in "items", "terms/indices", "profiles/indices", "term_fields":
        wrong = tensors | {f"new_items/{name}": tensors[f"new_items/{name}"] + 10**6}
        write_tensors(tmp_path / "wrong", "model", wrong, meta)
        with pytest.raises(ModelFileError, match="damaged"):
            graphcf.load(tmp_path / "wrong")


def test_the_command_line_and_http_agree_with_python(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plain().save("model")
    catalog().to_csv("items.csv", index=False)
    for line in (
        "update model --catalog items.csv",
        f"recommend model --cart {NEW[0]} --out a.jsonl",
    ):
        assert CliRunner().invoke(main, line).exit_code == 0
    expected = trained().recommend(cart=[NEW[0]])["item"]
    assert [json.loads(row)["item"] for row in (tmp_path / "a.jsonl").open()] == expected
    with TestClient(create_app("model"), base_url="http://localhost") as client:
        answer = client.post("/recommend", json={"cart": [NEW[0]]}).json()
        assert [row["item"] for row in answer["items"]] == expected
        answer = client.get("/similar", params={"item": NEW[0]}).json()
        assert [row["item"] for row in answer["items"]] == trained().similar_items(NEW[0])["id"]


def test_content_scores_follow_their_formula(hot):
    new, data = trained().pipeline.new_items, trained().data
    events = event_weights(UserBatch(data, np.arange(9, dtype="i4")).histories)
    terms, profiles = (
        to_scipy(m, len(new.term_weights)).toarray() for m in (new.terms, new.profiles)
    )
    reached = to_scipy(events, len(terms)).toarray() @ profiles
    floor, ceiling, *_ = new.calibration
    affinities = floor + reached * new.term_weights @ terms[new.items].T
    asked = events, new.priors, data.pairs.take(np.arange(9)), None
    found = new._all.scores(open_backend(threads=1), *asked)[0]
    np.testing.assert_allclose(found.T, new.priors / (1 / affinities + 1 / ceiling), rtol=1e-5)


@pytest.mark.parametrize("seed", range(8))
def test_merging_is_a_sort_by_rank(seed, hot):
    rng, k = np.random.default_rng(seed), 12
    top, new = (rng.permutation(30)[None, :k].astype("i4") + shift for shift in (0, 20))
    top[:, rng.integers(k + 1) :], new[:, rng.integers(k + 1) :] = -1, -1
    scores, ranks = (
        -np.sort(rng.normal(size=(1, k))).astype("f4"),
        np.sort(rng.normal(2, 2, (1, k))),
    )
    items, values = merged(top, scores, np.zeros(0, "f4"), new, ranks, k)
    both = [*zip(np.log(np.arange(1, k + 1)), top[0], strict=True), *zip(*ranks, *new, strict=True)]
    expected = [*dict.fromkeys(item for _, item in sorted(both) if item >= 0)][:k]
    assert items[items >= 0].tolist() == expected and (np.diff(values[items >= 0]) <= 0).all()


def test_terms_come_from_words_values_and_bands():
    size = 40
    cells = {
        "item": [f"i{n}" for n in range(size)],
        "name": ["Großer BECHER", "grosser Teller", "茶碗", "緑茶", *[""] * 36],
        "tags": ["a|b", " a ", *[""] * 38],
        "price": [f"{n}.99" for n in range(size)],
        "about": [
            f"made by hand from {'oak' if n % 2 else 'tin'} number x{n}" for n in range(size)
        ],
    }
    data = graphcf.read(log().query("item == 'i0'"), catalog=pd.DataFrame(cells))
    labels = set(terms_of(data.catalog, size, texts=True).labels)
    words = {f"the word {word}" for word in ("grosser", "茶", "oak", "tin")}
    assert {label for label in labels if "price" not in label} == {*words, "tags=a"}
    assert "price from 0.99" in labels


def test_embeddings_alone_rank_new_items():
    rng, items = np.random.default_rng(0), catalog()[["item"]]
    vectors = 5 + rng.normal(size=(6, 16))[items.index % 6] + rng.normal(0, 0.3, (len(items), 16))
    data = replace(plain().data, catalog=None)
    model = graphcf.update(plain().with_data(data), catalog=items.assign(embedding=list(vectors)))
    assert set(map(theme, model.recommend("u2", 5, allow=NEW)["item"])) == {2}
    assert set(map(theme, model.similar_items(NEW[5], 5)["id"])) == {5}
    assert "attributes" in layout_for(model.data, False).graphs
