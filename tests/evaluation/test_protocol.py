from dataclasses import asdict

import numpy as np
import polars
import pytest
from block_data import shop
from toy_models import interactions, ranking_in_order, with_random_vectors, with_vectors
from trained_models import trained

import graphcf
from graphcf.backends import open_backend
from graphcf.core.errors import ConfigError, DataError
from graphcf.data.events import Events
from graphcf.evaluation.evaluator import Evaluator
from graphcf.scoring import users as batches


@pytest.fixture
def model():
    return ranking_in_order({"u": "a", "v": "b", "w": "c"}, "abc")


def test_each_kind_of_test_pair_follows_its_rule(model):
    metrics = graphcf.evaluate(model, interactions({"u": "ab?", "v": "b", "new": "abc"}), 2)
    assert metrics["recall@2"] == 0.5  # u alone: b is found, ? is missed and a is left out
    assert asdict(metrics.counts) == {
        "test_users": 3,
        "scored_users": 1,
        "unknown_users": 1,
        "test_pairs": 7,
        "scored_pairs": 1,
        "unknown_item_pairs": 1,
        "seen_pairs": 2,
        "unknown_user_pairs": 3,
    }


def test_a_user_without_test_items_is_left_out_of_the_means(tmp_path):
    (tmp_path / "test.txt").write_text("6 2 3\n7 \n8 1\n")
    model = ranking_in_order({"6": "1", "7": "2", "8": "3"}, "123")
    assert graphcf.evaluate(model, graphcf.read(tmp_path / "test.txt"))["recall@20"] == 1


def test_integer_ids_match_the_same_ids_as_text():
    model = ranking_in_order({1: [10], 2: [20]}, [10, 20])
    assert graphcf.evaluate(model, interactions({"1": ["20"]}))["recall@20"] == 1


@pytest.mark.parametrize(
    ("test", "cause"),
    [
        ({"u": "a"}, "1 are in the training data"),
        ({"new": "?"}, "1 have an unknown user"),
        ({"u": "?"}, "1 an unknown item"),
    ],
)
def test_nothing_to_score_is_an_error_not_a_zero(model, test, cause):
    with pytest.raises(DataError, match=cause):
        graphcf.evaluate(model, interactions(test))


@pytest.mark.parametrize("k", [0, [], [5, -1], "20", 1.5, range(1, 5000)])
def test_impossible_cutoffs_are_refused(model, k):
    with pytest.raises(ConfigError, match="k "):
        graphcf.evaluate(model, interactions({"u": "b"}), k)


def test_a_path_in_place_of_data_is_explained(model):
    with pytest.raises(DataError, match=r"graphcf\.read"):
        graphcf.evaluate(model, "test.csv")


def test_pair_keys_are_64_bit():
    last = 49_999
    data = interactions({user: [user] for user in range(last + 1)})
    model = with_vectors(data, np.ones((last + 1, 1)), np.arange(last + 1)[:, None])
    metrics = graphcf.evaluate(model, interactions({last: [last - 1, last]}), 1)
    assert (metrics["recall@1"], metrics.counts.seen_pairs) == (1, 1)


def test_a_sample_of_users_is_fixed_and_chunks_change_nothing(monkeypatch):
    rng = np.random.default_rng(0)
    train, test = interactions({u: rng.choice(50, 10, replace=False) for u in range(200)}).split()
    scorer, backend = with_random_vectors(train).scorer, open_backend()
    first = Evaluator(train, test, max_users=60).measure(scorer, backend, [5, 20])
    monkeypatch.setattr(batches, "_CHUNK_USERS", 7)
    again = Evaluator(train, test, max_users=60)
    assert (again.n_users, Evaluator(train, test).n_users) == (60, 200)
    assert again.measure(scorer, backend, [5, 20]) == pytest.approx(first)


@pytest.mark.parametrize("kind", ["blend", "repeats"])
def test_the_figures_are_those_of_the_lists_that_recommend_gives(kind):
    model, test = trained(kind), shop()[1]
    metrics, recalls = graphcf.evaluate(model, test, 10), {"model": [], "popular": []}
    for row, user in enumerate(test.users.decode(np.arange(len(test.users)))):
        wanted = set(test.items.decode(test.pairs.take(np.array([row])).indices))
        if (at := model.data.users.index(user)) >= 0 and not model.repeats:
            wanted -= set(model.data.items.decode(model.data.pairs.take(np.array([at])).indices))
        if wanted:
            rows = model.recommend(user)
            recalls[rows[0].source].append(len(wanted & set(rows["item"])) / len(wanted))
    assert metrics["recall@10"] == pytest.approx(np.mean(recalls["model"]))
    assert metrics.new_users["recall@10"] == pytest.approx(np.mean(recalls["popular"]))
    assert metrics.new_users.keys() == metrics.keys()
    assert metrics.new_users.counts.scored_users == len(recalls["popular"]) > 0


def test_new_users_alone_are_scored(model):
    metrics = graphcf.evaluate(model, interactions({"new": "a?", "newer": "c"}), 1)
    assert np.isnan(list(metrics.values())).all() and metrics.counts.scored_users == 0
    assert (metrics.new_users["recall@1"], metrics.new_users.counts.test_pairs) == (0.25, 3)
    assert graphcf.evaluate(model, interactions({"u": "b"})).new_users is None


def test_events_that_a_model_with_repeats_has_seen_are_left_out_and_counted():
    def log(*rows):
        rows = [(user, item, 1_600_000_000 + 86_400 * day) for user, item, day in rows]
        return graphcf.read(polars.DataFrame(rows, ["user", "item", "timestamp"], orient="row"))

    old = ("u", "a", 0), ("u", "a", 1), ("u", "b", 1), ("v", "b", 2), ("v", "c", 2)
    later = ("u", "b", 5), ("v", "c", 5)
    model = graphcf.BuyAgain().fit(log(*old))
    with pytest.raises(DataError, match="4 are in the training data"):
        graphcf.evaluate(model, log(*old))
    both, alone = (graphcf.evaluate(model, log(*rows), 1) for rows in (old + later, later))
    assert both == alone
    assert (both.seen_events, both.counts.seen_pairs, alone.seen_events) == (5, 2, 0)


def test_an_avoided_test_event_is_no_hit(model):
    data = interactions({"u": "bc"})
    events = Events(np.zeros(2, "i4"), np.arange(2, dtype="i4"), avoided=np.array([True, False]))
    metrics = graphcf.evaluate(model, data.with_events(events), [1, 2])
    assert (metrics["hit_rate@1"], metrics["recall@2"], metrics.counts.test_pairs) == (0, 1, 1)


@pytest.mark.parametrize(
    ("column", "good", "bad", "rule"),
    [
        ("rating", 5, 2, {"min_rating": 4}),
        ("event_type", "purchase", "exchange", {"avoid": ["exchange"]}),
    ],
)
def test_the_models_dislikes_apply_to_the_test_set(tmp_path, column, good, bad, rule):
    def log(*rows, **options):
        frame = polars.DataFrame(rows, ["user", "item", column, "shop"], orient="row")
        return graphcf.read(frame if options else frame.drop("shop"), **options)

    liked = [(user, item, good, "x") for user, item in ("ua", "vb", "wb", "wc")]
    model = graphcf.Popular().fit(log(*liked, ("v", "a", bad, "x"), where="shop = 'x'", **rule))
    metrics = graphcf.evaluate(model, log(("u", "b", bad, ""), ("u", "c", good, "")), [1, 2])
    assert (metrics["hit_rate@1"], metrics["recall@2"], metrics.counts.test_pairs) == (0, 1, 1)
    assert graphcf.evaluate(model, interactions({"u": "b"}), 1)["recall@1"] == 1
    (path := tmp_path / "plain.csv").write_text("user,item\nu,b\n")
    assert graphcf.evaluate(model, graphcf.read(path), 1)["recall@1"] == 1
