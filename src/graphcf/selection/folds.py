"""The halves that a comparison trains and tests on: one split, or a rolling backtest."""

from collections.abc import Callable
from dataclasses import replace
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from graphcf.core.errors import ConfigError, DataError
from graphcf.data.events import format_time
from graphcf.data.interactions import Interactions
from graphcf.data.outliers import Period
from graphcf.data.splits import Moment, by_time, cut_off, to_microseconds

MAX_RUNS = 100
_TEST_SHARE = 0.2
_MOST_TESTED = 0.5  # of the events, over all folds: the first one must have enough to learn from


class Split(NamedTuple):
    halves: Callable[[int], tuple[Interactions, Interactions]]
    """The training and test data of a fold, made when they are needed."""
    cuts: list[int | None]
    """The time at which each fold's test begins, if it is cut by time."""
    description: str


def check_split(test: object, at: object, folds: Any, seeds: Any) -> None:
    if test is not None and at is not None:
        raise ConfigError("Both a test set and a cut-off time were given. Drop one.")
    if test is not None and folds is not None:
        raise ConfigError("Both a test set and folds were given. Drop one.")
    for name, count in ("folds", 1 if folds is None else folds), ("seeds", seeds):
        if not (isinstance(count, Integral) and 1 <= int(count) <= MAX_RUNS):
            raise ConfigError(f"{name} is {count!r}; give a whole number from 1 to {MAX_RUNS}.")


def one_split(
    data: Interactions, test: Interactions | None, at: Moment | None, repeats: bool, seed: int
) -> Split:
    """The given test set, or the halves that `graphcf split` writes."""
    if test is not None:
        return Split(lambda _: (data, test), [None], "The test set was given apart.")
    method, cut = data.split_method(None, at), None
    what = "each user's last event" if method == "last" else "a random fifth of each user's items"
    if method == "random" and repeats and data.pairs.repeats is not None:
        # A split of pairs would leave no repeat to find. But a pair's weight covers all of its
        # events, and would tell the models about those that are held out.
        if data.weights_requested:
            raise DataError(
                "Without times, weighted repeats cannot be split. Give --test, or drop the weights."
            )
        unweighted = replace(data, pairs=replace(data.pairs, weights=None))
        halves, what = unweighted.split_events(_TEST_SHARE, seed), "a random fifth of the events"
    else:
        halves = data.split(method, test_share=_TEST_SHARE, at=at, seed=seed)
    if method != "random" and data.catalog is not None and data.catalog.is_descriptive:
        # Or a model would know just those of the catalogue's new items that nobody will take.
        is_test, _ = by_time(data.events(), method, _TEST_SHARE, at, data.processes)
        halves = data.with_events(data.events().select(~is_test), keep_described=True), halves[1]
    if method == "time" and (times := halves[1].events().times) is not None:
        what = f"everything from {format_time(cut := int(times.min()))} UTC on"
    return Split(lambda _: halves, [cut], f"The test set is {what}.")


def backtest(data: Interactions, count: int, at: Moment | None, min_degree: int | None) -> Split:
    """Successive test periods with about as many events, each with all that came before it.

    Crawlers and the k-core are found again in each fold's own past. An event with a blank or stray
    date may be from any period, so it is in none.
    """
    data, min_degree = _before_its_core(data, min_degree)
    raw, times = data.unscreened or data, data.events().times
    if times is None or data.split_method() != "time":
        raise DataError(
            "A backtest needs times, and the data has none that differ. Name their column with "
            "--time-col, or drop --folds: --seeds repeats a run without them."
        )
    period = Period.of(times, data.processes)
    dated = times[(times >= period.start) & (times <= period.now)]
    if at is None:
        first = cut_off(dated, min(count * _TEST_SHARE, _MOST_TESTED))
    elif not period.start < (first := to_microseconds(at)) <= period.now:
        ends = f"after {format_time(period.start)} and no later than {format_time(period.now)}"
        raise DataError(f"The first fold's cut-off {at} must be {ends}. Change --at.")
    cuts = [first]
    for left in range(count, 1, -1):
        if not np.ptp(later := dated[dated >= cuts[-1]]):
            raise DataError(f"The log has too few different times for {count} folds. Use fewer.")
        cuts.append(cut_off(later, 1 - 1 / left))
    ends_of = [*cuts[1:], period.now + 1]

    def between(log: Interactions, start: int, stop: int) -> Interactions:
        own = log.events().times
        assert own is not None
        events = log.events().select((own >= start) & (own < stop))
        return log.with_events(events, keep_described=True)

    def halves(fold: int) -> tuple[Interactions, Interactions]:
        train = between(raw, period.start, cuts[fold])
        train = train.screened(bool(data.rules.get("keep_crawlers")))
        train = train.core(min_degree) if min_degree else train
        return train, between(data, cuts[fold], ends_of[fold])

    told = f"The test is {count} periods in a row" if count > 1 else "The test is one period"
    told += f" from {format_time(first)} UTC on, each after training on all that came before."
    if strays := len(times) - len(dated):
        told += f" Events with a blank or stray date are left out: {strays:,}."
    return Split(halves, list(cuts), told)


def _before_its_core(data: Interactions, min_degree: int | None) -> tuple[Interactions, int | None]:
    """The k-core of a whole log keeps the users and items that have a future."""
    from graphcf.io.reading import read_like

    if not (own := getattr(data.source, "given", {}).get("min_degree")):
        return data, min_degree
    if data.source.sources is None:
        raise DataError(
            "The data was read with min_degree, which looks at every fold's future. "
            "Read it without, and give min_degree to compare."
        )
    given = data.source.given | {"min_degree": None}
    whole = read_like(data.source.rules, data.source.sources, **given)
    return whole, max(own, min_degree or 0)
