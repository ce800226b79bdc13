"""Which column has which role. Names suggest, and the contents decide."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from typing import TYPE_CHECKING

from graphcf.core.errors import DataError
from graphcf.io.columns import times
from graphcf.io.columns.profiles import (
    Profile,
    first_rows,
    listed,
    narrowed,
    spread_rows,
    unused_notes,
)
from graphcf.io.columns.roles import (
    CLOCK,
    CLOCK_NAMES,
    IDS,
    NUMBER,
    Columns,
    given_columns,
    looks_like_ratings,
    plain,
    spellings,
)
from graphcf.io.options import NO_COLUMN, ReadOptions
from graphcf.io.tables import Table, shorten

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection


def choose_columns(
    connection: DuckDBPyConnection,
    tables: list[Table],
    options: ReadOptions,
    remembered: dict[str, list[str]],
    thorough: bool,
) -> list[tuple[Table, Columns]]:
    """The roles in each table that has rows. Tables with the same header get the same ones.

    The first rows decide. If they contradict a column's name, or if `thorough`, rows from all over
    the tables do: a sorted log may start with thousands of rows of one user, or of none.
    """
    groups: dict[object, list[Table]] = defaultdict(list)
    for table in tables:
        groups[tuple(table.header or [table.sql])].append(table)
    chosen: dict[int, Columns] = {}
    for group in groups.values():
        choice = _Choice(connection, group[0], first_rows(group), options, remembered)
        if thorough or choice.is_doubtful:
            profiles = spread_rows(connection, group)
            choice = _Choice(connection, group[0], profiles, options, remembered)
        if any(profile.sample for profile in choice.profiles):
            chosen |= dict.fromkeys(map(id, group), choice.columns())
    return [(table, chosen[id(table)]) for table in tables if id(table) in chosen]


class _Choice:
    """One attempt at the roles. `is_doubtful` says that a wider sample might change it."""

    def __init__(
        self,
        connection: DuckDBPyConnection,
        table: Table,
        profiles: list[Profile],
        options: ReadOptions,
        remembered: dict[str, list[str]],
    ) -> None:
        self.connection, self.table, self.profiles = connection, table, profiles
        self.options = options
        self.roles: dict[str, Profile | None] = {}
        self.feedback: list[Profile] = []
        self.accounted_for: list[Profile] = []
        self.unused_before: list[Profile] = []
        self.notes: list[str] = []
        self.problems: dict[str, str] = {}
        self.is_doubtful = not any(profile.sample for profile in profiles)
        if self.is_doubtful:
            return
        for role, given in options.named_columns().items():
            self.roles[role] = None if given == NO_COLUMN and role not in IDS else self._given(role)
        self._as_remembered(remembered)
        if table.header is None:
            self._by_position()
        else:
            self._by_name()

    def columns(self) -> Columns:
        table, roles, options = self.table, self.roles, self.options
        if self.problems:
            flags = " and ".join(f"--{role}-col" for role in self.problems)
            raise DataError(
                f"In {table.label}, {', and '.join(self.problems.values())}. "
                f"Choose with {flags}. {table.describe_columns()}"
            )
        if (user := roles["user"]) and user is roles["item"]:
            raise DataError(f"The user and the item are both {user.name!r}. Name two columns.")
        unused = [profile for profile in self._spare() if profile not in self.accounted_for]
        has_feedback = bool(self.feedback or roles.get("rating"))
        self.notes += unused_notes(unused, options.named_columns(), has_feedback)
        count = roles.pop("count", None)
        roles.setdefault("weight", roles.get("rating") or roles.get("quantity") or count)
        if options.min_rating is not None and not (
            roles.get("rating") or options.weights_requested
        ):
            roles["rating"] = next(iter(self.feedback), None)
        if options.weight_col == NO_COLUMN:
            self.feedback = []
            roles["rating"] = None if options.min_rating is None else roles["rating"]
        return Columns(
            **{role: profile.column for role, profile in roles.items() if profile},
            feedback=tuple(profile.column for profile in self.feedback),
            unused=tuple(profile.column for profile in self._spare()),
            notes=tuple(self.notes),
        )

    def _free(self) -> list[Profile]:
        """The columns without a role. The weights may be the ratings or quantities as well."""
        taken = {profile for role, profile in self.roles.items() if role != "weight"}
        taken.update(self.feedback)
        return [p for p in self.profiles if p not in taken and not self.table.holds_lists(p.column)]

    def _spare(self) -> list[Profile]:
        return [p for p in self._free() if p.values and p is not self.roles.get("weight")]

    def _given(self, role: str) -> Profile:
        table, given = self.table, self.options.named_columns()[role]
        found = given_columns(given, table.names())
        if len(found) != 1:
            raise DataError(
                f"{table.label} has {'more than one' if found else 'no'} column {shorten(given)}. "
                f"Give --{role}-col a name, or a position from 1. {table.describe_columns()}"
            )
        return self.profiles[found[0]]

    def _as_remembered(self, remembered: dict[str, list[str]]) -> None:
        """Take the model's columns unchecked: an hour's rows may all have one item or answer."""
        names = {role: set(map(plain, each)) for role, each in remembered.items()}
        found = {role: [p for p in self.profiles if plain(p.name) in names[role]] for role in names}
        filled = {plain(profile.name) for profile in self.profiles if profile.values}
        if self.table.header is None and filled != set().union(*names.values()):
            # Other columns than before, so a position may mean something else.
            found = {role: found[role] for role in found if role in IDS}
        for role in (*IDS, "time", "clock", "quantity", "rating", "event", "basket", "weight"):
            if free := [p for p in found.get(role, ()) if role == "weight" or p in self._free()]:
                self.roles.setdefault(role, free[0])
        self.feedback, self.unused_before = found.get("feedback", []), found.get("unused", [])

    def _choose_types_by_values(self) -> None:
        among = [profile for profile in self._spare() if profile not in self.unused_before]
        if "event" not in self.roles and (found := [p for p in among if p.holds_event_types]):
            self.roles["event"] = min(found, key=lambda p: p.name_tier("event") or (9,))

    def _by_name(self) -> None:
        for role in IDS:
            if role not in self.roles:
                named = self._named(role, lambda p: not p.holds_dates) or self._named(role)
                self._take(role, self._best(role, named))
        self._choose_time()
        self.feedback += [p for p in self._free() if p.is_yes_or_no and p not in self.unused_before]
        self._take_first("quantity")
        for role in ("rating", "count"):
            self._take_first(role, lambda p: not p.holds_words)
        self._choose_types_by_values()
        missing = [role for role in IDS if not self.roles[role] and role not in self.problems]
        for role in missing:
            self._take_the_one_left(role, alone=len(missing) == 1)
        self._take_first("event", self._could_be_types)
        self._take_first("basket", self._could_be_baskets)
        self._take_first("name")
        for role in IDS:
            self._offer_a_better(role)

    def _named(self, role: str, test: Callable[[Profile], bool] = bool) -> list[list[Profile]]:
        """The free columns that are named like `role` and pass `test`, the surest names first."""
        found: dict[tuple[int, ...], list[Profile]] = defaultdict(list)
        for profile in self._free():
            if (place := profile.name_tier(role)) and test(profile):
                found[place].append(profile)
        return [found[place] for place in sorted(found)]

    def _best(self, role: str, tiers: list[list[Profile]]) -> list[Profile]:
        """The first tier's usable columns: not empty, nor constant or sparse beside a better."""
        named = [profile for tier in tiers for profile in tier]
        usable = narrowed([p for p in named if p.values], lambda p: not p.is_constant)
        fullest = max((profile.informative for profile in usable), default=0)
        usable = [profile for profile in usable if 2 * profile.informative >= fullest]
        best = next(filter(None, ([p for p in tier if p in usable] for tier in tiers)), [])
        for profile in tiers[0] if tiers else []:
            if profile not in best:
                self.is_doubtful = True
                self.accounted_for.append(profile)
                self.notes.append(
                    f"The column {profile.name!r} {profile.weakness}, so it is not the {role}."
                    + f" --{role}-col chooses it all the same." * bool(profile.values)
                )
        return best

    def _take(self, role: str, found: list[Profile]) -> None:
        self.roles[role] = found[0] if found else None
        if len(found) > 1:
            self.problems[role] = f"the {role} could be {listed(found, ' or ')}"

    def _take_first(self, role: str, test: Callable[[Profile], bool] = bool) -> None:
        """Of the columns that pass `test`, take the one with the surest name that is not blank."""
        named = [profile for tier in self._named(role, test) for profile in tier]
        if named and role not in self.roles:
            self.roles[role] = narrowed(named, lambda p: p.informative)[0]
            self.is_doubtful |= self.roles[role] is not named[0]

    def _take_the_one_left(self, role: str, alone: bool) -> None:
        """A user or item under an unusual name, if the other is known and one column fits."""
        empty = [p for p in self._free() if p.name_tier(role) and not p.values]
        found = self._could_be(role) if alone else []
        if empty and role == "user":  # anonymous rows: an order or a shop is not their user
            found = [profile for profile in found if profile.has_word_of(role)]
        if len(found) == 1:
            self.notes.append(
                f"{found[0].name!r} is taken as the {role}, since no other column fits. "
                f"Choose another with --{role}-col."
            )
        elif empty and not found:
            found = empty[:1]  # every row is skipped, and the error for that names the column
        elif not found:
            self.problems[role] = f"no column is named like the {role}"
        self._take(role, found)

    def _could_be(self, role: str) -> list[Profile]:
        """The likeliest of the columns with unusual names that could hold ids for `role`."""
        found = [profile for profile in self._spare() if profile.could_be_ids(role)]
        found = narrowed(found, lambda p: p.has_word_of(role))
        found = narrowed(found, lambda p: p.is_key or p.name_tier("basket"))
        return narrowed(found, lambda p: p.has_repeats)

    def _offer_a_better(self, role: str) -> None:
        chosen = self.roles[role]
        if chosen and chosen.values and (chosen.is_constant or chosen.informative < 0.5):
            better = self._could_be(role)
            if better and role not in self.options.named_columns():
                self.is_doubtful = True
                self.notes.append(
                    f"The {role} column {chosen.name!r} {chosen.weakness}. "
                    f"If {listed(better, ' or ')} is the {role}, say so with --{role}-col."
                )

    def _choose_time(self) -> None:
        dated = [profile for profile in self._spare() if profile.could_be_event_times]
        if "time" not in self.roles:
            named = self._named("time", lambda p: not p.mostly(CLOCK))
            found = self._best("time", named)
            if not found or found[0].filled < 0.5:
                found = self._best("time", [found, [p for p in dated if p not in found]])
            found = found or self._best("time", [dated])
            # A column of times may start below the sample.
            self.is_doubtful |= not found and any(p.words and not p.values for p in self._free())
            self._take("time", found and self._finest(found, dated))
        time = self.roles["time"]
        if time and time.holds_dates and not any(":" in value for value in time.values):
            clocks = [p for p in self._spare() if CLOCK_NAMES.intersection(spellings(p.name))]
            self.roles.setdefault("clock", next((p for p in clocks if p.mostly(CLOCK)), None))

    def _finest(self, found: list[Profile], others: list[Profile]) -> list[Profile]:
        """One column, if all of `found` tell the same moments: the finest that agrees with them."""
        rivals = [profile for profile in dict.fromkeys(found + others) if profile is not found[0]]
        if not rivals:
            return found
        read = {p: times.sampled(self.connection, p.cells) for p in (found[0], *rivals)}
        agreeing = [p for p in rivals if times.agree(read[found[0]], read[p], zones=p in found)]
        self.accounted_for += [found[0], *agreeing]
        if not set(found[1:]) <= set(agreeing):
            return found
        full = [profile for profile in agreeing if profile.filled >= found[0].filled]
        # Of equally fine ones, take one that cannot be read in two ways.
        return [min([found[0], *full], key=lambda p: (times.step(read[p][0]), len(read[p])))]

    def _could_be_types(self, profile: Profile) -> bool:
        item = self.roles["item"]
        names_the_item = item is not None and item.words[:-1] == profile.words[:1]
        if profile.words == ["event", "type"]:
            return bool(profile.values)
        is_other = profile.holds_times or profile.holds_answers or names_the_item
        return profile.has_few_values and not is_other and profile not in self.unused_before

    def _could_be_baskets(self, profile: Profile) -> bool:
        return profile.words == ["basket"] or (profile.filled > 0.5 and profile.has_repeats)

    def _by_position(self) -> None:
        """Times, types and answers are told by their values. The rest is user, item and number."""
        missing = [role for role in IDS if role not in self.roles]
        width = sum(bool(profile.values) for profile in self.profiles)
        ids = [profile for profile in self._spare() if not profile.holds_dates]
        for profile in ids[: len(missing)]:
            rest = [other for other in ids if other is not profile]
            if len(rest) >= len(missing) and self._is_no_id(profile, rest[len(missing) - 1]):
                ids = rest
        if missing and (width > 4 or len(ids) < len(missing)):
            raise DataError(
                f"{self.table.label} has no header, and its columns are not user, item, rating and "
                "time. Give their positions with --user-col and --item-col, or use --format "
                "adjacency if each line is a user followed by their items. "
                f"{self.table.describe_columns()}"
            )
        for role, profile in zip(missing, ids, strict=False):
            self.roles[role] = profile
            if profile.holds_times and not any(p.holds_times for p in self._spare()):
                self.notes.append(
                    f"The {role}s in {profile.name} look like times. If they are, give the "
                    "positions with --user-col, --item-col and --time-col."
                )
        if "time" not in self.roles:
            found = [profile for profile in self._spare() if profile.holds_times]
            self._take("time", found and self._finest(found, []))
        self._choose_types_by_values()
        numbers = [
            profile
            for profile in self._spare()
            if not profile.holds_times and (profile.mostly(NUMBER) or profile.holds_answers)
        ]
        if "weight" in self.options.named_columns():
            weight = self.roles["weight"]
        else:  # a remembered weight has its role already
            is_clear = len(numbers) == 1 and width <= 4 and "weight" not in self.roles
            weight = numbers[0] if is_clear else None
        if weight and not self.roles.get("rating"):
            is_rating = weight.holds_answers or looks_like_ratings(weight.values)
            self.roles["rating" if is_rating else "count"] = weight

    def _is_no_id(self, profile: Profile, successor: Profile) -> bool:
        """Whether a leading column holds event types or epoch times, and `successor` the ids."""
        if profile.holds_event_types:
            return not successor.holds_times
        dated = [other for other in self._spare() if other.holds_times]
        return dated == [profile] and not self.roles.get("time") and profile.precedes_ids(successor)
