"""`graphcf update`"""

import time
from pathlib import Path
from typing import Any

import click

from graphcf.cli.data_options import data_options, input_files
from graphcf.cli.options import FILE, device_option, model_argument, seed_option, threads_option
from graphcf.core.errors import NoEventsError
from graphcf.core.text import counted, printable


@click.command("update")
@model_argument
@click.argument("data", nargs=-1)
@click.option("--out", type=FILE, metavar="MODEL", help="Where to save.  [default: MODEL itself]")
@click.option("--catalog", metavar="FILE", help="Item names and attributes, to take up whole.")
@seed_option
@threads_option
@device_option
@data_options
def command(
    model_path: Path,
    data: tuple[str, ...],
    out: Path | None,
    catalog: str | None,
    seed: int,
    threads: int | None,
    device: str,
    reading: dict[str, Any],
) -> None:
    """Add new events or a new catalogue to a model, without training it again.

    DATA is read as the model's log was, and may overlap it: each event counts once. Updates of one
    file take turns.
    """
    if not data and catalog is None:
        raise click.UsageError("Give DATA, a --catalog or both.")
    from graphcf import load, update
    from graphcf.backends import open_device
    from graphcf.core.files import check_output, locked
    from graphcf.io.reading import read_like

    out = out or model_path
    check_output(out, input_files([*data, catalog]))
    opened = open_device(device, threads) if data else device
    with locked(out):
        old, events = load(model_path), None
        try:
            if data:
                # Named here only so that a folder's catalogue is not read as a part of its log.
                inside = {*map(Path.resolve, input_files(data))} & {Path(catalog or "").resolve()}
                events = read_like(
                    old.data.rules, list(data), catalog=catalog if inside else None, **reading
                )
                click.echo("\n".join(events.report.lines()), err=True)
        except NoEventsError as error:
            click.echo(printable(str(error)), err=True)
        started = time.perf_counter()
        options: Any = {"seed": seed, "threads": threads, "device": opened, "progress": True}
        new = update(old, events, catalog=catalog, **options)
        if new is not old or not (out.exists() and out.samefile(model_path)):
            new.save(out)
    if new is old:
        click.echo(f"Nothing to add, so {out} has the model as it was.", err=True)
        return
    users, items, pairs = (
        counted(max(0, len(getattr(new.data, part)) - len(getattr(old.data, part))), part[:-1])
        for part in ("users", "items", "pairs")
    )
    added = f"Added {users}, {items} and {pairs}"
    done = "Took up the catalogue" if new.data.pairs is old.data.pairs else added
    click.echo(f"{done} in {time.perf_counter() - started:.1f} s, and saved {out}.", err=True)
