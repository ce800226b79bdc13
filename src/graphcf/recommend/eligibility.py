"""A request's rules over item indices: which items qualify, their boosts, and the caps."""

from __future__ import annotations

import math
import operator
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple, TypeVar

import numpy as np

from graphcf.core.errors import ConfigError, DataError
from graphcf.data.catalog import Catalog
from graphcf.data.ids import IdMap
from graphcf.data.pairs import Pairs
from graphcf.recommend.boosts import Boosts
from graphcf.recommend.caps import Caps
from graphcf.recommend.request import Request, as_list
from graphcf.scoring.users import ItemSet

_CONDITION = re.compile(r"([^<>=!]+)(<=|>=|!=|==?|<|>)(.*)", re.DOTALL)
_COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_DECIMAL_COMMA = re.compile(r"-?[0-9]+,[0-9]{1,2}")
_RESULTS_KEPT = 8
_MOST_IDS_KEPT = 1 << 17

_Result = TypeVar("_Result")


class Rules(NamedTuple):
    """Each is None where nothing is asked."""

    allowed: ItemSet | None = None
    boosts: Boosts | None = None
    caps: Caps | None = None


class Eligibility:
    """An attribute is indexed when a rule first names it, and the latest results are kept."""

    def __init__(self, items: IdMap, catalog: Catalog | None, blocked: tuple[str, ...]) -> None:
        self._items, self._catalog = items, catalog
        self._labels: dict[str, dict[str, np.ndarray]] = {}
        self._members: dict[str, Pairs] = {}
        self._numbers: dict[str, tuple[np.ndarray, np.ndarray]] = {}
        self._latest: dict[str, dict[Any, Any]] = defaultdict(dict)
        self._blocked = self._items.encode(blocked) if blocked else np.zeros(0, np.int32)
        has_blocks = self._blocked.max(initial=-1) >= 0
        self.standing = Rules(self._allowed((None, None, ())) if has_blocks else None)
        """The rules of a request that asks for none: the model's blocks."""

    def rules(self, request: Request) -> Rules:
        allow, deny, filters = request.allow, request.deny, request.filters
        boost, max_per = request.boost, request.max_per
        if allow is deny is filters is boost is max_per is None:
            return self.standing
        allowed = self.standing.allowed
        conditions = () if filters is None else tuple(_conditions(filters))
        if allow is not None or deny or conditions:
            asked = None if allow is None else tuple(allow), tuple(deny or ()), conditions
            is_large = len(allow or ()) + len(deny or ()) > _MOST_IDS_KEPT
            allowed = self._allowed(asked) if is_large else self._kept(self._allowed, asked)
        return Rules(
            allowed,
            boost and self._kept(self._boosts, tuple(boost.items())),
            max_per and self._kept(self._caps, tuple(max_per.items())),
        )

    def _kept(self, make: Callable[[Any], _Result], asked: Any) -> _Result:
        latest = self._latest[make.__name__]
        if (result := latest.get(asked, latest)) is latest:
            if len(latest) >= _RESULTS_KEPT:
                latest.clear()
            result = latest[asked] = make(asked)
        return result

    def _allowed(self, asked: tuple[Any, Any, Any]) -> ItemSet:
        mask = self._mask(*asked)
        mask[self._blocked[self._blocked >= 0]] = False
        return ItemSet(mask)

    def _boosts(self, asked: tuple[tuple[str, float], ...]) -> Boosts | None:
        amounts = np.zeros(len(self._items), np.float32)
        for rule, amount in asked:
            amounts[self._mask(None, None, _conditions(rule))] += amount
        return Boosts(amounts) if amounts.any() else None

    def _caps(self, asked: tuple[tuple[str, int], ...]) -> Caps:
        return Caps([(self._members_of(self._attribute(name)), most) for name, most in asked])

    def _members_of(self, attribute: str) -> Pairs:
        """The attribute's values × the items."""
        if attribute not in self._members:
            cells, numbers = self._cells(attribute), dict[str, int]()
            parts = {cell: {*map(_plain, cell.split("|"))} - {""} for cell in set(cells)}
            keys = [
                numbers.setdefault(value, len(numbers)) << 32 | item
                for item, cell in enumerate(cells)
                for value in parts[cell]
            ]
            rising = np.sort(np.array(keys, np.int64))
            self._members[attribute] = Pairs.from_keys(rising, len(numbers), len(cells))
        return self._members[attribute]

    def _mask(self, allow: Any, deny: Any, conditions: Iterable[tuple[str, ...]]) -> np.ndarray:
        # One spare place at the end takes the index -1 of unknown ids.
        places = np.full(len(self._items) + 1, allow is None)
        for ids, verdict in ((allow, True), (deny, False)):
            if ids is not None:
                places[self._items.encode(list(ids))] = verdict
        eligible = places[:-1]
        choices: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(len(eligible), bool))
        for name, sign, value in conditions:
            attribute = self._attribute(name)
            if sign in _COMPARISONS:
                least, most = self._numbers_of(attribute)  # any of an item's values will do
                eligible &= _COMPARISONS[sign](least if "<" in sign else most, _limit(name, value))
            elif sign == "=":
                choices[attribute][self._having(attribute, value)] = True
            else:
                eligible[self._having(attribute, value)] = False
        for chosen in choices.values():
            eligible &= chosen
        return eligible

    def _attribute(self, name: str) -> str:
        known = [] if self._catalog is None else self._catalog.columns
        for attribute in sorted(known, key=name.__ne__):
            if _plain(attribute) == _plain(name):
                return attribute
        fix = f"Choose from {', '.join(known)}, or add" if known else "Add"
        raise ConfigError(
            f"The model's items have no attribute {name!r:.60}. {fix} it with --catalog."
        )

    def _cells(self, attribute: str) -> list[str]:
        assert self._catalog is not None
        return self._catalog.values(attribute, np.arange(len(self._items)))

    def _having(self, attribute: str, value: str) -> np.ndarray:
        if attribute not in self._labels:
            found = defaultdict(list)
            for item, cell in enumerate(self._cells(attribute)):
                for label in {_plain(part) for part in (cell, *cell.split("|"))}:
                    found[label].append(item)
            self._labels[attribute] = {label: np.array(items) for label, items in found.items()}
        return self._labels[attribute].get(_plain(value), np.zeros(0, int))

    def _numbers_of(self, attribute: str) -> tuple[np.ndarray, np.ndarray]:
        """Each item's least and greatest value."""
        if attribute not in self._numbers:
            values = [cell.split("|") for cell in self._cells(attribute)]
            cells = [value for each in values for value in each]
            numbers = np.array(list(map(_number, cells)))
            odd = [cell for cell, number in zip(cells, numbers, strict=True) if math.isnan(number)]
            # "n/a" is a gap, but "$5" or "1,200" would silently drop an item that may qualify.
            unclear = [cell for cell in odd if re.search("[0-9]", cell)]
            if unclear or len(odd) == len(cells):
                raise DataError(
                    f"The attribute {attribute} has {max(unclear or odd, key=bool)!r:.60}, which "
                    "is not a plain number, so < and > cannot compare it. Use = or correct the "
                    "catalogue."
                )
            starts = np.cumsum([0, *map(len, values[:-1])])
            least, most = np.fmin.reduceat(numbers, starts), np.fmax.reduceat(numbers, starts)
            self._numbers[attribute] = least, most
        return self._numbers[attribute]


def _conditions(filters: Any) -> Iterator[tuple[str, str, str]]:
    if isinstance(filters, Mapping):
        for name, values in filters.items():
            if not (wanted := as_list(values)):
                raise ConfigError(f"The filter on {name!r:.60} has no value. Give one, or drop it.")
            yield from ((str(name), "=", str(value)) for value in wanted)
        return
    for text in [] if filters is None else as_list(filters):
        if not (match := _CONDITION.fullmatch(str(text))):
            raise ConfigError(
                f"{text!r:.60} is not a filter. Write ATTRIBUTE=VALUE, or use !=, <, <=, > or >=."
            )
        yield match[1].strip(), match[2].replace("==", "="), match[3]


def _limit(name: str, value: str) -> float:
    if math.isnan(limit := _number(value.strip())):
        raise ConfigError(f"The filter on {name} compares with {value!r:.60}. Give a number.")
    return limit


def _number(text: str) -> float:
    try:
        return float(text.replace(",", ".") if _DECIMAL_COMMA.fullmatch(text) else text)
    except ValueError:
        return math.nan


def _plain(text: str) -> str:
    return text.strip().casefold()
