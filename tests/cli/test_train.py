import json
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from block_data import LEARNED

import graphcf
from graphcf.io.synthetic import shop_log
from graphcf.io.writing import write_rows
from graphcf.models import MODELS
from graphcf.training.checkpoint import Checkpoint

QUICK = "--out shop.graphcf --model lightgcn --set epochs=4 --threads 1"

# Checkpoints at every step, and a real signal after a given one, so that no test races a clock.
SIGNAL_AT_CHECKPOINT = """
import itertools, signal
from graphcf.training.checkpoint import Checkpoint

def write_then_signal(*arguments, write=Checkpoint.write, count=itertools.count(1)):
    write(*arguments)
    if next(count) == {nth}:
        signal.raise_signal({number})

signal.signal(signal.SIGINT, signal.default_int_handler)
Checkpoint.is_due, Checkpoint.write = lambda self: True, write_then_signal
"""


@pytest.fixture(autouse=True)
def log(tmp_path):
    write_rows([shop_log(150)], tmp_path / "orders.csv")


@pytest.mark.parametrize("name", MODELS)
def test_from_a_log_to_named_lists(cli, name):
    cli("split orders.csv --out split")
    settings = "--set epochs=4" if name in LEARNED else "--budget 5" * (name == "auto")
    assert cli(f"train split/train.csv --out shop.graphcf --model {name} {settings}").stdout == ""
    assert not Path("shop.graphcf.checkpoint").exists()
    assert graphcf.load("shop.graphcf").recipe["model"] == name
    Path("split/train.csv").unlink()
    assert json.loads(cli("evaluate shop.graphcf split/test.csv --json").stdout)["recall@20"] > 0
    lines = cli("recommend shop.graphcf --user C1001 -k 3").stdout.splitlines()
    assert (lines[0], len(lines)) == ("user,item,rank,score,source,name", 4)


def test_the_command_and_the_library_train_the_same_model(cli):
    Path("settings.toml").write_text("dim = 16\nlayers = 1\n")
    cli(f"train orders.csv {QUICK} --config settings.toml --set dim=8 --seed 3")
    model = graphcf.LightGCN(dim=8, layers=1, epochs=4)
    model.fit(graphcf.read("orders.csv"), seed=3, threads=1).save("library.graphcf")
    assert Path("library.graphcf").read_bytes() == Path("shop.graphcf").read_bytes()
    assert Path("shop.graphcf.curve.csv").read_text().count("\n") > 4


def test_the_default_says_what_it_chose_and_its_recipe_gives_the_same_model(cli):
    said = cli("train orders.csv --out shop.graphcf --budget 5 --threads 1").stderr
    assert "higher than the best simple list" in said and "Chose" in said and "--repeats" in said
    cli("train orders.csv --out again.graphcf --config shop.graphcf.recipe.toml --threads 1")
    assert Path("again.graphcf").read_bytes() == Path("shop.graphcf").read_bytes()


def test_verbose_shows_more_and_trains_the_same_model(cli):
    line = "train orders.csv --budget 1 --threads 1 --out"
    assert len(cli(f"{line} a --verbose").stderr) > len(cli(f"{line} b").stderr) + 50
    assert Path("a").read_bytes() == Path("b").read_bytes()


def test_a_test_file_beside_the_training_file_changes_nothing(cli):
    cli("split orders.csv --out split")
    cli(f"train split/train.csv {QUICK}")
    first = Path("shop.graphcf").read_bytes()
    Path("split/test.csv").write_text("user,item\nC1001,P101\n")
    cli(f"train split/train.csv {QUICK}")
    assert Path("shop.graphcf").read_bytes() == first


def test_validation_data_and_a_catalogue(cli):
    cli("split orders.csv --out split")
    Path("items.csv").write_text("item,name\n" + "".join(f"P{n},No. {n}\n" for n in range(999)))
    cli(f"train split/train.csv {QUICK} --valid split/test.csv --catalog items.csv")
    model = graphcf.load("shop.graphcf")
    assert len(model.data) == len(graphcf.read("split/train.csv"))
    assert all(row.name == f"No. {row.item[1:]}" for row in model.recommend("C1001"))


@pytest.mark.parametrize(
    ("arguments", "exit_code", "cause"),
    [
        ("empty.csv", 1, "empty.csv"),
        ("missing.csv", 1, "missing.csv"),
        ("orders.csv --item-col sku", 1, "sku"),
        ("orders.csv --model lightgnc", 1, "lightgnc"),
        ("orders.csv --preset gowala", 1, "gowala"),
        ("orders.csv --config broken.toml", 1, "not TOML"),
        ("orders.csv --set dimm=8", 1, "dimm"),
        ("orders.csv --set dim", 1, "KEY=VALUE"),
        ("orders.csv --set dim=8", 1, "name the model"),
        ("orders.csv --model mf --set dim=0", 1, "dim"),
        ("orders.csv --model mf --set lr=nan", 1, "lr"),
        ("orders.csv --budget 0", 1, "budget"),
        ("orders.csv --model mf --budget 9", 1, "budget is for the model auto"),
        ("orders.csv --device tpu", 1, "tpu"),
        ("orders.csv --threads 0", 2, "--threads"),
        ("orders.csv --seed -1", 2, "--seed"),
        ("orders.csv --valid orders.csv", 1, "in the training data"),
    ],
)
def test_a_mistake_is_named_and_overwrites_nothing(cli, snapshot, arguments, exit_code, cause):
    for name, text in {
        "empty.csv": "",
        "broken.toml": "dim: 8",
        "shop.graphcf": "an earlier model",
        "shop.graphcf.curve.csv": "an earlier curve",
        "shop.graphcf.checkpoint": "an earlier checkpoint",
    }.items():
        Path(name).write_text(text)
    before = snapshot()
    error = cli(f"train {arguments} --out shop.graphcf", exit_code).stderr
    assert cause in error.partition("Error:")[2]
    assert snapshot() == before


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("orders.csv --out orders.csv", "also an input"),
        ("'*.csv' --out orders.csv", "also an input"),
        ("old.curve.csv --out old", "also an input"),
        ("orders.csv --catalog old.curve.csv --out old.curve.csv", "also an input"),
        ("orders.csv --out no/folder/model", "does not exist"),
        ("orders.csv --out .", "is a folder"),
    ],
)
def test_a_bad_output_is_refused_before_reading(cli, arguments, cause):
    Path("old.curve.csv").write_text("user,item\nu,a\n")
    error = cli(f"train {arguments}", 1).stderr
    assert error.startswith("Error:")
    assert cause in error


@pytest.mark.parametrize(
    ("number", "nth", "status", "flag"),
    [(signal.SIGINT, 2, 130, "--resume"), (signal.SIGKILL, 7, -signal.SIGKILL, "")],
)
def test_a_stopped_run_resumes_to_the_same_model(cli, spawn, number, nth, status, flag):
    cli(f"train orders.csv {QUICK}")
    Path("shop.graphcf").rename("whole.graphcf")
    Path("shop.graphcf").write_text("an earlier model")

    prelude = SIGNAL_AT_CHECKPOINT.format(nth=nth, number=int(number))
    process = spawn(f"train orders.csv {QUICK}", prelude=prelude)
    _, error = process.communicate(timeout=120)
    assert process.returncode == status, error
    assert "Traceback" not in error
    assert number == signal.SIGKILL or "--resume" in error
    assert Path("shop.graphcf").read_text() == "an earlier model"

    assert "seed" in cli(f"train orders.csv {QUICK} --resume --seed 1", 1).stderr
    assert "Resuming" in cli(f"train orders.csv {QUICK} {flag}").stderr
    resumed, whole = graphcf.load("shop.graphcf"), graphcf.load("whole.graphcf")
    np.testing.assert_equal(resumed.parameters, whole.parameters)
    assert resumed.recipe == whole.recipe
    assert not Path("shop.graphcf.checkpoint").exists()


@pytest.fixture
def interrupt(cli, monkeypatch):
    """Run a command as far as its first checkpoint."""

    def write_and_stop(*arguments, write=Checkpoint.write):
        write(*arguments)
        raise KeyboardInterrupt

    def run(line):
        with monkeypatch.context() as patch:
            patch.setattr(Checkpoint, "is_due", lambda _: True)
            patch.setattr(Checkpoint, "write", write_and_stop)
            return cli(line, 130).stderr

    return run


def checkpoints():
    return {path.name: path.read_bytes() for path in Path().glob("*.checkpoint*")}


@pytest.mark.parametrize("other", ["--seed 1", "--set dim=8", "--min-degree 3"])
def test_a_different_command_leaves_a_checkpoint_to_its_own_run(cli, interrupt, other):
    interrupt(line := f"train orders.csv {QUICK}")
    before = checkpoints()
    assert "shop.graphcf.checkpoint, which is kept" in interrupt(f"{line} {other}")
    assert "Resuming" in cli(f"{line} {other}").stderr
    cli("train orders.csv --out shop.graphcf --model popular")
    assert checkpoints() == before
    assert "Resuming" in cli(line).stderr
    assert not checkpoints()


def test_old_checkpoints_neither_block_a_job_nor_pile_up(cli, interrupt):
    Path("shop.graphcf.checkpoint").write_text("damaged")
    said = [interrupt(f"train orders.csv {QUICK} --seed {seed}") for seed in range(4)]
    assert ["gives way" in text for text in said] == [False, False, True, True]
    assert len(checkpoints()) == 3
    assert "Resuming" in cli(f"train orders.csv {QUICK} --seed 1 --resume").stderr


def test_a_fit_runs_in_a_thread_that_outlives_the_main_one(cli):
    script = """
import threading
def late():
    threading.main_thread().join()
    import graphcf
    from graphcf.backends.cpu import pool
    pool._WORTH_A_THREAD = 1
    model = graphcf.LightGCN(epochs=2).fit(graphcf.read("orders.csv"), threads=2)
    print(len(model.recommend("C1001", 3)))
threading.Thread(target=late).start()
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout == "3\n", done.stderr
