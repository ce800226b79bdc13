"""The public models, and the registry that the command line uses."""

from collections.abc import Sequence
from pathlib import Path

from graphcf.errors import ConfigError
from graphcf.models.config_files import read_config
from graphcf.models.lightgcn import LightGCN
from graphcf.models.mf import MF
from graphcf.models.model import Model
from graphcf.models.ngcf import NGCF
from graphcf.models.popular import Popular
from graphcf.models.ultragcn import UltraGCN

MODELS: dict[str, type[Model]] = {
    each.name: each for each in (NGCF, LightGCN, UltraGCN, MF, Popular)
}
DEFAULT_MODEL = LightGCN.name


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
    return MODELS[name](preset=preset or named_preset, **settings)
