"""Every objective's loss, gradients and Adam steps against autograd."""

import pytest
from kernel_inputs import splitting_backend
from lockstep import Lockstep, sparse_graph

# No two weights are alike, so that a swap would show.
OBJECTIVES = {
    "bpr": {"positives": 3, "negatives": 2, "activity_power": 0.5},
    "softmax": {"negatives": 6, "temperature": 0.3, "activity_power": 0.7, "negative_power": 0.6},
    "ultragcn": {
        "w1": 0.3,
        "w2": 1.1,
        "w3": 0.2,
        "w4": 0.9,
        "negatives": 5,
        "negative_weight": 2.5,
        "item_weight": 0.7,
        "user_weight": 0.4,
        "neighbours": 3,
    },
}
NO_TERMS = dict.fromkeys(("w1", "w2", "w3", "w4", "item_weight", "user_weight"), 0)
TERMS = {
    "L_O": {"w1": 1, "w3": 1},
    "L_C": {"w2": 1, "w4": 1},
    "base": {"w1": 1, "w3": 1, "w2": 0.6, "w4": 0.6},
    "L_I": {"item_weight": 1},
    "L_I of the code": {"item_weight": 1, "omega": "code"},
    "L_U": {"user_weight": 1},
    "L_U of the code": {"user_weight": 1, "omega": "code"},
}
L2_TARGETS = "parameters", "epoch", "batch_embeddings", "batch_vectors"

each_objective = pytest.mark.parametrize("objective", OBJECTIVES)
each_batching = pytest.mark.parametrize("batching", ["pairs", "sampled_users", "users"])
pairs_and_users = pytest.mark.parametrize("batching", ["pairs", "users"])


def loss(objective, **changes):
    return {"objective": objective} | OBJECTIVES[objective] | changes


@each_objective
@each_batching
@pytest.mark.parametrize("reduction", ["sum", "mean"])
def test_each_batching_and_reduction(agrees, objective, batching, reduction):
    agrees("mf", **loss(objective, batching=batching, reduction=reduction))


@each_objective
@pairs_and_users
@pytest.mark.parametrize("model", ["lightgcn", "ngcf"])
def test_any_encoder_with_any_objective(agrees, model, objective, batching):
    agrees(model, **loss(objective, batching=batching, layers=2))


@each_objective
@pytest.mark.parametrize("l2_on", L2_TARGETS)
@pytest.mark.parametrize(("model", "batching"), [("lightgcn", "users"), ("ngcf", "pairs")])
def test_each_target_of_l2(agrees, objective, l2_on, model, batching):
    agrees(model, **loss(objective, batching=batching, layers=1, l2=0.3, l2_on=l2_on))


@pairs_and_users
@pytest.mark.parametrize("term", TERMS)
def test_each_term_of_ultragcn(agrees, term, batching):
    agrees("ultragcn", **loss("ultragcn", batching=batching, **NO_TERMS | TERMS[term]))


@each_batching
def test_ultragcn_with_unseen_negatives(agrees, batching):
    agrees("ultragcn", **loss("ultragcn", batching=batching, unseen_negatives=True))


@pytest.mark.parametrize(
    "choice",
    [
        {"batching": "pairs", "separate_negatives": True},
        {"batching": "users", "separate_negatives": True, "unseen_negatives": True},
        {"batching": "pairs", "main_loss": "bpr", "w3": 1, "unseen_negatives": True},
        {"batching": "sampled_users", "main_loss": "bpr", "w3": 1, "separate_negatives": True},
    ],
    ids=str,
)
def test_the_choices_that_ultragcn_leaves_open(agrees, choice):
    agrees("ultragcn", **loss("ultragcn", **choice))


def test_ultragcn_with_an_offset_start_and_popular_negatives(agrees):
    agrees("ultragcn", **loss("ultragcn", batching="users", offset=1.5, sampling_power=0.5))


@pytest.mark.parametrize("lr_decay", [0.6, 1])
def test_a_decaying_rate_and_another_beta2(lr_decay):
    settings = loss("bpr", batch_size=10**6, epochs=4, lr_decay=lr_decay, beta2=0.8)
    Lockstep("mf", sparse_graph(), splitting_backend(1), settings).check()


@each_objective
@pytest.mark.parametrize("l2_on", L2_TARGETS)
def test_lazy_adam(agrees, objective, l2_on):
    agrees("mf", **loss(objective, lazy_adam=True, l2=0.3, l2_on=l2_on))
