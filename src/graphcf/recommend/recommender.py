"""A trained model: the one ranker behind the library and the command line."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, TypedDict, Unpack

import numpy as np

from graphcf.backends import open_backend
from graphcf.backends.protocol import Device, RankingBackend
from graphcf.core.errors import DataError, TrainingError, UnknownIdError
from graphcf.core.files import PathLike
from graphcf.core.ranks import ALONE, Ranks
from graphcf.data.ids import IdMap
from graphcf.data.interactions import Interactions
from graphcf.graph.edge_weights import EdgeWeights
from graphcf.recommend import explaining, labelling
from graphcf.recommend.arguments import (
    checked_id,
    checked_k,
    checked_popularity,
    for_candidates,
    id_list,
)
from graphcf.recommend.askers import UserBatch
from graphcf.recommend.eligibility import Eligibility
from graphcf.recommend.histories import Histories
from graphcf.recommend.index_search import IndexSearch, search_if_installed
from graphcf.recommend.model_file import MODEL, POPULAR, ModelContents, read_model, write_model
from graphcf.recommend.ranker import Ranker
from graphcf.recommend.recommendations import Entries, Explanation, Recommendations
from graphcf.scoring.blend_scorer import BlendScorer
from graphcf.scoring.fold_in_fitting import fit_fold_in
from graphcf.scoring.index import DEFAULT_RECALL, ItemIndex
from graphcf.scoring.one_user import OneUserRanker
from graphcf.scoring.scorers import PopularityScorer, StoredScorer, user_chunks
from graphcf.scoring.similarity import Similarity, similarity_of


class ListOptions(TypedDict, total=False):
    """The keywords of `Recommender.stream`."""

    history: Any
    filters: Any
    seen: bool | None
    popularity: float
    exact: bool
    threads: int | None
    device: str | Device
    ranks: Ranks


class Recommender:
    """Ranks items for users, in their own ids. `fit` and `graphcf.load` return one."""

    def __init__(self, contents: ModelContents) -> None:
        self._contents, self._histories = contents, Histories(contents)
        self._eligibility = Eligibility(contents.data)
        vectors = self.scorer.vectors
        self._one_user = OneUserRanker(vectors.item_vectors if vectors else None)

    @classmethod
    def from_training(
        cls,
        data: Interactions,
        scorer: StoredScorer,
        parameters: Mapping[str, np.ndarray],
        recipe: Mapping[str, Any],
        repeats: bool = False,
        edges: EdgeWeights | None = None,
        backend: RankingBackend | None = None,
    ) -> Recommender:
        """Join what training made with what it was trained on. `recipe` must be JSON-able.

        `edges` is how training weighed the pairs, which the fold-in then does too.
        """
        try:
            scorer.check(data.pairs)
        except ValueError as error:
            raise TrainingError(f"Training gave no usable model: {error}.") from error
        scorers = {MODEL: scorer, POPULAR: PopularityScorer.from_pairs(data.pairs)}
        fold_in = None
        if scorer.vectors:
            # A filter makes up for what the start misses, and steps would double a request's cost.
            steps = 0 if isinstance(scorer, BlendScorer) and scorer.evened else 2
            backend, edges = backend or open_backend(), edges or EdgeWeights()
            fold_in = fit_fold_in(backend, scorer.vectors, data.pairs, edges, steps)
        return cls(ModelContents(data, scorers, dict(parameters), dict(recipe), repeats, fold_in))

    @property
    def data(self) -> Interactions:
        """The training data: ids, each user's history, and the catalogue."""
        return self._contents.data

    @property
    def scorer(self) -> StoredScorer:
        """What ranks for known users."""
        return self._contents.scorers[MODEL]

    @property
    def parameters(self) -> dict[str, np.ndarray]:
        """The trained arrays by name."""
        return self._contents.parameters

    @property
    def recipe(self) -> dict[str, Any]:
        """The model's name, its full settings and the seed."""
        return self._contents.recipe

    @property
    def repeats(self) -> bool:
        """Whether lists may hold items that the user already has."""
        return self._contents.repeats

    @property
    def index(self) -> ItemIndex | None:
        """What `with_index` made. Printing it says what it reached."""
        return self._contents.index

    def with_index(
        self, recall: float = DEFAULT_RECALL, *, threads: int | None = None
    ) -> Recommender:
        """The same model with an approximate index, for catalogues of very many items.

        Its lists aim to hold the share `recall` of the exact top 20. It needs `graphcf[ann]`.
        """
        from graphcf.recommend.index_building import build_index

        index = build_index(self._contents, recall, threads)
        return Recommender(replace(self._contents, index=index))

    def without_index(self) -> Recommender:
        return Recommender(replace(self._contents, index=None))

    def __repr__(self) -> str:
        return f"Recommender({self.recipe.get('model')!r}, {self.data!r})"

    def save(self, path: PathLike) -> None:
        """Write one file that needs nothing else. A failure leaves an earlier file whole."""
        write_model(path, self._contents)

    def export(self, folder: PathLike) -> dict[str, Any]:
        """Write the vectors and ids as Parquet and .npy.

        The result's "left_out" names the parts of the model that inner products do not give.
        """
        from graphcf.recommend.exporting import export

        return export(self._contents, folder)

    def recommend(
        self,
        users: Any = None,
        k: int = 10,
        allow: Any = None,
        deny: Any = None,
        **options: Unpack[ListOptions],
    ) -> Recommendations:
        """The k best items for one user id, for each of several, or for a `history` alone.

        An unknown user with no history gets the most popular items, with the source "popular".
        A list is shorter than k only when too few items qualify. `stream` has the options.
        """
        if users is None and options.get("history") is None:
            raise DataError("There is nobody to recommend for. Give user ids, or a history.")
        return Recommendations.join(self.stream(users, k, allow, deny, **options))

    def recommend_all(
        self, k: int = 10, allow: Any = None, deny: Any = None, **options: Unpack[ListOptions]
    ) -> Recommendations:
        """`recommend` for every user of the model."""
        return Recommendations.join(self.stream(None, k, allow, deny, **options))

    def rank(
        self, users: Any, candidates: Any, deny: Any = None, **options: Unpack[ListOptions]
    ) -> Recommendations:
        """All of the `candidates` in order, seen ones too. `users` may be None with a history."""
        ids = id_list(candidates)
        k, options["seen"] = for_candidates(ids, options.get("seen"))
        lists = self.recommend(users, k, ids, deny, **options)
        unknown = [ids[at] for at in (self.data.items.encode(ids) < 0).nonzero()[0]]
        return Recommendations(lists.columns, [*lists.unknown_items, *unknown])

    def stream(
        self,
        users: Any = None,
        k: int = 10,
        allow: Any = None,
        deny: Any = None,
        *,
        history: Any = None,
        filters: Any = None,
        seen: bool | None = None,
        popularity: float = 0.0,
        exact: bool = False,
        threads: int | None = None,
        device: str | Device = "cpu",
        ranks: Ranks = ALONE,
    ) -> Iterator[Recommendations]:
        """The rows of `recommend` in chunks of bounded size, by default for every user.

        A user's list is never split. There is always a first chunk, so that writers see columns.

        - `history`: one user's items, or a mapping from users to theirs. A known user's are added
          to what the model has.
        - `allow`, `deny`: only these items, and never those.
        - `filters`: conditions on the catalogue, such as ["genres=Comedy", "price<20"].
        - `seen`: whether a list may hold the user's own items. By default, as it was trained.
        - `popularity`: above 0 for more popular items, and below 0 for less popular ones.
        - `exact`: score every item, even if the model has an index.
        - `device`: where inner products are ranked.
        - `ranks`: processes that share out the chunks. The first of them gets them all.
        """
        # Not a generator itself: bad arguments are refused here, before any output is opened.
        n_items = len(self.data.items)
        k = min(checked_k(k), n_items)
        if choice := self._eligibility.choice(allow, deny, filters):
            k = min(k, max(1, choice.count))
        askers = UserBatch.find(self.data, users, history)
        alone = (
            len(askers.rows) <= 1 and threads in (None, 1) and device == "cpu" and ranks is ALONE
        )
        backend = self._one_user if alone else open_backend(device, threads)
        options = choice, self.repeats if seen is None else seen, checked_popularity(popularity)
        search = None if exact else self._search
        ranker = Ranker(self._contents, self._histories, backend, k, *options, search)
        if alone:
            return iter([labelling.lists(ranker, askers)])
        chunks = list(user_chunks(len(askers.rows), n_items, k)) or [slice(0)]
        return ranks.in_turns(lambda chunk: labelling.lists(ranker, askers.part(chunk)), chunks)

    def similar_items(
        self, item: Any, k: int = 10, allow: Any = None, deny: Any = None, *, filters: Any = None
    ) -> Entries:
        """The k items that the same users go for. Scores run from -1 to 1."""
        data = self._contents.data
        index = _index_of(data.items, item, "item")
        choice = self._eligibility.choice(allow, deny, filters)
        closest = self._item_similarity.closest(
            index, checked_k(k), choice.mask if choice else None
        )
        return Entries(labelling.entries(data, data.items, *closest))

    def similar_users(self, user: Any, k: int = 10) -> Entries:
        """The k users who go for the same items. Scores run from -1 to 1."""
        index = _index_of(self.data.users, user, "user")
        closest = self._user_similarity.closest(index, checked_k(k))
        return Entries(labelling.entries(self.data, self.data.users, *closest))

    def explain(self, user: Any, item: Any, k: int = 5, *, history: Any = None) -> Explanation:
        """The k items of the user's history that added most to the score of `item`.

        `user` may be None with a `history`. The result states its method, and whether it is exact.
        """
        index, k = _index_of(self.data.items, item, "item"), checked_k(k)
        askers = UserBatch.find(
            self.data, [] if user is None and history is None else user, history
        )
        if len(askers.rows) != 1:
            raise DataError("An explanation is for one list. Give one user id, or a history.")
        own = self._histories.joined(askers.rows, askers.baskets or [np.zeros(0, np.int32)])
        scorer = self._contents.scorers[POPULAR]
        if len(own):
            scorer = self._histories.scorer(self._one_user, askers.rows, own)
        values, method, exact = explaining.shares(scorer, self._contents.fold_in, own, index)
        best = np.argsort(-values, kind="stable")[: min(k, np.count_nonzero(values > 0))]
        reasons = own.indices[best], values[best].astype("f4")
        columns = labelling.entries(self.data, self.data.items, *reasons)
        return Explanation(columns, explaining.score(scorer, own, 0, index), method, exact)

    @cached_property
    def _search(self) -> IndexSearch | None:
        return search_if_installed(self.index) if self.index else None

    @cached_property
    def _item_similarity(self) -> Similarity:
        return similarity_of(self.scorer, self.data.pairs, items=True)

    @cached_property
    def _user_similarity(self) -> Similarity:
        return similarity_of(self.scorer, self.data.pairs, items=False)


def load(path: PathLike) -> Recommender:
    """Open a model file: verified, memory-mapped, and with no code in it to run."""
    return Recommender(read_model(path))


def _index_of(ids: IdMap, one: Any, kind: str) -> int:
    if (index := ids.index(checked_id(one))) < 0:
        raise UnknownIdError(f"The model has no {kind} {one!r:.60}. Check the id, or update it.")
    return index
