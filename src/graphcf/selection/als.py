"""implicit's ALS, tuned: the strongest baseline that needs no graph."""

from typing import Any, Self

import numpy as np

from graphcf.backends.blas import one_blas_thread
from graphcf.core.errors import require
from graphcf.core.settings import MAX_WIDTH, EdgeSettings, setting
from graphcf.models.model import Model
from graphcf.scoring import Vectors
from graphcf.search.budget import Budget
from graphcf.search.holdout import HeldOut
from graphcf.search.search import Search, listed
from graphcf.search.searchable import Axis, ageing
from graphcf.training.job import Job
from graphcf.training.loop import METRIC, Trained

_FACTORS = 64, 128, 256
# The best regularization moves with alpha and factors, so the search goes round again, then finer.
_STEPS = 2.0, 2.0, 1.4
_SEARCHED = "factors", "regularization", "alpha", "half_life"


class ALS(Model, EdgeSettings):
    """Hu et al., "Collaborative Filtering for Implicit Feedback Datasets", ICDM 2008.

        loss = Σ_ui c_ui (r_ui − x_u · y_i)² + regularization · (‖X‖² + ‖Y‖²)

    c is 1 for an absent pair and 1 + (alpha − 1) w for a present one, so that without weights
    `alpha` is implicit's. w is the edge's weight, times log₂(1 + events) with `repeats`.
    Validation chooses whichever of `regularization`, `alpha`, `half_life` and `factors` are not
    given. With a `budget` in seconds, it leaves out the trials that there is no time for. It needs
    the extra `als`.
    """

    factors: int = setting(_FACTORS[0], "Width of the vectors", ge=1, le=MAX_WIDTH)
    regularization: float = setting(50.0, "The weight of their squares in the loss", gt=0, le=1e9)
    alpha: float = setting(
        10.0, "The confidence in a pair of weight 1, where an absent pair has 1", ge=1, le=1e9
    )
    iterations: int = setting(15, "Rounds of a fit", ge=1, le=10_000)
    budget: float | None = setting(
        None, "Seconds for the search and the last fit; by default there is no limit", gt=0, le=1e7
    )

    name = "als"
    _is_baseline = True
    _requires = "implicit.cpu.als", "als"

    def _fit(self, job: Job) -> Trained:
        pairs = job.train.pairs
        weights = self._edge_weights(job.train).of(pairs)
        if self.repeats and pairs.repeats is not None:
            weights *= np.log2(2 + pairs.repeats)
        # implicit runs its own threads, and is several times slower if BLAS adds more.
        with one_blas_thread():
            model = require(*self._requires).AlternatingLeastSquares(
                factors=self.factors,
                regularization=self.regularization,
                iterations=self.iterations,
                num_threads=job.backend.threads,
                random_state=job.seed,
            )
            model.fit(pairs.to_scipy(1 + (self.alpha - 1) * weights), show_progress=False)
        return Trained(Vectors(model.user_factors, model.item_factors))

    def _validates(self, job: Job) -> bool:
        return not self.given.keys() >= {*_SEARCHED}

    def _choose(self, job: Job, held_out: HeldOut) -> tuple[Self, None]:
        search = Search(job, held_out, self, None, Budget(self.budget))
        best = search.trial(self)
        for step in _STEPS:
            best = search.climb(best, best.model._axes(held_out, step))
        chosen = listed({name: value for name in _SEARCHED if (value := getattr(best.model, name))})
        job.progress.say(f"Chose {chosen}: validation {METRIC} {best.score:.4f}.")
        if search.budget.cut_short:
            job.progress.warn(
                f"The budget of {self.budget:g} s cut ALS's search short, so another run may "
                "choose differently."
            )
        return best.model, None

    def _axes(self, held_out: HeldOut, step: float = 2.0) -> list[Axis]:
        """`factors` comes last, so that most trials are narrow and cheap."""
        wider = [{"factors": width} for width in _FACTORS if width > self.factors]
        return [
            self._scaled(["alpha"], step),
            self._scaled(["regularization"], step),
            # Good values lie along a ridge on which both rise together.
            self._scaled(["alpha", "regularization"], step),
            *ageing(held_out),
            *([[wider]] if wider else []),
        ]

    def _cost(self) -> float:
        """The relative cost of a fit. The seconds depend on implicit's build, and are measured."""
        return self.iterations * self.factors**2 * self._shape.pairs

    def _asdict(self) -> dict[str, Any]:
        """A recipe needs no search, and so has no budget."""
        return {name: value for name, value in super()._asdict().items() if name != "budget"}
