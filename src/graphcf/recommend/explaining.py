"""How much each item of a history adds to one item's score."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from graphcf.data.pairs import Pairs
from graphcf.scoring.blend_scorer import BlendScorer
from graphcf.scoring.fold_in import FoldIn
from graphcf.scoring.one_user import OneUserRanker
from graphcf.scoring.scorers import Scorer, StoredScorer
from graphcf.scoring.table_scorer import TableScorer

_POPULARITY = "The score is the item's popularity, which no history changes."
_TABLE = "The score is a sum over the history, and these are its terms."
_VECTORS = "Each item's term in a linear estimate of the user's vector from their history."
_EVENED = "The graph filter's part of the score is shared out in proportion to its terms."
_AGAIN = "An item that the user has had before gains from that itself."


class Shares(NamedTuple):
    values: np.ndarray
    """One for each item of the history."""
    method: str
    exact: bool


def shares(scorer: StoredScorer, fold_in: FoldIn | None, history: Pairs, item: int) -> Shares:
    """`history` has one user."""
    if isinstance(scorer, TableScorer):
        return Shares(scorer.terms(history, item), _TABLE, True)
    values, methods, exact = np.zeros(len(history)), [], True
    if fold_in is not None and scorer.learned_vectors:
        values += fold_in.shares(history, item)
        methods, exact = [_VECTORS], False
    if isinstance(scorer, BlendScorer):
        if scorer.evened and scorer.table:
            terms = scorer.table.terms(history, item)
            if total := terms.sum():
                values += terms * score(scorer.evened, history, 0, item) / total
            methods, exact = [*methods, _EVENED], False
        if any(scorer.again[:3]):
            values += scorer.again.gains(history) * (history.indices == item)
            methods.append(_AGAIN)
    return Shares(values, " ".join(methods) or _POPULARITY, exact)


def score(scorer: Scorer, history: Pairs, row: int, item: int) -> float:
    return scorer.at(OneUserRanker(), history, np.array([row]), np.array([[item]])).item()
