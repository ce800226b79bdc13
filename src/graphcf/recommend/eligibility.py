"""Which items a list may hold: allow and deny lists, and conditions on catalogue attributes."""

from __future__ import annotations

import math
import operator
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from graphcf.core.errors import ConfigError, DataError
from graphcf.data.interactions import Interactions
from graphcf.recommend.request import as_list, id_list
from graphcf.scoring.users import ItemSet

_CONDITION = re.compile(r"([^<>=!]+)(<=|>=|!=|==?|<|>)(.*)", re.DOTALL)
_COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_DECIMAL_COMMA = re.compile(r"-?[0-9]+,[0-9]{1,2}")
_SETS_KEPT = 8
_MOST_IDS_KEPT = 1 << 17


class Eligibility:
    """An attribute is indexed when a filter first names it, and the latest results are kept."""

    def __init__(self, data: Interactions) -> None:
        self._items, self._catalog = data.items, data.catalog
        self._labels: dict[str, dict[str, np.ndarray]] = {}
        self._numbers: dict[str, tuple[np.ndarray, np.ndarray]] = {}
        self._latest: dict[Any, ItemSet] = {}

    def allowed(self, allow: Any = None, deny: Any = None, filters: Any = None) -> ItemSet | None:
        """The items that meet everything given; None if nothing is."""
        if allow is None and deny is None and filters is None:
            return None
        allow, deny = (None if ids is None else tuple(id_list(ids)) for ids in (allow, deny))
        asked = allow, deny, tuple(_conditions(filters))
        if asked == (None, None, ()):
            return None
        if len(allow or ()) + len(deny or ()) > _MOST_IDS_KEPT:
            return ItemSet(self._mask(*asked))
        if (choice := self._latest.get(asked)) is None:
            if len(self._latest) >= _SETS_KEPT:
                self._latest = {}
            choice = self._latest[asked] = ItemSet(self._mask(*asked))
        return choice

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
                    f"The attribute {attribute} has {(unclear or odd)[0]!r:.60}, which is not a "
                    "plain number, so < and > cannot compare it. Use = or correct the catalogue."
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
