import numpy as np
import polars
import pytest
from block_data import LEARNED, blocks, shop
from toy_models import all_ids, interactions
from trained_models import KINDS, trained, untrained

import graphcf
from graphcf import DataError
from graphcf.data.joining import joined
from graphcf.io.synthetic import shop_log
from graphcf.models import MODELS


def frame(**columns):
    return graphcf.read(polars.DataFrame(columns))


def assert_same_data(first, second):
    assert (all_ids(first.users), all_ids(first.items)) == (
        all_ids(second.users),
        all_ids(second.items),
    )
    np.testing.assert_equal(vars(first.pairs), vars(second.pairs))


@pytest.mark.parametrize("overlap", [False, True])
def test_the_halves_of_a_log_join_into_the_whole(overlap, tmp_path):
    whole = graphcf.read(polars.DataFrame(shop_log(400)))
    trained("popular").save(tmp_path / "model")
    both = joined(graphcf.load(tmp_path / "model").data, whole if overlap else shop()[1])[0]
    assert_same_data(both, whole)
    np.testing.assert_equal(both.catalog.to_arrays(), whole.catalog.to_arrays())


def test_ids_keep_the_models_spelling_and_type():
    old = interactions({7: [1], 9: [2]})
    both = joined(old, interactions({"7.0": ["2"], "8": ["gift"]}))[0]
    assert (all_ids(both.users), all_ids(both.items)) == ([7, 8, 9], ["1", "2", "gift"])
    assert both.pairs.indices.tolist() == [0, 1, 2, 1]


def test_data_without_the_models_times_or_weights_is_refused():
    with pytest.raises(DataError, match="--time-col"):
        joined(shop()[0], interactions({"u": "a"}))
    weighted = graphcf.read(
        polars.DataFrame({"user": ["u"], "item": ["a"], "n": [3]}), weight_col="n"
    )
    with pytest.raises(DataError, match="--weight-col"):
        joined(weighted, interactions({"u": "b"}))


@pytest.mark.parametrize("name", [*LEARNED, "filter"])
def test_new_users_and_items_find_their_group_and_old_ones_keep_theirs(name):
    train, test = blocks()
    model = MODELS[name](**{"dim": 16, "stop_at": 1} if name in LEARNED else {}).fit(train)
    events = [(f"u{user}", "fresh") for user in range(12)]
    events += [("newcomer", f"g2i{item}") for item in range(7)]
    users, items = zip(*events, strict=True)
    updated = graphcf.update(model, frame(user=users, item=items, timestamp=[1.6e9] * len(users)))
    assert updated.recommend("newcomer", 1)[0][1::3] == ("g2i7", "model")
    assert set(updated.recommend("u15", 2)["item"]) == {"fresh", "g0i7"}
    assert graphcf.evaluate(updated, test, 2)["recall@2"] == 1
    assert "newcomer" not in all_ids(model.data.users)


@pytest.mark.parametrize("kind", KINDS)
def test_an_update_is_about_as_good_as_training_again(kind, tmp_path):
    train, test = shop(1000)
    early, late = train.split(test_share=0.7)
    untrained(kind).fit(early, threads=1).save(tmp_path / "model")
    updated = graphcf.update(graphcf.load(tmp_path / "model"), late, threads=1)
    updated.save(tmp_path / "model")
    updated = graphcf.load(tmp_path / "model")
    assert (updated.recipe["updates"], updated.repeats) == (1, trained(kind).repeats)
    ours, retrained = (
        graphcf.evaluate(m, test)["ndcg@20"] for m in (updated, untrained(kind).fit(train))
    )
    assert ours > 0.93 * retrained


def test_an_index_is_built_again_for_the_new_items():
    old = trained("mf").with_index(0.9)
    new = graphcf.update(old, frame(user=["newcomer"], item=["novelty"], time=["2030-01-01"]))
    assert len(new.index.cells) == len(new.data.items) == len(old.data.items) + 1
    assert new.index.calibration.target == 0.9
