"""The kinds of request beside a returning user's: their cases in a fold, and their baselines."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from graphcf.backends import Backend
from graphcf.data.interactions import Interactions
from graphcf.data.outliers import DAY
from graphcf.data.pairs import Pairs
from graphcf.evaluation.evaluator import Evaluator
from graphcf.evaluation.metrics import user_metrics
from graphcf.ranker.building import Graphs, has_baskets
from graphcf.ranker.features import Layout
from graphcf.scoring import Blend, ItemBias, Signal, Weighted
from graphcf.scoring.history_table import HistoryTable
from graphcf.scoring.users import Limits
from graphcf.search.cases import CaseMaker, Cases
from graphcf.selection.serving import ModelAnswers

NEWCOMER = "newcomer"
TITLES = {
    NEWCOMER: "New users",
    "history": "Histories of a few items",
    "cart": "Carts",
    "similar": "Similar items",
    "audience": "Audiences for an item",
}

_CASES, _SIMILAR_CASES, _AUDIENCES, _FEWEST_CASES = 2000, 500, 30, 10
_AUDIENCE_SIZE, _FEWEST_TAKERS = 100, 3
_RECENT_DAYS = 7, 30
_TIE_BREAK = 1e-20


class RequestCases(NamedTuple):
    """Each case is scored by NDCG at `length`."""

    name: str
    owners: np.ndarray
    """The user of each case among the test set's, or for an audience the item."""
    length: int
    scores: Callable[[ModelAnswers], np.ndarray]
    baselines: dict[str, np.ndarray]


def cases_of(
    evaluator: Evaluator, new: Evaluator, test: Interactions, k: int, seed: int, backend: Backend
) -> Iterator[RequestCases]:
    """Those that the log supports, with enough cases. `new` scores the new users."""
    train, repeats = evaluator.train, evaluator.repeats
    k, degrees = min(k, len(train.all_items)), train.pairs.item_degrees().astype(np.float32)
    if new.counts.scored_pairs:
        yield _newcomers(new, k, degrees)
    maker = CaseMaker(train, test, repeats, seed)
    # Without a cut in time, the cases are those of returning users, who are numbered as in `train`.
    owner_of = np.arange(len(test.users)) if maker.timed else test.users.translate(train.users)
    tables = {"cosine": ["all"]} | ({"next": ["last"]} if train.is_ordered else {})
    tables |= {"baskets": ["cart"]} if has_baskets(train) else {}
    graphs = Graphs(backend, train).features(Layout(tables, ["users"], False), None).graphs
    popular = Weighted(ItemBias(_TIE_BREAK * degrees))
    plain = {n: Blend([Weighted(HistoryTable(graphs[n], tables[n][0])), popular]) for n in tables}
    cosine = {"item cosine": plain["cosine"]}
    successors = {"the last item's successors": plain["next"]} if "next" in plain else {}
    found = [
        ("history", maker.histories(_CASES), cosine | successors),
        ("similar", maker.similar(_SIMILAR_CASES), cosine),
    ]
    if "baskets" in plain:
        together = {"co-occurrence in recent baskets": plain["baskets"]}
        found.insert(1, ("cart", maker.carts(_CASES), together))
    for name, cases, baselines in found:
        if len(cases.owners) >= _FEWEST_CASES:
            rivals = {n: _of_signal(cases, k, repeats, backend, s) for n, s in baselines.items()}
            scores = partial(_of_similar if name == "similar" else _of_lists, cases, k, repeats)
            yield RequestCases(name, owner_of[cases.owners], k, scores, rivals)
    yield from _audiences(evaluator, test, seed)


def ndcg(hits: np.ndarray, n_relevant: np.ndarray, k: int) -> np.ndarray:
    return dict(user_metrics(hits, n_relevant, [k]))[f"ndcg@{k}"]


def _newcomers(new: Evaluator, k: int, degrees: np.ndarray) -> RequestCases:
    pairs, counts = new.history, {"the most popular items": degrees}
    if pairs.times is not None:
        ages = pairs.times.max() - pairs.times
        counts = {
            f"the top items of the last {days} days": degrees / (1 + degrees.max())
            + np.bincount(pairs.indices[ages <= days * DAY], minlength=len(degrees))
            for days in _RECENT_DAYS
        }

    def scored(lists: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        chunks = (ndcg(new.hits(r, lists(r)), new.n_relevant[r], k) for r in new.chunks(k))
        return np.concatenate(list(chunks))

    def of_counts(values: np.ndarray) -> np.ndarray:
        top = np.argsort(-values, kind="stable")[None, :k]
        return scored(lambda _: top)

    def of_model(answers: ModelAnswers) -> np.ndarray:
        return scored(lambda rows: answers.lists(new.batch(rows), k, False))

    return RequestCases(
        NEWCOMER, new.rows, k, of_model, {n: of_counts(v) for n, v in counts.items()}
    )


def _judged(truth: Pairs, top: np.ndarray, k: int) -> np.ndarray:
    hits = (top >= 0) & (truth.find(np.arange(len(top))[:, None], top) >= 0)
    return ndcg(hits, np.diff(truth.indptr), k)


def _of_signal(cases: Cases, k: int, repeats: bool, backend: Backend, signal: Signal) -> np.ndarray:
    limits = Limits(min(k, cases.truth.n_items), cases.users.excluded(repeats))
    return _judged(cases.truth, signal.top_k(backend, cases.users, limits)[0], k)


def _of_lists(cases: Cases, k: int, repeats: bool, answers: ModelAnswers) -> np.ndarray:
    return _judged(cases.truth, answers.lists(cases.users, k, repeats), k)


def _of_similar(cases: Cases, k: int, repeats: bool, answers: ModelAnswers) -> np.ndarray:
    excluded, fresh = cases.users.excluded(repeats), cases.users.fresh
    assert fresh is not None
    rows = []
    for item, barred in zip(
        fresh.items, np.split(excluded.indices, excluded.indptr[1:-1]), strict=True
    ):
        top = answers.similar(item, k + len(barred))
        rows.append(top[~np.isin(top, barred)])
    return _judged(cases.truth, _padded(rows, k), k)


def _audiences(evaluator: Evaluator, test: Interactions, seed: int) -> Iterator[RequestCases]:
    """For a few items that several known users took in the test."""
    train, (users, items) = evaluator.train, evaluator.truth()
    (taken,) = (np.bincount(items, minlength=1) >= _FEWEST_TAKERS).nonzero()
    if len(taken) < _FEWEST_CASES:
        return
    chosen = np.random.default_rng(seed).permutation(taken)[:_AUDIENCES]
    size = max(1, min(_AUDIENCE_SIZE, len(train.users) // 10))
    truth = Pairs.from_keys(np.sort(items << 32 | users), *train.pairs.shape[::-1]).take(chosen)
    active = np.argsort(-train.histories.sizes, kind="stable").astype(np.int32)
    own = train.target_pairs
    owners = [own.indptr.searchsorted((own.indices == i).nonzero()[0], "right") - 1 for i in chosen]
    barred = [each[:0] if evaluator.repeats else each for each in owners]

    def scored(ranking: Callable[[int, int], np.ndarray]) -> np.ndarray:
        found = [(ranking(i, size + len(b)), b) for i, b in zip(chosen, barred, strict=True)]
        return _judged(truth, _padded([top[~np.isin(top, b)] for top, b in found], size), size)

    baselines = {"the most active users": scored(lambda _, count: active[:count])}
    numbers = test.all_items.encode(train.items.decode(chosen))
    yield RequestCases(
        "audience", numbers, size, lambda answers: scored(answers.audience), baselines
    )


def _padded(rows: list[np.ndarray], k: int) -> np.ndarray:
    top = np.full((len(rows), k), -1, np.int32)
    for out, row in zip(top, rows, strict=True):
        out[: len(row)] = row[:k]
    return top
