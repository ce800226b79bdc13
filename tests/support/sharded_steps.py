"""The first steps of a recipe on one process and on several. As a script, it is one rank."""

import pickle
import sys
from pathlib import Path

import numpy as np
from kernel_inputs import assert_close

from graphcf.backends import open_device
from graphcf.core.processes import ALONE
from graphcf.core.torchrun import joined_processes, own_device
from graphcf.io.reading import read_shard
from graphcf.models import MODELS

SMALL = {"dim": 6, "lr": 0.01}
RECIPES = {
    "lightgcn": ("lightgcn", {"batch_size": 40}),
    "ngcf": ("ngcf", {"batch_size": 40}),
    "ultragcn": ("ultragcn", {"batch_size": 40, "negatives": 16, "item_weight": 1}),
    "communities": ("ultragcn", {"batch_size": 40, "negatives": 16, "shared_by": "community"}),
    "lightgcn authors": ("lightgcn", {"preset": "gowalla-authors", "batch_size": 3}),
    "lightgcn loops": ("lightgcn", {"preset": "equations", "self_loops": True, "layers": 1}),
    "lightgcn few": ("lightgcn", {"preset": "equations", "self_loops": True, "batch_size": 2}),
    "ngcf authors": ("ngcf", {"preset": "gowalla-authors", "layers": 2, "batch_size": 3}),
    "ngcf paper": ("ngcf", {"variant": "paper", "message_dropout": 0.2, "node_dropout": 0.2}),
    "ultragcn paper": ("ultragcn", {"preset": "equations", "batch_size": 2, "negatives": 3}),
    "lazy": ("mf", {"objective": "bpr", "batch_size": 2, "lazy_adam": True, "l2_on": "epoch"}),
    "weighted": ("lightgcn", {"weighting": "log", "half_life": 3, "reduction": "mean"}),
    "linear": ("mf", {"weighting": "linear", "batch_size": 1, "negatives": 4}),
}


def write_log(path):
    rng = np.random.default_rng(0)
    users, items = rng.integers(90, size=900), (120 * rng.random(900) ** 2).astype(int)
    columns = users, items, rng.integers(1, 30, 900), 1_700_000_000 + rng.integers(10**6, size=900)
    rows = (",".join(map(str, row)) for row in zip(*columns, strict=True))
    path.write_text("\n".join(["user,item,plays,timestamp", *rows]))
    return path


def first_steps(processes, log, recipe, device="cpu"):
    """Adam's first moment after one step is the gradient; later losses follow from the updates."""
    name, settings = RECIPES[recipe]
    data = read_shard(processes, log, weight_col="plays")
    trainer = MODELS[name](**SMALL | settings).trainer(data, open_device(device, 1), seed=4)
    losses = [float(trainer.step())]
    gradients = {key: a.copy() for key, a in trainer.state().items() if key.endswith(".mean")}
    losses += [float(trainer.step()) for _ in range(3)]
    return data.shard.numbers, gradients, losses, trainer.parameters()["items"]


def assert_same_as_alone(shards, log, recipe):
    _, expected, expected_losses, _ = first_steps(ALONE, log, recipe)
    assert sum(len(numbers) for numbers, *_ in shards) == len(expected["users.mean"])
    for numbers, gradients, losses, items in shards:
        assert len(numbers) < len(expected["users.mean"])
        np.testing.assert_allclose(losses, expected_losses, rtol=2e-4, atol=1e-5)
        np.testing.assert_array_equal(items, shards[0][3], "the replicas have drifted")
        for key, gradient in expected.items():
            whole = gradient.copy()
            whole[numbers if key == "users.mean" else slice(None)] = gradients[key]
            assert np.abs(gradient).max() > 0
            assert_close(whole, gradient, 2e-4, key)


if __name__ == "__main__":
    log, *devices = sys.argv[1:]
    with joined_processes(own_device(devices[-1])) as processes:
        results = {
            (device, name): first_steps(processes, log, name, own_device(device))
            for device in devices
            for name in RECIPES
        }
    Path(f"{log}.{processes.own}").write_bytes(pickle.dumps(results))
