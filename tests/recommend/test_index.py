"""The approximate index, on vectors with communities, a popularity column and an offset."""

import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from click.testing import CliRunner
from toy_models import interactions, with_random_vectors, with_vectors
from trained_models import trained

import graphcf
from graphcf.backends.protocol import Sparse
from graphcf.cli.main import main
from graphcf.core.errors import ConfigError, ModelFileError
from graphcf.core.tensorfile import read_tensors, write_tensors
from graphcf.data.catalog import Catalog
from graphcf.data.events import Events
from graphcf.graph.edge_weights import EdgeWeights
from graphcf.recommend.index_building import trial_users
from graphcf.scoring import Blend, ItemTable, Repeats, Vectors, Weighted

USERS, ITEMS, GROUPS = 2400, 20_000, 100
HEAVY = 0
FRESH = np.setdiff1d(np.arange(USERS), trial_users(USERS)).tolist()
OPTIONS = {
    "plain": {},
    "seen": {"seen": True},
    "deny": {"deny": list(range(2000))},
    "allow": {"allow": list(range(3, ITEMS, 7))},
    "by taste": {"filters": "group<10"},
    "long": {"k": 150},
}


@pytest.fixture(scope="module", autouse=True)
def short_first_round():
    """Or so small a catalogue would take one round, and under a filter none."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("graphcf.scoring.index._FIRST_CELLS", 3)
        yield


@pytest.fixture(scope="module")
def model():
    """Item i and user u are in the groups i % GROUPS and u % GROUPS. Low items are popular."""
    rng = np.random.default_rng(0)
    tastes = rng.standard_normal((GROUPS, 12))
    users, items = (
        tastes[np.arange(size) % GROUPS] + 0.4 * rng.standard_normal((size, 12))
        for size in (USERS, ITEMS)
    )
    users = np.column_stack([users + 0.3, np.ones(USERS)])
    items = np.column_stack([items + 2, -np.log1p(np.arange(ITEMS) // GROUPS)])
    histories = {user: range(user % GROUPS, 100 * (1 + user % 30), GROUPS) for user in range(USERS)}
    data = interactions(histories | {HEAVY: range(ITEMS)})
    groups = [str(item % GROUPS) for item in range(ITEMS)]
    data = replace(data, catalog=Catalog.from_columns([""] * ITEMS, {"group": groups}))
    return with_vectors(data, users, items).with_index()


@pytest.fixture
def path(model, tmp_path):
    model.save(tmp_path / "model")
    return tmp_path / "model"


@pytest.fixture
def blunt(model, path):
    """The file, with an index that knows nothing of where the items are, and stops early."""
    tensors, meta = read_tensors(path, "model")
    shuffled = np.random.default_rng(0).permutation(tensors["index/cells"])
    gloomy = np.array(model.index.calibration._replace(optimism=-5))
    changes = {"index/cells": shuffled, "index/calibration": gloomy}
    write_tensors(path, "model", tensors | changes, meta)
    return path


def run(line, exit_code=0):
    result = CliRunner().invoke(main, line, catch_exceptions=False)
    assert result.exit_code == exit_code, result.output
    return result


def pairs_of(rows):
    return set(zip(rows["user"], rows["item"], strict=True))


def assert_sound(model, options):
    """Lists as long as the exact ones, of distinct items that qualify, with their true scores."""
    users, options = [HEAVY, *FRESH], {"k": 20} | options
    rows, exact = model.recommend(users, **options), model.recommend(users, **options, exact=True)
    assert (rows["user"], rows["rank"]) == (exact["user"], exact["rank"])
    assert len(pairs_of(rows)) == len(rows)
    scorer, (user, item) = model.scorer, (np.array(rows[name]) for name in ("user", "item"))
    true = np.einsum("nd,nd->n", scorer.user_vectors[user], scorer.item_vectors[item])
    np.testing.assert_allclose(rows["score"], true, 1e-5, 1e-4)
    assert (np.diff(rows["score"])[user[1:] == user[:-1]] <= 0).all()
    assert options.get("seen") or (model.data.pairs.find(user, item) < 0).all()
    assert set(rows["item"]) <= set(options.get("allow", item)) - set(options.get("deny", ()))
    assert "filters" not in options or (item % GROUPS < 10).all()
    return len(pairs_of(rows) & pairs_of(exact)) / len(exact)


@pytest.mark.parametrize("name", OPTIONS)
def test_lists_hold_most_of_the_exact_ones(model, name):
    assert assert_sound(model, OPTIONS[name]) >= 0.95


@pytest.mark.parametrize("name", OPTIONS)
def test_a_poor_index_loses_recall_and_nothing_else(blunt, name):
    assert assert_sound(graphcf.load(blunt), OPTIONS[name]) < 0.9


def test_it_says_what_it_reached_and_that_follows_the_aim(model):
    usual, hasty = model.index.calibration, model.with_index(0.5).index.calibration
    assert usual.recall == pytest.approx(assert_sound(model, {}), abs=0.01)
    assert 0.5 <= hasty.filtered_recall < 0.95 <= usual.filtered_recall
    assert hasty.work < usual.work < 0.1
    assert f"{usual.recall:.1%} of the exact top 20" in str(model.index)


@pytest.mark.parametrize("name", ["plain", "by taste"])
def test_users_alone_on_threads_get_the_lists_of_a_batch(path, model, name):
    loaded, users, options = graphcf.load(path), [HEAVY, *FRESH[:60]], OPTIONS[name]
    with ThreadPoolExecutor(4) as pool:
        alone = pool.map(lambda user: pairs_of(loaded.recommend(user, **options)), users)
    assert set().union(*alone) == pairs_of(model.recommend(users, **options))


@pytest.mark.parametrize(
    "options",
    [{"allow": range(0, ITEMS, 99)}, {"allow": []}, {"k": 5000}, {"popularity": -0.5}],
)
@pytest.mark.parametrize("users", [7, [7, "new", 8]])
def test_what_an_index_does_not_suit_is_ranked_exactly(blunt, users, options):
    model = graphcf.load(blunt)
    assert model.recommend(users, **options) == model.recommend(users, **options, exact=True)


def test_histories_use_it_and_are_left_out(model, blunt):
    asked = {"history": {7: [3007, 3107], "new": [5, 105, 205]}, "k": 20}
    rows, exact = model.recommend(**asked), model.recommend(**asked, exact=True)
    assert len(pairs_of(rows) & pairs_of(exact)) >= 36
    assert not {3007, 3107, 7, 5, 105, 205} & set(rows["item"])
    assert len(pairs_of(graphcf.load(blunt).recommend(**asked)) & pairs_of(exact)) < 20


@pytest.mark.parametrize("histories", [{0: [0]}, {0: [0], 1: [1, 2]}, {0: [5], 1: range(3000)}])
@pytest.mark.parametrize("scale", [0, 1])
def test_tiny_and_flat_models_still_give_whole_lists(histories, scale):
    toy = with_random_vectors(interactions(histories))
    model = with_vectors(toy.data, toy.scorer.user_vectors, scale * toy.scorer.item_vectors)
    assert model.with_index().recommend_all()["score"] == model.recommend_all()["score"]


@pytest.mark.parametrize("kind", ["filter", "popular", "buy-again", "blend", "repeats"])
def test_every_kind_of_model_takes_an_index(kind, tmp_path, monkeypatch):
    for limit in "_MOST_WORK", "_MOST_DEPTH":  # or so few items would be ranked exactly
        monkeypatch.setattr(f"graphcf.scoring.index.{limit}", 0.9)
    trained(kind).with_index().save(tmp_path / "model")
    model = graphcf.load(tmp_path / "model")
    rows, exact = model.recommend_all(20), trained(kind).recommend_all(20)
    assert len(pairs_of(rows)) == len(exact) and model.index.calibration.work < 0.9
    assert len(pairs_of(rows) & pairs_of(exact)) >= 0.95 * len(exact)


@pytest.fixture(scope="module")
def blend(model):
    """A table leads to items of other groups, which the vectors alone would never offer."""
    rng, sources = np.random.default_rng(1), np.arange(ITEMS)[:, None]
    targets = np.sort((sources + 1 + 7 * np.arange(12)) % ITEMS).astype(np.int32)
    values = rng.normal(0.5, 0.5, targets.size).astype("f4")
    entries = Sparse(12 * np.arange(ITEMS + 1), targets.ravel(), values)
    table = ItemTable(entries, EdgeWeights(), np.ones(ITEMS, "f4"))
    terms = [table.standardized(0.3), model.scorer.standardized(), Weighted(Repeats(0.5))]
    data = model.data.select(model.data.events().users < 400)
    terms[1] = terms[1]._replace(
        signal=Vectors(model.scorer.user_vectors[:400], model.scorer.item_vectors)
    )
    return graphcf.Recommender.from_training(data, Blend(terms), {}, {}, True).with_index()


@pytest.mark.parametrize(
    "options", [{}, {"seen": False}, {"filters": "group<30"}, {"history": {7: [55], "new": [9]}}]
)
def test_a_blends_candidates_are_rescored_by_the_blend(blend, options):
    users = list(options.get("history", range(1, 200)))
    rows, exact = (blend.recommend(users, 20, **options, exact=each) for each in (False, True))
    assert len(pairs_of(rows)) == len(exact) and blend.index.calibration.work < 0.1
    assert len(pairs_of(rows) & pairs_of(exact)) >= 0.95 * len(exact)
    true = blend.rank(users, sorted(set(rows["item"])), history=options.get("history"))
    scores = {(row.user, row.item): row.score for row in true}
    np.testing.assert_allclose(rows["score"], [scores[row[:2]] for row in rows], 1e-4, 1e-4)
    if not options:  # both kinds of candidate are needed
        assert 0.1 < np.mean([row.user % GROUPS == row.item % GROUPS for row in exact]) < 0.9


def test_an_avoided_item_does_not_come_through_the_index(model):
    best, events = model.recommend(7, 3)["item"], model.data.events()
    added = Events(np.full(3, 7, "i4"), np.array(best, "i4"), avoided=np.ones(3, bool))
    before = replace(events, avoided=np.zeros(len(events), bool))
    avoiding = model.with_data(model.data.with_events(Events.concatenate([before, added])))
    for users in 7, [7, 8]:
        rows = avoiding.recommend(users, seen=True)[:10]
        assert len(rows) == 10 and not set(best) & set(rows["item"])


def test_evaluate_scores_the_lists_of_the_index(model, blunt):
    exact = model.recommend(FRESH[:50], exact=True)
    test = interactions({u: [row.item for row in exact if row.user == u] for u in FRESH[:50]})
    poor = graphcf.load(blunt)
    found = len(pairs_of(poor.recommend(FRESH[:50])) & pairs_of(exact)) / len(exact)
    assert graphcf.evaluate(poor, test, 10)["recall@10"] == pytest.approx(found) and found < 0.9
    assert graphcf.evaluate(poor, test, 10, exact=True)["recall@10"] == 1


@pytest.mark.parametrize("recall", [0, 1, 95, np.nan, "0.9", None])
def test_an_impossible_recall_is_refused(model, recall):
    with pytest.raises(ConfigError, match=r"from 0\.5 to"):
        model.with_index(recall)


def test_without_faiss_the_file_opens_and_ranks_exactly(model, blunt, monkeypatch):
    monkeypatch.setitem(sys.modules, "faiss", None)
    loaded, install = graphcf.load(blunt), "pip install 'graphcf[ann]'"
    with pytest.warns(UserWarning, match=r"graphcf\[ann\]"):
        assert loaded.recommend(FRESH) == model.recommend(FRESH, exact=True)
    assert install in run(f"recommend {blunt} --user 7").stderr
    assert install in run(f"index {blunt} --out {blunt}", 1).stderr


def test_the_commands(model, blunt):
    def lists(flag=""):
        return run(f"recommend {blunt} --user 7 --user 8 {flag}").stdout

    assert (exact := lists("--exact")) != lists()
    run(f"index {blunt} --out {blunt} --remove")
    assert (graphcf.load(blunt).index, lists()) == (None, exact)
    assert str(model.index) in run(f"index {blunt} --out {blunt}").stderr
    np.testing.assert_equal(graphcf.load(blunt).index.to_arrays(), model.index.to_arrays())


def test_a_bad_index_behind_good_checksums_is_refused(path):
    tensors, meta = read_tensors(path, "model")
    cells = tensors["index/cells"]
    changes = [{"index/cells": wrong} for wrong in (cells + 1, cells.astype("i2"), cells * np.nan)]
    for name in filter(lambda name: name.startswith("index/"), tensors):
        array = tensors[name]
        changes += [{name: wrong} for wrong in (None, array[1:], array[None], array + np.inf)]
    for change in changes:
        kept = {name: array for name, array in (tensors | change).items() if array is not None}
        write_tensors(path, "model", kept, meta)
        with pytest.raises(ModelFileError, match="damaged"):
            graphcf.load(path)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", ["centres", "radii", "metric", "calibration"])
def test_an_index_of_absurd_numbers_still_gives_whole_lists(path, name):
    tensors, meta = read_tensors(path, "model")
    absurd = 3e38 * np.sign(tensors[f"index/{name}"])
    write_tensors(path, "model", tensors | {f"index/{name}": absurd}, meta)
    model = graphcf.load(path)
    assert [len(pairs_of(model.recommend(users))) for users in (7, [7, 8])] == [10, 20]
