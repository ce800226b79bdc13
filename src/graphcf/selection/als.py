"""implicit's ALS, tuned: the strongest baseline that needs no graph."""

from contextlib import suppress
from typing import Self

import numpy as np

from graphcf.backends.blas import one_blas_thread
from graphcf.core import clock
from graphcf.core.errors import require
from graphcf.core.settings import MAX_WIDTH, setting
from graphcf.models.baseline_search import TunedBaseline
from graphcf.scoring import Vectors
from graphcf.search.holdout import HeldOut
from graphcf.search.searchable import Axis, ageing
from graphcf.training.job import Job
from graphcf.training.loop import Trained

_FACTORS = 64, 128, 256


class ALS(TunedBaseline):
    """Hu et al., "Collaborative Filtering for Implicit Feedback Datasets", ICDM 2008.

        loss = Σ_ui c_ui (r_ui − x_u · y_i)² + regularization · (‖X‖² + ‖Y‖²)

    c is 1 for an absent pair and 1 + (alpha − 1) w for a present one, so that without weights
    `alpha` is implicit's. w is the edge's weight, times log₂(1 + events) with `repeats`.
    Validation chooses whichever of `regularization`, `alpha`, `half_life` and `factors` are not
    given. With a `budget` in seconds, it leaves out the trials that there is no time for, and then
    the rounds. It needs the extra `als`.
    """

    factors: int = setting(_FACTORS[0], "Width of the vectors", ge=1, le=MAX_WIDTH)
    regularization: float = setting(50.0, "The weight of their squares in the loss", gt=0, le=1e9)
    alpha: float = setting(
        10.0, "The confidence in a pair of weight 1, where an absent pair has 1", ge=1, le=1e9
    )
    iterations: int = setting(15, "Rounds of a fit", ge=1, le=10_000)

    name = "als"
    _summary = "matrix factorization"
    _searched = "factors", "regularization", "alpha", "half_life"
    # The best regularization moves with alpha and factors, so the search goes round twice.
    _steps = 2.0, 2.0, 1.4
    _requires = "implicit.cpu.als", "als"

    def _fit(self, job: Job) -> Trained:
        pairs = job.train.pairs
        weights = self._edge_weights(job.train).of(pairs)
        if self.repeats and pairs.repeats is not None:
            weights *= np.log2(2 + pairs.repeats)
        rounds = []

        def after_round(_: int, seconds: float, *__: object) -> None:
            rounds.append(seconds)
            if clock.monotonic() + seconds > job.run.deadline:
                raise TimeoutError

        # implicit runs its own threads, and is several times slower if BLAS adds more.
        with one_blas_thread():
            model = require(*self._requires).AlternatingLeastSquares(
                factors=self.factors,
                regularization=self.regularization,
                iterations=self.iterations,
                num_threads=job.backend.threads,
                random_state=job.seed,
            )
            confidences = pairs.to_scipy(1 + (self.alpha - 1) * weights)
            with suppress(TimeoutError):
                model.fit(confidences, show_progress=False, callback=after_round)
        done = len(rounds) / self.iterations
        return Trained(Vectors(model.user_factors, model.item_factors), {}, done, None, done < 1)

    def _search(self, job: Job) -> tuple[Self, Trained]:
        """The recipe has the rounds that there was time for."""
        model, trained = super()._search(job)
        return model._with(iterations=round((trained.stop_at or 1) * model.iterations)), trained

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
