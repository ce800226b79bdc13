"""Matrix factorisation."""

from graphcf.models.learned import LearnedModel


class MF(LearnedModel):
    """s(u, i) = E[u] · E[i], with one row of width `dim` for each user and item.

    The baseline without a graph. With `objective="bpr"` it is Rendle et al., "BPR", UAI 2009.
    """

    name = "mf"
