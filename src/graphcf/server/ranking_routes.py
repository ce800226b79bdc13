"""Lists, similar items and explanations: questions put to the `Recommender`, and its rows as JSON.

A function's docstring is its description in OpenAPI.
"""

from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from pydantic_core import to_json

from graphcf.core.errors import ConfigError, DataError
from graphcf.data.interactions import Interactions
from graphcf.recommend.askers import UserBatch
from graphcf.recommend.recommendations import Recommendations, Rows
from graphcf.recommend.recommender import ListOptions, Recommender
from graphcf.server import limits, questions
from graphcf.server.served import Served

EMPTY = "empty"
_QUICK_K = 1000


class Lists(NamedTuple):
    """An answer, and the number of its lists from each source. Those with no item are EMPTY."""

    json: bytes
    sources: Mapping[str, int]


def recommend(served: Served, asked: questions.Recommend) -> Lists:
    """The best items for a user, for a history, or for a user with fresh items."""
    rows = _ranked(served.model, asked.user, asked.history, asked)
    answer = _one_list(served.model, asked.user, asked.history, rows)
    answer["unknown_items"] = rows.unknown_items
    return Lists(as_json(answer), {answer["source"] if answer["items"] else EMPTY: 1})


def is_quick(served: Served, asked: questions.Recommend) -> bool:
    """A filter is slow the first time, when it indexes the catalogue."""
    return not asked.filters and asked.length <= _QUICK_K and served.is_quick_for(asked.user)


def recommend_batch(served: Served, asked: questions.Batch) -> Lists:
    """A list for each of several users, with the same options."""
    if asked.users is None and asked.history is None:
        raise DataError("There is nobody to recommend for. Give users, or a history for each.")
    given = list(asked.history or ()) if asked.users is None else asked.users
    users = list(map(str, given))  # to match the keys of `history`, which JSON makes text
    askers = UserBatch.find(served.model.data, users, None)
    _check_work(served.model, askers.rows, asked)
    rows = _ranked(served.model, users, asked.history, asked)

    starts = [*(rows.columns["rank"] == 1).nonzero()[0].tolist(), len(rows)]
    parts, sources, at, histories = [], Counter[str](), 0, asked.history or {}
    for user, label in zip(given, askers.labels or (), strict=True):
        own = rows[:0]  # a user for whom nothing qualifies has no rows
        if starts[at] < len(rows) and rows.columns["user"][starts[at]] == label:
            own, at = rows[starts[at] : starts[at + 1]], at + 1
        answer = _one_list(served.model, user, histories.get(str(user)), own)
        sources[answer["source"] if answer["items"] else EMPTY] += 1
        # One at a time: the encoder holds the interpreter's lock, and other requests are waiting.
        parts.append(as_json({"user": user} | answer))
    unknown = as_json(rows.unknown_items)
    return Lists(b'{"lists":[%b],"unknown_items":%b}' % (b",".join(parts), unknown), sources)


def similar_items(served: Served, asked: questions.SimilarItems) -> dict[str, Any]:
    """The items that the same users go for. Scores run from -1 to 1."""
    choice = asked.allow, asked.deny
    rows = served.model.similar_items(asked.item, asked.k, *choice, filters=asked.filters)
    return {"items": _scored(rows, "id")}


def similar_users(served: Served, asked: questions.AboutUser) -> dict[str, Any]:
    """The users who go for the same items. Scores run from -1 to 1."""
    rows = served.model.similar_users(asked.user, asked.k)
    return {"users": [{"user": row.id, "score": row.score} for row in rows]}


def explain(served: Served, asked: questions.Explain) -> dict[str, Any]:
    """The items of a user's history that added most to the score of `item`."""
    rows = served.model.explain(asked.user, asked.item, asked.k, history=asked.history)
    about = {"score": rows.total, "method": rows.method, "exact": rows.exact}
    return {"items": _scored(rows, "id")} | about


def as_json(answer: Any) -> bytes:
    return to_json(answer, inf_nan_mode="null")


def _ranked(
    model: Recommender, users: Any, history: Any, asked: questions.ListOptions
) -> Recommendations:
    options: ListOptions = {
        "history": history,
        "filters": asked.filters or None,
        "seen": asked.seen,
        "popularity": asked.popularity,
        "threads": 1,
    }
    if asked.candidates is not None:
        return model.rank(users, asked.candidates, asked.deny, **options)
    return model.recommend(users, asked.length, asked.allow, asked.deny, **options)


def _check_work(model: Recommender, rows: np.ndarray, asked: questions.Batch) -> None:
    indptr, known, n_items = model.data.pairs.indptr, rows[rows >= 0], len(model.data.items)
    pairs = int((indptr[known + 1] - indptr[known]).sum())
    if history := asked.history:  # a user who is named twice is ranked twice
        pairs += sum(len(history.get(str(user), ())) for user in asked.users or history)
    for amount, most, what in (
        (len(rows) * min(asked.length, n_items), limits.BATCH_ROWS, "rows (users × k)"),
        (pairs, limits.BATCH_PAIRS, "items in its users' histories"),
        (len(rows) * n_items, limits.BATCH_SCORES, "scores (users × the model's items)"),
    ):
        if amount > most:
            raise ConfigError(f"The batch has {amount:,} {what}; the most is {most:,}. Split it.")


def _one_list(model: Recommender, user: Any, history: Any, rows: Recommendations) -> dict[str, Any]:
    sources = rows.columns["source"]
    source = sources[0] if sources else _source_for(model.data, user, history)
    return {"items": _scored(rows, "item"), "source": source}


def _source_for(data: Interactions, user: Any, history: Any) -> str:
    """An empty list has no row to say it."""
    if history and data.items.encode(history).max() >= 0:
        return "history"
    return "model" if user is not None and data.users.encode([user])[0] >= 0 else "popular"


def _scored(rows: Rows[Any], id_column: str) -> list[dict[str, Any]]:
    columns = rows.columns
    ids, scores = columns[id_column], columns["score"].tolist()
    if "name" not in columns:
        return [{"item": item, "score": score} for item, score in zip(ids, scores, strict=True)]
    named = zip(ids, scores, columns["name"], strict=True)
    return [{"item": item, "score": score, "name": name} for item, score, name in named]
