"""What the benchmarks share: the splits, and tables of results."""

import argparse
import csv
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import Any

import graphcf
from graphcf.evaluation.evaluator import Evaluator

RESULTS = Path(__file__).parent / "results"
K = 20
RECALL, NDCG = f"recall@{K}", f"ndcg@{K}"

_FOLDERS = {
    "splits": "a folder with NAME/train.txt and test.txt",
    "logs": "a folder with the four public logs",
    "tasks": "a folder with NAME/train.csv.gz and test.csv.gz",
}

Row = dict[str, Any]


def parser(
    description: str | None, *folders: str, threads: bool = True, peers: bool = False
) -> argparse.ArgumentParser:
    arguments = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    for folder in folders or ["splits"]:
        arguments.add_argument(folder, type=Path, help=_FOLDERS[folder])
    if threads:
        arguments.add_argument("--threads", type=int)
    if peers:
        arguments.add_argument("--environments", type=Path, default=Path(".venv-peers"))
    arguments.add_argument("--results", type=Path, default=RESULTS, help="where tables go")
    return arguments


@cache
def training_set(splits: Path, dataset: str) -> graphcf.Interactions:
    return graphcf.read(splits / dataset / "train.txt")


@cache
def test_evaluator(splits: Path, dataset: str) -> Evaluator:
    return Evaluator(training_set(splits, dataset), graphcf.read(splits / dataset / "test.txt"))


def accuracy(metrics: Mapping[str, float]) -> Row:
    return {name: round(metrics[name], 5) for name in (RECALL, NDCG)}


def read_table(path: Path) -> list[Row]:
    if not path.exists():
        return []
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def write_table(path: Path, rows: Iterable[Row]) -> None:
    rows = list(rows)
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="", encoding="utf-8") as file:
        columns = list(dict.fromkeys(name for row in rows for name in row))
        writer = csv.DictWriter(file, columns, lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)


def record(path: Path, key: Row, values: Row) -> None:
    """Print a result, and put it in the table in place of any with the same key."""
    print(*(f"{name}={value}" for name, value in (key | values).items()), flush=True)
    kept = [row for row in read_table(path) if any(row[k] != str(v) for k, v in key.items())]
    write_table(path, [*kept, key | values])
