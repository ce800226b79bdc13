import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from safetensors.numpy import load_file
from toy_models import interactions, with_random_vectors
from trained_models import trained

import graphcf
from graphcf.core.errors import ModelFileError
from graphcf.core.tensorfile import read_tensors, write_tensors


@pytest.fixture
def model():
    names = {"a": "Äpfel", "b": "", "c": "Cheese", "d": "Dates"}
    data = interactions({"ann": "ab", "bob": "bc", "cy": "d"}, names)
    weights, times = np.arange(1, 6, dtype=np.float32), 1_700_000_000_000_000 + np.arange(5)
    pairs = replace(data.pairs, weights=weights, times=times)
    return with_random_vectors(replace(data, pairs=pairs, weights_requested=True))


@pytest.fixture
def path(model, tmp_path):
    model.save(tmp_path / "shop.graphcf")
    return tmp_path / "shop.graphcf"


def test_everything_comes_back(model, path):
    loaded = graphcf.load(path)
    assert loaded.recommend(["cy", "ann", "new"]) == model.recommend(["cy", "ann", "new"])
    assert loaded.recipe == model.recipe
    assert loaded.data.weights_requested
    np.testing.assert_equal(loaded.parameters, model.parameters)
    np.testing.assert_equal(vars(loaded.data.pairs), vars(model.data.pairs))


def test_saving_over_the_open_file_gives_the_same_bytes(path):
    before = path.read_bytes()
    graphcf.load(path).save(path)
    assert path.read_bytes() == before


def test_vectors_that_are_the_parameters_are_stored_once(path):
    assert (
        sum(
            array.shape in [(3, 4), (4, 4)] and "fold_in" not in name
            for name, array in load_file(path).items()
        )
        == 2
    )
    loaded = graphcf.load(path)
    assert np.shares_memory(loaded.scorer.item_vectors, loaded.parameters["items"])


def test_a_new_process_needs_only_the_file(model, path):
    script = (
        "import sys, graphcf; print(graphcf.load(sys.argv[1]).recommend('ann')['item']);"
        "assert not {'torch', 'numba', 'pandas', 'graphcf.models'} & set(sys.modules)"
    )
    printed = subprocess.check_output([sys.executable, "-c", script, path], text=True)
    assert printed.strip() == str(model.recommend("ann")["item"])


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("history/indices", lambda a: a + 1),
        ("history/indices", lambda a: a - 1),
        ("history/indices", lambda a: a[::-1]),
        ("history/indices", lambda a: a.astype(np.int64)),
        ("history/indptr", lambda a: a * 2),
        ("history/indptr", lambda a: a[[0, 2, 1, 3]]),
        ("history/times", lambda a: a[1:]),
        ("scorer/user_vectors", lambda a: a[:, :2]),
        ("scorer/item_vectors", lambda a: a + np.inf),
        ("catalog/offsets", lambda a: a * 2),
    ],
)
def test_bad_values_behind_good_checksums_are_refused(path, name, change):
    tensors, meta = read_tensors(path, "model")
    write_tensors(path, "model", tensors | {name: change(tensors[name])}, meta)
    with pytest.raises(ModelFileError, match="damaged"):
        graphcf.load(path)


def test_no_needed_array_may_be_missing_short_or_misshapen(path):
    tensors, meta = read_tensors(path, "model")
    optional = "history/weights", "history/times", "scorer/fold_in/steps"
    for name, array in tensors.items():
        if name.startswith("parameters/") or name in optional:
            continue
        others = {other: tensors[other] for other in tensors if other != name}
        for wrong in ({}, {name: array[1:]}, {name: array[:0]}, {name: np.array(1, array.dtype)}):
            write_tensors(path, "model", others | wrong, meta)
            is_renamed = wrong and name.endswith("/kind")
            with pytest.raises(ModelFileError, match="lacks" if is_renamed else "damaged"):
                graphcf.load(path)


def test_an_unknown_signal_asks_for_an_upgrade(path):
    tensors, meta = read_tensors(path, "model")
    tensors["scorer/kind"] = np.frombuffer(b"from the future", np.uint8)
    write_tensors(path, "model", tensors, meta)
    with pytest.raises(ModelFileError, match="Upgrade"):
        graphcf.load(path)


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("0/of/indices", lambda a: a + 1),
        ("0/of/indices", lambda a: a - 1),
        ("0/of/indptr", lambda a: a[::-1]),
        ("0/of/values", lambda a: a[1:]),
        ("0/of/values", lambda a: a * np.nan),
        ("0/of/counts", lambda a: a[1:]),
        ("1/formula", lambda a: a * 0),
        ("1/formula", lambda a: np.append(a, a)),
        ("weights", lambda a: a[1:]),
        ("weights", lambda a: np.append(a, 1)),
        ("weights", lambda a: a * np.nan),
        ("weights", lambda a: a[:, None]),
    ],
)
def test_a_blend_with_bad_values_is_refused(tmp_path, name, change):
    trained("repeats").save(path := tmp_path / "blend")
    tensors, meta = read_tensors(path, "model")
    name = f"scorer/{name}"
    write_tensors(path, "model", tensors | {name: change(tensors[name])}, meta)
    with pytest.raises(ModelFileError, match="damaged"):
        graphcf.load(path)


def test_what_is_made_from_a_private_model_is_private(path, tmp_path):
    path.chmod(0o600)
    model = graphcf.load(path)
    model.save(tmp_path / "made")
    model.export(tmp_path / "vectors")
    made = [tmp_path / "made", *(tmp_path / "vectors").iterdir()]
    assert {each.stat().st_mode & 0o077 for each in made} == {0}


def test_on_windows_a_loaded_file_is_not_mapped(path, model, monkeypatch):
    monkeypatch.setattr("graphcf.core.tensorfile.sys", SimpleNamespace(platform="win32"))
    loaded = graphcf.load(path)
    path.write_bytes(bytes(path.stat().st_size))
    assert loaded.recommend_all() == model.recommend_all()
