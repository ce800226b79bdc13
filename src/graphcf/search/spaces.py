"""What `tune` may vary for each model. Ranges lie around the defaults for the data at hand."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from graphcf.models import validation
from graphcf.models.filter import Filter
from graphcf.models.learned import LearnedModel


class Range(NamedTuple):
    """Whole numbers if both ends are."""

    low: float
    high: float
    log: bool = False


Space = dict[str, Range | list[Any]]

_DIMS = [32, 64, 128, 256]


def space_for(
    model: LearnedModel | Filter, start: Mapping[str, Any], held_out: validation.HeldOut
) -> Space:
    """The open settings. Each one's range or options hold its `default`."""
    fixed = set(model.given)
    if isinstance(model, Filter):
        space = _filter(start)
        if "ideal_weight" in fixed and not start["ideal_weight"]:
            fixed.add("rank")
    else:
        space = _learned(model.name, start)
        fixed.update(model.variants.get(model.given.get("variant", ""), ()))
    for knob in validation.ageing(held_out):
        space["half_life"] = [0.0, *(changes["half_life"] for changes in knob[0])]
    return {
        name: values if isinstance(values, Range) else sorted({*values, default(name, start)})
        for name, values in space.items()
        if name not in fixed
    }


def default(name: str, start: Mapping[str, Any]) -> Any:
    """NGCF lists its layers' widths. Their number is what varies, so that they follow `dim`."""
    return len(start[name]) if isinstance(start[name], list) else start[name]


def changes_of(drawn: Mapping[str, Any]) -> dict[str, Any]:
    """Drawn values as settings: rounded, and without one that the others have switched off."""
    changes = {n: validation.rounded(v) if isinstance(v, float) else v for n, v in drawn.items()}
    if changes.get("ideal_weight") == 0:
        changes.pop("rank", None)
    return changes


def _learned(model: str, start: Mapping[str, Any]) -> Space:
    space: Space = {"dim": _DIMS, **_around(start, lr=3, epochs=2)}
    if model in ("lightgcn", "ngcf"):
        space["layers"] = Range(1, 4)
    if model == "ngcf":
        space["message_dropout"] = Range(0.0, 0.4)
    if start["objective"] == "softmax":
        space |= _around(start, temperature=2)
        space["popularity"] = Range(0.0, 1.5 * start["popularity"])
        if start["batching"] == "users":
            space["activity_power"] = Range(0.0, 1.0)
    elif start["objective"] == "ultragcn":
        space |= _around(start, l2=2, item_weight=10, negative_weight=2)
    else:
        space |= _around(start, l2=30)
    return space


def _filter(start: Mapping[str, Any]) -> Space:
    space: Space = {"degree_power": Range(0.0, 0.7)}
    if start["response"] == "plateau":
        space |= {"order": [4, 6, 8, 10], **_around(start, flatness=4)}
    space["ideal_weight"] = [0.0, 0.1, 0.3, 1.0]
    space["rank"] = [16, 64, 256]
    return space


def _around(start: Mapping[str, Any], **factors: float) -> Space:
    """From the default over its factor to the default times it. A default of zero stays."""
    return {
        name: Range(start[name] / factor, float(start[name] * factor), log=True)
        for name, factor in factors.items()
        if start[name]
    }
