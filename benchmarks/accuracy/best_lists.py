"""Score `auto` beside tuned ALS and the baselines, and the filters with and without pruning.

    python -m benchmarks.accuracy.best_lists SPLITS LOGS [--only auto/gowalla]

Every model chooses its settings on validation data cut from its training set.
"""

import time
import warnings
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import graphcf
from benchmarks.common import K, Row, accuracy, parser, record, test_evaluator, training_set
from benchmarks.peers.runner import Peers, peers_on
from benchmarks.tables import report
from graphcf.backends import open_backend
from graphcf.models import MODELS
from graphcf.selection.als import ALS

SPLITS = "gowalla", "yelp2018", "ml-1m", "amazon-cds", "amazon-electronics"
LOGS = {
    "lastfm-2k": "user_artists.dat",
    "ml-latest-small": "ratings.csv",
    "movietweetings-100k": "ratings.dat",
    "online-retail": "",
}
RETAIL_CUT = "2011-11-01"
WITH_SVD = "chebycf", "gf-cf"
KINDS = MODELS | {"als": ALS}


def runs() -> Iterator[tuple[str, str, dict]]:
    for dataset in "gowalla", "yelp2018":
        yield "auto", dataset, {"budget": 300}
    for dataset in [name for name in (*SPLITS, *LOGS) if name != "yelp2018"]:
        for model in "auto", "als", "popular":
            yield model, dataset, {}
    yield "recent", "online-retail", {}
    for model in "auto", "als", "buy-again":
        yield model, "online-retail", {"repeats": True}


@cache
def halves(splits: Path, logs: Path, dataset: str) -> tuple[graphcf.Interactions, ...]:
    if dataset in SPLITS:
        return training_set(splits, dataset), graphcf.read(splits / dataset / "test.txt")
    log = graphcf.read(logs / dataset / LOGS[dataset])
    return log.split(at=RETAIL_CUT if dataset == "online-retail" else None)


def fit_and_score(model, train, test, threads: int | None) -> Row:
    started = time.perf_counter()
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        fitted = model.fit(train, threads=threads)
    seconds = time.perf_counter() - started
    metrics = graphcf.evaluate(fitted, test, [10, K], threads=threads)
    parts = fitted.recipe["settings"].get("parts", [])
    return accuracy(metrics) | {
        "ndcg@10": round(metrics["ndcg@10"], 5),
        "users": metrics.counts.scored_users,
        "seconds": round(seconds, 1),
        "cut_short": any("clock" in str(each.message) for each in said),
        "parts": " + ".join(f"{part['weight']:.2f} {part['model']}" for part in parts)
        + " + ranker" * bool(fitted.pipeline.ranker),
    }


def filter_on_gowalla(splits: Path, peers: Peers, preset: str | None, threads: int | None) -> Row:
    """The time is for `fit` and every user's top 20."""
    train, evaluator = training_set(splits, "gowalla"), test_evaluator(splits, "gowalla")
    backend, turns, before = open_backend(threads=threads), [], peers.yardstick()
    for _ in range(1 if preset in WITH_SVD else 3):
        started = time.perf_counter()
        fitted = graphcf.Filter(preset).fit(train, threads=threads)
        fitted.recommend_all(K, threads=threads)
        seconds, after = time.perf_counter() - started, peers.yardstick()
        turns.append((seconds / ((before + after) / 2), seconds))
        before = after
    yardsticks, seconds = sorted(turns)[len(turns) // 2]
    spread = f"{min(turns)[0]:.1f} to {max(turns)[0]:.1f}" if len(turns) > 1 else ""
    row = {"seconds": round(seconds, 1), "yardsticks": round(yardsticks, 1), "range": spread}
    exact = graphcf.Filter(**fitted.recipe["settings"]).exact_scorer(train, backend)
    unpruned = accuracy(evaluator.measure(exact, backend, K))
    pruned = accuracy(evaluator.measure(fitted.scorer, backend, K))
    return row | pruned | {f"exact {name}": value for name, value in unpruned.items()}


def main() -> None:
    arguments = parser(__doc__, "splits", "logs", peers=True)
    arguments.add_argument("--only", action="append", help="the start of MODEL/DATASET/SETTINGS")
    args = arguments.parse_args()
    wanted = tuple(args.only or [""])
    graphcf.Auto(budget=9).fit(training_set(args.splits, "amazon-electronics"))  # loads kernels
    with peers_on(args.splits, args.environments) as peers:
        for model, dataset, settings in runs():
            label = " ".join(f"{name}={value}" for name, value in settings.items()) or "defaults"
            if f"{model}/{dataset}/{label}".startswith(wanted):
                data = halves(args.splits, args.logs, dataset)
                row = fit_and_score(KINDS[model](**settings), *data, args.threads)
                if model == "auto":
                    row["yardstick"] = round(peers.yardstick(), 2)
                key = {"model": model, "dataset": dataset, "settings": label}
                record(args.results / "best_lists.csv", key, row)
        for preset in None, "chebycf-polynomial", *WITH_SVD:
            if f"filter/gowalla/{preset or 'defaults'}/".startswith(wanted):
                row = filter_on_gowalla(args.splits, peers, preset, args.threads)
                record(args.results / "filters.csv", {"preset": preset or "defaults"}, row)
    report.update(args.results)


if __name__ == "__main__":
    main()
