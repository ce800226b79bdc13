"""Why the ranker gives an item its score: what the score would lose without each reason."""

from __future__ import annotations

import numpy as np

from graphcf.ranker.features import ATTRIBUTES, NEIGHBOURS, OWN, SQUARED, VECTORS
from graphcf.ranker.ranker import Ranker
from graphcf.scoring import Shares, UserBatch, reasons
from graphcf.scoring.reasons import Gain, signal_gains

_MOST_ITEMS = 100  # of a history, the latest, that are tried
_FIRST_STAGE = "candidates"
_KINDS = {
    **dict.fromkeys(("next", "previous", "onward", "sequence"), reasons.ORDER),
    **dict.fromkeys(("together", "cosine", "targets", SQUARED, NEIGHBOURS, VECTORS), reasons.TASTE),
    "baskets": reasons.BASKETS,
    OWN: reasons.REPEAT,
    ATTRIBUTES: reasons.ATTRIBUTES,
    _FIRST_STAGE: _FIRST_STAGE,
}
_METHOD = "Each item's score is what would be lost without it."


def explained(
    ranker: Ranker, kind: str, user: UserBatch, item: int
) -> tuple[Shares, dict[str, Gain], float]:
    """What each of the user's pairs adds, what each kind of reason adds, and the item's score."""
    source, network, history = ranker.sources[kind], ranker.networks[kind], user.histories
    first_values = source.explain(user, item).values
    first_gains, first_score = signal_gains(source, user, item, first_values)
    latest = np.unique(history.items[::-1], return_index=True)[1].argsort()[:_MOST_ITEMS]
    left_out = np.append(-1, user.pairs.indices[latest])
    copies = history.spans(*(np.full(len(left_out), end) for end in history.indptr))
    copies = copies.select(copies.items != left_out[copies.users()])
    scores = (first_score - np.append(0, first_values[latest]))[:, None].astype(np.float32)
    features = ranker.features_of(kind, copies, (np.full(scores.shape, item, np.int32), scores))
    names, own = ranker.features.layout.names, features[:1]
    total = network.scores(own).item()

    def losses(columns: list[bool]) -> np.ndarray:
        """What the score loses as these features lose each pair."""
        values = np.zeros(len(user.pairs))
        values[latest] = total - network.scores(np.where(columns, features[1:], own))[:, 0]
        return values

    usual, kinds = np.zeros_like(own), [_kind_of(*name) for name in names]
    usual[..., [name == "item" for name, _ in names]] = ranker.features.statistics.mean(0)
    gains = {}
    for reason in filter(None, dict.fromkeys(kinds)):
        columns = [each == reason for each in kinds]
        lost = total - network.scores(np.where(columns, usual, own)).item()
        gains[reason] = Gain(lost, losses(columns))
    _share_out(gains.pop(_FIRST_STAGE), first_gains, gains)
    # A history that is one item shorter is the same kind of history.
    values = losses([name != "history" for name, _ in names])
    return Shares(values, _METHOD, False), gains, total


def _kind_of(source: str, reading: str) -> str | None:
    if source == "item":
        return reasons.TREND if reading.startswith(("days", "lately", "age")) else reasons.POPULAR
    return _KINDS.get(source)


def _share_out(gain: Gain, own_reasons: dict[str, Gain], gains: dict[str, Gain]) -> None:
    """Add the gain from the first stage's score to `gains`, by that score's own reasons."""
    amounts = {kind: each.amount for kind, each in own_reasons.items() if each.amount > 0}
    for kind, amount in amounts.items():
        before, values = gains.get(kind, Gain(0.0)), gain.values
        if before.values is not None:
            values = before.values + values
        gains[kind] = Gain(before.amount + gain.amount * amount / sum(amounts.values()), values)
