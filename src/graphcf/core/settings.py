"""Settings, declared once as the fields of a class.

Checks, constructors' signatures, `help()` and the manual's tables all follow from the declaration.
"""

import dataclasses
import difflib
import inspect
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, ClassVar, Literal, NamedTuple, dataclass_transform

from pydantic import BaseModel, ConfigDict, Field, ValidationError, create_model

from graphcf.core.errors import ConfigError

MAX_WIDTH = 4096
MAX_LAYERS = 64


class Condition(NamedTuple):
    """What must be true of the other settings for one to have any effect."""

    text: str
    holds: Callable[[Any], bool]


@dataclasses.dataclass(eq=False)
class Setting:
    default: Any
    description: str
    limits: dict[str, Any]
    needs: Condition | None
    checked_as: Any
    name: str = ""
    annotation: Any = None


def setting(
    default: Any,
    description: str,
    *,
    needs: Condition | None = None,
    checked_as: Any = None,
    **limits: float,
) -> Any:
    """Declare a field of `Settings`. `limits` are pydantic's, such as `ge`, `gt`, `le` and `lt`.

    Values are checked against the field's annotation, or else the pydantic type `checked_as`.
    """
    return Setting(default, description, limits, needs, checked_as)


@dataclass_transform(kw_only_default=True, eq_default=False, field_specifiers=(dataclasses.field,))
class Settings:
    """A group of settings. A subclass has the fields of all its bases, as a dataclass does.

    As in a named tuple, the settings have the plain names and the methods start with an underscore.
    """

    _own_fields: ClassVar[dict[str, Setting]] = {}
    _fields: ClassVar[dict[str, Setting]] = {}

    def __init_subclass__(cls) -> None:
        cls._own_fields = {n: v for n, v in vars(cls).items() if isinstance(v, Setting)}
        for name, field in cls._own_fields.items():
            field.name, field.annotation = name, inspect.get_annotations(cls)[name]
            delattr(cls, name)
        groups = [vars(base).get("_own_fields", {}) for base in reversed(cls.__mro__)]
        cls._fields = {name: field for group in groups for name, field in group.items()}

    def __init__(self, /, **given: Any) -> None:
        self._assign(self._fields, given, given)

    def _asdict(self) -> dict[str, Any]:
        """Plain values, as a model file or a config file holds them."""
        return {name: getattr(self, name) for name in self._assigned}

    def _assign(
        self, fields: Mapping[str, Setting], values: Mapping[str, Any], given: Mapping[str, Any]
    ) -> None:
        """Check `values`, and set every one of `fields`.

        A setting that others have switched off goes back to its default, so that a saved recipe
        lists no dead value. If the user has `given` it another value, it is refused.
        """
        _refuse_unknown(values, list(fields))
        vars(self).update(_checked(tuple(fields.values()), values))
        self._assigned = list(fields)
        for name, field in fields.items():
            if field.needs and not field.needs.holds(self):
                if name in given and (value := getattr(self, name)) != field.default:
                    raise ConfigError(
                        f"The setting {name} is {value!r}, but it has no effect unless "
                        f"{field.needs.text}. Drop it, or change that too."
                    )
                setattr(self, name, field.default)


class EdgeSettings(Settings):
    """How counts, ratings and ages become the weights of edges."""

    weighting: Literal["auto", "none", "log", "linear"] = setting(
        "auto",
        "How a count or rating w becomes a weight: `log` is log₂(1 + w / median), and `linear` is "
        "w / mean. `auto` is `log` if you named the weight column, and otherwise `none`",
    )
    half_life: float = setting(
        0.0,
        "Days in which an edge loses half of its weight; 0 for never. With times, validation "
        "chooses it",
        ge=0,
        le=1e6,
    )


class Range(NamedTuple):
    """Values to draw from. They are whole numbers if both ends are."""

    low: float
    high: float
    log: bool = False


Space = dict[str, Range | list[Any]]
"""The settings that `tune` may vary, each with its range or its options."""


def around(settings: Settings, **factors: float) -> Space:
    """From each setting's value over its factor to the value times it. A value of zero stays."""
    return {
        name: Range(value / factor, float(value * factor), log=True)
        for name, factor in factors.items()
        if (value := getattr(settings, name))
    }


def rounded(value: float) -> float:
    """To three digits, for a setting that people will read."""
    return float(f"{value:.3g}")


@cache
def validator(fields: tuple[Setting, ...]) -> type[BaseModel]:
    declared: dict[str, Any] = {
        each.name: (each.checked_as or each.annotation, Field(each.default, **each.limits))
        for each in fields
    }
    config = ConfigDict(allow_inf_nan=False, validate_default=True)
    return create_model("Settings", __config__=config, **declared)


def _checked(fields: tuple[Setting, ...], values: Mapping[str, Any]) -> dict[str, Any]:
    try:
        return dict(validator(fields).model_validate(values))
    except ValidationError as error:
        first = error.errors()[0]
        name = str(first["loc"][0])
        rule = first["msg"].replace("Input", "It", 1).replace("List", "It", 1)
        rule = rule.replace(" after validation", "")
        raise ConfigError(f"The setting {name} is {values.get(name)!r}. {rule}.") from None


def _refuse_unknown(given: Mapping[str, Any], known: list[str]) -> None:
    for name in given:
        if name not in known:
            close = difflib.get_close_matches(name.lower(), known, n=1)
            hint = f" Did you mean {close[0]!r}?" if close else ""
            raise ConfigError(
                f"Unknown setting {name!r}.{hint} This model has: {', '.join(sorted(known))}."
            )
