"""The commands that need no model: `inspect`, `split` and `fetch`."""

from __future__ import annotations

import json
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from graphcf.cli.data_options import data_options, input_files, read_data
from graphcf.cli.options import FILE

if TYPE_CHECKING:
    from graphcf.data.interactions import Interactions

_BAR_WIDTH = 30
_CHUNK_ROWS = 1_000_000
_UNREACHABLE = {
    "unknown_user": "have a user who is not in the training half",
    "unknown_item": "have a known user, and an item that is not in the training half",
    "repeat": "repeat a training pair",
}


@click.command("inspect")
@click.argument("data", nargs=-1, required=True)
@click.option("--catalog", metavar="FILE", help="Item names and attributes.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
@data_options
def inspect_command(
    data: tuple[str, ...], catalog: str | None, as_json: bool, reading: dict[str, Any]
) -> None:
    """Describe a log: its size, shape and skipped rows."""
    from graphcf.core.text import printable
    from graphcf.data.summary import repeats_hint, summarize

    interactions = read_data(data, reading, catalog)
    summary = summarize(interactions)
    click.echo(
        json.dumps(summary, indent=2) if as_json else "\n".join(map(printable, _lines(summary)))
    )
    if hint := repeats_hint(interactions):
        click.echo(f"\n{hint}", err=True)


def _lines(summary: dict[str, Any]) -> list[str]:
    lines = [f"{key:<9}{summary[key]:,}" for key in ("rows", "users", "items", "pairs")]
    lines.append(f"density  {100 * summary['density']:.3g}%")
    lines.append(f"repeats  {summary['repeat_share']:.1%} of the events to predict")
    if summary["first_time"]:
        lines.append(f"times    {summary['first_time']} to {summary['last_time']} UTC")
    if summary["events"]:
        lines += ["", "Event types"]
        lines += [f"{rows:>12,}  {name or '(blank)'}" for name, rows in summary["events"].items()]
    lines += ["", "Skipped rows" if summary["skipped"] else "No rows were skipped."]
    lines += [f"{rows:>12,}  {reason}" for reason, rows in summary["skipped"].items()]
    if not summary["pairs"]:
        return lines
    for key, title in (
        ("user_degrees", "Users, by their number of items"),
        ("item_degrees", "Items, by their number of users"),
    ):
        most = max(summary[key].values())
        lines += ["", title]
        lines += [
            f"{span:>12}  {count:>10,}  {'#' * -(-_BAR_WIDTH * count // most)}".rstrip()
            for span, count in summary[key].items()
        ]
    lines += ["", "Most popular items, by their number of users"]
    width = max(len(str(row["item"])) for row in summary["popular"])
    lines += [
        f"{row['users']:>12,}  {row['item']!s:<{width}}  {row.get('name', '')}".rstrip()
        for row in summary["popular"]
    ]
    return lines


@click.command("split")
@click.argument("data", nargs=-1, required=True)
@click.option("--out", required=True, type=FILE, metavar="DIR", help="The folder for both files.")
@click.option(
    "--method",
    type=click.Choice(["time", "random", "last"]),
    help="One cut-off in time (the default if there are times), a random share of each user's "
    "items, or each user's last basket.",
)
@click.option("--at", metavar="DATE", help="The cut-off: events from then on are the test.")
@click.option("--test-share", type=float, default=0.2, show_default=True, help="The test's share.")
@click.option("--seed", type=int, default=0, show_default=True, help="For the random method.")
@click.option("--raw", is_flag=True, help="Do not escape text that looks like a formula.")
@data_options
def split_command(
    data: tuple[str, ...],
    out: Path,
    method: str | None,
    at: str | None,
    test_share: float,
    seed: int,
    raw: bool,
    reading: dict[str, Any],
) -> None:
    """Split a log into train.csv and test.csv."""
    from graphcf.core.files import atomic_path, check_folder, make_folder
    from graphcf.data.events import format_time
    from graphcf.data.summary import split_summary
    from graphcf.io.writing import write_rows

    train_path, test_path = out / "train.csv", out / "test.csv"
    check_folder(out, [train_path.name, test_path.name], input_files(data))
    whole = read_data(data, reading)
    train, test = whole.split(method, test_share=test_share, at=at, seed=seed)
    make_folder(out)
    # Neither file is replaced until both are written: halves of different splits would overlap.
    with (
        atomic_path(train_path, whole.mode) as new_train,
        atomic_path(test_path, whole.mode) as new_test,
    ):
        write_rows(_chunks(train), new_train, raw=raw)
        write_rows(_chunks(test), new_test, raw=raw)

    method = whole.split_method(method, at)
    times = test.events().times
    if method == "time" and times is not None:
        click.echo(f"Split by time: the test starts at {format_time(times.min())} UTC.")
    else:
        click.echo(
            "Split at random for each user."
            if method == "random"
            else "Held out each user's last basket."
        )
    for path, half in ((train_path, train), (test_path, test)):
        click.echo(
            f"{path}: {len(half.users):,} users, {len(half.items):,} items, {len(half):,} pairs"
        )
    for key, count in split_summary(train, test).items():
        if count:
            click.echo(f"{count:,} test pairs {_UNREACHABLE[key]}.")
    if whole.events().ordered:
        click.echo("The rows are oldest first, so read them with --in-order.")
    if targets := whole.rules.get("target"):
        click.echo(f"Read them with --target {' --target '.join(map(repr, targets))}.")
    if whole.weights_requested:
        click.echo(f"To train on the weights, add --weight-col {_weight_name(whole)}.")


def _weight_name(data: Interactions) -> str:
    return "rating" if data.rated else "weight"


def _chunks(data: Interactions) -> Iterator[dict[str, Any]]:
    """The events, under column names that `read` recognises."""
    import numpy as np

    from graphcf.data.events import NO_TIME

    everything = data.events()
    for start in range(0, len(everything), _CHUNK_ROWS):
        events = everything.select(slice(start, start + _CHUNK_ROWS))
        chunk: dict[str, Any] = {
            "user": data.all_users.decode(events.users),
            "item": data.all_items.decode(events.items),
        }
        if events.times is not None:
            chunk["timestamp"] = np.ma.array(
                events.times.view("M8[us]"), mask=events.times == NO_TIME
            )
        if events.weights is not None:
            chunk[_weight_name(data)] = events.weights
        if events.types is not None:
            chunk["event_type"] = np.array(events.type_names, dtype=object)[events.types]
        if events.avoided is not None:
            chunk["avoided"] = events.avoided
        if events.baskets is not None:
            chunk["basket"] = np.ma.array(events.baskets, mask=events.baskets < 0)
        if data.catalog is not None:
            chunk["item_name"] = data.catalog.names(events.items)
        yield chunk


@click.command("fetch")
@click.argument("dataset")
@click.option(
    "--cache",
    type=FILE,
    metavar="DIR",
    help="Where to keep datasets.  [default: $GRAPHCF_CACHE, or your cache folder]",
)
@click.option("--mirror", metavar="URL", help="Use this in place of raw.githubusercontent.com.")
def fetch_command(dataset: str, cache: Path | None, mirror: str | None) -> None:
    """Download a standard benchmark split.

    DATASET is gowalla, yelp2018, amazon-book, ml-1m, amazon-cds or amazon-electronics. Prints the
    folder that holds its verified train.txt and test.txt. The data keeps its owners' terms.
    """
    from graphcf import fetch

    click.echo(fetch(dataset, cache, mirror))
