"""Models that pair an encoder with an objective."""

from collections.abc import Iterator, Mapping
from typing import Any, ClassVar, Self

import numpy as np

from graphcf.backends import Device
from graphcf.backends.keys import derive
from graphcf.core.errors import ConfigError
from graphcf.core.resources import trim_heap
from graphcf.core.settings import Setting, Space, around, setting
from graphcf.data.interactions import Interactions
from graphcf.encoders.embedding import Embedding, EmbeddingSettings
from graphcf.graph.graph import Graph, Sides
from graphcf.graph.ordering import arranged
from graphcf.models.model import Model
from graphcf.objectives.batches import Batches, steps_per_epoch
from graphcf.objectives.objective import Objective
from graphcf.objectives.registry import OBJECTIVES, AnyObjectiveSettings
from graphcf.search.holdout import HeldOut
from graphcf.search.searchable import Axis, ageing, ranking_cost
from graphcf.search.signals import SignalSettings
from graphcf.training.job import Job
from graphcf.training.loop import Trained
from graphcf.training.trainer import Trainer, TrainingSettings
from graphcf.training.warm_start import carried_over

MAX_DRAWS_PER_STEP = 2**28
_LONG_COST = 3e11  # some minutes on two cores
_STEP_OVERHEAD = 1e6
_EDGE_BYTES = 12  # a weight, and the edge from the item's side
_PROPAGATION_BYTES = 12  # renumbered, and scaled in both directions
_MOST_PROCESSES = 1024
_FEWEST_STEPS = 5
_UPDATE_SHARE, _FEWEST_UPDATE_STEPS = 0.1, 8  # the least of the first run that an update makes


class LearnedModel(
    Model, SignalSettings, TrainingSettings, AnyObjectiveSettings, EmbeddingSettings
):
    """vectors = encoder(parameters, graph), trained with Adam on the objective's loss."""

    objective: str = setting("softmax", "The loss: `bpr`, `softmax` or `ultragcn`")

    _encoder: ClassVar[type[Embedding]] = Embedding
    _variants: ClassVar[Mapping[str, Mapping[str, Any]]] = {}
    """What each value of the setting `variant` stands for."""
    _has_steps = True
    _size_setting = "dim"

    def trainer(self, data: Interactions, backend: Device, seed: int = 0) -> Trainer:
        """The bare steps of `settings_for(data)`, for a loop of your own."""
        model = self._for(data)
        model._check_memory(data, backend)
        return model._trainer(model._graph(data, backend), seed)

    # Training.

    def _fit(self, job: Job) -> Trained:
        return job.loop.train(self._trainer(self._graph(job.train, job.device), job.seed), job.run)

    def _refit(self, job: Job, old: Interactions, parameters: Mapping[str, np.ndarray]) -> Trained:
        """The more of the pairs are new, the more of the first run is made again."""
        epochs = self.epochs * self.stop_at
        fewest = _FEWEST_UPDATE_STEPS / (epochs * self._steps_per_epoch)
        share = max(_UPDATE_SHARE, 1 - len(old) / len(job.train), fewest)
        if self.batching == "users":
            share = max(
                share, 1 / epochs
            )  # a whole pass, or some users would miss their new events
        schedule = {"epochs": epochs * min(share, 1), "stop_at": 1, "lr_decay": 1}
        start = {"init": "normal", "init_passes": 8, "init_scale": 0.01}
        short = self._with(**schedule, **start)
        trainer = short._trainer(short._graph(job.train, job.device), job.seed, warm=True)
        trainer.start_from(carried_over(parameters, old, job.train, trainer.parameters()))
        return job.loop.train(trainer, job.run)

    def _graph(self, data: Interactions, device: Device) -> Graph:
        weights, ids = self._edge_weights(data).of(data.pairs), Sides(data.users, data.items)
        return Graph(device, data.pairs, weights, data.shard, ids=ids)

    def _trainer(self, graph: Graph, seed: int, warm: bool = False) -> Trainer:
        if self._encoder.propagates or self._asdict().get("shared_by") == "community":
            graph = arranged(graph)
        encoder = self._new_encoder(graph, derive(seed, "encoder"))
        trim_heap()
        objective = self._loss(self, graph, derive(seed, "objective"))
        trim_heap()
        if not warm:
            objective.start(encoder.tables)
        batches = Batches(graph, self.batching, self.batch_size, derive(seed, "batches"))
        return Trainer(encoder, objective, batches, self, derive(seed, "steps"))

    def _new_encoder(self, graph: Graph, key: int) -> Embedding:
        return self._encoder(self, graph, key)

    @property
    def _loss(self) -> type[Objective]:
        return self._named_loss({"objective": self.objective})

    # The search.

    def _is_complete(self) -> bool:
        return self.preset is not None or "stop_at" in self.given

    def _validates(self, job: Job) -> bool:
        has_signals = self.repeats or job.train.pairs.times is not None
        # One trial would double a long wait, only to find the end of a falling rate the best step.
        is_pointless = self._cost() > _LONG_COST and self.lr_decay > 0 and not has_signals
        return job.valid is not None or not (self._is_complete() or is_pointless)

    def _axes(self, held_out: HeldOut) -> list[Axis]:
        sensitive = self._loss.sensitive if self.batching == "users" else ()
        axes = [self._scaled(names, factor) for names, factor in sensitive]
        return [*axes[:1], *ageing(held_out), *axes[1:]]

    def _space(self) -> Space:
        shared: Space = {"dim": [32, 64, 128, 256], **around(self, lr=3, epochs=2)}
        return shared | self._encoder.space(self) | self._loss.space(self)

    # Costs.

    @property
    def _rows(self) -> int:
        """In an epoch."""
        return self._shape.users if self.batching == "users" else self._shape.pairs

    @property
    def _steps_per_epoch(self) -> int:
        return steps_per_epoch(self.batching, self.batch_size, self._shape.users, self._shape.pairs)

    @property
    def _draws_per_step(self) -> int:
        return min(self.batch_size, self._rows) * self._loss.draws_per_row(self)

    def _cost(self) -> float:
        return self._encoder.start_cost(self, self._shape) + self.epochs * self._epoch_cost()

    def _epoch_cost(self) -> float:
        step = _STEP_OVERHEAD + self._encoder.step_cost(self, self._shape)
        width = self._encoder.columns(self)[0]
        loss = width * self._loss.epoch_cost(self, self._shape, self._rows)
        return self._steps_per_epoch * step + loss

    def _scoring_cost(self, held_out: HeldOut) -> float:
        return held_out.evaluator.n_users * ranking_cost(self._shape, self.dim)

    def _within(self, cost: float) -> Self | None:
        """The model with no more steps than that cost buys; None if those are too few."""
        for_steps = cost - self._encoder.start_cost(self, self._shape)
        steps = int(for_steps / self._epoch_cost() * self._steps_per_epoch)
        if steps < _FEWEST_STEPS:
            return None
        return self._with(epochs=min(self.epochs, steps / self._steps_per_epoch))

    def _memory(self, data: Interactions, device: Device, user_share: float = 1) -> float:
        propagates, (width, kept) = self._encoder.propagates, self._encoder.columns(self)
        state = 3 * self.dim  # the parameters, and Adam's two moments
        # Without kernels, Adam and the layers make whole tables on the way.
        columns = state + width + kept + (0 if device.fused else 2 * (self.dim + width))
        nodes = user_share * data.pairs.n_users + data.pairs.n_items
        edges = user_share * len(data.pairs) * (_EDGE_BYTES + _PROPAGATION_BYTES * propagates)
        return 4 * (columns * nodes + user_share * self._draws_per_step) + edges

    def _check_memory(self, data: Interactions, device: Device, as_part: bool = False) -> None:
        if (draws := self._draws_per_step) > MAX_DRAWS_PER_STEP:
            raise ConfigError(
                f"A step would draw {draws:,} items, and the limit is {MAX_DRAWS_PER_STEP:,}. "
                "Lower batch_size or negatives."
            )
        super()._check_memory(data, device, as_part)

    def _other_remedies(self, data: Interactions, device: Device, free: float) -> list[str]:
        for processes in range(data.processes.count, _MOST_PROCESSES):
            if self._memory(data, device, data.processes.count / processes) <= free:
                return [f"as {processes} ranks under torchrun, each with that much"]
        return []

    # Settings.

    def _defaults(self, chosen: Mapping[str, Any]) -> dict[str, Any]:
        grouped = chosen.get("batching", "users") == "users"
        if grouped:
            # A few hundred large steps, at a rate that holds for half of the run and then falls.
            values = {"batching": "users", "lr_decay": 0.5, "beta2": 0.99, "precision": "half"}
            values |= {"layer_lr_scale": 0.1} if self._encoder.has_weights else {}
        else:
            # The papers' small batches at a constant rate, which small data needs higher.
            values = {"lr": 1e-2 if self._shape.pairs < 100_000 else 1e-3}
        return values | self._named_loss(chosen).defaults(self._shape, grouped, self._encoder)

    def _check(self) -> None:
        if self.lazy_adam and self._encoder.propagates:
            raise ConfigError(
                "lazy_adam is true, but this model's gradient reaches rows outside the batch. "
                "Drop the setting; it is for mf and ultragcn."
            )

    def _fixed(self) -> dict[str, Any]:
        return self._without_variant(self.given)

    def _starting_values(self, chosen: Mapping[str, Any]) -> dict[str, Any]:
        """Changing a preset's objective drops the settings of the old one."""
        if self.preset is None:
            return self._as_resumed(self._defaults(chosen))
        values = self._as_resumed(self._without_variant(self._preset_values))
        if (old := self._named_loss(values)) is self._named_loss(values | dict(chosen)):
            return values
        return {name: value for name, value in values.items() if name not in _own_fields(old)}

    def _fields_for(self, values: Mapping[str, Any]) -> Mapping[str, Setting]:
        """Of the objectives' settings, only those of the one in use."""
        loss, fields = self._named_loss(values), {"objective": self._fields["objective"]}
        for name, field in self._fields.items():
            if name in AnyObjectiveSettings._fields:
                fields |= loss.settings._fields
            elif name != "variant":
                fields[name] = field
        for name in values.keys() - fields.keys():
            if owners := [other for other, each in OBJECTIVES.items() if name in _own_fields(each)]:
                raise ConfigError(
                    f"The setting {name!r} would have no effect with the objective "
                    f"{values.get('objective', fields['objective'].default)!r}. "
                    f"Drop it, or set objective to {' or '.join(owners)}."
                )
        return fields

    def _named_loss(self, values: Mapping[str, Any]) -> type[Objective]:
        name = values.get("objective", self._fields["objective"].default)
        if not isinstance(name, str) or name not in OBJECTIVES:
            raise ConfigError(f"objective is {name!r}. Choose from {', '.join(OBJECTIVES)}.")
        return OBJECTIVES[name]

    def _without_variant(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """`variant` gives way to the settings that it stands for."""
        rest = dict(values)
        if not self._variants or (variant := rest.pop("variant", None)) is None:
            return rest
        if str(variant) not in self._variants:
            raise ConfigError(f"variant is {variant!r}. Choose from {', '.join(self._variants)}.")
        return {**self._variants[variant], **rest}

    @classmethod
    def _examples(cls) -> Iterator[dict[str, Any]]:
        yield from [{}, *({"objective": name} for name in OBJECTIVES)]


def _own_fields(loss: type[Objective]) -> set[str]:
    return loss.settings._fields.keys() - Objective.settings._fields.keys()
