"""Time `graphcf train` with no flags on planted logs of timed and typed events.

    python -m benchmarks.scale.events SPLITS FOLDER [--millions 2 20]

Each pair of a planted graph is viewed once in a year. A fifth go into a cart, and half of those
are bought. The logs stay in FOLDER.
"""

import resource
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import graphcf
from benchmarks.common import parser, record
from benchmarks.peers.runner import peers_on
from benchmarks.scale import peak_memory
from benchmarks.scale.planted import Columns, Planted
from benchmarks.tables import report
from graphcf.io.writing import write_rows

SHARES = {"view": 1, "cart": 0.2, "purchase": 0.1}
START, YEAR = 1_700_000_000, 365 * 86_400


def events(count: int) -> Iterator[Columns]:
    edges, draws = int(count / sum(SHARES.values())), np.random.default_rng(0)
    for pairs in Planted(edges * 3 // 100, edges // 200).train(edges):
        times = START + draws.integers(YEAR, size=len(pairs["user"]))
        for minutes, (event, share) in enumerate(SHARES.items()):
            size = int(share * len(times))
            columns = pairs | {"timestamp": times + 60 * minutes}
            yield {name: each[:size] for name, each in columns.items()} | {"event": [event] * size}


def processor_seconds() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def main() -> None:
    arguments = parser(__doc__, threads=False, peers=True)
    arguments.add_argument("folder", type=Path)
    arguments.add_argument("--millions", type=int, nargs="+", default=[2, 20])
    args = arguments.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    with peers_on(args.splits, args.environments) as peers:
        for millions in args.millions:
            log, out = args.folder / f"events-{millions}.parquet", peers.scratch / f"{millions}"
            if not log.exists():
                write_rows(events(millions * 10**6), log)
            command = sys.executable, peak_memory.__file__, "train", log, "--out", out
            started, used = time.perf_counter(), processor_seconds()
            gigabytes = float(subprocess.check_output(command).split()[-1])
            seconds, used = time.perf_counter() - started, processor_seconds() - used
            settings = graphcf.load(out).recipe["settings"]
            parts = [part["model"] for part in settings["parts"]] + ["ranker"] * settings["ranker"]
            row = {"seconds": round(seconds), "yardsticks": round(seconds / peers.yardstick(), 1)}
            row |= {"processor seconds": round(used), "gigabytes": gigabytes}
            record(
                args.results / "events.csv",
                {"millions": millions},
                row | {"parts": " + ".join(parts)},
            )
    report.update(args.results)


if __name__ == "__main__":
    main()
