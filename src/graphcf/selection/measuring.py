"""Every figure of a comparison: measured on a fold, and gathered over folds and seeds."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from graphcf.backends import Backend
from graphcf.data.interactions import Interactions
from graphcf.evaluation.evaluator import Evaluator
from graphcf.evaluation.given_lists import GivenLists, ListCounts
from graphcf.evaluation.metrics import user_metrics
from graphcf.io.ranked_lists import RankedLists
from graphcf.selection import requests, segments
from graphcf.selection.segments import ACTIVITY, BARRED, Group
from graphcf.selection.serving import ModelAnswers
from graphcf.selection.statistics import Estimate, Scores, estimate

METRICS, REQUESTS, HITS = "metrics", "requests", "hits_by_activity"
EXAMPLE_LENGTH = 10

Key = tuple[str, str]
"""METRICS and a metric, a breakdown and a segment's label, or REQUESTS and a kind."""


@dataclass(eq=False)
class Result:
    """One entrant's figures. Its recipe, curve and examples are the last fold's first seed's."""

    label: str
    role: str
    """`model`, `lists`, `baseline` or, for one that is not tuned, `simple baseline`."""
    about: str = ""
    """What its lists go by, in plain words."""
    without_rules: str | None = None
    """If its lists follow rules: the label of the same model without them."""
    recipe: dict[str, Any] = field(default_factory=dict)
    curve: list[dict[str, Any]] = field(default_factory=list)
    examples: dict[int, list[int]] = field(default_factory=dict)
    samples: dict[Key, dict[int, Scores]] = field(default_factory=lambda: defaultdict(dict))
    runs: dict[str, list[float]] = field(default_factory=lambda: defaultdict(list))
    """Each run's `seconds` to fit, and its lists' `coverage`, `novelty` and `seen_share`."""
    list_counts: list[ListCounts] = field(default_factory=list)

    @property
    def baseline(self) -> bool:
        return self.role.endswith("baseline")

    @property
    def seconds(self) -> float | None:
        """Of one whole fit, with its choices on validation."""
        return self.mean("seconds")

    @cached_property
    def estimates(self) -> dict[Key, Estimate]:
        return {key: estimate(sample) for key, sample in self.samples.items()}

    def section(self, name: str) -> dict[str, Estimate]:
        return {label: each for (own, label), each in self.estimates.items() if own == name}

    def mean(self, name: str) -> float | None:
        return float(np.mean(self.runs[name])) if name in self.runs else None

    def add(self, key: Key, fold: int, users: np.ndarray, values: np.ndarray) -> None:
        """One more seed's values."""
        earlier = [self.samples[key][fold].values] if fold in self.samples[key] else []
        self.samples[key][fold] = Scores(users, np.vstack([*earlier, values], dtype=np.float32))


class Fold:
    """Training and test data, and the cases and groups that every entrant is measured on.

    `data` is the whole log, if there are several folds of it.
    """

    def __init__(
        self,
        number: int,
        data: Interactions | None,
        halves: tuple[Interactions, Interactions],
        k: int,
        repeats: bool,
        seed: int,
        backend: Backend,
        groups: dict[str, list[Group]] | None = None,
    ) -> None:
        self.number, self.k, (self.train, self.test) = number, k, halves
        self._data, self._seed, self._backend = data, seed, backend
        self.evaluator = evaluator = Evaluator(*halves, repeats=repeats)
        self.groups = groups or segments.groups_of(evaluator)
        self.breakdowns = segments.segments_of(evaluator, self.groups)
        rng = np.random.default_rng(seed)
        self.example_users = {
            part.label: int(rng.choice(np.flatnonzero(part.n_relevant)))
            for part in self.breakdowns[ACTIVITY]
        }
        self._users = self._numbers_in_log(self.train)

    @cached_property
    def _new(self) -> Evaluator:
        return Evaluator(self.train, self.test, new_users=True, may_be_empty=True)

    @cached_property
    def kinds(self) -> list[requests.RequestCases]:
        """With owners who have the same numbers in every fold."""
        asked = self.evaluator, self._new, self.test, self.k, self._seed, self._backend
        users = self._numbers_in_log(self.test)
        items = self._numbers_in_log(self.test, "all_items")
        return [
            kind._replace(owners=(items if kind.name == "audience" else users)[kind.owners])
            for kind in requests.cases_of(*asked)
        ]

    def _numbers_in_log(self, half: Interactions, side: str = "all_users") -> np.ndarray:
        """Its ids' numbers in the whole log, or else numbers past those."""
        own = getattr(half, side)
        if self._data is None:
            return np.arange(len(own), dtype=np.int32)
        numbers = (whole := getattr(self._data, side)).translate(own)
        return np.where(numbers < 0, len(whole) + np.arange(len(own)), numbers).astype(np.int32)

    def measure_model(self, result: Result, answers: ModelAnswers, with_kinds: bool) -> None:
        evaluator = self.evaluator
        self._measure(result, lambda rows, seen: answers.lists(evaluator.batch(rows), self.k, seen))
        for kind in self.kinds if with_kinds else ():
            result.add((REQUESTS, kind.name), self.number, kind.owners, kind.scores(answers))

    def checked_lists(self, label: str, lists: RankedLists) -> GivenLists:
        given = GivenLists(lists, self.evaluator, self.k)
        given.check(self.evaluator, f"the lists {label!r}")
        return given

    def measure_lists(self, result: Result, lists: RankedLists) -> None:
        given = self.checked_lists(result.label, lists)
        result.list_counts.append(given.counts)
        self._measure(result, lambda rows, _: given.of(rows))
        new, given = self._new, GivenLists(lists, self._new, self.k)
        for kind in self.kinds if given.counts.missing_users < new.n_users else ():
            if kind.name == requests.NEWCOMER:
                hits, wanted = new.hits(new.rows, given.of(new.rows)), new.n_relevant[new.rows]
                values = requests.ndcg(hits, wanted, self.k)
                result.add((REQUESTS, kind.name), self.number, kind.owners, values)

    def _measure(self, result: Result, lists: Callable[[np.ndarray, bool], np.ndarray]) -> None:
        evaluator, history = self.evaluator, self.evaluator.history
        chunks: dict[Key, list[tuple[np.ndarray, np.ndarray]]] = defaultdict(list)
        exposure, seen_places, examples = np.zeros(evaluator.n_items + 1), 0, {}
        for rows in evaluator.chunks(self.k):
            top, seen = lists(rows, evaluator.repeats), history.take(rows)
            is_seen = (top >= 0) & (seen.find(np.arange(len(rows))[:, None], top) >= 0)
            # Given lists cannot be asked again with repeats barred.
            can_bar = evaluator.repeats and result.role != "lists"
            fresh = lists(rows, False) if can_bar else None
            for key, some, values in self._values(rows, top, is_seen, fresh):
                chunks[key].append((self._users[some], values))
            exposure += np.bincount(top[top >= 0], minlength=len(exposure))
            seen_places += int(is_seen.sum())
            for at in np.flatnonzero(np.isin(rows, list(self.example_users.values()))):
                examples[int(rows[at])] = top[at][top[at] >= 0][:EXAMPLE_LENGTH].tolist()
        if self.number not in result.samples[METRICS, f"ndcg@{self.k}"]:
            result.examples = examples
        for key, parts in chunks.items():
            result.add(key, self.number, *map(np.concatenate, zip(*parts, strict=True)))
        # An item outside the training data is as novel as one with a single user.
        degrees = np.ones(len(exposure))
        degrees[: history.n_items] = history.item_degrees()
        surprise = np.log2(history.n_users / degrees)
        places = max(float(exposure.sum()), 1)
        result.runs["coverage"].append(float(np.mean(exposure[: history.n_items] > 0)))
        result.runs["novelty"].append(float(exposure @ surprise) / places)
        result.runs["seen_share"].append(seen_places / places)

    def _values(
        self, rows: np.ndarray, top: np.ndarray, is_seen: np.ndarray, fresh: np.ndarray | None
    ) -> Iterator[tuple[Key, np.ndarray, np.ndarray]]:
        """Each figure, the rows that it covers, and their values."""
        evaluator, k, hits = self.evaluator, self.k, self.evaluator.hits(rows, top)
        for name, values in user_metrics(hits, evaluator.n_relevant[rows], [k]):
            yield (METRICS, name), rows, values
        for breakdown, parts in self.breakdowns.items():
            for part in parts:
                found, some = hits & part.holds(top, is_seen), part.n_relevant[rows] > 0
                if part.label == BARRED:
                    if fresh is None:
                        continue
                    found = evaluator.hits(rows, fresh)
                metrics = dict(user_metrics(found[some], part.n_relevant[rows[some]], [k]))
                yield (breakdown, part.label), rows[some], metrics[metric_of(breakdown, k)]
                if breakdown == ACTIVITY:
                    yield (HITS, part.label), rows[some], metrics[f"hit_rate@{k}"]


def metric_of(breakdown: str, k: int) -> str:
    """Recall if a segment has only some of a user's items, since the rest take up ranks."""
    return f"ndcg@{k}" if breakdown == ACTIVITY else f"recall@{k}"
