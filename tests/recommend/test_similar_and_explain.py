import numpy as np
import pytest
import scipy.sparse
from block_data import LEARNED, blocks
from toy_models import all_ids
from trained_models import KINDS, history_of, trained

from graphcf import DataError, UnknownIdError
from graphcf.models import MODELS


def cosines(rows):
    rows = rows / np.linalg.norm(rows, axis=1, keepdims=True)
    return rows @ rows.T


@pytest.mark.parametrize("side", ["items", "users"])
@pytest.mark.parametrize("kind", ["ultragcn", "lightgcn", "filter", "buy-again"])
def test_similarity_follows_its_definition(kind, side):
    model = trained(kind)
    if kind in LEARNED:
        table = model.scorer.user_vectors.astype(float) @ model.scorer.item_vectors.T
        table = table - table.mean(0) - table.mean(1, keepdims=True) + table.mean()
    else:
        pairs = model.data.pairs
        table = scipy.sparse.csr_matrix(
            (np.ones(len(pairs)), pairs.indices, pairs.indptr)
        ).toarray()
    expected, ids = cosines(table.T if side == "items" else table)[3], getattr(model.data, side)
    rows = getattr(model, f"similar_{side}")(all_ids(ids)[3], 7)
    np.testing.assert_allclose(rows["score"], expected[ids.encode(rows["id"])], atol=1e-3)
    np.testing.assert_allclose(rows["score"], np.sort(np.delete(expected, 3))[:-8:-1], atol=1e-3)
    assert ("name" in rows.columns) == (side == "items")


def test_similar_items_take_filters_and_never_hold_the_item_itself():
    model = trained("mf")
    item, *others = all_ids(model.data.items)
    everything = model.similar_items(item, 9999)["id"]
    assert sorted(everything) == others
    assert model.similar_items(item, 2, everything[:4], everything[0])["id"] == everything[1:3]


@pytest.mark.parametrize("name", [*LEARNED, "filter"])
def test_the_reasons_are_the_items_of_the_same_group(name):
    model = MODELS[name](**{"dim": 16, "stop_at": 1} if name in LEARNED else {}).fit(blocks()[0])
    reasons = model.explain(None, "g0i0", 2, history=["g1i1", "g0i1", "g2i2", "g0i2", "g3i3"])
    assert sorted(reasons["id"]) == ["g0i1", "g0i2"]
    assert reasons.exact == (name == "filter")


@pytest.mark.parametrize("fresh", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_an_explanation_is_of_the_score_in_the_list(kind, fresh):
    model = trained(kind)
    user, history = all_ids(model.data.users)[0], all_ids(model.data.items)[:2] if fresh else None
    best = model.recommend(user, 1, history=history)[0]
    reasons = model.explain(user, best.item, 999, history=history)
    assert reasons.total == pytest.approx(best.score, rel=1e-4)
    assert set(reasons["id"]) <= {*history_of(model, user), *(history or [])}
    assert reasons["score"] == sorted(reasons["score"], reverse=True)
    assert (len(reasons) == 0) == (kind in ("popular", "recent"))


def test_an_exact_term_is_what_the_score_loses_without_its_item():
    model = trained("filter")
    history = history_of(model, all_ids(model.data.users)[0])
    best = model.recommend(history=history)[0]
    for reason in model.explain(None, best.item, history=history):
        rest = [item for item in history if item != reason.id]
        without = model.rank(None, [best.item], history=rest)[0].score
        assert reason.score == pytest.approx(best.score - without, abs=1e-6)


def test_a_stranger_is_told_that_the_item_is_popular():
    model = trained("blend")
    reasons = model.explain("stranger", all_ids(model.data.items)[0])
    assert len(reasons) == 0 and "popularity" in reasons.method


def test_a_question_about_an_unknown_id_is_refused():
    model = trained("mf")
    for ask in model.similar_items, model.similar_users, lambda one: model.explain("u", one):
        with pytest.raises(UnknownIdError, match="'missing'"):
            ask("missing")
    with pytest.raises(DataError, match="Give one user"):
        model.explain(None, all_ids(model.data.items)[0])
