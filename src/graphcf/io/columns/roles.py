"""Which column is the user, the item, the time and the weight."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from graphcf.core.errors import DataError
from graphcf.io.options import NO_COLUMN, ReadOptions
from graphcf.io.tables import Table, shorten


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

# For each role, sets of names from the surest down. The first set with a match decides.
VOCABULARY = {
    "user": [
        _names(_USERS, _KEYS, "id") | _names("uid"),
        _names(_USERS) | _names("users"),
        _names("account profile person author contact", _KEYS),
        _names(_USERS, "name email") | _names("email account person"),
        _names("session", _KEYS) | _names("session"),
    ],
    "item": [
        _names(_ITEMS, _KEYS, "id") | _names("iid sku skuid asin isbn productsku lineitemsku"),
        _names(_ITEMS) - {"stock", "content"} | _names("items parentasin ean upc gtin barcode"),
        _names(_ITEMS, _NAMED) | _names("lineitemname"),
    ],
    "time": [
        _names("timestamp datetime unixtime unixtimestamp timestampms timestamputc epoch"),
        _names(_EVENTS, _WHEN) - _DURATIONS | _names("orderpurchasetimestamp tdat when"),
        _names("ordered purchased rated clicked viewed played watched occurred", "at on"),
        _names("date ts dt"),
        _names("created", "at on date time utc") | _names("created"),
        _names("time"),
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
    ],
    "count": [_names("weight"), _names("count plays", "", "play view click listen purchase")],
    "name": [
        _names(_ITEMS, "name title"),
        _names(_ITEMS, "description") | _names("description title"),
    ],
}
CATALOG_ID = [*VOCABULARY["item"][:2], _names("id code key")]
CATALOG_NAME = [VOCABULARY["name"][0], _names("name"), _names("title"), VOCABULARY["name"][1]]
KNOWN_NAMES = set().union(*(names for tiers in VOCABULARY.values() for names in tiers))

NUMBER = re.compile(r"[-+]?(\d+(?:[.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?")
_CLOCK = re.compile(r"\d\d?:\d\d(:\d\d([.,]\d+)?)? ?([AaPp][Mm])?")
_DATE = re.compile(r"\d{1,4}([-/. ])(\d\d?|[A-Za-z]{3,9})\1\d{1,4}\b|[A-Za-z]{3,9} \d\d?,? \d{4}")
_EPOCH = re.compile(r"[3-9]\d{8}(\.\d+)?|[12]\d{9}(\d{3}){0,3}(\.\d+)?|(19|20)\d\d[01]\d[0-3]\d")


@dataclass(frozen=True)
class Columns:
    """Positions from 0."""

    user: int
    item: int
    time: int | None = None
    clock: int | None = None
    """The time of day, where `time` holds only the date."""
    weight: int | None = None
    rated: bool = False
    quantity: int | None = None
    """Marks returns, whichever column gives the weights."""
    rating: int | None = None
    name: int | None = None


def plain(name: str) -> str:
    """A column name without case, spacing, punctuation or RecBole's `:type`."""
    return re.sub(r":(token|float)(_seq)?$|[\W_]", "", name.strip().casefold())


def matching(
    header: Iterable[str], tiers: list[set[str]], taken: Iterable[int | None] = ()
) -> list[int]:
    """The columns, other than those `taken`, whose names are in the first set that has any."""
    skip = set(taken)
    names = {column: plain(name) for column, name in enumerate(header) if column not in skip}
    found = ([column for column, name in names.items() if name in tier] for tier in tiers)
    return next(filter(None, found), [])


def mostly(test: Callable[[str], object], values: list[str]) -> bool:
    return 2 * sum(bool(test(value)) for value in values) > len(values)


def looks_like_time(value: str) -> bool:
    return bool(_DATE.match(value) or _EPOCH.fullmatch(value))


def choose_columns(table: Table, options: ReadOptions) -> Columns:
    """The columns that the user named; for the other roles, the usual names or positions."""
    named = options.named_columns()
    roles: dict[str, int | None] = {
        role: None
        if given == NO_COLUMN and role in ("time", "weight")
        else _find(table, role, given)
        for role, given in named.items()
    }
    if table.header is None:
        _by_position(table, roles)
    else:
        _by_name(table, table.header, roles)
    user, item = roles["user"], roles["item"]
    assert user is not None and item is not None
    if user == item:
        raise DataError(f"The user and the item are both {table.name(user)!r}. Name two columns.")
    quantity, rating = roles.get("quantity"), roles.get("rating")
    found = (column for column in (rating, quantity, roles.get("count")) if column is not None)
    weight = roles.get("weight", next(found, None))
    rated = weight is not None and weight == rating
    if options.min_rating is None:
        rating = None
    elif rating is None and (rating := roles.get("weight")) is None:
        raise DataError(
            f"--min-rating needs ratings, and {table.label} has no column named like one. "
            f"Name it with --weight-col. {table.describe_columns()}"
        )
    time, clock, name = roles.get("time"), roles.get("clock"), roles.get("name")
    return Columns(user, item, time, clock, weight, rated, quantity, rating, name)


def _find(table: Table, role: str, given: str) -> int:
    header = table.header or []
    exact = [column for column, name in enumerate(header) if name == given.strip()]
    if not exact and given.isdecimal() and 1 <= float(given) <= len(table.types):
        return int(float(given)) - 1  # int alone refuses thousands of digits
    found = exact or matching(header, [{plain(given)} - {""}])
    if len(found) != 1:
        raise DataError(
            f"{table.label} has {'more than one' if found else 'no'} column {shorten(given)}. "
            f"Give --{role}-col a name, or a position from 1. {table.describe_columns()}"
        )
    return found[0]


def _by_name(table: Table, header: list[str], roles: dict[str, int | None]) -> None:
    problems = {}
    for role in ("user", "item", "time"):
        if role not in roles:
            found = matching(header, VOCABULARY[role], roles.values())
            if role == "time":
                found = [column for column in found if not _only_clocks(table, column)]
                found = found or _dated_columns(table, header, roles)
            if len(found) > 1:
                names = " or ".join(repr(header[column]) for column in found)
                problems[role] = f"the {role} could be {names}"
            elif not found and role != "time":
                problems[role] = f"no column is named like the {role}"
            roles[role] = found[0] if found else None
    if problems:
        flags = " and ".join(f"--{role}-col" for role in problems)
        raise DataError(
            f"In {table.label}, {', and '.join(problems.values())}. "
            f"Choose with {flags}. {table.describe_columns()}"
        )
    if (time := roles["time"]) is not None and not any(":" in text for text in table.values(time)):
        clocks = matching(header, [_names(_EVENTS, "time") | {"time"}], [time])
        dated = mostly(_DATE.match, table.values(time))
        roles["clock"] = next((n for n in clocks if dated and _only_clocks(table, n)), None)
    ids = roles["user"], roles["item"], time
    for role in ("quantity", "rating", "count", "name"):
        found = matching(header, VOCABULARY[role], ids)
        if role in ("rating", "count"):
            # A film's rating may be "PG-13", and a parcel's weight "2 kg".
            found = [column for column in found if not mostly(_is_wordy, table.values(column))]
        roles[role] = found[0] if found else None


def _is_wordy(value: str) -> bool:
    return not re.fullmatch(r"(?i)[^a-z]*(\de[-+]?\d+)?|true|false|#?n/?a|nan|null|\\N", value)


def _only_clocks(table: Table, column: int) -> bool:
    return mostly(_CLOCK.fullmatch, table.values(column))


def _dated_columns(table: Table, header: list[str], roles: dict[str, int | None]) -> list[int]:
    """The one column of dates under an unusual name: without it a split would leak the future."""
    about_people_or_items = re.compile("birth|dob|release|publi|sign|regist|join|expir|launch")
    return [
        column
        for column, name in enumerate(header)
        if column not in roles.values()
        and not about_people_or_items.search(plain(name))
        and mostly(_DATE.match, table.values(column))
    ]


def _by_position(table: Table, roles: dict[str, int | None]) -> None:
    """User, item, and then a rating or count and a time in either order."""
    filled = [column for column in range(len(table.types)) if table.values(column)]
    free = [column for column in filled if column not in roles.values()]
    missing = [role for role in ("user", "item") if role not in roles]
    dated = any(mostly(_DATE.match, table.values(column)) for column in free[: len(missing)])
    if missing and (len(filled) > 4 or len(free) < len(missing) or dated):
        raise DataError(
            f"{table.label} has no header, and its columns are not user, item, rating and time. "
            "Give their positions with --user-col and --item-col, or use --format adjacency "
            f"if each line is a user followed by their items. {table.describe_columns()}"
        )
    for role in missing:
        roles[role] = free.pop(0)
    times = [column for column in free if mostly(looks_like_time, table.values(column))]
    if "time" not in roles and len(times) > 1:
        raise DataError(
            f"{table.label} has several columns of times. Choose one with --time-col. "
            f"{table.describe_columns()}"
        )
    roles.setdefault("time", next(iter(times), None))
    numbers = [n for n in free if n not in times and mostly(NUMBER.fullmatch, table.values(n))]
    weight = roles.get("weight", numbers[0] if len(numbers) == 1 and len(filled) <= 4 else None)
    if weight is not None:
        roles["rating" if looks_like_ratings(table.values(weight)) else "count"] = weight


def looks_like_ratings(values: list[str]) -> bool:
    numbers = [float(value.replace(",", ".")) for value in values if NUMBER.fullmatch(value)]
    return bool(numbers) and max(map(abs, numbers)) <= 10
