"""The public models, and the registry that the command line uses."""

from collections.abc import Sequence
from pathlib import Path

from graphcf.core.errors import ConfigError
from graphcf.models.auto.model import Auto
from graphcf.models.config_files import read_config
from graphcf.models.model import Model
from graphcf.models.registry import SINGLE_MODELS

MODELS: dict[str, type[Model]] = {Auto.name: Auto, **SINGLE_MODELS}
DEFAULT_MODEL = Auto.name


def create(
    model: str | None = None,
    preset: str | None = None,
    config: Path | None = None,
    overrides: Sequence[str] = (),
) -> Model:
    """A model by name. A KEY=VALUE in `overrides` beats the config file, which beats a preset."""
    settings = {} if config is None else read_config(config)
    for override in overrides:
        key, equals, value = override.partition("=")
        if not equals:
            raise ConfigError(f"--set {override} has no value. Write it as KEY=VALUE.")
        settings[key.strip()] = value.strip().strip("\"'")
    named_model, named_preset = settings.pop("model", DEFAULT_MODEL), settings.pop("preset", None)
    name = str(model or named_model).lower()
    if name not in MODELS:
        raise ConfigError(f"Unknown model {name!r}. Choose from {', '.join(MODELS)}.")
    if name == Auto.name and (preset or named_preset):
        raise ConfigError(f"The preset {preset or named_preset!r} belongs to a model. Add --model.")
    if name != Auto.name and "budget" in settings:
        raise ConfigError(f"budget is for the model auto, not {name}. Drop one of the two.")
    return MODELS[name](preset=preset or named_preset, **settings)
