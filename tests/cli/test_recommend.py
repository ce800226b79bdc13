import csv
import io
import os
import pty
from contextlib import suppress
from pathlib import Path

import polars as pl
import pytest
from toy_models import interactions, ranking_in_order, with_random_vectors

from graphcf.cli import id_inputs

NAMES = {"a": "Apple", "b": "Bean, broad", "c": "=1+1", "d": "[red]Date\x1b[2J", "007": "Égg"}


@pytest.fixture(autouse=True)
def model(tmp_path):
    histories = {"ann": "ab", "bob": "bc", "cy": ["b", "d", "007"]}
    model = ranking_in_order(histories, ["007", "d", "c", "b", "a"], NAMES)
    model.save(tmp_path / "shop.graphcf")
    return model


def column(result, name):
    return [row[name] for row in csv.DictReader(io.StringIO(result.stdout))]


def test_a_pipe_gets_csv_and_nothing_else(cli):
    result = cli("recommend shop.graphcf --user ann --user stranger -k 1")
    assert result.stdout.splitlines()[0] == "user,item,rank,score,source,name"
    assert column(result, "name") == ["Égg", "Bean, broad"]
    assert column(result, "source") == ["model", "popular"]
    assert "Unknown users: 1 of 2, such as 'stranger'" in result.stderr


@pytest.mark.parametrize(
    ("name", "read"), [("lists.parquet", pl.read_parquet), ("lists.jsonl", pl.read_ndjson)]
)
def test_a_file_holds_the_librarys_lists(cli, model, name, read):
    assert cli(f"recommend shop.graphcf --all --out {name}").stdout == ""
    assert read(name).rows() == list(model.recommend_all())


def test_a_formula_stays_text_unless_raw(cli):
    assert "=1+1" not in column(cli("recommend shop.graphcf --user ann"), "name")
    assert "=1+1" in column(cli("recommend shop.graphcf --user ann --raw"), "name")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_id_files_as_editors_save_them(cli, encoding, end):
    Path("allow.txt").write_bytes(end.join(["007", "", " c ", "d", "typo"]).encode(encoding))
    Path("deny.txt").write_bytes(f"d{end}".encode(encoding))
    line = "recommend shop.graphcf --users - --allow allow.txt --deny deny.txt"
    result = cli(line, stdin="ann\nbob\n")
    assert column(result, "item") == ["007", "c", "007"]
    assert "--allow: 1 of 4, such as 'typo'" in result.stderr


@pytest.mark.parametrize("flags", ["--users empty.txt", "--all --allow empty.txt"])
def test_an_empty_id_file_means_none_rather_than_all(cli, flags):
    Path("empty.txt").touch()
    lines = cli(f"recommend shop.graphcf {flags}").stdout.splitlines()
    assert lines == ["user,item,rank,score,source,name"]


@pytest.mark.parametrize(
    ("flags", "exit_code", "cause"),
    [
        ("", 2, "exactly one"),
        ("--all --user ann", 2, "exactly one"),
        ("--users - --deny -", 2, "standard input"),
        ("--user \udcff", 2, "not text"),
        ("--all -k 0 --out old.csv", 1, "k is 0"),
        ("--all --deny missing.txt --out old.csv", 1, "missing.txt: No such file"),
        ("--users shop.graphcf --out old.csv", 1, "not UTF-8"),
        ("--all --out shop.graphcf", 1, "also an input"),
        ("--users old.csv --out old.csv", 1, "also an input"),
        ("--all --out no/folder/lists.csv", 1, "does not exist"),
    ],
)
def test_a_mistake_is_named_and_costs_nothing(cli, snapshot, flags, exit_code, cause):
    Path("old.csv").write_text("ann\n")
    before = snapshot()
    assert cause in cli(f"recommend shop.graphcf {flags}", exit_code).stderr
    assert snapshot() == before


def test_an_oversized_id_file_is_refused(cli, monkeypatch):
    monkeypatch.setattr(id_inputs, "MAX_ID_FILE_BYTES", 10)
    assert "over 10 bytes" in cli("recommend shop.graphcf --users -", 1, stdin="ann\n" * 3).stderr


def test_a_terminal_gets_a_table_that_it_cannot_obey(spawn):
    screen, terminal = pty.openpty()
    process = spawn("recommend shop.graphcf --user ann", stdout=terminal)
    os.close(terminal)
    shown = b""
    with os.fdopen(screen, "rb", buffering=0) as file, suppress(OSError):  # Linux ends with EIO
        while block := file.read(4096):
            shown += block
    assert process.wait(60) == 0
    assert shown.split()[:6] == b"user item rank score source name".split()
    assert b"[red]Date\\x1b[2J" in shown


def test_a_closed_pipe_ends_quietly(spawn, tmp_path):
    with_random_vectors(interactions({u: [u % 50] for u in range(9000)})).save(tmp_path / "big")
    process = spawn("recommend big --all")
    assert process.stdout.readline().startswith("user,")
    process.stdout.close()
    assert process.stderr.read() == ""
