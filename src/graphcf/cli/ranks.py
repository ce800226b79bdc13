"""Running a command as one of the processes that `torchrun` started."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from graphcf.torchrun import joined_ranks, own_device

if TYPE_CHECKING:
    from graphcf.backends import Device
    from graphcf.ranks import Ranks


def join_ranks(device: str, threads: int | None) -> tuple[Ranks, Device]:
    """The ranks, until the command ends, and this one's device with its share of the cores."""
    from graphcf.backends import open_device

    device = own_device(device.lower())
    opened = open_device(device, threads)
    ranks = click.get_current_context().with_resource(joined_ranks(device))
    if threads is None and ranks.on_this_machine > 1:
        opened = open_device(device, ranks.cores)
    return ranks, opened
