"""The start of a run, and what makes one step differ from the next."""

import numpy as np
import pytest
import scipy.sparse
from block_data import blocks, from_matrix, quick

from graphcf import ConfigError, TrainingError
from graphcf.backends.cpu.backend import CpuBackend
from graphcf.graph.edge_weights import EdgeWeights
from graphcf.graph.graph import EVERY_ROW
from graphcf.training.trainer import Trainer

DROPOUTS = [
    {"message_dropout": 0.5, "message_dropout_on": "outputs"},
    {"message_dropout": 0.5, "message_dropout_on": "edges"},
    {"message_dropout": 0, "node_dropout": 0.5, "node_dropout_on": "nodes"},
    {"message_dropout": 0, "node_dropout": 0.5, "node_dropout_on": "edges"},
]


def trainer_of(name, **settings):
    return quick(name, **settings).trainer(blocks()[0], CpuBackend(1))


def test_a_normal_start_has_the_deviation_asked_for():
    users, items = trainer_of("mf", dim=200, init="normal", init_scale=0.3).encoder.tables
    assert not np.allclose(users[: len(items)], items)
    for table in users, items:
        assert (table.mean(), table.std()) == pytest.approx((0, 0.3), abs=0.015)


def test_a_xavier_start_fills_its_range():
    parameters = trainer_of("ngcf", dim=40, layers=[300], variant="code").parameters()
    fans = {"users": 64 + 40, "items": 32 + 40, "layer1.weights": 40 + 300, "layer1.bias": 1 + 300}
    assert parameters.keys() == fans.keys()
    for name, table in parameters.items():
        scaled = table / np.sqrt(6 / fans[name])
        assert 0.97 < -scaled.min() <= 1 + 1e-6 and 0.97 < scaled.max() <= 1 + 1e-6


def test_a_spectral_start_puts_each_user_nearest_to_the_items_of_their_group():
    data = blocks()[0]
    users, items = trainer_of("mf", dim=4, init="spectral", init_scale=0.5).encoder.tables
    np.testing.assert_allclose(np.linalg.norm(np.vstack([users, items]), axis=1), 1, rtol=1e-5)
    scores = users @ items.T
    assert scores[data.pairs.user_indices(), data.pairs.indices].min() > 0.9
    assert (scores > 0.5).sum(1).tolist() == [8] * len(users)


def test_one_off_pairs_do_not_collapse_the_spectral_start_of_everyone_else():
    """Each isolated pair is a component, and every component has a singular value of 1."""
    connected = np.random.default_rng(0).random((100, 80)) < 0.2
    data = from_matrix(scipy.sparse.block_diag([connected, scipy.sparse.eye_array(50)]))
    users = quick("mf", dim=16, init="spectral").trainer(data, CpuBackend(1)).encoder.tables.users
    spread = np.linalg.svd(users[:100], compute_uv=False)
    assert spread[7] > 0.05 * spread[0]


def test_an_offset_starts_every_score_at_minus_its_square():
    scorer = trainer_of("ultragcn", offset=3, init="normal", init_scale=1e-4).scorer()
    np.testing.assert_allclose(scorer.user_vectors @ scorer.item_vectors.T, -9, atol=1e-4)


@pytest.mark.parametrize("score", ["dot", "cosine"])
@pytest.mark.parametrize("popularity", [0, 0.4])
def test_finished_vectors_give_the_score_asked_for(score, popularity):
    R = np.tril(np.ones((6, 6)))
    model = quick("mf", objective="softmax", score=score, popularity=popularity, init="normal")
    trainer = model.trainer(from_matrix(R), CpuBackend(1))
    users, items = (
        table / (np.linalg.norm(table, axis=1, keepdims=True) if score == "cosine" else 1)
        for table in trainer.encoder.tables
    )
    expected, scorer = users @ items.T + popularity * np.log(R.sum(0)), trainer.scorer()
    np.testing.assert_allclose(scorer.user_vectors @ scorer.item_vectors.T, expected, atol=1e-6)


@pytest.mark.parametrize("dropout", DROPOUTS, ids=str)
def test_dropout_is_new_in_each_step_and_absent_from_the_finished_vectors(dropout, monkeypatch):
    trainer, keys = trainer_of("ngcf", **dropout), []
    forward = trainer.encoder.forward
    with monkeypatch.context() as patch:
        patch.setattr(trainer.encoder, "forward", lambda r, k: keys.append(k) or forward(r, k))
        trainer.step()
        trainer.step()
    finished = trainer.scorer().user_vectors.copy()
    assert len({forward(EVERY_ROW, key).users.tobytes() for key in (*keys, None)}) == 3
    np.testing.assert_array_equal(trainer.scorer().user_vectors, finished)


@pytest.mark.parametrize("objective", ["bpr", "softmax", "ultragcn"])
def test_each_step_draws_new_negatives(objective):
    """One batch holds all the data and the rate is next to nothing, so only the draws differ."""
    settings = {"batching": "pairs", "batch_size": 10**6, "negatives": 2, "lr": 1e-30}
    trainer = trainer_of("mf", objective=objective, init="normal", init_scale=1, **settings)
    assert len({float(trainer.step()) for _ in range(4)}) == 4


@pytest.mark.parametrize("fused", [True, False])
def test_a_bpr_margin_of_minus_200_gives_a_loss_of_200_and_finite_parameters(fused):
    model = quick("mf", dim=1, objective="bpr", batching="pairs", reduction="sum", l2=0)
    trainer = model.trainer(from_matrix([[1, 0], [1, 1]]), CpuBackend(1, fused=fused))
    users, items = trainer.encoder.tables
    users[:], items[:, 0] = 10, (-10, 10)
    assert trainer.step() == pytest.approx(200)
    assert all(np.isfinite(array).all() for array in trainer.state().values())
    assert items[0] > -10 and items[1] < 10


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("fused", [True, False])
def test_a_run_that_diverges_stops_with_a_message(fused):
    model = quick("ngcf", variant="paper", layers=8, lr=1e6, epochs=50)
    with pytest.raises(TrainingError, match=r"diverged. Lower lr \(now 1e\+06\)"):
        model.fit(blocks()[0], device=CpuBackend(1, fused=fused))


def test_parameters_that_the_last_step_ruins_are_not_returned(monkeypatch):
    def ruin(trainer):
        trainer.done += 1
        trainer.encoder.tables.users[0] = np.nan
        return 1.0

    monkeypatch.setattr(Trainer, "step", ruin)
    with pytest.raises(TrainingError, match="no usable model"):
        quick("mf").fit(from_matrix(np.eye(3)))


def test_edge_weights_follow_their_formulas():
    data = from_matrix([[1, 3, 0], [0, 0, 11]])
    formulas = {"linear": [0.2, 0.6, 2.2], "log": np.log2([4 / 3, 2, 14 / 3]), "none": [1, 1, 1]}
    for weighting, expected in formulas.items():
        weights = EdgeWeights.fit(data, weighting).of(data.pairs)
        np.testing.assert_allclose(weights, expected, rtol=1e-6)


def test_weighting_without_weights_is_refused():
    with pytest.raises(ConfigError, match="the data has no weights"):
        quick("mf", weighting="log").fit(blocks()[0])
