"""What a log knows beside the graph, trends and repeats, and blending that into models' scores."""

from collections.abc import Sequence
from typing import Annotated

import numpy as np
from pydantic import Field

from graphcf.core.settings import Settings
from graphcf.data.pairs import Pairs
from graphcf.graph.edge_weights import faded, latest_time
from graphcf.scoring import Blend, ItemBias, Repeats, Signal, Weighted

Weight = Annotated[float, Field(ge=-1e6, le=1e6)]

ITEM_SIGNALS = "degree", "trend"
REPEAT_SIGNALS = "repeat_seen", "repeat_count", "repeat_recency"
_SLOWER_THAN_TRENDS = 6  # a customer's habits fade over this many half-lives of a trend


class RepeatSettings(Settings):
    repeats: bool = False


class SignalSettings(RepeatSettings):
    """Each weight is in standard deviations of the model's own scores."""

    degree: Weight = 0.0
    trend: Weight = 0.0
    trend_half_life: Annotated[float, Field(gt=0, le=1e6)] = 14.0
    repeat_seen: Weight = 1.0
    repeat_count: Weight = 1.0
    repeat_recency: Weight = 0.5


def blended(history: Pairs, parts: Sequence[Weighted], signals: SignalSettings) -> Signal:
    """The weighted sum of the parts, each standardized, and the signals."""
    extras = [
        Weighted(ItemBias(item_signal(name, history, signals)), weight)
        for name in ITEM_SIGNALS
        if (weight := getattr(signals, name))
    ]
    again = buy_again(history, signals)
    if again.seen or again.count or again.recency:
        extras.append(Weighted(again))
    if len(parts) == 1 and not extras:
        return parts[0].signal
    return Blend([*(signal.standardized(weight) for signal, weight in parts), *extras])


def item_signal(name: str, history: Pairs, signals: SignalSettings) -> np.ndarray:
    """`degree` is ln(users). `trend` is ln(recent users / those that its degree predicts)."""
    size = history.n_items
    degrees = history.item_degrees()
    if name == "degree":
        return np.log(np.maximum(degrees, 1))
    ageing, recent = (latest_time(history, "trend"), signals.trend_half_life), np.zeros(size)
    for part in history.blocks():
        recent += np.bincount(part.indices, faded(part, *ageing), size)
    # One user's worth on each side keeps a rare item from swinging wildly.
    return np.log((recent + 1) / (degrees * recent.sum() / len(history) + 1))


def buy_again(history: Pairs, signals: SignalSettings) -> Repeats:
    if not signals.repeats:
        return Repeats()
    now = 0.0 if history.times is None else float(history.times.max())
    seen, count, recency = (getattr(signals, name) for name in REPEAT_SIGNALS)
    return Repeats(seen, count, recency, _SLOWER_THAN_TRENDS * signals.trend_half_life, now)
