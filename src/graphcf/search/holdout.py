"""The validation data that a search judges its trials on."""

from contextlib import suppress
from typing import NamedTuple

from graphcf.backends import Backend
from graphcf.core.errors import DataError
from graphcf.data.interactions import Interactions
from graphcf.data.outliers import Period
from graphcf.evaluation.evaluator import Evaluator
from graphcf.graph.edge_weights import span_in_days
from graphcf.scoring import Signal
from graphcf.training.job import Job
from graphcf.training.loop import METRIC, K

HELD_OUT_SHARE = 0.1
FEWEST_USERS = 20  # a choice made on fewer is noise
_MOST_STRAY_SHARE = 0.35  # dropping more would leave trials a different log
_USERS_OF_A_CUT = 300
_MOST_SCORES = 400_000_000  # users × items in one validation


class HeldOut(NamedTuple):
    train: Interactions
    test: Interactions
    evaluator: Evaluator
    days: float
    """The span of `train` if the held-out events follow it and so can judge recency, else 0."""

    @property
    def has_signals(self) -> bool:
        """Whether there are trends or repeats to weigh."""
        return self.days > 0 or self.evaluator.repeats

    def score(self, scorer: Signal, backend: Backend) -> float:
        return self.evaluator.measure(scorer, backend, K)[METRIC]


def hold_out(job: Job, repeats: bool, max_users: int | None = None) -> HeldOut | None:
    """The user's validation data, or a part of the training data; None if that is too small."""
    max_users = max_users or max(1000, _MOST_SCORES // len(job.train.items))
    days, processes = span_in_days(job.train), job.train.processes
    max_users = -(-max_users // processes.count)
    if job.valid is not None:
        return HeldOut(
            job.train, job.valid, Evaluator(job.train, job.valid, max_users, repeats), days
        )
    in_order = ["time"] if days else ["last"] if job.train.is_ordered else []
    # After a cut in time, a log of one-off visitors has nobody to validate on.
    for method in *in_order, "random":
        with suppress(DataError):
            if method == "random" and repeats:
                train, valid = job.train.split_events(HELD_OUT_SHARE, job.seed)
            else:
                data = _without_strays(job.train) if method == "time" else job.train
                train, valid = data.split(method, test_share=HELD_OUT_SHARE, seed=job.seed)
            evaluator = Evaluator(train, valid, max_users, repeats)
            if (users := processes.total(evaluator.n_users)) >= FEWEST_USERS:
                job.progress.say(f"Validating on {users:,} users ({method} split).")
                return HeldOut(
                    train, valid, evaluator, span_in_days(train) if method == "time" else 0
                )
    job.progress.say("There is too little data to validate on, so the defaults stand.")
    return None


def cuts_in_time(job: Job, held_out: HeldOut, count: int) -> list[HeldOut]:
    """Up to `count` successive periods, the earliest first, for a ranker to learn from.

    From one alone it would learn that period's fashions. A log with times is cut by them even where
    nobody returns, since a visit is still a history.
    """
    if not span_in_days(job.train):
        return [held_out]
    cuts, repeats = [held_out] * bool(held_out.days), held_out.evaluator.repeats
    with suppress(DataError):
        while len(cuts) < count:
            data = cuts[0].train if cuts else _without_strays(job.train)
            share = HELD_OUT_SHARE / (1 - HELD_OUT_SHARE * len(cuts))
            train, test = data.split("time", test_share=share)
            if not (days := span_in_days(train)):
                break
            evaluator = Evaluator(train, test, _USERS_OF_A_CUT, repeats, may_be_empty=True)
            cuts.insert(0, HeldOut(train, test, evaluator, days))
    return cuts or [held_out]


def _without_strays(data: Interactions) -> Interactions:
    """An event with a blank or stray date may be from after a cut, and would give its hits away."""
    if (times := data.events().times) is None:
        return data
    period = Period.of(times, data.processes)
    strays = period.early + period.late + period.undated
    if not 0 < strays <= _MOST_STRAY_SHARE * data.processes.total(len(times)):
        return data
    return data.select((times >= period.start) & (times <= period.now))
