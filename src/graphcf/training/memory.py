"""Refusing a run that cannot fit in memory, before it starts."""

import math
import os
from collections.abc import Callable
from contextlib import suppress

from graphcf.backends.protocol import Device
from graphcf.core.errors import ConfigError, TrainingError
from graphcf.core.ranks import Ranks
from graphcf.core.resources import free_memory

LIMIT_VARIABLE = "GRAPHCF_MEMORY_GB"
_GB = 1e9
_MOST_RANKS = 1024

Estimate = Callable[[float, float], float]
"""Bytes for one rank, if it had that share of its users and of the embedding size."""


def refuse_unless_fits(device: Device, ranks: Ranks, dim: int, estimate: Estimate) -> None:
    free, needed = available_memory(device, ranks.on_this_machine), estimate(1, 1)
    with ranks.together():
        if needed > free:
            raise TrainingError(
                f"Training needs about {needed / _GB:.3g} GB more memory, and {free / _GB:.3g} GB "
                f"is free. {_remedies(ranks.count, dim, estimate, free)} "
                f"If more is free than that, give the amount in {LIMIT_VARIABLE}."
            )


def _remedies(count: int, dim: int, estimate: Estimate, free: float) -> str:
    ways = []
    if fitting := next((n for n in range(dim, 0, -1) if estimate(1, n / dim) <= free), 0):
        ways.append(f"with dim={fitting}")
    if ranks := next((n for n in range(count, _MOST_RANKS) if estimate(count / n, 1) <= free), 0):
        ways.append(f"as {ranks} ranks under torchrun, each with that much")
    if not ways:
        return "Keep fewer users and items, for example with --min-degree."
    return f"It would fit {', or '.join(ways)}."


def available_memory(device: Device, sharers: int = 1) -> float:
    """The bytes that each of `sharers` processes could still take on the device."""
    if (given := os.environ.get(LIMIT_VARIABLE)) is not None:
        with suppress(ValueError):
            if 0 < float(given) < math.inf:
                return float(given) * _GB
        raise ConfigError(f"{LIMIT_VARIABLE} is {given!r}. Give gigabytes, as a positive number.")
    on_device = device.free_memory()
    return free_memory(sharers) if on_device is None else on_device
