"""A model that is ready for requests."""

import time
from functools import cached_property

import numpy as np

from graphcf.core.hot_loops import stop_interpreting
from graphcf.recommend.caps import warm_caps
from graphcf.recommend.recommender import Recommender
from graphcf.recommend.request import ANONYMOUS
from graphcf.scoring.one_user import CALLS_BEFORE_SKETCH
from graphcf.server.finding import Finder

# Up to these sizes, one user's list takes a few milliseconds.
_QUICK_VALUES = 1 << 24
_QUICK_HISTORY = 2000
_VALUES_FOR_AN_ITEM = 16  # what selecting the best costs, beside the inner product


class Served:
    def __init__(
        self, model: Recommender, sha256: str | None = None, written: float | None = None
    ) -> None:
        self.model, self.sha256 = model, sha256
        self.written = time.time() if written is None else written
        """When its file was written, in seconds since 1970. Without a file, now."""
        self.finder = Finder(model.pipeline)
        data, vectors = model.data, model.scorer.vectors
        width = _VALUES_FOR_AN_ITEM + (vectors.item_vectors.shape[1] if vectors else 0)
        self._is_small = len(data.items) * width <= _QUICK_VALUES
        (heavy,) = (np.diff(data.pairs.indptr) > _QUICK_HISTORY).nonzero()
        self._heavy_users = frozenset(map(str, data.users.decode(heavy)))
        self.indexed_rules: set[tuple[str, ...]] = set()
        """The rules of recent answers. They are slow only the first time, which indexes."""
        _warm(model)

    def is_quick_for(self, user: str | int | None) -> bool:
        return self._is_small and str(user) not in self._heavy_users

    @cached_property
    def newest_event(self) -> float | None:
        """In seconds since 1970. The pairs' times are the events' without stray dates."""
        times = self.model.data.pairs.times
        return None if times is None else int(times.max()) / 1e6


def _warm(model: Recommender) -> None:
    """Take every path that loads a kernel, so that no request waits for the compiler."""
    stop_interpreting()
    (user,), basket = model.data.users.decode([0]), model.data.items.decode([0])
    for _ in range(CALLS_BEFORE_SKETCH):
        model.recommend(user, exact=True)  # an index leaves some requests to the sketch
        model.recommend(history=basket)
    model.recommend(user, cart=basket)
    warm_caps()
    last = model.pipeline.items.decode([len(model.pipeline.items) - 1])  # a new item, if any is
    model.rank(user, basket + last, history=last)
    for users in ([user], [user, ANONYMOUS]):
        for history in (None, dict.fromkeys(users, basket)):
            for popularity in (0.0, 1.0):
                model.recommend(users, history=history, popularity=popularity, threads=1)
