"""One trained model of each kind, on the synthetic shop."""

from functools import cache

from block_data import LEARNED, shop

from graphcf import Auto
from graphcf.models import MODELS

_LEARNED = {"dim": 16, "epochs": 30, "stop_at": 1}
_PARTS = [
    {"model": "filter", "weight": 0.4},
    {"model": "lightgcn", "weight": 0.6, "half_life": 200, **_LEARNED},
]
_FIXED = {"filter": {"preset": "chebycf-polynomial"}, "recent": {"half_life": 30}}
KINDS = [*(name for name in MODELS if name != "auto"), "blend", "repeats"]


def untrained(kind):
    if kind in ("blend", "repeats"):
        return Auto(parts=_PARTS, trend=0.2, repeats=kind == "repeats")
    return MODELS[kind](**_LEARNED if kind in LEARNED else _FIXED.get(kind, {}))


@cache
def trained(kind):
    return untrained(kind).fit(shop()[0], threads=1)


def history_of(model, user):
    data = model.data
    return data.items.decode(data.pairs.take(data.users.encode([user])).indices)
