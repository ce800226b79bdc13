"""How much work a fit plans, and the clock that may cut it short."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from graphcf.models.defaults import Shape

# Plans assume a core about half as fast as `work` does, so that the clock seldom has a say.
_SECONDS_PER_WORK = 1.8e-9
_PAIRS_FOR_ALL = 900_000  # smaller logs get a part of the budget: they would gain little from more
_LEAST_PART = 0.09
_MOST_THREADS = 8
_PRIOR_SHARE = 0.05  # of the budget: how much evidence the assumed pace counts as


class Budget:
    """Work is in the units of `models.work`. `left` is what the plan has not yet given out."""

    def __init__(self, seconds: float, shape: Shape, threads: int) -> None:
        self.seconds, self._started = seconds, time.monotonic()
        self._pace = _SECONDS_PER_WORK / min(threads, _MOST_THREADS) ** 0.85
        self._prior_work = _PRIOR_SHARE * seconds / self._pace
        part = min(max(shape.pairs / _PAIRS_FOR_ALL, _LEAST_PART), 1)
        self.total = self.left = 0.95 * part * seconds / self._pace
        self._owed = self._largest = 0.0
        self.cut_short = False

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self._started

    def allows(self, work: float) -> bool:
        """Whether the plan has room for the work, and the clock agrees."""
        if work > self.left:
            return False
        # Until something has been timed, there is only the plan to go by.
        in_time = (
            self.elapsed + self._pace * (work + self._owed) * bool(self._largest) < self.seconds
        )
        self.cut_short |= not in_time
        return in_time

    def set_aside(self, work: float) -> None:
        """For what must still be done at the end. Negative work gives it back."""
        self.left -= work
        self._owed += work

    @contextmanager
    def spending(self, work: float) -> Iterator[None]:
        started = time.monotonic()
        self.left -= work
        yield
        # Loading kernels distorts the largest job least, and a tiny one says little by itself.
        if work >= self._largest:
            taken = time.monotonic() - started + _PRIOR_SHARE * self.seconds
            self._largest, self._pace = work, taken / (work + self._prior_work)

    def deadline(self, later: float = 0) -> float:
        """When a run must end, on `time.monotonic`, to leave time for that much `later` work."""
        return self._started + 1.05 * self.seconds - self._pace * later

    def trial_deadline(self) -> float:
        """A trial is worth nothing unless there is time to do the same again on all the data."""
        now = time.monotonic()
        return now + (self.deadline(self._owed) - now) / 2
