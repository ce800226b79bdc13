"""Score the default model on published tasks, and time its fit and single requests.

    python -m benchmarks.accuracy.tasks SPLITS TASKS LOGS [--only beauty]

TASKS has the folders beauty, toys, taobao and tafeng, as docs/results.md describes.
"""

import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from itertools import cycle
from pathlib import Path

import numpy as np
import polars as pl
from implicit.cpu.als import AlternatingLeastSquares
from scipy import sparse

import graphcf
from benchmarks.accuracy import requests
from benchmarks.accuracy.best_lists import RETAIL_CUT
from benchmarks.accuracy.cuts import events
from benchmarks.common import Row, parser, record, training_set
from benchmarks.peers.runner import peers_on
from benchmarks.speed.beside_implicit import best_times
from benchmarks.tables import report

K = 10
Scoring = Callable[[graphcf.Recommender], Row]


def evaluated(test: graphcf.Interactions, model: graphcf.Recommender) -> Row:
    metrics = graphcf.evaluate(model, test, K)
    return {name: round(metrics[f"{name}@{K}"], 4) for name in ("recall", "ndcg")}


def as_in_the_papers(folder: Path, model: graphcf.Recommender) -> Row:
    """The item of `valid` is told with the request, and never learned from."""
    valid, test = (
        dict(pl.read_csv(folder / f"{part}.csv.gz", infer_schema=False).rows())
        for part in ("valid", "test")
    )
    lists = model.recommend(k=K, history={user: [item] for user, item in valid.items()})
    ranks = np.array([row.rank for row in lists if test[str(row.user)] == str(row.item)])
    gain = (1 / np.log2(ranks + 1)).sum()
    return {"recall": round(len(ranks) / len(test), 4), "ndcg": round(gain / len(test), 4)}


def runs(tasks: Path, logs: Path) -> Iterator[tuple[str, Callable, bool, Scoring]]:
    """Each run's name, reading, `repeats` and scoring."""

    def read(name: str, *parts: str, **options: object) -> graphcf.Interactions:
        return graphcf.read([tasks / name / f"{part}.csv.gz" for part in parts], **options)

    for name in "beauty", "toys":
        catalog, ordered = tasks / name / "items.csv.gz", partial(read, name, in_order=True)
        whole = partial(ordered, "train", "valid", catalog=catalog)
        yield name, whole, False, partial(evaluated, read(name, "test"))
        papers = partial(as_in_the_papers, tasks / name)
        yield f"{name}, as in the papers", partial(ordered, "train"), False, papers
    train, test = partial(read, "taobao", "train"), read("taobao", "test")
    yield "taobao", train, False, partial(evaluated, test)
    train, test = partial(read, "tafeng", "train", in_order=True), read("tafeng", "test")
    yield "tafeng", train, True, partial(evaluated, test)
    before, after = graphcf.read(logs / "online-retail").split(at=RETAIL_CUT)
    yield "online-retail, new items", lambda: before, False, partial(evaluated, after)
    yield "online-retail, repeats", lambda: before, True, partial(evaluated, after)


def carts(model: graphcf.Recommender, logs: Path) -> Iterator[tuple[str, Row]]:
    """Of the two weeks after the cut."""
    log, cut = events(logs, "online-retail"), np.datetime64(RETAIL_CUT, "s").astype(int)
    after = pl.col("time").is_between(cut, cut + 14 * requests.DAY)
    return requests.score(model, log.filter(pl.col("time") < cut), log.filter(after), "cart")


def request_times(model: graphcf.Recommender) -> Row:
    """As multiples of implicit's `recommend` with 64 factors, on as many users and items."""
    pairs, theirs = model.data.pairs, AlternatingLeastSquares(64)
    matrix = sparse.csr_matrix((np.ones(len(pairs), "f4"), pairs.indices, pairs.indptr))
    draws = np.random.default_rng(0)
    theirs.user_factors, theirs.item_factors = (draws.random((n, 64), "f4") for n in pairs.shape)
    rows = draws.integers(pairs.n_users, size=200)
    users, some = cycle(model.data.users.decode(rows)), cycle(rows.tolist())
    items = cycle([model.data.items.decode(draws.choice(pairs.indices, 3)) for _ in rows])
    calls = {
        "user": lambda: model.recommend(next(users)),
        "history": lambda: model.recommend(history=next(items)),
        "cart": lambda: model.recommend(next(users), cart=next(items)),
        "similar": lambda: model.similar_items(next(items)[0]),
    }
    times = {}
    for name, call in calls.items():
        for _ in range(40):  # loads the kernels
            call()
        ours, peer = best_times(call, lambda: theirs.recommend(row := next(some), matrix[row]), 1)
        times |= {name: round(ours / peer, 1), f"{name} seconds": f"{ours:.3g}"}
    return times


def main() -> None:
    arguments = parser(__doc__, "splits", "tasks", "logs", peers=True)
    arguments.add_argument("--only", action="append", help="the start of a run's name")
    args = arguments.parse_args()
    warnings.filterwarnings("ignore", "OpenBLAS is configured")
    graphcf.Auto(budget=9).fit(training_set(args.splits, "amazon-electronics"))  # loads kernels
    with peers_on(args.splits, args.environments) as peers:
        for name, read, repeats, scored in runs(args.tasks, args.logs):
            if not name.startswith(tuple(args.only or [""])):
                continue
            train, started = read(), time.perf_counter()
            model = graphcf.Auto(repeats=repeats).fit(train, threads=args.threads)
            seconds = time.perf_counter() - started
            cost = {"seconds": round(seconds), "yardsticks": round(seconds / peers.yardstick(), 1)}
            row = scored(model) | cost | request_times(model)
            record(args.results / "tasks.csv", {"task": name}, row)
            for kind, row in carts(model, args.logs) if name == "online-retail, repeats" else ():
                record(args.results / "carts.csv", {"kind": kind}, row)
    report.update(args.results)


if __name__ == "__main__":
    main()
