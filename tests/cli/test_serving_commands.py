"""The commands give what the library does."""

import csv
from pathlib import Path

import pytest
from toy_models import all_ids
from trained_models import trained

import graphcf


@pytest.fixture
def model(tmp_path):
    trained("blend").save(tmp_path / "shop")
    return trained("blend")


def column(result, name):
    return [row[name] for row in csv.DictReader(result.stdout.splitlines())]


def test_histories_candidates_and_popularity(cli, model):
    user, (a, b, *others) = all_ids(model.data.users)[0], all_ids(model.data.items)
    Path("some").write_text("\n".join(others[:30]))
    for flags, expected in {
        f"--history {a} --history {b}": model.recommend(history=[a, b]),
        f"--user {user} --history {a} --seen": model.recommend(user, history=[a], seen=True),
        f"--user {user} --popularity -1 -k 4": model.recommend(user, 4, popularity=-1),
        f"--user {user} --candidates some": model.rank(user, others[:30]),
    }.items():
        result = cli(f"recommend shop {flags}")
        assert [column(result, name) for name in ("item", "source")] == [
            expected["item"],
            expected["source"],
        ]
    assert "'gone'" in cli(f"recommend shop --history {a} --history gone").stderr


def test_similar_and_explain(cli, model):
    user, item = all_ids(model.data.users)[0], all_ids(model.data.items)[0]
    assert column(cli(f"similar shop {item}"), "id") == model.similar_items(item)["id"]
    assert column(cli(f"similar shop --user {user}"), "id") == model.similar_users(user)["id"]
    result = cli(f"explain shop --user {user} --item {item}")
    assert column(result, "id") == model.explain(user, item)["id"]
    assert "Approximate" in result.stderr
    assert cli(f"explain shop --user stranger --item {item}").stdout == "id,rank,score,name\n"


def test_an_update_in_place_brings_a_catalogue_that_filters_can_use(cli, model):
    item = all_ids(model.data.items)[0]
    Path("new.csv").write_text(f"user,item,time\nZ,{item},2040-01-01\nZ,NEW,2040-01-01\n")
    Path("items.csv").write_text("item,name,colour\nNEW,Kite,red\n")
    said = cli("update shop new.csv --catalog items.csv --out shop").stderr
    assert "Added 1 user, 1 item and 2 pairs" in said
    assert column(cli("recommend shop --user C1001 --filter colour=Red"), "name") == ["Kite"]
    assert all(graphcf.load("shop").recommend("Z")["name"])


def test_export_says_that_a_blend_is_more_than_its_vectors(cli, model):
    assert "more than its vectors" in cli("export shop --out vectors").stderr
    assert Path("vectors/items.parquet").exists()


@pytest.mark.parametrize(
    ("line", "exit_code", "cause"),
    [
        ("recommend shop --all --history a", 2, "one user's"),
        ("recommend shop --user u --candidates shop -k 3", 2, "ranks them all"),
        ("recommend shop --user u --filter colour=red", 1, "--catalog"),
        ("similar shop", 2, "either an ITEM"),
        ("similar shop gone", 1, "no item 'gone'"),
        ("explain shop --item a", 2, "Give a --user"),
        ("update shop missing.csv --out shop", 1, "missing.csv"),
        ("export shop --out shop", 1, "is not a folder"),
    ],
)
def test_a_mistake_is_named_and_changes_nothing(cli, model, snapshot, line, exit_code, cause):
    before = snapshot()
    assert cause in cli(line, exit_code).stderr
    assert snapshot() == before
