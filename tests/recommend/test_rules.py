"""Every combination of filters, caps, boosts and blocks, against a plain reference."""

from collections import Counter
from dataclasses import replace
from functools import cache
from itertools import product

import numpy as np
import polars
import pytest
from ranker.test_requests import trained as with_ranker
from toy_models import interactions, with_vectors

import graphcf
from graphcf import Recommender
from graphcf.core.errors import ConfigError
from graphcf.data.catalog import Catalog
from graphcf.ranker.ranker import DEPTH
from graphcf.scoring import Blend, Repeats, Weighted

ITEMS = 300
BOOSTS = {
    "brand=B1": lambda row: row["brand"].lower() == "b1",
    "brand=rare": lambda row: row["brand"] == "rare",
    "brand!=b0": lambda row: row["brand"].lower() != "b0",
    "tags=t2": lambda row: "t2" in row["tags"].split("|"),
    "price<20": lambda row: row["price"] != "" and int(row["price"]) < 20,
}
FILTERS = BOOSTS | {"price>=5": lambda row: row["price"] != "" and int(row["price"]) >= 5}


@cache
def attributes():
    """One brand has most of the items, and one has three. Some items have no brand, or no tags."""
    rng = np.random.default_rng(0)
    brands = rng.choice(["b0", "B0", "b1", "b2", ""], ITEMS, p=[0.6, 0.2, 0.1, 0.09, 0.01])
    brands = np.where(np.arange(ITEMS) % 100 == 7, "rare", brands)
    tags = ["|".join(f"t{n}" for n in rng.integers(8, size=size)) for size in rng.poisson(2, ITEMS)]
    prices = [str(price or "") for price in rng.integers(60, size=ITEMS)]
    return {"brand": brands.tolist(), "tags": tags, "price": prices}


def row_of(item):
    return {name: cells[item] for name, cells in attributes().items()}


@cache
def trained(kind):
    catalog, rng = Catalog.from_columns([""] * ITEMS, attributes()), np.random.default_rng(1)
    if kind == "ranker":
        model = with_ranker("series")[0]
        return model.with_data(replace(model.data, catalog=catalog))
    histories = {user: rng.choice(ITEMS, 12, replace=False) for user in range(400)}
    data = replace(interactions(histories), catalog=catalog)
    if kind == "filter":
        return graphcf.Filter(preset="chebycf-polynomial").fit(data, threads=1)
    model = with_vectors(data, *(rng.standard_normal((size, 8)) for size in (400, ITEMS)))
    if kind == "vectors":
        return model
    terms = [
        trained("filter").scorer.standardized(),
        Weighted(Repeats(2.0)),
        Weighted(model.scorer),
    ]
    return Recommender.from_training(data, Blend(terms), {}, {})


@cache
def indexed(kind):
    """With an index that never stops early, so that its lists are the exact ones."""
    model = trained(kind).with_index(threads=1)
    thorough = model.index.calibration._replace(optimism=1e4, candidates=0)
    return model._with(index=replace(model.index, calibration=thorough))


def cases(seed):
    """Each of the 32 combinations once, with random details. Items are indices."""
    rng = np.random.default_rng(seed)

    def some(choices, most):
        return rng.choice(list(choices), rng.integers(1, most + 1), replace=False).tolist()

    for lists, filters, caps, boosts, blocks in product([False, True], repeat=5):
        amounts = [-30, -1, 0.3, 1, 3, 30]
        yield {
            "k": int(rng.choice([1, 5, 10, 40, 200])),
            "allow": some(range(ITEMS), ITEMS) if lists and rng.random() < 0.6 else None,
            "deny": some(range(ITEMS), 50) if lists else None,
            "filters": some(sorted(FILTERS.keys() - {"brand=rare"}), 2) if filters else [],
            "max_per": {n: int(rng.integers(1, 4)) for n in some(attributes(), 2) if caps},
            "boost": {rule: float(rng.choice(amounts)) for rule in some(BOOSTS, 3) if boosts},
            "blocked": some(range(ITEMS), 100) if blocks else [],
        }


def reference(case, scores, barred, deviation, rescored=None):
    """Sort all that qualify by their boosted scores, and walk down, skipping what a cap forbids."""
    qualified = [
        item
        for item in range(ITEMS)
        if item not in {*barred, *(case["deny"] or ()), *case["blocked"]}
        and (case["allow"] is None or item in case["allow"])
        and all(FILTERS[rule](row_of(item)) for rule in case["filters"])
    ]
    added = {
        item: deviation * sum(x for rule, x in case["boost"].items() if BOOSTS[rule](row_of(item)))
        for item in qualified
    }
    final = {item: scores[item] + added[item] for item in qualified}
    order = sorted(qualified, key=lambda item: -final[item])
    if rescored and order:  # the ranker's scores for its candidates, and the others just below
        head = {item: new + added[item] for item, new in rescored(order[:DEPTH]).items()}
        shift = min(head.values()) - final[order[:DEPTH][-1]] - 1e-3
        final = {item: score + shift for item, score in final.items()} | head
        order.sort(key=lambda item: -final[item])
    chosen, counts = [], Counter()
    for item in order:
        values = {
            (name, value.lower())
            for name in case["max_per"]
            for value in row_of(item)[name].split("|")
            if value
        }
        if all(counts[value] < case["max_per"][value[0]] for value in values):
            counts.update(values)
            chosen.append(item)
    return chosen[: case["k"]], final


def asked(model, case):
    """The model with the case's blocks, and the rest of the case in its ids."""
    options, ids = dict(case), model.data.items.decode
    for name in "allow", "deny":
        options[name] = case[name] and ids(case[name])
    return graphcf.update(model, block=ids(options.pop("blocked"))), options


def assert_same(model, ids, scores, expected, through=np.array):
    """Rounding may swap two items that all but tie, and caps then take another path."""
    items, (wanted, final) = model.data.items.encode(ids).tolist(), expected
    np.testing.assert_allclose(scores, through([final[item] for item in items]), 1e-4, 1e-4)
    for item, other in zip(items, wanted, strict=False):
        if item != other:
            assert final[item] == pytest.approx(final[other], 1e-5, 1e-5)
            return
    assert items == wanted


def scores_of(model, rows, column="item"):
    items = model.data.items.encode(rows[column]).tolist()
    return dict(zip(items, rows["score"], strict=True))


@pytest.mark.parametrize("index", [False, True])
@pytest.mark.parametrize("kind", ["vectors", "filter", "blend", "ranker"])
def test_lists_are_the_references(kind, index, monkeypatch):
    for limit in "_MOST_WORK", "_MOST_DEPTH":  # or so few items would all be ranked exactly
        monkeypatch.setattr(f"graphcf.scoring.index.{limit}", 4)
    plain = trained(kind)
    model, data = indexed(kind) if index else plain, plain.data
    users, fresh = [*data.users.decode([3, 8]), "stranger", "visitor"], data.items.decode([5, 77])
    users = list(map(str, users))
    histories = {"visitor": fresh}

    def expected(user, case):
        history, source, rescored = histories.get(user), plain, None
        sort = "history" if history else "popular" if user == "stranger" else "returning"
        if ranker := plain.pipeline.ranker_for(sort):
            source = plain._with(scorer=ranker.sources[sort], ranker=None)

            def rescored(items):
                return scores_of(plain, plain.rank(user, data.items.decode(items), history=history))

        scores = scores_of(plain, source.recommend(user, ITEMS, history=history, seen=True))
        unseen = scores_of(plain, source.recommend(user, ITEMS, history=history))
        barred = scores.keys() - unseen.keys()
        return reference(case, scores, barred, np.std(list(scores.values())), rescored)

    for at, case in enumerate(cases(len(kind) + 10 * index)):
        ruled, options = asked(model, case)
        batch = list(ruled.recommend(users, history=histories, threads=1, **options))
        for user in users[at % 2 :: 2]:
            alone = ruled.recommend(user, history=histories.get(user), **options)
            wanted = expected(user, case)
            for rows in alone, [row for row in batch if row.user == user]:
                assert_same(model, [row.item for row in rows], [row.score for row in rows], wanted)


@pytest.mark.parametrize("kind", ["vectors", "filter"])
def test_similar_items_are_the_references(kind):
    model = trained(kind)
    for item, case in enumerate(cases(0)):
        scores = scores_of(model, model.similar_items(item, ITEMS), "id")
        ruled, options = asked(model, case)
        rows = ruled.similar_items(item, **options)
        itself = kind == "vectors"  # a cosine of 1 would outweigh all the others
        expected = reference(case, scores, [item], np.std([itself, *scores.values()]))
        assert_same(model, rows["id"], rows["score"], expected)


def test_the_ranker_s_similar_items_obey_rules_from_beyond_its_candidates():
    model = trained("ranker")
    assert model.pipeline.ranker_for("similar")
    rare = set(model.data.items.decode([7, 107, 207]))
    assert not rare <= set(model.similar_items("e50", DEPTH)["id"])
    assert set(model.similar_items("e50", 3, boost={"brand=rare": 100})["id"]) == rare
    rows = graphcf.update(model, block="e51").similar_items("e50", 50, max_per={"brand": 3})
    assert rare <= set(rows["id"]) and "e51" not in rows["id"]
    assert rows["score"] == sorted(rows["score"], reverse=True)


def test_new_items_obey_the_rules_and_fill_lists():
    """They join by rank, so the reference gives what a list may hold, and not its order."""
    rng = np.random.default_rng(2)
    log = {"user": rng.integers(400, size=4000), "item": rng.integers(ITEMS - 60, size=4000)}
    catalog = polars.DataFrame({"item": range(ITEMS), **attributes()})
    data = graphcf.read(polars.DataFrame(log), catalog=catalog)
    model = graphcf.Filter(preset="chebycf-polynomial").fit(data, threads=1)
    assert model.pipeline.new_items
    for user, case in enumerate(cases(2)):
        options = dict(case)
        ruled = graphcf.update(model, block=options.pop("blocked"))
        own = log["item"][log["user"] == user].tolist()
        batch = ruled.recommend([user, 399], threads=1, **options)
        for items, barred in (
            (ruled.recommend(user, **options)["item"], own),
            ([row.item for row in batch if row.user == user], own),
            (ruled.recommend(9999, **options)["item"], []),
            (ruled.similar_items(user, **options)["id"], [user]),
            (ruled.similar_items(ITEMS - 1, **options)["id"], [ITEMS - 1]),
        ):
            # With its items first, a plain walk takes just those: each fits, and no other does.
            order = dict.fromkeys(range(ITEMS), 0) | {x: ITEMS - at for at, x in enumerate(items)}
            assert reference(case, order, barred, 0)[0] == items
    for rule, meets in BOOSTS.items():
        rows = model.recommend(0, ITEMS, boost={rule: 100}, seen=True)
        found = [meets(row_of(item)) for item in rows["item"]]
        assert found == sorted(found, reverse=True) and len(found) == ITEMS


def test_candidates_are_ranked_under_the_rules():
    model = trained("blend")
    scores = scores_of(model, model.recommend(3, ITEMS, seen=True))
    for case in cases(1):
        case |= {"k": ITEMS, "allow": case["allow"] or list(range(0, ITEMS, 2))}
        ruled, options = asked(model, case)
        del options["k"]
        rows = ruled.rank(3, options.pop("allow"), **options)
        expected = reference(case, scores, [], np.std(list(scores.values())))
        assert_same(model, rows["item"], rows["score"], expected)


def test_texts_mean_what_mappings_do():
    model = trained("vectors")
    texts = {"max_per": ["brand=5", " Brand = 2"], "boost": ["tags=t2:0.25", "tags=t2: 0.75"]}
    rows = model.recommend(3, max_per={"brand": 2}, boost={"tags=t2": 1})
    assert model.recommend(3, **texts) == rows != model.recommend(3)
    assert model.recommend(3, max_per={}, boost={"brand=b1": 0, "brand=x:y": 9}) == model.recommend(
        3
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        *(({"max_per": bad}, "is not a cap") for bad in ("brand", "=2", "brand=1.5", 2)),
        *(({"max_per": {"brand": bad}}, "is not a cap") for bad in (0, 1.5, True, "2", None)),
        *(({"boost": bad}, "is not a boost") for bad in ("brand=b1", "brand=b1:nan", {1: 1})),
        *(({"boost": {"brand=b1": bad}}, "is not a boost") for bad in (1e9, 10**400, "1", True)),
        ({"boost": {"b1": 1}}, "Write ATTRIBUTE=VALUE"),
        ({"boost": {"maker=b1": 1}}, "Choose from brand"),
        ({"max_per": {"maker": 1}}, "Choose from brand"),
    ],
)
def test_a_bad_rule_is_refused_with_the_fix(options, message):
    with pytest.raises(ConfigError, match=message):
        trained("vectors").recommend(3, **options)
