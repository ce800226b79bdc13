"""What every model must do, with the fused kernels and without, and on torch."""

import json
import subprocess
import sys
from functools import cache

import numpy as np
import pytest
import scipy.sparse
from block_data import LEARNED, arrays, at_one_moment, blocks, from_matrix, noise, quick, same
from devices import TORCH_DEVICES
from kernel_inputs import splitting_backend
from toy_models import interactions

import graphcf
from graphcf.backends import open_device
from graphcf.backends.cpu.backend import CpuBackend
from graphcf.models import MODELS
from graphcf.objectives.registry import OBJECTIVES

every_model = pytest.mark.parametrize("name", MODELS)
every_learned_model = pytest.mark.parametrize("name", LEARNED)


@pytest.fixture(params=["fused", "plain", *TORCH_DEVICES])
def device(request):
    if request.param in TORCH_DEVICES:
        return open_device(request.param, 1)
    return CpuBackend(1, fused=request.param == "fused")


@cache
def fitted(name):
    return quick(name).fit(blocks()[0], threads=1)


def is_finite(model):
    return all(np.isfinite(array).all() for array in arrays(model).values())


def test_popular_ranks_unseen_items_by_their_number_of_users():
    model = graphcf.Popular().fit(interactions({"u": "abcd", "v": "bcd", "w": "cd", "x": "d"}))
    assert [(row.item, row.score) for row in model.recommend("x")] == [("c", 3), ("b", 2), ("a", 1)]


@every_learned_model
def test_the_default_recipe_finds_each_users_missing_item(name, device):
    train, test = blocks()
    model = MODELS[name](dim=16).fit(train, device=device)
    assert graphcf.evaluate(model, test, k=1)["recall@1"] == 1


@every_learned_model
@pytest.mark.parametrize("objective", OBJECTIVES)
def test_any_objective_in_small_batches_finds_each_users_missing_item(name, objective):
    settings = {
        "objective": objective,
        "batching": "pairs",
        "batch_size": 112,
        "lr": 0.03,
        "epochs": 25,
    }
    if objective == "ultragcn":
        settings |= {"negatives": 8, "negative_weight": 2}
    train, test = blocks()
    model = quick(name, **settings).fit(train, valid=test, threads=1)
    assert graphcf.evaluate(model, test, k=1)["recall@1"] == 1


@every_model
@pytest.mark.parametrize("fused", [True, False])
def test_the_same_seed_and_threads_give_the_same_model(name, fused):
    first, second, other = (
        quick(name, epochs=2).fit(blocks()[0], seed=seed, device=splitting_backend(3, fused))
        for seed in (5, 5, 6)
    )
    assert same(first, second) and first.recipe == second.recipe
    # These draw their validation data, which may or may not change their choice.
    if name not in ("auto", "filter", "cosine", "rp3beta", "ease"):
        assert same(first, other) == (name not in LEARNED)


@every_model
@pytest.mark.parametrize("with_valid", [False, True])
def test_the_saved_settings_reproduce_the_model(name, with_valid):
    train, valid = noise()
    model = quick(name, epochs=23).fit(
        train, valid=valid if with_valid else None, seed=3, threads=1
    )
    recipe = json.loads(json.dumps(model.recipe))
    again = MODELS[recipe["model"]](preset=recipe["preset"], **recipe["settings"])
    repeated = again.fit(train, seed=recipe["seed"], threads=1)
    assert repeated.recipe == recipe
    assert same(repeated, model)


@every_learned_model
@pytest.mark.parametrize("with_valid", [False, True])
def test_the_model_is_a_plain_run_of_its_settings_on_all_the_training_data(name, with_valid):
    """So nothing stays held out, and the validation data chooses but is never trained on."""
    train, valid = blocks()
    model = quick(name).fit(train, valid=valid if with_valid else None, seed=3, threads=1)
    trainer = MODELS[name](**model.recipe["settings"]).trainer(train, CpuBackend(1), seed=3)
    for _ in range(trainer.steps):
        trainer.step()
    np.testing.assert_equal(model.parameters, trainer.parameters())
    np.testing.assert_equal(model.scorer.user_vectors, trainer.scorer().user_vectors)
    np.testing.assert_equal(model.scorer.item_vectors, trainer.scorer().item_vectors)


@every_model
def test_test_sets_leave_no_trace_in_a_model_or_in_its_next_fit(name):
    model = quick(name)
    trained = model.fit(blocks()[0], threads=1)
    for test in blocks()[1], interactions({"u0": ["g3i0", "new"], "stranger": ["g0i0"]}):
        graphcf.evaluate(trained, test)
        assert same(trained, fitted(name))
        assert same(model.fit(blocks()[0], threads=1), fitted(name))


@every_model
def test_an_item_that_only_the_validation_set_has_is_a_miss(name, device):
    valid = interactions({"u0": ["g0i0", "new"]})
    model = quick(name).fit(blocks()[0], valid=valid, device=device)
    assert is_finite(model)
    assert graphcf.evaluate(model, valid, k=100)["recall@100"] == 0.5


@every_model
def test_a_user_with_every_item_trains_and_gets_an_empty_list(name, device):
    model = quick(name).fit(at_one_moment(interactions({"u1": "ab", "u2": "a"})), device=device)
    listed = {row.user + row.item for row in model.recommend(["u1", "u2"])}
    assert listed == ({"u1a", "u1b", "u2a", "u2b"} if name == "buy-again" else {"u2b"})


@every_learned_model
@pytest.mark.parametrize("batching", ["pairs", "sampled_users", "users"])
@pytest.mark.parametrize("objective", OBJECTIVES)
@pytest.mark.filterwarnings("error")
def test_degenerate_graphs_give_finite_models(name, device, objective, batching):
    extra = {"unseen_negatives": True, "user_weight": 1} if objective == "ultragcn" else {}
    model = quick(name, objective=objective, batching=batching, **extra)
    for R in [[1]], np.ones((3, 2)), np.eye(3), np.ones((1, 4)), np.ones((4, 1)):
        assert is_finite(model.fit(from_matrix(R), device=device))


@pytest.mark.parametrize("name", ["auto", "filter"])
def test_auto_and_the_filter_find_each_users_missing_item(name, device):
    train, test = blocks()
    assert graphcf.evaluate(quick(name).fit(train, device=device), test, k=1)["recall@1"] == 1


@every_model
def test_weights_change_the_model(name, device):
    even, uneven = (
        quick(name).fit(from_matrix([[1, weight, 0], [0, 1, 1], [1, 0, 0]]), device=device)
        for weight in (1, 9)
    )
    assert not same(even, uneven)


@every_learned_model
@pytest.mark.parametrize("dim", [1, 7, 65])
def test_any_embedding_size_works(name, dim):
    model = quick(name, dim=dim, epochs=2).fit(from_matrix(scipy.sparse.eye(5) + np.eye(5, k=1)))
    assert model.parameters["users"].shape == model.parameters["items"].shape == (5, dim)
    assert is_finite(model)


def test_saved_models_give_the_same_lists_in_a_new_process(tmp_path):
    for name in MODELS:
        fitted(name).save(tmp_path / name)
    script = (
        "import graphcf, json, sys;"
        "print(json.dumps([list(graphcf.load(p).recommend_all(99)) for p in sys.argv[1:]]))"
    )
    output = subprocess.check_output([sys.executable, "-c", script, *MODELS], cwd=tmp_path)
    for name, rows in zip(MODELS, json.loads(output), strict=True):
        assert list(map(tuple, rows)) == list(fitted(name).recommend_all(99))
        assert len(rows) == 64 * 32 - (0 if fitted(name).repeats else len(blocks()[0]))


@pytest.mark.parametrize("device", TORCH_DEVICES)
def test_a_model_from_a_torch_device_is_the_cpus_and_loads_without_torch(tmp_path, device):
    quick("lightgcn").fit(blocks()[0], device=device).save(tmp_path / "model")
    script = (
        "import graphcf, sys; sys.modules['torch'] = None;"
        "print(*graphcf.load('model').recommend_all(3).columns['score'])"
    )
    scores = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path).split()
    expected = fitted("lightgcn").recommend_all(3).columns["score"]
    np.testing.assert_allclose(np.array(scores, float), expected, atol=1e-3)
