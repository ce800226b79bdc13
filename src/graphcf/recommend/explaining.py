"""Why a user is offered an item: the items of their history that count, and reasons in words."""

from __future__ import annotations

from collections import Counter
from functools import partial

import numpy as np

from graphcf.core.text import counted
from graphcf.data.events import format_time
from graphcf.ranker.explaining import explained
from graphcf.recommend.eligibility import Rules
from graphcf.recommend.pipeline import Pipeline
from graphcf.recommend.recommendations import Explanation, Reason, entry_columns
from graphcf.recommend.request import Request
from graphcf.scoring import Shares, UserBatch
from graphcf.scoring import reasons as kinds
from graphcf.scoring.one_user import OneUserRanker
from graphcf.scoring.reasons import Gain, signal_gains

_LEAST_SHARE = 0.1  # of all the gains, for a reason to be given
_LEAST_NAMED_SHARE, _MOST_NAMED = 0.15, 2  # of a reason, for an item to be named in it
_MOST_VALUES = 3
_USUAL_DEPTH = 100
_TIMES = {1: "once", 2: "twice"}
# With the items that stand out, and with none.
_WORDS = {
    kinds.TASTE: ("Chosen by people who chose {}", "Chosen by people with the same taste"),
    kinds.ORDER: ("Often chosen soon before or after {}", "Often chosen soon after their items"),
    kinds.BASKETS: ("Often in one basket with {}", "Often in one basket with their items"),
    kinds.ATTRIBUTES: ("Like {}", "Like their items"),
}


def explain(pipeline: Pipeline, user: UserBatch, item: int, k: int) -> Explanation:
    new, is_proven = pipeline.new_items, item < len(pipeline.data.items)
    if is_proven:
        shares, gains, total = _by_signals(pipeline, user, item)
        reasons = _reasons(pipeline, user, item, gains)
    if new and item in new.items:
        listed = _listed_score(pipeline, user, item)
        if not is_proven or listed > total + 1e-4 * abs(total):  # its content put it higher
            (shares, terms), total = new.explain(user, item), listed
            reasons = [_as_new(pipeline, user, item, shares.values, terms)]
    values, data = shares.values, pipeline.data
    best = np.argsort(-values, kind="stable")[: min(k, np.count_nonzero(values > 0))]
    rows = user.pairs.indices[best], values[best].astype("f4")
    columns = entry_columns(data.all_items, *rows, data.catalog)
    return Explanation(columns, total, shares.method, shares.exact, reasons)


def _by_signals(
    pipeline: Pipeline, user: UserBatch, item: int
) -> tuple[Shares, dict[str, Gain], float]:
    (kind,) = pipeline.kinds(user)
    scorer, known = pipeline.scorer_for(user, kind)
    if ranker := pipeline.ranker_for(kind):
        shares, gains, total = explained(ranker, kind, known, item)
    else:
        shares = scorer.explain(known, item)
        gains, total = signal_gains(scorer, known, item, shares.values)
    if (new := pipeline.new_items) and known is not user:
        credited = partial(np.bincount, new.owners(user, known), minlength=len(user.pairs))
        shares = shares._replace(values=credited(shares.values))
        for reason, (amount, values) in gains.items():
            gains[reason] = Gain(amount, None if values is None else credited(values))
    return shares, gains, total


def _listed_score(pipeline: Pipeline, user: UserBatch, item: int) -> float:
    """A new item's score comes from its place in the list. One that is barred gets the least."""
    for k in _USUAL_DEPTH, len(pipeline.items):
        top, scores = pipeline.rank(OneUserRanker(), Request(k=k), user, Rules())[1]
        if item in top:
            return scores[top == item].item()
    return float(scores[top >= 0].min(initial=0))


def _as_new(
    pipeline: Pipeline, user: UserBatch, item: int, values: np.ndarray, terms: list[str]
) -> Reason:
    named = _standing_out(user, item, values)
    is_new = item >= len(pipeline.data.items)
    text = "New in the catalogue" if is_new else "Little known so far"
    if terms:
        own = _titles(pipeline, named) or "their items"
        shared = ", ".join(f"{term.replace('=', ' is ', 1):.60}" for term in terms)
        text = f"{'New' if is_new else 'Little known'}, and goes with {own}: {shared}"
    return Reason("new", 1.0, text, pipeline.items.decode(named))


def _titles(pipeline: Pipeline, items: np.ndarray) -> str:
    catalog, ids = pipeline.data.catalog, pipeline.items.decode(items)
    names = catalog.names(items) if catalog else [""] * len(items)
    return " and ".join(name or str(id_) for name, id_ in zip(names, ids, strict=True))


def _reasons(
    pipeline: Pipeline, user: UserBatch, item: int, gains: dict[str, Gain]
) -> list[Reason]:
    amounts = {kind: gain.amount for kind, gain in gains.items() if gain.amount > 1e-9}
    found = []
    for kind in sorted(amounts, key=amounts.__getitem__, reverse=True):
        if (share := amounts[kind] / sum(amounts.values())) >= _LEAST_SHARE:
            named = _standing_out(user, item, gains[kind].values if kind in _WORDS else None)
            if text := _in_words(pipeline, user, item, kind, named):
                if kind == kinds.TASTE and not len(named):
                    text = _as_a_whole(gains[kind]) or text
                found.append(Reason(kind, share, text, pipeline.data.all_items.decode(named)))
    return found


def _standing_out(user: UserBatch, item: int, values: np.ndarray | None) -> np.ndarray:
    items = user.pairs.indices
    if values is None:
        return items[:0]
    values = np.maximum(values, 0) * (items != item)
    best = np.argsort(-values, kind="stable")[:_MOST_NAMED]
    return items[best[values[best] > _LEAST_NAMED_SHARE * values.sum()]]


def _in_words(
    pipeline: Pipeline, user: UserBatch, item: int, kind: str, named: np.ndarray
) -> str | None:
    """None where the words would be untrue: a model may also favour an item for being rare."""
    if kind == kinds.REPEAT:
        return _as_a_repeat(user, item)
    if kind in (kinds.POPULAR, kinds.TREND):
        return _as_in_demand(pipeline, item, kind)
    if kind != kinds.ATTRIBUTES and pipeline.degrees[item] == (item in user.stored_pairs.indices):
        return None  # nobody else has chosen it
    titles = _titles(pipeline, named)
    text = _WORDS[kind][not titles].format(titles)
    if kind == kinds.ATTRIBUTES:
        others = named if titles else user.pairs.indices[user.pairs.indices != item]
        shared = _shared_values(user, item, others)
        return f"{text}: the same {', '.join(shared)}" if shared else None
    return text


def _as_a_whole(gain: Gain) -> str | None:
    assert gain.values is not None
    if (count := np.count_nonzero(gain.values > 0)) <= _MOST_NAMED:
        return None
    return f"Fits their taste: {count:,} of their items point to it"


def _as_in_demand(pipeline: Pipeline, item: int, kind: str) -> str | None:
    degrees, fallback = pipeline.degrees, pipeline.fallback
    if kind == kinds.POPULAR and degrees[item] > degrees.mean():
        return f"Popular: chosen by {counted(int(degrees[item]), 'user')}"
    lately = fallback.product.item_vectors[:, 0] if fallback and fallback.product else degrees
    return "In demand lately" if lately[item] > lately.mean() else None


def _as_a_repeat(user: UserBatch, item: int) -> str | None:
    pairs = user.pairs
    if not len(own := (pairs.indices == item).nonzero()[0]):
        return None
    if names := user.data.type_names:
        history = user.histories
        assert history.types is not None
        counts = Counter(history.types[history.items == item].tolist())
        return f"In their history: {', '.join(f'{n:,} × {names[at]}' for at, n in counts.items())}"
    count = 1 if pairs.repeats is None else 1 + pairs.repeats[own].item()
    text = f"They have had it {_TIMES.get(count, f'{count:,} times')}"
    if pairs.times is None or user.fresh is not None:  # a fresh event has no date of its own
        return text
    return f"{text}, {'last ' * (count > 1)}on {format_time(pairs.times[own].item())[:10]}"


def _shared_values(user: UserBatch, item: int, others: np.ndarray) -> list[str]:
    """The item's values that most of `others` have too, such as "brand (Acme)"."""
    catalog, counts = user.data.catalog, Counter[tuple[str, str]]()
    assert catalog is not None
    for attribute in catalog.attributes:
        cells = catalog.values(attribute, np.append(item, others))
        own, *rest = ([value.strip() for value in cell.split("|")] for cell in cells)
        counts.update((attribute, v) for values in rest for v in values if v and v in own)
    return [
        f"{attribute} ({value:.60})" for (attribute, value), _ in counts.most_common(_MOST_VALUES)
    ]
