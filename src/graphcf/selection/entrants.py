"""What a comparison holds: the chosen models, trained ones, given lists, and the baselines."""

import math
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from graphcf.backends import Device
from graphcf.core.errors import ConfigError
from graphcf.core.text import counted
from graphcf.data.events import format_time
from graphcf.data.interactions import Interactions
from graphcf.evaluation.report import ranked_lists
from graphcf.graph.edge_weights import span_in_days
from graphcf.io.ranked_lists import RankedLists
from graphcf.io.sources.paths import is_path
from graphcf.models import DEFAULT_MODEL, MODELS, Auto, Model, create
from graphcf.models.baseline_search import TunedBaseline
from graphcf.models.item_tables import ItemBaseline
from graphcf.recommend.recommender import Recommender, load
from graphcf.recommend.request import as_list
from graphcf.selection.als import ALS
from graphcf.training.memory import available_memory

Choice = str | os.PathLike[str] | Model | Recommender
Choices = Choice | Iterable[Choice] | Mapping[str, Choice]
Given = Sequence[Recommender | RankedLists]
"""What needs no training here, with an entry for each fold."""

TUNED = "cosine", "rp3beta", "ease", ALS.name
"""The cheapest first, so that what they leave of a budget goes to ALS."""
_MOST_COST = 3e10  # of one fit of an item table that nobody asked for: EASE on about 11,000 items


class Chosen(NamedTuple):
    """What the caller asked for, checked as far as can be without the data."""

    models: dict[str, Model | Recommender]
    lists: dict[str, Any]
    tuned: list[str]
    """The tuned baselines that join if they fit."""


def checked_choices(
    models: Choices,
    lists: Mapping[str, Any] | None,
    baselines: str | Iterable[str] | None,
    als: bool,
    against: str | None,
    repeats: bool,
    budget: float | None,
) -> Chosen:
    if lists is not None and not isinstance(lists, Mapping):
        raise ConfigError('lists maps a name to a file or a frame, as in {"current": frame}.')
    if isinstance(models, Mapping):
        named = {str(label): _model(each) for label, each in models.items()}
    else:
        named = {_label(each, model := _model(each)): model for each in as_list(models)}
    named, lists = named or {DEFAULT_MODEL: Auto()}, {str(n): v for n, v in (lists or {}).items()}
    if both := named.keys() & lists.keys():
        raise ConfigError(f"The name {both.pop()!r} is given twice. Choose another for the lists.")
    wanted = [str(name).lower() for name in as_list(() if baselines is None else baselines)]
    if unknown := [name for name in wanted if name not in TUNED]:
        raise ConfigError(f"{unknown[0]!r} is no tuned baseline. Choose from {', '.join(TUNED)}.")
    wanted += [against] if against in TUNED else []
    named |= {n: _model(n) for n in TUNED if n in wanted and n not in {*named, *lists}}
    tuned = [n for n in TUNED if als and baselines is None and n not in {*named, *lists}]
    known = [*named, *lists, "popular", "recent", *["buy-again"] * repeats, *tuned]
    if against is not None and against not in known:
        names = ", ".join(dict.fromkeys(known))
        raise ConfigError(f"against is {against!r}, which is not compared. Choose from {names}.")
    if budget is not None:
        Auto(budget=budget)  # for its check
        if not tuned and not any(map(takes_budget, named.values())):
            raise ConfigError(
                "budget is for the model auto and the tuned baselines, and none is compared. "
                "Drop it."
            )
    return Chosen(named, lists, tuned)


def takes_budget(entrant: object) -> bool:
    return isinstance(entrant, Model) and "budget" in entrant._fields


def all_entrants(
    asked: Chosen,
    data: Interactions,
    train: Interactions,
    name: str,
    cuts: list[int | None],
    repeats: bool,
    budget: float | None,
    device: Device,
) -> tuple[dict[str, Model | Given], list[str]]:
    """In the order of running, with a note on any baseline that is left out.

    `budget` is for one fold and seed.
    """
    simple = ["popular", *["recent"] * (span_in_days(train) > 0), *["buy-again"] * repeats]
    entrants: dict[str, Model | Given] = {}
    for label, source in asked.lists.items():
        sources = _for_each_fold(label, source, name, cuts)
        entrants[label] = [_loaded(each, data) for each in sources]
    tuned, notes = _tuned_baselines(asked, train, budget or math.inf, device)
    baselines = {each: create(each) for each in simple} | tuned
    for label, model in (baselines | asked.models).items():
        if label in entrants or type(model) is not type(baselines.get(label, model)):
            raise ConfigError(f"The label {label!r} belongs to a baseline. Choose another.")
        if isinstance(model, Recommender):
            entrants[label] = [model] * len(cuts)
            continue
        entrants[label] = model = model._given_only(
            model.given | {"repeats": True} if repeats else model.given
        )
        if model.settings_for(train)["repeats"] and not repeats:
            raise ConfigError(
                f"{label} recommends repeats, and all models must follow one rule. Add --repeats."
            )
    return entrants, notes


def _tuned_baselines(
    asked: Chosen, train: Interactions, budget: float, device: Device
) -> tuple[dict[str, Model], list[str]]:
    """Those that fit and were not named, and a note on each that does not."""
    named = [model for model in asked.models.values() if isinstance(model, TunedBaseline)]
    if not asked.tuned and not named:
        return {}, ["ALS and the other tuned baselines, often the strongest, were left out."]
    budget /= 1 + (sum(map(takes_budget, asked.models.values())) > len(named))
    kept, notes = dict[str, Model](), list[str]()
    for name in reversed(asked.tuned):  # what a slow one cannot use may be enough for the others
        seconds = budget / (len(named) + len(asked.tuned) - len(notes))
        try:
            model = ALS() if name == ALS.name else create(name)
            obstacle = _obstacle(model, train, device, seconds, is_named=False)
        except ConfigError as error:  # ALS is not installed
            obstacle = str(error)
        if obstacle:
            notes.insert(0, f"The baseline {name} was left out. {obstacle}")
        else:
            kept = {name: model} | kept
    for model in named:
        if obstacle := _obstacle(model, train, device, budget / (len(named) + len(kept)), True):
            raise ConfigError(f"The baseline {model.name} cannot run. {obstacle}")
    return kept, notes


def _obstacle(
    model: Model, train: Interactions, device: Device, seconds: float, is_named: bool
) -> str | None:
    """Why an item table cannot run. Its fits cannot stop early, as those of ALS can."""
    if not isinstance(model, ItemBaseline):
        return None
    sized, items = model._for(train), f"{len(train.items):,} items"
    if (size := sized._memory(train, device)) > available_memory(device, 1):
        return f"It needs more memory than is free: {size / 1e9:,.1f} GB for {items}."
    if sized._cost() > _MOST_COST and not is_named:
        return f"It would be slow on {items}. --baseline {model.name} runs it anyway."
    if (needed := sized._cost() / 1e9) > seconds:
        return f"It needs a --budget about {math.ceil(needed / seconds):,} times as long."
    return None


def _for_each_fold(label: str, source: Any, name: str, cuts: list[int | None]) -> list[Any]:
    """Nothing shows when lists were made, so one set of them cannot be trusted in every fold."""
    sources = list(source) if isinstance(source, list | tuple) else [source]
    if is_path(source):
        path, numbers = os.fspath(source).replace("{data}", name), range(1, len(cuts) + 1)
        sources = list(dict.fromkeys(path.replace("{fold}", str(n)) for n in numbers))
    if len(sources) == 1 and (isinstance(sources[0], Recommender) or is_model_file(sources[0])):
        return sources * len(cuts)
    if len(sources) != len(cuts):
        times = ", ".join(format_time(cut) for cut in cuts if cut is not None)
        raise ConfigError(
            f"{label} has {counted(len(sources), 'set')} of lists for {counted(len(cuts), 'fold')}."
            " Give one for each, named as in lists-{fold}.csv and numbered from 1"
            + (f", made from the events before {times} UTC." if times else ".")
        )
    return sources


def _loaded(source: Any, data: Interactions) -> Recommender | RankedLists:
    if isinstance(source, Recommender):
        return source
    return load(source) if is_model_file(source) else ranked_lists(source, data)


def is_model_file(source: Any) -> bool:
    """A tensor file begins with its header's length in 8 bytes, and then that header in JSON."""
    if not (is_path(source) and Path(source).is_file()):
        return False
    with Path(source).open("rb") as file:
        return file.read(10)[4:] == b'\0\0\0\0{"'


def _model(choice: Any) -> Model | Recommender:
    if isinstance(choice, Model | Recommender):
        return choice
    if not isinstance(choice, str | os.PathLike):
        raise ConfigError(
            f"A {type(choice).__name__} is not a model to compare. Give a name, a model such as "
            "graphcf.LightGCN(), or a model file. Lists go in lists={name: frame}."
        )
    if (name := os.fspath(choice).lower()) == ALS.name:
        return ALS()
    is_file = name not in MODELS and (Path(choice).is_file() or Path(choice).suffix)
    return load(Path(choice)) if is_file else create(name)


def _label(choice: Any, model: Model | Recommender) -> str:
    if isinstance(model, Recommender):
        return Path(choice).name if is_path(choice) else f"trained {model.recipe.get('model')}"
    return repr(model) if model.given or model.preset else model.name
