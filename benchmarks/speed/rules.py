"""What rules add to the time of a request, in process.

    python -m benchmarks.speed.rules TASKS FOLDER [--only auto]

The models stay in FOLDER. Items get a brand, from 500 with Zipf's shares, and one of 12 colours,
both at random, and one of 30 shelves that follows taste, so that a cap on it bites.
"""

import time
from collections.abc import Callable
from dataclasses import replace
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

import graphcf
from benchmarks.common import Row, parser, record
from benchmarks.scale.planted import write_graph
from graphcf.data.catalog import Catalog

TURNS, CALLS, BATCH, BLOCKED, NEW_ITEMS = 21, 24, 512, 50, 1000
VECTORS = {"dim": 64, "layers": 2, "batch_size": 45_000, "epochs": 6, "lr": 0.07, "stop_at": 1}
CAP, BOOST = {"max_per": {"brand": 2}}, {"boost": {"brand=3": 0.5}}
RULES: dict[str, dict[str, Any]] = {
    "block": {},
    "cap": CAP,
    "tight cap": {"max_per": {"shelf": 1}},
    "boost": BOOST,
    "all": {"filters": "colour!=0", **CAP, **BOOST},
}


def trained(name: str, tasks: Path, folder: Path) -> graphcf.Recommender:
    name, _, more = name.partition("+")
    if not (path := folder / f"{name}.graphcf").exists():
        if name == "indexed":
            log = graphcf.read(write_graph(folder, 3_000_000, items=260_000)[0])
            graphcf.LightGCN(**VECTORS).fit(log, threads=1).with_index(threads=1).save(path)
        else:
            log = graphcf.read(tasks / "beauty" / "train.csv.gz", in_order=True)
            model = graphcf.Auto() if name == "auto" else graphcf.LightGCN(**VECTORS)
            model.fit(log, threads=1).save(path)
    model, draws = graphcf.load(path), np.random.default_rng(0)
    size, shares = len(model.data.items) + NEW_ITEMS * bool(more), 1 / np.arange(1, 501)
    assert model.scorer.vectors is not None
    vectors = model.scorer.vectors.item_vectors
    centres = vectors[draws.choice(len(vectors), 30)]
    attributes = {
        "brand": draws.choice(500, size, p=shares / shares.sum()),
        "colour": draws.integers(12, size=size),
        "shelf": np.resize(
            (vectors @ (centres.T / np.linalg.norm(centres, axis=1))).argmax(1), size
        ),
    }
    cells = {name: column.astype(str).tolist() for name, column in attributes.items()}
    if more:
        ids = model.data.items.decode(np.arange(len(vectors))) + [f"n{n}" for n in range(NEW_ITEMS)]
        return graphcf.update(model, catalog=pl.DataFrame({"item": ids} | cells), threads=1)
    return model.with_data(replace(model.data, catalog=Catalog.from_columns([""] * size, cells)))


def seconds(call: Callable[[], Any], calls: int) -> float:
    started = time.process_time()
    for _ in range(calls):
        call()
    return (time.process_time() - started) / calls


def measure(plain: graphcf.Recommender, kind: str) -> Row:
    """The median turn's processor time, without rules and as a multiple of that."""
    draws, data = np.random.default_rng(1), plain.data
    users = data.users.decode(draws.choice(len(data.users), BATCH))
    items = data.items.decode(draws.choice(data.pairs.indices, BATCH))
    blocked = graphcf.update(plain, block=plain.recommend("", BLOCKED)["item"])

    def asking(model: graphcf.Recommender, rules: dict[str, Any]) -> Callable[[], Any]:
        user, item = cycle(users), cycle(items)
        return {
            "user": lambda: model.recommend(next(user), **rules),
            "history": lambda: model.recommend(history=[next(item), next(item)], **rules),
            "similar": lambda: model.similar_items(next(item), **rules),
            "batch": lambda: model.recommend(users, threads=1, **rules),
        }[kind]

    calls = {"none": asking(plain, {})} | {
        name: asking(blocked if name in ("block", "all") else plain, rules)
        for name, rules in RULES.items()
    }
    count, turns = (1, 5) if kind == "batch" else (CALLS, TURNS)
    times = np.array([[seconds(each, count) for each in calls.values()] for _ in range(turns + 2)])[
        2:
    ]
    ratios = dict(
        zip(RULES, np.median(times[:, 1:] / times[:, :1], 0).round(2).tolist(), strict=True)
    )
    return {"ms": round(1000 * np.median(times[:, 0]), 3), **ratios}


def main() -> None:
    arguments = parser(__doc__, "tasks", threads=False)
    arguments.add_argument("folder", type=Path)
    arguments.add_argument("--only", choices=(names := ["auto", "auto+new", "lightgcn", "indexed"]))
    args = arguments.parse_args()
    args.folder.mkdir(exist_ok=True)
    for name in [args.only] if args.only else names:
        model = trained(name, args.tasks, args.folder)
        for kind in "user", "history", "similar", "batch":
            key = {"model": name, "request": kind}
            record(
                args.results / "rules.csv",
                key,
                {"items": len(model.data.items)} | measure(model, kind),
            )


if __name__ == "__main__":
    main()
