"""How the baselines that have settings are tuned."""

from typing import Any, ClassVar, Self

from graphcf.core.settings import EdgeSettings, setting
from graphcf.models.model import Model
from graphcf.search.budget import Budget
from graphcf.search.holdout import HeldOut
from graphcf.search.search import Search, listed
from graphcf.search.searchable import Axis
from graphcf.training.job import Job
from graphcf.training.loop import METRIC, Run, Trained


class TunedBaseline(Model, EdgeSettings):
    """Validation chooses the settings that are not given, in rounds of ever finer steps."""

    budget: float | None = setting(
        None, "Seconds for the search and the last fit; by default there is no limit", gt=0, le=1e7
    )

    _is_baseline = True
    _searched: ClassVar[tuple[str, ...]]
    _steps: ClassVar[tuple[float, ...]] = 2.0, 1.4

    def _axes(self, held_out: HeldOut, step: float = 2.0) -> list[Axis]:
        raise NotImplementedError

    def _search(self, job: Job) -> tuple[Self, Trained]:
        self._budget = budget = Budget(self.budget)
        model, trained = super()._search(job._replace(run=Run(deadline=budget.deadline())))
        if budget.cut_short or trained.cut_short:
            job.progress.warn(
                f"The budget of {self.budget:.3g} s cut {type(self).__name__}'s search short, so "
                "another run may choose differently."
            )
        return model, trained

    def _validates(self, job: Job) -> bool:
        return not self.given.keys() >= {*self._searched}

    def _choose(self, job: Job, held_out: HeldOut) -> tuple[Self, None]:
        search = Search(job, held_out, self, None, self._budget)
        best = search.trial(self)
        for step in self._steps:
            best = search.climb(best, best.model._axes(held_out, step))
        chosen = {name: value for name in self._searched if (value := getattr(best.model, name))}
        job.progress.say(f"Chose {listed(chosen)}: validation {METRIC} {best.score:.4f}.")
        return best.model, None

    def _asdict(self) -> dict[str, Any]:
        """A recipe needs no search, and so has no budget."""
        return {name: value for name, value in super()._asdict().items() if name != "budget"}
