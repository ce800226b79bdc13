"""A trained model, as Python, the command line and the server ask it: in the caller's own ids."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import Any, Unpack

import numpy as np

from graphcf.backends import open_backend
from graphcf.backends.protocol import RankingBackend
from graphcf.core.errors import DataError, TrainingError, UnknownIdError
from graphcf.core.files import PathLike
from graphcf.core.processes import ALONE, Processes
from graphcf.data.ids import IdMap
from graphcf.data.interactions import Interactions
from graphcf.graph.edge_weights import EdgeWeights
from graphcf.ranker.features import Features
from graphcf.ranker.network import Network
from graphcf.ranker.ranker import Ranker
from graphcf.recommend.audience import Audiences
from graphcf.recommend.erasure import Forgotten
from graphcf.recommend.lookup import find_users
from graphcf.recommend.model_file import read_model, write_model
from graphcf.recommend.pipeline import Pipeline
from graphcf.recommend.recommendations import Entries, Explanation, Recommendations, entry_columns
from graphcf.recommend.request import Keywords, Request, checked_k, id_list, with_keywords
from graphcf.recommend.similar import SimilarItems
from graphcf.scoring import ItemBias, Signal
from graphcf.scoring.index import DEFAULT_RECALL, ItemIndex
from graphcf.scoring.similarity import Correlation, Cosine, similarity_of


class Recommender:
    """Ranks items for users. `fit` and `graphcf.load` return one.

    - `data`: the training data, with its ids, histories and catalogue.
    - `scorer`: the signal that ranks for users who have a history.
    - `parameters`: the trained arrays by name.
    - `recipe`: the model's name, its full settings and the seed.
    - `repeats`: whether lists may hold items that the user already has.
    - `blocked`: the ids of the items that no list holds, as text. `graphcf.update` changes them.
    - `forgotten`: the users whom it has erased. `forgotten.removed_from(log)` drops their events.
    - `index`: what `with_index` made. Printing it says what it reached.
    """

    def __init__(
        self, pipeline: Pipeline, parameters: dict[str, np.ndarray], recipe: dict[str, Any]
    ) -> None:
        self.pipeline, self.parameters, self.recipe = pipeline, parameters, recipe
        self.data, self.scorer, self.repeats = pipeline.data, pipeline.scorer, pipeline.repeats
        self.index: ItemIndex | None = pipeline.index
        self.blocked, self.forgotten = pipeline.blocked, pipeline.forgotten
        self._one_user = pipeline.one_user

    @classmethod
    def from_training(
        cls,
        data: Interactions,
        scorer: Signal,
        parameters: Mapping[str, np.ndarray],
        recipe: Mapping[str, Any],
        repeats: bool = False,
        edges: EdgeWeights | None = None,
        backend: RankingBackend | None = None,
    ) -> Recommender:
        """Join what training made with what it was trained on. `recipe` must be JSON-able.

        `edges` is how training weighed the pairs, which the fold-in then does too.
        """
        from graphcf.scoring.newcomers import popular_now

        try:
            scorer.check(data.pairs)
        except ValueError as error:
            raise TrainingError(f"Training gave no usable model: {error}.") from error
        scorer = scorer.with_fold_in(backend or open_backend(), data.pairs, edges or EdgeWeights())
        if data.source is not None or data.unscreened:  # they would keep the caller's frames alive
            data = copy(data)
            vars(data).update(source=None, unscreened=None)
        pipeline = Pipeline(data, scorer, repeats, ItemBias(popular_now(data)))
        return cls(pipeline, dict(parameters), dict(recipe))

    def with_ranker(self, features: Features, networks: Mapping[str, Network]) -> Recommender:
        """The same model, with a second stage for the kinds of request that have a network."""
        return self._with(ranker=Ranker(features, networks, self.scorer))

    def with_index(
        self, recall: float = DEFAULT_RECALL, *, threads: int | None = None
    ) -> Recommender:
        """The same model with an approximate index, for catalogues of very many items.

        Its lists aim to hold the share `recall` of the exact top 20. It needs `graphcf[ann]`.
        """
        from graphcf.recommend.index_building import build_index

        return self._with(index=build_index(self.pipeline, recall, threads))

    def without_index(self) -> Recommender:
        return self._with(index=None)

    def with_data(self, data: Interactions) -> Recommender:
        """The same model for a log with the same pairs, such as one with a newer catalogue."""
        return self._with(data=data, new_items=None)

    def with_removals(self, blocked: Iterable[str], forgotten: Forgotten) -> Recommender:
        """For `update`, which first takes the forgotten users out of the data."""
        return self._with(blocked=tuple(blocked), forgotten=forgotten)

    def __repr__(self) -> str:
        return f"Recommender({self.recipe.get('model')!r}, {self.data!r})"

    def save(self, path: PathLike) -> None:
        """Write one file that needs nothing else. A failure leaves an earlier file whole."""
        write_model(path, (self.pipeline, self.parameters, self.recipe))

    def export(self, folder: PathLike) -> dict[str, Any]:
        """Write the vectors and ids as Parquet and .npy.

        The result's "left_out" names the parts of the model that inner products do not give.
        """
        from graphcf.recommend.exporting import export

        return export(self.pipeline, self.recipe.get("model"), folder)

    @with_keywords
    def recommend(
        self,
        users: Any = None,
        k: int = 10,
        allow: Any = None,
        deny: Any = None,
        **options: Unpack[Keywords],
    ) -> Recommendations:
        """The k best items for one user id, for each of several, or for a `history` alone.

        An unknown user with no history gets what is popular now, with the source "popular".
        A list is shorter than k only when too few items qualify.
        """
        return self.answer(Request(users, checked_k(k), allow, deny, **options))

    @with_keywords
    def recommend_all(
        self, k: int = 10, allow: Any = None, deny: Any = None, **options: Unpack[Keywords]
    ) -> Recommendations:
        """`recommend` for every user of the model."""
        return Recommendations.join(self.stream(None, k, allow, deny, **options))

    @with_keywords
    def rank(
        self, users: Any, candidates: Any, deny: Any = None, **options: Unpack[Keywords]
    ) -> Recommendations:
        """All of the `candidates` in order: seen ones too, and those that the user avoids last.

        `users` may be None with a history.
        """
        return self.answer(Request(users, deny=deny, candidates=id_list(candidates), **options))

    @with_keywords
    def stream(
        self,
        users: Any = None,
        k: int = 10,
        allow: Any = None,
        deny: Any = None,
        **options: Unpack[Keywords],
    ) -> Iterator[Recommendations]:
        """The rows of `recommend` in chunks of bounded size, by default for every user.

        A user's list is never split. There is always a first chunk, so that writers see columns.
        """
        return self.chunks(Request(users, checked_k(k), allow, deny, **options))

    def answer(self, request: Request) -> Recommendations:
        """All the rows of a request that names users or has a history."""
        if request.users is None:
            raise DataError("There is nobody to recommend for. Give user ids, a history or a cart.")
        return Recommendations.join(self.chunks(request))

    def chunks(
        self, request: Request, processes: Processes = ALONE, most_users: int | None = None
    ) -> Iterator[Recommendations]:
        """The rows of a request, ranked as they are read. The first process gets them all."""
        # Not a generator itself: bad arguments are refused here, before any output is opened.
        rules = self.pipeline.eligibility.rules(request)
        users, labels, unknown = find_users(self.pipeline, request)
        if self.index and not request.exact:
            _ = self.pipeline.search  # it warns if FAISS is missing
        on_one_core = (
            request.threads in (None, 1) and request.device == "cpu" and processes is ALONE
        )
        alone = on_one_core and len(users.rows) <= 1
        backend = self._one_user if alone else open_backend(request.device, request.threads)

        def rows(some: slice) -> Recommendations:
            part = users if alone else users[some]
            sources, lists = self.pipeline.rank(backend, request, part, rules)
            ids = self.data.all_users.decode(part.rows) if labels is None else labels[some]
            return Recommendations.of(self.data, ids, sources, lists, [] if some.start else unknown)

        if alone:
            return iter([rows(slice(0, len(users.rows)))])
        pieces = users.chunks(self.pipeline.length(request, rules.allowed), most_users)
        return processes.in_turns(rows, list(pieces) or [slice(0)])

    def similar_items(
        self,
        item: Any,
        k: int = 10,
        allow: Any = None,
        deny: Any = None,
        *,
        filters: Any = None,
        max_per: Any = None,
        boost: Any = None,
    ) -> Entries:
        """The k items that the same users go for. Scores run from -1 to 1, before any boost."""
        data, k, rules = self.data, checked_k(k), self.pipeline.eligibility.standing
        if not allow is deny is filters is max_per is boost is None:
            request = Request(None, k, allow, deny, filters=filters, max_per=max_per, boost=boost)
            rules = self.pipeline.eligibility.rules(request)
        closest = self._similar_items.closest(
            _index_of(self.pipeline.items, item, "item"), k, rules
        )
        return Entries(entry_columns(data.all_items, *closest, data.catalog))

    def similar_users(self, user: Any, k: int = 10) -> Entries:
        """The k users who go for the same items. Scores run from -1 to 1."""
        index = _index_of(self.data.users, user, "user")
        closest = self._user_similarity.closest(index, checked_k(k))
        return Entries(entry_columns(self.data.users, *closest))

    def audience(self, item: Any, k: int = 10, *, seen: bool | None = None) -> Entries:
        """The k users who are most likely to want the item next. The average user scores 1.

        Those who avoid it are left out. So are those who have it, unless `seen`, which by default
        is whether the model has `repeats`, or a tenth of its log's events are repeats.
        """
        data, k = self.data, checked_k(k)
        index = _index_of(data.all_items, item, "item")
        if self.blocked and index in data.all_items.encode(self.blocked):
            raise DataError(f"The item {item!r:.60} is blocked. Unblock it to find its audience.")
        like, new = None, self.pipeline.new_items
        if index >= len(data.items):
            like = new.nearest(index) if new else (np.zeros(0, int), np.zeros(0))
        seen = self.repeats or self._audiences.often_repeated if seen is None else seen
        best = self._audiences.best(index, like, k, seen)
        return Entries(entry_columns(data.users, *best))

    def explain(
        self, user: Any, item: Any, k: int = 5, *, history: Any = None, cart: Any = None
    ) -> Explanation:
        """The k items of the user's history that added most to the score of `item`.

        `user` may be None with a `history`. The result has `reasons` in plain words, and states
        its method and whether it is exact.
        """
        from graphcf.recommend.explaining import explain

        index, request = (
            _index_of(self.pipeline.items, item, "item"),
            Request(user, history=history, cart=cart),
        )
        if len(request.users or ()) != 1:
            raise DataError("An explanation is for one list. Give one user id, or a history.")
        return explain(self.pipeline, find_users(self.pipeline, request)[0], index, checked_k(k))

    def _with(self, **changes: Any) -> Recommender:
        return Recommender(replace(self.pipeline, **changes), self.parameters, self.recipe)

    @cached_property
    def _similar_items(self) -> SimilarItems:
        return SimilarItems(self.pipeline, self._one_user)

    @cached_property
    def _audiences(self) -> Audiences:
        return Audiences(self.data)

    @cached_property
    def _user_similarity(self) -> Correlation | Cosine:
        return similarity_of(self.scorer.vectors, self.data.pairs, items=False)


def load(path: PathLike) -> Recommender:
    """Open a model file: verified, memory-mapped, and with no code in it to run."""
    return Recommender(*read_model(path))


def _index_of(ids: IdMap, one: Any, kind: str) -> int:
    if (index := ids.index(one if type(one) in (str, int) else id_list([one])[0])) < 0:
        raise UnknownIdError(f"The model has no {kind} {one!r:.60}. Check the id, or update it.")
    return index
