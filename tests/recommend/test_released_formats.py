"""Model files of every released format still open, whole, and give the lists that they gave.

Each was trained on `shop_log(40)`, with a filter, a learned part and repeats, so that it holds
every kind of array. Never write these files again: add one for each new format.
"""

import json
from pathlib import Path

import numpy as np
import pytest

import graphcf
from graphcf.core.tensorfile import FORMAT_VERSION, read_tensors

FOLDER = Path(__file__).parent / "released"


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_released_file_gives_its_lists_and_loses_nothing(version, tmp_path):
    path = FOLDER / f"format-{version}.safetensors"
    model = graphcf.load(path)
    for case in json.loads(path.with_suffix(".json").read_text()):
        lists = model.recommend(**case["request"])
        for column in "item", "source", "name":
            assert lists[column] == case[column]
        np.testing.assert_allclose(lists["score"], case["score"], rtol=1e-4)
    model.save(tmp_path / "again")
    before, after = (read_tensors(each, "model")[0] for each in (path, tmp_path / "again"))
    np.testing.assert_equal({name: after[name] for name in before}, before)
