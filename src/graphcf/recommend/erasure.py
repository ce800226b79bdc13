"""Users who must stay out of a model, known to it by salted digests alone."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from hashlib import blake2b
from typing import Any

import numpy as np

from graphcf.data.ids import plain_spelling
from graphcf.data.interactions import Interactions

_BYTES = 16  # of a salt, and of a digest


@dataclass(frozen=True, repr=False)
class Forgotten:
    """The users whom `update` has erased. `len` counts them, and `in` tests an id."""

    digests: Mapping[bytes, frozenset[bytes]] = field(default_factory=dict)
    """By salt. There are several only once two models' lists have been joined."""

    def __len__(self) -> int:
        return sum(map(len, self.digests.values()))

    def __repr__(self) -> str:
        return f"Forgotten({len(self):,} users)"

    def __contains__(self, user: Any) -> bool:
        text = plain_spelling(user)
        return any(_digest(text, salt) in known for salt, known in self.digests.items())

    def __or__(self, other: Forgotten) -> Forgotten:
        both = dict(self.digests)
        for salt, known in other.digests.items():
            both[salt] = both.get(salt, frozenset()) | known
        return Forgotten(both)

    def plus(self, users: Iterable[Any]) -> Forgotten:
        salt = next(iter(self.digests), None) or os.urandom(_BYTES)
        new = frozenset(_digest(plain_spelling(user), salt) for user in users if user not in self)
        return self | Forgotten({salt: new}) if new else self

    def removed_from(self, data: Interactions) -> Interactions:
        """The log without these users' events or any mention of them; `data` if it has none."""
        if not self.digests:
            return data
        crawlers = tuple(name for name in data.crawlers if name not in self)
        if (rules := self._scrubbed(data.rules)) != data.rules or crawlers != data.crawlers:
            data = replace(data, rules=rules, crawlers=crawlers)
        users = data.all_users.decode(np.arange(len(data.all_users)))
        is_gone = np.fromiter(map(self.__contains__, users), bool, len(users))
        if not data.processes.anywhere(is_gone.any()):
            return data
        events = data.events()
        return data.with_events(events.select(~is_gone[events.users]), keep_described=True)

    def _scrubbed(self, rules: dict[str, Any]) -> dict[str, Any]:
        """A stored `--where` may well name a user, to leave them out."""
        if "where" not in rules:
            return rules
        from graphcf.io.columns.conditions import without_values
        from graphcf.io.rules import Rules

        stored = Rules.of(rules)
        columns = [*stored.found.columns.get("user", ()), *stored.among("user_col").values()]
        return rules | {"where": without_values(rules["where"], columns, self.__contains__)}

    def to_arrays(self) -> dict[str, np.ndarray]:
        return {
            salt.hex(): np.frombuffer(b"".join(sorted(known)), np.uint8)
            for salt, known in self.digests.items()
        }

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Forgotten:
        """Raises ValueError for arrays that `to_arrays` cannot have written."""
        digests = {
            bytes.fromhex(salt): frozenset(np.frombuffer(array.tobytes(), f"V{_BYTES}").tolist())
            for salt, array in arrays.items()
        }
        if any(len(salt) != _BYTES for salt in digests):
            raise ValueError("its record of forgotten users has a bad salt")
        return cls(digests)


def _digest(text: str, salt: bytes) -> bytes:
    return blake2b(text.encode(errors="surrogatepass"), digest_size=_BYTES, salt=salt).digest()
