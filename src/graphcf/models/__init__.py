"""The public models, and the registry that the command line uses."""

from collections.abc import Sequence
from pathlib import Path

from graphcf.core.config_files import read_config
from graphcf.core.errors import ConfigError
from graphcf.models.auto import Auto
from graphcf.models.baselines import BuyAgain, Popular, Recent
from graphcf.models.filter import Filter
from graphcf.models.item_tables import EASE, ItemCosine, RP3Beta
from graphcf.models.lightgcn import LightGCN
from graphcf.models.mf import MF
from graphcf.models.model import MODELS, Model, register
from graphcf.models.ngcf import NGCF
from graphcf.models.ultragcn import UltraGCN

register(Auto, NGCF, LightGCN, UltraGCN, MF, Filter, Popular, Recent, BuyAgain)
register(ItemCosine, RP3Beta, EASE)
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
    name, preset = str(model or named_model).lower(), preset or named_preset
    if name not in MODELS:
        raise ConfigError(f"Unknown model {name!r}. Choose from {', '.join(MODELS)}.")
    if name == DEFAULT_MODEL and preset:
        raise ConfigError(f"The preset {preset!r} belongs to a model. Add --model.")
    if "budget" in settings and "budget" not in MODELS[name]._fields:
        raise ConfigError(
            f"budget is for the model auto and the tuned baselines, not {name}. Drop it."
        )
    return MODELS[name](preset, **settings)
