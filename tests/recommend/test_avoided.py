"""What a user rated low or disliked is never offered to them, by any way of asking."""

import numpy as np
import pytest

import graphcf
from graphcf import Interactions
from graphcf.data.events import Events
from graphcf.data.ids import IdMap

USERS, ITEMS = 30, 20
GRUMPY = USERS - 1  # who has only avoided events
MODELS = {
    "popular": graphcf.Popular(),
    "filter": graphcf.Filter(repeats=True),
    "mf": graphcf.MF(dim=4, epochs=3),
    "buy-again": graphcf.BuyAgain(),
}
VERDICTS = np.random.default_rng(0).choice([-1, 0, 0, 1], (USERS, ITEMS))
VERDICTS[GRUMPY] = -abs(VERDICTS[GRUMPY])


def having(user, verdict):
    return set(np.flatnonzero(VERDICTS[user] == verdict).tolist())


@pytest.fixture(scope="module", params=MODELS)
def model(request, tmp_path_factory):
    users, items = (side.astype(np.int32) for side in VERDICTS.nonzero())
    events = Events(users, items, avoided=VERDICTS[users, items] < 0)
    ids = (IdMap.factorize(np.arange(size))[0] for size in (USERS, ITEMS))
    path = tmp_path_factory.mktemp("avoided") / "model"
    MODELS[request.param].fit(Interactions.from_events(*ids, events), threads=1).save(path)
    return graphcf.load(path)


def lists(model, together, history=None, **options):
    """Everyone's list, from one batch or from a request each."""
    users, ask = range(USERS), model.rank if "candidates" in options else model.recommend
    rows = [
        row
        for some in ([users] if together else [[user] for user in users])
        for row in ask(some, history=history and dict.fromkeys(some, history), **options)
    ]
    return [[row for row in rows if row.user == user] for user in users]


@pytest.mark.parametrize("together", [False, True])
@pytest.mark.parametrize("seen", [None, False, True])
@pytest.mark.parametrize("options", [{}, {"history": [3, 4]}, {"popularity": 1}, {"allow": [1, 2]}])
def test_a_full_list_holds_every_item_but_the_avoided_ones(model, together, seen, options):
    fresh = set(options.get("history", ()))
    for user, rows in enumerate(lists(model, together, k=ITEMS, seen=seen, **options)):
        barred = having(user, -1) - fresh
        if not (model.repeats if seen is None else seen):
            barred |= having(user, 1) | fresh
        assert {row.item for row in rows} == set(options.get("allow", range(ITEMS))) - barred


def test_a_user_with_only_dislikes_gets_the_popular_list_without_them(model):
    rows = model.recommend(["stranger", GRUMPY, "other"], ITEMS)
    popular = rows["item"][:ITEMS]
    rest = [item for item in popular if item not in having(GRUMPY, -1)]
    assert (rows["item"], set(rows["source"])) == (popular + rest + popular, {"popular"})
    assert [row.item for row in model.recommend_all(ITEMS) if row.user == GRUMPY] == rest


@pytest.mark.parametrize("together", [False, True])
def test_candidates_all_come_back_with_the_avoided_ones_last(model, together):
    offered = lists(model, together, k=ITEMS, seen=True)
    for user, rows in enumerate(lists(model, together, candidates=range(ITEMS))):
        items, scores, count = [r.item for r in rows], [r.score for r in rows], len(offered[user])
        assert items[:count] == [row.item for row in offered[user]]
        assert set(items[count:]) == having(user, -1)
        assert scores == sorted(scores, reverse=True) and scores[count] < scores[count - 1]
    unseen = model.rank(0, range(ITEMS), seen=False)["item"]
    assert set(unseen) == set(range(ITEMS)) - having(0, 1)
