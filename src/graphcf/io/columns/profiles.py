"""What a sample of each column holds."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Container
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING

from graphcf.io.columns import meanings, roles
from graphcf.io.columns.ids import is_empty
from graphcf.io.tables import SAMPLE_ROWS, Table, reading_errors, rows_as_text, shorten

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_TESTED = 200  # this many values are enough to tell how a column is written
_FEW_ROWS = 5  # fewer rows may all have one value by chance
_NOT_EVENT_TIMES = re.compile(
    "birth|dob|release|publi|sign|regist|join|expir|launch|phone|mobile|isbn|price|amount|size"
)
_NOT_IDS = re.compile(
    r"price|amount|total|cost|revenue|discount|value|age|year|month|(week)?day|hour|time|date"
    r"|duration|rank|position|gender|sex|country|city|state|region|zip|currency|language|category"
    r"|genre|brand|colou?r|size|type|status|device|channel|source|text|comment|notes?|unnamed"
)
_PLACEHOLDER = re.compile(r"(?i)(0|-1)(\.0)?|guest|anonymous|unknown|undefined|\(not set\)")
_FEEDBACK = re.compile(
    r"(dis|un)?like[sd]?|ratings?|rated?|stars?|scores?|(up|down)?vote[sd]?|thumbs?|feedback|grade"
    r"|sentiment|preference|satisfaction|relevance|recommend\w*|click\w*|views|purchases|value"
    r"|swipe[sd]?"
)


@dataclass(frozen=True, eq=False)
class Profile:
    column: int
    name: str
    sample: list[list[str]]

    @cached_property
    def cells(self) -> list[str]:
        """One for each row, and "" where it is empty or repeats the header."""
        cells = (row[self.column] if self.column < len(row) else "" for row in self.sample)
        return ["" if is_empty(cell) or cell == self.name else cell for cell in cells]

    @cached_property
    def values(self) -> list[str]:
        return list(filter(None, self.cells))

    @cached_property
    def distinct(self) -> set[str]:
        return set(self.values)

    @cached_property
    def words(self) -> list[str]:
        return roles.words(self.name)

    @property
    def filled(self) -> float:
        return len(self.values) / max(len(self.cells), 1)

    @cached_property
    def informative(self) -> float:
        """`filled`, less the share of a placeholder such as 0 or "guest" if most rows have it."""
        value, count = max(Counter(self.values).items(), key=lambda each: each[1], default=("", 0))
        is_usual = count >= 2 * _FEW_ROWS and 2 * count > len(self.values)
        stands_in = is_usual and _PLACEHOLDER.fullmatch(value) is not None
        return (len(self.values) - count * stands_in) / max(len(self.cells), 1)

    @property
    def is_constant(self) -> bool:
        return len(self.distinct) == 1 and len(self.values) >= _FEW_ROWS

    @property
    def has_repeats(self) -> bool:
        return len(self.distinct) < len(self.values)

    @property
    def has_few_values(self) -> bool:
        return 0 < len(self.distinct) <= max(30, len(self.values) // 4)

    @property
    def is_key(self) -> bool:
        """Whether it is named like a column of ids."""
        last = "".join(self.words[-1:])
        return last in roles.KEY_WORDS or (last.endswith("id") and last not in ("paid", "valid"))

    def name_tier(self, role: str) -> tuple[int, int, int] | None:
        """A sort key that puts the surest names for `role` first, or None for other names."""
        tiers, depth = roles.VOCABULARY[role], self.name.count(".")
        return min(
            (
                (tier, min(spelling, 1), depth * (spelling > 0))
                for spelling, name in enumerate(roles.spellings(self.name))
                for tier, names in enumerate(tiers)
                if name in names
            ),
            default=None,
        )

    def has_word_of(self, role: str) -> bool:
        return not roles.ROLE_WORDS[role].isdisjoint(self.words)

    @property
    def weakness(self) -> str:
        if self.is_constant:
            return "has one value throughout"
        if self.informative < self.filled:
            return "mostly holds a placeholder"
        return "is mostly empty" if self.values else "is empty"

    def mostly(self, pattern: re.Pattern[str] | str) -> bool:
        return roles.mostly(re.compile(pattern).fullmatch, self.values[:_TESTED])

    @cached_property
    def holds_dates(self) -> bool:
        return roles.mostly(roles.DATE.match, self.values[:_TESTED])

    @cached_property
    def holds_times(self) -> bool:
        """Dates, or numbers that could be times. Long ids have some that could, but not all."""
        tested = self.values[:_TESTED]
        return self.holds_dates or sum(map(roles.looks_like_time, tested)) > 0.9 * len(tested)

    @property
    def holds_words(self) -> bool:
        """Whether it holds text, as a film's rating of "PG-13" or a weight of "2 kg" is."""
        numeric = re.compile(r"(?i)[^a-z]*(\de[-+]?\d+)?|#?n/?a|nan|null")
        return bool(self.values) and not self.holds_answers and not self.mostly(numeric)

    @cached_property
    def holds_answers(self) -> bool:
        """Yes and no, in any spelling. A stray "maybe" does not matter, but a number does."""
        odd = [value for value in self.values if not meanings.is_answer(value)]
        return len(odd) < 0.1 * len(self.values) and not any(map(roles.NUMBER.fullmatch, odd))

    @cached_property
    def holds_event_types(self) -> bool:
        if not self.has_few_values or self.mostly(roles.NUMBER):
            return False
        return roles.mostly(
            set(filter(meanings.is_event_type, self.distinct)).__contains__, self.values
        )

    @property
    def could_be_event_times(self) -> bool:
        """Whether it holds times, and its name does not say that they are of something else."""
        is_other = _NOT_EVENT_TIMES.search(roles.plain(self.name))
        return not is_other and (self.holds_dates or (self.holds_times and not self.is_key))

    @property
    def is_yes_or_no(self) -> bool:
        """Whether it says if the user took or liked the item. In a count of clicks, 0 is a no."""
        is_count = roles.plain(self.name) in ("click", "clicks", "views", "purchases")
        is_signed = {"1", "-1"} <= {value.lstrip("+").removesuffix(".0") for value in self.distinct}
        is_asked = meanings.question(self.name) is not None or (
            is_signed
            and bool(self.is_named_like_feedback or self.name_tier("event"))
            and not self.name_tier("rating")
        )
        return is_asked and (self.holds_answers or (is_count and self.mostly(r"\d+(\.0)?")))

    @property
    def is_named_like_feedback(self) -> bool:
        return any(map(_FEEDBACK.fullmatch, self.words)) or bool(meanings.question(self.name))

    def could_be_ids(self, role: str) -> bool:
        """Whether it could hold the ids of `role`, although its name is not a usual one."""
        other, foreign = ("item", "name") if role == "user" else ("user", "basket")
        if self.name_tier(foreign) or (self.has_word_of(other) and not self.has_word_of(role)):
            return False
        if any(map(_NOT_IDS.fullmatch, self.words)):
            return False
        if self.is_named_like_feedback and roles.looks_like_ratings(self.values):
            return False
        if self.filled <= 0.5 or self.is_constant or self.holds_dates or self.mostly(roles.CLOCK):
            return False
        if self.mostly(r"-?\d*[.,]\d*[1-9]\d*|.{200,}") or (self.holds_answers and not self.is_key):
            return False
        # A column that never repeats numbers the rows, unless its name says what it is the id of.
        is_named = self.has_word_of(role) or (
            self.is_key and self.words != ["id"] and role == "item"
        )
        return self.has_repeats or len(self.values) < 20 or is_named

    def precedes_ids(self, successor: Profile) -> bool:
        """Whether its numbers are times, and not ids of ten digits with a rating or count next."""
        if successor.mostly(r"-?\d{1,2}([.,]\d+)?") and len(successor.distinct) <= 20:
            numbers = [int(value[:18]) for value in self.values if value.isdecimal()]
            gaps = [later - earlier for earlier, later in pairwise(numbers)]
            return len(gaps) >= 4 and min(gaps) > 0 and max(gaps) > 1
        return 2 * len(self.distinct) > len(self.values) or self.mostly(r"\d+00|\d{8}")


def narrowed(profiles: list[Profile], test: Callable[[Profile], object]) -> list[Profile]:
    """Those that pass `test`, or all if none does."""
    return list(filter(test, profiles)) or profiles


def listed(profiles: list[Profile], separator: str = ", ") -> str:
    return separator.join(shorten(p.name) for p in profiles[:8]) + ", …" * (len(profiles) > 8)


def unused_notes(spare: list[Profile], given: Container[str], has_feedback: bool) -> list[str]:
    """Name the `spare` columns that look like times or feedback, unless a flag chose others."""
    dated = [p for p in spare if p.holds_dates or p.could_be_event_times]
    alone = len(spare) == 1 and not has_feedback
    numbers = [
        p
        for p in spare
        if (p.holds_answers or p.mostly(roles.NUMBER))
        and not (p.is_key or p.is_constant or p in dated)
        and (
            p.is_named_like_feedback
            or (alone and (p.holds_answers or roles.looks_like_ratings(p.values)))
        )
    ]
    types = [
        p
        for p in spare
        if p.has_few_values
        and p.holds_words
        and (p.is_named_like_feedback or any(map(meanings.is_plainly_no_liking, p.distinct)))
    ]
    unused = {
        "time": (dated, "the time", ""),
        "weight": (numbers, "feedback", ", which skips its noes and lets --min-rating apply"),
        "event": (types, "event types", ", and name those against an item with --avoid"),
    }
    return [
        f"Not used as {what}: {listed(profiles)}. Choose with --{role}-col{more}."
        for role, (profiles, what, more) in unused.items()
        if profiles and role not in given
    ]


def first_rows(tables: list[Table]) -> list[Profile]:
    """The profile of each column of tables that have the same header."""
    return _profiles(tables[0], [table.sample for table in tables])


def spread_rows(connection: DuckDBPyConnection, tables: list[Table]) -> list[Profile]:
    """The same from rows all over the tables, which takes a pass. Every run picks the same rows."""
    samples = []
    for table in tables:
        row = ", ".join(f"c{column}" for column in range(len(table.types)))
        rows = f"{table.sql} ORDER BY hash({row}) LIMIT {SAMPLE_ROWS}"
        with reading_errors(table.label):
            samples.append(rows_as_text(connection, rows))
    return _profiles(tables[0], samples)


def _profiles(table: Table, samples: list[list[list[str]]]) -> list[Profile]:
    each = max(SAMPLE_ROWS // len(samples), 20)
    sample = [row for rows in samples for row in rows[:each] if any(row)]
    return [Profile(column, name, sample) for column, name in enumerate(table.names())]
