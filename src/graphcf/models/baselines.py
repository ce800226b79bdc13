"""The baselines that every model should beat."""

from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import Field

from graphcf.backends import Backend
from graphcf.core.errors import ConfigError
from graphcf.core.settings import Settings
from graphcf.data.interactions import Interactions
from graphcf.graph.edge_weights import EdgeWeights, latest_time, span_in_days
from graphcf.models import groups, validation
from graphcf.models.model import Fitted, Job, Model
from graphcf.scoring import Blend, Repeats, Weighted
from graphcf.scoring.scorers import PopularityScorer, StoredScorer
from graphcf.scoring.signals import RepeatSettings


class Popular(Model):
    """s(u, i) = the number of users who have item i, each counted by weight if weights are on."""

    name = "popular"
    _settings: ClassVar[type[Settings]] = RepeatSettings

    def settings_for(self, data: Interactions | None) -> dict[str, Any]:
        return groups.flat(*groups.parse([self._settings], self._defaults(data) | self.given))

    def scorer_for(self, data: Interactions) -> StoredScorer:
        return _popularity(data, self.settings_for(data).get("half_life", 0))

    def _defaults(self, data: Interactions | None) -> dict[str, Any]:
        return {}

    def _check_settings(self) -> None:
        self.settings_for(None)

    def _fit(self, job: Job) -> Fitted:
        return Fitted(self.scorer_for(job.train), {}, self.settings_for(job.train))


class _RecentSettings(RepeatSettings):
    half_life: Annotated[float, Field(gt=0, le=1e6)] = 14.0


class Recent(Popular):
    """Popularity in which a user counts 2^(−age / half_life). Validation picks the half-life."""

    name = "recent"
    _settings = _RecentSettings

    def _defaults(self, data: Interactions | None) -> dict[str, Any]:
        span = 0 if data is None else span_in_days(data)
        return {"half_life": validation.rounded(span / 30)} if span else {}

    def _fit(self, job: Job) -> Fitted:
        latest_time(job.train.pairs, "The model recent")
        settings = self.settings_for(job.train)
        if "half_life" not in self.given:
            held_out = validation.hold_out(job, settings["repeats"])
            if held_out is not None and held_out.later:
                settings["half_life"] = best_half_life(held_out, job.backend)
        return Fitted(_popularity(job.train, settings["half_life"]), {}, settings)


class BuyAgain(Popular):
    """The user's own items, the most frequent and then the latest first; then popular ones."""

    name = "buy-again"

    def scorer_for(self, data: Interactions) -> StoredScorer:
        pairs, counts = data.pairs, _popularity(data).scores
        popular = PopularityScorer(0.01 * counts / counts.max())
        now = 0.0 if pairs.times is None else float(pairs.times.max())
        again = Repeats(1, 100, 1, span_in_days(data) or 1, now)
        return Blend([Weighted(popular), Weighted(again)])

    def _defaults(self, data: Interactions | None) -> dict[str, Any]:
        return {"repeats": True}

    def _check_settings(self) -> None:
        if not self.settings_for(None)["repeats"]:
            raise ConfigError("repeats is false, but buy-again offers little else. Drop it.")


def best_half_life(held_out: validation.HeldOut, backend: Backend) -> float:
    """The half-life in days with which recent popularity does best: how fast trends pass."""
    span = span_in_days(held_out.train)
    options = [validation.rounded(span / parts) for parts in (30, 10, 3, 100, 300)]
    scores = [held_out.score(_popularity(held_out.train, days), backend) for days in options]
    return options[int(np.argmax(scores))]


def _popularity(data: Interactions, half_life: float = 0) -> PopularityScorer:
    weights = EdgeWeights.fit(data, half_life=half_life)._replace(fresh=1.0)
    return PopularityScorer.popularity(data.pairs, weights.of(data.pairs))
