"""The default model: its plan, its clock and its choice."""

import itertools
import re
from unittest import mock

import numpy as np
import pytest
from block_data import blocks, from_matrix, same, shop

import graphcf
from graphcf import Auto, ConfigError
from graphcf.models import filter as filter_model
from graphcf.scoring import UserBatch
from graphcf.search import ranking
from graphcf.search.blending import _logit
from graphcf.search.budget import Budget
from graphcf.search.search import Search
from graphcf.training.checkpoint import Checkpoint
from graphcf.training.memory import LIMIT_VARIABLE
from graphcf.training.trainer import Trainer


def kinds(model):
    return [part["model"] for part in model.recipe["settings"]["parts"]]


@pytest.fixture
def steps(monkeypatch):
    """Counts training steps, and interrupts the one numbered `steps["stop"]`."""
    count, step = {"done": 0, "stop": None}, Trainer.step

    def counted(trainer):
        count["done"] += 1
        if count["done"] == count["stop"]:
            raise KeyboardInterrupt
        return step(trainer)

    monkeypatch.setattr(Trainer, "step", counted)
    return count


@pytest.mark.parametrize("seed", range(3))
def test_it_is_never_worse_on_validation_than_the_best_baseline(seed):
    """Only popularity can be learned here."""
    chance = 0.6 / np.arange(1, 61)
    train, valid = from_matrix(np.random.default_rng(seed).random((300, 60)) < chance).split()
    ours, baseline = (
        graphcf.evaluate(model.fit(train, valid=valid, threads=1), valid)["ndcg@20"]
        for model in (Auto(budget=4), graphcf.Popular())
    )
    assert ours >= baseline


def test_a_budget_that_fits_no_model_gives_the_baseline_and_a_warning():
    with pytest.warns(UserWarning, match="Raise --budget"):
        assert kinds(Auto(budget=0.001).fit(blocks()[0])) == ["popular"]


def test_small_data_gets_the_same_plan_from_any_ample_budget(steps):
    models, taken = [], []
    for budget in 1e4, 1e6:
        steps["done"] = 0
        models.append(Auto(budget=budget).fit(from_matrix(np.eye(9)), threads=1))
        taken.append(steps["done"])
    assert same(*models) and taken[0] == taken[1] > 0


def test_a_slow_clock_cuts_the_plan_short_says_so_and_leaves_a_true_recipe(budget_clock, steps):
    Auto(budget=8).fit(shop()[0], threads=1)
    planned, steps["done"] = steps["done"], 0
    ticks = itertools.count(1e12, 1.5)
    budget_clock.monotonic = lambda: next(ticks)
    with pytest.warns(UserWarning, match="The clock cut the plan short"):
        model = Auto(budget=8).fit(shop()[0], threads=1)
    assert steps["done"] < planned
    assert same(Auto(**model.recipe["settings"]).fit(shop()[0], threads=1), model)


@pytest.mark.filterwarnings("error")
def test_loading_kernels_in_a_tiny_trial_does_not_pass_for_a_slow_machine(
    budget_clock, monkeypatch
):
    expected, trial, now = Auto(budget=8).fit(shop()[0], threads=1), Search.fit, [1e12]

    def slow_filter(search, model, run):
        now[0] += 0.9 * (model.name == "filter")
        return trial(search, model, run)

    budget_clock.monotonic = lambda: now[0]
    monkeypatch.setattr(Search, "fit", slow_filter)
    assert same(Auto(budget=8).fit(shop()[0], threads=1), expected)


def test_the_ranker_shrinks_to_the_time_that_is_left(monkeypatch):
    data = shop()[0]
    monkeypatch.setattr(ranking, "_FEWEST_HITS", 1)
    planned, plans = ranking.planned, []
    monkeypatch.setattr(ranking, "planned", lambda *a: plans.append(planned(*a)) or plans[-1])
    monkeypatch.setattr(Budget, "work_in_time", lambda _: 0.9 * plans[0].cost)
    with pytest.warns(UserWarning, match="The clock cut the plan short"):
        model = Auto(budget=8).fit(data, threads=1)
    assert plans[1].cost <= 0.9 * plans[0].cost and model.recipe["settings"]["ranker_share"] < 1
    monkeypatch.setattr(Budget, "work_in_time", lambda _: np.inf)
    again = Auto(**model.recipe["settings"]).fit(data, threads=1)
    assert plans[2] == plans[1] and same(again, model)


def test_seconds_that_are_kept_back_are_the_rankers_alone(budget_clock):
    budget = Budget.planned(100, 1, 1)
    budget.keep_back(0.5)
    budget_clock.monotonic = lambda: 1e12 + 60
    assert not budget.allows(0) and budget.work_in_time() > 0.4 * budget.total


def test_a_refit_that_meets_its_deadline_records_where_it_stopped(monkeypatch):
    monkeypatch.setattr("graphcf.search.budget.Budget.deadline", lambda *_: 0)
    with pytest.warns(UserWarning, match="The clock cut the plan short"):
        model = Auto(budget=9).fit(from_matrix(np.tril(np.ones((9, 9)))), threads=1)
    assert model.recipe["settings"]["parts"][-1]["stop_at"] < 0.1
    assert same(Auto(**model.recipe["settings"]).fit(model.data, threads=1), model)


def test_an_interrupted_search_resumes_to_the_same_model(monkeypatch, steps, tmp_path):
    def fit(**arguments):
        steps["done"] = 0
        return Auto(budget=8).fit(blocks()[0], threads=1, **arguments)

    expected, total = fit(), steps["done"]
    monkeypatch.setattr(Checkpoint, "is_due", lambda _: steps["done"] == total - 2)
    steps["stop"] = total - 1
    with pytest.raises(KeyboardInterrupt):
        fit(checkpoint=tmp_path / "checkpoint")
    assert same(fit(checkpoint=tmp_path / "checkpoint", resume=True), expected)
    assert steps["done"] == 2


def test_a_blend_of_two_tables_and_two_vector_models_is_their_weighted_sum(tmp_path):
    learned = [{"model": name, "dim": 4, "epochs": 3} for name in ("mf", "lightgcn")]
    tables = [{"model": "filter", "response": response} for response in ("linear", "plateau")]

    def scores(*parts):
        Auto(parts=parts).fit(blocks()[0], threads=1).save(tmp_path / "model")
        model, everything = graphcf.load(tmp_path / "model"), np.tile(np.arange(32), (64, 1))
        users = UserBatch(model.data, np.arange(64, dtype=np.int32))
        return model.scorer.scores_at(graphcf.backends.open_backend(), users, everything)

    alone = [x / x.std(1).mean() for x in map(scores, learned)]
    for x in map(scores, tables):
        alone.append(np.sign(x) * np.sqrt(abs(x) / np.sqrt((x**2).mean(1))[:, None]))
    weights = 0.1, 0.2, 0.3, 0.4
    blend = scores(*(p | {"weight": w} for p, w in zip(learned + tables, weights, strict=True)))
    np.testing.assert_allclose(blend, np.tensordot(weights, alone, 1), atol=1e-4)


def test_the_logit_recovers_the_weights_that_made_the_choices():
    rng, weights = np.random.default_rng(0), np.array([1.5, 0.5, -1])
    features = rng.standard_normal((3, 4000, 10)).astype("f4")
    utility = np.einsum("fuc,f->uc", features, weights) + rng.gumbel(size=(4000, 10))
    chosen = utility == utility.max(1, keepdims=True)
    found = _logit(features, np.ones_like(chosen), chosen.astype(float), parts=2)
    np.testing.assert_allclose(found, weights, atol=0.08)


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ([{"model": "mf", "weight": 0}], "The setting weight is 0"),
        (["mf"], "The setting parts"),
        ([{"model": "mf"}, {"model": "popular"}], "no baseline"),
        ([{"model": "mf", "trend": 1}], "belongs outside parts"),
        ([{"model": "mf", "dimm": 1}], "Unknown setting 'dimm'"),
        ([{"model": "auto"}], "The setting parts"),
    ],
)
def test_impossible_parts_are_refused(parts, message):
    with pytest.raises(ConfigError, match=re.escape(message)):
        Auto(parts=parts)


def test_a_budget_that_only_affords_the_linear_filter_uses_it(monkeypatch, capsys):
    respond, plain = filter_model._response, filter_model._TABLE_COST
    monkeypatch.setattr(
        filter_model, "_response", lambda s, cost: respond(s, cost * (cost == plain))
    )
    graphcf.Auto(budget=5, ranker=False).fit(shop()[0], verbose=True)
    assert "Tried filter response linear" in capsys.readouterr().err


def test_it_says_what_it_chose_in_plain_words_and_the_rest_only_if_verbose(capsys):
    said = []
    for verbose in False, True:
        Auto(budget=8).fit(shop()[0], threads=1, progress=True, verbose=verbose)
        said.append(capsys.readouterr().err)
    for text in said:
        assert re.search(r"(?m)^Chose .*(items that go together|tastes learned)", text)
        assert re.search(r"scored \d+% higher than the best simple list", text)
    for detail in "loss", "Tried", "Validation ndcg@20", "degree":
        assert [detail in text for text in said] == [False, True]


@pytest.mark.parametrize(("gigabytes", "fits"), [(1e-5, False), (3e-4, True)])
def test_it_goes_on_with_what_fits_in_memory(monkeypatch, gigabytes, fits):
    """Neither amount holds the default learned models, and the smaller holds nothing."""
    monkeypatch.setenv(LIMIT_VARIABLE, str(gigabytes))
    with pytest.warns(UserWarning, match="Memory is short") as warnings:
        model = Auto(budget=8).fit(shop()[0], threads=1)
    assert not any(re.search("dim=|--budget", str(each.message)) for each in warnings)
    assert (kinds(model)[0] not in ("popular", "recent")) == fits
    assert all(part.get("dim", 0) < 64 for part in model.recipe["settings"]["parts"])
    assert same(Auto(**model.recipe["settings"]).fit(shop()[0], threads=1), model)


def test_a_candidate_that_runs_out_of_memory_after_all_is_left_out(monkeypatch):
    monkeypatch.setattr(Trainer, "step", mock.Mock(side_effect=MemoryError))
    with pytest.warns(match="ranker was left out"), pytest.warns(match="left out: lightgcn"):
        assert kinds(Auto(budget=8).fit(shop()[0], threads=1)) == ["filter"]


def test_a_given_part_that_does_not_fit_is_refused_with_advice_that_auto_takes(monkeypatch):
    monkeypatch.setenv(LIMIT_VARIABLE, "0.0001")
    with pytest.raises(graphcf.TrainingError, match=r"dim=\d+ in the part mf\. If") as refusal:
        Auto(parts=[{"model": "mf", "dim": 256}]).fit(blocks()[0])
    dim = int(re.search(r"dim=(\d+)", str(refusal.value))[1])
    assert kinds(Auto(parts=[{"model": "mf", "dim": dim, "epochs": 1}]).fit(blocks()[0])) == ["mf"]
