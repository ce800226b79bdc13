"""A trained model: the one ranker behind the library and the command line."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from numbers import Real
from typing import Any

import numpy as np

from graphcf.backends import open_backend
from graphcf.data.interactions import Interactions
from graphcf.data.pairs import Pairs
from graphcf.errors import DataError, TrainingError
from graphcf.files import PathLike
from graphcf.ranking.arguments import as_list, checked_k
from graphcf.ranking.model_file import MODEL, POPULAR, ModelContents, read_model, write_model
from graphcf.ranking.one_user import OneUserRanker
from graphcf.ranking.recommendations import Recommendations
from graphcf.ranking.scorers import PopularityScorer, Ranked, StoredScorer, user_chunks

_SOURCES = np.array([POPULAR, MODEL], dtype=object)


class Recommender:
    """Ranks items for users, in their own ids. `fit` and `graphcf.load` return one."""

    def __init__(self, contents: ModelContents) -> None:
        self._contents = contents

    @classmethod
    def from_training(
        cls,
        data: Interactions,
        scorer: StoredScorer,
        parameters: Mapping[str, np.ndarray],
        recipe: Mapping[str, Any],
        repeats: bool = False,
    ) -> Recommender:
        """Join what training made with what it was trained on. `recipe` must be JSON-able."""
        try:
            scorer.check(data.pairs)
        except ValueError as error:
            raise TrainingError(f"Training gave no usable model: {error}.") from error
        scorers = {MODEL: scorer, POPULAR: PopularityScorer.from_pairs(data.pairs)}
        return cls(ModelContents(data, scorers, dict(parameters), dict(recipe), repeats))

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

    def __repr__(self) -> str:
        return f"Recommender({self.recipe.get('model')!r}, {self.data!r})"

    def save(self, path: PathLike) -> None:
        """Write one file that needs nothing else. A failure leaves an earlier file whole."""
        write_model(path, self._contents)

    def recommend(
        self,
        users: Any,
        k: int = 10,
        allow: Any = None,
        deny: Any = None,
        *,
        threads: int | None = None,
    ) -> Recommendations:
        """The k best unseen items for one user id, or for each of several in the order given.

        An unknown user gets the most popular items, with the source "popular". Only items in
        `allow` (if given) and not in `deny` are offered; ids there that the model lacks have no
        effect. A list is shorter than k only when too few items qualify.
        """
        return Recommendations.join(self.stream(_id_list(users), k, allow, deny, threads=threads))

    def recommend_all(
        self, k: int = 10, allow: Any = None, deny: Any = None, *, threads: int | None = None
    ) -> Recommendations:
        """`recommend` for every user of the model."""
        return Recommendations.join(self.stream(None, k, allow, deny, threads=threads))

    def stream(
        self,
        users: Any = None,
        k: int = 10,
        allow: Any = None,
        deny: Any = None,
        *,
        threads: int | None = None,
    ) -> Iterator[Recommendations]:
        """The rows of `recommend` in chunks of bounded size, by default for every user.

        A user's list is never split. There is always a first chunk, so that writers see columns.
        """
        # Not a generator itself: bad arguments are refused here, before any output is opened.
        n_items = len(self.data.items)
        k = min(checked_k(k), n_items)
        eligible = self._eligible(allow, deny)
        if eligible is not None:
            k = min(k, max(1, int(np.count_nonzero(eligible))))
        if users is None:
            rows, labels = np.arange(len(self.data.users), dtype=np.int32), None
        else:
            rows, labels = self._find_users(_id_list(users))
        alone = len(rows) == 1 and threads in (None, 1)
        backend = OneUserRanker() if alone else open_backend(threads=threads)

        def rank(rows: np.ndarray) -> Ranked:
            known = rows >= 0
            if known.all():
                return self.scorer.top_k(backend, self.data.pairs, rows, k, eligible, self.repeats)
            nobody = Pairs(np.zeros(2, np.int64), np.zeros(0, np.int32), n_items)
            popular = self._contents.scorers[POPULAR]
            fallback = popular.top_k(backend, nobody, np.zeros(1, np.int32), k, eligible)
            top, scores = (np.repeat(part, len(rows), axis=0) for part in fallback)
            if known.any():
                top[known], scores[known] = rank(rows[known])
            return top, scores

        if not len(rows):
            return iter([self._rows([], rows, np.zeros((0, k), np.int32), np.zeros((0, k), "f4"))])
        return (
            self._rows(
                self.data.users.decode(rows[chunk]) if labels is None else labels[chunk],
                rows[chunk],
                *rank(rows[chunk]),
            )
            for chunk in user_chunks(len(rows), n_items, k)
        )

    def _eligible(self, allow: Any, deny: Any) -> np.ndarray | None:
        if allow is None and deny is None:
            return None
        items = self.data.items
        # One spare place at the end takes the index -1 of unknown ids.
        eligible = np.full(len(items) + 1, allow is None)
        for ids, verdict in ((allow, True), (deny, False)):
            if ids is not None:
                eligible[items.encode(_id_list(ids))] = verdict
        return eligible[:-1]

    def _find_users(self, ids: list[Any]) -> tuple[np.ndarray, list[Any]]:
        """Each user's index or -1, and their id as the model spells it, or else as given."""
        rows = self.data.users.encode(ids)
        labels = self.data.users.decode(np.maximum(rows, 0))
        unknown = np.flatnonzero(rows < 0).tolist()
        if unknown:
            # A column holds one type, so integers turn to text beside an id that is text.
            as_integers = isinstance(labels[0], int) and all(
                isinstance(ids[at], int | np.integer) and -(2**63) <= ids[at] < 2**63
                for at in unknown
            )
            for at in unknown:
                labels[at] = ids[at]
            labels = list(map(int if as_integers else str, labels))
        return rows, labels

    def _rows(
        self, labels: list[Any], rows: np.ndarray, top: np.ndarray, scores: np.ndarray
    ) -> Recommendations:
        filled = top >= 0
        user, position = np.nonzero(filled)
        items = top[filled]
        columns: dict[str, Any] = {
            "user": np.array(labels, dtype=object)[user].tolist(),
            "item": self.data.items.decode(items),
            "rank": position + 1,
            "score": scores[filled],
            "source": _SOURCES.take(rows >= 0)[user].tolist(),
        }
        if self.data.catalog is not None:
            columns["name"] = self.data.catalog.names(items)
        return Recommendations(columns)


def load(path: PathLike) -> Recommender:
    """Open a model file: verified, memory-mapped, and with no code in it to run."""
    return Recommender(read_model(path))


def _id_list(ids: Any) -> list[Any]:
    values = as_list(ids)
    if getattr(ids, "ndim", 1) > 1 or hasattr(ids, "columns"):  # would give its column names
        raise DataError("Ids were given as a table. Give one column of it.")
    for kind in set(map(type, values)):
        if not issubclass(kind, str | Real) or kind is bool:
            example = next(value for value in values if type(value) is kind)
            raise DataError(f"{example!r:.60} is not an id. Ids are text or whole numbers.")
    return values
