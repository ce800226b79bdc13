"""Tables of docs/results.md: the default model, requests, updates, rules and the index."""

from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter
from pathlib import Path

from benchmarks.accuracy.published import BEST_PUBLISHED
from benchmarks.common import NDCG, RECALL, Row, read_table
from benchmarks.tables.cells import duration


def auto_beside_als(results: Path) -> Iterator[Row]:
    runs = _runs(results)
    for (model, dataset, settings), row in runs.items():
        if model != "auto" or "repeats" in settings:
            continue
        als, published = runs.get(("als", dataset, "defaults")), BEST_PUBLISHED.get(dataset)
        gains = als and (f"{float(row[m]) / float(als[m]) - 1:+.0%}" for m in (RECALL, NDCG))
        seconds, cut = float(row["seconds"]), ", cut short" * (row["cut_short"] == "True")
        yield {
            "Data": dataset + ("" if settings == "defaults" else f", {settings.replace('=', ' ')}"),
            "Test users": f"{int(row['users']):,}",
            "auto": _pair(row),
            "Published": "{:.4f} / {:.4f} ({})".format(*published) if published else "",
            "ALS": _pair(als) if als else "",
            "Over ALS": " / ".join(gains) if gains else "",
            "Fit (yardsticks)": f"{seconds:.0f} s ({seconds / float(row['yardstick']):.1f}){cut}",
            "Chose": row["parts"],
        }


def retail(results: Path) -> Iterator[Row]:
    runs = _runs(results)
    for model in "auto", "als", "buy-again", "recent", "popular":
        cells = {"New items": "defaults", "All purchases, `--repeats`": "repeats=True"}
        found = {name: runs.get((model, "online-retail", key)) for name, key in cells.items()}
        if any(found.values()):
            yield {"Model": model} | {
                name: f"{float(row['ndcg@10']):.3f}" if row else "" for name, row in found.items()
            }


def filters(results: Path) -> Iterator[Row]:
    for row in read_table(results / "filters.csv"):
        spread = f" (three turns: {row['range']})" if row["range"] else ""
        yield {
            "Preset": row["preset"],
            "Exact": _pair(row, "exact "),
            "Pruned": _pair(row),
            "Recall lost": f"{1 - float(row[RECALL]) / float(row[f'exact {RECALL}']):.1%}",
            "Time": duration(float(row["seconds"])),
            "Yardsticks": row["yardsticks"] + spread,
        }


def fold_in(results: Path) -> Iterator[Row]:
    for row in read_table(results / "fold_in.csv"):
        trained, folded = (float(row[f"{kind} {RECALL}"]) for kind in ("trained", "folded"))
        recalls = {"Trained on": f"{trained:.4f}", "Folded in": f"{folded:.4f}"}
        yield {"Model": row["model"]} | recalls | {"Share": f"{folded / trained:.1%}"}


def requests(results: Path) -> Iterator[Row]:
    for row in read_table(results / "requests.csv"):
        ours, theirs = float(row["seconds"]), float(row["peer seconds"])
        named = {"Model": row["model"], "Width": row["width"], "Request": row["request"]}
        times = {"Ours": duration(ours), "implicit": duration(theirs)}
        yield named | times | {"Ours / implicit's": f"{ours / theirs:.2f}"}


def update(results: Path) -> Iterator[Row]:
    for row in read_table(results / "update.csv"):
        yield {"Model": row["model"], "Stale": f"{float(row['stale ndcg@10']):.3f}"} | {
            job.capitalize(): f"{float(row[f'{job} ndcg@10']):.3f} in {row[f'{job} seconds']} s"
            for job in ("update", "retrain", "recipe")
        }


def http(results: Path) -> Iterator[Row]:
    for row in read_table(results / "http.csv"):
        times = {"Empty route": "empty route", "In process": "in process", "Over HTTP": "http"}
        yield (
            {"Model": row["model"]}
            | {name: duration(float(row[f"{key} seconds"])) for name, key in times.items()}
            | {"Errors across a swap": f"{row['errors']} in {int(row['requests']):,}"}
        )


def ann(results: Path) -> Iterator[Row]:
    for row in read_table(results / "ann.csv"):
        cells = {"Filter": row["filter"], "Overlap": f"{float(row['overlap']):.1%}"}
        for title, way in ("One user", "one"), ("In a batch", "batch"):
            exact, ours = (float(row[f"{by} {way} seconds"]) for by in ("exact", "indexed"))
            cells[title] = f"{duration(ours)}, from {duration(exact)}: **{exact / ours:.1f}×**"
        yield cells


def ann_build(results: Path) -> Iterator[Row]:
    for row in read_table(results / "ann_build.csv"):
        yield {
            "Items": f"{int(row['items']):,}",
            "Build": f"{float(row['core seconds']):.0f} core-seconds",
            "Recall": f"{float(row['recall']):.1%}",
            "Under the worst trial filter": f"{float(row['filtered_recall']):.1%}",
            "Items scored": f"{float(row['work']):.2%}",
        }


def beside_implicit(results: Path) -> Iterator[Row]:
    for case, rows in groupby(read_table(results / "beside_implicit.csv"), itemgetter("case")):
        cells = {"Case": case}
        for row in rows:
            ours, theirs = float(row["seconds"]), float(row["peer seconds"])
            cells[row["call"].capitalize()] = f"{duration(ours)} ({ours / theirs:.2f})"
        yield cells


def rules(results: Path) -> Iterator[Row]:
    for row in read_table(results / "rules.csv"):
        model, request, items, ms, *_ = row.values()
        first = {"Model": model, "Items": f"{int(items):,}", "Request": request}
        ratios = {name.capitalize(): f"{float(x):.1f}" for name, x in list(row.items())[4:]}
        yield first | {"No rules": duration(float(ms) / 1000)} | ratios


def audiences(results: Path) -> Iterator[Row]:
    for row in read_table(results / "audiences.csv"):
        active = [f"{int(n):,}" for name, n in row.items() if name.startswith("most active")]
        yield {
            "Earlier buyers": "Included" if row["repeats"] == "True" else "Left out",
            "Items": f"all {int(row['count']):,}" if row["items"] == "all" else row["items"],
            "Audience": f"{int(row['audience']):,}",
            "Most active": " / ".join(active),
            "Ratio": f"{float(row['ratio']):.2f}",
            "Sets of 20": row["draws of 20"],
        }


TABLES = (
    rules,
    audiences,
    auto_beside_als,
    retail,
    filters,
    fold_in,
    requests,
    update,
    http,
    ann,
    ann_build,
    beside_implicit,
)


def _runs(results: Path) -> dict[tuple[str, str, str], Row]:
    rows = read_table(results / "best_lists.csv")
    return {(row["model"], row["dataset"], row["settings"]): row for row in rows}


def _pair(row: Row, prefix: str = "") -> str:
    return " / ".join(f"{float(row[prefix + metric]):.4f}" for metric in (RECALL, NDCG))
