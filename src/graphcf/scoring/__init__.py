"""The signals that score items, their blend, the fold-in and the index."""

from graphcf.scoring.base import Shares, Signal, Weighted, register, restore, store
from graphcf.scoring.blend import Blend
from graphcf.scoring.repeats import Repeats
from graphcf.scoring.table import ItemTable
from graphcf.scoring.users import UserBatch
from graphcf.scoring.vectors import ItemBias, Vectors

__all__ = [
    "Blend",
    "ItemBias",
    "ItemTable",
    "Repeats",
    "Shares",
    "Signal",
    "UserBatch",
    "Vectors",
    "Weighted",
    "register",
    "restore",
    "store",
]
