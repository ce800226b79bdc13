"""Arguments that several commands share, and joining the processes of `torchrun`."""

import re
from pathlib import Path
from typing import Any

import click

from graphcf.core.processes import Processes


class _LocalPath(click.Path):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        # Refused unseen: a later "no such file" would repeat the password of a misplaced URL.
        if re.match(r"[A-Za-z][\w+]+://", str(value)):
            self.fail("it must be a local path, not a URL.", param, ctx)
        return super().convert(value, param, ctx)


# Opening the file gives better messages than click's own checks.
FILE = _LocalPath(path_type=Path, readable=False)

model_argument = click.argument("model_path", metavar="MODEL", type=FILE)
threads_option = click.option(
    "--threads",
    type=click.IntRange(min=1),
    metavar="N",
    help="How many CPU threads to use.  [default: all]",
)
device_option = click.option(
    "--device", default="cpu", metavar="D", help="cpu, cuda, cuda:N or torch-cpu.  [default: cpu]"
)
keep_from_option = click.option(
    "--keep-from",
    type=FILE,
    metavar="MODEL",
    help="Another model, whose blocked items and forgotten users this one gets too.",
)
seed_option = click.option(
    "--seed",
    type=click.IntRange(0, 2**32 - 1),
    default=0,
    metavar="N",
    help="The same seed and thread count give the same result.",
)


DIFFERENT_COMMANDS = (
    "The processes were given different flags or files. Run the same command on each."
)


def join_processes(device: str, threads: int | None) -> tuple[Processes, str, int | None]:
    """The processes, until the command ends, with this one's own device and threads."""
    from graphcf.backends import open_device
    from graphcf.core.torchrun import joined_processes, own_device

    if (device := own_device(device.lower())) != "cpu":
        open_device(device)  # an absent one is refused before anyone waits for this process
    processes = click.get_current_context().with_resource(joined_processes(device))
    return (
        processes,
        device,
        threads or (processes.cores if processes.on_this_machine > 1 else None),
    )
