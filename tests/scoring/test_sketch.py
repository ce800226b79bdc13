"""A model that has been asked often answers from a sketch, and gives the same lists."""

import numpy as np
import pytest
from toy_models import all_ids, interactions, with_vectors
from trained_models import trained

import graphcf
from graphcf.backends.cpu.sketch import Sketch
from graphcf.scoring import one_user, similarity

SHAPES = {
    "normal": lambda rng, shape: rng.standard_normal(shape),
    "heavy tails": lambda rng, shape: rng.standard_cauchy(shape),
    "many ties": lambda rng, shape: rng.integers(-1, 2, shape),
    "uneven columns": lambda rng, shape: (
        9 + rng.random(shape) * 10.0 ** rng.integers(-2, 2, shape[1])
    ),
    "constant": lambda rng, shape: np.ones(shape),
}


@pytest.fixture
def sketched(monkeypatch, tmp_path):
    monkeypatch.setattr(one_user, "CALLS_BEFORE_SKETCH", 1)

    def again(model):
        model.save(tmp_path / "model")
        with monkeypatch.context() as patch:
            patch.setattr(one_user, "_WORTH_A_SKETCH", 0)
            return graphcf.load(tmp_path / "model")

    return again


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("size", "width"), [(1, 1), (64, 3), (333, 65)])
def test_estimates_stay_within_their_stated_error(shape, size, width):
    rng = np.random.default_rng(0)
    table, query = SHAPES[shape](rng, (size, width)).astype("f4"), rng.standard_normal(width, "f4")
    estimates, error = Sketch(table).estimates(query)
    wrong_by = estimates - (table - table[0]).astype(float) @ query
    assert np.ptp(wrong_by) <= 2 * error <= 0.01 * np.ptp(table, axis=0) @ abs(query) + 1e-30


@pytest.mark.parametrize("shape", ["normal", "heavy tails", "many ties", "constant"])
def test_lists_from_vectors_are_the_same(sketched, shape):
    rng = np.random.default_rng(0)
    data = interactions({0: range(0, 5000, 7), 1: [3], 2: range(5000)})
    # Eighths, so that no sum is rounded and near ties cannot swap.
    tables = (np.round(8 * SHAPES[shape](rng, (size, 8)).clip(-99, 99)) / 8 for size in (3, 5000))
    plain = with_vectors(data, *tables)
    quick = sketched(plain)
    for user in range(3):
        for k, allow in (1, None), (50, None), (9999, None), (20, range(15)), (5, []):
            assert (
                quick.recommend(user, k, allow)["item"] == plain.recommend(user, k, allow)["item"]
            )
    assert quick._one_user._sketch.made and not plain._one_user._sketch.made


@pytest.mark.parametrize("kind", ["ultragcn", "blend", "repeats"])
def test_lists_of_blends_and_histories_are_the_same(sketched, kind):
    plain, quick = trained(kind), sketched(trained(kind))
    basket = all_ids(plain.data.items)[:12]
    for user in "new", *all_ids(plain.data.users)[:20]:
        for history in None, basket:
            ours, theirs = (each.recommend(user, history=history) for each in (quick, plain))
            assert ours["item"] == theirs["item"]
            np.testing.assert_allclose(ours["score"], theirs["score"], 1e-4, 1e-4)
    assert quick._one_user._sketch.made


@pytest.mark.parametrize("side", ["items", "users"])
def test_similar_ones_are_the_same_by_every_route(sketched, monkeypatch, side):
    def answers(model):
        ids, similar = all_ids(getattr(model.data, side)), getattr(model, f"similar_{side}")
        lists = [similar(one, k) for one in ids[:5] for k in (3, 9999)]
        return lists + [
            model.similar_items(ids[0], 4, allow) for allow in (ids[:9], []) if of_items
        ]

    of_items = side == "items"
    expected = answers(trained("lightgcn"))
    monkeypatch.setattr(similarity, "_SMALL", 0)
    for worth in 1 << 30, 0:
        model = sketched(trained("lightgcn"))
        monkeypatch.setattr(one_user, "_WORTH_A_SKETCH", worth)
        for ours, theirs in zip(answers(model), expected, strict=True):
            assert ours["id"][:4] == theirs["id"][:4]
            np.testing.assert_allclose(ours["score"], theirs["score"], atol=1e-5)
        used = model._similar_items._similarity if of_items else model._user_similarity
        assert bool(used._sketch.made) == (worth == 0)
