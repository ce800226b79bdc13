"""Every preset runs, and those named after the authors hold what they published."""

import numpy as np
import pytest
from block_data import LEARNED, blocks

from graphcf import NGCF, LightGCN, UltraGCN, evaluate
from graphcf.backends.cpu.backend import CpuBackend
from graphcf.models import MODELS
from graphcf.models.model import preset_names

ULTRAGCN_COLUMNS = (
    "dim lr batch_size w1 w2 w3 w4 negatives negative_weight item_weight l2 init_scale epochs"
)
ULTRAGCN = {
    "gowalla": (64, 1e-4, 512, 1e-6, 1, 1e-6, 1, 1500, 300, 5e-4, 1e-4, 1e-4, 634),
    "yelp2018": (64, 1e-3, 1024, 1e-8, 1, 1e-8, 1, 800, 300, 5e-4, 1e-4, 1e-4, 60),
    "amazon-book": (64, 1e-3, 1024, 1e-8, 1, 1, 1e-8, 500, 500, 2.75, 1e-4, 1e-4, 71),
    "ml-1m": (128, 1e-3, 1024, 1e-7, 1, 1e-7, 1, 200, 200, 1e-3, 1e-4, 1e-3, 86),
    "amazon-cds": (64, 1e-3, 1024, 1e-7, 1, 1e-7, 1, 1000, 1000, 1, 1e-4, 1e-4, 59),
    "amazon-electronics": (64, 1e-3, 2048, 1e-7, 1, 1e-7, 1, 75, 75, 1e-7, 5e-5, 1e-3, 310),
}
PLAIN_ADAM = {"beta2": 0.999, "lr_decay": 0, "lazy_adam": False, "stop_at": 1, "layer_lr_scale": 1}
PLAIN_BPR = {"objective": "bpr", "positives": 1, "negatives": 1}
PAPERS_NGCF = {
    "adjacency": "symmetric",
    "activation": "sum",
    "bias": False,
    "normalize_layers": False,
}
EQUATIONS = {
    "ngcf": PLAIN_BPR | PAPERS_NGCF | {"l2_on": "epoch", "reduction": "sum"},
    "lightgcn": PLAIN_BPR | {"self_loops": False},
    "ultragcn": {"objective": "ultragcn", "w1": 1, "w3": 1, "omega": "paper", "user_weight": 0},
}


def assert_holds(model, **expected):
    settings = model.settings_for(blocks()[0])
    assert {name: settings[name] for name in expected} == expected
    return settings


@pytest.mark.parametrize(
    ("name", "preset"), [(name, preset) for name in LEARNED for preset in preset_names(name)]
)
def test_every_preset_takes_a_step(name, preset):
    trainer = MODELS[name](preset=preset).trainer(blocks()[0], CpuBackend(1))
    before = {key: array.copy() for key, array in trainer.parameters().items()}
    assert np.isfinite(trainer.step())
    for key, array in trainer.parameters().items():
        assert np.isfinite(array).all() and (array != before[key]).any(), key


@pytest.mark.parametrize("preset", preset_names("filter"))
def test_every_filter_preset_finds_each_users_missing_item(preset):
    train, test = blocks()
    assert evaluate(MODELS["filter"](preset).fit(train), test, 1)["recall@1"] == 1


@pytest.mark.parametrize("data", ULTRAGCN)
def test_ultragcn_authors(data):
    assert_holds(
        UltraGCN(preset=f"{data}-authors"),
        **dict(zip(ULTRAGCN_COLUMNS.split(), ULTRAGCN[data], strict=True)),
        **{"objective": "ultragcn", "batching": "pairs", "reduction": "sum", "l2_on": "parameters"},
        **{"omega": "code", "neighbours": 10, "user_weight": 0, "init": "normal", "offset": 0},
        unseen_negatives=data == "amazon-electronics",
        **PLAIN_ADAM,
    )


@pytest.mark.parametrize("data", ["gowalla", "yelp2018"])
def test_lightgcn_authors(data):
    assert_holds(
        LightGCN(preset=f"{data}-authors"),
        **{"dim": 64, "layers": 3, "self_loops": False, "init": "normal", "init_scale": 0.1},
        **{"lr": 1e-3, "batch_size": 2048, "batching": "sampled_users", "epochs": 800},
        **{"l2": 1e-4, "l2_on": "batch_embeddings", "reduction": "mean"},
        **PLAIN_ADAM | PLAIN_BPR,
    )


def test_ngcf_authors():
    assert_holds(
        NGCF(preset="gowalla-authors"),
        **{
            "dim": 64,
            "layers": [64] * 3,
            "init": "xavier",
            "adjacency": "mean",
            "activation": "branch",
        },
        **{"bias": True, "slope": 0.2, "normalize_layers": True, "node_dropout": 0},
        **{"message_dropout": 0.1, "message_dropout_on": "outputs"},
        **{"lr": 1e-4, "batch_size": 1024, "batching": "sampled_users", "epochs": 400},
        **{"l2": 1e-5, "l2_on": "batch_vectors", "reduction": "mean"},
        **PLAIN_ADAM | PLAIN_BPR,
    )


def test_another_objective_takes_the_presets_own_settings_with_it():
    model = UltraGCN(preset="gowalla-authors", objective="bpr")
    assert "w1" not in assert_holds(model, objective="bpr", batch_size=512)


def test_a_preset_holds_nothing_out(monkeypatch):
    monkeypatch.delattr("graphcf.Interactions.split")
    model = LightGCN(preset="gowalla-authors", epochs=2)
    assert model.fit(blocks()[0]).recipe["settings"] == model.settings_for(blocks()[0])


@pytest.mark.parametrize("name", EQUATIONS)
def test_the_equations_preset_is_the_papers_model_and_loss(name):
    settings = assert_holds(MODELS[name](preset="equations"), **EQUATIONS[name])
    if name == "ultragcn":
        assert settings["w2"] == settings["w4"] > 0 and settings["item_weight"] > 0
