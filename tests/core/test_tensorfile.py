import os
import pickle
import resource

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as npst
from safetensors.numpy import load_file, save_file

from graphcf.core import tensorfile
from graphcf.core.errors import ModelFileError, OutputError
from graphcf.core.tensorfile import read_tensors, write_tensors

TENSORS = {"a": np.arange(6, dtype=np.float32).reshape(2, 3), "b": np.array([7, 8])}
DTYPES = st.sampled_from(["?", "u1", "i4", ">i4", "i8", "f4", "f8"])


@pytest.fixture
def path(tmp_path):
    write_tensors(tmp_path / "file", "model", TENSORS, {"seed": 3})
    return tmp_path / "file"


@settings(deadline=None, derandomize=True, max_examples=40)
@given(
    st.dictionaries(
        st.text("ab/é", min_size=1), npst.arrays(DTYPES, npst.array_shapes(min_dims=0, min_side=0))
    )
)
def test_any_arrays_come_back_read_only(tmp_path_factory, tensors):
    path = tmp_path_factory.mktemp("any") / "file"
    tensors = {name: array.T for name, array in tensors.items()}
    write_tensors(path, "checkpoint", tensors, {"steps": [1, 2]})
    loaded, meta = read_tensors(path, "checkpoint")
    assert meta == {"steps": [1, 2]}
    assert loaded.keys() == tensors.keys()
    for name, array in loaded.items():
        np.testing.assert_array_equal(array, tensors[name])
        assert (array.shape, array.dtype.name) == (tensors[name].shape, tensors[name].dtype.name)
        assert array.flags.aligned and not array.flags.writeable


def test_it_is_plain_safetensors_with_equal_arrays_stored_once(path):
    write_tensors(path, "model", TENSORS | {"copy": TENSORS["a"].copy()}, {})
    assert load_file(path).keys() == {"a", "b"}
    np.testing.assert_array_equal(read_tensors(path, "model")[0]["copy"], TENSORS["a"])


def test_every_truncation_is_refused(path):
    for size in reversed(range(path.stat().st_size)):
        os.truncate(path, size)
        with pytest.raises(ModelFileError, match="truncated" if size > 8 else "not a graphcf"):
            read_tensors(path, "model")


def test_every_flipped_bit_is_refused(path):
    with path.open("r+b", buffering=0) as file:
        for position, byte in enumerate(path.read_bytes()):
            for bit in range(8):
                os.pwrite(file.fileno(), bytes([byte ^ 1 << bit]), position)
                with pytest.raises(ModelFileError):
                    read_tensors(path, "model")
            os.pwrite(file.fileno(), bytes([byte]), position)
    read_tensors(path, "model")


@pytest.mark.parametrize(
    "make",
    [
        lambda path: path.write_text("user,item\n1,2\n"),
        lambda path: path.write_bytes(pickle.dumps(TENSORS)),
        lambda path: save_file(TENSORS, path),
        lambda path: path.mkdir(),
        os.mkfifo,
    ],
)
def test_a_foreign_file_is_named_as_such(tmp_path, make):
    make(tmp_path / "foreign")
    with pytest.raises(ModelFileError, match="not a graphcf model"):
        read_tensors(tmp_path / "foreign", "model")


def test_a_missing_file_and_the_wrong_kind(path):
    with pytest.raises(ModelFileError, match="No such file"):
        read_tensors(path.with_name("missing"), "model")
    with pytest.raises(ModelFileError, match="model, not a checkpoint"):
        read_tensors(path, "checkpoint")


def test_a_newer_format_asks_for_an_upgrade(path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(tensorfile, "FORMAT_VERSION", tensorfile.FORMAT_VERSION + 1)
        write_tensors(path, "model", TENSORS, {})
    with pytest.raises(ModelFileError, match=r"newer.*Upgrade"):
        read_tensors(path, "model")


def test_running_out_of_space_leaves_the_old_file(path):
    before = path.read_bytes()
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (4096, limits[1]))
    try:
        with pytest.raises(OutputError, match="too large"):
            write_tensors(path, "model", {"big": np.ones(10_000)}, {})
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_open_arrays_outlive_a_replacement(path):
    tensors, _ = read_tensors(path, "model")
    write_tensors(path, "model", {"a": np.zeros(1)}, {})
    np.testing.assert_array_equal(tensors["a"], TENSORS["a"])
