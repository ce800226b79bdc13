"""The ranker: for each kind of request, where its candidates come from and what reorders them."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache

import numpy as np

from graphcf.backends.protocol import RankingBackend
from graphcf.core.tensorfile import join_groups, pick_group
from graphcf.core.threads import in_parallel
from graphcf.data.histories import Histories
from graphcf.ranker.features import OWN, Features
from graphcf.ranker.likeness import Likeness
from graphcf.ranker.network import Network
from graphcf.scoring import Blend, Repeats, Signal, UserBatch, Weighted
from graphcf.scoring.base import Normalized, Ranked
from graphcf.scoring.history_table import HistoryTable

KINDS = RETURNING, HISTORY, FRESH, CART, SIMILAR = (
    "returning",
    "history",
    "fresh",
    "cart",
    "similar",
)
"""A known user; a short history alone; fresh events of a known user, or many of a stranger; a cart;
an item's neighbours.
"""

DEPTH = 150
"""How many candidates are reordered."""

_USERS_AT_ONCE = 32  # their features stay in the cache
_OWN_ITEM_LIFT = 3.0


class Ranker:
    """A kind of request that has no network is answered by the model's scorer alone."""

    def __init__(self, features: Features, networks: Mapping[str, Network], scorer: Signal) -> None:
        self.features, self.networks = features, dict(networks)
        # The ranker makes up for what a fold-in's steps would add.
        scorer, self.scale = scorer.without_fold_in_steps().standardized()
        graphs, layout = features.graphs, features.layout
        self._scorer, self._likeness = scorer, Likeness(scorer.vectors) if scorer.vectors else None

        # Without repeats, the scorer knows nothing of the items that a user has only viewed.
        lift = [Repeats(_OWN_ITEM_LIFT, 1.0)] * any(map(_is_type, layout.graphs[OWN]))

        @cache
        def source(table: HistoryTable | None) -> Signal:
            terms = [Normalized(table), *lift] if table else lift
            extras = [Weighted(each, 1 / self.scale) for each in terms]
            return Blend([*extras, Weighted(scorer)]) if extras else scorer

        known = HistoryTable(graphs["onward"], "recent") if "onward" in graphs else None
        onward = known or HistoryTable(graphs["together"], "fresh")
        cart = HistoryTable(graphs["baskets"], "cart") if "baskets" in graphs else onward
        self._tables = {
            RETURNING: known,
            FRESH: known,
            HISTORY: onward,
            SIMILAR: onward,
            CART: cart,
        }
        self.sources = {kind: source(table) for kind, table in self._tables.items()}
        """The scorer, with the cheap signals that bring up what it would miss."""

    def features_of(self, kind: str, histories: Histories, candidates: Ranked) -> np.ndarray:
        top, scores = candidates
        sources = self._tables[kind], self._likeness
        return self.features.of(histories, top, scores * np.float32(self.scale), *sources)

    def keeps_first_stage(self, kind: str) -> bool:
        """Whether the candidates come in the order of the model's own scores."""
        return kind == RETURNING and self.sources[kind] is self._scorer

    def reordered(
        self,
        backend: RankingBackend,
        kind: str,
        users: UserBatch,
        candidates: Ranked,
        lift: np.ndarray | None = None,
        boosts: np.ndarray | None = None,
    ) -> Ranked:
        """Candidates past DEPTH stay in their order, with scores just below the others'.

        `lift` has a number for each item, which the candidates' scores have had added already.
        `boosts` is a further part of each candidate's score, which its new score gets too.
        """
        top, scores = candidates
        head, network = np.ascontiguousarray(top[:, :DEPTH]), self.networks[kind]
        if not head.size:
            return candidates

        plain = scores[:, :DEPTH] if boosts is None else (scores - boosts)[:, :DEPTH]
        if lift is not None:
            plain = self.sources[kind].scores_at(backend, users, np.maximum(head, 0))

        def scored(some: slice) -> np.ndarray:
            part = head[some], plain[some]
            return network.scores(self.features_of(kind, users[some].histories, part))

        if len(users) <= _USERS_AT_ONCE:
            new = scored(slice(0, len(users)))
        else:
            blocks = list(users.chunks(DEPTH, _USERS_AT_ONCE))
            new = np.concatenate(in_parallel(scored, blocks, getattr(backend, "threads", 1)))
        if lift is not None:
            new += lift[head]
        if boosts is not None:
            new += boosts[:, :DEPTH]
        new[head < 0] = -np.inf
        order = np.arange(len(top))[:, None], np.lexsort((head, -new))
        if top.shape[1] <= DEPTH:
            return head[order], new[order]
        with np.errstate(invalid="ignore"):  # a short list ends in −∞
            below = scores[:, DEPTH:] - scores[:, DEPTH - 1 : DEPTH] + new[order][:, -1:] - 1e-3
        below[top[:, DEPTH:] < 0] = -np.inf
        return np.hstack([head[order], top[:, DEPTH:]]), np.hstack([new[order], below])

    def to_arrays(self) -> dict[str, np.ndarray]:
        networks = {kind: network._asdict() for kind, network in self.networks.items()}
        return join_groups({"features": self.features.to_arrays(), **networks})

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray], scorer: Signal, n_items: int) -> Ranker:
        """Raises ValueError, KeyError or TypeError for arrays that it cannot have written."""
        features = Features.from_arrays(pick_group(arrays, "features"))
        features.check(n_items)
        return cls(features, networks_from(arrays, features.width), scorer)


def networks_from(arrays: Mapping[str, np.ndarray], width: int) -> dict[str, Network]:
    networks = {kind: Network(**own) for kind in KINDS if (own := pick_group(arrays, kind))}
    for network in networks.values():
        network.check(width)
    return networks


def _is_type(reading: str) -> bool:
    return reading.startswith("type ")
