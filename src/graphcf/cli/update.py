"""`graphcf update`"""

import time
from pathlib import Path
from typing import Any

import click

from graphcf.cli.data_options import data_options, input_files, read_data
from graphcf.cli.options import FILE, device_option, model_argument, seed_option, threads_option


@click.command("update")
@model_argument
@click.argument("data", nargs=-1, required=True)
@click.option("--out", type=FILE, metavar="MODEL", required=True, help="It may be MODEL itself.")
@click.option("--catalog", metavar="FILE", help="Names and attributes for the items of DATA.")
@seed_option
@threads_option
@device_option
@data_options
def command(
    model_path: Path,
    data: tuple[str, ...],
    out: Path,
    catalog: str | None,
    seed: int,
    threads: int | None,
    device: str,
    reading: dict[str, Any],
) -> None:
    """Add new events, users and items to a model, without training it again.

    With times, DATA may overlap what the model has: events that it knows are left out.
    """
    from graphcf import load, update
    from graphcf.backends import open_device
    from graphcf.core.files import check_output

    check_output(out, input_files([*data, catalog]))
    opened = open_device(device, threads)
    old = load(model_path)
    events = read_data(data, reading, catalog)
    started = time.perf_counter()
    new = update(old, events, seed=seed, threads=threads, device=opened, progress=True)
    new.save(out)
    users, items, pairs = (
        len(getattr(new.data, part)) - len(getattr(old.data, part))
        for part in ("users", "items", "pairs")
    )
    click.echo(
        f"Added {users:,} users, {items:,} items and {pairs:,} pairs in "
        f"{time.perf_counter() - started:.1f} s, and saved {out}.",
        err=True,
    )
