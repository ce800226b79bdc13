"""Old names, until models/ and search/ have moved to the signals."""

from graphcf.scoring import ItemBias, Signal, Vectors

Scorer = StoredScorer = Signal
VectorScorer, PopularityScorer = Vectors, ItemBias
