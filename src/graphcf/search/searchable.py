"""What a search needs of a model: its settings for the data, their costs, and a fit of them."""

import copy
from bisect import bisect_right
from collections.abc import Iterable, Mapping
from typing import Any, ClassVar, Self

from graphcf.backends import Device
from graphcf.core.settings import Setting, Space, rounded
from graphcf.data.interactions import Interactions
from graphcf.graph.shape import Shape
from graphcf.search.holdout import HeldOut
from graphcf.search.signals import RepeatSettings
from graphcf.training.job import Job
from graphcf.training.loop import Trained
from graphcf.training.memory import available_memory

Changes = dict[str, Any]
Axis = list[list[Changes]]
"""The directions in which a search can move a setting, each as its successive values."""

_MOVES_EACH_WAY = 3


class Searchable(RepeatSettings):
    """A model, as a search sees it.

    A user's model has only the settings that were `given`. `_for` makes a copy that has them all,
    as attributes, and every method below that speaks of data or cost is called on such a copy.
    """

    name: ClassVar[str]
    _has_steps: ClassVar[bool] = False
    """Whether it trains on the loop, so that a trial can be checked, stopped and stored."""
    _size_setting: ClassVar[str | None] = None
    """The setting to lower when memory is short."""

    def __init__(self, given: Mapping[str, Any]) -> None:
        self.given = dict(given)
        self._shape, self._changes = Shape(1000, 1000, 20_000), Changes()

    # What a model declares.

    def _fit(self, job: Job) -> Trained:
        """Fit exactly these settings to `job.train`."""
        raise NotImplementedError

    def _defaults(self, chosen: Mapping[str, Any]) -> dict[str, Any]:
        """Values that suit `_shape`, in place of the declared ones, beside the `chosen`."""
        return {}

    def _check(self) -> None:
        """Raise ConfigError if the settings do not go together."""

    def _axes(self, held_out: HeldOut) -> list[Axis]:
        """The few settings that a plain fit and `auto` move, the most important first."""
        return []

    def _space(self) -> Space:
        """The settings that `tune` varies."""
        return {}

    def _cost(self) -> float:
        """Of one fit. `Shape` has the unit."""
        return 0.0

    def _memory(self, data: Interactions, device: Device) -> float:
        """About the bytes that a fit takes beside the data."""
        return 0.0

    # What a model declares if a trial of it is not simply a fit.

    def _try(self, job: Job, held_out: HeldOut) -> Trained:
        return self._fit(job)

    def _trial_cost(self, held_out: HeldOut) -> float:
        return self._cost()

    def _scoring_cost(self, held_out: HeldOut) -> float:
        """Of one pass over the validation users."""
        return held_out.evaluator.n_users * ranking_cost(self._shape, 64)

    # The settings for some data.

    def _for(self, data: Interactions) -> Self:
        return self._resolved(Shape.of(data), {})

    def _with(self, **changes: Any) -> Self:
        return self._resolved(self._shape, self._changes | changes)

    def _resolved(self, shape: Shape, changes: Changes) -> Self:
        model = copy.copy(self)
        model._shape, model._changes = shape, changes
        chosen = self._fixed() | changes
        values = model._starting_values(chosen) | chosen
        model._assign(self._fields_for(values), values, self.given)
        model._check()
        return model

    def _fixed(self) -> dict[str, Any]:
        """The settings that no search may move."""
        return self.given

    def _starting_values(self, chosen: Mapping[str, Any]) -> dict[str, Any]:
        return self._defaults(chosen)

    def _fields_for(self, values: Mapping[str, Any]) -> Mapping[str, Setting]:
        return self._fields

    # Helpers for the search.

    def _scaled(self, names: Iterable[str], factor: float) -> Axis:
        """Multiply the settings by `factor`, or else divide them, all together."""
        return [
            [
                {name: rounded(getattr(self, name) * step**move) for name in names}
                for move in range(1, _MOVES_EACH_WAY + 1)
            ]
            for step in (factor, 1 / factor)
        ]

    def _free_memory(self, data: Interactions, device: Device) -> float:
        place = device if self._has_steps else device.host
        return available_memory(place, data.processes.on_this_machine)

    def _largest_size(self, data: Interactions, device: Device, free: float) -> int:
        """The most, up to its own value, that `_size_setting` can be in `free` bytes; or 0."""
        if (name := self._size_setting) is None:
            return 0
        sizes = range(1, getattr(self, name) + 1)
        return bisect_right(
            sizes, free, key=lambda n: self._with(**{name: n})._memory(data, device)
        )


def half_lives(held_out: HeldOut) -> list[float]:
    """Ever shorter ones for the edges, if the validation data can judge them."""
    return [rounded(held_out.days / parts) for parts in (2, 6, 18) if held_out.days]


def ageing(held_out: HeldOut) -> list[Axis]:
    return [[[{"half_life": days} for days in half_lives(held_out)]]] if held_out.days else []


def ranking_cost(shape: Shape, width: int) -> float:
    """Of one user's list, from vectors that wide."""
    return shape.items * (0.2 + width / 100)
