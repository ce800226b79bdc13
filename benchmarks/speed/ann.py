"""Set an approximate index beside exact ranking, for LightGCN on a million items.

    python -m benchmarks.speed.ann FOLDER

The planted graph and the model stay in FOLDER. Making them takes 90 core-seconds and 3.6 GB.
"""

import argparse
import time
from collections.abc import Callable
from dataclasses import replace
from itertools import count, cycle
from pathlib import Path
from typing import Any

import numpy as np

import graphcf
from benchmarks.common import RESULTS, K, Row, record
from benchmarks.scale.planted import write_graph
from benchmarks.tables import report
from graphcf.data.catalog import Catalog
from graphcf.recommend.index_building import trial_users
from graphcf.scoring.one_user import CALLS_BEFORE_SKETCH

EDGES, ITEMS = 12_000_000, 1_030_000
RECIPE = {"layers": 2, "batch_size": 45_000, "epochs": 6, "lr": 0.07, "stop_at": 1}
BATCH, TURNS, EXACT_CALLS, INDEXED_CALLS = 1024, 3, 50, 512

Options = Callable[[], dict[str, Any]]


def trained(folder: Path) -> graphcf.Recommender:
    """With a catalogue: a shelf from 0 to 999 at random, and a taste that follows the vectors."""
    if not (path := folder / "lightgcn.graphcf").exists():
        train, _ = write_graph(folder, EDGES, items=ITEMS)
        graphcf.LightGCN(**RECIPE).fit(graphcf.read(train), progress=True, threads=1).save(path)
    model = graphcf.load(path)
    size = len(model.data.items)
    shelves = np.random.default_rng(1).integers(1000, size=size)
    tastes = model.scorer.item_vectors[:, 0].argsort().argsort() * 10 // size
    attributes = {"shelf": shelves.astype(str).tolist(), "taste": tastes.astype(str).tolist()}
    data = replace(model.data, catalog=Catalog.from_columns([""] * size, attributes))
    return graphcf.Recommender.from_training(data, model.scorer, {}, model.recipe)


def filters(model: graphcf.Recommender) -> dict[str, Options]:
    by_degree = np.argsort(-model.data.pairs.item_degrees(), kind="stable")
    popular, fresh = model.data.items.decode(by_degree[:1000]), count()
    return {
        "none": dict,
        "deny the 1,000 most popular": lambda: {"deny": popular},
        "the same, in a list that is never repeated": lambda: {"deny": [*popular, -next(fresh)]},
        "deny half, by attribute": lambda: {"filters": "shelf>=500"},
        "10%, at random": lambda: {"filters": "shelf<100"},
        "10%, by taste": lambda: {"filters": "taste>=9"},
        "0.1%": lambda: {"filters": "shelf<1"},
    }


def compared(
    model: graphcf.Recommender, users: list[Any], options: Options, threads: int | None
) -> Row:
    """Core-seconds for each user, which other work on the machine disturbs least."""
    clock = time.process_time
    asking, times, lists = cycle(users), {}, {}
    for _ in range(TURNS):
        for way, calls in ("exact", EXACT_CALLS), ("indexed", INDEXED_CALLS):
            exact, started = way == "exact", clock()
            lists[way] = model.recommend(users, K, exact=exact, threads=threads, **options())
            between = clock()
            for _ in range(calls):
                model.recommend(next(asking), K, exact=exact, **options())
            taken = (clock() - between) / calls, (between - started) / len(users)
            for name, seconds in zip((f"{way} one", f"{way} batch"), taken, strict=True):
                times[name] = min(seconds, times.get(name, seconds))
    exact, indexed = (set(zip(each["user"], each["item"], strict=True)) for each in lists.values())
    overlap = {"overlap": round(len(exact & indexed) / len(exact), 4)}
    return overlap | {f"{name} seconds": f"{seconds:.3g}" for name, seconds in times.items()}


def main() -> None:
    arguments = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    arguments.add_argument("folder", type=Path)
    arguments.add_argument("--threads", type=int)
    arguments.add_argument("--results", type=Path, default=RESULTS, help="where tables go")
    args = arguments.parse_args()
    model = trained(args.folder)
    started, used = time.perf_counter(), time.process_time()
    model = model.with_index(threads=args.threads)
    taken = {"seconds": time.perf_counter() - started, "core seconds": time.process_time() - used}
    facts = {name: round(n, 4) for name, n in (taken | model.index.calibration._asdict()).items()}
    record(args.results / "ann_build.csv", {"items": len(model.data.items)}, facts)

    others = np.setdiff1d(np.arange(len(model.data.users)), trial_users(len(model.data.users)))
    users = model.data.users.decode(np.random.default_rng(1).choice(others, BATCH, replace=False))
    for user in users[:CALLS_BEFORE_SKETCH]:
        model.recommend(user, exact=True)
    for name, options in filters(model).items():
        row = compared(model, users, options, args.threads)
        record(args.results / "ann.csv", {"filter": name}, row)
    report.update(args.results)


if __name__ == "__main__":
    main()
