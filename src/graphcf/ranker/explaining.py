"""Why the ranker gives an item its score: what the score would lose without each reason."""

from __future__ import annotations

import numpy as np

from graphcf.graph.item_graphs import attribute_matrix
from graphcf.ranker.features import ATTRIBUTES, OWN
from graphcf.ranker.ranker import Ranker
from graphcf.scoring import Shares, UserBatch

_MOST_ITEMS = 100  # of a history, the latest, that are tried
_MOST_REASONS, _LEAST_SHARE = 4, 0.1
_ORDER = "people take it soon before or after items of this history"
_TOGETHER = "the same people go for it and for items of this history"
_REASONS = {
    **dict.fromkeys(("next", "previous", "onward", "sequence"), _ORDER),
    **dict.fromkeys(("together", "cosine", "targets", "candidates"), _TOGETHER),
    "baskets": "it is in baskets with these items",
}


def explained(ranker: Ranker, kind: str, user: UserBatch, item: int) -> tuple[Shares, float]:
    """What each of the user's pairs adds, with the reasons in words; and the item's score."""
    source, network, history = ranker.sources[kind], ranker.networks[kind], user.histories
    first_score = source.score(user, item) * ranker.scale
    latest = np.unique(history.items[::-1], return_index=True)[1].argsort()[:_MOST_ITEMS]
    left_out = np.append(-1, user.pairs.indices[latest])
    copies = history.spans(*(np.full(len(left_out), end) for end in history.indptr))
    copies = copies.select(copies.items != left_out[copies.users()])
    scores = first_score - np.append(0, source.explain(user, item).values[latest] * ranker.scale)
    features = ranker.features.of(copies, np.full((len(scores), 1), item, "i4"), scores[:, None])
    # A history that is one item shorter is the same kind of history.
    about_history = [name == "history" for name, _ in ranker.features.layout.names]
    features[..., about_history] = features[0][:, about_history]
    totals, values = network.scores(features)[:, 0], np.zeros(len(user.pairs))
    values[latest] = totals[0] - totals[1:]
    method = "Each item's score is what would be lost without it."
    if reasons := _reasons(ranker, kind, user, item, features[0]):
        method = f"Because {'; '.join(reasons)}. {method}"
    return Shares(values, method, False), float(totals[0])


def _reasons(ranker: Ranker, kind: str, user: UserBatch, item: int, own: np.ndarray) -> list[str]:
    names, network = ranker.features.layout.names, ranker.networks[kind]
    usual = np.zeros_like(own)
    usual[:, [source == "item" for source, _ in names]] = ranker.features.statistics.mean(0)
    words = [_in_words(source, reading) for source, reading in names]
    gains = {}
    for reason in filter(None, dict.fromkeys(words)):
        without = np.where([each == reason for each in words], usual, own)
        gains[reason] = (network.scores(own[None]) - network.scores(without[None])).item()
    least = max(_LEAST_SHARE * max(gains.values()), 1e-6)
    best = sorted(gains, key=gains.__getitem__, reverse=True)[:_MOST_REASONS]
    details = {OWN: _own_events, ATTRIBUTES: _shared_values}
    return [details[r](user, item) if r in details else r for r in best if gains[r] > least]


def _in_words(source: str, reading: str) -> str | None:
    if source == "item":
        is_recent = reading.startswith(("days", "lately", "age"))
        return "it is in demand lately" if is_recent else "it is popular"
    return source if source in (OWN, ATTRIBUTES) else _REASONS.get(source)


def _own_events(user: UserBatch, item: int) -> str:
    history = user.histories
    if history.types is None:
        count = np.count_nonzero(history.items == item)
        return f"it is a repeat: the user has had it {'once' if count == 1 else f'{count:,} times'}"
    counts, names = np.bincount(history.types[history.items == item]), user.data.type_names
    listed = ", ".join(f"{n:,} × {names[at]!r:.40}" for at, n in enumerate(counts.tolist()) if n)
    return f"the user has events with it already ({listed})"


def _shared_values(user: UserBatch, item: int) -> str:
    assert user.data.catalog is not None
    few = user.data.catalog.take(np.append(item, user.pairs.indices[user.pairs.indices != item]))
    matrix, values = attribute_matrix(few, len(few), common_share=1)
    counts, own = np.bincount(matrix.indices), matrix.indices[: matrix.indptr[1]]
    shared = [values[at] for at in own[np.argsort(-counts[own], kind="stable")][:3]]
    return f"it shares {', '.join(f'{value:.60}' for value in shared) or 'attributes'} with them"
