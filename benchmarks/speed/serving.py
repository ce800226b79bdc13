"""Measure the fold-in, the update and the time of one request.

python -m benchmarks.speed.serving SPLITS LOGS [--only fold_in/lightgcn]
"""

import statistics
import time
from collections.abc import Callable, Iterator
from itertools import cycle
from pathlib import Path

import numpy as np
import scipy.sparse
from implicit.cpu.als import AlternatingLeastSquares

import graphcf
from benchmarks.common import RECALL, K, Row, parser, record, test_evaluator, training_set
from benchmarks.tables import report
from graphcf.evaluation.evaluator import Evaluator
from graphcf.evaluation.metrics import MetricTotals
from graphcf.models import MODELS

STALE, UPDATED = "2011-10-15", "2011-11-01"
CALLS, ROUNDS = 300, 5


def fold_in(splits: Path, name: str) -> Iterator[tuple[str, Row, Row]]:
    """A tenth of Gowalla's users, trained on and folded in. Then the time of their requests."""
    train, evaluator = training_set(splits, "gowalla"), test_evaluator(splits, "gowalla")
    left_out = np.random.default_rng(0).random(len(train.users)) < 0.1
    events = train.events()
    others = events.select(~left_out[events.users])
    model = MODELS[name](preset=None if name == "auto" else "gowalla")
    without = model.fit(graphcf.Interactions.from_events(train.users, train.items, others))
    whole = MODELS[name](**without.recipe["settings"]).fit(train)
    rows = evaluator.rows[left_out[evaluator.rows]]
    users, own = train.users.decode(rows), train.pairs.take(rows)
    baskets = map(train.items.decode, np.split(own.indices, own.indptr[1:-1]))
    histories = dict(zip(users, baskets, strict=True))

    def recall(lists: graphcf.Recommendations) -> float:
        top = train.items.encode(lists["item"]).reshape(-1, K)
        return round((evaluator.hits(rows, top).sum(1) / evaluator.n_relevant[rows]).mean(), 5)

    trained, folded = whole.recommend(users, K), without.recommend(k=K, history=histories)
    recalls = {f"trained {RECALL}": recall(trained), f"folded {RECALL}": recall(folded)}
    yield "fold_in", {"model": name}, recalls

    peer, some_users, some_histories = _implicit(train), cycle(users), cycle(histories.values())
    for request, call in {
        "user": lambda: whole.recommend(next(some_users), K),
        "history": lambda: whole.recommend(k=K, history=next(some_histories)),
    }.items():
        turns = [(_seconds(call), _seconds(peer)) for _ in range(ROUNDS)]
        ours, theirs = (statistics.median(each) for each in zip(*turns, strict=True))
        width = whole.scorer.vectors.item_vectors.shape[1]
        times = {"width": width, "seconds": f"{ours:.3g}", "peer seconds": f"{theirs:.3g}"}
        yield "requests", {"model": name, "request": request}, times


def update(logs: Path, name: str) -> Iterator[tuple[str, Row, Row]]:
    """On Online Retail. Every model is scored on the same customers and the same new pairs."""
    train, test = graphcf.read(logs / "online-retail").split(at=UPDATED)
    early, late = train.split(at=STALE)
    stale = MODELS[name]().fit(early)
    graphcf.update(stale, late)  # loads kernels
    jobs = {
        "update": lambda: graphcf.update(stale, late),
        "retrain": lambda: MODELS[name]().fit(train),
        "recipe": lambda: MODELS[name](**stale.recipe["settings"]).fit(train),
    }
    row: Row = {"stale ndcg@10": _ndcg(stale, train, test)}
    for label, job in jobs.items():
        started = time.perf_counter()
        model = job()
        row[f"{label} seconds"] = round(time.perf_counter() - started, 2)
        row[f"{label} ndcg@10"] = _ndcg(model, train, test)
    yield "update", {"model": name}, row


def _ndcg(model: graphcf.Recommender, train, test) -> float:
    """What the model does not know that a customer has is skipped in its list."""
    evaluator = Evaluator(train, test)
    totals = MetricTotals([10], len(train.items))
    own = train.pairs.take(evaluator.rows)
    top = [
        train.items.encode(model.recommend(user, 10, deny=train.items.decode(seen))["item"])
        for user, seen in zip(
            train.users.decode(evaluator.rows), np.split(own.indices, own.indptr[1:-1]), strict=True
        )
    ]
    top, rows = np.array(top), evaluator.rows
    totals.add(top, evaluator.hits(rows, top), evaluator.n_relevant[rows])
    return round(totals.means()["ndcg@10"], 5)


def _implicit(train: graphcf.Interactions) -> Callable[[], object]:
    """Its `recommend` from 64 factors, with ids translated through dictionaries."""
    pairs, generator = train.pairs, np.random.default_rng(0)
    matrix = scipy.sparse.csr_matrix((np.ones(len(pairs), "f4"), pairs.indices, pairs.indptr))
    model = AlternatingLeastSquares(64)
    model.user_factors, model.item_factors = (
        generator.standard_normal((size, 64), np.float32) for size in matrix.shape
    )
    user_ids, item_ids = (ids.decode(np.arange(len(ids))) for ids in (train.users, train.items))
    index, asking = {user: at for at, user in enumerate(user_ids)}, cycle(user_ids[::10])

    def recommend() -> object:
        row = index[next(asking)]
        items, scores = model.recommend(row, matrix[row], K)
        return [item_ids[item] for item in items], scores

    return recommend


def _seconds(call: Callable[[], object]) -> float:
    started = time.perf_counter()
    for _ in range(CALLS):
        call()
    return (time.perf_counter() - started) / CALLS


def main() -> None:
    arguments = parser(__doc__, threads=False)
    arguments.add_argument("logs", type=Path, help="a folder with online-retail in it")
    arguments.add_argument("--only", action="append", help="the start of STUDY/MODEL")
    args = arguments.parse_args()
    studies = [(fold_in, args.splits, name) for name in ("lightgcn", "ultragcn", "ngcf", "auto")]
    studies += [(update, args.logs, name) for name in ("auto", "lightgcn")]
    for study, folder, name in studies:
        if f"{study.__name__}/{name}".startswith(tuple(args.only or [""])):
            for table, key, row in study(folder, name):
                record(args.results / f"{table}.csv", key, row)
    report.update(args.results)


if __name__ == "__main__":
    main()
