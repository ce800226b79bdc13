"""What one fit works with."""

from numbers import Integral
from typing import Any, NamedTuple

from graphcf.backends import Backend, Device
from graphcf.core.errors import ConfigError, DataError
from graphcf.data.interactions import Interactions
from graphcf.training.loop import Loop, Run
from graphcf.training.progress import Progress


class Job(NamedTuple):
    train: Interactions
    valid: Interactions | None
    seed: int
    device: Device
    loop: Loop
    run: Run = Run()

    @property
    def backend(self) -> Backend:
        """For all but the steps of training."""
        return self.device.host

    @property
    def progress(self) -> Progress:
        return self.loop.progress


def check_inputs(seed: Any, **datasets: Any) -> None:
    """Refuse a bad seed, and data that has not been read. Only the first dataset is required."""
    for at, (name, data) in enumerate(datasets.items()):
        if not isinstance(data, Interactions) and (data is not None or at == 0):
            raise DataError(
                f"{name} is a {type(data).__name__}. Pass it through graphcf.read first."
            )
    if not isinstance(seed, Integral) or seed < 0:
        raise ConfigError(f"The seed is {seed!r}; give a whole number, 0 or more.")


def require_pairs(data: Interactions) -> None:
    if not data.shard.n_pairs:
        raise DataError(
            "The data has only avoided events, such as dislikes or low ratings, so there is "
            "nothing to learn from. Lower --min-rating, or give a log with other events."
        )
