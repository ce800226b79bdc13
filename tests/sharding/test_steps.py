"""Ranks together take the steps that one process takes."""

import numpy as np
import pytest
from block_data import quick
from sharded_steps import RECIPES, assert_same_as_alone, first_steps, write_log
from thread_processes import on_ranks

import graphcf
from graphcf import ConfigError, ModelFileError
from graphcf.backends import open_device
from graphcf.io.reading import read_shard
from graphcf.models import sharded
from graphcf.training.checkpoint import Checkpoint


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    return write_log(tmp_path_factory.mktemp("log") / "log.csv")


@pytest.mark.parametrize("recipe", RECIPES)
def test_three_ranks_give_the_gradients_of_one_process(log, recipe, monkeypatch):
    """Renumbered by community, and with every sum over blocks in many of them."""
    monkeypatch.setattr("graphcf.graph.ordering.FEWEST_NODES", 1)
    monkeypatch.setattr("graphcf.encoders.start._BLOCK_VALUES", 100)
    monkeypatch.setattr("graphcf.objectives.neighbours._COUNTS_AT_ONCE", 500)
    assert_same_as_alone(
        on_ranks(3, lambda processes: first_steps(processes, log, recipe)), log, recipe
    )


def fit(log, model, count=2, **options):
    def on_rank(processes):
        arguments = {"valid": None, "seed": 0, "device": open_device("cpu", 1)} | options
        return sharded.fit(model, log.parent, read_shard(processes, log), **arguments)

    first, *others = on_ranks(count, on_rank)
    assert others == [None] * (count - 1)
    return first


@pytest.mark.parametrize("name", ["lightgcn", "ngcf", "ultragcn"])
def test_the_first_rank_gets_the_model_of_one_process(log, name, monkeypatch):
    monkeypatch.setattr("graphcf.training.gathering._VALUES_AT_ONCE", 200)
    model = quick(name, stop_at=1, trend=0.5, repeats=True, half_life=5)
    whole, alone = fit(log, model, 3), model.fit(graphcf.read(log))
    assert whole.recipe == alone.recipe
    np.testing.assert_equal(vars(whole.data.pairs), vars(alone.data.pairs))
    for ours, theirs in (
        (whole.recommend_all(5), alone.recommend_all(5)),
        (whole.recommend(history=["1", "7"]), alone.recommend(history=["1", "7"])),
    ):
        assert ours.columns["user"] == theirs.columns["user"]
        np.testing.assert_allclose(ours.columns["score"], theirs.columns["score"], atol=0.02)
    assert sorted(log.parent.iterdir()) == [log]


def test_ranks_choose_settings_together_and_the_recipe_gives_the_model_again(log):
    chosen = fit(log, quick("lightgcn", repeats=True))
    again = fit(log, graphcf.LightGCN(**chosen.recipe["settings"]))
    np.testing.assert_equal(chosen.scorer.to_arrays(), again.scorer.to_arrays())


def test_validation_on_given_data_is_over_the_users_of_all_ranks(log, tmp_path):
    valid, model = graphcf.read(log), quick("mf", stop_at=1, repeats=True)
    fit(log, model, valid=valid, curve=tmp_path / "ranks.csv")
    model.fit(valid, valid=valid, curve=tmp_path / "alone.csv")
    ours, theirs = (
        np.loadtxt(tmp_path / name, delimiter=",", skiprows=1, usecols=(-2, -1))
        for name in ("ranks.csv", "alone.csv")
    )
    np.testing.assert_allclose(ours, theirs, atol=2e-3)


def test_what_ranks_cannot_share_is_refused(log):
    with pytest.raises(ConfigError, match="user_weight ties users together"):
        fit(log, quick("ultragcn", user_weight=1))
    with pytest.raises(ConfigError, match="trains in one process"):
        sharded.checked(graphcf.Auto())


@pytest.mark.parametrize(
    ("undone", "step"), [([], 2), (["rename"], 2), (["rename", "write"], 1)], ids=str
)
def test_ranks_resume_from_the_last_checkpoint_that_all_of_them_wrote(tmp_path, undone, step):
    path = tmp_path / "checkpoint"

    def write(done):
        arrays = {"state": np.zeros(1)}
        on_ranks(2, lambda processes: Checkpoint(path, {}, processes).write(arrays, {"done": done}))
        return [(tmp_path / f"checkpoint.{rank}").read_bytes() for rank in range(2)]

    older, newer = write(1), write(2)
    # The second rank died before it renamed its new file, or before it even wrote it.
    for rank, waiting in {0: [], 1: [(1, True)], 2: [(0, True), (1, False)]}[len(undone)]:
        (tmp_path / f"checkpoint.{rank}").write_bytes(older[rank])
        if waiting:
            (tmp_path / f"checkpoint.{rank}.next").write_bytes(newer[rank])
    assert (
        on_ranks(2, lambda processes: Checkpoint(path, {}, processes).read()[1])
        == [{"done": step}] * 2
    )
    with pytest.raises(ModelFileError, match="no checkpoint in common"):
        on_ranks(3, lambda processes: Checkpoint(path, {}, processes).read())


@pytest.mark.parametrize("parity", [0, 1])
def test_validation_users_may_all_be_on_one_rank(log, parity):
    valid = graphcf.read(log, where=f"user::INT % 2 = {parity}")
    assert fit(log, quick("mf", repeats=True), valid=valid).repeats
