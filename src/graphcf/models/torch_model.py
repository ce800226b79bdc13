"""A researcher's own `torch.nn.Module`, with our objectives, training, evaluation and serving."""

from functools import partialmethod
from typing import Any

from graphcf.core.errors import ConfigError
from graphcf.core.extras import require
from graphcf.encoders.embedding import EmbeddingSettings
from graphcf.models.defaults import Shape
from graphcf.models.learned import LearnedModel
from graphcf.models.recipe import Part


class _ModuleSettings(EmbeddingSettings):
    has_layers = True


class TorchModel(LearnedModel):
    """vectors = module(users, items, graph)

    `users` and `items` are trainable tables, `dim` wide, and `graph` is a `TorchGraph`. The module
    returns a table for each side, both of one width. Each run trains a copy of it.
    """

    name = "torch"
    objective = "softmax"

    def __init__(self, module: Any, /, **settings: Any) -> None:
        if not isinstance(module, require("torch", "torch").nn.Module):
            raise ConfigError(f"{module!r:.60} is not a torch.nn.Module. Give an instance of one.")
        from graphcf.encoders.torch_module import ModuleEncoder

        class Encoder(ModuleEncoder):
            __init__ = partialmethod(ModuleEncoder.__init__, module)

        self.encoder = Part(Encoder, _ModuleSettings)
        self._described = repr(module)
        super().__init__(None, **settings)

    def origin(self, seed: int) -> dict[str, Any]:
        return super().origin(seed) | {"module": self._described}

    def _default_settings(self, objective: str, batching: str, shape: Shape) -> dict[str, Any]:
        settings = super()._default_settings(objective, batching, shape)
        settings.pop("offset", None)  # it would swamp the module's input
        return settings | ({"layer_lr_scale": 0.1} if batching == "users" else {})
