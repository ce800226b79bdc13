"""The roles that a column can have, and how names and values suggest them."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from unicodedata import normalize


def _names(stems: str, endings: str = "", beginnings: str = "") -> set[str]:
    plain = {stem + ending for stem in stems.split() for ending in endings.split() or [""]}
    return plain | {start + stem for stem in stems.split() for start in beginnings.split()}


_USERS = "user customer cust client visitor member reviewer buyer shopper listener reader viewer "
_USERS += "player student subscriber consumer household"
_ITEMS = "item product prod movie film artist track song book article business game anime video "
_ITEMS += "venue recipe course app content listing offer stock news"
_KEYS = "id ids idx index no nr num number key code uuid guid ref"
_NAMED = "name title description"
_EVENTS = "event order invoice purchase transaction review rating interaction click view visit "
_EVENTS += "sale sales play watch checkin unixreview"
_DURATIONS = _names("play watch view visit", "time")
_WHEN = "timestamp datetime date time ts dt"
_TYPES = "event action behavior behaviour interaction activity feedback reaction"
_BASKETS = "basket order invoice receipt transaction cart"

IDS = ("user", "item")
# For each role, sets of names from the surest down. The first set with a match decides.
VOCABULARY = {
    "user": [
        _names(_USERS, _KEYS, "id") | _names("uid"),
        _names(_USERS) | _names("users"),
        _names("account profile person author contact", _KEYS),
        _names(_USERS, "name email") | _names("email account person"),
        _names("session", _KEYS) | _names("session"),
        _names("anonymous userpseudo cookie fullvisitor distinct", _KEYS) | _names("profilename"),
        _names("device browser", "id uuid"),
    ],
    "item": [
        _names(_ITEMS, _KEYS, "id") | _names("iid sku skuid asin isbn productsku lineitemsku"),
        _names(_ITEMS) - {"stock", "content"} | _names("items parentasin ean upc gtin barcode"),
        _names(_ITEMS, _NAMED) | _names("lineitemname"),
        _names("aid"),
    ],
    "time": [
        _names("timestamp datetime unixtime unixtimestamp timestampms timestamputc epoch"),
        _names(_EVENTS, _WHEN) - _DURATIONS | _names("orderpurchasetimestamp tdat when"),
        _names("ordered purchased rated clicked viewed played watched occurred", "at on"),
        _names("date ts dt"),
        _names("created", "at on date time utc") | _names("created"),
        _names("time"),
        _names("start", _WHEN) | _names("startedat"),
    ],
    "quantity": [
        _names("quantity qty", "", "order item product lineitem sales")
        | _names("quantity qty", "ordered sold purchased")
        | _names("units unitssold")
    ],
    "rating": [
        _names("rating ratings", "", "user book movie review"),
        _names("stars starrating overall"),
        _names("score label liked clicked"),
        _names("feedback eventvalue"),
    ],
    "count": [_names("weight"), _names("count plays", "", "play view click listen purchase")],
    "event": [_names(_TYPES, "type kind"), _names(_TYPES), _names(_TYPES, "name")],
    "basket": [_names(_BASKETS, _KEYS) | _names("basket invoice receipt transaction")],
    "name": [
        _names(_ITEMS, "name title"),
        _names(_ITEMS, "description") | _names("description title"),
    ],
}
CATALOG_ID = [*VOCABULARY["item"][:2], _names("id code key")]
CATALOG_NAME = [VOCABULARY["name"][0], _names("name"), _names("title"), VOCABULARY["name"][1]]
# Event types are left out: words such as "action" are as often values as names.
KNOWN_NAMES = {
    name for role, tiers in VOCABULARY.items() if role != "event" for t in tiers for name in t
}
CLOCK_NAMES = _names(_EVENTS, "time") | {"time"}
KEY_WORDS = _names(_KEYS)
ROLE_WORDS = {
    "user": _names(f"{_USERS} account profile person visit session guest patron"),
    "item": _names(f"{_ITEMS} sku title place restaurant dish dishes hotel job post poi"),
}

_PLURAL = re.compile(
    f"(id|sku|asin|isbn|timestamp|rating|{_ITEMS.replace(' ', '|')})(s|s?list|s?seq)$"
)
NUMBER = re.compile(r"[-+]?(\d+(?:[.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?")
CLOCK = re.compile(r"\d\d?:\d\d(:\d\d([.,]\d+)?)? ?([AaPp][Mm])?")
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_YEAR = r"(?:1[89]|20)\d\d"
DATE = re.compile(
    rf"""(?ix) (?:[a-z]{{3,9}},?\ )?  # a weekday
    (?: {_YEAR} ([-/.\ ]) (?:[01]?\d|{_MONTH}) \1 [0-3]?\d
      | \d\d? ([-/.\ ]) (?:[0-3]?\d|{_MONTH}) \2 (?:{_YEAR}|\d\d)
      | (?:{_MONTH}|[01]\d) \ +[0-3]?\d (?:st|nd|rd|th)? (?:,|\ [\d:]{{8}}(?:\ \S+)?)? \ {_YEAR}
      | {_YEAR} [01]\d [0-3]\d (?=t\d{{4}})
    ) (?= $ | [\s,:] | [t_]\d )"""
)
_EPOCH = re.compile(
    r"([3-9]\d{8}|[12]\d{9})(\d{3}){0,3}([.,]\d+)?|(19|20)\d\d[01]\d[0-3]\d(\d{6})?"
    r"|24[4-6]\d{4}\.\d*[1-9]\d*"  # a Julian day
)


@dataclass(frozen=True)
class Columns:
    """The position, from 0, of the column that has each role."""

    user: int
    item: int
    time: int | None = None
    clock: int | None = None
    """The time of day, where `time` holds only the date."""
    weight: int | None = None
    quantity: int | None = None
    """Marks returns, whichever column gives the weights."""
    rating: int | None = None
    event: int | None = None
    basket: int | None = None
    name: int | None = None
    feedback: tuple[int, ...] = ()
    """The yes/no columns, such as `clicked` and `liked`."""
    unused: tuple[int, ...] = ()
    notes: tuple[str, ...] = ()
    """What the user should be told about the choice."""

    @property
    def rated(self) -> bool:
        return self.weight is not None and self.weight == self.rating

    def by_role(self) -> dict[str, tuple[int, ...]]:
        return {
            role: (column,) if isinstance(column, int) else column
            for role, column in vars(self).items()
            if column not in (None, ()) and role != "notes"
        }


def plain(name: str) -> str:
    """A name without case, spacing, punctuation or RecBole's `:type`."""
    return re.sub(r":(token|float)(_seq)?$|[\W_]", "", name.strip().casefold())


def words(name: str) -> list[str]:
    """The words of `placeID`, `Place_Id` or `place id`."""
    spaced = re.sub(
        r":(token|float)(_seq)?$|(?<=[a-z])(?=[A-Z])", " ", normalize("NFKC", name).strip()
    )
    return re.findall(r"[^\W_]+", spaced.casefold())


def spellings(name: str) -> list[str]:
    """The plain name, and what else it stands for: `order.items.ids` is also `itemid` and `id`."""
    name = re.sub(r"\.\$\w+", "", name)  # MongoDB exports `userId.$oid`
    *parents, last = name.split(".")
    spelled = [plain(name)]
    if parents and last[:1].isalpha():
        spelled += [plain(parents[-1]).removesuffix("s") + plain(last), plain(last)]
    return spelled + [_PLURAL.sub(r"\1", each) for each in spelled]


def matching(
    header: Iterable[str], tiers: list[set[str]], taken: Iterable[int | None] = ()
) -> list[int]:
    """The columns, other than those `taken`, whose names are in the first set that has any."""
    skip = set(taken)
    names = {column: spellings(name) for column, name in enumerate(header) if column not in skip}
    found = ([n for n, spelled in names.items() if tier.intersection(spelled)] for tier in tiers)
    return next(filter(None, found), [])


def named_like(role: str, header: Iterable[str], taken: Iterable[int | None] = ()) -> list[int]:
    return matching(header, VOCABULARY[role], taken)


def names_user_and_item(header: list[str]) -> bool:
    return all(named_like(role, header) for role in IDS)


def given_columns(given: str, names: list[str]) -> list[int]:
    """The columns that a flag may mean: by exact name, else by position, else by plain name."""
    if found := [column for column, name in enumerate(names) if name == given.strip()]:
        return found
    if given.isdecimal() and 1 <= float(given) <= len(names):
        return [int(float(given)) - 1]  # int alone refuses thousands of digits
    found = [column for column, name in enumerate(names) if plain(name) == plain(given) != ""]
    return found or matching(names, [{plain(given)} - {""}])


def mostly(test: Callable[[str], object], values: list[str]) -> bool:
    return 2 * sum(bool(test(value)) for value in values) > len(values)


def looks_like_time(value: str) -> bool:
    return bool(DATE.match(value) or _EPOCH.fullmatch(value))


def looks_like_ratings(values: list[str]) -> bool:
    numbers = [float(value.replace(",", ".")) for value in values if NUMBER.fullmatch(value)]
    return bool(numbers) and max(map(abs, numbers)) <= 10
