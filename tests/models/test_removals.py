"""Blocked items and forgotten users: gone from everything, and not back after new data."""

import json
import shutil
from pathlib import Path
from uuid import UUID

import numpy as np
import polars
import pytest
from block_data import shop
from cli.conftest import cli  # noqa: F401
from ranker.test_requests import series
from ranker.test_requests import trained as with_ranker
from toy_models import all_ids
from trained_models import KINDS, trained

import graphcf
from graphcf.core.errors import ConfigError, DataError
from graphcf.core.tensorfile import read_tensors

RELEASED = Path(__file__).parents[1] / "recommend" / "released" / "0.2.0"


def log_of(*users, items=6):
    rows = [(u, f"i{(at + n) % items}") for at, u in enumerate(users) for n in range(3)]
    return polars.DataFrame(rows, ["user", "item"], orient="row")


def fitted(log, **options):
    return graphcf.Filter(preset="chebycf-polynomial").fit(graphcf.read(log, **options), threads=1)


def saved(model, folder):
    model.save(folder / "saved")
    return (folder / "saved").read_bytes()


def assert_erased(old, user, folder):
    new = graphcf.update(old, forget_user=user, threads=1)
    assert user.encode() in saved(old, folder) and user.encode() not in saved(new, folder)
    new, row = graphcf.load(folder / "saved"), old.data.users.index(user)
    assert all_ids(new.data.users) == [each for each in all_ids(old.data.users) if each != user]
    assert len(new.data.events()) == np.count_nonzero(old.data.events().users != row)
    if vectors := old.scorer.vectors:
        assert vectors.user_vectors[row].tobytes() not in saved(new, folder)
        assert all(len(array) != len(old.data.users) for array in new.parameters.values())
    assert user not in new.recommend_all(1, threads=1)["user"]
    assert new.recommend(user)[0].source == "popular"
    assert (user in new.forgotten, "another" in new.forgotten) == (True, False)
    return new


@pytest.mark.parametrize("kind", sorted({*KINDS} - {"ngcf", "mf"}))
def test_a_forgotten_user_is_in_no_byte_and_an_old_log_adds_nothing(kind, tmp_path):
    new = assert_erased(trained(kind), "C1007", tmp_path)
    assert graphcf.update(new, shop()[0]) is new
    later = graphcf.update(new, shop()[1], threads=1)
    assert b"C1007" not in saved(later, tmp_path) and len(later.data) > len(new.data)
    if later.scorer.vectors:
        later.export(tmp_path)
        assert "C1007" not in polars.read_parquet(tmp_path / "users.parquet")["user"]


def test_with_a_ranker_and_a_log_without_times(tmp_path):
    new = assert_erased(with_ranker("series")[0], "u0-123", tmp_path)
    assert new.pipeline.ranker
    again = graphcf.update(new, graphcf.read(series(), in_order=True), threads=1)
    assert b"u0-123" not in saved(again, tmp_path)


@pytest.mark.parametrize("path", sorted(RELEASED.glob("*.safetensors")), ids=lambda p: p.stem)
def test_models_of_the_last_release_can_forget_and_block(path, tmp_path):
    old = graphcf.load(path)
    (user,), item = old.data.users.decode([2]), old.recommend("stranger")[0].item
    assert item not in graphcf.update(old, block=item).recommend("stranger")["item"]
    if old.recipe["model"] == "torch":
        return
    new = graphcf.update(old, forget_user=user, threads=1)
    assert new.data.all_users.index(user) < 0
    assert len(new.data.users) == len(old.data.users) - 1
    new.save(tmp_path / "saved")
    assert user in graphcf.load(tmp_path / "saved").forgotten


@pytest.mark.parametrize("given", [987654321, "987654321", " 987654321.0", 987654321.0])
def test_however_an_id_is_spelled(given, tmp_path):
    others = list(range(1, 9))
    new = graphcf.update(fitted(log_of(987654321, *others)), forget_user=given)
    for ids in [987654321, 9], [987654321.0, 9.0], ["987654321.0", "x"], ["987654321.00 ", "y"]:
        content = saved(later := graphcf.update(new, graphcf.read(log_of(*ids))), tmp_path)
        assert len(later.data.all_users) == len(others) + 1
        assert b"987654321" not in content and np.int64(987654321).tobytes() not in content
    assert graphcf.update(new, graphcf.read(log_of(987654321))) is new
    assert "0987654321" not in new.forgotten  # another user
    uuid = UUID(int=0xABC << 100)
    assert str(uuid).upper() in graphcf.update(new, forget_user=uuid).forgotten


def test_a_crawler_and_a_user_who_only_disliked_are_erased_too(tmp_path):
    users = [f"u{n}" for n in range(1500)]
    crawl = polars.DataFrame({"user": "spider", "item": [f"i{n}" for n in range(1500)]})
    log = polars.concat([log_of(*users, items=1500), crawl]).with_columns(event=polars.lit("like"))
    log = log.vstack(polars.DataFrame({"user": "grump", "item": "i1", "event": "dislike"}))
    model = graphcf.Popular().fit(graphcf.read(log))
    assert model.data.crawlers == ("spider",) and b"grump" in saved(model, tmp_path)
    new = graphcf.update(model, forget_user=["spider", "grump"])
    later = log.vstack(log[:1].with_columns(user=polars.lit("new")))
    for each in new, graphcf.update(new, graphcf.read(later)):
        assert not any(name in saved(each, tmp_path) for name in (b"spider", b"grump"))


@pytest.mark.parametrize(
    "where",
    [
        "\"user\" NOT IN ('70707', '80808') AND item <> '70707x'",
        '"user" <> 70707 AND 80808 != "USER" -- not 70707',
        "lower(\"user\") NOT LIKE '70707' AND NOT \"user\" = '80808'",
    ],
)
def test_a_stored_condition_forgets_the_id_and_keeps_its_meaning(where, tmp_path):
    log = log_of("70707", "80808", "1", "2", "3")
    new = graphcf.update(fitted(log, where=where), forget_user=70707)
    assert b"70707" not in saved(new, tmp_path).replace(b"70707x", b"")
    later = graphcf.update(new, graphcf.read(log_of("70707", "80808", "4")))
    assert all_ids(later.data.all_users) == ["1", "2", "3", "4"]


def test_an_item_that_loses_its_only_user_stays_in_the_catalogue():
    log = log_of("a", "b", "c").vstack(polars.DataFrame({"user": "a", "item": "own"}))
    catalog = polars.DataFrame({"item": ["own"], "name": ["Own"], "brand": ["Acme"]})
    data = graphcf.update(fitted(log, catalog=catalog), forget_user="a").data
    assert data.items.index("own") < 0
    assert data.catalog.values("brand", data.all_items.encode(["own"])) == ["Acme"]


def test_bad_removals_are_refused():
    model = fitted(log_of("a", "b"))
    with pytest.raises(DataError, match="no events"):
        graphcf.update(model, forget_user=["a", "b"])
    with pytest.raises(DataError, match="is empty"):
        graphcf.update(model, forget_user=" ")
    with pytest.raises(ConfigError, match="both blocked and unblocked"):
        graphcf.update(model, block=7, unblock="7.0")


def test_blocks_hold_everywhere_and_wait_for_an_item_to_come(tmp_path):
    old = trained("blend")
    item = old.recommend("stranger")[0].item
    graphcf.update(old, block=[item, "soon"]).save(tmp_path / "model")
    new = graphcf.load(tmp_path / "model")
    later = polars.DataFrame({"customer_id": "C1001", "product_id": "soon", "timestamp": [1.7e9]})
    for model in new, graphcf.update(new, graphcf.read(later), threads=1):
        everything = all_ids(model.data.items)
        lists = [
            model.recommend_all(1000, seen=True, threads=1)["item"],
            model.recommend("stranger", 1000)["item"],
            model.recommend(history=[item], k=1000, seen=True, allow=everything)["item"],
            model.rank("C1001", everything)["item"],
        ]
        assert all(set(each) == {*everything} - {item, "soon"} for each in lists)
        assert item not in model.similar_items(everything[0], 1000)["id"]
    assert "soon" in everything
    assert new.export(tmp_path)["blocked"] == [item, "soon"]
    assert graphcf.update(new, block=item) is new
    catalog = polars.DataFrame({"item": [item, "soon"], "brand": "Acme"})
    assert not graphcf.update(new, catalog=catalog).recommend("C1001", filters="brand=Acme")
    assert graphcf.update(new, unblock=item).recommend("stranger") == old.recommend("stranger")


def test_the_commands_hand_removals_on_through_training_and_a_rollback(cli, monkeypatch):  # noqa: F811
    log_of("alice", "bertram", "carol", "dave", "erin").write_csv("log.csv")
    train = "train log.csv --model filter --preset chebycf-polynomial --threads 1 --out "
    cli(train + "live")
    shutil.copy("live", "backup")
    Path("live.checkpoint-2").touch()
    Path("erase").write_text('"alice"\r\nnobody\r\n')
    said = cli("update live --block i1 --block typo --forget-file erase").stderr
    for part in "Forgot 2 users; blocked 2 items in", "'typo'", "'nobody'", "live.checkpoint-2":
        assert part in said
    Path("live.checkpoint-2").unlink()
    assert "Nothing to add" in cli("update live log.csv --block i1 --forget-user alice").stderr
    assert "Unblocked 1 item in" in cli("update live --unblock typo").stderr

    fit = graphcf.Filter.fit

    def fit_meanwhile(self, data, **options):
        assert data.all_users.index("alice") < 0
        graphcf.update(graphcf.load("live"), block="i2", forget_user="bertram").save("live")
        return fit(self, data, **options)

    monkeypatch.setattr(graphcf.Filter, "fit", fit_meanwhile)
    assert "Keeping 1 item blocked and 2 users forgotten" in cli(train + "live").stderr
    cli(train + "next --keep-from live")
    shutil.copy("live", "rolled-back")
    assert "Keeping 2 items blocked" in cli("update backup log.csv --out rolled-back").stderr
    cli("update backup --keep-from live")
    for name in "live", "next", "backup", "rolled-back":
        assert graphcf.load(name).blocked == ("i1", "i2")
        assert all_ids(graphcf.load(name).data.all_users) == ["dave", "erin", "carol"]
        assert "alice" not in json.dumps(read_tensors(name, "model")[1])
    kept = [path for path in Path().iterdir() if path.name not in ("log.csv", "erase")]
    assert not any(name in path.read_bytes() for path in kept for name in (b"alice", b"bertram"))
    assert "Cannot open" in cli(train + "next --keep-from missing", 1).stderr
