import json
from dataclasses import asdict
from pathlib import Path

import pytest
from toy_models import ranking_in_order

import graphcf


@pytest.fixture(autouse=True)
def model(tmp_path):
    (tmp_path / "test.csv").write_text("user,item\nu,a\nu,b\nu,novel\nnew,a\n")
    model = ranking_in_order({"u": "a", "v": "b", "w": "c"}, "acb")
    model.save(tmp_path / "shop.graphcf")
    return model


def test_json_holds_the_librarys_metrics_and_counts(cli, model):
    printed = json.loads(cli("evaluate shop.graphcf test.csv -k 2 -k 1 --json").stdout)
    metrics = graphcf.evaluate(model, graphcf.read("test.csv"), [1, 2])
    new = metrics.new_users | asdict(metrics.new_users.counts)
    assert printed == metrics | asdict(metrics.counts) | {"seen_events": 0, "new_users": new}
    assert (printed["recall@1"], printed["recall@2"]) == (0, 0.5)


def test_the_table_is_the_result_and_the_counts_are_notices(cli):
    result = cli("evaluate shop.graphcf test.csv")
    assert result.stdout.splitlines()[1].split() == ["recall@20", "0.5000", "1.0000"]
    for notice in ("1 of 2 users", "lacks the item: 1", "training data: 1", "new_users: 1"):
        assert notice in result.stderr


def test_with_new_users_alone_the_json_is_still_json(cli):
    Path("new.csv").write_text("user,item\nnew,a\n")
    printed = json.loads(cli("evaluate shop.graphcf new.csv --json").stdout)
    assert (printed["recall@20"], printed["new_users"]["recall@20"]) == (None, 1)
    assert cli("evaluate shop.graphcf new.csv").stdout.split()[:2] == ["metric", "new_users"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("test.csv shop.graphcf", "test.csv is not a graphcf model"),
        ("missing.graphcf test.csv", "No such file"),
        ("cut.graphcf test.csv", "truncated"),
        ("shop.graphcf missing.csv", "missing.csv"),
        ("shop.graphcf test.csv -k 0", "k is 0"),
        ("shop.graphcf test.csv --user-col item --item-col user", "unknown user"),
    ],
)
def test_a_mistake_is_named(cli, arguments, cause):
    Path("cut.graphcf").write_bytes(Path("shop.graphcf").read_bytes()[:-5])
    result = cli(f"evaluate {arguments}", 1)
    assert cause in result.stderr
    assert result.stdout == ""
