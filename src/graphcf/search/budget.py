"""How much work a search may plan, and the clock that may cut it short."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

from graphcf.core import clock

# Plans assume a core about half as fast as costs do, so that the clock seldom has a say.
_SECONDS_PER_COST = 1.8e-9
_MOST_THREADS = 8
_PRIOR_SHARE = 0.05  # of the seconds: how much evidence the assumed pace counts as


class Budget:
    """A limit in seconds, for which the pace of work is measured as it goes.

    `left` is the work, in the units of costs, that a `planned` budget has not yet given out.
    """

    def __init__(self, seconds: float | None = None) -> None:
        self.seconds, self._started = seconds or math.inf, clock.monotonic()
        self.total = self.left = math.inf
        self._pace = self._prior_seconds = self._prior_work = self._owed = self._largest = 0.0
        self.cut_short, self._kept_seconds = False, 0.0

    @classmethod
    def planned(cls, seconds: float, share: float, threads: int) -> "Budget":
        """Also a limit on work: what that share of the seconds buys at an assumed pace."""
        budget = cls(seconds)
        budget._pace = pace = _SECONDS_PER_COST / min(threads, _MOST_THREADS) ** 0.85
        budget._prior_seconds = _PRIOR_SHARE * seconds
        budget._prior_work = budget._prior_seconds / pace
        budget.total = budget.left = 0.95 * share * seconds / pace
        return budget

    def allows(self, work: float) -> bool:
        """Whether the plan has room for the work, and the clock agrees."""
        if work > self.left:
            return False
        # Until something has been timed, there is only the plan to go by.
        expected = self._pace * (work + self._owed) if self._largest else 0
        in_time = clock.monotonic() - self._started + expected <= self.seconds
        self.cut_short |= not in_time
        return in_time

    def keep_back(self, share: float) -> None:
        """Keep that share of the seconds for `work_in_time` alone."""
        self._kept_seconds = share * self.seconds
        self.seconds -= self._kept_seconds

    def set_aside(self, work: float) -> None:
        """For what must still be done at the end."""
        self.left -= work
        self._owed += work

    @contextmanager
    def spending(self, work: float) -> Iterator[None]:
        started = clock.monotonic()
        self.left -= work
        yield
        # Loading kernels distorts the largest job least, and a tiny one says little by itself.
        if work and work >= self._largest:
            taken = clock.monotonic() - started + self._prior_seconds
            self._largest, self._pace = work, taken / (work + self._prior_work)

    @property
    def end(self) -> float:
        """When the seconds are up, on `clock.monotonic`."""
        return self._started + self.seconds

    def deadline(self, later: float = 0) -> float:
        """When a run must end, to leave time for that much `later` work. It has a little grace."""
        return self.end + 0.05 * self.seconds - self._pace * later

    def trial_deadline(self) -> float:
        """A trial is worth nothing unless there is time to do the same again on all the data."""
        now = clock.monotonic()
        return now + (self.deadline(self._owed) - now) / 2

    def work_in_time(self) -> float:
        """How much more can be done by the deadline, if nothing is owed."""
        seconds = self.deadline() + self._kept_seconds - clock.monotonic()
        return seconds / self._pace if self._pace else math.inf
