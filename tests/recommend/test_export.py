import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars
import pytest
from toy_models import all_ids, interactions, with_random_vectors
from trained_models import history_of, trained

from graphcf import ConfigError

EXAMPLE = Path(__file__).parents[2] / "examples" / "faiss_search.py"


def test_both_formats_hold_the_vectors_and_ids(tmp_path):
    model = trained("lightgcn")
    assert model.export(tmp_path / "new" / "folder")["left_out"] == []
    for side in "user", "item":
        ids, vectors = (
            all_ids(getattr(model.data, f"{side}s")),
            getattr(model.scorer, f"{side}_vectors"),
        )
        table = polars.read_parquet(tmp_path / f"new/folder/{side}s.parquet")
        assert (
            table[side].to_list()
            == np.load(tmp_path / f"new/folder/{side}_ids.npy").tolist()
            == ids
        )
        np.testing.assert_array_equal(np.array(table["vector"].to_list(), "f4"), vectors)
        np.testing.assert_array_equal(np.load(tmp_path / f"new/folder/{side}_vectors.npy"), vectors)
    assert table["name"].to_list() == model.data.catalog.names(np.arange(len(ids)))


def test_the_faiss_example_gives_the_models_list(tmp_path):
    model = trained("ultragcn")
    user = all_ids(model.data.users)[5]
    model.export(tmp_path)
    command = [sys.executable, EXAMPLE, tmp_path, user, *history_of(model, user)]
    assert subprocess.check_output(command, text=True).split() == model.recommend(user)["item"]


def test_a_blend_says_what_its_vectors_leave_out(tmp_path):
    assert trained("repeats").export(tmp_path)["left_out"] == [
        "a graph filter",
        "a gain for repeats",
    ]


@pytest.mark.parametrize("kind", ["filter", "popular", "buy-again"])
def test_a_model_without_vectors_is_refused(kind, tmp_path):
    with pytest.raises(ConfigError, match="no learned vectors"):
        trained(kind).export(tmp_path / "vectors")
    assert not any(tmp_path.iterdir())


def test_one_long_id_does_not_set_the_size_of_all(tmp_path):
    ids = [f"item {at}" for at in range(5000)]
    with_random_vectors(interactions({"u": ids})).export(tmp_path)
    model = with_random_vectors(interactions({"u": [*ids, "x" * 2000]}))
    facts = model.export(tmp_path)
    assert sum(path.stat().st_size for path in tmp_path.iterdir()) < 500_000
    assert json.loads((tmp_path / facts["item_ids"]).read_text()) == all_ids(model.data.items)
    assert np.load(tmp_path / facts["user_ids"]).tolist() == ["u"]
    assert not (tmp_path / "item_ids.npy").exists()  # the earlier export's would not fit
