"""RecBole's LightGCN and NGCF, with its own loader and Adam, as its trainer runs them."""

import os
import sys

import numpy as np
import torch
from harness import folder, median_seconds, save_vectors, seconds, serve, training_matrix
from recbole.config import Config
from recbole.data import create_dataset, data_preparation
from recbole.utils import get_model, init_seed


def prepare(model, settings):
    """The model, its dataset, and a function that takes one step."""
    pairs, home = training_matrix().tocoo(), folder() / "log"
    home.mkdir(exist_ok=True)
    header = "user_id:token\titem_id:token"
    np.savetxt(
        home / "log.inter", np.c_[pairs.row, pairs.col], "%d", "\t", header=header, comments=""
    )
    options = {
        "data_path": str(folder()),
        "load_col": {"inter": ["user_id", "item_id"]},
        "eval_args": {"split": {"RS": [1, 0, 0]}, "group_by": "none"},
        "use_gpu": False,
        "embedding_size": settings["dim"],
        "train_batch_size": settings["batch_size"],
        "reg_weight": settings["l2"],
    }
    if model == "NGCF":
        options |= {"hidden_size_list": settings["layers"], "node_dropout": 0.0}
        options["message_dropout"] = settings["message_dropout"]
    else:
        options |= {"n_layers": settings["layers"], "require_pow": True}
    os.chdir(folder())
    arguments, sys.argv = sys.argv, sys.argv[:1]  # RecBole would read ours as settings
    config = Config(model=model, dataset="log", config_dict=options)
    sys.argv = arguments
    init_seed(0, reproducibility=False)
    dataset = create_dataset(config)
    loader = data_preparation(config, dataset)[0]
    network = get_model(model)(config, loader.dataset).train()
    optimiser = torch.optim.Adam(network.parameters(), settings["lr"])
    batches = (batch for _ in iter(int, 1) for batch in loader)

    def take_step():
        optimiser.zero_grad()
        network.calculate_loss(next(batches)).backward()
        optimiser.step()

    return network, dataset, take_step


def step(model, settings, steps):
    return {"seconds": median_seconds(prepare(model, settings)[2], steps)}


def curve(model, settings, marks):
    """Vectors after each of `marks` seconds of training."""
    network, dataset, take_step = prepare(model, settings)
    order = [
        dataset.token2id(field, [str(index) for index in range(size)])
        for field, size in zip(("user_id", "item_id"), training_matrix().shape, strict=True)
    ]
    taken, points = 0.0, []
    for mark in marks:
        while taken < mark:
            taken += seconds(take_step)
        with torch.no_grad():
            vectors = [t[ids].numpy() for t, ids in zip(network.forward(), order, strict=True)]
        points.append({"seconds": taken, "vectors": save_vectors(f"recbole-{mark}", *vectors)})
    return points


serve(step, curve)
