"""Recipes for a user's own data, worked out from its size and density alone."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from graphcf.data.interactions import Interactions

_FEWEST_STEPS = 100
_MANY_PAIRS = 10_000_000
_MANY_BATCHES = 32


class Shape(NamedTuple):
    users: int
    items: int
    pairs: int

    @classmethod
    def of(cls, data: Interactions) -> "Shape":
        return cls(data.shard.n_users, len(data.items), data.shard.n_pairs)

    @classmethod
    def typical(cls) -> "Shape":
        """For checking settings before there is any data."""
        return cls(users=1000, items=1000, pairs=20_000)

    @property
    def density(self) -> float:
        return self.pairs / (self.users * self.items)

    @property
    def noise(self) -> float:
        """About the largest singular value that D^-½ R D^-½ would have if the pairs were random."""
        return math.sqrt(self.users / self.pairs) + math.sqrt(self.items / self.pairs)


def for_users(objective: str, shape: Shape) -> dict[str, Any]:
    """A few hundred large steps, with a rate that holds for half of the run and then falls."""
    recipe = {"bpr": _bpr, "softmax": _softmax, "ultragcn": _ultragcn}.get(objective)
    return {"batching": "users", "lr_decay": 0.5, "beta2": 0.99} | (recipe(shape) if recipe else {})


def for_pairs(objective: str, shape: Shape) -> dict[str, Any]:
    """The papers' small batches at a constant rate. Validation picks the step to stop at."""
    # Small data needs more epochs and a higher rate to get anywhere in so few steps.
    small = shape.pairs < 100_000
    common = {"epochs": 100, "lr": 1e-2 if small else 1e-3}
    if objective == "ultragcn":
        return common | _ultragcn_loss(shape) | {"negatives": 200, "init_scale": 0.01}
    if objective == "softmax":
        return common | _softmax_loss(shape) | {"negatives": 256}
    return common | {"l2": 1e-4, "l2_on": "batch_embeddings"}


def sensitive(settings: Mapping[str, Any]) -> list[tuple[list[str], float]]:
    """What matters most to this recipe, most important first, with the factor to move it by."""
    if settings["batching"] != "users":
        return []
    return {
        "bpr": [(["l2"], 4.0)],
        "softmax": [(["temperature", "popularity"], 1.4), (["popularity"], 1.3)],
        "ultragcn": [(["l2"], 1.3), (["item_weight"], 3.0)],
    }[settings["objective"]]


def _bpr(shape: Shape) -> dict[str, Any]:
    batch = 32_768
    return {
        "batch_size": batch,
        "epochs": _epochs(shape, batch, steps=600, fewest=10),
        "positives": 8,
        "negatives": 4,
        "init_scale": 0.01,
        "lr": 0.1,
        "l2": 2e-4,
        "l2_on": "batch_embeddings",
    }


def _softmax(shape: Shape) -> dict[str, Any]:
    # A step pays for the whole graph, so the batch grows with it.
    batch = max(8192, shape.users // 16)
    return _softmax_loss(shape) | {
        "batch_size": batch,
        "epochs": _epochs(shape, batch, steps=_steps(shape, 100, most=300), fewest=5),
        "negatives": 1024,
        "activity_power": 0.5,
        "init": "spectral",
        "lr": 0.05,
    }


def _softmax_loss(shape: Shape) -> dict[str, Any]:
    """Dense data has fewer near-certain neighbours, and wants a softer softmax.

    Negatives drawn by degree make cosine / τ estimate ln P(i | u) − ln degree, so a popularity
    weight of τ ranks by P(i | u).
    """
    temperature = round(min(max(0.52 * shape.density**0.2, 0.1), 0.3), 3)
    return {"temperature": temperature, "score": "cosine", "popularity": temperature}


def _ultragcn(shape: Shape) -> dict[str, Any]:
    # Enough batches for each item to be a negative about once an epoch.
    negatives = 4096
    batch = max(2048, shape.users // max(64, shape.items // negatives))
    return _ultragcn_loss(shape) | {
        "batch_size": batch,
        "epochs": _epochs(shape, batch, steps=_steps(shape, 30, most=1000), fewest=5),
        "negatives": negatives,
        # Or L2 alone would move a user at every step between their turns, and wipe them out.
        "lazy_adam": shape.users > _MANY_BATCHES * batch,
        "init": "spectral",
        "init_scale": 0.2,
        "lr": 0.05,
    }


def _ultragcn_loss(shape: Shape) -> dict[str, Any]:
    """L2 silences the directions of β's matrix that are weaker than it, so it follows the noise."""
    return {
        "w1": 1e-7,
        "w3": 1e-7,
        "negative_weight": 300,
        "unseen_negatives": True,
        "omega": "code",
        # Neighbours help where histories are short, and drown the other terms where they are long.
        "item_weight": float(f"{min(2 * shape.noise, 1) ** 6:.2g}"),
        "offset": 2.5,
        "l2": round(min(0.6 * shape.noise, 0.25), 3),
        "l2_on": "epoch",
    }


def _steps(shape: Shape, users_to_a_step: int, most: int) -> int:
    """Past many pairs there are fewer again: each step then learns from far more of them."""
    steps = min(max(shape.users // users_to_a_step, _FEWEST_STEPS), most)
    return round(steps * min(1, _MANY_PAIRS / shape.pairs))


def _epochs(shape: Shape, batch: int, steps: int, fewest: int) -> int:
    return max(fewest, round(steps / math.ceil(shape.users / batch)))
