"""A model's new items: their lists, their nearest items, and their stand-ins in a history."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from functools import cached_property, lru_cache
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from graphcf.backends.protocol import RankingBackend, Sparse
from graphcf.backends.rows import block_width
from graphcf.content.affinity import Calibration, ContentScorer, event_weights, rows_of, transposed
from graphcf.content.merging import log_ranks, merged
from graphcf.core.tensorfile import check_array, join_groups, pick_group
from graphcf.data.interactions import Interactions
from graphcf.data.pairs import Pairs
from graphcf.data.texts import Texts
from graphcf.graph.terms import Terms
from graphcf.scoring.base import Ranked, Shares, concatenated
from graphcf.scoring.one_user import BARRED, OneUserRanker, best_of
from graphcf.scoring.table import check_table
from graphcf.scoring.users import ItemSet, Limits, UserBatch

_SHORTLIST = 8192  # of the likeliest new items: those for a list that proven items can fill
_STAND_INS, _SHORT_HISTORY = 3, 2
_NEIGHBOURS, _ITEMS_KEPT = 50, 4096
_BOOSTS_KEPT, _MOST_REASONS = 32, 3
_NO_LIFT, _ROWS = np.zeros(0, np.float32), np.arange(64, dtype=np.int32)
_LETTER = re.compile("the word [a-z]")
_MATRICES = "terms", "profiles"
_AVOIDED: WeakKeyDictionary[Interactions, Pairs] = WeakKeyDictionary()


@dataclass(eq=False)
class NewItems:
    """Items are numbered as in `all_items`. `affinity` has the formula for their scores."""

    items: np.ndarray
    """In rising order: proven items with too few users to stand alone, and those with none."""
    priors: np.ndarray
    """How well each is expected to sell, to anybody."""
    is_arrival: np.ndarray
    """Which of them came with an update, and so are not dead stock."""
    terms: Sparse
    """All items × terms."""
    profiles: Sparse
    """All items × the terms that they and their neighbours have."""
    term_weights: np.ndarray
    term_fields: np.ndarray
    field_weights: np.ndarray
    labels: np.ndarray
    """The terms in words, with `label_offsets`."""
    label_offsets: np.ndarray
    popularity: np.ndarray
    """From 0 to 1 for each proven item. It settles ties."""
    calibration: Calibration

    # Lists.

    def added_to(
        self,
        proven: Ranked,
        backend: RankingBackend,
        users: UserBatch,
        limits: Limits,
        lift: np.ndarray | None,
    ) -> Ranked:
        """The lists with new items where they belong. `limits` and `lift` cover all items."""
        (top, scores), (k, excluded, allowed) = proven, limits
        if len(self.items) <= _SHORTLIST or top.shape[1] < k or top[:, -1].min() < 0:
            scorer, priors = self._all, self._boosted_priors(lift)
        else:
            scorer = self.shortlist if lift is None else self._boosted_shortlist(lift)
            priors = scorer.priors
        mask, odds = (allowed.mask, self._odds(allowed, scorer)) if allowed else (None, 1.0)
        _, _, intercept, slope, max_share = self.calibration
        items, lift = scorer.items, _NO_LIFT if lift is None else lift

        def block(some: slice) -> Ranked:
            events = event_weights(users[some].histories)
            own = Pairs(excluded.indptr[some.start : some.stop + 1], excluded.indices, 0)
            content, kept = scorer.scores(backend, events, priors, own, mask)
            nothing = np.zeros(len(kept) + 1, np.int64), excluded.indices[:0], _ROWS[: len(kept)]
            best = backend.top_in_columns(content, min(k, len(items)), *nothing)
            new = log_ranks(*best, items, kept, odds, lift, intercept, slope, max_share)
            return merged(top[some], scores[some], lift, *new, k)

        if (count := len(users.rows)) == 1:
            return block(slice(0, 1))
        size = min(block_width(len(items)), len(_ROWS))
        return concatenated(block(slice(at, min(at + size, count))) for at in range(0, count, size))

    def _odds(self, allowed: ItemSet, scorer: ContentScorer) -> float:
        """The share of the proven items that are allowed, over that of the scorer's."""
        proven = np.count_nonzero(allowed.mask[: len(self.popularity)]) / len(self.popularity)
        new = np.count_nonzero(allowed.mask.take(scorer.items)) / len(scorer.items)
        return max(proven, 1e-7) / max(new, 1e-7)

    def excluded(self, users: UserBatch, repeats: bool) -> Pairs:
        """`users.excluded`, with the new items that the log says they avoid."""
        excluded = users.excluded(repeats)
        if avoided := _avoided_new_items(users.data):
            (known,) = (users.rows >= 0).nonzero()
            if own := avoided.take(users.rows[known]):
                keys = np.union1d(excluded.keys(), known[own.user_indices()] << 32 | own.indices)
                return Pairs.from_keys(keys, *excluded.shape)
        return excluded

    @cached_property
    def _all(self) -> ContentScorer:
        return self._scorer(self.priors, len(self.items))

    @cached_property
    def shortlist(self) -> ContentScorer:
        is_short = len(self.items) <= _SHORTLIST
        return self._all if is_short else self._scorer(self.priors, _SHORTLIST)

    def _boosted_shortlist(self, lift: np.ndarray) -> ContentScorer:
        """Requests with the same boosts share their array, so the last few are kept."""
        if (kept := self._by_lift.get(id(lift))) is None:
            if len(self._by_lift) >= _BOOSTS_KEPT:
                self._by_lift.clear()
            scorer = self._scorer(self._boosted_priors(lift), _SHORTLIST)
            kept = self._by_lift[id(lift)] = scorer, lift  # no other array can take its id
        return kept[0]

    @cached_property
    def _by_lift(self) -> dict[int, tuple[ContentScorer, np.ndarray]]:
        return {}

    def _boosted_priors(self, lift: np.ndarray | None) -> np.ndarray:
        if lift is None:
            return self.priors
        return self.priors * np.exp((lift[self.items] / self.calibration.power).clip(-30, 30))

    def _scorer(self, priors: np.ndarray, most: int) -> ContentScorer:
        best = np.sort(best_of(priors, most)) if len(priors) > most else slice(None)
        shared = self.terms, self.profiles, self.term_weights, self.calibration
        return ContentScorer(self.items[best], priors[best], *shared)

    # One item's neighbours.

    def describes(self, item: int) -> bool:
        """Whether content says more of an item than its events do."""
        if item >= len(self.popularity):
            return True
        is_young = self.items.take(self.items.searchsorted(item), mode="clip") == item
        return bool(is_young and self.terms.indptr[item + 1] > self.terms.indptr[item])

    def nearest(self, item: int, k: int = 10) -> tuple[np.ndarray, np.ndarray]:
        """Up to k proven items that share terms with it, best first, and weights that sum to 1."""
        items, cosines = (each[:k] for each in self._neighbours(item))
        weights = np.square(cosines[cosines > 0.01])
        return items[: len(weights)], weights / weights.sum()

    @cached_property
    def _neighbours(self) -> Callable[[int], Ranked]:
        def found(item: int) -> Ranked:
            cosines = self.cosines(item)[: len(self.popularity)]
            # Of two items that are as alike, the one with more users says more.
            best = best_of(cosines * (1 + 0.3 * self.popularity), _NEIGHBOURS)
            return best.astype(np.int32), cosines[best]

        return lru_cache(_ITEMS_KEPT)(found)

    def cosines(self, item: int) -> np.ndarray:
        """Of its terms with those of every other item."""
        (by_item, by_term), backend = self._tf_idf, OneUserRanker()
        start, stop = by_item.indptr[item : item + 2]
        own = by_item.indices[start:stop], by_item.values[start:stop] * np.float32(0.999)
        out = backend.zeros(len(by_item.indptr) - 1, 1)
        backend.add_spread(Sparse(np.array([0, stop - start]), *own), by_term, out)
        cosines = out[:, 0]
        cosines[: len(self.popularity)] += 1e-3 * self.popularity
        cosines[item] = BARRED
        return np.minimum(cosines, 1, out=cosines)

    @cached_property
    def _tf_idf(self) -> tuple[Sparse, Sparse]:
        weights = (self.field_weights**0.25)[self.term_fields]
        by_item = Terms(self.terms, [], self.term_fields).tf_idf(weights)
        return by_item, transposed(by_item, len(weights))

    # Requests that name new items.

    def with_stand_ins(self, users: UserBatch) -> UserBatch:
        """The users as signals can take them: their new items give way to the nearest proven ones.

        A long history has one for each, so that a new item does not outweigh the others.
        """
        size, fresh = len(self.popularity), users.fresh
        if fresh is None or fresh.items.max(initial=0) < size:
            return users
        is_new, most = fresh.items >= size, np.where(fresh.sizes > _SHORT_HISTORY, 1, _STAND_INS)
        counts, items = np.ones(len(is_new), int), []
        for at, limit in zip(is_new.nonzero()[0], most[fresh.users()[is_new]], strict=True):
            items.append(self.stand_ins(int(fresh.items[at]))[:limit])
            counts[at] = len(items[-1])
        indptr = np.append(0, counts.cumsum())[fresh.indptr]
        fresh = fresh.at(indptr, np.arange(len(counts)).repeat(counts))
        fresh.items[is_new.repeat(counts)] = np.concatenate(items)
        return UserBatch(users.data, users.rows, fresh, users.barred)

    def stand_ins(self, item: int) -> np.ndarray:
        """At least one. An item that is like no other has the most popular."""
        items, cosines = self._neighbours(item)
        return items[:_STAND_INS][cosines[:_STAND_INS] >= 0.7 * cosines[0]]

    def owners(self, user: UserBatch, known: UserBatch) -> np.ndarray:
        """For each pair of one user `with_stand_ins`, the place of the true pair behind it."""
        own, size = user.pairs.indices.tolist(), len(self.popularity)
        places = {
            other: at
            for at, item in enumerate(own)
            for other in (self.stand_ins(item).tolist() if item >= size else ())
        }
        places |= {item: at for at, item in enumerate(own)}
        return np.array([places[item] for item in known.pairs.indices.tolist()], int)

    def explain(self, user: UserBatch, item: int) -> tuple[Shares, list[str]]:
        """The share of the item's affinity that each of the user's pairs gives, and its terms."""
        events, own = event_weights(user.histories), rows_of(self.terms, np.array([item]))
        weights = np.zeros(len(self.term_weights))
        weights[own.indices] = own.values * self.term_weights[own.indices]
        reached = rows_of(self.profiles, events.indices)
        parts = reached.values * weights[reached.indices] * events.values.repeat(reached.row_sizes)
        places = user.pairs.indices.searchsorted(events.indices).repeat(reached.row_sizes)
        affinity = self.calibration.floor + parts.sum()
        values = np.bincount(places, parts, len(user.pairs)) / affinity
        by_term = np.bincount(reached.indices, parts, len(weights))
        best = best_of(np.where(by_term > 0, by_term, BARRED), len(own.indices) + 1)
        labels = Texts.joined(self.labels, self.label_offsets).select(best).decode()
        method = "Each item's score is its share of the match in content."
        telling = [label for label in dict.fromkeys(labels) if not _LETTER.fullmatch(label)]
        return Shares(values, method, False), telling[:_MOST_REASONS]

    # Storage.

    def to_arrays(self) -> dict[str, np.ndarray]:
        arrays = {each.name: getattr(self, each.name) for each in fields(self)}
        matrices = {name: arrays.pop(name)._asdict() for name in _MATRICES}
        arrays["calibration"] = np.array(self.calibration, np.float32)
        return arrays | join_groups(matrices)

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray], data: Interactions) -> NewItems:
        """Raises ValueError, KeyError or TypeError for arrays that it cannot have written."""
        parts: Any = {name: Sparse(**pick_group(arrays, name)) for name in _MATRICES}
        parts["calibration"] = fit = Calibration(*arrays["calibration"].tolist())
        new = cls(**parts | {e.name: arrays[e.name] for e in fields(cls) if e.name not in parts})
        size, n_terms, items = len(data.all_items), new.term_weights.size, new.items
        for matrix in new.terms, new.profiles:
            check_table(matrix, size, n_terms)
        shapes = {"priors": items.size, "term_weights": n_terms, "calibration": len(fit)}
        shapes |= {"popularity": len(data.items), "field_weights": new.field_weights.size}
        for name, length in shapes.items():
            check_array(f"new items' {name}", arrays[name], (length,))
        if not (
            all(arrays[name].dtype == np.float32 for name in shapes)
            and (items.dtype, new.term_fields.dtype, new.labels.dtype) == ("i4", "i4", "u1")
            and (new.is_arrival.dtype, new.label_offsets.dtype) == (bool, "i8")
            and new.is_arrival.shape == items.shape == (items.size,)
            and (new.term_fields.shape, new.label_offsets.shape) == ((n_terms,), (n_terms + 1,))
            and (np.diff(items, prepend=-1, append=size) > 0).all()
            and ((new.term_fields >= 0) & (new.term_fields < len(new.field_weights))).all()
            and min(fit.floor, fit.ceiling, fit.slope, fit.max_share, new.priors.min()) > 0
            and new.field_weights.min(initial=1) > 0
        ):
            raise ValueError("its new items do not fit")
        return new


def _avoided_new_items(data: Interactions) -> Pairs | None:
    """A row for each of `all_users`. It takes a pass over the log, so it is kept."""
    if (log := data.log) is None or log.avoided is None:
        return None
    if (found := _AVOIDED.get(data)) is None:
        keys = np.unique(log.select(log.items >= len(data.items)).pair_keys())
        found = _AVOIDED[data] = Pairs.from_keys(keys, len(data.all_users), len(data.all_items))
    return found
