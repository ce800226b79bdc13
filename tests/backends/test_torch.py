"""The torch device against the CPU's kernels, which have tests against plain NumPy."""

from functools import partial

import numpy as np
import pytest
import scipy.sparse
import torch
from block_data import blocks, from_matrix, quick
from devices import TORCH_DEVICES
from kernel_inputs import assert_close, sparse
from sharded_steps import RECIPES
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from graphcf import ConfigError
from graphcf.backends import open_device
from graphcf.backends.cpu.backend import CpuBackend
from graphcf.backends.protocol import SortedSparse, Sparse
from graphcf.backends.rows import padded_rows
from graphcf.backends.torch.replay import PLAIN_STEPS
from graphcf.objectives.registry import OBJECTIVES

CPU = CpuBackend(1)
KEY = 2**63 - 12345


@pytest.fixture(params=TORCH_DEVICES + ["cuda without Triton"] * ("cuda" in TORCH_DEVICES))
def device(request, monkeypatch):
    monkeypatch.setattr("graphcf.backends.torch.host._SCORES_AT_ONCE", 500)
    if "without" in request.param:
        monkeypatch.setattr("graphcf.backends.torch.device._triton_kernels", lambda: None)
    opened = open_device(request.param.split()[0])
    opened.values_at_once = 500
    return opened


@pytest.fixture
def agree(device):
    """Compares what a primitive returns, and every array that it was given."""

    def outcome(backend, name, arguments, keywords):
        def sent(value):
            if isinstance(value, Sparse):
                return type(value)(*map(sent, value))
            return backend.array(value.copy()) if isinstance(value, np.ndarray) else value

        arguments, keywords = list(map(sent, arguments)), {k: sent(v) for k, v in keywords.items()}
        result = getattr(backend, name)(*arguments, **keywords)
        parts = [each if isinstance(each, Sparse) else [each] for each in (result, *arguments)]
        return [backend.to_numpy(a) for part in parts for a in part if hasattr(a, "shape")]

    def check(name, *arguments, tolerance=2e-5, **keywords):
        outcomes = (outcome(backend, name, arguments, keywords) for backend in (device, CPU))
        for ours, theirs in zip(*outcomes, strict=True):
            assert ours.dtype == theirs.dtype
            assert_close(ours, theirs, tolerance if ours.dtype.kind == "f" else 0, name)

    return check


@pytest.mark.parametrize("in_order", [False, True])
@pytest.mark.parametrize("width", [7, 200])
def test_products(agree, draw, in_order, width):
    for height, rows, _ in draw.row_choices():
        matrix = draw.matrix(height, 30)
        if in_order:
            matrix = SortedSparse(*sparse(draw.normal(height, 30) * (draw.normal(height, 30) > 1)))
        table, out = draw.normal(30, width), draw.normal(height, width)
        weights = draw.normal(height)
        agree("product", matrix, table, out, rows=rows)
        agree("product", matrix, table, out, rows=rows, add=out, add_weights=weights, scale=0.3)
        agree("product_of_few", matrix, table, draw.some_rows(30), out)
        agree("add_transposed", matrix, out, table, rows)
        agree("pair_dots", matrix, out, table)
        agree("take_rows", matrix, draw.rng.integers(height, size=9, dtype=np.int32))
        agree("per_entry", weights, matrix)
        agree("bincount", matrix.indices, matrix.values, 30)
        agree("clear", out, rows)
        agree("repeat", weights, 3)


def test_long_rows(agree, draw):
    """Rows that end within, on and well past a boundary of the GPU kernel's chunks."""
    sizes, rows = np.array([512, 0, 3, 1300, 0, 300, 0]), np.array([0, 3], np.int32)
    matrix = sparse(draw.normal(7, 1300) * (np.arange(1300) < sizes[:, None]))
    table, out = draw.normal(1300, 5), draw.normal(7, 5)
    agree("product", matrix, table, out, add=out, scale=0.5)
    agree("add_transposed", matrix, out, table, rows)
    agree("pair_dots", matrix, out, table)


def test_draws_are_the_same_to_the_bit(agree, draw):
    ids, seen = draw.rng.integers(2**62, size=40), draw.rng.random((40, 25)) < 0.5
    seen[:, 3], seen[5] = True, True
    agree("uniform", KEY, ids, 70, tolerance=0)
    agree("sample_entries", KEY, ids, sparse(seen * draw.positive(40, 25)), 9, tolerance=0)
    seen[7], rows = False, np.arange(40, dtype=np.int32)[::-1]
    for matrix in sparse(seen), sparse(0 * seen):
        agree("sample_absent", KEY, ids, matrix, rows, 25, 50)


@pytest.mark.parametrize("k", [1, 7, 80])
@pytest.mark.parametrize("filtered", [False, True])
def test_top_k_breaks_ties_and_pads_alike(device, draw, k, filtered):
    users, items = (draw.rng.integers(-2, 3, (n, 3)).astype(np.float32) for n in (40, 60))
    seen, eligible = sparse(draw.rng.random((40, 60)) < 0.3), draw.rng.random(60) < 0.5
    arguments = users, items, k, *seen[:2], draw.some_rows(40), eligible if filtered else None
    np.testing.assert_equal(device.host.top_k(*arguments), CPU.top_k(*arguments))


def test_lists_keep_their_digits_where_the_process_allows_tf32(device, draw, monkeypatch, request):
    matmul = torch.backends.cuda.matmul
    request.addfinalizer(partial(setattr, matmul, "fp32_precision", matmul.fp32_precision))
    matmul.fp32_precision = "tf32"
    monkeypatch.setattr("graphcf.backends.torch.host._SCORES_AT_ONCE", 10**6)
    seen, rows = sparse(np.zeros((128, 256))), np.arange(128, dtype=np.int32)
    arguments = draw.normal(128, 64), draw.normal(256, 64), 5, *seen[:2], rows
    assert_close(device.host.top_k(*arguments)[1], CPU.top_k(*arguments)[1], 1e-5)


class NoWaiting(TorchDispatchMode):
    """Fails at any operation for which the host would have to wait for a GPU."""

    def __torch_dispatch__(self, operation, types, arguments=(), keywords=None):
        waits = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & {
            *operation.tags
        }
        if operation.overloadpacket.__name__.rstrip("_") in ("index", "index_put"):
            waits = any(index is not None and index.dtype == torch.bool for index in arguments[1])
        assert not waits or (keywords or {}).get("output_size") is not None, operation
        return operation(*arguments, **keywords or {})


class NoHostArrays(TorchFunctionMode):
    """On a CPU, torch and NumPy mix freely. On a GPU they would not."""

    def __torch_function__(self, function, types, arguments=(), keywords=None):
        assert function.__name__ not in ("numpy", "__array__", "tolist", "cpu")
        assert not any(isinstance(each, np.ndarray) for each in tree_leaves((arguments, keywords)))
        return function(*arguments, **keywords or {})


@pytest.mark.parametrize("recipe", sorted({*RECIPES, "users"} - {"lazy", "weighted", "linear"}))
def test_a_step_never_waits_for_the_device_or_leaves_it(device, recipe):
    name, settings = RECIPES.get(recipe, ("ultragcn", {"user_weight": 1, "batch_size": 9}))
    # A tensor that is made without naming its device lands on this one, and mixes with no other.
    with torch.device("meta"):
        trainer = quick(name, **settings).trainer(blocks()[0], device)
        with NoWaiting(), NoHostArrays():
            loss = trainer.step()
    assert loss.device == device.place and loss.isfinite()


class Recording(TorchDispatchMode):
    """What a CUDA graph would keep of a step: each operation, with all but its tensors' values."""

    def __init__(self):
        super().__init__()
        self.operations = []

    def __torch_dispatch__(self, operation, types, arguments=(), keywords=None):
        leaves = tree_leaves((arguments, keywords))
        self.operations.append((operation, [getattr(each, "shape", each) for each in leaves]))
        return operation(*arguments, **keywords or {})


REPLAYED = "lightgcn authors", "lightgcn few", "ngcf authors", "ngcf paper", "ultragcn paper"


def small_steps(recipe, device):
    name, settings = RECIPES[recipe]
    changes = {"dim": 6, "batch_size": 70, "batching": "pairs", "lr_decay": 1, "epochs": 3}
    return quick(name, **settings | changes | {"lr": 0.01}).trainer(blocks()[0], device)


@pytest.mark.parametrize("recipe", REPLAYED)
def test_replayed_steps_are_the_cpus_across_epochs_and_checks(device, recipe):
    device.padded_share *= 8
    ours, theirs = small_steps(recipe, device), small_steps(recipe, CPU)
    assert ours.run_ahead > 1 and ours.steps > 2 * PLAIN_STEPS
    losses = []
    while ours.done < ours.steps:
        losses.append((ours.step(), theirs.step()))
        if ours.done % 6 == 0:
            assert_close(ours.scorer().item_vectors, theirs.scorer().item_vectors, 2e-3)
    assert [float(own) for own, _ in losses] == pytest.approx([b for _, b in losses], rel=1e-3)


@pytest.mark.parametrize("recipe", REPLAYED)
def test_a_replayed_step_holds_no_number_of_its_own(recipe):
    trainer, recordings = small_steps(recipe, open_device("torch-cpu")), []
    for _ in range(PLAIN_STEPS + 4):
        with Recording() as recording:
            trainer.step()
        recordings.append(recording.operations)
    assert recordings[-1] == recordings[-2] and recordings[1] != recordings[2]


@pytest.mark.skipif("cuda" not in TORCH_DEVICES, reason="only a GPU compiles")
@pytest.mark.parametrize("recipe", ["ngcf authors", "ultragcn paper"])
def test_compiled_steps_are_the_cpus(recipe, monkeypatch):
    monkeypatch.setattr("graphcf.backends.torch.device.STEPS_TO_COMPILE", 1)
    ours, theirs = small_steps(recipe, open_device("cuda")), small_steps(recipe, CPU)
    while ours.done < ours.steps:
        assert float(ours.step()) == pytest.approx(theirs.step(), rel=1e-3)


def test_a_subclass_of_a_loss_is_not_replayed_unless_it_asks(device):
    OBJECTIVES["own"] = type("Own", (OBJECTIVES["bpr"],), {})
    model = quick("mf", objective="own", batching="pairs")
    assert model.trainer(blocks()[0], device).run_ahead == 1


def test_padding_adds_the_first_unused_rows(device, draw):
    for used in draw.rng.random((20, 30)) < 0.3:
        count = used.sum() + draw.rng.integers(1, 5)
        rows = device.to_numpy(padded_rows(device, device.array(used), int(count)))
        assert rows.tolist() == sorted(np.argsort(~used, kind="stable")[:count])


def test_the_guards_above_do_catch_a_wait(device):
    with pytest.raises(AssertionError, match="nonzero"), NoWaiting():
        quick("mf", **RECIPES["lazy"][1]).trainer(blocks()[0], device).step()
    with pytest.raises(AssertionError), NoHostArrays():
        device.zeros(1, 1) + np.ones(1)


def test_an_absent_device_is_an_error_that_says_why():
    with pytest.raises(ConfigError, match=r"cuda:99 is absent: .*PyTorch.* Use --device cpu"):
        open_device("cuda:99")


class Largest(TorchDispatchMode):
    """The bytes of the largest float or int64 tensor that was made."""

    bytes = 0

    def __torch_dispatch__(self, function, types, arguments=(), keywords=None):
        result = function(*arguments, **keywords or {})
        for each in tree_leaves(result):
            if torch.is_tensor(each) and each.dtype != torch.int32 and not each.is_sparse_csr:
                self.bytes = max(self.bytes, each.numel() * each.element_size())
        return result


@pytest.mark.parametrize(("batching", "negatives"), [("users", 2000), ("pairs", 500)])
def test_ultragcn_makes_no_array_of_batch_times_negatives(batching, negatives):
    data, device = from_matrix(scipy.sparse.eye(2000)), open_device("torch-cpu")
    model = quick("ultragcn", dim=4, batching=batching, batch_size=2000, negatives=negatives)
    trainer, whole = model.trainer(data, device), model.trainer(data, CPU)
    with Largest() as largest:
        loss = float(trainer.step())
    assert largest.bytes < 4 * 2000 * negatives * 0.6
    assert loss == pytest.approx(whole.step(), rel=1e-4)
    assert_close(trainer.state()["items.mean"], whole.state()["items.mean"], 1e-3)
