"""Sorting flat settings into their typed groups, and refusing what is unknown or impossible."""

import difflib
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from pydantic import ValidationError

from graphcf.core.errors import ConfigError
from graphcf.core.settings import Settings

_GROUPED = "batching is users", lambda s: s["batching"] == "users"
_REPEATS = "repeats is true", lambda s: s["repeats"]
_PLATEAU = "response is plateau", lambda s: s["response"] == "plateau"
_IDEAL = "ideal_weight is above 0", lambda s: s["ideal_weight"] > 0
_CONDITIONS: dict[str, tuple[str, Callable[[Mapping[str, Any]], bool]]] = {
    "init_scale": ("init is normal or spectral", lambda s: s["init"] != "xavier"),
    "init_passes": ("init is spectral", lambda s: s["init"] == "spectral"),
    "layer_lr_scale": ("the model is ngcf", lambda s: s["has_layers"]),
    "activity_power": _GROUPED,
    "positives": _GROUPED,
    "sampling_power": _GROUPED,
    "repeat_seen": _REPEATS,
    "repeat_count": _REPEATS,
    "repeat_recency": _REPEATS,
    "order": _PLATEAU,
    "flatness": _PLATEAU,
    "rank": _IDEAL,
    "ideal_power": _IDEAL,
}


def parse(
    classes: Sequence[type[Settings]], settings: Mapping[str, Any], given: Collection[str] = ()
) -> list[Any]:
    """One group for each class.

    A setting that others have switched off goes back to its default, so that a saved recipe lists
    no dead value. If it was `given` another value, it is refused.
    """
    refuse_unknown(settings, [name for each in classes for name in each.model_fields])
    groups = [_validated(each, settings) for each in classes]
    values = flat(*groups) | {"has_layers": any(each.has_layers for each in classes)}
    for at, group in enumerate(groups):
        idle = {
            name: field.default
            for name, field in type(group).model_fields.items()
            if name in _CONDITIONS and not _CONDITIONS[name][1](values)
        }
        for name, default in idle.items():
            if name in given and values[name] != default:
                raise ConfigError(
                    f"The setting {name} is {values[name]!r}, but it has no effect unless "
                    f"{_CONDITIONS[name][0]}. Drop it, or change that too."
                )
        groups[at] = group.model_copy(update=idle)
    return groups


def flat(*groups: Settings) -> dict[str, Any]:
    """The form that `parse` takes and the model file holds."""
    return {name: value for g in groups for name, value in g.model_dump(mode="json").items()}


def refuse_unknown(given: Collection[str], known: list[str]) -> None:
    for name in given:
        if name not in known:
            close = difflib.get_close_matches(name.lower(), known, n=1)
            hint = f" Did you mean {close[0]!r}?" if close else ""
            raise ConfigError(
                f"Unknown setting {name!r}.{hint} This model has: {', '.join(sorted(known))}."
            )


def _validated(group: type[Settings], settings: Mapping[str, Any]) -> Settings:
    try:
        return group(**{name: settings[name] for name in group.model_fields if name in settings})
    except ValidationError as error:
        first = error.errors()[0]
        name = str(first["loc"][0])
        rule = first["msg"].replace("Input", "It", 1).replace("Tuple", "It", 1)
        rule = rule.replace(" after validation", "")
        raise ConfigError(f"The setting {name} is {settings[name]!r}. {rule}.") from None
