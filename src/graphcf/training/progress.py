"""What training tells the user, on standard error: a bar on a terminal, plain lines elsewhere."""

import sys
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager

Report = Callable[[int, str], None]
"""Takes the number of steps done, and the latest loss and metric as text."""

_SECONDS_BETWEEN_LINES = 2


class Progress:
    """Unless it is `verbose`, it leaves out details, losses and the lines of short runs."""

    def __init__(self, shown: bool, verbose: bool = True) -> None:
        self._shown, self._verbose = shown, verbose

    def say(self, line: str) -> None:
        if self._shown:
            print(line, file=sys.stderr, flush=True)

    def detail(self, line: str) -> None:
        if self._verbose:
            self.say(line)

    def warn(self, line: str) -> None:
        """What a caller must hear even with progress off."""
        if self._shown:
            self.say(line)
        else:
            warnings.warn(line, stacklevel=2)

    @contextmanager
    def track(self, label: str, done: int, steps: int, title: str = "") -> Iterator[Report]:
        """`title` is the label without its details."""
        label = label if self._verbose else title or label
        if self._shown and sys.stderr.isatty():
            yield from _bar(label, done, steps, self._verbose)
        else:
            yield self._lines(label, done, steps)

    def _lines(self, label: str, first: int, steps: int) -> Report:
        started = said = time.monotonic()

        def report(done: int, status: str) -> None:
            nonlocal said
            now = time.monotonic()
            # A long run prints less and less often, so that its log stays short.
            is_due = now - said > max(_SECONDS_BETWEEN_LINES, (now - started) / 10)
            if is_due or (done == steps and self._verbose):
                said, left = now, (now - started) * (steps - done) / (done - first)
                status = f"{status}  " if status and self._verbose else ""
                self.say(f"{label}: step {done:,}/{steps:,}  {status}{left:.0f} s left")

        return report


def _bar(label: str, done: int, steps: int, verbose: bool) -> Iterator[Report]:
    from rich import progress
    from rich.console import Console

    with progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(bar_width=None),
        progress.TextColumn("{task.fields[status]}", markup=False),
        progress.TimeRemainingColumn(compact=True, elapsed_when_finished=True),
        console=Console(stderr=True),
        refresh_per_second=4,
        transient=not verbose,
    ) as bar:
        task = bar.add_task(label, total=steps, completed=done, status="")
        yield lambda done, status: bar.update(task, completed=done, status=status * verbose)
