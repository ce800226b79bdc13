"""The processes that share one job, and what they say to one another.

Every method is collective: all processes must call it, in the same order.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

from graphcf.core.errors import DataError, GraphCFError, TrainingError
from graphcf.core.resources import usable_cores

T = TypeVar("T")


class LostProcessError(TrainingError):
    """Another process of the job has ended or fallen silent."""


class Processes:
    """A job of one process. One of several overrides `add_up`, `summed`, `gather` and `collect`."""

    count = 1
    own = 0
    on_this_machine = 1

    @property
    def is_first(self) -> bool:
        return self.own == 0

    @property
    def cores(self) -> int:
        """This process's share of the machine's usable cores."""
        return max(1, usable_cores() // self.on_this_machine)

    def add_up(self, array: Any) -> None:
        """Turn each process's contiguous array, on the host or the device, into the sum of all."""

    def summed(self, number: Any) -> Any:
        """The sum of each process's number, which stays on the device if it is there."""
        return number

    def gather(self, value: T) -> list[T]:
        """Each process's value."""
        return [value]

    def collect(self, value: T, at: int = 0) -> list[T]:
        """Each process's value for the process `at`, and none for the others."""
        return [value]

    def total(self, number: Any) -> Any:
        return sum(self.gather(number))

    def anywhere(self, condition: Any) -> bool:
        return any(self.gather(bool(condition)))

    def union(self, mask: Any) -> Any:
        """Where any process's boolean array is true."""
        if self.count == 1:
            return mask
        votes = mask * 1
        self.add_up(votes)
        return votes > 0

    def exchange(self, parcels: Sequence[T]) -> list[T]:
        """Send parcels[r] to process r. Returns what this process was sent."""
        return [each for at, parcel in enumerate(parcels) for each in self.collect(parcel, at)]

    def in_turns(self, work: Callable[[Any], T], jobs: Sequence[Any]) -> Iterator[T]:
        """Take the jobs in turn. The first process gets all results in order, the others none."""
        for start in range(0, len(jobs), self.count):
            own = [work(job) for job in jobs[start : start + self.count][self.own :][:1]]
            yield from (result for results in self.collect(own) for result in results)

    def decided(self, decide: Callable[[], T]) -> T:
        """What the first process alone works out, from its own users as a sample of all."""
        with self.together():
            decision: Any = decide() if self.is_first else None
        return self.gather(decision)[0]

    def require_same(self, value: object, problem: str) -> None:
        if any(other != value for other in self.gather(value)):
            raise DataError(problem)

    @contextmanager
    def together(self) -> Iterator[None]:
        """An error in one process stops them all. The block must make no collective call."""
        error = None
        try:
            yield
        except GraphCFError as own:
            error = own
        if errors := [each for each in self.gather(error) if each]:
            raise error or errors[0]


ALONE = Processes()
