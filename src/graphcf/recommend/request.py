"""A request for lists: its options, declared and checked once for Python, the CLI and HTTP.

The command line imports this to build its flags, so it imports nothing heavy.
"""

# ruff: noqa: RUF009 (`_option` returns a dataclass field)
from __future__ import annotations

import inspect
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, fields
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, NamedTuple, TypedDict, TypeVar

from graphcf.core.errors import ConfigError, DataError

if TYPE_CHECKING:
    from graphcf.backends.protocol import Device

DEFAULT_K = 10
MAX_K = 2**31 - 1  # item indices are int32, so no list is longer
MAX_POPULARITY = 10
MAX_BOOST = 1000  # no score among a million items is further from their mean
ANONYMOUS = ""  # the user of a history that has none; no id is empty

_Method = TypeVar("_Method", bound=Callable[..., Any])


class Option(NamedTuple):
    """A field of `Request` that is also a flag and an HTTP field. `kind` says how to parse it."""

    kind: str
    default: Any
    help: str


def _option(kind: str, text: str, default: Any = None) -> Any:
    return field(default=default, metadata={"option": Option(kind, default, text)})


@dataclass(slots=True)
class Request:
    """Whom lists are for, and what they may hold. With no `users` or `history`, for every user.

    The checks leave `users`, `allow`, `deny` and `candidates` as lists of ids, and `history` and
    `cart` as a list of ids or Events for each of `users`.
    Candidates are turned into `k`, `allow` and `seen`; `max_per` and `boost` into dicts, or None.
    """

    users: Any = None
    k: Any = _option("length", f"The length of a list: {DEFAULT_K} by default.")
    allow: Any = _option("items", "Offer only these items.")
    deny: Any = _option("items", "Never offer these items.")
    history: Any = None
    """One user's items, oldest first, or a mapping from users to theirs."""
    cart: Any = None
    """The same for items to find company for."""
    candidates: Any = _option(
        "candidates", "Rank all of these items, seen or not, in place of k and allow."
    )
    filters: Any = _option("rules", "Conditions on the catalogue: genres=Comedy, price<20.")
    max_per: Any = _option("caps", "The most items of a list that share a value: brand=2.")
    boost: Any = _option(
        "boosts", "Raise the items that meet a condition, in standard deviations: brand=Acme:0.5."
    )
    seen: bool | None = _option(
        "choice", "Whether a list may hold the user's own items. By default, as trained."
    )
    popularity: float = _option("weight", "Above 0 for more popular items, below for less.", 0.0)
    exact: bool = _option("switch", "Score every item, even if the model has an index.", False)
    threads: int | None = None
    device: str | Device = "cpu"

    def __post_init__(self) -> None:
        if self.candidates is not None:
            if self.k is not None or self.allow is not None:
                raise ConfigError("All candidates are ranked, so they take neither k nor allow.")
            self.allow = self.candidates = id_list(self.candidates)
            self.k, self.seen = max(len(self.allow), 1), self.seen is None or self.seen
        elif self.allow is not None:
            self.allow = id_list(self.allow)
        self.k = DEFAULT_K if self.k is None else checked_k(self.k)
        if self.deny is not None:
            self.deny = id_list(self.deny)
        if self.users is not None:
            self.users = id_list(self.users)
        if isinstance(self.history, dict) and {"item"} < self.history.keys() <= {*Event._fields}:
            self.history = [self.history]  # one entry, and no mapping from users
        if (
            self.users is None
            and isinstance(self.history, Mapping)
            and isinstance(self.cart, Mapping)
        ):
            self.users = id_list([*{**self.history, **self.cart}])
        if self.history is not None:
            self.users, self.history = _for_each_user(self.users, self.history, "history", _events)
        if self.cart is not None:
            self.users, self.cart = _for_each_user(self.users, self.cart, "cart", id_list)
        if self.max_per is not None:
            self.max_per = _caps(self.max_per)
        if self.boost is not None:
            self.boost = _boosts(self.boost)
        weight = self.popularity
        if not isinstance(weight, (int, float, Real)) or not abs(weight) <= MAX_POPULARITY:
            raise ConfigError(
                f"popularity is {weight!r:.60}, but must be a number from -{MAX_POPULARITY} to "
                f"{MAX_POPULARITY}. Try -0.5 for less popular items."
            )
        self.popularity = float(weight)


OPTIONS: dict[str, Option] = {f.name: f.metadata["option"] for f in fields(Request) if f.metadata}
ITEM_OPTIONS = "allow", "deny", "filters", "max_per", "boost"
"""Those that also apply to similar items."""


class Keywords(TypedDict, total=False):
    """The fields of `Request` that Python takes by keyword alone, for type checkers."""

    history: Any
    cart: Any
    filters: Any
    max_per: Any
    boost: Any
    seen: bool | None
    popularity: float
    exact: bool
    threads: int | None
    device: str | Device


def with_keywords(method: _Method) -> _Method:
    """Show `Keywords` in place of a method's `**options`, with defaults and descriptions."""
    signature = inspect.signature(method)
    own = [each for each in fields(Request) if each.name in Keywords.__annotations__]
    kind = inspect.Parameter.KEYWORD_ONLY
    added = [inspect.Parameter(f.name, kind, default=f.default, annotation=f.type) for f in own]
    parameters = [*list(signature.parameters.values())[:-1], *added]
    method.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    lines = [
        f"- `{name}`: {option.help}"
        for name, option in OPTIONS.items()
        if any(each.name == name for each in parameters)
    ]
    lines += [
        "- `history`: One user's items, oldest first, or a mapping from users to theirs. An entry",
        "  may also be a dict with `item` and any of `event` and `time`.",
        "- `cart`: Items to find company for, which are never offered; or such a mapping.",
        "- `threads`, `device`: Where to rank. By default a batch takes every core of the CPU.",
    ]
    method.__doc__ = "\n".join([inspect.cleandoc(method.__doc__ or ""), "", *lines])
    return method


def checked_k(k: Any) -> int:
    """The length of a list as a plain integer."""
    if type(k) is int and 1 <= k <= MAX_K:
        return k
    if isinstance(k, bool) or not isinstance(k, (int, Integral)) or not 1 <= int(k) <= MAX_K:
        raise ConfigError(f"k is {k!r}, but must be a whole number from 1 to {MAX_K:,}. Try 10.")
    return int(k)


def as_list(values: Any) -> list[Any]:
    """One value, or any collection of them, as a list. A string is one value, not its letters."""
    if isinstance(values, list):
        return values
    if hasattr(values, "tolist"):  # NumPy and pandas: far faster than iterating
        values = values.tolist()
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        return [values]
    return list(values)


def id_list(ids: Any) -> list[Any]:
    """One id or several as a list of text and numbers. A UUID is its text, as when it is read."""
    if type(ids) in (str, int):
        return [ids]
    values = as_list(ids)
    if getattr(ids, "ndim", 1) > 1 or hasattr(ids, "columns"):  # would give its column names
        raise DataError("Ids were given as a table. Give one column of it.")
    for kind in set(map(type, values)):
        if "uuid" in sys.modules and issubclass(kind, sys.modules["uuid"].UUID):
            values = [str(value) if type(value) is kind else value for value in values]
        elif not issubclass(kind, (str, int, Real)) or kind is bool:
            example = next(value for value in values if type(value) is kind)
            raise DataError(f"{example!r:.60} is not an id. Ids are text or whole numbers.")
    return values


def _caps(given: Any) -> dict[str, int] | None:
    caps: dict[str, int] = {}
    for entry, name, most in _numbered(given, "=", int):
        if not isinstance(most, Integral) or not 1 <= int(most) <= MAX_K:
            raise ConfigError(
                f"{entry!r:.60} is not a cap. Give an attribute and a whole number from 1 up, "
                'as in brand=2 or {"brand": 2}.'
            )
        caps[name] = min(int(most), caps.get(name, MAX_K))
    return caps or None


def _boosts(given: Any) -> dict[str, float] | None:
    boosts: dict[str, float] = {}
    for entry, rule, amount in _numbered(given, ":", float):
        is_number = isinstance(amount, Real)
        if not (is_number and abs(amount) <= MAX_BOOST):
            raise ConfigError(
                f"{entry!r:.60} is not a boost. Give a condition and a number from -{MAX_BOOST} "
                f'to {MAX_BOOST}, as in brand=Acme:0.5 or {{"brand=Acme": 0.5}}.'
            )
        boosts[rule] = boosts.get(rule, 0) + float(amount)
    return boosts or None


def _numbered(given: Any, separator: str, kind: type) -> Iterator[tuple[Any, str, Any]]:
    """Each entry of a mapping or of some texts, its key, and its number or else None."""
    if isinstance(given, dict | Mapping):
        for key, number in given.items():
            is_fit = isinstance(key, str) and not isinstance(number, bool)
            yield {key: number}, key, number if is_fit else None
        return
    for text in as_list(given):
        key, _, digits = str(text).rpartition(separator)
        try:
            number = kind(digits) if key else None
        except ValueError:
            number = None
        yield text, key, number


class Event(NamedTuple):
    """An entry of a history that says more than its item."""

    item: Any
    event: str | None = None
    time: Any = None


def _events(entries: Any) -> list[Any]:
    """Ids, if every entry is one, and otherwise Events."""
    if not (isinstance(entries, list | tuple) and any(isinstance(e, dict) for e in entries)):
        return id_list(entries)
    given = [entry if isinstance(entry, dict) else {"item": entry} for entry in entries]
    for entry in given:
        if (
            "item" not in entry
            or entry.keys() - set(Event._fields)
            or not isinstance(entry.get("event"), str | int | None)
        ):
            raise DataError(
                f"{entry!r:.60} is not an entry of a history. "
                "Give an id, or an object with item and any of event and time."
            )
    return [Event(**{**entry, "item": id_list([entry["item"]])[0]}) for entry in given]


def _for_each_user(
    users: list[Any] | None, given: Any, what: str, checked: Callable[[Any], list[Any]]
) -> tuple[list[Any], list[list[Any]]]:
    if isinstance(given, Mapping):
        given = dict(zip(id_list(list(given)), given.values(), strict=True))
        users = list(given) if users is None else users
        if strangers := given.keys() - set(users):
            raise DataError(
                f"There is a {what} for {strangers.pop()!r:.60}, who is not among the users. "
                "Spell the ids alike, or leave the users out."
            )
        return users, [checked(given.get(user, [])) for user in users]
    if len(users := [ANONYMOUS] if users is None else users) != 1:
        raise DataError(
            f"One {what} was given for {len(users):,} users. Map each user to their own items."
        )
    return users, [checked(given)]
