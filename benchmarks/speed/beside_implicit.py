"""Time lists, similar items and loading beside implicit, from the same random vectors.

    python -m benchmarks.speed.beside_implicit [--only medium]

Ours takes and gives ids. implicit gets indices, and its time includes cutting the users' rows from
the matrix, as its manual does. It has its best of BLAS on one thread and on all. Each side has its
best of several interleaved turns.
"""

import argparse
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from itertools import cycle
from pathlib import Path
from typing import NamedTuple

import numpy as np
import scipy.sparse
from implicit.cpu.als import AlternatingLeastSquares
from threadpoolctl import ThreadpoolController

import graphcf
from benchmarks.common import RESULTS, K, record
from benchmarks.tables import report
from graphcf.data.events import Events
from graphcf.data.ids import IdMap
from graphcf.scoring import Vectors
from graphcf.scoring.one_user import CALLS_BEFORE_SKETCH

TURNS, TURN_SECONDS, BATCH_SCORES, ITEMS_A_USER = 5, 0.02, 1 << 26, 25

Call = Callable[[], object]


class Case(NamedTuple):
    users: int
    items: int
    width: int = 64
    k: int = K
    threads: int | None = None
    text_ids: bool = False
    first_users_items: int = 0
    """If given, requests for one user are for that one."""


MEDIUM = Case(30_000, 40_000)
CASES = {
    "tiny": Case(200, 300),
    "tiny, text ids": Case(200, 300, text_ids=True),
    "medium": MEDIUM,
    "medium, text ids": MEDIUM._replace(text_ids=True),
    **{f"medium, width {width}": MEDIUM._replace(width=width) for width in (8, 50, 256)},
    "medium, k = 1,000": MEDIUM._replace(k=1000),
    "medium, one thread": MEDIUM._replace(threads=1),
    "a user with 50,000 items": Case(30_000, 100_000, first_users_items=50_000),
    "large": Case(300_000, 500_000),
}


def our_model(case: Case) -> graphcf.Recommender:
    """As after LightGCN, the file holds the parameters as well as the vectors."""
    rng = np.random.default_rng(0)
    count, heavy = case.users * ITEMS_A_USER, case.first_users_items
    users = np.append(np.arange(count) % case.users, np.zeros(heavy, int))
    items = np.append(rng.permutation(count) % case.items, rng.permutation(case.items)[:heavy])
    ids = (
        IdMap.factorize([f"id-{n}" for n in range(size)] if case.text_ids else 7 * np.arange(size))
        for size in case[:2]
    )
    events = Events(users.astype(np.int32), items.astype(np.int32))
    data = graphcf.Interactions.from_events(*(each for each, _ in ids), events)
    vectors = [rng.standard_normal((size, case.width), np.float32) for size in case[:2]]
    parameters = {"users": -vectors[0], "items": -vectors[1]}
    return graphcf.Recommender.from_training(data, Vectors(*vectors), parameters, {})


def contests(case: Case, folder: Path) -> Iterator[tuple[str, Call, Call]]:
    ours, theirs = our_model(case), AlternatingLeastSquares(case.width)
    theirs.user_factors, theirs.item_factors = ours.scorer.user_vectors, ours.scorer.item_vectors
    ours.save(our_file := folder / "ours.graphcf")
    theirs.save(their_file := str(folder / "theirs.npz"))
    ours, theirs = graphcf.load(our_file), AlternatingLeastSquares.load(their_file)
    theirs.num_threads = case.threads or 0
    data, k, threads = ours.data, case.k, case.threads
    pairs = data.pairs
    matrix = scipy.sparse.csr_matrix((np.ones(len(pairs), "f4"), pairs.indices, pairs.indptr))

    rows = np.arange(1 if case.first_users_items else 200)
    some, users, items = (
        cycle(each) for each in (rows.tolist(), data.users.decode(rows), data.items.decode(rows))
    )
    for _ in range(CALLS_BEFORE_SKETCH):
        ours.recommend(next(users))
        ours.similar_items(next(items))
    yield (
        "recommend",
        lambda: ours.recommend(next(users), k, threads=threads),
        lambda: theirs.recommend(row := next(some), matrix[row], k),
    )
    batch = np.arange(min(case.users, BATCH_SCORES // case.items))
    many = data.users.decode(batch)
    yield (
        "batch",
        lambda: ours.recommend(many, k, threads=threads),
        lambda: theirs.recommend(batch, matrix[batch], k),
    )
    yield (
        "similar",
        lambda: ours.similar_items(next(items), k),
        lambda: theirs.similar_items(next(some), k),
    )
    yield "load", lambda: graphcf.load(our_file), lambda: AlternatingLeastSquares.load(their_file)


def seconds(call: Call) -> float:
    started, calls = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - started) < TURN_SECONDS:
        call()
        calls += 1
    return elapsed / calls


def best_times(ours: Call, theirs: Call, threads: int | None) -> tuple[float, float]:
    blas, our_times, their_times = ThreadpoolController(), [], []
    for _ in range(TURNS):
        our_times.append(seconds(ours))
        with blas.limit(limits=1, user_api="blas"):
            their_times.append(seconds(theirs))
    # Last, because BLAS's threads spin on after a call, and would slow whatever came next.
    their_times += [seconds(theirs) for _ in range(0 if threads == 1 else TURNS)]
    return min(our_times), min(their_times)


def main() -> None:
    arguments = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    arguments.add_argument("--only", action="append", choices=CASES, metavar="CASE")
    arguments.add_argument("--results", type=Path, default=RESULTS, help="where tables go")
    args = arguments.parse_args()
    warnings.filterwarnings("ignore", "OpenBLAS is configured")
    for name in args.only or CASES:
        with tempfile.TemporaryDirectory() as folder:
            for call, *sides in contests(CASES[name], Path(folder)):
                ours, theirs = best_times(*sides, CASES[name].threads)
                times = {"seconds": f"{ours:.3g}", "peer seconds": f"{theirs:.3g}"}
                record(args.results / "beside_implicit.csv", {"case": name, "call": call}, times)
    report.update(args.results)


if __name__ == "__main__":
    main()
