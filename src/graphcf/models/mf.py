"""Matrix factorisation."""

from graphcf.encoders.embedding import Embedding, EmbeddingSettings
from graphcf.models.learned import LearnedModel
from graphcf.models.recipe import Part


class MF(LearnedModel):
    """s(u, i) = E[u] · E[i], with one row of width `dim` for each user and item.

    The baseline without a graph. With `objective="bpr"` it is Rendle et al., "BPR", UAI 2009.
    """

    name = "mf"
    encoder = Part(Embedding, EmbeddingSettings)
    objective = "softmax"
