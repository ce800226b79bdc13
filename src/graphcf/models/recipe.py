"""A recipe: every setting of an encoder, an objective and their training, checked."""

import difflib
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from pydantic import ValidationError

from graphcf.backends.graph import Graph
from graphcf.backends.keys import derive
from graphcf.backends.layout import arranged
from graphcf.encoders.embedding import Embedding, EmbeddingSettings
from graphcf.errors import ConfigError
from graphcf.objectives.batches import Batches
from graphcf.objectives.bpr import BPR, BPRSettings
from graphcf.objectives.objective import ObjectiveSettings
from graphcf.objectives.softmax import SampledSoftmax, SoftmaxSettings
from graphcf.objectives.ultragcn import UltraGCNLoss, UltraGCNSettings
from graphcf.settings import Settings
from graphcf.training.trainer import Trainer, TrainingSettings

MAX_DRAWS_PER_STEP = 2**28


class Part(NamedTuple):
    """An encoder or an objective, and the class of its settings."""

    build: type[Any]
    settings: type[Settings]


OBJECTIVES = {
    "bpr": Part(BPR, BPRSettings),
    "softmax": Part(SampledSoftmax, SoftmaxSettings),
    "ultragcn": Part(UltraGCNLoss, UltraGCNSettings),
}


_GROUPED = "batching is users", lambda s: s["batching"] == "users"
_CONDITIONS: dict[str, tuple[str, Callable[[Mapping[str, Any]], bool]]] = {
    "init_scale": ("init is normal or spectral", lambda s: s["init"] != "xavier"),
    "init_passes": ("init is spectral", lambda s: s["init"] == "spectral"),
    "layer_lr_scale": ("the model is ngcf", lambda s: "activation" in s),
    "activity_power": _GROUPED,
    "positives": _GROUPED,
    "sampling_power": _GROUPED,
}


def own_settings(objective: str) -> set[str]:
    """The settings whose meaning belongs to one objective."""
    return set(OBJECTIVES[objective].settings.model_fields) - set(ObjectiveSettings.model_fields)


@dataclass(frozen=True)
class Recipe:
    encoder_class: type[Embedding]
    objective_name: str
    encoder: EmbeddingSettings
    objective: ObjectiveSettings
    training: TrainingSettings

    @classmethod
    def parse(cls, encoder: Part, settings: Mapping[str, Any]) -> "Recipe":
        """Sort flat settings into their groups, and refuse any that is unknown or impossible."""
        objective = settings["objective"]
        if objective not in OBJECTIVES:
            raise ConfigError(f"objective is {objective!r}. Choose from {', '.join(OBJECTIVES)}.")
        classes = encoder.settings, OBJECTIVES[objective].settings, TrainingSettings
        known = ["objective", *(name for each in classes for name in each.model_fields)]
        _refuse_unknown(settings, known, objective)
        groups: list[Any] = [_validated(each, settings) for each in classes]
        recipe = cls(encoder.build, objective, *groups)
        if recipe.training.lazy_adam and recipe.encoder_class.propagates:
            raise ConfigError(
                "lazy_adam is true, but this model's gradient reaches rows outside the batch. "
                "Drop the setting; it is for mf and ultragcn."
            )
        return recipe

    def settings(self) -> dict[str, Any]:
        """The flat form, as `parse` takes it and the model file holds it."""
        flat = {"objective": self.objective_name}
        for group in self.encoder, self.objective, self.training:
            flat |= group.model_dump(mode="json")
        return flat

    def idle_settings(self) -> dict[str, str]:
        """The settings that others have switched off, with what each would need."""
        settings = self.settings()
        return {
            name: needs
            for name, (needs, is_met) in _CONDITIONS.items()
            if name in settings and not is_met(settings)
        }

    def default(self, name: str) -> Any:
        groups = self.encoder, self.objective, self.training
        return next(type(g).model_fields[name].default for g in groups if hasattr(g, name))

    def without_idle_settings(self, keep: Collection[str]) -> "Recipe":
        """Idle settings back at their defaults, so that a saved recipe lists no dead value."""
        idle = {name: self.default(name) for name in self.idle_settings() if name not in keep}
        groups: list[Any] = [
            group.model_copy(update={name: idle[name] for name in idle if hasattr(group, name)})
            for group in (self.encoder, self.objective, self.training)
        ]
        return Recipe(self.encoder_class, self.objective_name, *groups)

    def trainer(self, graph: Graph, seed: int) -> Trainer:
        self._refuse_huge_steps(graph)
        graph = arranged(graph) if self.encoder_class.propagates else graph
        objective = OBJECTIVES[self.objective_name].build
        batching = self.objective.batching, self.objective.batch_size
        return Trainer(
            self.encoder_class(self.encoder, graph, derive(seed, "encoder")),
            objective(self.objective, graph, derive(seed, "objective")),
            Batches(graph, *batching, derive(seed, "batches")),
            self.training,
            derive(seed, "steps"),
        )

    def _refuse_huge_steps(self, graph: Graph) -> None:
        objective, grouped = self.objective, self.objective.batching == "users"
        if self.objective_name == "softmax" or (self.objective_name == "ultragcn" and grouped):
            return  # shared negatives take no memory for each row
        rows = min(objective.batch_size, graph.sizes.users if grouped else len(graph.pairs))
        draws = rows * (getattr(objective, "positives", 1) + getattr(objective, "negatives", 1))
        if draws > MAX_DRAWS_PER_STEP:
            raise ConfigError(
                f"A step would draw {draws:,} items, and the limit is {MAX_DRAWS_PER_STEP:,}. "
                "Lower batch_size or negatives."
            )


def _refuse_unknown(given: Collection[str], known: list[str], objective: str) -> None:
    for name in given:
        if name in known:
            continue
        owners = [other for other, part in OBJECTIVES.items() if name in part.settings.model_fields]
        if owners:
            raise ConfigError(
                f"The setting {name!r} would have no effect with the objective {objective!r}. "
                f"Drop it, or set objective to {' or '.join(owners)}."
            )
        close = difflib.get_close_matches(name.lower(), known, n=1)
        hint = f" Did you mean {close[0]!r}?" if close else ""
        raise ConfigError(
            f"Unknown setting {name!r}.{hint} This model has: {', '.join(sorted(known))}."
        )


def _validated(group: type[Settings], settings: Mapping[str, Any]) -> Settings:
    try:
        return group(**{name: settings[name] for name in group.model_fields if name in settings})
    except ValidationError as error:
        first = error.errors()[0]
        name = str(first["loc"][0])
        rule = first["msg"].replace("Input", "It", 1).replace("Tuple", "It", 1)
        rule = rule.replace(" after validation", "")
        raise ConfigError(f"The setting {name} is {settings[name]!r}. {rule}.") from None
