"""What a log knows beside the graph, trends and repeats, and blending that into models' scores."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from graphcf.core.settings import Condition, Settings, setting
from graphcf.data.interactions import Interactions
from graphcf.data.pairs import Pairs
from graphcf.graph.edge_weights import EdgeWeights, faded, latest_time
from graphcf.scoring import Blend, ItemBias, Repeats, Signal, Weighted

ITEM_SIGNALS = "degree", "trend"
REPEAT_SIGNALS = "repeat_seen", "repeat_count", "repeat_recency"
_SLOWER_THAN_TRENDS = 6  # a customer's habits fade over this many half-lives of a trend
_REPEATS = Condition("repeats is true", lambda s: s.repeats)


def _weight(default: float, of: str, needs: Condition | None = None) -> Any:
    return setting(default, f"The weight in a score of {of}", ge=-1e6, le=1e6, needs=needs)


class RepeatSettings(Settings):
    repeats: bool = setting(
        False, "Lists may hold the user's own items, and `evaluate` scores them"
    )

    def _signals(self) -> "SignalSettings | None":
        """Those that the model's scores are blended with, if it takes any."""
        return None


class SignalSettings(RepeatSettings):
    """Each weight is in standard deviations of the model's own scores."""

    degree: float = _weight(
        0.0, "ln(an item's users). With times or repeats, validation chooses it"
    )
    trend: float = _weight(
        0.0, "ln(an item's recent users / those that its degree predicts). Validation chooses it"
    )
    trend_half_life: float = setting(
        14.0,
        "Days in which a user comes to count half as recent. Validation chooses it",
        gt=0,
        le=1e6,
    )
    repeat_seen: float = _weight(1.0, "the user's having the item", _REPEATS)
    repeat_count: float = _weight(1.0, "ln(the user's events with it)", _REPEATS)
    repeat_recency: float = _weight(0.5, "2^(−their age / (6 · `trend_half_life`))", _REPEATS)

    def _signals(self, **changes: Any) -> "SignalSettings":
        values = {name: getattr(self, name) for name in SignalSettings._fields}
        return SignalSettings(**values | changes)


def blended(
    history: Pairs, scorers: Sequence[Signal], weights: Sequence[float], signals: SignalSettings
) -> Signal:
    """The weighted sum of the scorers, each standardized, and the signals."""
    extras = [
        Weighted(ItemBias(item_signal(name, history, signals)), weight)
        for name in ITEM_SIGNALS
        if (weight := getattr(signals, name))
    ]
    if signals.repeats and any(getattr(signals, name) for name in REPEAT_SIGNALS):
        extras.append(Weighted(repeat_signal(history, signals)))
    if len(scorers) == 1 and not extras:
        return scorers[0]
    return Blend([*(s.standardized(w) for s, w in zip(scorers, weights, strict=True)), *extras])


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


def repeat_signal(history: Pairs, signals: SignalSettings) -> Repeats:
    now = 0.0 if history.times is None else float(history.times.max())
    seen, count, recency = (getattr(signals, name) for name in REPEAT_SIGNALS)
    return Repeats(seen, count, recency, _SLOWER_THAN_TRENDS * signals.trend_half_life, now)


def popularity(data: Interactions, half_life: float = 0) -> ItemBias:
    """Each item's users, who fade by `half_life` if there is one."""
    weights = EdgeWeights.fit(data, half_life=half_life)._replace(fresh=1.0)
    return ItemBias.popularity(data.pairs, weights.of(data.pairs))
