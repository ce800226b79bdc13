"""Kills, full disks and unwritable places: the earlier output stays whole, and nothing piles up."""

import os
import signal
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from click.testing import CliRunner
from faults.conditions import (
    disk_full_at,
    drop_privileges,
    killed_after,
    killed_at_byte,
    killed_in,
    refuse_chmod,
)

from graphcf import ConfigError, Popular, read
from graphcf.cli.main import main
from graphcf.core.files import atomic_path
from graphcf.core.scratch import scratch_folder
from graphcf.training.checkpoint import Checkpoint
from graphcf.training.trainer import Trainer

pytestmark = pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")

TRAIN = "train orders.csv --out shop.graphcf --model mf --set epochs=4 --set stop_at=1 --seed 1"
UPDATE = "update shop.graphcf new.csv --out shop.graphcf"
LISTS = "recommend shop.graphcf --all --out"


def leftovers():
    return list(Path().rglob(".*tmp*"))


@pytest.mark.parametrize("line", [TRAIN, UPDATE])
@pytest.mark.parametrize(
    ("kill", "number"),
    [
        pytest.param(killed_in(Trainer, "step"), signal.SIGKILL, id="training"),
        pytest.param(killed_at_byte(20_000), signal.SIGXFSZ, id="half saved"),
        pytest.param(killed_in(os, "fsync"), signal.SIGKILL, id="written"),
    ],
)
def test_a_killed_run_leaves_the_model_and_the_next_one_clears_up(run, line, kill, number):
    before = Path("shop.graphcf").read_bytes()
    assert run(line, kill).status == -number
    assert Path("shop.graphcf").read_bytes() == before
    assert leftovers() or number == signal.SIGKILL
    assert run(line).status == 0
    assert Path("shop.graphcf").read_bytes() != before
    assert not leftovers()


def test_killed_runs_do_not_pile_up_in_the_temporary_folder(run):
    for _ in range(3):
        assert run(f"{LISTS} lists.csv", killed_at_byte(100)).status == -signal.SIGXFSZ
    assert len(list(Path("tmp").iterdir())) == 1


def test_a_write_in_progress_is_not_taken_for_abandoned(run):
    with atomic_path("slow.csv") as temporary:
        temporary.write_text("slow")
        with atomic_path("in this process.csv"):
            pass
        assert run(f"{LISTS} in-another.csv").status == 0
    assert Path("slow.csv").read_text() == "slow"


def test_clearing_up_follows_no_link_and_takes_only_its_own_folders(work, files):
    with scratch_folder(work) as folder:
        name, (lock,) = folder.name, os.listdir(folder)  # noqa: PTH208
    for other in ("precious", f"{name}-unmarked"):
        Path(other).mkdir()
    Path("precious", lock).touch()
    Path(name).symlink_to("precious")
    before = files()
    with scratch_folder(work):
        pass
    assert files() == before


@pytest.mark.parametrize(
    ("line", "room", "place"),
    [
        (TRAIN, 0, "Cannot write shop.graphcf:"),
        (
            TRAIN.replace("--model mf", "--model popular").partition(" --set")[0],
            99,
            "shop.graphcf:",
        ),
        (TRAIN, 99, "TMPDIR"),  # the curve, on its way
        (UPDATE, 20_000, "Cannot write shop.graphcf:"),
        (f"{LISTS} lists.csv", 2000, "TMPDIR"),
        (f"{LISTS} lists.parquet", 2000, "TMPDIR"),
        (f"{LISTS} lists.db --table lists", 10_000, "lists.db"),
        ("split orders.csv --out .", 2000, "TMPDIR"),
        ("inspect titled.csv", 2000, "TMPDIR"),
    ],
)
def test_a_full_disk_is_named_and_changes_nothing(run, files, line, room, place):
    for name in ("shop.graphcf.curve.csv", "lists.csv", "lists.parquet", "train.csv", "test.csv"):
        Path(name).write_text("earlier")
    with closing(sqlite3.connect("lists.db")) as database:
        database.execute("CREATE TABLE other (a)")
    Path("titled.csv").write_text("Orders\n" + Path("orders.csv").read_text())
    before = files()
    status, error = run(line, disk_full_at(room))
    message = error.partition("Error:")[2]
    assert status == 1 and place in message and ".graphcf-tmp" not in message
    assert "File too large" in message or "disk I/O error" in message
    assert files() == before


@pytest.mark.parametrize(
    ("line", "name"),
    [
        (f"{LISTS} lists.csv", "lists.csv"),
        (f"{LISTS} lists.parquet", "lists.parquet"),
        ("split orders.csv --out .", "train.csv"),
    ],
)
def test_an_output_that_outgrows_its_disk_is_named(run, files, monkeypatch, line, name):
    """Each chunk fits in the temporary folder."""
    monkeypatch.setattr("graphcf.scoring.users._CHUNK_USERS", 8)
    monkeypatch.setattr("graphcf.cli.logs._CHUNK_ROWS", 50)
    Path(name).write_text("earlier")
    before = files()
    status, error = run(line, disk_full_at(5000))
    assert status == 1 and f"Cannot write {name}: File too large. " in error
    assert files() == before


def test_a_checkpoint_that_does_not_fit_leaves_the_last_one_to_resume(run, files, monkeypatch):
    monkeypatch.setattr(Checkpoint, "is_due", lambda _: True)
    assert run(TRAIN, killed_after(Checkpoint, "write")).status == -signal.SIGKILL
    before = files()
    status, error = run(TRAIN, disk_full_at(20_000))
    assert status == 1 and "Cannot write shop.graphcf.checkpoint:" in error
    assert files() == before
    status, error = run(f"{TRAIN} --resume")
    assert status == 0 and "Resuming" in error


def test_a_model_that_cannot_be_saved_says_how_to_resume(run, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Checkpoint, "is_due", lambda _: True)
    monkeypatch.setattr("graphcf.Recommender.save", full)
    assert "To go on from shop.graphcf.checkpoint, run this again" in run(TRAIN).stderr


def test_an_export_that_does_not_fit_leaves_the_earlier_one_whole(run, files):
    assert run("export shop.graphcf --out vectors").status == run(TRAIN).status == 0
    before = files()
    room = Path("vectors/item_vectors.npy").stat().st_size - 1
    status, error = run("export shop.graphcf --out vectors", disk_full_at(room))
    assert status == 1 and "Cannot write" in error
    assert files() == before


@pytest.mark.parametrize(
    "line",
    [
        "demo --save-log locked/log.csv",
        "split orders.csv --out locked",
        "split orders.csv --out locked/new/halves",
        "split orders.csv --out new.csv/halves",
        "train orders.csv --out locked/model",
        "update shop.graphcf new.csv --out locked/model",
        f"{LISTS} locked/lists.csv",
        f"{LISTS} sqlite:///locked/lists.db --table lists",
        "similar shop.graphcf P101 --out locked/similar.csv",
        "export shop.graphcf --out locked",
        "export shop.graphcf --out locked/vectors",
        "compare orders.csv --out locked/report.html",
        "tune orders.csv --model mf --out locked/mf.toml",
        "fetch gowalla --cache locked --mirror file:///",
    ],
)
def test_an_unwritable_output_is_refused_before_the_work(run, files, monkeypatch, line):
    Path("locked").mkdir(0o555)
    for work in (
        "graphcf.io.reading.read_shard",
        "graphcf.read",
        "graphcf.recommend.pipeline.Pipeline.rank",
    ):
        monkeypatch.setattr(work, None)
    before = files()
    status, error = run(line, drop_privileges)
    assert status == 1 and error.startswith("Error: Cannot "), error
    assert "Permission denied" in error or "new.csv is not a folder" in error
    assert files() == before


@pytest.mark.parametrize(
    "line",
    [
        TRAIN,
        UPDATE,
        f"{LISTS} lists.csv",
        "split orders.csv --out a",
        "export shop.graphcf --out b",
    ],
)
def test_a_folder_that_refuses_chmod_takes_every_output(run, files, line):
    before = files()
    status, error = run(line, refuse_chmod)
    assert status == 0, error
    assert files() != before


def test_what_comes_from_a_private_log_is_private(run, monkeypatch):
    Path("orders.csv").chmod(0o600)
    monkeypatch.setattr(Checkpoint, "is_due", lambda _: True)
    run(train := TRAIN.replace("shop.graphcf", "private"), killed_in(Trainer, "scorer"))
    assert Path("private.checkpoint").stat().st_mode & 0o077 == 0
    for line in (train, "update private new.csv --out updated", "split orders.csv --out ."):
        assert run(line).status == 0
    Popular().fit(read("orders.csv")).save("from-python")
    names = "private", "updated", "train.csv", "test.csv", "from-python"
    assert [name for name in names if Path(name).stat().st_mode & 0o077] == []


def test_a_curve_of_no_known_format_is_refused_before_the_fit(work):
    with pytest.raises(ConfigError, match="names no format"):
        Popular().fit(read("orders.csv"), curve="curve.txt")


def test_text_that_the_output_stream_cannot_encode_is_spelled_out(work):
    Path("names.csv").write_text("user,item,title\n1,2,茶é\n", encoding="utf-8")
    result = CliRunner(charset="cp1252").invoke(main, "inspect names.csv", catch_exceptions=False)
    assert "\\u8336é" in result.stdout
