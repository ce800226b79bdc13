"""Settings take effect or are refused, with a message that names the cause."""

import re

import numpy as np
import pytest
from block_data import blocks, from_matrix, quick, same

from graphcf import MF, NGCF, ConfigError, DataError, LightGCN, UltraGCN
from graphcf.models import MODELS, create


def refused(message):
    return pytest.raises(ConfigError, match=re.escape(message))


@pytest.mark.parametrize("name", MODELS)
def test_an_unknown_key_is_named(name):
    with refused("Unknown setting 'colour'"):
        MODELS[name](colour=3)


@pytest.mark.parametrize(
    ("model", "settings", "message"),
    [
        (LightGCN, {"layer": 2}, "Did you mean 'layers'?"),
        (MF, {"layers": 2}, "Unknown setting 'layers'"),
        (MF, {"variant": "code"}, "Unknown setting 'variant'"),
        (NGCF, {"variant": "mine"}, "Choose from paper, code"),
        (MF, {"objective": "hinge"}, "objective is 'hinge'"),
        (MF, {"objective": "bpr", "temperature": 1}, "set objective to softmax"),
        (MF, {"objective": "softmax", "w1": 1}, "set objective to ultragcn"),
        (LightGCN, {"lazy_adam": True}, "lazy_adam"),
        (NGCF, {"preset": "../lightgcn/gowalla-authors"}, "has no preset"),
    ],
)
def test_a_setting_that_does_not_fit_the_model(model, settings, message):
    with refused(message):
        model(**settings)


@pytest.mark.parametrize(
    ("key", "values"),
    {
        "dim": [0, -1, 2.5, 10**9, "wide", None],
        "layers": [0, -1, [], [8, 0], 10**9, "deep", 1.5],
        "lr": [0, -1, float("nan"), float("inf")],
        "epochs": [0, "many"],
        "message_dropout": [1, -0.1],
        "batch_size": [0, 2**40],
        "negatives": [0],
        "l2": [-1],
        "batching": ["edges", ["users"]],
        "bias": ["perhaps"],
    }.items(),
)
def test_an_impossible_value_is_named(key, values):
    for value in values:
        with refused(f"The setting {key} is {value!r}."):
            NGCF(**{key: value})


@pytest.mark.parametrize(
    ("context", "key", "values"),
    [
        ({"init": "xavier"}, "init_scale", (0.1, 0.5)),
        ({"init": "normal"}, "init_passes", (2, 5)),
        ({}, "layer_lr_scale", (1, 0.1)),
        ({"objective": "bpr", "batching": "pairs"}, "activity_power", (0, 1)),
        ({"objective": "ultragcn", "batching": "pairs"}, "sampling_power", (0, 1)),
    ],
    ids=str,
)
def test_a_setting_changes_the_model_or_is_refused(context, key, values):
    data = from_matrix(np.tril(np.ones((6, 6))))
    try:
        first, second = (quick("mf", **context, **{key: value}).fit(data) for value in values)
    except ConfigError as error:
        assert key in str(error)
    else:
        assert not same(first, second)


def test_a_step_too_large_for_memory_is_refused():
    model = UltraGCN(batching="pairs", batch_size=448, negatives=10**6)
    with refused("Lower batch_size or negatives"):
        model.fit(blocks()[0])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"seed": -1}, "The seed is -1"),
        ({"seed": 0.5}, "The seed is 0.5"),
        ({"device": "abacus"}, "Unknown device 'abacus'"),
        ({"resume": True}, "there is no checkpoint"),
    ],
)
def test_an_impossible_argument_of_fit(arguments, message):
    with refused(message):
        MF().fit(blocks()[0], **arguments)


def test_data_that_was_not_read_is_refused():
    with pytest.raises(DataError, match="valid is a str"):
        MF().fit(blocks()[0], valid="valid.csv")


@pytest.mark.parametrize(
    ("layers", "widths"),
    [(2, [5, 5]), ("2", [5, 5]), ([2], [2]), ("[8, 4]", [8, 4]), ("8,4", [8, 4])],
)
def test_ngcf_layers_are_a_count_or_a_list_of_widths(layers, widths):
    assert NGCF(dim=5, layers=layers).settings_for(blocks()[0])["layers"] == widths


def test_ultragcn_base_has_no_item_term():
    assert UltraGCN(variant="base").settings_for(blocks()[0])["item_weight"] == 0


def test_overrides_beat_the_config_file_which_beats_the_preset(tmp_path):
    config = tmp_path / "config.toml"
    config.write_text('model = "ngcf"\npreset = "gowalla-authors"\ndim = 5\nlr = 0.5\nbias = false')
    model = create(config=config, overrides=["dim = 9", "adjacency='symmetric'"])
    expected = {
        "dim": 9,
        "adjacency": "symmetric",
        "lr": 0.5,
        "bias": False,
        "activation": "branch",
    }
    settings = model.settings_for(blocks()[0])
    assert isinstance(model, NGCF) and settings == settings | expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"dim: 64", "is not TOML"),
        (b"\xff\xfe\x00", "is not TOML"),
        (b"[training]\nlr = 1", "Unknown setting 'training'"),
        (b'model = "bert"', "Unknown model 'bert'"),
        (b'model = "mf"\npreset = 3', "has no preset 3"),
        (b'preset = "gowalla"', "Add --model"),
        (b'model = "mf"\nbudget = 3', "budget is for the model auto"),
        (None, "Cannot read the config file"),
    ],
)
def test_a_bad_config_file(tmp_path, content, message):
    if content is not None:
        (tmp_path / "config.toml").write_bytes(content)
    with refused(message):
        create(config=tmp_path / "config.toml")


def test_an_override_without_a_value():
    with refused("KEY=VALUE"):
        create(overrides=["dim"])
