"""The rules that decide which events go to the test half. Each returns a boolean mask."""

from __future__ import annotations

from datetime import UTC, date, datetime, timedelta

import numpy as np

from graphcf.core.errors import ConfigError, DataError
from graphcf.core.processes import Processes
from graphcf.data.events import Events, format_time
from graphcf.data.outliers import Period
from graphcf.data.pairs import Pairs

METHODS = ("time", "random", "last")
Moment = str | date | np.datetime64 | int | float
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def by_time(
    events: Events, method: str, test_share: float, at: Moment | None, processes: Processes
) -> tuple[np.ndarray, str]:
    """The mask of the method "time" or "last", and why it would leave one half empty."""
    if events.times is None:
        if method == "last" and events.ordered:
            places = np.arange(len(events)) if events.baskets is None else _basket_ends(events)
            return last_per_user(events.users, places), "no user has two events"
        raise DataError(
            f"A split by {method!r} needs times, and the data has none. "
            "Name the column with --time-col, or use --method random."
        )
    period = Period.of(events.times, processes)
    times = period.clamped(events.times)
    if method == "last":
        return last_per_user(events.users, times), "no user has events at two different times"
    if at is None:
        cut = processes.decided(lambda: cut_off(times, test_share))
    elif not period.start < (cut := to_microseconds(at)) <= period.now:
        times = events.times  # a cut among the stray dates can only mean those
    first, last = format_time(period.start), format_time(period.now)
    return times >= cut, f"the cut-off {at} must be after {first} and no later than {last}"


def _basket_ends(events: Events) -> np.ndarray:
    """For each event, the place of the last one of its basket."""
    assert events.baskets is not None
    places = np.arange(len(events))
    keys = np.where(
        events.baskets < 0, ~places, events.users.astype(np.int64) << 32 | events.baskets
    )
    groups = np.unique(keys, return_inverse=True)[1]
    ends = np.zeros(len(events), np.int64)
    ends[groups] = places
    return ends[groups]


def cut_off(times: np.ndarray, test_share: float) -> int:
    """The time that puts the share nearest to `test_share` of the events at or after it."""
    wanted = min(int(len(times) * (1 - test_share)), len(times) - 1)
    pivot = np.partition(times, wanted)[wanted]
    # Events that share a time, such as a basket, stay together: cut just before or just after.
    before, later = np.count_nonzero(times < pivot), times[times > pivot]
    if not before and not len(later):
        raise DataError(
            f"Every event has the time {format_time(pivot)}, so no cut-off can split them. "
            "Split at random with --method random."
        )
    if before and (not len(later) or wanted - before <= len(times) - len(later) - wanted):
        return int(pivot)
    return int(later.min())


def random_per_user(pairs: Pairs, test_share: float, seed: int) -> np.ndarray:
    """About `test_share` of each user's pairs, and never all of them."""
    rng = np.random.default_rng(seed)
    degrees = np.diff(pairs.indptr)
    # Rounding at random keeps the overall share right when most users have few pairs.
    held = np.minimum((degrees * test_share + rng.random(len(degrees))).astype(int), degrees - 1)
    if not held.any() and degrees.max() > 1:
        held[degrees.argmax()] = 1
    users = pairs.user_indices().astype(np.int64)
    shuffled = np.argsort((users << 32) | rng.integers(1 << 32, size=len(users)), kind="stable")
    is_test = np.empty(len(users), dtype=bool)
    is_test[shuffled] = np.arange(len(users)) < (pairs.indptr[:-1] + held)[users]
    return is_test


def last_per_user(users: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Each user's events at their latest time, unless they have no earlier one."""
    n_users = int(users.max()) + 1
    first = np.full(n_users, times.max())
    last = np.full(n_users, times.min())
    np.minimum.at(first, users, times)
    np.maximum.at(last, users, times)
    return (times == last[users]) & (first < last)[users]


def epoch_unit(largest: float) -> tuple[str, float]:
    """The unit of epoch times up to `largest`, and the microseconds in one of them."""
    # Read as seconds, 1e11 is in the year 5138; read as milliseconds, in 1973.
    for limit, unit, scale in ((1e11, "seconds", 1e6), (1e14, "milliseconds", 1e3)):
        if largest < limit:
            return unit, scale
    return ("microseconds", 1.0) if largest < 1e17 else ("nanoseconds", 1e-3)


def to_microseconds(moment: Moment) -> int:
    """A date, ISO 8601 text or epoch number as microseconds. With no zone it is in UTC."""
    try:
        if isinstance(moment, np.datetime64):
            moment = str(moment.astype("datetime64[us]"))
        text = moment.isoformat() if isinstance(moment, date) else str(moment).strip()
        try:
            parsed = datetime.fromisoformat(text if "-" in text or len(text) == 8 else "")
        except ValueError:
            return np.int64(round(float(text) * epoch_unit(abs(float(text)))[1])).item()
        return (parsed.replace(tzinfo=parsed.tzinfo or UTC) - _EPOCH) // timedelta(microseconds=1)
    except (ValueError, OverflowError):
        raise ConfigError(
            f"{moment!r:.60} is not a time. Write it as 2024-03-01, "
            "2024-03-01T12:00:00+01:00 or epoch seconds."
        ) from None
