"""`graphcf update`"""

from __future__ import annotations

import glob
import time
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from graphcf.cli.data_options import data_options, input_files
from graphcf.cli.id_inputs import check_text, read_id_files, report_unknown
from graphcf.cli.options import (
    FILE,
    device_option,
    keep_from_option,
    model_argument,
    seed_option,
    threads_option,
)
from graphcf.cli.removals import announced_removals, earlier_models
from graphcf.core.errors import NoEventsError
from graphcf.core.text import counted, printable

if TYPE_CHECKING:
    from graphcf import Recommender


@click.command("update")
@model_argument
@click.argument("data", nargs=-1)
@click.option("--out", type=FILE, metavar="MODEL", help="Where to save.  [default: MODEL itself]")
@click.option("--catalog", metavar="FILE", help="Item names and attributes, to take up whole.")
@click.option("--block", multiple=True, metavar="ITEM", help="Keep it out of all lists. Repeat it.")
@click.option("--unblock", multiple=True, metavar="ITEM", help="Lift a block. Repeat it.")
@click.option(
    "--forget-user", multiple=True, metavar="ID", help="Erase a user for good. Repeat it."
)
@click.option("--block-file", type=FILE, metavar="FILE", help="Items to block, one id a line.")
@click.option("--forget-file", type=FILE, metavar="FILE", help="Users to erase, one id a line.")
@keep_from_option
@seed_option
@threads_option
@device_option
@data_options
def command(
    model_path: Path,
    data: tuple[str, ...],
    out: Path | None,
    catalog: str | None,
    block: tuple[str, ...],
    unblock: tuple[str, ...],
    forget_user: tuple[str, ...],
    block_file: Path | None,
    forget_file: Path | None,
    keep_from: Path | None,
    seed: int,
    threads: int | None,
    device: str,
    reading: dict[str, Any],
) -> None:
    """Add events or a catalogue to a model, block items or erase users, without training again.

    DATA is read as the model's log was, and may overlap it: each event counts once. Updates of one
    file take turns. A model that is replaced hands on its blocked items and forgotten users.
    """
    removes = block or unblock or forget_user or block_file or forget_file or keep_from
    if not (data or removes or out) and catalog is None:
        raise click.UsageError(
            "Give DATA, a --catalog, a --block or --unblock, or a --forget-user."
        )
    check_text(*block, *unblock, *forget_user)
    from graphcf import load, update
    from graphcf.backends import open_device
    from graphcf.core.files import check_output, locked
    from graphcf.io.reading import read_like

    out = out or model_path
    check_output(out, input_files([*data, catalog, block_file, forget_file]))
    items, users = read_id_files(block_file, forget_file)
    items, users = [*block, *_unquoted(items)], [*forget_user, *_unquoted(users)]
    opened = open_device(device, threads) if data else device
    with locked(out):
        old, events = load(model_path), None
        replaced = None if out.exists() and out.samefile(model_path) else out
        announced_removals(replaced, keep_from)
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
        removals: Any = {
            "block": items,
            "unblock": unblock,
            "forget_user": users,
            "keep_from": list(earlier_models(replaced, keep_from)),
        }
        new = update(old, events, catalog=catalog, **removals, **options)
        if new is not old or replaced:
            new.save(out)
    report_unknown(items, new.data.all_items, "items to block", "They are blocked if they come.")
    if unblock and (idle := len(set(unblock)) - len({*old.blocked} - {*new.blocked})) > 0:
        click.echo(f"Not blocked in the first place: {counted(idle, 'item')}.", err=True)
    if new is old:
        click.echo(f"Nothing to add, so {out} has the model as it was.", err=True)
        return
    if new.forgotten != old.forgotten:
        report_unknown(users, old.data.all_users, "users to forget", "They are kept out for good.")
        _name_copies(model_path, out)
    done = "; ".join(_changes(old, new)) or "took up the catalogue"
    seconds = time.perf_counter() - started
    click.echo(f"{done.capitalize()} in {seconds:.1f} s, and saved {out}.", err=True)


def _unquoted(lines: list[str] | None) -> list[str]:
    """A column that was exported as CSV may have its ids in quotes."""
    return [
        line[1:-1].replace('""', '"') if len(line) > 2 and line[0] == line[-1] == '"' else line
        for line in lines or ()
    ]


def _changes(old: Recommender, new: Recommender) -> Iterator[str]:
    if forgotten := len(new.forgotten) - len(old.forgotten):
        yield f"forgot {counted(forgotten, 'user')}"
    before = new.forgotten.removed_from(old.data) if forgotten else old.data
    if new.data.events().counts().sum() > before.events().counts().sum():
        users, items, pairs = (
            counted(max(0, len(getattr(new.data, part)) - len(getattr(before, part))), part[:-1])
            for part in ("users", "items", "pairs")
        )
        yield f"added {users}, {items} and {pairs}"
    for verb, first, second in ("blocked", new, old), ("unblocked", old, new):
        if changed := {*first.blocked} - {*second.blocked}:
            yield f"{verb} {counted(len(changed), 'item')}"


def _name_copies(model_path: Path, out: Path) -> None:
    """Only their owner knows whether these files are still needed."""
    copies = sorted(out.parent.glob(f"{glob.escape(out.name)}.checkpoint*"))
    for path in [model_path] * (not out.samefile(model_path)) + copies:
        click.echo(f"{path} is unchanged, and may hold a forgotten user. Delete it.", err=True)
