"""Every figure of a comparison for one model, gathered chunk by chunk."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from graphcf.backends import Backend
from graphcf.evaluation.evaluator import Evaluator
from graphcf.evaluation.metrics import user_metrics
from graphcf.recommend.pipeline import Pipeline
from graphcf.recommend.request import Request
from graphcf.scoring import Signal
from graphcf.selection import segments
from graphcf.selection.statistics import Estimate, estimate

_EXAMPLE_LENGTH = 10


class Measures(NamedTuple):
    metrics: dict[str, Estimate]
    per_user: np.ndarray
    """The leading metric, for each of the evaluator's rows."""
    coverage: float
    novelty: float
    """The mean of −log₂(the share of training users who have the item) over all lists."""
    seen_share: float
    """The share of the lists' places that hold an item from the user's history."""
    segments: dict[str, dict[str, Estimate]]
    """By breakdown, then by the segment's label."""
    examples: dict[int, list[int]]
    """The top of each example user's list."""


class Yardstick:
    """What all the models of a comparison are measured against. It is fixed before any is seen."""

    def __init__(self, evaluator: Evaluator, k: int, seed: int) -> None:
        self.evaluator, self.k, self.metric = evaluator, k, f"ndcg@{k}"
        self.breakdowns = {
            "user_activity": segments.by_activity(evaluator),
            "item_popularity": segments.by_popularity(evaluator),
            "new_and_repeat": segments.by_repetition(evaluator),
        }
        rng, history = np.random.default_rng(seed), evaluator.history
        self.example_users = [
            int(rng.choice(np.flatnonzero(group.n_relevant)))
            for group in self.breakdowns["user_activity"]
        ]
        degrees = history.item_degrees()
        self._surprise = -np.log2(degrees / history.n_users)

    def metric_of(self, breakdown: str) -> str:
        """Recall if a segment has only some of a user's items, since the rest take up ranks."""
        return self.metric if breakdown == "user_activity" else f"recall@{self.k}"

    def measure(self, scorer: Signal | Pipeline, backend: Backend) -> Measures:
        evaluator, history = self.evaluator, self.evaluator.history
        chunks: dict[str | tuple[str, str], list[np.ndarray]] = defaultdict(list)
        exposure, seen_places, examples = np.zeros(history.n_items), 0, {}
        for rows, top in evaluator.lists(scorer, backend, self.k):
            hits, seen = evaluator.hits(rows, top), self._seen(rows, top)
            for name, values in user_metrics(hits, evaluator.n_relevant[rows], [self.k]):
                chunks[name].append(values)
            for breakdown, parts in self.breakdowns.items():
                for part in parts:
                    n_relevant = part.n_relevant[rows]
                    found = hits & part.holds(top, seen)
                    if part.barred:
                        fresh = evaluator.lists_of(
                            rows, scorer, backend, Request(k=self.k, seen=False)
                        )
                        found = evaluator.hits(rows, fresh)
                    some = n_relevant > 0
                    metrics = dict(user_metrics(found[some], n_relevant[some], [self.k]))
                    chunks[breakdown, part.label].append(metrics[self.metric_of(breakdown)])
            exposure += np.bincount(top[top >= 0], minlength=history.n_items)
            seen_places += int(seen.sum())
            for at in np.flatnonzero(np.isin(rows, self.example_users)):
                examples[int(rows[at])] = top[at][top[at] >= 0][:_EXAMPLE_LENGTH].tolist()

        means = {key: estimate(np.concatenate(values)) for key, values in chunks.items()}
        places = max(float(exposure.sum()), 1)
        return Measures(
            metrics={key: value for key, value in means.items() if isinstance(key, str)},
            per_user=np.concatenate(chunks[self.metric]),
            coverage=float(np.mean(exposure > 0)),
            novelty=float((exposure * self._surprise).sum() / places),
            seen_share=seen_places / places,
            segments={
                breakdown: {part.label: means[breakdown, part.label] for part in parts}
                for breakdown, parts in self.breakdowns.items()
            },
            examples=examples,
        )

    def _seen(self, rows: np.ndarray, top: np.ndarray) -> np.ndarray:
        if not self.evaluator.repeats:
            return np.zeros(top.shape, bool)
        own = self.evaluator.history.take(rows)
        return own.find(np.arange(len(rows))[:, None], top) >= 0
