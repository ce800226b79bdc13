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
    def __init__(self, shown: bool) -> None:
        self._shown = shown

    def say(self, line: str) -> None:
        if self._shown:
            print(line, file=sys.stderr, flush=True)

    def warn(self, line: str) -> None:
        """What a caller must hear even with progress off."""
        if self._shown:
            self.say(line)
        else:
            warnings.warn(line, stacklevel=2)

    @contextmanager
    def track(self, label: str, done: int, steps: int) -> Iterator[Report]:
        if self._shown and sys.stderr.isatty():
            yield from _bar(label, done, steps)
        else:
            yield self._lines(label, done, steps)

    def _lines(self, label: str, first: int, steps: int) -> Report:
        started = said = time.monotonic()

        def report(done: int, status: str) -> None:
            nonlocal said
            now = time.monotonic()
            # A long run prints less and less often, so that its log stays short.
            if done == steps or now - said > max(_SECONDS_BETWEEN_LINES, (now - started) / 10):
                said, left = now, (now - started) * (steps - done) / (done - first)
                self.say(f"{label}: step {done:,}/{steps:,}  {status}  {left:.0f} s left")

        return report


def _bar(label: str, done: int, steps: int) -> Iterator[Report]:
    from rich import progress
    from rich.console import Console

    with progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(bar_width=None),
        progress.TextColumn("{task.fields[status]}", markup=False),
        progress.TimeRemainingColumn(compact=True, elapsed_when_finished=True),
        console=Console(stderr=True),
        refresh_per_second=4,
    ) as bar:
        task = bar.add_task(label, total=steps, completed=done, status="")
        yield lambda done, status: bar.update(task, completed=done, status=status)
