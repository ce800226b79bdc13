"""A trained model's answers in a fold's numbers, whatever log it was trained on."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from graphcf.backends import Backend
from graphcf.core.errors import DataError
from graphcf.data.events import format_time
from graphcf.data.interactions import Interactions
from graphcf.data.joining import unseen_events
from graphcf.data.pairs import Pairs
from graphcf.evaluation.evaluator import Evaluator
from graphcf.recommend.recommender import Recommender
from graphcf.recommend.request import Request
from graphcf.scoring import UserBatch
from graphcf.scoring.users import fresh_events, usual_type


class ModelAnswers:
    """Lists as a caller would get them under `rules`, which are options of a request."""

    def __init__(
        self, model: Recommender, evaluator: Evaluator, backend: Backend, rules: Mapping[str, Any]
    ) -> None:
        self._model, self._backend, self._rules = model, backend, rules
        self._train, self._repeats, data = evaluator.train, evaluator.repeats, model.data
        self._is_own = data.pairs is self._train.pairs and data.all_items is self._train.all_items
        if not self._is_own:
            self._users = np.append(data.all_users.translate(self._train.users), np.int32(-1))
            self._theirs = data.items.translate(self._train.items)
            self._ours = np.append(evaluator.item_numbers(data.all_items), np.int32(-1))

    def lists(self, users: UserBatch, k: int, seen: bool) -> np.ndarray:
        asked = users if self._is_own else self._translated(users, seen)
        request = Request(k=k, seen=seen, **self._rules)
        top = self._model.pipeline.rank(self._backend, request, asked)[1][0]
        return top if self._is_own else self._ours[top]

    def similar(self, item: int, k: int) -> np.ndarray:
        """Empty, like `audience`, if the model lacks the item."""
        (one,) = self._train.items.decode([item])
        ids = self._model.similar_items(one, k)["id"] if self._knows(item) else []
        return self._train.items.encode(ids)

    def audience(self, item: int, k: int) -> np.ndarray:
        (one,), model = self._train.items.decode([item]), self._model
        is_offered = self._knows(item) and str(one) not in model.blocked
        ids = model.audience(one, k, seen=self._repeats)["id"] if is_offered else []
        return self._train.users.encode(ids)

    def _knows(self, item: int) -> bool:
        return self._is_own or self._theirs[item] >= 0

    def _translated(self, users: UserBatch, seen: bool) -> UserBatch:
        """What a user took since the model was trained is barred, as it is for its rivals."""
        data, fresh, excluded = self._model.data, users.fresh, users.excluded(seen)
        items = self._theirs[excluded.indices]
        keys = (excluded.user_indices().astype(np.int64) << 32 | items)[items >= 0]
        barred = Pairs.from_keys(np.unique(keys), len(users), len(data.items))
        if fresh is not None:
            fresh = fresh._replace(items=self._theirs[fresh.items])
            fresh, names, types = fresh.select(fresh.items >= 0), data.type_names, None
            if names and fresh.types is not None:
                own = self._train.type_names
                places = [names.index(n) if n in names else usual_type(data) for n in own]
                types = np.array(places, np.uint8)[fresh.types]
            assert fresh.origins is not None
            fresh = fresh_events(data, fresh.indptr, fresh.items, fresh.origins, types)
        rows = self._users[np.where(users.rows < len(self._train.users), users.rows, -1)]
        return UserBatch(data, rows, fresh, barred)


def check_trained(
    label: str, model: Recommender, train: Interactions, test: Interactions, cut: int | None
) -> None:
    """Refuse a model that has learned from the test, or that is for other data."""
    data = model.data
    if data.items.translate(train.items).max() < 0:
        raise DataError(f"The model {label} has none of the data's items. Give its own log.")
    if cut is not None and data.pairs.times is not None:
        if (latest := int(data.pairs.times.max())) >= cut:
            raise DataError(
                f"The model {label} has learned from events up to {format_time(latest)}, and the "
                f"test begins at {format_time(cut)}. Give a later --at, or train it on the events "
                "before the test."
            )
        return
    leaked = _has_pair(data, test) & ~_has_pair(train, test)
    if data.pairs.times is not None and test.pairs.times is not None:
        leaked |= ~unseen_events(data, test) & unseen_events(train, test)
    if leaked.any():
        raise DataError(
            f"The model {label} has learned from {leaked.sum():,} of the test's events. Give "
            "--test data that it has not seen, or train it on the half that `graphcf split` writes."
        )


def _has_pair(known: Interactions, test: Interactions) -> np.ndarray:
    """For each test event, whether its pair is among those that lists should foretell."""
    events = test.events()
    users = known.users.translate(test.all_users)[events.users]
    items = known.items.translate(test.all_items)[events.items]
    return (users >= 0) & (items >= 0) & (known.target_pairs.find(users, items) >= 0)
