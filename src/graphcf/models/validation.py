"""Choosing a model's few sensitive settings on data held out from its training set."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple, Protocol, TypeVar

from graphcf.backends import Backend
from graphcf.core.errors import DataError
from graphcf.data.interactions import Interactions
from graphcf.evaluation.evaluator import Evaluator
from graphcf.graph.edge_weights import span_in_days
from graphcf.models.model import Job
from graphcf.scoring.scorers import Scorer
from graphcf.training.loop import METRIC, K

HELD_OUT_SHARE = 0.1
FEWEST_USERS = 20  # a choice made on fewer is noise
MOST_TRIALS = 8
_MOST_TURNS = 3
_MOST_SCORES = 400_000_000  # users × items in one validation
_BUDGET = 2e10  # in the units of `work`: about ten seconds on two cores

Changes = dict[str, Any]
Knob = list[list[Changes]]
"""The directions in which a setting can be turned, each as its successive values."""


class Scored(Protocol):
    @property
    def score(self) -> float: ...


Result = TypeVar("Result", bound=Scored)


class HeldOut(NamedTuple):
    train: Interactions
    evaluator: Evaluator
    later: bool
    """Whether the held-out events follow the others in time, so that they can judge recency."""

    @property
    def has_signals(self) -> bool:
        return self.later or self.evaluator.repeats

    def score(self, scorer: Scorer, backend: Backend) -> float:
        return self.evaluator.measure(scorer, backend, K)[METRIC]


def hold_out(job: Job, repeats: bool, max_users: int | None = None) -> HeldOut | None:
    """The user's validation data, or a part of the training data; None if that is too small."""
    max_users = max_users or max(1000, _MOST_SCORES // len(job.train.items))
    timed = span_in_days(job.train) > 0
    ranks = job.train.ranks
    max_users = -(-max_users // ranks.count)
    if job.valid is not None:
        return HeldOut(job.train, Evaluator(job.train, job.valid, max_users, repeats), timed)
    # After a cut in time, a log of one-off visitors has nobody to validate on.
    for method in ("time", "random") if timed else ("random",):
        with suppress(DataError):
            if method == "random" and repeats:
                train, valid = job.train.split_events(HELD_OUT_SHARE, job.seed)
            else:
                train, valid = job.train.split(method, test_share=HELD_OUT_SHARE, seed=job.seed)
            evaluator = Evaluator(train, valid, max_users, repeats)
            if (users := ranks.total(evaluator.n_users)) >= FEWEST_USERS:
                job.loop.progress.say(f"Validating on {users:,} users ({method} split).")
                return HeldOut(train, evaluator, method == "time" and span_in_days(train) > 0)
    job.loop.progress.say("There is too little data to validate on, so the defaults stand.")
    return None


def trials_within_budget(work: float, budget: float = _BUDGET) -> int:
    return max(1, min(MOST_TRIALS, int(budget / work)))


def scaled(start: Mapping[str, Any], names: Iterable[str], factor: float) -> Knob:
    """Multiply the settings by `factor`, or else divide them, all together."""
    return [
        [
            {name: rounded(start[name] * step**turn) for name in names}
            for turn in range(1, _MOST_TURNS + 1)
        ]
        for step in (factor, 1 / factor)
    ]


def ageing(held_out: HeldOut) -> list[Knob]:
    """Ever shorter half-lives, if the validation data can judge them."""
    if not held_out.later:
        return []
    span = span_in_days(held_out.train)
    return [[[{"half_life": rounded(span / parts)} for parts in (2, 6, 18)]]]


def left_open(knobs: Iterable[Knob], given: Mapping[str, Any]) -> Iterator[Knob]:
    """The knobs whose first setting the user has not given, without the others that they have."""
    for knob in knobs:
        if next(iter(knob[0][0])) not in given:
            yield [[{n: v for n, v in c.items() if n not in given} for c in way] for way in knob]


def climb(
    trial: Callable[[Changes], Result],
    knobs: Iterable[Knob],
    may_go_on: Callable[[int], bool],
) -> tuple[Changes, Result]:
    """Turn one knob at a time, one way or else the other, for as long as the score improves.

    `may_go_on` is asked before each trial but the first, with the number made so far.
    """
    chosen: Changes = {}
    best, made = trial(chosen), 1
    for knob in knobs:
        before = chosen
        for direction in knob:
            for changes in direction:
                if not may_go_on(made):
                    return chosen, best
                result, made = trial(before | changes), made + 1
                if result.score <= best.score:
                    break
                chosen, best = before | changes, result
            if chosen is not before:
                break
    return chosen, best


def rounded(value: float) -> float:
    return float(f"{value:.3g}")


def listed(settings: Mapping[str, Any]) -> str:
    return ", ".join(
        f"{name} {value:.3g}" if isinstance(value, float) else f"{name} {value}"
        for name, value in settings.items()
    )
