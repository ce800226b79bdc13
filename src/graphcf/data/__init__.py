"""From a log to dense pairs: reading, ids, splits and the item catalogue."""

from graphcf.data.catalog import Catalog
from graphcf.data.ids import IdMap
from graphcf.data.interactions import Interactions
from graphcf.data.pairs import Pairs
from graphcf.data.reading import read

__all__ = ["Catalog", "IdMap", "Interactions", "Pairs", "read"]
