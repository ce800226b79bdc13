"""Running a command as one of the processes that `torchrun` started."""

import click

from graphcf.core.ranks import Ranks

DIFFERENT_COMMANDS = "The ranks were given different flags or files. Run the same command on each."


def join_ranks(device: str, threads: int | None) -> tuple[Ranks, str, int | None]:
    """The ranks, until the command ends, with this one's own device and threads."""
    from graphcf.backends import open_device
    from graphcf.core.torchrun import joined_ranks, own_device

    if (device := own_device(device.lower())) != "cpu":
        open_device(device)  # an absent one is refused before anyone waits for this rank
    ranks = click.get_current_context().with_resource(joined_ranks(device))
    return ranks, device, threads or (ranks.cores if ranks.on_this_machine > 1 else None)
