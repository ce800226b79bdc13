"""One process's part of a data set: some of the users, with all of their pairs."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from graphcf.core.processes import ALONE, Processes
from graphcf.data.events import Events
from graphcf.data.ids import IdMap
from graphcf.data.pairs import Pairs

DIFFERENT_DATA = (
    "The processes read different rows, or the same ones in another order. "
    "Give each the same files, or a query with ORDER BY."
)


@dataclass(frozen=True, eq=False)
class Shard:
    processes: Processes
    numbers: np.ndarray
    """Each own user's index among all the users, rising."""
    n_users: int
    """Of all processes together, like `n_pairs`."""
    n_pairs: int

    @classmethod
    def alone(cls, pairs: Pairs) -> Shard:
        return cls(ALONE, np.arange(pairs.n_users), pairs.n_users, len(pairs))

    def for_all_users(self, own: np.ndarray) -> np.ndarray:
        """From a number for each own user to one for each user of any rank."""
        if self.processes.count == 1:
            return own
        values = np.zeros(self.n_users, own.dtype)
        values[self.numbers] = own
        self.processes.add_up(values)
        return values


class SharedUsers(NamedTuple):
    """The users of all processes together, named as in `Interactions`."""

    shard: Shard
    users: IdMap
    all_users: IdMap
    numbers: np.ndarray
    """For each of this process's `all_users`, the index among those of all processes."""


def own_rows(processes: Processes, rows_before: int) -> slice:
    """This process's rows in a batch. Processes keep rows in turn, until they know the users."""
    return slice((processes.own - rows_before) % processes.count, None, processes.count)


def dealt_by_user(processes: Processes, events: Events) -> Events:
    """Send each event to the rank of its user. Processes take users in turn."""
    if processes.count == 1:
        return events
    owners = events.users % processes.count
    parcels = [events.select(owners == rank) for rank in range(processes.count)]
    return Events.concatenate(processes.exchange(parcels))


def median(processes: Processes, values: np.ndarray) -> float:
    """Of all processes' positive float32 values, found without moving them."""
    if processes.count == 1:
        return float(np.median(values.astype(np.float64)))
    size, bits = processes.total(len(values)), np.sort(values).view(np.int32)
    # Positive floats order as their bits do, so the two middle ones can be built bit by bit.
    places, middle = np.array([(size - 1) // 2, size // 2]), np.zeros(2, np.int32)
    for bit in reversed(range(31)):
        trial = middle | 1 << bit
        middle = np.where(processes.total(bits.searchsorted(trial)) <= places, trial, middle)
    return float(middle.view(np.float32).mean(dtype=np.float64))
