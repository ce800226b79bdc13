"""Score the default model on each kind of request, beside plain baselines written here.

    python -m benchmarks.accuracy.requests SPLITS LOGS [--cuts 6] [--only online-retail]

Cases and baselines share no code with the package's own validation.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy import sparse

import graphcf
from benchmarks.accuracy.best_lists import LOGS
from benchmarks.accuracy.cuts import DAY, cuts, events, table_of
from benchmarks.common import parser, record
from benchmarks.tables import report

DATASETS = *LOGS, "gowalla"
K, MOST_CASES = 10, 2000
DISCOUNTS = 1 / np.log2(np.arange(2, K + 2))


class Case(NamedTuple):
    user: str
    given: list[str]
    """What the baselines score from. Lists must not hold it."""
    truth: set[str]


Baseline = Callable[[list[str]], np.ndarray]


class Baselines:
    """Each gives every item's score, for the items of a request."""

    def __init__(self, train: pl.DataFrame) -> None:
        self._train = train.with_columns(column=pl.col("item").rank("dense") - 1)
        self.items = train["item"].unique().sort().to_numpy()
        self.places = {item: place for place, item in enumerate(self.items)}

    def _matrix(self, group: list[str], days: float | None = None) -> sparse.csc_array:
        log = self._train
        if days:
            log = log.filter(pl.col("time") > pl.col("time").max() - days * DAY)
        pairs = log.select(pl.struct(group).rank("dense").alias("row"), "column").unique()
        shape = pairs["row"].max() + 1, len(self.items)
        return sparse.csc_array((np.ones(len(pairs)), (pairs["row"], pairs["column"])), shape)

    def count(self, days: float | None = None) -> Baseline:
        users = self._matrix(["user"], days).sum(0)
        return lambda _: users.copy()

    def cosine(self, group: list[str], days: float | None = None, power: float = 0.5) -> Baseline:
        """With a power of 0 it is plain co-occurrence."""
        matrix = self._matrix(group, days)
        matrix = sparse.csc_array(matrix * np.maximum(matrix.sum(0), 1) ** -power)
        return lambda given: matrix[:, [self.places[item] for item in given]].sum(1) @ matrix

    def successors(self) -> Baseline:
        steps = self._train.select("column", after=pl.col("column").shift(-1).over("user"))
        steps, size = steps.drop_nulls(), len(self.items)
        table = sparse.csr_array((np.ones(len(steps)), tuple(steps)), (size, size))
        return lambda given: table[[self.places[given[-1]]]].toarray()[0]

    def lists(self, baseline: Baseline, cases: list[Case]) -> Iterator[np.ndarray]:
        for case in cases:
            scores = baseline(case.given)
            scores[[self.places[item] for item in case.given]] = -np.inf
            top = np.argpartition(-scores, K)[:K]
            yield self.items[top[np.argsort(-scores[top])]]


def sequences(log: pl.DataFrame, *group: str) -> list[tuple[str, list[str]]]:
    """Each group's user and distinct items in order. The groups are shuffled."""
    items = log.group_by(group, maintain_order=True).agg(pl.col("item").unique(maintain_order=True))
    return items.sample(fraction=1, shuffle=True, seed=0).select("user", "item").rows()


def kinds(
    model: graphcf.Recommender, plain: Baselines, train: pl.DataFrame, test: pl.DataFrame
) -> Iterator[tuple[str, list[Case], Callable[[Case], list[str]], dict[str, Baseline]]]:
    """Each kind's name, cases, way of asking, and baselines."""
    timed, had = "time" in train.columns, dict(sequences(train, "user"))
    test = test.filter(pl.col("item").is_in(plain.items))
    later, cosine = sequences(test, "user"), {"item cosine": plain.cosine(["user"])}
    counts = {f"a count of {days} days": plain.count(days) for days in (7, 14) if timed}

    def ask(user: str | None = None, **request: list[str]) -> list[str]:
        return model.recommend(user, K, **request)["item"]

    known = [Case(u, had[u], set(items) - set(had[u])) for u, items in later if u in had]
    yield "returning", known, lambda c: ask(c.user), counts | cosine | {"a count": plain.count()}
    if timed:
        new = [Case(user, [], set(items)) for user, items in later if user not in had]
        yield "newcomer", new, lambda c: ask(c.user), counts
    else:  # a history is then some of a held-out user's items, and the rest are the truth
        later = sequences(test.sample(fraction=1, shuffle=True, seed=0), "user")
        later = [(user, items) for user, items in later if user not in had]
    successors = {"successors": plain.successors()} if timed else {}
    for size in 1, 3, 5:
        ends = size + 1 if timed else None
        cases = [Case(user, items[:size], set(items[size:ends])) for user, items in later]
        yield f"history of {size}", cases, lambda c: ask(history=c.given), cosine | successors
    cases = [Case(user, items[:1], set(items[1:6])) for user, items in later]
    yield "similar", cases, lambda c: model.similar_items(c.given[0], K)["id"], cosine
    if timed:
        shuffled = test.sample(fraction=1, shuffle=True, seed=0)
        carts = [Case(u, i[:3], set(i[3:])) for u, i in sequences(shuffled, "user", "time")]
        together = {
            f"baskets of {days} days{', by cosine' * bool(power)}": plain.cosine(
                ["user", "time"], days, power
            )
            for days in (30, 90)
            for power in (0, 0.5)
        }
        yield "cart of 3", carts, lambda c: ask(cart=c.given), together
        if model.pipeline.repeats:
            carts = [cart for cart in carts if cart.user in had]
            yield "cart of 3, known user", carts, lambda c: ask(c.user, cart=c.given), together


def with_strangers(train: pl.DataFrame, test: pl.DataFrame, seed: int) -> list[pl.DataFrame]:
    """All events of some users move to the test."""
    users = train["user"].unique().sort()
    moves = pl.col("user").is_in(
        users.sample(min(len(users) // 6, MOST_CASES), seed=seed).to_list()
    )
    return [train.filter(~moves), pl.concat([test, train.filter(moves)])]


def ndcg(cases: list[Case], lists: Iterator) -> float:
    gains = [
        DISCOUNTS[: len(top)]
        @ [item in case.truth for item in top]
        / DISCOUNTS[: len(case.truth)].sum()
        for case, top in zip(cases, lists, strict=True)
    ]
    return round(float(np.mean(gains)), 5)


def score(
    model, train: pl.DataFrame, test: pl.DataFrame, only: str = ""
) -> Iterator[tuple[str, dict]]:
    plain = Baselines(train)
    for kind, cases, ask, baselines in kinds(model, plain, train, test):
        cases = [case for case in cases if case.truth][:MOST_CASES]
        if kind.startswith(only) and len(cases) >= 10:
            row = {"cases": len(cases), "auto": ndcg(cases, map(ask, cases))}
            yield kind, row | {n: ndcg(cases, plain.lists(b, cases)) for n, b in baselines.items()}


def main() -> None:
    arguments = parser(__doc__, "splits", "logs")
    arguments.add_argument("--cuts", type=int, default=6)
    arguments.add_argument("--only", action="append", choices=DATASETS)
    args = arguments.parse_args()
    for dataset in args.only or DATASETS:
        if dataset in LOGS:
            halves = cuts(events(args.logs, dataset), args.cuts)
        else:  # the published split
            halves = [[table_of(args.splits / dataset / f"{n}.txt") for n in ("train", "test")]]
        for cut, (train, test) in enumerate(halves):
            if "time" not in train.columns:
                train, test = with_strangers(train, test, cut)
            model = graphcf.Auto().fit(graphcf.read(train), threads=args.threads)
            for kind, row in score(model, train, test):
                key = {"dataset": dataset, "kind": kind, "cut": cut}
                record(args.results / "kinds_of_request.csv", key, row)
    report.update(args.results)


if __name__ == "__main__":
    main()
