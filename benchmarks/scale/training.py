"""Training on planted graphs of up to 100 million edges, in one process and under torchrun.

    python -m benchmarks.scale.training SPLITS FOLDER [--only growth ranks gowalla]

The graphs stay in FOLDER. It needs Linux, PyTorch, 16 GB of memory and 10 GB of disk.
"""

import json
import subprocess
import sys
import time
from pathlib import Path

import graphcf
from benchmarks.common import K, accuracy, parser, record, test_evaluator
from benchmarks.peers.runner import Peers, peers_on
from benchmarks.scale import one_run, peak_memory
from benchmarks.scale.planted import write_graph
from benchmarks.tables import report
from graphcf.backends import open_backend

MILLION = 1_000_000
# The defaults but for these. A spectral start alone finds planted communities, and would leave
# the graph models nothing to show.
GROWTH = {
    "ngcf": ((2, 20), {"init": "normal", "epochs": 1, "batch_size": "users / 16"}),
    "lightgcn": ((10, 100), {"init": "normal", "epochs": 2}),
    "ultragcn": ((10, 100), {"epochs": 5}),
}
RANKS, RANK_EDGES = (1, 2, 4), 10 * MILLION


def growth(args, peers: Peers) -> None:
    for model in args.models:
        sizes, settings = GROWTH[model]
        for edges in (size * MILLION for size in sizes if size <= args.most):
            train, test = write_graph(args.folder / str(edges), edges)
            if "batch_size" in settings:  # as the default is on large graphs
                settings = settings | {"batch_size": edges * 3 // 100 // 16}
            arguments = train, test, peers.scratch / "model", model, json.dumps(settings)
            before = peers.yardstick()
            run = subprocess.check_output([sys.executable, "-m", one_run.__name__, *arguments])
            row = json.loads(run) | {"yardstick": round((before + peers.yardstick()) / 2, 2)}
            record(args.results / "growth.csv", {"model": model, "edges": edges}, row)


def ranks(args, peers: Peers) -> None:
    """The peak comes within the first steps, so the runs are short."""
    train, _ = write_graph(args.folder / str(RANK_EDGES), RANK_EDGES)
    short = "--set", "epochs=0.125", "--set", "stop_at=1"
    for model in args.models:
        for count in RANKS:
            peaks = _torchrun(count, train, "--model", model, *short, "--out", peers.scratch / "m")
            row = {"largest": max(peaks), "smallest": min(peaks)}
            record(args.results / "ranks.csv", {"model": model, "ranks": count}, row)


def gowalla(args, peers: Peers) -> None:
    train, out = args.splits / "gowalla" / "train.txt", peers.scratch / "model"
    for model in args.models:
        started = time.perf_counter()
        _torchrun(2, train, "--model", model, "--preset", "gowalla", "--out", out)
        seconds = round(time.perf_counter() - started, 1)
        scorer = graphcf.load(out).scorer
        metrics = test_evaluator(args.splits, "gowalla").measure(scorer, open_backend(), K)
        row = accuracy(metrics) | {"seconds": seconds}
        record(args.results / "two_ranks.csv", {"model": model}, row)


def _torchrun(count: int, *train: object) -> list[float]:
    """`graphcf train` on that many ranks. Returns each one's peak memory."""
    start = sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"
    command = [*start, f"--nproc-per-node={count}", peak_memory.__file__, "train", *train]
    return list(map(float, subprocess.check_output(command).split()))


def main() -> None:
    studies = {study.__name__: study for study in (growth, ranks, gowalla)}
    arguments = parser(__doc__, threads=False, peers=True)
    arguments.add_argument("folder", type=Path)
    arguments.add_argument("--only", nargs="+", choices=studies, default=list(studies))
    arguments.add_argument("--models", nargs="+", choices=GROWTH, default=list(GROWTH))
    arguments.add_argument("--most", type=int, default=100, help="millions of edges")
    args = arguments.parse_args()
    with peers_on(args.splits, args.environments) as peers:
        for name in args.only:
            studies[name](args, peers)
    report.update(args.results)


if __name__ == "__main__":
    main()
