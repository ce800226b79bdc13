"""Stray dates and crawlers, which must not move what the lists depend on."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from graphcf.core.processes import Processes
from graphcf.data.events import NO_TIME, format_time
from graphcf.data.pairs import Pairs

DAY = 86_400_000_000  # microseconds

_SAMPLED_TIMES = 1 << 20
_TRICKLE = 0.05  # of the usual traffic: a stretch with less is not part of the log's period
_ALWAYS_BELIEVED_DAYS = 7  # of usual traffic, after a pause of any length
_FEW_LATE_SHARE, _FEW_LATE = 0.01, 20

_CRAWLER_EVENTS = 1000
_CRAWLER_SHARE = 0.02
_CRAWLER_FACTOR, _JUNK_FACTOR = 50, 10  # times the events of a heavy user
_JUNK_SHARE = 0.8


class Period(NamedTuple):
    """Where the mass of a log's events begins and ends, and how many events lie outside that."""

    start: int
    now: int
    early: int
    late: int
    undated: int
    late_is_now: bool
    """A few late events may be the first of new traffic. Many would swamp the true trends."""

    @classmethod
    def of(cls, times: np.ndarray, processes: Processes) -> Period:
        total = processes.total(len(times))
        sample = np.concatenate(processes.gather(times[:: 1 + total // _SAMPLED_TIMES]))
        days, counts = np.unique(sample[sample != NO_TIME] // DAY, return_counts=True)
        if not len(days):
            return cls(0, 0, 0, 0, total, True)
        first, last = _busy_days(days, counts)
        # A day that has only just begun has few events, so the next one is believed too.
        early, late = times < (first - 1) * DAY, times >= (last + 2) * DAY
        start = min(processes.gather(int(times.min(where=~early, initial=(last + 1) * DAY))))
        now = max(processes.gather(int(times.max(where=~late, initial=first * DAY))))
        n_early, n_late = (processes.total(int(np.count_nonzero(each))) for each in (early, late))
        undated = processes.total(int(np.count_nonzero(times == NO_TIME))) if n_early else 0
        few = n_late <= max(_FEW_LATE, _FEW_LATE_SHARE * total)
        return cls(start, now, n_early - undated, n_late, undated, few)

    def clamped(self, times: np.ndarray) -> np.ndarray:
        """The times to learn from. A blank one counts as the earliest."""
        if self.late and not self.late_is_now:
            times = np.where(times > self.now, self.start, times)
        return (
            times.clip(self.start, self.now) if self.early or self.late or self.undated else times
        )

    def notes(self) -> list[str]:
        start, now = (format_time(time)[:10] for time in (self.start, self.now))
        late_as = "latest" if self.late_is_now else "earliest"
        lines = {
            f"dated well before {start}, where the mass of events begins": (self.early, "earliest"),
            f"dated after {now}, where the mass of events ends": (self.late, late_as),
        }
        return [
            f"{count:,} {'row is' if count == 1 else 'rows are'} {where}. "
            f"Such stray rows count as the {end}."
            for where, (count, end) in lines.items()
            if count
        ]


def _busy_days(days: np.ndarray, counts: np.ndarray) -> tuple[int, int]:
    """The first and last of the run of days whose traffic most exceeds a trickle.

    No day counts for more than a usual one, so a placeholder date that many rows share cannot pay
    for the empty years beside it. A true burst has no such gap to pay for.
    """
    usual = np.quantile(counts, 0.5, weights=np.sqrt(counts), method="inverted_cdf")
    gains = np.minimum(counts, usual)
    low, high = np.quantile(days, [0.25, 0.75], weights=gains, method="inverted_cdf")
    rate = gains[(days >= low) & (days <= high)].sum() / (high - low + 1)
    gaps = np.diff(days, prepend=days[0])
    costs = np.minimum(_TRICKLE * rate * gaps, _ALWAYS_BELIEVED_DAYS * usual)
    after = np.cumsum(gains - costs)
    before = after - gains
    last = int(np.argmax(after - np.minimum.accumulate(before)))
    return int(days[np.argmin(before[: last + 1])]), int(days[last])


def crawlers(pairs: Pairs, processes: Processes) -> np.ndarray:
    """Which users are no people: far busier than any heavy user, and either a real part of the
    whole log, or mostly alone with their items. The busiest users of public data sets are neither.
    """
    sizes = np.diff(pairs.indptr)
    if pairs.repeats is not None:
        sizes = np.add.reduceat(pairs.repeats, pairs.indptr[:-1], dtype=np.int64) + sizes
    everyone = np.concatenate(processes.gather(sizes))
    # The heavy user is at the 99th percentile, and below any few crawlers of a small log.
    place = max(len(everyone) // 100, min(5, len(everyone) // 2))
    heavy = np.partition(everyone, -1 - place)[-1 - place]
    suspects = sizes >= max(_CRAWLER_EVENTS, _JUNK_FACTOR * heavy)
    if not processes.anywhere(suspects.any()):
        return suspects
    degrees = pairs.item_degrees()
    processes.add_up(degrees)
    alone = np.add.reduceat(degrees[pairs.indices] == 1, pairs.indptr[:-1], dtype=np.int64)
    dominant = sizes >= max(_CRAWLER_FACTOR * heavy, _CRAWLER_SHARE * everyone.sum())
    return suspects & (dominant | (alone >= _JUNK_SHARE * sizes))
