"""`graphcf inspect`"""

from __future__ import annotations

import json
from typing import Any

import click

from graphcf.cli.data_options import data_options, read_data

_BAR_WIDTH = 30


@click.command("inspect")
@click.argument("data", nargs=-1, required=True)
@click.option("--catalog", metavar="FILE", help="Item names and attributes.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
@data_options
def command(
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
    lines.append(f"repeats  {summary['repeat_share']:.1%} of the kept rows")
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
