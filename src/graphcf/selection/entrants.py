"""Which models a comparison holds: the chosen ones, and the baselines that the data allows."""

from collections.abc import Iterable, Mapping
from typing import Any

from graphcf.core.errors import ConfigError
from graphcf.data.interactions import Interactions
from graphcf.graph.edge_weights import span_in_days
from graphcf.models import DEFAULT_MODEL, Auto, Model, create
from graphcf.models.baselines import BuyAgain, Popular, Recent
from graphcf.recommend.request import as_list
from graphcf.selection.als import ALS

Choices = str | Model | Iterable[str | Model] | Mapping[str, str | Model]


def chosen(models: Choices, repeats: bool, budget: float | None, als: bool) -> dict[str, Model]:
    """The user's models by label, under the rules that the whole comparison shares."""
    named: dict[str, Model] = {}
    if isinstance(models, Mapping):
        named = {str(label): _model(each) for label, each in models.items()}
    else:
        for model in map(_model, as_list(models)):
            named[repr(model) if model.given or model.preset else model.name] = model
    named = named or {DEFAULT_MODEL: Auto()}
    if budget is not None:
        Auto(budget=budget)  # for its check, which should not wait until ALS is built
        if not als and not any("budget" in model._fields for model in named.values()):
            raise ConfigError(
                "budget is for the model auto and for ALS, and neither is compared. Drop it."
            )
    return {label: _ruled(model, repeats, budget) for label, model in named.items()}


def with_baselines(
    models: Mapping[str, Model], train: Interactions, repeats: bool, budget: float | None, als: bool
) -> tuple[dict[str, Model], list[str]]:
    """Every model in the order of training, and a note on any baseline that is held back."""
    baselines, notes = [Popular(repeats=repeats)], []
    if span_in_days(train) > 0:
        baselines.append(Recent(repeats=repeats))
    if repeats:
        baselines.append(BuyAgain())
    entrants: dict[str, Model] = {model.name: model for model in baselines}
    if ALS.name not in models and not als:
        notes.append("ALS, often the strongest baseline, was left out on request.")
    elif ALS.name not in models:
        try:
            entrants[ALS.name] = _ruled(ALS(), repeats, budget)
        except ConfigError as error:
            notes.append(f"ALS, often the strongest baseline, was left out. {error}")
    for label, model in models.items():
        if label in entrants and type(model) is not type(entrants[label]):
            raise ConfigError(f"The label {label!r} belongs to a baseline. Choose another.")
        if model.settings_for(train)["repeats"] and not repeats:
            raise ConfigError(
                f"{label} recommends repeats, and all models must follow one rule. Add --repeats."
            )
    entrants |= models
    if budget is not None and any(isinstance(model, ALS) for model in entrants.values()):
        notes.append(f"ALS's search had a budget of {budget:g} s. With none, it may score higher.")
    return entrants, notes


def _ruled(model: Model, repeats: bool, budget: float | None) -> Model:
    changes: dict[str, Any] = {"repeats": True} if repeats else {}
    if budget is not None and "budget" in model._fields:
        changes["budget"] = budget
    return model._given_only(model.given | changes)


def _model(choice: Any) -> Model:
    if isinstance(choice, Model):
        return choice
    if not isinstance(choice, str):
        raise ConfigError(
            f"A {type(choice).__name__} is not a model to compare. "
            "Give a name, or an untrained model such as graphcf.LightGCN()."
        )
    return ALS() if choice.lower() == ALS.name else create(choice)
