"""The routes that answer from the model. A new one is a function and a line here."""

from collections.abc import Callable
from typing import Any, NamedTuple

from graphcf.server import answers, browsing_routes, questions, ranking_routes
from graphcf.server.served import Served

_GET, _POST, _BOTH = ("GET",), ("POST",), ("GET", "POST")


class Route(NamedTuple):
    methods: tuple[str, ...]
    question: type[questions.Question]
    function: Callable[[Served, Any], Any]
    answer: type
    is_quick: Callable[[Served, Any], bool] | None = None
    """Whether to answer on the event loop. Handing over to a thread would double a small cost."""
    bulk: bool = False
    """Whether it can take long, and so must not hold up the other routes."""


ROUTES = {
    "/recommend": Route(
        _BOTH,
        questions.Recommend,
        ranking_routes.recommend,
        answers.Recommendations,
        ranking_routes.is_quick,
    ),
    "/recommend/batch": Route(
        _POST, questions.Batch, ranking_routes.recommend_batch, answers.Batch, bulk=True
    ),
    "/similar": Route(
        _BOTH, questions.SimilarItems, ranking_routes.similar_items, answers.ScoredItems
    ),
    "/similar/users": Route(
        _BOTH, questions.AboutUser, ranking_routes.similar_users, answers.ScoredUsers
    ),
    "/audience": Route(
        _BOTH, questions.Audience, ranking_routes.audience, answers.ScoredUsers, bulk=True
    ),
    "/explain": Route(_BOTH, questions.Explain, ranking_routes.explain, answers.Explanation),
    "/items": Route(_GET, questions.Search, browsing_routes.search, answers.Items),
    "/catalog": Route(_BOTH, questions.AboutItems, browsing_routes.catalog, answers.CatalogItems),
    "/values": Route(_GET, questions.AboutAttribute, browsing_routes.values, answers.Values),
    "/users": Route(_GET, questions.Page, browsing_routes.users, answers.Users),
    "/history": Route(_BOTH, questions.AboutUser, browsing_routes.history, answers.History),
    "/model": Route(_GET, questions.Question, browsing_routes.describe, answers.Model),
}
