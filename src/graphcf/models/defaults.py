"""Recipes for a user's own data, worked out from its size and density alone."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from graphcf.data.interactions import Interactions

Ladder = Callable[[float, int], float | None]
"""From a setting's default and a number of rungs up or down, the value to try, if there is one."""


class Shape(NamedTuple):
    users: int
    items: int
    pairs: int

    @classmethod
    def of(cls, data: Interactions) -> "Shape":
        return cls(len(data.users), len(data.items), len(data.pairs))


def for_users(objective: str, shape: Shape) -> dict[str, Any]:
    """A few hundred large steps."""
    common = {"batching": "users", "lr_decay": 0.5, "beta2": 0.99}
    if objective == "bpr":
        return common | dict(
            batch_size=10**6,
            positives=8,
            negatives=4,
            lr=0.1,
            l2=2e-4,
            l2_on="batch_embeddings",
            init_scale=0.01,
            epochs=300,
        )
    if objective == "softmax":
        return common | dict(
            batch_size=8192, negatives=1024, lr=0.03, temperature=0.15, epochs=60, init="spectral"
        )
    return common | dict(
        batch_size=1024,
        negatives=8192,
        lr=0.02,
        l2=0.2,
        l2_on="epoch",
        offset=2.5,
        init="spectral",
        init_scale=0.2,
        epochs=60,
        w1=1e-6,
        w3=1e-6,
        negative_weight=300,
        item_weight=5e-4,
        omega="code",
    )


def for_pairs(objective: str, fixed: Mapping[str, Any]) -> dict[str, Any]:
    """The papers' small batches, with a constant rate. Validation picks the step to stop at."""
    return {"epochs": 100, "lr": 1e-3, "l2": 1e-4, "l2_on": "batch_embeddings"}


def knobs(settings: Mapping[str, Any]) -> dict[str, Ladder]:
    """The settings that matter most to this recipe, most important first."""
    if settings["batching"] != "users":
        return {}
    if settings["objective"] == "softmax":
        return {"temperature": _geometric(1.5, 3)}
    return {"l2": _geometric(1.5 if settings["objective"] == "ultragcn" else 4, 4)}


def _geometric(factor: float, rungs: int) -> Ladder:
    return lambda value, rung: float(f"{value * factor**rung:.3g}") if abs(rung) <= rungs else None
