"""Progress lines, the bar and the learning curve."""

import csv
import re
import sys

import numpy as np
import pytest
from block_data import blocks, noise, quick

import graphcf
from graphcf.backends.cpu.backend import CpuBackend

MODEL = quick("lightgcn", preset="gowalla-authors", batch_size=224, epochs=10, lr=0.003)
"""Two steps an epoch, and one run."""


def curve_of(folder, train, **arguments):
    model = MODEL.fit(train, curve=folder / "curve.csv", threads=1, **arguments)
    return model, list(csv.DictReader((folder / "curve.csv").read_text().splitlines()))


def test_a_fit_is_silent_unless_asked(capsys):
    quick("mf").fit(blocks()[0])  # which may have to compile kernels, and then says so
    capsys.readouterr()
    quick("mf").fit(blocks()[0])
    assert capsys.readouterr() == ("", "")


def test_off_a_terminal_progress_is_plain_lines_on_standard_error(capsys):
    quick("mf").fit(blocks()[0], progress=True)
    out, err = capsys.readouterr()
    assert out == "" and "\x1b" not in err and "\r" not in err
    assert re.search(r"^Validating on \d+ users", err, re.M)
    assert re.search(r"^trying .*: step (\d+)/\1  loss \S+  ndcg@20 [\d.]+  0 s left$", err, re.M)
    assert re.search(r"^Chose .*validation ndcg@20 [\d.]+$", err, re.M)
    assert re.fullmatch(r"training: step (\d+)/\1  loss \S+  0 s left", err.splitlines()[-1])


def test_on_a_terminal_progress_is_a_bar(capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    MODEL.fit(blocks()[0], valid=blocks()[1], progress=True)
    out, err = capsys.readouterr()
    assert out == "" and "s left" not in err
    assert re.search(r"━.*loss .*ndcg@20", err)


def test_the_curve_holds_the_mean_loss_between_its_points(tmp_path):
    _, rows = curve_of(tmp_path, blocks()[0])
    trainer = MODEL.trainer(blocks()[0], CpuBackend(1))
    for row in rows:
        losses = [trainer.step() for _ in range(trainer.done, int(row["step"]))]
        assert float(row["loss"]) == pytest.approx(np.mean(losses), rel=1e-5)
        assert (row["run"], float(row["epoch"]), row["ndcg@20"]) == (
            "training",
            trainer.done / 2,
            "",
        )
    assert len(rows) > 1 and trainer.done == 20


def test_the_best_point_of_the_curve_is_the_model_that_is_kept(tmp_path):
    train, valid = noise()
    model, rows = curve_of(tmp_path, train, valid=valid)
    best = max(reversed(rows), key=lambda row: float(row["ndcg@20"]))
    assert best is not rows[-1]
    assert model.recipe["settings"]["stop_at"] == int(best["step"]) / int(rows[-1]["step"])
    metrics = graphcf.evaluate(model, valid, k=20)
    for name in "ndcg@20", "recall@20":
        assert metrics[name] == pytest.approx(float(best[name]))


@pytest.mark.parametrize("output", ["curve", "checkpoint"])
def test_a_path_that_cannot_be_written_is_refused_before_training(tmp_path, monkeypatch, output):
    monkeypatch.delattr("graphcf.training.trainer.Trainer.step")
    with pytest.raises(graphcf.OutputError):
        MODEL.fit(blocks()[0], **{output: tmp_path})
