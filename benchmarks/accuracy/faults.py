"""What stray dates and a crawler cost the default model, through `train` and through `update`.

    python -m benchmarks.accuracy.faults LOGS [--cuts 3]

The update brings the first fifth of the test's events, and is scored on the rest.
"""

from collections.abc import Callable

import numpy as np
import polars as pl

import graphcf
from benchmarks.accuracy.cuts import DAY, cuts, events
from benchmarks.common import parser, record
from benchmarks.tables import report

YEAR_1900 = -2_208_988_800


def dated_ahead(log: pl.DataFrame) -> pl.DataFrame:
    ahead = log["time"].max() + DAY * np.array([3, 10, 40, 400, 4000])
    return pl.concat([log, log.sample(len(ahead), seed=0).with_columns(time=ahead)])


def dated_long_ago(log: pl.DataFrame) -> pl.DataFrame:
    draws = np.random.default_rng(0).random(len(log))
    return log.with_columns(
        time=np.select([draws < 0.025, draws < 0.05], [0, YEAR_1900], log["time"])
    )


def crawled(log: pl.DataFrame) -> pl.DataFrame:
    pages = np.arange(100_000)
    times = log["time"].max() - pages // 10
    junk = {"user": "crawler", "item": [f"junk{page}" for page in pages], "time": times}
    return pl.concat([log, pl.DataFrame(junk)])


FAULTS: dict[str, Callable[[pl.DataFrame], pl.DataFrame]] = {
    "none": lambda log: log,
    "five rows 3 days to 11 years ahead": dated_ahead,
    "5% of rows in 1970 or 1900": dated_long_ago,
    "a crawler with 100,000 items": crawled,
}


def ndcg(model: graphcf.Recommender, test: pl.DataFrame) -> float:
    return round(graphcf.evaluate(model, graphcf.read(test), 10)["ndcg@10"], 5)


def main() -> None:
    arguments = parser(__doc__, "logs")
    arguments.add_argument("--cuts", type=int, default=3)
    args = arguments.parse_args()
    for dataset in "movietweetings-100k", "online-retail":
        for cut, (train, test) in enumerate(cuts(events(args.logs, dataset), args.cuts)):
            news, rest, models = test[: len(test) // 5], test[len(test) // 5 :], []
            for name, fault in FAULTS.items():
                models.append(graphcf.Auto().fit(graphcf.read(fault(train)), threads=args.threads))
                updated = graphcf.update(models[0], graphcf.read(fault(news)), threads=args.threads)
                row = {"train": ndcg(models[-1], test), "update": ndcg(updated, rest)}
                key = {"dataset": dataset, "cut": cut, "fault": name}
                record(args.results / "faults.csv", key, row)
    report.update(args.results)


if __name__ == "__main__":
    main()
