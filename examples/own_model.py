"""A model and a signal of your own. Import this before you use or load them."""

import numpy as np
from scipy.sparse.linalg import svds

from graphcf import scoring
from graphcf.core.settings import Range, setting
from graphcf.models import Model, register
from graphcf.scoring import Vectors
from graphcf.search.signals import SignalSettings
from graphcf.training.loop import Trained


class SVD(Model, SignalSettings):
    """R ≈ U Σ Vᵀ"""

    factors: int = setting(16, "Singular vectors to keep", ge=1, le=1024)

    name = "svd"

    def _fit(self, job):
        R = job.train.pairs.to_scipy(np.ones(len(job.train)))
        U, S, Vt = svds(R, min(self.factors, min(R.shape) - 1), v0=np.ones(min(R.shape)))
        return Trained(Vectors(U * S, Vt.T))

    def _axes(self, held_out):
        return [self._scaled(["factors"], 2)]

    def _space(self):
        return {"factors": [4, 8, 16, 32]}


register(SVD)


@scoring.register
class Companion(scoring.Signal):
    """Each of a user's items votes for the item that is most often found beside it."""

    kind = "companion"

    def __init__(self, companions):
        self.companions = companions

    def add_scores(self, backend, users, weight, out):
        pairs = users.pairs  # a row for each user; `out` is items × users
        np.add.at(out, (self.companions[pairs.indices], pairs.user_indices()), weight)

    def explain(self, user, item):
        votes = self.companions[user.pairs.indices] == item
        return scoring.Shares(votes.astype(float), "Each item has one vote.", exact=True)

    def check(self, pairs):
        if len(self.companions) != pairs.n_items or self.companions.max() >= pairs.n_items:
            raise ValueError("the companions do not fit the items")

    def to_arrays(self):
        return {"companions": self.companions}

    @classmethod
    def from_arrays(cls, arrays):
        return cls(arrays["companions"])


class SVDWithCompanions(SVD):
    votes: float = setting(0.05, "The weight of a vote", ge=0, le=1)

    name = "svd-with-companions"

    def _fit(self, job):
        R = job.train.pairs.to_scipy(np.ones(len(job.train)))
        together = (R.T @ R).toarray()
        np.fill_diagonal(together, 0)
        votes = scoring.Weighted(Companion(together.argmax(1)), self.votes)
        return Trained(scoring.Blend([scoring.Weighted(super()._fit(job).scorer), votes]))

    def _space(self):
        return super()._space() | {"votes": Range(0.0, 0.2)}


register(SVDWithCompanions)
