"""No fold learns from its future."""

from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest
from block_data import arrays
from toy_models import all_ids

import graphcf
from graphcf.data.splits import to_microseconds
from graphcf.models.model import Model
from graphcf.selection.folds import backtest

DAY = 86_400
START = int(datetime(2024, 1, 1, tzinfo=UTC).timestamp())
CUT = "2024-03-01"


def log(seed, count, first_day, last_day, users=120):
    rng = np.random.default_rng(seed)
    times = START + rng.integers(first_day * DAY, last_day * DAY, count)
    items = (60 * rng.random(count) ** 2).astype(int)
    return pd.DataFrame({"user": rng.integers(users, size=count), "item": items, "time": times})


PAST = log(0, 1200, 0, 60)


def test_the_periods_follow_one_another_and_each_trains_on_all_before_it():
    data = graphcf.read(pd.concat([PAST, log(1, 1200, 60, 120)]))
    folds = backtest(data, 6, None, None)
    for fold, cut in enumerate(folds.cuts):
        train, test = (half.events().times for half in folds.halves(fold))
        assert train.max() < cut == test.min()
        assert (len(train), len(test)) == pytest.approx((1200 + 200 * fold, 200), abs=2)
    assert len(train) + len(test) == 2400
    assert backtest(data, 2, CUT, None).cuts[0] == to_microseconds(CUT)


def test_whatever_the_future_holds_the_first_folds_models_are_the_same(monkeypatch):
    """The second future makes a crawler of user 0, saves others from the core, and lacks dates."""
    crawl = log(3, 3000, 60, 120).assign(user=0, item=1000 + np.arange(3000))
    undated = log(4, 40, 60, 120).assign(time=None)
    futures = [log(1, 600, 60, 120, users=30)], [log(2, 2000, 60, 120), crawl, undated]
    models, fit, fits = ["filter", graphcf.MF(dim=4, epochs=2), "rp3beta"], Model.fit, []
    monkeypatch.setattr(Model, "fit", lambda *a, **k: fits[-1].append(fit(*a, **k)) or fits[-1][-1])
    for future in futures:
        fits.append([])
        data = graphcf.read(pd.concat([PAST, *future]), min_degree=7)
        assert not graphcf.compare(data, models, folds=1, at=CUT, als=False).failures
    assert data.crawlers == ("0",)
    expected = graphcf.read(PAST, min_degree=7)
    assert len(expected.users) < len(data.users)
    for ours, theirs in zip(*fits, strict=True):
        assert ours.recipe == theirs.recipe
        for name, array in arrays(ours).items():
            np.testing.assert_allclose(array, arrays(theirs)[name], atol=1e-5)
        assert all_ids(theirs.data.users) == all_ids(expected.users)
        assert np.array_equal(theirs.data.pairs.keys(), expected.pairs.keys())


@pytest.mark.parametrize("folds", [None, 1])
def test_which_items_of_a_catalogue_a_model_knows_does_not_depend_on_their_future(folds):
    catalog = pd.DataFrame({"item": range(70), "brand": "Acme"})
    data = graphcf.read(pd.concat([PAST, log(1, 300, 60, 90).assign(item=65)]), catalog=catalog)
    result = graphcf.compare(data, "popular", folds=folds, at=CUT, als=False)
    assert len(result.last_fold.train.all_items) == 70


def test_each_fold_has_its_own_lists_and_counts_equally(cli):
    frame = pd.concat([PAST, log(1, 1200, 60, 120)])
    frame.to_csv("log.csv", index=False)
    folds, expected = backtest(graphcf.read("log.csv"), 3, None, None), []
    for fold in range(3):
        train, test = folds.halves(fold)
        model = graphcf.Popular().fit(train)
        model.recommend_all(20).to_pandas().to_csv(f"lists-{fold + 1}.csv")
        model.save(f"model-{fold + 1}.graphcf")
        expected.append(graphcf.evaluate(model, test)["ndcg@20"])
    lists = {"theirs": "lists-{fold}.csv", "trained": "model-{fold}.graphcf"}
    result = graphcf.compare(graphcf.read("log.csv"), "popular", lists=lists, folds=3, als=False)
    found = result.to_dict()["models"]
    for label in "popular", *lists:
        assert np.ravel(found[label]["runs"]) == pytest.approx(expected)
        assert found[label]["metrics"]["ndcg@20"]["mean"] == pytest.approx(np.mean(expected))
    with pytest.raises(graphcf.DataError, match="The model old has learned from events up to"):
        graphcf.compare(graphcf.read("log.csv"), {"old": "model-2.graphcf"}, folds=3, als=False)
