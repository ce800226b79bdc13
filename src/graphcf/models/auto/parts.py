"""The models that `auto` may blend, and fitting one of them exactly as its settings say."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field

from graphcf.core.settings import Settings
from graphcf.core.tensorfile import join_groups
from graphcf.data.interactions import Interactions
from graphcf.data.pairs import Pairs
from graphcf.models import work
from graphcf.models.baselines import Popular
from graphcf.models.defaults import Shape
from graphcf.models.filter import Filter
from graphcf.models.learned import LearnedModel
from graphcf.models.model import Fitted, Job
from graphcf.models.registry import SINGLE_MODELS
from graphcf.scoring.scorers import StoredScorer
from graphcf.scoring.signals import SignalSettings, Weighted, blended
from graphcf.training.loop import Arrays


class Part(Settings):
    """A model's name and its weight in the blend. Any other key is one of its settings."""

    model_config = ConfigDict(extra="allow")

    model: Literal[tuple(SINGLE_MODELS)]  # type: ignore[valid-type]
    weight: Annotated[float, Field(gt=0, le=1e6)] = 1.0

    @classmethod
    def of(cls, model: str, settings: Mapping[str, Any]) -> "Part":
        """Signals belong to the blend as a whole, so a part has none of its own."""
        own = {k: v for k, v in settings.items() if k not in SignalSettings.model_fields}
        return cls.model_validate({"model": model, **own})

    @property
    def settings(self) -> dict[str, Any]:
        return dict(self.model_extra or {})

    @property
    def is_baseline(self) -> bool:
        return issubclass(SINGLE_MODELS[self.model], Popular)

    def build(self) -> LearnedModel | Filter | Popular:
        return SINGLE_MODELS[self.model](**self.settings)

    def work(self, data: Interactions) -> float:
        if self.is_baseline:
            return 0.0
        settings, shape = self.build().settings_for(data), Shape.of(data)
        if self.model == Filter.name:
            return work.filtering(settings, shape, shape.items)
        return work.training(settings, shape)

    def fit(
        self,
        data: Interactions,
        job: Job,
        label: str,
        deadline: float = math.inf,
        start: Callable[[Arrays], Arrays] | None = None,
    ) -> Fitted:
        """A run that meets the deadline ends there, and its settings then say where that was.

        `start` turns a learned model's first parameters into those to start from.
        """
        model = self.build()
        settings = model.settings_for(data)
        if isinstance(model, Popular):
            return Fitted(model.scorer_for(data), {}, settings)
        if isinstance(model, Filter):
            return Fitted(model.table_scorer(data, job.backend, job.loop.progress), {}, settings)
        trainer = model.trainer(data, job.device, job.seed)
        if start:
            trainer.start_from(start(trainer.parameters()))
        scorer, parameters = job.loop.train(label, trainer, deadline)
        if trainer.done < trainer.steps:
            settings["stop_at"] = trainer.done / trainer.scheduled_steps
        return Fitted(scorer, parameters, settings)


def assembled(
    parts: Sequence[Part], fitted: Sequence[Fitted], history: Pairs, signals: SignalSettings
) -> tuple[StoredScorer, Arrays]:
    """The blend's scorer, and the parameters of all of its parts."""
    weighted = [Weighted(each.scorer, p.weight) for p, each in zip(parts, fitted, strict=True)]
    scorer = fitted[0].scorer if parts[0].is_baseline else blended(history, weighted, signals)
    return scorer, join_groups({f"part{n}": each.parameters for n, each in enumerate(fitted)})
