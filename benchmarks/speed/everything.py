"""Time every command, Python call and HTTP route, for every model, on three sizes of input.

    python -m benchmarks.speed.everything [--sizes tiny medium large shapes] [--models filter]

It needs Linux and the extras serve, ann and tune. No setting was chosen on these graphs. Training
is cut short, because other benchmarks time the whole recipes.
"""

import argparse
import json
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from http.client import HTTPConnection
from itertools import count
from pathlib import Path

import numpy as np

import graphcf
from benchmarks.common import RESULTS, K, Row, read_table, write_table
from benchmarks.scale import peak_memory
from benchmarks.scale.peak_memory import peak_gigabytes, reset_peak
from benchmarks.scale.planted import Planted
from benchmarks.tables import report
from graphcf.io.writing import write_rows
from graphcf.models import MODELS, create
from graphcf.models.learned import LearnedModel

# Users, items and edges.
SIZES = {
    "tiny": (150, 200, 3000),
    "medium": (7000, 5000, 150_000),
    "large": (50_000, 30_000, 1_500_000),
}
SEED, BUDGET, HEAVY = 7, 5, 50_000
SHORT_CALL, MOST_CALLS = 0.1, 25  # a call is repeated for that long, and the median is taken

Timing = tuple[str, float, float]
"""The work, its seconds, and the process's peak gigabytes."""


def write_logs(folder: Path, users: int, items: int, edges: int) -> None:
    """train.csv over a year, and test.csv over the next."""
    graph, rng = Planted(users, items, SEED), np.random.default_rng(SEED)
    for name, blocks, year in ("train", graph.train(edges), 0), ("test", graph.test(), 1):
        first = 1_700_000_000 + year * 31_536_000
        rows = (
            block | {"timestamp": first + rng.integers(31_536_000, size=len(block["user"]))}
            for block in blocks
        )
        write_rows(rows, folder / f"{name}.csv")


def settings_of(name: str) -> list[str]:
    if issubclass(MODELS[name], LearnedModel):
        return ["epochs=3", "stop_at=1"]
    return {"auto": [f"budget={BUDGET}"], "filter": ["response=linear"]}.get(name, [])


def called(work: str, call: Callable[[], object]) -> Timing:
    reset_peak()
    times = []
    while len(times) < MOST_CALLS and sum(times) < SHORT_CALL:
        started = time.perf_counter()
        call()
        times.append(time.perf_counter() - started)
    return work, statistics.median(times), peak_gigabytes()


def in_python(folder: Path, name: str | None) -> Iterator[Timing]:
    train, test = (graphcf.read(folder / f"{half}.csv") for half in ("train", "test"))
    if name is None:
        yield called("read", lambda: graphcf.read(folder / "train.csv"))
        yield called("split", train.split)
        yield called("compare", lambda: graphcf.compare(train, [short("mf")], als=False))
        yield called("tune", lambda: graphcf.tune(train, short("mf", "epochs=3"), trials=2))
        return
    path, fitted = folder / "python.graphcf", []
    yield called("fit", lambda: fitted.append(short(name).fit(train)))
    yield called("save", lambda: fitted[-1].save(path))
    fitted.clear()
    yield called("load", lambda: graphcf.load(path))
    model, turns = graphcf.load(path), count()

    def user():
        return train.users.decode([next(turns) % len(train.users)])[0]

    item, *basket = train.items.decode(range(6))
    calls = {
        "evaluate": lambda: graphcf.evaluate(model, test),
        "one user": lambda: model.recommend(user(), K),
        "a history": lambda: model.recommend(k=K, history=basket),
        "all users": lambda: model.recommend_all(K),
        "rank": lambda: model.rank(user(), basket),
        "similar items": lambda: model.similar_items(item, K),
        "similar users": lambda: model.similar_users(user(), K),
        "explain": lambda: model.explain(user(), item),
        "update": lambda: graphcf.update(model, test),
    }
    if issubclass(MODELS[name], LearnedModel):
        calls |= {"export": lambda: model.export(folder / "vectors"), "index": model.with_index}
    yield from (called(*each) for each in calls.items())


def short(name: str, *settings: str):
    return create(name, overrides=settings or settings_of(name))


def on_the_command_line(folder: Path, name: str | None) -> Iterator[Timing]:
    lines = {
        "read": "inspect train.csv",
        "split": "split train.csv --out split",
        "compare": "compare train.csv --config mf.toml --no-als --out report.html",
        "tune": "tune train.csv --model mf --set epochs=3 --trials 2 --out tuned.toml",
    }
    (folder / "mf.toml").write_text("\n".join(['model = "mf"', *settings_of("mf")]))
    if name is not None:
        settings = " ".join(f"--set {each}" for each in settings_of(name))
        lines = {
            "fit": f"train train.csv --model {name} {settings} --out model",
            "evaluate": "evaluate model test.csv",
            "one user": f"recommend model --user 1 -k {K}",
            "a history": f"recommend model --history 1 --history 2 -k {K}",
            "all users": f"recommend model --all -k {K} --out lists.parquet",
            "similar items": "similar model 1",
            "explain": "explain model --user 1 --item 1",
            "update": "update model test.csv --out updated",
        }
        if issubclass(MODELS[name], LearnedModel):
            lines |= {"export": "export model --out vectors", "index": "index model --out indexed"}
    for work, line in lines.items():
        command = [sys.executable, peak_memory.__file__, *line.split()]
        started = time.perf_counter()
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        if done.returncode:
            raise SystemExit(f"{line}\n{done.stderr}")
        yield work, time.perf_counter() - started, float(done.stdout.split()[-1])


def over_http(folder: Path, name: str | None) -> Iterator[Timing]:
    """One client on one connection, so each time includes the client's own."""
    if name is None:
        return
    batch = json.dumps({"users": list(range(100)), "k": K})
    routes = {
        "one user": (f"/recommend?user=1&k={K}", None),
        "a history": ("/recommend", json.dumps({"history": [1, 2], "k": K})),
        "rank": ("/recommend", json.dumps({"user": 1, "candidates": [1, 2, 3, 4, 5]})),
        "100 users": ("/recommend/batch", batch),
        "similar items": ("/similar?item=1", None),
        "similar users": ("/similar/users?user=1", None),
        "explain": ("/explain?user=1&item=1", None),
        "/items": ("/items?q=12", None),
        "/history": ("/history?user=1", None),
    } | {path: (path, None) for path in ("/users", "/model", "/healthz", "/metrics", "/")}
    command = [sys.executable, "-m", "graphcf", "serve", "model", "--port", "0"]
    started = time.perf_counter()
    with subprocess.Popen(command, cwd=folder, stderr=subprocess.PIPE, text=True) as server:
        try:
            addresses = (re.search(r"http://[^:]+:(\d+)", line) for line in server.stderr)
            connection = HTTPConnection("127.0.0.1", int(next(filter(None, addresses))[1]))

            def ask(path: str, body: str | None) -> None:
                headers = {"Content-Type": "application/json"}
                connection.request("POST" if body else "GET", path, body, headers)
                answer = connection.getresponse()
                if (text := answer.read()) and answer.status != 200:
                    raise SystemExit(f"{path} answered {answer.status}: {text!r}")

            ask("/healthz", None)
            yield "start", time.perf_counter() - started, peak_gigabytes(server.pid)
            for work, route in routes.items():
                seconds = called(work, lambda route=route: ask(*route))[1]
                yield work, seconds, peak_gigabytes(server.pid)
        finally:
            server.terminate()


def awkward_shapes(folder: Path) -> Iterator[Row]:
    """The medium log, changed in one way at a time."""
    write_logs(folder, *SIZES["medium"])
    columns = {"user": np.ones(HEAVY, int), "item": np.arange(HEAVY)}
    write_rows([columns | {"timestamp": np.full(HEAVY, 1_700_000_000)}], folder / "heavy.csv")
    plain = graphcf.read(folder / "train.csv")
    heavy = graphcf.read([folder / "train.csv", folder / "heavy.csv"], keep_crawlers=True)
    shapes = {
        "as it is": (plain, 64, K, None),
        **{f"dim {dim}": (plain, dim, K, None) for dim in (8, 50, 256)},
        "k = 1,000": (plain, 64, 1000, None),
        "one thread": (plain, 64, K, 1),
        f"a user with {HEAVY:,} items": (heavy, 64, K, None),
    }
    for name in "ngcf", "lightgcn", "ultragcn":
        for shape, (data, dim, k, threads) in shapes.items():
            model = short(name, *settings_of(name), f"dim={dim}")
            for work, seconds, peak in _fit_and_list(model, data, k, threads):
                key = {"size": shape, "model": name, "interface": "Shapes", "work": work}
                yield key | {"seconds": f"{seconds:.3g}", "gigabytes": peak}


def _fit_and_list(model, data, k: int, threads: int | None) -> Iterator[Timing]:
    fitted = []
    yield called("fit", lambda: fitted.append(model.fit(data, threads=threads)))
    yield called("one user", lambda: fitted[-1].recommend("1", k))
    yield called("all users", lambda: fitted[-1].recommend_all(k, threads=threads))


INTERFACES = {"Python": in_python, "Command": on_the_command_line, "HTTP": over_http}


def timings(folder: Path, size: str, names: list[str | None]) -> Iterator[Row]:
    write_logs(folder, *SIZES[size])
    for name in names:
        for interface, run in INTERFACES.items():
            for work, seconds, peak in run(folder, name):
                key = {"size": size, "model": name or "", "interface": interface, "work": work}
                yield key | {"seconds": f"{seconds:.3g}", "gigabytes": peak}


def main() -> None:
    arguments = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    arguments.add_argument("--sizes", nargs="+", choices=[*SIZES, "shapes"])
    arguments.add_argument("--models", nargs="+", choices=MODELS, default=[None, *MODELS])
    arguments.add_argument("--results", type=Path, default=RESULTS, help="where tables go")
    args = arguments.parse_args()
    path = args.results / "everything.csv"
    rows = {tuple(row.values())[:4]: row for row in read_table(path)}
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_logs(folder, *SIZES["tiny"])
        for name in args.models:
            list(in_python(folder, name))  # so that no time includes loading a kernel
        for size in args.sizes or [*SIZES, "shapes"]:
            found = (
                awkward_shapes(folder) if size == "shapes" else timings(folder, size, args.models)
            )
            for row in found:
                print(*row.values(), flush=True)
                rows[tuple(row.values())[:4]] = row
                write_table(path, rows.values())
    report.update(args.results)


if __name__ == "__main__":
    main()
