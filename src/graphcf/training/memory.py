"""How much memory a run may take, and the refusal of one that needs more."""

import math
import os
from contextlib import suppress

from graphcf.backends.protocol import Device
from graphcf.core.errors import ConfigError, TrainingError
from graphcf.core.resources import free_memory

LIMIT_VARIABLE = "GRAPHCF_MEMORY_GB"
_GB = 1e9


def too_large(needed: float, free: float, remedies: list[str]) -> TrainingError:
    """Each remedy completes "It would fit"."""
    fix = f"It would fit {', or '.join(remedies)}."
    if not remedies:
        fix = "Keep fewer users and items, for example with --min-degree."
    return TrainingError(
        f"Training needs about {needed / _GB:.3g} GB more memory, and {free / _GB:.3g} GB is free. "
        f"{fix} If more is free than that, give the amount in {LIMIT_VARIABLE}."
    )


def available_memory(device: Device, sharers: int = 1) -> float:
    """The bytes that each of `sharers` processes could still take on the device."""
    if (given := os.environ.get(LIMIT_VARIABLE)) is not None:
        with suppress(ValueError):
            if 0 < float(given) < math.inf:
                return float(given) * _GB
        raise ConfigError(f"{LIMIT_VARIABLE} is {given!r}. Give gigabytes, as a positive number.")
    on_device = device.free_memory()
    return free_memory(sharers) if on_device is None else on_device
