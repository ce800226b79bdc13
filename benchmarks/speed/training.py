"""Time graphcf beside its peers on Gowalla, in one run, and rewrite the tables of the docs.

    python -m benchmarks.speed.training SPLITS [--only commands] [--released CHECKOUT]

Each peer is installed from PyPI into an environment of its own. Ours and theirs take turns, and
every ratio is between neighbours in time, because a shared machine's speed drifts.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.common import (
    NDCG,
    RECALL,
    K,
    Row,
    accuracy,
    parser,
    read_table,
    test_evaluator,
    training_set,
    write_table,
)
from benchmarks.peers.harness import median_seconds
from benchmarks.peers.runner import REQUIREMENTS, Peers, peers_on
from benchmarks.tables import report
from graphcf.backends import open_backend
from graphcf.models import MODELS
from graphcf.scoring.users import Limits, UserBatch

DATASET = "gowalla"
ROUNDS = 3
HERE = Path(__file__).parents[2]
COMMANDS = "auto", "ngcf", "lightgcn", "ultragcn"
STEP_PEERS = [
    ("lightgcn", "RecBole", "recbole", "step", {"model": "LightGCN", "steps": 8}),
    ("lightgcn", "PyTorch, tuned CSR", "torch", "lightgcn_step", {"steps": 30}),
    ("ngcf", "RecBole", "recbole", "step", {"model": "NGCF", "steps": 6}),
    ("ultragcn", "plain PyTorch", "torch", "ultragcn_step", {"steps": 10}),
]
QUICK_PRESETS = {"filter": "one-hop", "lightgcn": "gowalla-quick"}
QUICKEST_ALS = {"factors": 256, "iterations": 5}  # more iterations lower its recall
RECBOLE_SECONDS = [3, 6, 12, 24, 48]


class Bench:
    def __init__(self, splits: Path, peers: Peers, options: argparse.Namespace) -> None:
        self.only_peer, self.released, self.models = options.peer, options.released, options.models
        self.splits, self.peers, self.backend = splits, peers, open_backend()
        self.train = training_set(splits, DATASET)

    def commands(self) -> Iterator[Row]:
        """Whole `graphcf train` processes for three seeds. The other checkout's comes second."""
        folder, out = self.splits / DATASET, self.peers.scratch / "model.graphcf"
        command = [sys.executable, "-m", "graphcf"]

        def run(options: list[str], checkout: Path) -> Row:
            source = os.environ | {"PYTHONPATH": str(checkout.resolve() / "src")}
            train = [*command, "train", folder / "train.txt", "--out", out, *options]
            seconds, megabytes = _measure_process(train, source)
            scoring = [*command, "evaluate", out, folder / "test.txt", "-k", str(K), "--json"]
            metrics = json.loads(subprocess.check_output(scoring, env=source))
            return {"seconds": seconds, "megabytes": megabytes} | accuracy(metrics)

        for model in self.models:
            options = [] if model == "auto" else ["--model", model, "--preset", DATASET]
            for checkout in filter(None, (HERE, self.released)):  # fills the kernel caches
                run([*options, "--set", "budget=12" if model == "auto" else "epochs=0.3"], checkout)
            ours = [run(options, HERE)]
            theirs = run(options, self.released) if self.released else {}
            ours += [run([*options, "--seed", str(seed)], HERE) for seed in (1, 2)]
            row = {name: statistics.mean(each[name] for each in ours) for name in ours[0]}
            row |= {f"lowest {m}": min(each[m] for each in ours) for m in (RECALL, NDCG)}
            row |= {f"released {name}": value for name, value in theirs.items()}
            yield {"model": model, "yardstick": self.peers.yardstick()} | row

    def same_work(self) -> Iterator[Row]:
        """One step of each authors' preset, and the top 20 for every user."""
        for name, label, peer, task, arguments in STEP_PEERS:
            if self.only_peer not in (None, peer):
                continue
            model = MODELS[name](preset=f"{DATASET}-authors")
            arguments = arguments | {"settings": model.settings_for(self.train)}
            step = model.trainer(self.train, self.backend).step
            yield {"work": f"{name} step", "peer": label} | _by_turns(
                lambda step=step: median_seconds(step, 50),
                lambda call=(peer, task), rest=arguments: self.peers.run(*call, **rest)["seconds"],
            )
        if self.only_peer not in (None, "implicit"):
            return
        als = self.peers.run("implicit", "als", factors=64)
        scorer = self.peers.scorer(als)
        users = UserBatch(self.train, np.arange(len(self.train.users), dtype=np.int32))
        yield {"work": "top-20 for all users", "peer": "implicit"} | _by_turns(
            lambda: median_seconds(
                lambda: scorer.top_k(self.backend, users, Limits(K, users.excluded(False))), 3
            ),
            lambda: self.peers.run("implicit", "top_k", vectors=als["vectors"], k=K)["seconds"],
        )

    def against_als(self) -> Iterator[Row]:
        """Fit against fit, with ALS at its quickest setting for its best recall."""
        results = []

        def fit_als() -> float:
            results.append(self.peers.run("implicit", "als", **QUICKEST_ALS))
            return results[-1]["seconds"]

        for name, preset in QUICK_PRESETS.items():
            fit = partial(MODELS[name](preset=preset).fit, self.train)
            row = {"model": name, "preset": preset} | self._score(fit().scorer)
            row |= _by_turns(partial(median_seconds, fit, 1, 0), fit_als)
            theirs = self._score(self.peers.scorer(results[-1]))
            yield row | {f"peer {m}": theirs[m] for m in (RECALL, NDCG)}

    def curves(self) -> Iterator[Row]:
        """Test recall against training time. Scoring is off the clock, and chooses nothing."""
        for name in "ngcf", "lightgcn", "ultragcn":
            started = time.perf_counter()
            trainer = MODELS[name](preset=DATASET).trainer(self.train, self.backend)
            seconds = time.perf_counter() - started
            for share in 0.02, 0.05, 0.1, 0.2, 0.4, 0.7, 1:
                started = time.perf_counter()
                while trainer.done < share * trainer.steps:
                    trainer.step()
                seconds += time.perf_counter() - started
                yield {"series": name, "seconds": seconds} | self._score(trainer.scorer())
        for factors in 64, 256:
            for iterations in 2, 5, 15:
                point = self.peers.run("implicit", "als", factors=factors, iterations=iterations)
                yield self._peer_point(f"implicit ALS, {factors} factors", point)
        settings = MODELS["lightgcn"](preset=f"{DATASET}-authors").settings_for(self.train)
        arguments = {"model": "LightGCN", "settings": settings, "marks": RECBOLE_SECONDS}
        for point in self.peers.run("recbole", "curve", **arguments):
            yield self._peer_point("RecBole LightGCN", point)

    def _peer_point(self, series: str, point: Row) -> Row:
        return {"series": series, "seconds": point["seconds"]} | self._score(
            self.peers.scorer(point)
        )

    def _score(self, scorer) -> Row:
        return accuracy(test_evaluator(self.splits, DATASET).measure(scorer, self.backend, K))


def _by_turns(ours: Callable[[], float], theirs: Callable[[], float]) -> Row:
    turns = [(ours(), theirs()) for _ in range(ROUNDS)]
    ratios = [peer / own for own, peer in turns]
    own, peer = (statistics.median(times) for times in zip(*turns, strict=True))
    spread = {"lowest": min(ratios), "highest": max(ratios)}
    return {"seconds": own, "peer seconds": peer, "ratio": statistics.median(ratios)} | spread


def _measure_process(command: list, environment: dict) -> tuple[float, float]:
    """Wall seconds and peak resident megabytes, from a small parent: a child inherits the peak."""
    parent = (
        "import resource as r, subprocess, sys, time; started = time.perf_counter();"
        "subprocess.run(sys.argv[1:], check=True, capture_output=True);"
        "print(time.perf_counter() - started, r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss)"
    )
    seconds, peak = map(
        float,
        subprocess.check_output([sys.executable, "-c", parent, *command], env=environment).split(),
    )
    return seconds, peak * (1 if sys.platform == "darwin" else 1024) / 1e6


def main() -> None:
    parts = ["commands", "same_work", "against_als", "curves"]
    arguments = parser(__doc__, threads=False, peers=True)
    arguments.add_argument("--only", choices=parts, action="append")
    arguments.add_argument("--peer", choices=REQUIREMENTS, help="only its rows of same_work")
    arguments.add_argument("--released", type=Path, help="a checkout to time the commands beside")
    arguments.add_argument("--models", nargs="+", choices=COMMANDS, default=COMMANDS)
    args = arguments.parse_args()
    with peers_on(args.splits, args.environments) as peers:
        bench = Bench(args.splits, peers, args)
        for part in args.only or parts:
            rows = []
            for row in getattr(bench, part)():
                rows.append(
                    {k: float(f"{v:.4g}") if isinstance(v, float) else v for k, v in row.items()}
                )
                print(rows[-1], flush=True)
            table = args.results / f"{part}.csv"
            if keys := {"same_work": ("work", "peer"), "commands": ("model",)}.get(part):
                latest = {tuple(map(row.get, keys)): row for row in read_table(table) + rows}
                rows = list(latest.values())
            write_table(table, rows)
    report.update(args.results)


if __name__ == "__main__":
    main()
