"""What a job costs, from its size alone: roughly the nanoseconds that it takes on one fast core.

Plans follow these figures and never a clock, so that a fit can be repeated.
"""

from collections.abc import Mapping
from typing import Any

from graphcf.models.defaults import Shape
from graphcf.objectives.batches import steps_per_epoch


def training(settings: Mapping[str, Any], shape: Shape) -> float:
    """A learned model's whole run."""
    layers, dim = settings.get("layers", 0), settings["dim"]
    widths = layers if isinstance(layers, list) else []
    depth, width = len(widths) if widths else layers, dim + sum(widths)
    batches = steps_per_epoch(
        settings["batching"], settings["batch_size"], shape.users, shape.pairs
    )
    rows = shape.users if settings["batching"] == "users" else shape.pairs
    shared = settings["objective"] != "bpr"
    negatives = min(settings["negatives"], shape.items) / 30 if shared else settings["negatives"]
    pairs = shape.pairs * (1 + 2 * settings.get("neighbours", 0))
    nodes = shape.users + shape.items
    step = 1e6 + nodes * (dim + 5 * sum(widths)) + depth * shape.pairs * dim / 5
    passes = settings["init_passes"] if settings["init"] == "spectral" else 0
    start = 200 * shape.pairs + passes * dim * (shape.pairs / 10 + shape.users * dim / 5)
    return start + settings["epochs"] * (batches * step + width * (rows * negatives + pairs / 10))


def filtering(settings: Mapping[str, Any], shape: Shape, histories: int) -> float:
    """A filter's scores for that many histories. Its table takes one for each item."""
    degree = 1 if settings["response"] == "linear" else settings["order"] - 1 | 1
    product = shape.pairs / 30 + (shape.users + shape.items) / 20
    return 30 * shape.pairs + histories * ((2 * degree - 1) * product + shape.items + 5000)


def ranking(width: int, shape: Shape, users: int) -> float:
    return users * shape.items * (0.2 + width / 100)


def weighing(users: int) -> float:
    """One fit of a blend's weights."""
    return 50_000.0 * users
