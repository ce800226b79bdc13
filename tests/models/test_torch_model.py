"""A researcher's own torch module as the encoder."""

import runpy
from pathlib import Path

import numpy as np
import pytest
import torch
from block_data import blocks, same
from devices import TORCH_DEVICES
from kernel_inputs import assert_close

import graphcf
from graphcf import ConfigError, TorchModel
from graphcf.backends import open_device
from graphcf.io.synthetic import shop_log
from graphcf.io.writing import write_rows

EXAMPLE = Path(__file__).parents[2] / "examples" / "torch_encoder.py"
SHORT = {"dim": 8, "epochs": 6, "stop_at": 1}


class Function(torch.nn.Module):
    def __init__(self, forward):
        super().__init__()
        self.forward = forward


def by_propagate(users, items, graph):
    first = graph.propagate(users, items)
    return [
        sum(each) / 3 for each in zip((users, items), first, graph.propagate(*first), strict=True)
    ]


def by_edges(users, items, graph):
    user, item, weight = graph.edges
    R = users.new_zeros(graph.n_users, graph.n_items).index_put((user, item), weight)
    N = R / R.sum(1, keepdim=True).sqrt() / R.sum(0).sqrt()
    return (users + N @ items + N @ N.T @ users) / 3, (items + N.T @ users + N.T @ N @ items) / 3


class Layered(torch.nn.Module):
    def __init__(self):
        super().__init__()
        nn = torch.nn
        self.body = nn.Sequential(nn.LazyLinear(5), nn.BatchNorm1d(5), nn.Dropout(0.3))
        self.scale, self.unused = nn.Parameter(torch.tensor(1.0)), nn.Linear(2, 2)
        self.frozen = nn.Parameter(torch.ones(5), requires_grad=False)

    def forward(self, users, items, graph):
        return self.scale * self.body(users), self.frozen * self.body(items)


@pytest.mark.parametrize("device", ["cpu", *TORCH_DEVICES])
@pytest.mark.parametrize("forward", [by_propagate, by_edges])
def test_lightgcn_as_a_module_takes_the_steps_of_ours(forward, device):
    settings = SHORT | {"objective": "bpr", "batch_size": 20, "layer_lr_scale": 1}
    ours, theirs = (
        model.trainer(blocks()[0], open_device(device, 1))
        for model in (
            graphcf.LightGCN(layers=2, **SHORT, objective="bpr", batch_size=20),
            TorchModel(Function(forward), **settings),
        )
    )
    for _ in range(3):
        assert float(theirs.step()) == pytest.approx(float(ours.step()), rel=1e-4)
    for name in "users.mean", "items.mean":
        assert_close(theirs.state()[name], ours.state()[name], 1e-3)


@pytest.mark.parametrize("device", ["cpu", *TORCH_DEVICES])
def test_a_modules_parameters_and_buffers_train_and_resume(device):
    model, before = TorchModel(Layered(), **SHORT), torch.random.get_rng_state()
    whole, resumed = (model.trainer(blocks()[0], open_device(device, 1)) for _ in range(2))
    start = {name: array.copy() for name, array in whole.state().items()}
    whole.step(), whole.step()
    resumed.restore(whole.state(), whole.done)
    whole.step(), resumed.step()
    end = whole.state()
    for name, array in resumed.state().items():
        np.testing.assert_allclose(array, end[name], atol=1e-6, err_msg=name)
    moved = {name for name in start if not np.array_equal(start[name], end[name])}
    assert {
        "module.scale.value",
        "module.body.0.weight.value",
        "buffer.body.1.running_mean",
    } < moved
    assert "module.unused.weight.value" in start.keys() - moved
    assert not any("frozen" in name for name in start)
    assert torch.equal(before, torch.random.get_rng_state())


def test_each_fit_trains_a_copy():
    module = Layered()
    model = TorchModel(module, **SHORT)
    assert same(*(model.fit(blocks()[0], threads=1) for _ in range(2)))
    assert module.scale == 1


def test_ids_tie_features_to_rows_however_they_are_numbered(monkeypatch):
    monkeypatch.setattr("graphcf.graph.ordering.FEWEST_NODES", 1)

    def by_group(users, items, graph):
        return users, torch.eye(8)[[int(item[1]) for item in graph.item_ids]]

    train, test = blocks()
    model = TorchModel(Function(by_group), dim=8, popularity=0).fit(train, threads=1)
    assert graphcf.evaluate(model, test, k=1)["recall@1"] == 1


@pytest.mark.parametrize(
    "forward",
    [
        lambda users, items, graph: users,
        lambda users, items, graph: (items, users),
        lambda users, items, graph: (users, items[:, :3]),
        lambda users, items, graph: (users.double(), items.double()),
        lambda users, items, graph: graph.propagate(users[:5], items),
    ],
)
def test_tables_of_another_shape_never_reach_a_kernel(forward):
    with pytest.raises(ConfigError, match="64 rows for the users and 32 for the items"):
        TorchModel(Function(forward), **SHORT).fit(blocks()[0])


def test_a_class_is_not_a_module():
    with pytest.raises(ConfigError, match="Give an instance"):
        TorchModel(Layered)


def test_the_example_beats_popularity_and_saves_an_ordinary_model(tmp_path, monkeypatch, capsys):
    log, path = tmp_path / "orders.csv", tmp_path / "model"
    write_rows([shop_log(300)], log)
    monkeypatch.setattr("graphcf.models.model.MOST_TRIALS", 1)
    monkeypatch.setattr("sys.argv", ["example", str(log), str(path)])
    runpy.run_path(str(EXAMPLE))
    recalls = {k: float(v) for k, v in map(str.split, capsys.readouterr().out.splitlines())}
    assert recalls["gated"] > 1.5 * recalls["popular"]
    assert {row.source for row in graphcf.load(path).recommend(history=["P101"])} == {"history"}


def test_the_modules_own_rate_is_a_tenth_unless_given():
    for given, scale in ({}, 0.1), ({"layer_lr_scale": 3}, 3):
        assert TorchModel(Layered(), **given).settings_for(blocks()[0])["layer_lr_scale"] == scale


def test_it_can_be_compared_and_tuned():
    model, data = TorchModel(Layered(), dim=8, epochs=2), blocks()[0]
    assert not graphcf.compare(data, {"mine": model}, als=False, threads=1).failures
    assert graphcf.tune(data, model, trials=1, threads=1).model.module is model.module


class OwnLoss(torch.nn.Module):
    """A squared error on the positives as the loss, and on negatives as the auxiliary term."""

    def forward(self, users, items, graph):
        return users, items

    def loss(self, users, items, batch):
        self.seen = batch.users, batch.items, batch.negatives(3), batch.negatives(3)
        return ((users[batch.users] * items[batch.items]).sum(1) - 1).square() @ batch.weights

    def auxiliary_loss(self, users, items, batch):
        return (users[batch.users, None] * items[self.seen[2]]).sum(2).square().sum()


@pytest.mark.parametrize("device", ["cpu", *TORCH_DEVICES])
@pytest.mark.parametrize("batching", ["pairs", "users"])
def test_a_modules_own_loss_and_auxiliary_term_give_autograds_gradient(device, batching):
    settings = {"objective": "module", "batching": batching, "batch_size": 9, "l2": 0}
    data, model = blocks()[0], TorchModel(OwnLoss(), **SHORT, **settings, auxiliary_weight=0.3)
    trainer = model.trainer(data, open_device(device, 1))
    users, items = (torch.tensor(a, requires_grad=True) for a in trainer.parameters().values())
    loss = float(trainer.step())
    u, i, j, again = (each.cpu() for each in trainer.encoder._module.seen)
    R, scores = torch.tensor(data.pairs.to_scipy(np.ones(len(data))).toarray()), users @ items.T
    assert R[u, i].all() and not R[u[:, None], j].any() and (j != again).any()
    assert len(u) == (9 if batching == "pairs" else R[u.unique()].sum())
    expected = (scores[u, i] - 1).square().sum() + 0.3 * scores[u[:, None], j].square().sum()
    expected.backward()
    assert loss == pytest.approx(expected.item(), rel=1e-5)
    for name, table in ("users", users), ("items", items):
        assert_close(trainer.state()[f"{name}.mean"], 0.1 * table.grad, 1e-4)


def test_an_auxiliary_term_adds_to_a_built_in_objective_and_an_unasked_loss_does_not():
    module = Function(lambda users, items, graph: (users, items))
    module.loss = lambda *_: 1 / 0
    module.auxiliary_loss = lambda users, items, batch: users.square().sum()
    settings = SHORT | {"objective": "bpr"}
    ours, plain = (
        model.trainer(blocks()[0], open_device("cpu", 1))
        for model in (TorchModel(module, **settings, auxiliary_weight=2), graphcf.MF(**settings))
    )
    users = ours.parameters()["users"].copy()
    assert ours.step() - plain.step() == pytest.approx(2 * np.square(users).sum(), rel=1e-3)
    assert_close(ours.state()["users.mean"], plain.state()["users.mean"] + 0.1 * 4 * users)


@pytest.mark.parametrize("loss", [lambda u, i, batch: u.sum(1), lambda u, i, batch: 0.5])
def test_a_loss_that_is_not_one_number_with_a_gradient_is_refused(loss):
    module = OwnLoss()
    module.loss = loss
    with pytest.raises(ConfigError, match=r"OwnLoss.loss returned (?s:.*) one number"):
        TorchModel(module, objective="module", **SHORT).fit(blocks()[0])


def test_settings_for_a_loss_that_the_module_lacks_are_refused():
    with pytest.raises(ConfigError, match="Layered has no loss"):
        TorchModel(Layered(), objective="module")
    with pytest.raises(ConfigError, match="unless the module has an auxiliary_loss"):
        TorchModel(Layered(), auxiliary_weight=2)


def test_a_loss_of_ones_own_is_compared_and_its_auxiliary_weight_tuned():
    model, data = TorchModel(OwnLoss(), objective="module", dim=8, epochs=2), blocks()[0]
    assert not graphcf.compare(data, {"mine": model}, als=False, threads=1).failures
    assert "auxiliary_weight" in model._for(data)._space()
    assert graphcf.tune(data, model, trials=2, threads=1).model.objective == "module"


def test_the_xsimgcl_example_learns():
    example, (train, test) = runpy.run_path(str(EXAMPLE.with_name("xsimgcl.py"))), blocks()
    settings = example["PUBLISHED"] | {"lr": 0.05, "dim": 8, "epochs": 30}
    model = TorchModel(example["XSimGCL"](), **settings).fit(train, threads=1)
    assert graphcf.evaluate(model, test, k=1)["recall@1"] > 0.9
