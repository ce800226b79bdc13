"""Refusing a run that cannot fit in memory, before it starts."""

import math
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from graphcf.backends.protocol import Device
from graphcf.core.errors import ConfigError, TrainingError
from graphcf.core.ranks import Ranks

LIMIT_VARIABLE = "GRAPHCF_MEMORY_GB"
_GB = 1e9
_CONTAINER_LIMITS = "/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"
_MOST_RANKS = 1024

Estimate = Callable[[float, float], float]
"""Bytes for one rank, if it had that share of its users and of the embedding size."""


def refuse_unless_fits(device: Device, ranks: Ranks, dim: int, estimate: Estimate) -> None:
    free, needed = _free_memory(device, ranks.on_this_machine), estimate(1, 1)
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


def _free_memory(device: Device, sharers: int) -> float:
    if (given := os.environ.get(LIMIT_VARIABLE)) is not None:
        with suppress(ValueError):
            if 0 < float(given) < math.inf:
                return float(given) * _GB
        raise ConfigError(f"{LIMIT_VARIABLE} is {given!r}. Give gigabytes, as a positive number.")
    if (on_device := device.free_memory()) is not None:
        return on_device
    import psutil

    free = (psutil.virtual_memory().available + psutil.swap_memory().free) / sharers
    for path in map(Path, _CONTAINER_LIMITS):
        with suppress(OSError, ValueError):  # no such file, or "max"
            free = min(free, int(path.read_text()) / sharers - psutil.Process().memory_info().rss)
    return max(free, 0)
