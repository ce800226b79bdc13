import sys

import numpy as np
import pytest
import scipy.sparse
from block_data import blocks, same
from implicit.cpu.als import AlternatingLeastSquares
from threadpoolctl import threadpool_limits

import graphcf
from graphcf.search.holdout import HeldOut
from graphcf.selection.als import ALS

FIXED = {"factors": 4, "regularization": 3.0, "alpha": 5.0, "half_life": 0}


def test_given_settings_are_implicits_own():
    train, _ = blocks()
    pairs = train.pairs
    matrix = scipy.sparse.csr_matrix((np.ones(len(pairs)), pairs.indices, pairs.indptr))
    with threadpool_limits(1, "blas"):
        theirs = AlternatingLeastSquares(4, 3.0, 5.0, num_threads=1, random_state=7)
        theirs.fit(matrix, show_progress=False)
    ours = ALS(**FIXED).fit(train, seed=7, threads=1).scorer
    assert np.array_equal(ours.item_vectors, theirs.item_factors)


def test_it_finds_the_blocks_and_its_recipe_gives_the_model_again():
    train, test = blocks()
    tuned = ALS(factors=4).fit(train, threads=1)
    assert graphcf.evaluate(tuned, test, 1)["recall@1"] == 1
    assert same(tuned, ALS(**tuned.recipe["settings"]).fit(train, threads=1))


def test_the_search_follows_a_ridge_to_its_top_and_refits_on_everything(monkeypatch):
    train, _ = blocks()
    fits, fit = [], ALS._fit

    def spy(model, job):
        fits.append((job.train, model))
        return fit(model._with(**FIXED, iterations=1), job)

    def score(*_):
        each = fits[-1][1]
        along, across = np.log([each.alpha / 40, each.regularization / each.alpha / 5])
        return each.factors / 1000 - along**2 - 10 * across**2

    monkeypatch.setattr(ALS, "_fit", spy)
    monkeypatch.setattr(HeldOut, "score", score)
    ALS().fit(train, threads=1)
    *trials, (data, final) = fits
    assert (final.factors, final.regularization, final.alpha) == (256, 200, 40)
    assert data is train
    assert all(len(part) < len(train) for part, _ in trials)
    assert len({str(model._asdict()) for _, model in trials}) == len(trials)


@pytest.mark.parametrize(("budget", "trials"), [(0.5, 1), (4.5, 3), (12.5, 11)])
def test_a_budget_leaves_time_for_the_last_fit(monkeypatch, budget_clock, budget, trials):
    seconds, fit = [], ALS._fit

    def spy(model, job):
        seconds.append((model.factors / 64) ** 2)
        return fit(model._with(**FIXED, iterations=1), job)

    monkeypatch.setattr(ALS, "_fit", spy)
    budget_clock.monotonic = lambda: sum(seconds)
    with pytest.warns(UserWarning, match="cut ALS's search short"):
        result = graphcf.compare(blocks()[0], "popular", budget=budget, baselines="als", threads=1)
    assert seconds == [1] * (trials + 1)
    assert not result.failures
    assert f"each tuned baseline about {budget} s a fit" in str(result)


def test_with_no_time_a_fit_stops_after_a_round_and_its_recipe_says_so(budget_clock):
    budget_clock.monotonic = lambda: 0.0  # so that the real clock is past every deadline
    with pytest.warns(UserWarning, match="cut ALS's search short"):
        hurried = ALS(**FIXED, budget=1e-9).fit(blocks()[0], threads=1)
    assert hurried.recipe["settings"]["iterations"] == 1
    assert same(hurried, ALS(**hurried.recipe["settings"]).fit(blocks()[0], threads=1))


def test_repeats_count_and_are_recommended(shop):
    plain, again = (ALS(**FIXED, repeats=r).fit(shop, threads=1) for r in (False, True))
    assert not same(plain, again)
    first_time = {(row.user, row.item) for row in again.recommend_all(5, seen=False)}
    assert np.mean([(row.user, row.item) not in first_time for row in again.recommend_all(5)]) > 0.2


def test_without_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "implicit.cpu.als", None)
    with pytest.raises(graphcf.ConfigError, match=r"pip install 'graphcf\[als\]'"):
        ALS()
