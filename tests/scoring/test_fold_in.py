"""Lists from a history that comes with the request."""

import numpy as np
import pytest
from block_data import LEARNED, blocks, shop
from toy_models import all_ids, ranking_in_order
from trained_models import KINDS, history_of, trained

import graphcf
from graphcf import DataError
from graphcf.models import MODELS
from graphcf.scoring import fold_in

every_kind = pytest.mark.parametrize("kind", KINDS)


@pytest.mark.parametrize("name", [*LEARNED, "filter", "auto"])
def test_a_strangers_basket_brings_the_rest_of_its_group(name):
    settings = {"dim": 16, "stop_at": 1} if name in LEARNED else {}
    model = MODELS[name](**settings | ({"budget": 5} if name == "auto" else {})).fit(blocks()[0])
    for group in range(4):
        items = [f"g{group}i{item}" for item in range(8)]
        lists = model.recommend(history=items[:3], k=5)
        assert (sorted(lists["item"]), set(lists["source"])) == (items[3:], {"history"})


@pytest.mark.parametrize("kind", [*LEARNED, "filter", "blend"])
def test_a_known_users_history_gives_a_stranger_nearly_their_list(kind):
    model, users = trained(kind), all_ids(shop()[0].users)[:100]
    folded = model.recommend(history={f"not {user}": history_of(model, user) for user in users})
    own, theirs = (np.reshape(each["item"], (100, 10)) for each in (model.recommend(users), folded))
    shared = np.mean([len(set(a) & set(b)) for a, b in zip(own, theirs, strict=True)])
    by_chance = np.mean([len(set(a) & set(b)) for a, b in zip(own, theirs[::-1], strict=True)])
    assert shared > (9.9 if kind == "filter" else 6) and shared > 2 * by_chance


@every_kind
def test_a_batch_of_every_source_equals_its_requests_one_by_one(kind, monkeypatch, tmp_path):
    model, (first, second) = trained(kind), all_ids(shop()[0].users)[:2]
    a, b, c = all_ids(model.data.items)[:3]
    asked = {first: [], second: [a, "x"], "new": [b, c, c], "lost": ["y"], "other": [a]}
    model.save(tmp_path / "model")
    alone = [graphcf.load(tmp_path / "model").recommend(u, history=h) for u, h in asked.items()]
    monkeypatch.setattr(fold_in, "_CHUNK_VALUES", 40)
    batch = model.recommend(history=asked)
    assert batch["source"][::10] == ["model", "history", "history", "popular", "history"]
    assert batch.unknown_items == ["x", "y"]
    assert batch["user"] == [user for each in alone for user in each["user"]]
    np.testing.assert_allclose(batch["score"], [s for e in alone for s in e["score"]], 1e-3, 1e-3)


@every_kind
def test_fresh_events_join_a_known_users_own(kind):
    model, user = trained(kind), all_ids(shop()[0].users)[0]
    before = model.recommend(user, 999, seen=False)
    fresh = before["item"][-3:]
    after = model.recommend(user, 999, history=fresh, seen=False)
    assert set(after["item"]) == set(before["item"]) - set(fresh)
    assert (after["item"] == before["item"][:-3]) == (kind in ("popular", "recent", "buy-again"))
    assert model.recommend(user, 999, seen=False) == before


@pytest.mark.parametrize("kind", [*LEARNED, "filter"])
def test_an_event_that_changes_no_pair_changes_no_score(kind):
    model, user = trained(kind), all_ids(shop()[0].users)[0]
    again = model.recommend(user, history=history_of(model, user)[:2])
    np.testing.assert_allclose(again["score"], model.recommend(user)["score"], rtol=1e-5)


def test_a_fresh_repeat_counts_as_one_more_event_of_today():
    model, user = trained("buy-again"), all_ids(shop()[0].users)[0]
    rarest = model.recommend(user, len(history_of(model, user)))[-1].item
    assert model.recommend(user, 1, history=[rarest] * 99)["item"] == [rarest]


@pytest.mark.parametrize(
    ("users", "history", "message"),
    [
        (["u", "v"], ["a"], "One history was given for 2 users"),
        (["u"], {"v": ["a"]}, "not among the users"),
        (None, [["a"]], "is not an id"),
    ],
)
def test_a_history_that_fits_nobody_is_refused(users, history, message):
    with pytest.raises(DataError, match=message):
        ranking_in_order({"u": "a", "v": "b"}, "ab").recommend(users, history=history)
