"""Lists, similar items and explanations: questions put to the `Recommender`, and its rows as JSON.

A function's docstring is its description in OpenAPI.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from pydantic_core import to_json

from graphcf.core.errors import ConfigError, DataError
from graphcf.data.interactions import Interactions
from graphcf.recommend.recommendations import Rows
from graphcf.recommend.request import DEFAULT_K, ITEM_OPTIONS, OPTIONS, Request
from graphcf.server import limits, questions
from graphcf.server.served import Served

EMPTY, SHORT = "empty", "short"
_QUICK_K, _RULES_KEPT = 1000, 64
# A batch is answered in pieces of at most this much, so that it can be dropped in between.
_PIECE_ROWS, _PIECE_SCORES = 10_000, 50_000_000


class Lists(NamedTuple):
    """An answer or a piece of one, and its number of lists by source.

    One with no item is EMPTY instead, and one with some but fewer than k is SHORT as well.
    """

    json: bytes
    sources: Mapping[str, int]


def recommend(served: Served, asked: questions.Recommend) -> Lists:
    """The best items for a user, a history or a cart, or for a user with either."""
    rows = served.model.answer(request := _request(asked.user, asked))
    if rules := _rules(asked):
        if len(served.indexed_rules) >= _RULES_KEPT:
            served.indexed_rules.clear()
        served.indexed_rules.add(rules)
    ((source, size),) = rows.lists
    answer = {"items": _scored(rows, "item"), "source": source, "unknown_items": rows.unknown_items}
    return Lists(as_json(answer), dict.fromkeys(_outcomes(source, size, request.k), 1))


def is_quick(served: Served, asked: questions.Recommend) -> bool:
    length = len(asked.candidates) if asked.candidates else asked.k or DEFAULT_K
    is_indexed = not (rules := _rules(asked)) or rules in served.indexed_rules
    return is_indexed and length <= _QUICK_K and served.is_quick_for(asked.user)


def recommend_batch(served: Served, asked: questions.Batch) -> Iterator[Lists]:
    """A list for each of several users, with the same options."""
    if asked.users is None and asked.history is None and asked.cart is None:
        raise DataError("There is nobody to recommend for. Give users, or a history for each.")
    given = list((asked.history or {}) | (asked.cart or {})) if asked.users is None else asked.users
    # As text, to match the keys of `history`, which JSON makes text.
    request, data = _request(list(map(str, given)), asked), served.model.data
    _check_work(data, request)
    most = min(_PIECE_ROWS // min(request.k, len(data.items)), _PIECE_SCORES // len(data.items))
    chunks = served.model.chunks(request, most_users=max(most, 1))
    users, opening, unknown = iter(given), b'{"lists":[', list[Any]()
    for rows in chunks:
        parts, sources, start = [], Counter[str](), 0
        for source, size in rows.lists:
            items, start = _scored(rows[start : start + size], "item"), start + size
            sources.update(_outcomes(source, size, request.k))
            # One at a time: the encoder holds the interpreter's lock, and others are waiting.
            parts.append(as_json({"user": next(users), "items": items, "source": source}))
        yield Lists(opening + b",".join(parts), sources)
        opening, unknown = b",", unknown + rows.unknown_items
    yield Lists(b'],"unknown_items":%b}' % as_json(unknown), {})


def similar_items(served: Served, asked: questions.SimilarItems) -> dict[str, Any]:
    """The items that the same users go for. Scores run from -1 to 1."""
    options = {name: getattr(asked, name) for name in ITEM_OPTIONS}
    rows = served.model.similar_items(asked.item, asked.k, **options)
    return {"items": _scored(rows, "id")}


def similar_users(served: Served, asked: questions.AboutUser) -> dict[str, Any]:
    """The users who go for the same items. Scores run from -1 to 1."""
    return _users(served.model.similar_users(asked.user, asked.k))


def audience(served: Served, asked: questions.Audience) -> dict[str, Any]:
    """The users who are most likely to want an item, a new one too. The average user scores 1."""
    return _users(served.model.audience(asked.item, asked.k, seen=asked.seen))


def explain(served: Served, asked: questions.Explain) -> dict[str, Any]:
    """The items of a user's history that added most to the score of `item`, and the reasons."""
    rows = served.model.explain(
        asked.user, asked.item, asked.k, history=asked.history, cart=asked.cart
    )
    about = {"score": rows.total, "method": rows.method, "exact": rows.exact}
    return {"items": _scored(rows, "id"), "reasons": [r._asdict() for r in rows.reasons]} | about


def as_json(answer: Any) -> bytes:
    return to_json(answer, inf_nan_mode="null")


def _rules(asked: questions.Recommend) -> tuple[str, ...]:
    if asked.filters is asked.max_per is asked.boost is None:
        return ()
    return *(asked.filters or ()), "", *(asked.max_per or ()), "", *(asked.boost or ())


def _outcomes(source: str, size: int, k: int) -> tuple[str, ...]:
    return (source,) if size >= k else (source, SHORT) if size else (EMPTY,)


def _request(users: Any, asked: questions.Recommend | questions.Batch) -> Request:
    options = {name: getattr(asked, name) for name in OPTIONS}
    return Request(users, history=asked.history, cart=asked.cart, threads=1, **options)


def _check_work(data: Interactions, request: Request) -> None:
    rows, indptr, n_items = data.users.encode(request.users), data.pairs.indptr, len(data.items)
    known = rows[rows >= 0]
    pairs = int(np.sum(indptr[known + 1] - indptr[known])) + sum(
        map(len, (request.history or []) + (request.cart or []))
    )
    for amount, most, what in (
        (len(rows) * min(request.k, n_items), limits.BATCH_ROWS, "rows (users × k)"),
        (pairs, limits.BATCH_PAIRS, "items in its users' histories"),
        (len(rows) * n_items, limits.BATCH_SCORES, "scores (users × the model's items)"),
    ):
        if amount > most:
            raise ConfigError(f"The batch has {amount:,} {what}; the most is {most:,}. Split it.")


def _users(rows: Rows[Any]) -> dict[str, Any]:
    return {"users": [{"user": row.id, "score": row.score} for row in rows]}


def _scored(rows: Rows[Any], id_column: str) -> list[dict[str, Any]]:
    columns = rows.columns
    ids, scores = columns[id_column], columns["score"].tolist()
    if "name" not in columns:
        return [{"item": item, "score": score} for item, score in zip(ids, scores, strict=True)]
    named = zip(ids, scores, columns["name"], strict=True)
    return [{"item": item, "score": score, "name": name} for item, score, name in named]
