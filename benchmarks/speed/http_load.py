"""Measure what HTTP adds to a request, and count the errors while the model is replaced.

python -m benchmarks.speed.http_load MODEL [--requests N]

It needs wrk. One worker answers GET /recommend for random users on loopback. The cost of a request
is the processor time that it takes the worker, and likewise for an empty FastAPI route under the
same uvicorn settings. Those two and the in-process call take turns; each figure is a median.
"""

import argparse
import hashlib
import json
import multiprocessing
import random
import re
import shutil
import signal
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from socket import socket
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

import psutil
from fastapi import FastAPI

import graphcf
from benchmarks.common import RESULTS, K, Row, record
from graphcf.server import running
from graphcf.server.access import Access

CONNECTIONS = 8
REQUESTS_FOR_A_ROUND = 10_000  # each round is three seconds
SCRIPT = """
local prepared = {}
function init(arguments)
  for path in io.lines(arguments[1]) do prepared[#prepared + 1] = wrk.format("GET", path) end
  math.randomseed(os.time())
end
function request() return prepared[math.random(#prepared)] end
function done(summary, latency)
  local e = summary.errors
  print(string.format(
    '{"requests": %d, "errors": %d, "p99": %f, "slowest": %f}',
    summary.requests, e.connect + e.read + e.write + e.status + e.timeout,
    latency:percentile(99) / 1e6, latency.max / 1e6))
end
"""


def serve_nothing(listener: socket) -> None:
    app = FastAPI()

    @app.get("/recommend")
    @app.get("/healthz")
    async def empty():
        return {}

    running.prepare_process(log_requests=False)
    running.run(app, listener)


def serve_model(listener: socket, path: Path) -> None:
    running.serve(path, listener, Access())


@contextmanager
def server(target: Callable[..., None], *arguments: Path) -> Iterator[tuple[str, psutil.Process]]:
    with running.listen("127.0.0.1", 0, Access()) as listener:
        url, context = running.url_of(listener), multiprocessing.get_context("spawn")
        process = context.Process(target=target, args=(listener, *arguments))
        process.start()
    try:
        fetch(url + "healthz")
        yield url, psutil.Process(process.pid)
    finally:
        process.terminate()
        process.join()


def fetch(url: str) -> str:
    with build_opener(ProxyHandler({})).open(url) as answer:
        return answer.read().decode()


def lists_from(source: str, url: str) -> float:
    return float(re.search(rf'lists_total{{source="{source}"}} (\S+)', fetch(url + "metrics"))[1])


def start_wrk(url: str, folder: Path, seconds: int) -> subprocess.Popen:
    options = f"-t1 -c{CONNECTIONS} -d{seconds}s --timeout 10s".split()
    command = ["wrk", *options, "-s", folder / "load.lua", url, "--", folder / "paths"]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True)


def result_of(wrk: subprocess.Popen) -> Row:
    return json.loads(wrk.communicate()[0].splitlines()[-1])


def over_http(url: str, worker: psutil.Process, folder: Path) -> float:
    before = sum(worker.cpu_times()[:2])
    result = result_of(start_wrk(url, folder, 1))
    if result["errors"]:
        raise SystemExit(f"{result['errors']} requests failed, so the time means nothing.")
    return (sum(worker.cpu_times()[:2]) - before) / result["requests"]


def in_process(model: graphcf.Recommender, users: list) -> float:
    started, calls = time.process_time(), 0
    while (seconds := time.process_time() - started) < 1:
        model.recommend(users[calls % len(users)], K, threads=1)
        calls += 1
    return seconds / calls


def across_a_swap(url: str, folder: Path, requests: int) -> Row:
    """Halfway, the model is overwritten in place, which is the hardest way to replace it."""
    with (folder / "next").open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()

    def wait_until(condition: Callable[[], bool]) -> None:
        while not condition():
            if wrk.poll() is not None:
                raise SystemExit("wrk ended before the swap and the requests were done.")
            time.sleep(0.25)

    def half_of_the_requests() -> None:
        # A few more, for those that are answered but that wrk has yet to count.
        goal = lists_from("model", url) + requests / 2 + CONNECTIONS
        wait_until(lambda: lists_from("model", url) >= goal)

    wrk = start_wrk(url, folder, 3600)
    try:
        half_of_the_requests()
        shutil.copyfile(folder / "next", folder / "model")
        wait_until(lambda: json.loads(fetch(url + "model"))["sha256"] == digest)
        half_of_the_requests()
    finally:
        wrk.send_signal(signal.SIGINT)
    return result_of(wrk)


def measure(path: Path, folder: Path, requests: int) -> tuple[Row, Row]:
    model = graphcf.load(path)
    data = model.data
    users = data.users.decode(random.sample(range(len(data.users)), min(len(data.users), 100_000)))
    paths = (f"/recommend?{urlencode({'user': user, 'k': K})}\n" for user in users)
    (folder / "paths").write_text("".join(paths))
    (folder / "load.lua").write_text(SCRIPT)
    shutil.copyfile(path, folder / "model")
    model.recipe["copy"] = True  # so that the next file can be told from this one
    model.save(folder / "next")

    with server(serve_nothing) as idle, server(serve_model, folder / "model") as serving:
        url = serving[0]
        rounds = [
            (over_http(*idle, folder), over_http(*serving, folder), in_process(model, users))
            for _ in range(max(1, requests // REQUESTS_FOR_A_ROUND))
        ]
        swap = across_a_swap(url, folder, requests)
        if lists_from("popular", url):
            raise SystemExit("Some users were not found, so the time means nothing.")
    empty, http, call = map(statistics.median, zip(*rounds, strict=True))
    seconds = {
        "empty route": empty,
        "in process": call,
        "http": http,
        "limit": 2 * empty + call,
        "p99 latency": swap["p99"],
        "longest latency": swap["slowest"],
    }
    key = {"model": model.recipe.get("model"), "users": len(data.users), "items": len(data.items)}
    times = {f"{name} seconds": f"{value:.3g}" for name, value in seconds.items()}
    return key, times | {"requests": swap["requests"], "errors": swap["errors"]}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("model", type=Path)
    parser.add_argument("--requests", type=int, default=100_000, help="at least, across the swap")
    parser.add_argument("--results", type=Path, default=RESULTS, help="where the table goes")
    arguments = parser.parse_args()
    if not shutil.which("wrk"):
        parser.error("wrk is not installed. On Debian: apt-get install wrk")
    with tempfile.TemporaryDirectory() as folder:
        key, values = measure(arguments.model, Path(folder), arguments.requests)
    record(arguments.results / "http.csv", key, values)


if __name__ == "__main__":
    main()
