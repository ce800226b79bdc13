"""LightGCN."""

from graphcf.encoders.lightgcn import LightGCNEncoder, LightGCNSettings
from graphcf.models.learned import LearnedModel


class LightGCN(LearnedModel, LightGCNSettings):
    """He et al., "LightGCN", SIGIR 2020.

        E⁽ˡ⁾ = D^-½ A D^-½ E⁽ˡ⁻¹⁾        vectors = mean of E⁽⁰⁾ … E⁽ᴸ⁾

    Every E is (users + items) × `dim`, and L is `layers`. `self_loops` builds the matrix from
    A + I. The default recipe departs from the paper's BPR in small batches: it takes a sampled
    softmax in large batches of users. `preset="equations"` keeps the paper's loss.
    """

    name = "lightgcn"
    _encoder = LightGCNEncoder
    _summary = "tastes learned from similar users"
