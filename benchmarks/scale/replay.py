"""Replay four weeks of Online Retail as daily updates, under a running server with steady traffic.

    python -m benchmarks.scale.replay LOGS [--repeats] [--threads N]

The default model is trained on the days before, and each day's file is given to `graphcf update`.
The last model, and one trained afresh on the same days, are scored on the four weeks that follow.
"""

import json
import random
import re
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from http.client import HTTPConnection, HTTPException
from pathlib import Path

import numpy as np
import psutil

import graphcf
from benchmarks.common import Row, parser, record, write_table
from benchmarks.tables import report

FIRST_DAY, FIRST_TEST_DAY = "2011-10-14", "2011-11-11"
PAUSE_SECONDS = 0.04
NDCG = "ndcg@10"


def run(*arguments: object) -> float:
    started = time.perf_counter()
    command = [sys.executable, "-m", "graphcf", *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode:
        raise SystemExit(result.stderr)
    return time.perf_counter() - started


class Shop(threading.Thread):
    """A server, and a client that keeps asking it for lists, carts, reasons and searches."""

    def __init__(self, path: Path) -> None:
        super().__init__(daemon=True)
        command = [sys.executable, "-m", "graphcf", "serve", path, "--port", "0"]
        self.process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
        self.port = int(self.await_line(r"Serving on \S+:(\d+)")[1])
        data = graphcf.load(path).data
        self.users, self.items = (ids.decode(range(len(ids))) for ids in (data.users, data.items))
        self.seconds: list[float] = []
        self.failed, self.done = 0, threading.Event()

    def await_line(self, pattern: str) -> re.Match[str]:
        for line in self.process.stderr:
            if found := re.search(pattern, line):
                return found
            if "refused" in line:
                raise SystemExit(line)
        raise SystemExit("The server has ended.")

    def requests(self) -> Iterator[tuple[str, Row | None]]:
        while True:
            user, items = random.choice(self.users), random.sample(self.items, 3)
            for asker in {"user": user}, {"user": user, "cart": items}, {"history": items}:
                yield "/recommend", asker
            yield "/recommend", {"user": "a stranger"}
            yield "/similar", {"item": items[0]}
            yield "/explain", {"user": user, "item": items[0]}
            yield "/items?q=red", None

    def run(self) -> None:
        with closing(HTTPConnection("127.0.0.1", self.port, timeout=10)) as connection:
            for path, body in self.requests():
                if self.done.wait(PAUSE_SECONDS):
                    return
                started = time.perf_counter()
                try:
                    connection.request("POST" if body else "GET", path, body and json.dumps(body))
                    answer = connection.getresponse()
                    content = answer.read()
                    self.failed += answer.status != 200 or b'"items"' not in content
                except (OSError, HTTPException):
                    self.failed += 1
                    connection.close()
                self.seconds.append(time.perf_counter() - started)

    def settled_megabytes(self) -> int:
        """Resident memory, with the mapped model, once it has served for a while."""
        goal = len(self.seconds) + 50
        while len(self.seconds) < goal:
            time.sleep(PAUSE_SECONDS)
        return round(psutil.Process(self.process.pid).memory_info().rss / 1e6)


@contextmanager
def serving(path: Path) -> Iterator[Shop]:
    shop = Shop(path)
    shop.start()
    try:
        yield shop
    finally:
        shop.done.set()
        shop.join()
        shop.process.terminate()
        shop.process.wait()


def replay(shop: Shop, path: Path, days: list[Path], threads: list[object]) -> Iterator[Row]:
    for day in [None, *days]:
        seconds = run("update", path, day, *threads) if day else 0
        if day:
            shop.await_line("Serving the new model")
        row = {
            "day": day.name[:10] if day else "before",
            "update seconds": round(seconds, 1),
            "file MB": round(path.stat().st_size / 1e6, 1),
            "server MB": shop.settled_megabytes(),
        }
        print(*row.values(), flush=True)
        yield row


def main() -> None:
    options = parser(__doc__, "logs")
    options.add_argument("--repeats", action="store_true")
    options.add_argument("--keep", type=Path, help="a folder for the models; trained ones stay")
    arguments = options.parse_args()
    files = sorted((arguments.logs / "online-retail").glob("*.csv*"))
    past, test = (
        [f for f in files if f.name < FIRST_TEST_DAY],
        [f for f in files if f.name > FIRST_TEST_DAY],
    )
    days = [file for file in past if file.name > FIRST_DAY]
    threads = ["--threads", arguments.threads] if arguments.threads else []
    training = [*threads, *["--repeats"] * arguments.repeats]
    lists = "with repeats" if arguments.repeats else "without repeats"

    with tempfile.TemporaryDirectory() as scratch:
        folder = arguments.keep or Path(scratch)
        paths = {name: folder / name for name in ("stale", "updated", "afresh")}
        for name, log in ("stale", past[: -len(days)]), ("afresh", past):
            if not paths[name].exists():
                run("train", *log, "--out", paths[name], *training)
        paths["updated"].write_bytes(paths["stale"].read_bytes())
        with serving(paths["updated"]) as shop:
            rows = list(replay(shop, paths["updated"], days, threads))
        with serving(paths["updated"]) as restarted:
            restarted_megabytes = restarted.settled_megabytes()
        later = graphcf.read(test)
        scores = {
            f"{name} {NDCG}": round(graphcf.evaluate(graphcf.load(path), later, 10)[NDCG], 4)
            for name, path in paths.items()
        }

    write_table(arguments.results / f"replay-{lists.replace(' ', '-')}.csv", rows)
    values = {
        "updates": len(days),
        "median update seconds": np.median([row["update seconds"] for row in rows[1:]]).round(1),
        "requests": len(shop.seconds),
        "failed": shop.failed,
        "slowest seconds": round(max(shop.seconds), 2),
        "restarted server MB": restarted_megabytes,
    }
    record(arguments.results / "replay.csv", {"lists": lists}, values | scores)
    report.update(arguments.results)


if __name__ == "__main__":
    main()
