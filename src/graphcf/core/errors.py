"""Mistakes that a user can put right. The command line prints them without a traceback."""

from importlib import import_module
from types import ModuleType


class GraphCFError(Exception):
    """The message gives the value, the rule and the fix."""


class DataError(GraphCFError, ValueError):
    """Interactions, ids or a catalogue cannot be read or used."""


class NoEventsError(DataError):
    """A log has no row that can be used, as in a quiet hour."""


class UnknownIdError(DataError):
    """The model lacks the one user or item that a question is about."""


class ConfigError(GraphCFError, ValueError):
    """A setting or argument is unknown or impossible."""


class ModelFileError(GraphCFError, ValueError):
    """A model or checkpoint file is missing, damaged, foreign or too new."""


class OutputError(GraphCFError):
    """A result cannot be written where it was asked for."""


class TrainingError(GraphCFError):
    """Training cannot go on, for example because the loss is no longer finite."""


def was_interrupted(error: BaseException | None) -> bool:
    """Whether Ctrl-C caused the error. DuckDB and Numba wrap it in errors of their own."""
    while error is not None and not isinstance(error, KeyboardInterrupt):
        error = error.__cause__ or error.__context__
    return error is not None


def require(module: str, extra: str) -> ModuleType:
    """The module, or a ConfigError with the command that installs it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise ConfigError(
            f"The package {module.partition('.')[0]} cannot be imported ({error}). "
            f"Install it with: pip install 'graphcf[{extra}]'"
        ) from error
