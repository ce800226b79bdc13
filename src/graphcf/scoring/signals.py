"""What a log knows beside the graph, trends and repeats, and blending that into models' scores."""

from collections.abc import Sequence
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import Field

from graphcf.core.settings import Settings
from graphcf.data.pairs import Pairs
from graphcf.graph.edge_weights import faded, latest_time
from graphcf.scoring.blend_scorer import BlendScorer, BuyAgain, Normalized
from graphcf.scoring.scorers import Scorer, StoredScorer, VectorScorer

Signal = Annotated[float, Field(ge=-1e6, le=1e6)]

ITEM_SIGNALS = "degree", "trend"
REPEAT_SIGNALS = "repeat_seen", "repeat_count", "repeat_recency"
_SLOWER_THAN_TRENDS = 6  # a customer's habits fade over this many half-lives of a trend


class RepeatSettings(Settings):
    repeats: bool = False


class SignalSettings(RepeatSettings):
    """Each weight is in standard deviations of the model's own scores."""

    degree: Signal = 0.0
    trend: Signal = 0.0
    trend_half_life: Annotated[float, Field(gt=0, le=1e6)] = 14.0
    repeat_seen: Signal = 1.0
    repeat_count: Signal = 1.0
    repeat_recency: Signal = 0.5


class Weighted(NamedTuple):
    """A model in a blend."""

    scorer: Scorer
    weight: float = 1.0


def blended(history: Pairs, parts: Sequence[Weighted], signals: SignalSettings) -> StoredScorer:
    """The plainest scorer for the weighted sum of the parts, each `on_one_scale`, and the signals.

    At most one part may be a filter.
    """
    weights = {name: weight for name in ITEM_SIGNALS if (weight := getattr(signals, name))}
    again = buy_again(history, signals)
    first = parts[0].scorer
    if len(parts) == 1 and isinstance(first, StoredScorer) and not (weights or any(again[:3])):
        return first
    scaled = [on_one_scale(*part) for part in parts]
    vectors = [each for each in scaled if isinstance(each, VectorScorer)]
    bias = np.zeros(history.n_items)
    for name, weight in weights.items():
        bias += weight * item_signal(name, history, signals)
    users = np.hstack(
        [*(each.user_vectors for each in vectors), np.ones((history.n_users, 1), "f4")]
    )
    items = np.hstack([*(each.item_vectors for each in vectors), bias[:, None].astype("f4")])
    evened = next((each for each in scaled if isinstance(each, Normalized)), None)
    if evened is None and not any(again[:3]):
        return VectorScorer(users, items)
    return BlendScorer(VectorScorer(users, items), evened, again)


def on_one_scale(scorer: Scorer, weight: float = 1.0) -> VectorScorer | Normalized:
    """Scores that vary by about `weight` over a user's items, whatever the model."""
    if not isinstance(scorer, VectorScorer):
        return Normalized(scorer, weight)
    return scorer.with_users(scorer.user_vectors * np.float32(weight / scorer.spread()))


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


def buy_again(history: Pairs, signals: SignalSettings) -> BuyAgain:
    if not signals.repeats:
        return BuyAgain()
    now = 0.0 if history.times is None else float(history.times.max())
    seen, count, recency = (getattr(signals, name) for name in REPEAT_SIGNALS)
    return BuyAgain(seen, count, recency, _SLOWER_THAN_TRENDS * signals.trend_half_life, now)
