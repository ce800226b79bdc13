"""Model files of every released format still open, whole, and give the answers that they gave.

`format-N` was trained on `shop_log(40)`, with a filter, a learned part and repeats. `0.2.0/` has
that release's file of every model, and their answers. Never write these files again: add new ones.
"""

import json
from pathlib import Path

import numpy as np
import polars
import pytest

import graphcf
from graphcf.core.tensorfile import FORMAT_VERSION, read_tensors

FOLDER = Path(__file__).parent / "released"
MODELS = sorted((FOLDER / "0.2.0").glob("*.safetensors"))
ANSWERS = list(map(json.loads, (FOLDER / "0.2.0" / "answers.jsonl").read_text().splitlines()))
every_model = pytest.mark.parametrize("path", MODELS, ids=lambda path: path.stem)


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_released_format_gives_its_lists(version):
    path = FOLDER / f"format-{version}.safetensors"
    model = graphcf.load(path)
    for case in json.loads(path.with_suffix(".json").read_text()):
        lists = model.recommend(**case["request"])
        for column in "item", "source", "name":
            assert lists[column] == case[column]
        np.testing.assert_allclose(lists["score"], case["score"], rtol=1e-4)


@every_model
def test_each_model_gives_its_answers_and_does_so_when_saved_again(path, tmp_path):
    graphcf.load(path).save(tmp_path / "again")
    cases = [case for case in ANSWERS if case["model"] == path.stem]
    assert len(cases) >= 8
    for model in map(graphcf.load, (path, tmp_path / "again")):
        for case in cases:
            rows = getattr(model, case["call"])(**case["arguments"])
            for name, column in case["columns"].items():
                expected = pytest.approx(column, 1e-4, 1e-6) if name == "score" else column
                assert rows[name] == expected, case
            if case["call"] == "explain":
                assert rows.total == pytest.approx(case["total"], 1e-4, 1e-6)
                assert rows.exact == case["exact"]


@pytest.mark.parametrize("path", [*MODELS, *FOLDER.glob("*.safetensors")], ids=lambda p: p.stem)
def test_saving_again_loses_nothing(path, tmp_path):
    graphcf.load(path).save(tmp_path / "again")
    (before, facts), (after, kept) = (read_tensors(p, "model") for p in (path, tmp_path / "again"))
    migrated = "scorers/", "fold_in/", "index/calibration"
    same = {name: array for name, array in before.items() if not name.startswith(migrated)}
    np.testing.assert_equal({name: after[name] for name in same}, same)
    assert all(kept[name] == value for name, value in facts.items() if name != "scorers")
    if "index/calibration" in before:
        np.testing.assert_equal(after["index/calibration"][:5], before["index/calibration"][:5])


@every_model
def test_each_model_takes_an_update(path, tmp_path):
    model = graphcf.load(path)
    log, pairs = {"user": ["u1", "newcomer"], "item": ["novelty", "i1"]}, model.data.pairs
    if pairs.times is not None:
        log["timestamp"] = [int(pairs.times.max()) // 10**6 + 60] * 2
    if weighted := model.data.weights_requested:
        log["quantity"] = [2, 3]
    data = graphcf.read(polars.DataFrame(log), weight_col="quantity" if weighted else None)
    graphcf.update(model, data, threads=1).save(tmp_path / "updated")
    updated = graphcf.load(tmp_path / "updated")
    assert len(updated.data) == len(model.data) + 2
    assert (updated.index is None) == (model.index is None)
    assert updated.recommend("newcomer")[0].source == "model"
    assert "novelty" in updated.recommend("u2", 99)["item"]
