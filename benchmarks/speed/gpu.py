"""Time graphcf on a GPU beside PyTorch Geometric and tuned PyTorch, on the same work on Gowalla.

    python -m benchmarks.speed.gpu SPLITS

The peers run on this Python, which needs a CUDA build of PyTorch and torch-geometric. Ours is
timed before and after theirs, and the slower of the two counts.
"""

import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch

from benchmarks.common import K, Row, accuracy, parser, test_evaluator, training_set, write_table
from benchmarks.peers.harness import median_seconds
from benchmarks.peers.runner import peers_on
from benchmarks.tables import report
from graphcf.backends import open_device
from graphcf.models import MODELS
from graphcf.scoring import Vectors
from graphcf.scoring.users import Limits, UserBatch

RECIPES = "lightgcn", "ngcf", "ultragcn"
PEERS = [
    ("lightgcn", "PyG, as in its example", "lightgcn example"),
    ("lightgcn", "PyG, CSR", "lightgcn csr"),
    ("lightgcn", "PyTorch, tuned CSR in a CUDA graph", "lightgcn tuned"),
    ("ngcf", "PyG, CSR", "ngcf"),
    ("ultragcn", "PyTorch in a CUDA graph", "ultragcn tuned"),
]
TOP = "top-20 for all users"


def step_timer(trainer, steps: int) -> Callable[[], float]:
    """Seconds for a step, with its batch drawn and its loss read as the training loop does."""

    def run() -> None:
        for _ in range(0, steps, trainer.run_ahead):
            losses = [trainer.step() for _ in range(trainer.run_ahead)]
            sum(map(float, losses))

    return lambda: median_seconds(run, 3, 1) / steps


def whole_fit(splits: Path, name: str, device) -> Row:
    """A fast preset, from the data in memory to a model. The first fit compiles the kernels."""
    model, train, fits = MODELS[name](preset="gowalla"), training_set(splits, "gowalla"), []
    seconds = median_seconds(lambda: fits.append(model.fit(train, device=device)), 1, 1)
    metrics = test_evaluator(splits, "gowalla").measure(fits[-1].scorer, device.host, K)
    return {"model": name, "seconds": round(seconds, 2)} | accuracy(metrics)


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--device", default="cuda")
    arguments.add_argument("--steps", type=int, default=128, help="in each of three timings")
    args = arguments.parse_args()
    train, device = training_set(args.splits, "gowalla"), open_device(args.device, args.threads)
    write_table(args.results / "gpu_fits.csv", [whole_fit(args.splits, n, device) for n in RECIPES])
    timers, settings, warm_up = {}, {}, {}
    for name in RECIPES:
        model = MODELS[name](preset="gowalla-authors")
        trainer, settings[name] = model.trainer(train, device), model.settings_for(train)
        started = time.perf_counter()
        sum(float(trainer.step()) for _ in range(16))
        warm_up[name] = round(time.perf_counter() - started, 1)
        timers[name] = step_timer(trainer, args.steps)
    draws = np.random.default_rng(0)
    vectors = Vectors(*(draws.standard_normal((n, 64), np.float32) for n in train.pairs.shape))
    users = UserBatch(train, np.arange(len(train.users), dtype=np.int32))
    timers[TOP] = lambda: median_seconds(
        lambda: vectors.top_k(device.host, users, Limits(K, users.excluded(False))), 5
    )

    jobs = [
        (task, {"settings": settings[name], "steps": args.steps // 4}) for name, _, task in PEERS
    ]
    jobs.append(("top_k", {"vectors": "vectors.npz", "k": K}))
    with peers_on(args.splits, None) as peers:
        tables = {"users": vectors.user_vectors, "items": vectors.item_vectors}
        np.savez(peers.scratch / "vectors.npz", **tables)
        before = {name: timer() for name, timer in timers.items()}
        theirs = peers.run("pyg", "on_gpu", device=str(device.place), jobs=jobs)
        ours = {name: max(before[name], timer()) for name, timer in timers.items()}
    card = torch.cuda.get_device_name(device.place) if device.place.type == "cuda" else "none"
    rows = [
        {"work": name if name == TOP else f"{name} step", "peer": label}
        | {"seconds": f"{ours[name]:.4g}", "peer seconds": f"{seconds:.4g}"}
        | {"warm-up seconds": warm_up.get(name), "card": card, "torch": torch.__version__}
        for (name, label, _), seconds in zip(
            [*PEERS, (TOP, "PyG's example", "")], theirs, strict=True
        )
    ]
    print(*rows, sep="\n")
    write_table(args.results / "gpu.csv", rows)
    report.update(args.results)


if __name__ == "__main__":
    main()
