"""Checkpoints, studies and recipes that release 0.2.0 wrote go on to the models that it gave."""

import json
import runpy
import shutil
from pathlib import Path

import pytest

from graphcf.models import create

FOLDER = Path(__file__).parent / "released"
MAKE = runpy.run_path(str(FOLDER / "make.py"))
EXPECTED = json.loads((FOLDER / "expected.json").read_text())


def top(model):
    return " ".join(row.item for row in model.recommend_all(1))


@pytest.mark.parametrize("name", EXPECTED)
def test_a_checkpoint_resumes_where_it_was(name, tmp_path):
    path = shutil.copy(FOLDER / f"{name}.interrupted", tmp_path / "checkpoint")
    model, steps = MAKE["fit"](name, path, resume=True)
    assert steps == EXPECTED[name]["steps_left"]
    # An unfinished search goes on to fit a ranker, which 0.2.0 did not.
    assert top(model._with(ranker=None)) == EXPECTED[name]["top"]


@pytest.mark.parametrize("name", EXPECTED)
def test_a_recipe_gives_the_same_lists(name):
    model = create(config=FOLDER / f"{name}.recipe.toml").fit(MAKE["log"](), threads=1)
    assert top(model) == EXPECTED[name]["top"]


def test_a_study_keeps_its_trials_and_goes_on(tmp_path):
    shutil.copy(FOLDER / "tuned.toml.study", tmp_path)
    earlier = MAKE["tune"](tmp_path / "tuned.toml", 3)
    assert (tmp_path / "tuned.toml").read_text() == (FOLDER / "tuned.toml").read_text()
    *same, new = MAKE["tune"](tmp_path / "tuned.toml", 4).trials
    assert same == earlier.trials and new.state != "fail"
