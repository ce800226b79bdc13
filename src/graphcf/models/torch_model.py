"""A researcher's own `torch.nn.Module`, with our objectives, training, evaluation and serving."""

import dataclasses
import inspect
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Self

from graphcf.core.errors import ConfigError, require
from graphcf.core.settings import Condition, Space, around, setting
from graphcf.encoders.embedding import Embedding
from graphcf.graph.graph import Graph
from graphcf.models.learned import LearnedModel
from graphcf.objectives.module import ModuleLoss
from graphcf.objectives.objective import Objective


class _AnyModule(Embedding):
    """What is assumed of a module. It needs no torch, so that `help()` works without."""

    propagates = has_weights = True


class TorchModel(LearnedModel):
    """vectors = module(users, items, graph)

    `users` and `items` are trainable tables, `dim` wide, and `graph` is a `TorchGraph`. The module
    returns a table for each side, both of one width. Each run trains a copy of it.

    With `objective="module"` the loss is `module.loss(users, items, batch)`, of those tables and a
    `TorchBatch`. If the module has an `auxiliary_loss` of that form, it is added to any objective.
    """

    module: Any = dataclasses.field(kw_only=False)
    preset: None = dataclasses.field(default=None, init=False)

    auxiliary_weight: float = setting(
        1.0,
        "The weight of the module's `auxiliary_loss`",
        ge=0,
        le=1e9,
        needs=Condition("the module has an auxiliary_loss", lambda s: s._has("auxiliary_loss")),
    )

    name = "torch"
    _encoder = _AnyModule

    if not TYPE_CHECKING:  # a type checker makes the constructor from the fields

        def __init__(self, module: Any, **settings: Any) -> None:
            if not isinstance(module, require("torch", "torch").nn.Module):
                raise ConfigError(
                    f"{module!r:.60} is not a torch.nn.Module. Give an instance of one."
                )
            self.module = module
            super().__init__(None, **settings)

    def _new_encoder(self, graph: Graph, key: int) -> Embedding:
        from graphcf.encoders.torch_module import ModuleEncoder

        return ModuleEncoder(self.module, self, graph, key)

    def _has(self, method: str) -> bool:
        return callable(getattr(vars(self).get("module"), method, None))

    def _named_loss(self, values: Mapping[str, Any]) -> type[Objective]:
        if values.get("objective") != "module":
            return super()._named_loss(values)
        if not self._has("loss"):
            raise ConfigError(
                f"objective is 'module', but {type(self.module).__name__} has no loss. "
                "Give it a method loss(self, users, items, batch)."
            )
        return ModuleLoss

    def _space(self) -> Space:
        own = around(self, auxiliary_weight=10) if self._has("auxiliary_loss") else {}
        return super()._space() | own

    def _origin(self, seed: int) -> dict[str, Any]:
        return super()._origin(seed) | {"module": repr(self.module)}

    def _given_only(self, settings: Mapping[str, Any]) -> Self:
        return type(self)(self.module, **settings)

    @classmethod
    def _first_parameter(cls) -> inspect.Parameter:
        kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
        return inspect.Parameter("module", kind, annotation="torch.nn.Module")
