"""Importing the libraries that only an extra installs."""

from importlib import import_module
from types import ModuleType

from graphcf.core.errors import ConfigError


def require(module: str, extra: str) -> ModuleType:
    """The module, or a ConfigError with the command that installs it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise ConfigError(
            f"The package {module.partition('.')[0]} cannot be imported ({error}). "
            f"Install it with: pip install 'graphcf[{extra}]'"
        ) from error
