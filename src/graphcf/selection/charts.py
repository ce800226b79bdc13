"""The geometry of the report's charts, in SVG's units. The template draws it."""

import math
from collections.abc import Sequence
from itertools import count
from typing import NamedTuple

_MARGIN_LEFT, _MARGIN_RIGHT, _MARGIN_TOP, _MARGIN_BOTTOM = 66, 18, 14, 42
_LINE_HEIGHT = 15
_LETTER_WIDTH = 8
_GAP = 10


class Axis(NamedTuple):
    title: str
    ticks: list[float]
    start: float
    end: float
    logarithmic: bool = False

    def at(self, value: float) -> float:
        """The position of a value. One beyond the ticks is drawn at the nearest end."""
        low, high = self.ticks[0], self.ticks[-1]
        value = min(max(value, low), high)
        if self.logarithmic:
            low, high, value = map(math.log, (low, high, value))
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
        log_x: bool = False,
    ) -> "Chart":
        """A frame that holds the values. `x` and `y` are each a title and its values."""
        width, height = size
        x_ticks = decades(x[1]) if log_x else round_ticks(x[1])
        return cls(
            width,
            height,
            Axis(x[0], x_ticks, _MARGIN_LEFT, width - _MARGIN_RIGHT, log_x),
            Axis(y[0], round_ticks(y[1]), height - _MARGIN_BOTTOM, _MARGIN_TOP),
        )

    def path(self, points: Sequence[tuple[float, float]]) -> str:
        return " ".join(f"{self.x.at(x)},{self.y.at(y)}" for x, y in points)

    def labels(self, points: Sequence[tuple[str, float, float]]) -> list[tuple[float, float]]:
        """Where the text of each (text, x, y) starts: beside its point, and clear of all others."""
        spots = [(self.x.at(x), self.y.at(y) + 4) for _, x, y in points]
        taken = [(line, x - _GAP / 2, x + _GAP / 2) for x, line in spots]
        starts = []
        for (text, _, _), (x, own_line) in zip(points, spots, strict=True):
            width = _LETTER_WIDTH * len(text)
            sides = [at for at in (x + _GAP, x - _GAP - width) if 0 <= at <= self.width - width]
            left, line = next(
                (left, line)
                for line in count(own_line, _LINE_HEIGHT)
                for left in sides or [0]
                if all(
                    abs(line - other) > _LINE_HEIGHT - 1 or left >= end or left + width <= start
                    for other, start, end in taken
                )
            )
            taken.append((line, left, left + width))
            starts.append((round(left, 1), round(line, 1)))
        return starts


def round_ticks(values: Sequence[float]) -> list[float]:
    """Three to six round numbers that span the values."""
    low, high = min(values), max(values)
    if math.isclose(low, high, rel_tol=1e-4):
        high = low + (abs(low) or 1)
    unit = 10.0 ** math.floor(math.log10((high - low) / 4))
    step = next(unit * size for size in (1, 2, 5, 10, 20) if unit * size * 4 >= high - low)
    return [step * n for n in range(math.floor(low / step), math.ceil(high / step) + 1)]


def decades(values: Sequence[float]) -> list[float]:
    low, high = (math.floor(math.log10(value)) for value in (min(values), max(values)))
    return [10.0**power for power in range(low, high + 2)]
