"""The baselines that every model should beat."""

from collections.abc import Mapping
from typing import Any, Self

from graphcf.core.errors import ConfigError
from graphcf.core.settings import rounded, setting
from graphcf.data.interactions import Interactions
from graphcf.graph.edge_weights import latest_time, span_in_days
from graphcf.models.model import Model
from graphcf.scoring import Blend, ItemBias, Repeats, Weighted
from graphcf.search.holdout import HeldOut
from graphcf.search.search import Search
from graphcf.search.signals import popularity
from graphcf.training.job import Job
from graphcf.training.loop import Trained


class Popular(Model):
    """s(u, i) = the number of users who have item i, each counted by weight if weights are on."""

    name = "popular"
    _summary = "the most popular items"
    _is_baseline = True

    def _fit(self, job: Job) -> Trained:
        return Trained(popularity(job.train))

    def _validates(self, job: Job) -> bool:
        return False


class Recent(Popular):
    """Popularity in which a user counts 2^(−age / half_life)."""

    half_life: float = setting(
        14.0,
        "Days in which a user comes to count half. Unless it is given, validation chooses it, or "
        "else it is a thirtieth of the log's span",
        gt=0,
        le=1e6,
    )

    name = "recent"
    _summary = "what is popular lately"

    def _for(self, data: Interactions) -> Self:
        model, days = super()._for(data), span_in_days(data)
        is_open = days and "half_life" not in self.given
        return model._with(half_life=rounded(days / 30)) if is_open else model

    def _fit(self, job: Job) -> Trained:
        latest_time(job.train.pairs, "The model recent")
        return Trained(popularity(job.train, self.half_life))

    def _validates(self, job: Job) -> bool:
        return "half_life" not in self.given and job.train.pairs.times is not None

    def _choose(self, job: Job, held_out: HeldOut) -> tuple[Self, None]:
        if not held_out.days:
            return self, None
        return self._with(half_life=Search(job, held_out, self, None).trend_half_life()), None


class BuyAgain(Popular):
    """The user's own items, the most frequent and then the latest first; then popular ones."""

    name = "buy-again"
    _summary = "each user's own past items"

    def _fit(self, job: Job) -> Trained:
        times, counts = job.train.pairs.times, popularity(job.train).scores
        now = 0.0 if times is None else float(times.max())
        again = Repeats(1, 100, 1, span_in_days(job.train) or 1, now)
        return Trained(Blend([Weighted(ItemBias(0.01 * counts / counts.max())), Weighted(again)]))

    def _defaults(self, chosen: Mapping[str, Any]) -> dict[str, Any]:
        return {"repeats": True}

    def _check(self) -> None:
        if not self.repeats:
            raise ConfigError("repeats is false, but buy-again offers little else. Drop it.")
