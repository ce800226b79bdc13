"""The baseline that every model should beat."""

from typing import Any

import numpy as np

from graphcf.data.interactions import Interactions
from graphcf.errors import ConfigError
from graphcf.models.model import Fitted, Job, Model
from graphcf.ranking.scorers import PopularityScorer
from graphcf.training.weights import edge_weights


class Popular(Model):
    """s(u, i) = the number of users who have item i, each counted by weight if weights are on."""

    name = "popular"

    def settings_for(self, data: Interactions) -> dict[str, Any]:
        return {}

    def _check_settings(self) -> None:
        if self.given:
            raise ConfigError(
                f"Unknown setting {next(iter(self.given))!r}. The model popular has no settings."
            )

    def _fit(self, job: Job) -> Fitted:
        pairs = job.train.pairs
        counts = np.bincount(pairs.indices, edge_weights(job.train), pairs.n_items)
        return Fitted(PopularityScorer(counts), {}, {})
