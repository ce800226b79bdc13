"""`graphcf.evaluate`: the metrics of a trained model, or of any lists, on a test set."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Mapping
from dataclasses import replace
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np

from graphcf.backends import open_backend
from graphcf.core.errors import ConfigError, DataError
from graphcf.data.interactions import Interactions
from graphcf.data.joining import unseen_events
from graphcf.evaluation.evaluator import Evaluator, PairCounts, checked_cutoffs, nothing_to_score
from graphcf.evaluation.given_lists import GivenLists, ListCounts
from graphcf.recommend.recommendations import Recommendations
from graphcf.recommend.recommender import Recommender

if TYPE_CHECKING:
    from graphcf.io.ranked_lists import RankedLists


class Metrics(dict[str, float]):
    """Maps "recall@20" and the rest to floats. `counts` says which test pairs they cover."""

    def __init__(self, values: Mapping[str, float], counts: PairCounts) -> None:
        super().__init__(values)
        self.counts = counts
        self.seen_events = 0
        """With repeats: the test events that were left out, because the model has them."""
        self.new_users: Metrics | None = None
        """The same for the users who have no history in the model, if there are any."""
        self.lists: ListCounts | None = None
        """For given lists: the missing users, short lists, unknown and repeated items."""


def evaluate(
    model: Recommender | Any,
    test: Interactions,
    k: int | Iterable[int] = 20,
    *,
    train: Interactions | None = None,
    repeats: bool = False,
    exact: bool = False,
    threads: int | None = None,
) -> Metrics:
    """Recall, NDCG, precision, hit rate, MAP, MRR and coverage at one k or several.

    It scores the lists that `recommend` gives, through the model's index unless `exact`. The
    figures are for returning users, and NaN if there are none; `new_users` has the others'. An
    unknown test item is a miss. What the model has already seen is left out, and counted. The
    model's `min_rating` and `avoid` apply to `test`, unless it was read with its own.

    In place of a model it takes lists: a frame or a file with a user, an item and any rank or
    score. Every pair of `test` then counts. Given their `train`ing data, the lists are scored as
    a model of that data would be, with or without `repeats`.
    """
    for name, data in ("test", test), ("training", test if train is None else train):
        if not isinstance(data, Interactions):
            kind = type(data).__name__
            raise DataError(f"The {name} set is a {kind}. Give graphcf.read(it) instead.")
    if not isinstance(model, Recommender):
        return _of_lists(model, test, checked_cutoffs(k), train, repeats)
    if train is not None or repeats:
        raise ConfigError("train and repeats are for lists, as a model has its own. Drop them.")
    cutoffs, data, seen, seen_events = checked_cutoffs(k), model.data, None, 0
    test = _with_dislikes(test, data.rules)
    if model.repeats:  # otherwise every pair of the training data is left out anyway
        events, unseen = test.events(), unseen_events(data, test)
        seen = ~np.isin(test.pairs.keys(), events.select(unseen).liked().pair_keys())
        seen_events = int(events.counts()[~unseen].sum())
    returning = Evaluator(data, test, None, model.repeats, seen=seen, may_be_empty=True)
    new = None
    if returning.counts.unknown_users:
        new = Evaluator(data, test, new_users=True, may_be_empty=True)
    if not (returning.counts.scored_pairs or (new and new.counts.scored_pairs)):
        raise nothing_to_score(returning.counts)
    pipeline, backend = model.pipeline, open_backend(threads=threads)
    if exact:
        pipeline = replace(pipeline, index=None)
    metrics = Metrics(returning.measure(pipeline, backend, cutoffs), returning.counts)
    metrics.seen_events = seen_events
    if new:
        metrics.new_users = Metrics(
            new.measure(pipeline, backend, cutoffs), _of_new(returning, new)
        )
    return metrics


def ranked_lists(source: Any, data: Interactions) -> RankedLists:
    from graphcf.io.ranked_lists import read_lists

    if isinstance(source, Recommendations):
        rows, source = source, {}
        for user, item in zip(rows["user"], rows["item"], strict=True):
            source.setdefault(user, []).append(item)
    is_frame = any(hasattr(type(source), name) for name in ("columns", "to_frame"))
    if not (is_frame or isinstance(source, str | PathLike | Mapping)):
        raise DataError(
            f"A {type(source).__name__} is not a trained model, or lists. Give what fit returns, "
            "or a frame with a user, an item and any rank or score."
        )
    return read_lists(source, data)


def _of_lists(
    source: Any, test: Interactions, cutoffs: list[int], train: Interactions | None, repeats: bool
) -> Metrics:
    lists, backend = ranked_lists(source, test), open_backend()

    def measured(evaluator: Evaluator, counts: PairCounts) -> tuple[GivenLists, Metrics]:
        given = GivenLists(lists, evaluator, cutoffs[-1])
        metrics = Metrics(evaluator.measure(given, backend, cutoffs), counts)
        metrics.lists = given.counts
        return given, metrics

    returning = Evaluator(test if train is None else train, test, None, repeats or train is None)
    given, metrics = measured(returning, returning.counts)
    given.check(returning, "the lists")
    if returning.counts.unknown_users:
        new = Evaluator(returning.train, test, new_users=True, may_be_empty=True)
        metrics.new_users = measured(new, _of_new(returning, new))[1]
    counts = given.counts
    # Without the training data, any item that nobody takes in the test looks unknown.
    faults = replace(counts, unscored_users=0, unknown_items=counts.unknown_items * bool(train))
    if phrases := faults.phrases():
        warnings.warn(f"In the lists, {'; '.join(phrases)}.", stacklevel=3)
    return metrics


def _of_new(returning: Evaluator, new: Evaluator) -> PairCounts:
    users, pairs = returning.counts.unknown_users, returning.counts.unknown_user_pairs
    own = {"test_users": users, "test_pairs": pairs}
    return replace(new.counts, **own, unknown_users=0, unknown_user_pairs=0)


def _with_dislikes(test: Interactions, rules: Mapping[str, Any]) -> Interactions:
    """Not the model's other rules: its `where` may be just what kept the test rows out."""
    missing = {"min_rating", "avoid"} & (rules.keys() - test.rules.keys())
    if not missing:
        return test
    from graphcf.io.reading import conformed

    return conformed(test, {name: rules[name] for name in (*missing, "found") if name in rules})
