"""The public logs as plain tables of events, and cuts of them."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

import graphcf
from benchmarks.accuracy.best_lists import LOGS

DAY = 86_400


def events(logs: Path, dataset: str) -> pl.DataFrame:
    return table_of(logs / dataset / LOGS[dataset])


def table_of(path: Path) -> pl.DataFrame:
    """`user`, `item` and any `time` in seconds, of the rows that `read` keeps, oldest first."""
    data = graphcf.read(path)
    log = data.events()
    ids = {"user": data.all_users.decode(log.users), "item": data.all_items.decode(log.items)}
    table = pl.DataFrame(ids).cast(pl.String)
    if log.times is None:
        return table
    return table.with_columns(time=log.times // 10**6).sort("time", maintain_order=True)


def cuts(table: pl.DataFrame, count: int) -> Iterator[tuple[pl.DataFrame, pl.DataFrame]]:
    """After 60% to 90% of the events, with the next tenth as the test. Without times, random."""
    for seed, share in enumerate(np.linspace(0.9, 0.6, count)):
        if "time" in table.columns:
            start, stop = np.quantile(table["time"], [share, min(share + 0.1, 1)])
            time = pl.col("time")
            yield table.filter(time <= start), table.filter(time > start, time <= stop)
        else:
            held = np.random.default_rng(seed).random(len(table)) < 0.2
            yield table.filter(~held), table.filter(held)
