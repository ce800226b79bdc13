"""Every encoder's vectors, gradients and Adam steps against autograd."""

import numpy as np
import pytest
from block_data import blocks
from kernel_inputs import splitting_backend
from lockstep import Lockstep, dense_graph, sparse_graph

from graphcf import NGCF
from graphcf.graph.graph import EVERY_ROW

PAPER = {
    "adjacency": "symmetric",
    "activation": "sum",
    "bias": False,
    "init": "normal",
    "normalize_layers": False,
    "message_dropout_on": "edges",
    "node_dropout_on": "nodes",
    "l2_on": "parameters",
    "reduction": "sum",
    "batching": "pairs",
}
CODE = {
    "adjacency": "mean",
    "activation": "branch",
    "bias": True,
    "init": "xavier",
    "normalize_layers": True,
    "message_dropout_on": "outputs",
    "node_dropout_on": "edges",
    "l2_on": "batch_vectors",
    "reduction": "mean",
    "batching": "sampled_users",
}
FORMS = {"paper": PAPER, "code": CODE}
BOTH_DROPOUTS = {"message_dropout": 0.2, "node_dropout": 0.3}
BPR = {"objective": "bpr", "l2": 0.05}


@pytest.mark.parametrize("dim", [1, 65])
def test_mf(agrees, dim):
    agrees("mf", dim=dim, **BPR)


@pytest.mark.parametrize("self_loops", [False, True])
@pytest.mark.parametrize("layers", [1, 2, 3, 4])
def test_lightgcn(agrees, layers, self_loops):
    agrees("lightgcn", layers=layers, self_loops=self_loops, **BPR)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("layers", [1, 3, [5, 9, 5, 7], [70, 6]], ids=str)
def test_ngcf(agrees, form, layers):
    agrees("ngcf", layers=layers, **FORMS[form], **BPR)


@pytest.mark.parametrize("departure", CODE)
def test_each_departure_of_ngcfs_code_on_its_own(agrees, departure):
    agrees("ngcf", layers=2, **PAPER | {departure: CODE[departure]}, **BOTH_DROPOUTS, **BPR)


@pytest.mark.parametrize("adjacency", ["symmetric", "mean"])
@pytest.mark.parametrize(
    ("dropout", "target"),
    [("message", "edges"), ("message", "outputs"), ("node", "nodes"), ("node", "edges")],
)
def test_each_ngcf_dropout(agrees, adjacency, dropout, target):
    settings = {f"{dropout}_dropout": 0.4, f"{dropout}_dropout_on": target}
    agrees("ngcf", layers=2, adjacency=adjacency, slope=0.1, **settings, **BPR)


@pytest.mark.parametrize("form", FORMS)
def test_ngcf_with_both_dropouts_and_its_own_rate_for_layers(agrees, form):
    agrees("ngcf", layer_lr_scale=0.3, **FORMS[form], **BOTH_DROPOUTS, **BPR)


@pytest.mark.parametrize("model", ["lightgcn", "ngcf"])
@pytest.mark.parametrize("transposed", [False, True])
def test_a_batch_that_uses_one_whole_table_and_few_rows_of_the_other(model, transposed):
    R = sparse_graph()[:, 10:18]
    settings = {"batch_size": 9, "layers": 2, **BPR}
    run = Lockstep(model, R.T if transposed else R, splitting_backend(1), settings).check()
    assert [rows is None for rows in run.rows[0]] == [transposed, not transposed]


@pytest.mark.parametrize("form", FORMS)
def test_a_variant_sets_every_departure(form):
    settings = NGCF(variant=form).settings_for(blocks()[0])
    assert settings == settings | FORMS[form] | {"objective": "bpr", "slope": 0.2}


@pytest.mark.parametrize("model", ["lightgcn", "ngcf"])
def test_propagation_is_not_dead(model):
    run = Lockstep(model, dense_graph(), splitting_backend(1), BPR)
    run.assert_same_vectors()
    encoder = run.trainer.encoder
    before = encoder.forward(EVERY_ROW).users.copy()
    assert np.abs(before[:, -7:] - encoder.tables.users).max() > 0.1
    encoder.tables.items[:] = 0
    assert np.abs(before - encoder.forward(EVERY_ROW).users).max() > 0.01
