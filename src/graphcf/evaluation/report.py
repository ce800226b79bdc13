"""`graphcf.evaluate`: a trained model's metrics on a test set."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from graphcf.backends import open_backend
from graphcf.core.errors import DataError
from graphcf.data.interactions import Interactions
from graphcf.data.joining import unseen_events
from graphcf.evaluation.evaluator import Evaluator, PairCounts, checked_cutoffs, nothing_to_score
from graphcf.recommend.recommender import Recommender


class Metrics(dict[str, float]):
    """Maps "recall@20" and the rest to floats. `counts` says which test pairs they cover."""

    def __init__(self, values: Mapping[str, float], counts: PairCounts) -> None:
        super().__init__(values)
        self.counts = counts
        self.seen_events = 0
        """With repeats: the test events that were left out, because the model has them."""
        self.new_users: Metrics | None = None
        """The same for the users who have no history in the model, if there are any."""


def evaluate(
    model: Recommender,
    test: Interactions,
    k: int | Iterable[int] = 20,
    *,
    exact: bool = False,
    threads: int | None = None,
) -> Metrics:
    """Recall, NDCG, precision, hit rate, MAP, MRR and coverage at one k or several.

    It scores the lists that `recommend` gives, through the model's index unless `exact`. The
    figures are for returning users, and NaN if there are none; `new_users` has the others'. An
    unknown test item is a miss. What the model has already seen is left out, and counted. The
    model's `min_rating` and `avoid` apply to `test`, unless it was read with its own.
    """
    if not isinstance(model, Recommender):
        raise DataError(f"A {type(model).__name__} is not a trained model. Give what fit returns.")
    if not isinstance(test, Interactions):
        raise DataError(f"The test set is a {type(test).__name__}. Give graphcf.read(it) instead.")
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
        users, pairs = returning.counts.unknown_users, returning.counts.unknown_user_pairs
        own = {"test_users": users, "test_pairs": pairs}
        counts = replace(new.counts, **own, unknown_users=0, unknown_user_pairs=0)
        metrics.new_users = Metrics(new.measure(pipeline, backend, cutoffs), counts)
    return metrics


def _with_dislikes(test: Interactions, rules: Mapping[str, Any]) -> Interactions:
    """Not the model's other rules: its `where` may be just what kept the test rows out."""
    missing = {"min_rating", "avoid"} & (rules.keys() - test.rules.keys())
    if not missing:
        return test
    from graphcf.io.reading import conformed

    return conformed(test, {name: rules[name] for name in (*missing, "found") if name in rules})
