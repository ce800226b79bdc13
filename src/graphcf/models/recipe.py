"""A recipe: every setting of an encoder, an objective and their training, checked."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from graphcf.backends.keys import derive
from graphcf.backends.protocol import Device
from graphcf.core.errors import ConfigError
from graphcf.core.heap import trim_heap
from graphcf.core.ranks import Ranks
from graphcf.core.settings import Settings
from graphcf.data.pairs import Pairs
from graphcf.encoders.embedding import Embedding, EmbeddingSettings
from graphcf.graph.graph import Graph
from graphcf.graph.ordering import arranged
from graphcf.models import groups
from graphcf.objectives.batches import Batches
from graphcf.objectives.bpr import BPR, BPRSettings
from graphcf.objectives.objective import ObjectiveSettings
from graphcf.objectives.softmax import SampledSoftmax, SoftmaxSettings
from graphcf.objectives.ultragcn import UltraGCNLoss, UltraGCNSettings
from graphcf.scoring.signals import SignalSettings
from graphcf.training import memory
from graphcf.training.trainer import Trainer, TrainingSettings

MAX_DRAWS_PER_STEP = 2**28
_EDGE_BYTES = 12  # a weight, and the edge from the item's side
_PROPAGATION_BYTES = 12  # renumbered, and scaled in both directions


class Part(NamedTuple):
    """An encoder or an objective, and the class of its settings."""

    build: type[Any]
    settings: type[Settings]


OBJECTIVES = {
    "bpr": Part(BPR, BPRSettings),
    "softmax": Part(SampledSoftmax, SoftmaxSettings),
    "ultragcn": Part(UltraGCNLoss, UltraGCNSettings),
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
    signals: SignalSettings

    @classmethod
    def parse(
        cls, encoder: Part, settings: Mapping[str, Any], given: Collection[str] = ()
    ) -> "Recipe":
        """Sort flat settings into their groups, as `groups.parse` does."""
        settings = dict(settings)
        objective = settings.pop("objective")
        if not isinstance(objective, str) or objective not in OBJECTIVES:
            raise ConfigError(f"objective is {objective!r}. Choose from {', '.join(OBJECTIVES)}.")
        _refuse_other_objectives(settings, objective)
        classes = encoder.settings, OBJECTIVES[objective].settings, TrainingSettings, SignalSettings
        known = ["objective", *(name for each in classes for name in each.model_fields)]
        groups.refuse_unknown(settings, known)
        recipe = cls(encoder.build, objective, *groups.parse(classes, settings, given))
        if recipe.training.lazy_adam and recipe.encoder_class.propagates:
            raise ConfigError(
                "lazy_adam is true, but this model's gradient reaches rows outside the batch. "
                "Drop the setting; it is for mf and ultragcn."
            )
        return recipe

    def settings(self) -> dict[str, Any]:
        """The flat form, as `parse` takes it and the model file holds it."""
        every_group = self.encoder, self.objective, self.training, self.signals
        return {"objective": self.objective_name} | groups.flat(*every_group)

    def trainer(self, graph: Graph, seed: int) -> Trainer:
        self._refuse_huge_steps(graph)
        self.refuse_unless_fits(graph.pairs, graph.backend, graph.ranks)
        graph = arranged(graph) if self.encoder_class.propagates else graph
        encoder = self.encoder_class(self.encoder, graph, derive(seed, "encoder"))
        trim_heap()
        build = OBJECTIVES[self.objective_name].build
        objective = build(self.objective, graph, derive(seed, "objective"))
        trim_heap()
        batching = self.objective.batching, self.objective.batch_size
        batches = Batches(graph, *batching, derive(seed, "batches"))
        return Trainer(encoder, objective, batches, self.training, derive(seed, "steps"))

    def refuse_unless_fits(self, pairs: Pairs, device: Device, ranks: Ranks) -> None:
        memory.refuse_unless_fits(
            device, ranks, self.encoder.dim, partial(self.memory, pairs, not device.fused)
        )

    def memory(
        self, pairs: Pairs, unfused: bool, user_share: float = 1, dim_share: float = 1
    ) -> float:
        """About the bytes that a run takes beside the data. The shares shrink the job."""
        width, kept = self.encoder_class.columns(self.encoder)
        # The parameters and Adam's two moments. A checkpoint copies them if they are renumbered.
        state = 3 * self.encoder.dim * (1 + self.encoder_class.propagates)
        # Without kernels, Adam and the layers make whole tables on the way.
        columns = dim_share * (state + width + kept + unfused * 2 * (self.encoder.dim + width))
        edge_bytes = _EDGE_BYTES + _PROPAGATION_BYTES * self.encoder_class.propagates
        nodes = user_share * pairs.n_users + pairs.n_items
        return 4 * columns * nodes + user_share * len(pairs) * edge_bytes

    def _refuse_huge_steps(self, graph: Graph) -> None:
        objective, grouped = self.objective, self.objective.batching == "users"
        if self.objective_name == "softmax" or (self.objective_name == "ultragcn" and grouped):
            return  # shared negatives take no memory for each row
        rows = min(objective.batch_size, graph.shard.n_users if grouped else graph.shard.n_pairs)
        draws = rows * (getattr(objective, "positives", 1) + getattr(objective, "negatives", 1))
        if draws > MAX_DRAWS_PER_STEP:
            raise ConfigError(
                f"A step would draw {draws:,} items, and the limit is {MAX_DRAWS_PER_STEP:,}. "
                "Lower batch_size or negatives."
            )


def _refuse_other_objectives(given: Collection[str], objective: str) -> None:
    for name in given:
        owners = [other for other, part in OBJECTIVES.items() if name in part.settings.model_fields]
        if owners and objective not in owners:
            raise ConfigError(
                f"The setting {name!r} would have no effect with the objective {objective!r}. "
                f"Drop it, or set objective to {' or '.join(owners)}."
            )
