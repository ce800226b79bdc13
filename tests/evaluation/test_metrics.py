import pytest
import pytrec_eval
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from toy_models import interactions, random_histories, ranking_in_order, with_random_vectors

import graphcf

TREC_NAMES = {
    "recall": "recall",
    "ndcg": "ndcg_cut",
    "precision": "P",
    "hit_rate": "success",
    "map": "map_cut",
}


def measure(order, truth, k):
    model = ranking_in_order({"u": "z", "other": order + truth}, order)
    return graphcf.evaluate(model, interactions({"u": truth}), k)


@settings(deadline=None, derandomize=True)
@given(random_histories(), random_histories(9, 14), st.sets(st.integers(1, 20), min_size=1))
def test_every_metric_equals_trec_eval(train, test, ks):
    known_items = set().union(*train.values())
    truth = {user: test[user] - train[user] for user in test if user in train}
    qrels = {user: dict.fromkeys(items, 1) for user, items in truth.items() if items}
    assume(any(items & known_items for items in truth.values()))
    model = with_random_vectors(interactions(train))
    metrics = graphcf.evaluate(model, interactions(test), ks)

    assert metrics.counts.scored_users == len(qrels)
    for k in ks:
        rows = model.recommend(qrels, k)
        run = {user: {r.item: -float(r.rank) for r in rows if r.user == user} for user in qrels}
        asked = {f"{name}.{k}" for name in TREC_NAMES.values()} | {"recip_rank"}
        results = pytrec_eval.RelevanceEvaluator(qrels, asked).evaluate(
            {user: ranked for user, ranked in run.items() if ranked}
        )
        names = {ours: f"{theirs}_{k}" for ours, theirs in TREC_NAMES.items()}
        for ours, theirs in (names | {"mrr": "recip_rank"}).items():
            expected = sum(result[theirs] for result in results.values()) / len(qrels)
            assert metrics[f"{ours}@{k}"] == pytest.approx(expected), ours
        assert metrics[f"coverage@{k}"] == len(set(rows["item"])) / len(known_items)


@pytest.mark.parametrize(("order", "ndcg"), [("axy", 0.6131), ("axb", 0.9197)])
def test_ndcg_by_hand(order, ndcg):
    assert measure(order, "ab", 3)["ndcg@3"] == pytest.approx(ndcg, abs=1e-4)


def test_precision_divides_by_k_even_when_the_list_is_short():
    metrics = measure("ax", "a", 10)
    assert (metrics["precision@10"], metrics["recall@10"]) == (0.1, 1)


def test_a_huge_k_costs_no_more_than_the_catalogue():
    assert measure("xa", "a", 2**31 - 1)[f"mrr@{2**31 - 1}"] == 0.5


def test_ties_do_not_favour_the_truth():
    model = ranking_in_order({"u": "z", "other": "abcd"}, "")
    found = [graphcf.evaluate(model, interactions({"u": i}), 1)["recall@1"] for i in "abcd"]
    assert found == [1, 0, 0, 0]


def test_an_empty_list_scores_nothing():
    # The padding -1 of v's list must not be taken for u's last item.
    model = ranking_in_order({"u": "a", "v": "ab"}, "ab")
    metrics = graphcf.evaluate(model, interactions({"u": "b", "v": "?"}), 1)
    assert set(metrics.values()) == {0.5}
