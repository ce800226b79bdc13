"""The geometry of the report's charts, in SVG's units. The template draws it."""

import math
from collections.abc import Sequence
from typing import NamedTuple

_MARGIN_LEFT, _MARGIN_RIGHT, _MARGIN_TOP, _MARGIN_BOTTOM = 66, 18, 14, 42


class Axis(NamedTuple):
    title: str
    ticks: list[float]
    start: float
    end: float

    def at(self, value: float) -> float:
        """The position of a value. One beyond the ticks is drawn at the nearest end."""
        low, high = self.ticks[0], self.ticks[-1]
        value = min(max(value, low), high)
        return round(self.start + (self.end - self.start) * (value - low) / (high - low), 1)


class Chart(NamedTuple):
    width: int
    height: int
    x: Axis
    y: Axis

    @classmethod
    def around(
        cls,
        size: tuple[int, int],
        x: tuple[str, Sequence[float]],
        y: tuple[str, Sequence[float]],
    ) -> "Chart":
        """A frame that holds the values. `x` and `y` are each a title and its values."""
        width, height = size
        return cls(
            width,
            height,
            Axis(x[0], round_ticks(x[1]), _MARGIN_LEFT, width - _MARGIN_RIGHT),
            Axis(y[0], round_ticks(y[1]), height - _MARGIN_BOTTOM, _MARGIN_TOP),
        )

    def path(self, points: Sequence[tuple[float, float]]) -> str:
        return " ".join(f"{self.x.at(x)},{self.y.at(y)}" for x, y in points)


def round_ticks(values: Sequence[float]) -> list[float]:
    """Three to six round numbers that span the values."""
    low, high = min(values), max(values)
    if math.isclose(low, high, rel_tol=1e-4):
        high = low + (abs(low) or 1)
    unit = 10.0 ** math.floor(math.log10((high - low) / 4))
    step = next(unit * size for size in (1, 2, 5, 10, 20) if unit * size * 4 >= high - low)
    return [step * n for n in range(math.floor(low / step), math.ceil(high / step) + 1)]
