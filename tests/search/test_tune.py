import sys
from dataclasses import replace

import pandas as pd
import pytest
from block_data import blocks, noise
from toy_models import interactions

import graphcf
from graphcf.io.synthetic import shop_log
from graphcf.models import MODELS, create
from graphcf.search import study
from graphcf.selection import tuning
from graphcf.training.trainer import Trainer


def tune(data, model=None, **options):
    return graphcf.tune(data, model or graphcf.MF(dim=4, epochs=5), **{"threads": 1} | options)


@pytest.mark.parametrize(
    ("name", "given"),
    [
        ("ngcf", {"epochs": 2}),
        ("ngcf", {"epochs": 2, "dim": 4, "variant": "code"}),
        ("lightgcn", {"epochs": 2, "objective": "bpr"}),
        ("ultragcn", {"epochs": 2, "variant": "base"}),
        ("ultragcn", {"dim": 4, "stop_at": 0.02}),
        ("mf", {"epochs": 2, "batching": "pairs"}),
        ("filter", {}),
        ("filter", {"ideal_weight": 0, "response": "linear"}),
    ],
)
def test_the_defaults_go_first_and_given_settings_stay(name, given):
    train, model = blocks()[0], MODELS[name](**given)
    defaults = model.settings_for(train)
    first, *others = tune(train, model, trials=3).trials
    assert first.settings | {"stop_at": 1} == defaults | {"stop_at": 1}
    for trial in others:
        assert trial.drawn != first.drawn
        assert all(trial.settings[key] == defaults[key] for key in given.keys() & defaults.keys())
    if given.get("variant") == "base":
        assert not any(trial.settings["item_weight"] for trial in others)


@pytest.mark.parametrize(
    "model", [graphcf.MF(dim=8, epochs=9, repeats=True), graphcf.Filter(half_life=0)]
)
def test_the_config_gives_the_model_that_was_scored(tmp_path, monkeypatch, model):
    monkeypatch.setattr("graphcf.models.filter._tries_its_table", lambda _: True)
    log = pd.DataFrame(shop_log(100))
    late = log.index[int(0.77 * len(log)) :: 3]
    log.loc[late, "product_id"] = [f"craze{line % 8}" for line in late]
    train, valid = graphcf.read(log).split()
    result = tune(train, model, valid=valid, trials=3, out=tmp_path / "best.toml")
    assert result.best.score == max(trial.score for trial in result.trials)
    trained = create(config=tmp_path / "best.toml").fit(train, threads=1)
    assert trained.recipe["settings"] == result.settings == result.model.given
    assert result.settings["trend"] > 0
    assert graphcf.evaluate(trained, valid)["ndcg@20"] == pytest.approx(result.best.score)


def test_a_trial_stops_at_its_best_check():
    train, valid = noise()
    (trial,) = tune(train, graphcf.MF(dim=4, epochs=10), valid=valid, trials=1).trials
    assert trial.score == max(trial.checks) > trial.checks[-1]
    assert trial.checks[round(10 * trial.settings["stop_at"]) - 1] == trial.score


def test_pruning_and_resuming(tmp_path, monkeypatch):
    monkeypatch.setattr(study, "_RANDOM_TRIALS", 4)
    data, out = noise()[0], tmp_path / "best.toml"
    whole = tune(data, trials=10).trials
    pruned = [trial for trial in whole[:7] if trial.state == "pruned"]
    assert pruned
    assert all(3 <= len(trial.checks) < 5 for trial in pruned)
    assert tune(data, trials=7, out=out, resume=True).trials == whole[:7]

    ran, run = [], tuning._trial
    monkeypatch.setattr(tuning, "_trial", lambda *args: ran.append(1) or run(*args))
    assert tune(data, trials=10, out=out, resume=True).trials == whole
    assert len(ran) == 3


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"data": blocks()[0]}, "data"),
        ({"seed": 1}, "seed"),
        ({"valid": noise()[1]}, "validation data"),
        ({"model": graphcf.MF(dim=5, epochs=5)}, "settings"),
    ],
)
def test_another_search_cannot_resume(tmp_path, snapshot, change, named):
    arguments = {"data": noise()[0], "trials": 1, "out": tmp_path / "best.toml"}
    tune(**arguments)
    before = snapshot()
    with pytest.raises(graphcf.ConfigError, match=f"differs in: {named}"):
        tune(**arguments | change, resume=True)
    assert snapshot() == before


def test_the_same_search_goes_on_unasked_and_another_leaves_its_study_alone(tmp_path, capsys):
    data, out = noise()[0], tmp_path / "best.toml"
    first = tune(data, trials=2, out=out).trials
    before = tuning.study_path(out).read_bytes()
    tune(data, trials=1, out=out, seed=1)
    assert tuning.study_path(out).read_bytes() == before
    for seed, done, name in (0, 2, "study."), (1, 1, "study-2."):
        trials = tune(data, trials=3, out=out, seed=seed, progress=True).trials
        assert f"Resuming after trial {done} of {out}.{name}" in capsys.readouterr().err
        assert (trials[:2] == first) == (seed == 0)


def test_the_budget_drops_a_running_trial_but_never_the_first(monkeypatch, budget_clock):
    steps, step = [], Trainer.step
    monkeypatch.setattr(Trainer, "step", lambda self: steps.append(1) or step(self))
    budget_clock.monotonic = lambda: float(len(steps))
    monkeypatch.setattr("graphcf.training.loop.clock", budget_clock)
    assert [trial.state for trial in tune(noise()[0], budget=1e-9).trials] == ["complete"]
    steps.clear()
    assert len(tune(noise()[0], budget=11).trials) == 2
    assert len(steps) == 12


def test_a_diverged_trial_does_not_end_the_search(monkeypatch):
    losses, step = iter([float("nan")]), Trainer.step
    monkeypatch.setattr(Trainer, "step", lambda self: next(losses, None) or step(self))
    result = tune(noise()[0], trials=2)
    assert [trial.state for trial in result.trials] == ["fail", "complete"]
    assert "1 complete, 0 pruned, 1 failed" in str(result)
    monkeypatch.setattr(Trainer, "step", lambda _: float("inf"))
    with pytest.raises(graphcf.TrainingError, match="every trial"):
        tune(noise()[0], trials=2)


def test_the_defaults_win_a_tie():
    result = tune(noise()[0], trials=2)
    tied = replace(result, trials=[trial._replace(score=0.5) for trial in result.trials])
    assert tied.settings == result.trials[0].settings
    assert "None beat the defaults" in str(tied)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model": "auto"}, "no search space"),
        ({"model": graphcf.LightGCN(preset="equations")}, "fixes every setting"),
        ({"model": graphcf.Filter(response="linear", degree_power=0, ideal_weight=0)}, "is fixed"),
        ({"trials": 0}, "trials is 0"),
        ({"budget": float("nan")}, "budget is nan"),
        ({"resume": True}, "no study"),
        ({"data": interactions({"u": ["a", "b"]})}, "20 users"),
    ],
)
def test_mistakes(change, message):
    with pytest.raises(graphcf.GraphCFError, match=message):
        tune(**{"data": noise()[0]} | change)


def test_without_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "optuna", None)
    with pytest.raises(graphcf.ConfigError, match=r"pip install 'graphcf\[tune\]'"):
        tune(noise()[0])
