"""How many of an item's buyers in the next month its audience of 100 holds, on Online Retail.

    python -m benchmarks.accuracy.audiences LOGS [--month 2011-11]

The features and constants were chosen on September and October, and the weights are learned from
the events before the month.
"""

from collections.abc import Iterator

import numpy as np
import polars as pl

import graphcf
from benchmarks.accuracy.cuts import DAY, events
from benchmarks.common import Row, parser, record

SIZE, ITEMS, DRAWS = 100, 20, 1000
FEWEST_BUYERS = 10  # in the 30 days before the cut: nobody mails about an item that has stopped


def most_active(before: pl.DataFrame) -> dict[str, list[str]]:
    """All users in order, by three meanings of the word."""
    lately = pl.col("time") > before["time"].max() - 90 * DAY
    counts = {"items": pl.col("item").n_unique(), "rows": pl.len(), "recent rows": lately.sum()}
    table = before.group_by("user").agg(**counts)
    return {name: table.sort(name, "user", descending=True)["user"].to_list() for name in counts}


def buyers(log: pl.DataFrame) -> dict[str, set[str]]:
    return {item: set(users) for item, users in log.group_by("item").agg("user").iter_rows()}


def measure(log: pl.DataFrame, cut: int, end: int) -> Iterator[tuple[Row, Row]]:
    before = log.filter(pl.col("time") < cut)
    had, wanted = buyers(before), buyers(log.filter(pl.col("time").is_between(cut, end, "left")))
    lately = buyers(before.filter(pl.col("time") >= cut - 30 * DAY))
    items = sorted(item for item, users in lately.items() if len(users) >= FEWEST_BUYERS)
    items.sort(key=lambda item: -len(lately[item]))
    model, orders = graphcf.Popular().fit(graphcf.read(before)), most_active(before)
    rng = np.random.default_rng(0)
    draws = np.array([rng.choice(len(items), ITEMS, replace=False) for _ in range(DRAWS)])
    for seen in True, False:
        hits = np.zeros((len(items), 1 + len(orders)), int)
        for at, item in enumerate(items):
            barred = set() if seen else had[item]
            lists = [model.audience(item, SIZE, seen=seen)["id"]]
            lists += [
                [u for u in o[: SIZE + len(barred)] if u not in barred] for o in orders.values()
            ]
            hits[at] = [len(wanted.get(item, set()) & set(each[:SIZE])) for each in lists]
        ratios = hits[draws, 0].sum(1) / hits[draws, 1:].sum(1).max(1)
        choices = {"20 at random": draws[0], "20 best sellers": range(ITEMS), "all": slice(None)}
        for name, chosen in choices.items():
            ours, *theirs = hits[chosen].sum(0).tolist()
            low, high = np.quantile(ratios, [0.1, 0.9])
            yield (
                {"repeats": seen, "items": name},
                {
                    "count": len(hits[chosen]),
                    "audience": ours,
                    **{f"most active by {by}": n for by, n in zip(orders, theirs, strict=True)},
                    "ratio": round(ours / max(theirs), 2),
                    "draws of 20": f"{low:.2f} to {high:.2f}" if name == "all" else "",
                },
            )


def main() -> None:
    arguments = parser(__doc__, "logs", threads=False)
    arguments.add_argument("--month", type=np.datetime64, default="2011-11", help="as 2011-11")
    args = arguments.parse_args()
    bounds = (args.month + np.arange(2)).astype("datetime64[s]").astype(int).tolist()
    for key, values in measure(events(args.logs, "online-retail"), *bounds):
        record(args.results / "audiences.csv", {"month": args.month} | key, values)


if __name__ == "__main__":
    main()
