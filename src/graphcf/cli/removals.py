"""The blocks and erasures that a model takes over from the one that it replaces."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from graphcf.core.errors import ModelFileError
from graphcf.core.text import counted, printable

if TYPE_CHECKING:
    from graphcf.recommend.erasure import Forgotten


def earlier_models(out: Path | None, keep_from: Path | None, say: bool = False) -> dict[Path, Any]:
    """The blocked items and forgotten users of each model that the new one succeeds."""
    from graphcf.recommend.model_file import read_removals

    found = {keep_from: read_removals(keep_from)} if keep_from else {}
    try:
        if out and out.exists() and out.stat().st_size:
            found[out] = read_removals(out)
    except ModelFileError:
        if say:
            click.echo(f"{out} is no sound model, so no blocks or erasures are kept.", err=True)
    return found


def announced_removals(out: Path | None, keep_from: Path | None) -> Forgotten:
    from graphcf.recommend.erasure import Forgotten

    everyone = Forgotten()
    for path, (blocked, forgotten) in earlier_models(out, keep_from, say=True).items():
        if blocked or forgotten:
            items, users = counted(len(blocked), "item"), counted(len(forgotten), "user")
            click.echo(
                printable(f"Keeping {items} blocked and {users} forgotten, as in {path}."), err=True
            )
        everyone |= forgotten
    return everyone
