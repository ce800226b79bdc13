"""Times, however they were spelled, as microseconds since 1970 in UTC."""

from __future__ import annotations

import re
from contextlib import suppress
from datetime import UTC, datetime
from typing import TYPE_CHECKING

import numpy as np

from graphcf.core.errors import DataError
from graphcf.core.processes import ALONE, Processes
from graphcf.data.splits import epoch_unit
from graphcf.io.columns.ids import is_empty
from graphcf.io.columns.roles import NUMBER, mostly
from graphcf.io.tables import literal, shorten

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

ORDERS = {"day-first": "%d %m %y", "month-first": "%m %d %y", "year-first": "%y %m %d"}
_LATEST = 253402300800e6  # the year 10000
_HOUR, _DAY = 3600e6, 86400e6
# Ways to count days: the range of the numbers, and the one of 1970-01-01.
_DAY_NUMBERS = {
    "spreadsheet day numbers": (2e4, 8e4, 25569),
    "Julian days": (2.4e6, 2.5e6, 2440587.5),
}
_DIGITS = ("YYYYMMDD", "YYYYMMDDhh", "YYYYMMDDhhmm", "YYYYMMDDhhmmss")
_CLOCK = (
    r"^(.*?)(?:[ ,:_]+|t)([01]?\d|2[0-3]):([0-5]\d)(?::([0-5]\d(?:[.,]\d+)?))?"
    r"\s*(?:([ap])\.?m\b\.?)?(.*)$"
)
_ZONES = {"z": 0, "utc": 0, "gmt": 0, "bst": 1, "cet": 1, "cest": 2, "eet": 2, "eest": 3, "jst": 9}
_ZONES |= {"est": -5, "edt": -4, "cst": -6, "cdt": -5, "mst": -7, "mdt": -6, "pst": -8, "pdt": -7}
_ZONES |= {"wet": 0, "west": 1, "msk": 3, "hkt": 8, "sgt": 8, "kst": 9, "awst": 8, "aest": 10}
_ZONES |= {"aedt": 11, "nzst": 12, "nzdt": 13, "sast": 2, "brt": -3}
_ZONES |= {"akst": -9, "akdt": -8, "hst": -10}
_NO_DATES = ("0000-00-00", "infinity", "-infinity")  # as MySQL and PostgreSQL write them
_HOUR_ONLY = r"^(\d+[-/.]\d+[-/.]\d+)[ tT_]([01]?\d|2[0-3])$"
_OFFSET = re.compile(r"(?:utc|gmt)?([-+])(\d\d?):?(\d\d)?(?![^ ])")
_DECORATION = re.compile(r"\b(mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(st|nd|rd|th)\b|\bat\b")


def text_time_sql(cell: str, pattern: str | None) -> tuple[str, str]:
    """SQL for the microseconds that DuckDB can tell, and for the text that is left to add.

    ISO 8601 is read whole. Of other spellings DuckDB reads only the clock: the days are few, and
    are parsed once each when all have been seen, because 01/02 is only clear beside 13/02.
    """
    if pattern is not None and pattern not in ORDERS:
        parsed = f"epoch_us({strptime_sql(f'trim({cell})', pattern)})::DOUBLE"
        return parsed, f"CASE WHEN {parsed} IS NULL THEN {cell} END"
    # Zone names are left out, because DuckDB takes BST for Bangladesh.
    is_iso = f"{cell} LIKE '____-__-__%' AND (right({cell}, 1) <= '9' OR suffix({cell}, 'Z'))"
    iso = f"CASE WHEN {is_iso} THEN epoch_us(TRY_CAST({cell} AS TIMESTAMPTZ))::DOUBLE END"
    lowered = f"lower(replace(replace({cell}, chr(160), ' '), chr(8239), ' '))"
    fields = "['day', 'hour', 'minute', 'second', 'half', 'rest']"
    parts = f"[regexp_extract({lowered}, {literal(_CLOCK)}, {fields})]"
    hour = "TRY_CAST(p.hour AS INT)"
    hour = f"CASE p.half WHEN '' THEN {hour} ELSE {hour} % 12 + 12 * (p.half = 'p')::INT END"
    second = "coalesce(TRY_CAST(replace(p.second, ',', '.') AS DOUBLE), 0)"
    clock = f"round(1e6 * (3600 * {hour} + 60 * TRY_CAST(p.minute AS INT) + {second}))"
    clock = f"coalesce(list_transform({parts}, lambda p: {clock})[1], 0)"
    day = f"list_transform({parts}, lambda p: nullif(p.day || '|' || p.rest, '|'))[1]"
    return (
        f"coalesce({iso}, CASE WHEN {cell} <> '' THEN {clock} END)",
        f"CASE WHEN {iso} IS NULL THEN coalesce({day}, {cell}) END",
    )


def strptime_sql(cell: str, pattern: str) -> str:
    if "%Z" not in pattern:
        return f"try_strptime({cell}, {literal(pattern)})"
    # Of the names of zones, only those such as Europe/London are safe with DuckDB.
    by_offset = f"try_strptime({_with_offset(cell)}, {literal(pattern.replace('%Z', '%z'))})"
    by_place = f"try_strptime({cell}, {literal(pattern)})"
    return (
        f"CASE WHEN regexp_matches({cell}, '[A-Za-z]/[A-Z]') THEN {by_place} ELSE {by_offset} END"
    )


def iso_sql(cell: str) -> str:
    """SQL for the moment of an ISO date, also with an hour alone or a zone such as BST."""
    whole = rf"regexp_replace({_with_offset(cell, ' ?')}, {literal(_HOUR_ONLY)}, '\1 \2:00')"
    return f"coalesce(TRY_CAST({whole} AS TIMESTAMPTZ), TRY_CAST({cell} AS TIMESTAMPTZ))"


def _with_offset(cell: str, space: str = "") -> str:
    """SQL for `cell` with the abbreviation of its zone written as an offset."""
    zone = rf"{space}({'|'.join(_ZONES)})\b"
    offsets = ", ".join(f"'{name}': '{hours:+03}:00'" for name, hours in _ZONES.items())
    offset = f"MAP {{{offsets}}}[lower(regexp_extract({cell}, '(?i)(?:[^a-z]|^){zone}', 1))]"
    return f"coalesce(regexp_replace({cell}, '(?i){zone}', {offset}), {cell})"


def parse_days(
    texts: list[str], name: str, pattern: str | None, likely: str | None = None
) -> tuple[np.ndarray, str | None]:
    """The microseconds of each day, less its zone's offset; NaN for an empty cell.

    Also the order of day, month and year, if the dates settle it. If they can be read in the
    `likely` order, they are.
    """
    if pattern is not None and pattern not in ORDERS:
        hint = "; a zone such as IST has several meanings, so spell it out in place of %Z"
        refuse_unless_empty(texts, name, f"does not match {pattern!r}" + hint * ("%Z" in pattern))
        return np.full(len(texts), np.nan), None
    if not pattern and likely in ORDERS:
        with suppress(DataError):
            return parse_days(texts, name, likely)
    orders = [pattern] if pattern else list(ORDERS)
    readings = [[_day(text, order, forced=bool(pattern)) for text in texts] for order in orders]
    possible = [order for order, days in zip(orders, readings, strict=True) if None not in days]
    complete = [np.array(values, dtype=float) for values in readings if None not in values]
    if not complete:
        closest = min(readings, key=lambda values: values.count(None))
        day, _, zone = texts[closest.index(None)].partition("|")
        if re.fullmatch("[a-z]{3,4}", zone.strip()) and zone.strip() not in _ZONES:
            raise DataError(
                f"The zone {zone.strip().upper()} in the column {name!r} is unknown or has several "
                "meanings. Write it into a pattern, such as --time-format "
                f"'%Y-%m-%d %H:%M:%S {zone.strip().upper()}', to take the times as UTC."
            )
        refuse_unless_empty([f"{day} {zone}"], name)
    for other in complete[1:]:
        for at in np.flatnonzero(np.nan_to_num(other) != np.nan_to_num(complete[0]))[:1]:
            raise DataError(
                f"The date {shorten(texts[at].partition('|')[0])} in the column {name!r} can be "
                "read in two ways, and no other date settles it. "
                "Say which with --time-format day-first, month-first or year-first."
            )
    return complete[0], possible[0] if len(possible) == 1 else None


def refuse_unless_empty(
    texts: list[str], name: str, problem: str = "is not a time like the others"
) -> None:
    for text in texts:
        if not is_empty(text.strip()):
            raise DataError(
                f"{shorten(text.strip())} in the column {name!r} {problem}. Correct it, drop its "
                "row with --where, give the spelling with --time-format, or use --time-col none."
            )


def from_numbers(
    numbers: np.ndarray, name: str, processes: Processes = ALONE
) -> tuple[np.ndarray, str]:
    """Numeric times as microseconds, and what they were taken for. Overwrites `numbers`."""
    low, high = (
        end.reduce(processes.gather(end.reduce(numbers, initial=np.nan)))
        for end in (np.fmin, np.fmax)
    )

    def mostly_within(start: float, end: float) -> bool:
        """A few placeholders, such as 0 or 99991231, must not change how the rest is read."""
        if high < start or low >= end:
            return False
        inside = processes.total(np.count_nonzero((numbers >= start) & (numbers < end)))
        return bool(inside > 0.9 * processes.total(np.count_nonzero(numbers > 0)))

    for kind, (start, end, first) in _DAY_NUMBERS.items():
        if mostly_within(start, end):
            # Such numbers have too few digits for more than seconds.
            moments = np.round((numbers - first) * 86400) * 1e6
            return np.where((numbers > 0) & (moments < _LATEST), moments, np.nan), kind
    for pattern in _DIGITS:
        per_day = 10 ** (len(pattern) - 8)
        likely = mostly_within(19000101 * per_day, 21000101 * per_day)
        times = _from_digits(numbers, per_day) if likely else None
        if not processes.anywhere(times is None) and times is not None:
            return times, pattern
    if (
        low >= 1e6
        and high < 3.2e7
        and not processes.anywhere((abs(numbers % 10**4 - 2000) > 99).any())
    ):
        refuse_unless_empty([f"{high:08.0f}"], name, "looks like a date with its year last")
    unit, scale = epoch_unit(max(abs(low), abs(high)))
    if max(abs(low), abs(high)) * scale >= _LATEST:
        refuse_unless_empty([f"{max(low, high, key=abs):g}"], name)
    # The largest number may be a stray, or the log may come from two systems. So a number that
    # is a date of our era in a coarser unit is read in that unit.
    units = []
    for start in (1e8, 1e11, 1e14):
        coarser, own_scale = epoch_unit(start)
        if own_scale > scale and low < 50 * start:
            dated = (numbers >= start) & (numbers < 50 * start)
            numbers[dated] *= own_scale / scale
            units += [coarser] * processes.anywhere(dated.any())
    numbers *= scale
    return numbers, f"epoch {' and '.join([*units, unit])}"


def _from_digits(numbers: np.ndarray, per_day: int) -> np.ndarray | None:
    """Numbers such as 20240131 as microseconds; None if one is no date. All nines is a blank."""
    days, clock = np.divmod(np.where(numbers // per_day > 99991231, np.nan, numbers), per_day)
    distinct, inverse = np.unique(days, return_inverse=True)
    starts = [_day(f"{day:.0f}", "year-first", False) if day > 0 else np.nan for day in distinct]
    clock *= 10**6 // per_day * (per_day > 1)
    if None in starts or (clock >= 24 * 10**4).any():
        return None
    seconds = clock // 10**4 * 3600 + clock // 100 % 100 * 60 + clock % 100
    return np.array(starts, dtype=float)[inverse] + 1e6 * seconds


def sampled(connection: DuckDBPyConnection, cells: list[str]) -> list[np.ndarray]:
    """Each way to read a sample of a column, as microseconds with NaN for an empty cell."""
    readings = []
    if mostly(NUMBER.fullmatch, list(filter(None, cells))):
        numbers = [cell.replace(",", ".") if NUMBER.fullmatch(cell) else "nan" for cell in cells]
        with suppress(DataError):
            readings.append(from_numbers(np.array(numbers, dtype=float), "")[0])
        return readings
    query = f"SELECT {', '.join(text_time_sql('cell', None))} FROM unnest(?::VARCHAR[]) AS t(cell)"
    clocks, days = zip(*connection.execute(query, [cells]).fetchall(), strict=True)
    for order in (None, *ORDERS):
        with suppress(DataError):
            starts = parse_days([day or "" for day in days], "", order)[0]
            readings.append(np.array(clocks, dtype=float) + np.nan_to_num(starts))
            if order is None:
                break
    return readings


def step(times: np.ndarray) -> float:
    """How coarse the times are: a day, an hour, a minute, a second or less."""
    return next((s for s in (_DAY, _HOUR, 60e6, 1e6) if not (times % s > 0).any()), 1.0)


def agree(one: list[np.ndarray], other: list[np.ndarray], zones: bool) -> bool:
    """Whether two columns can be read as the same moments, perhaps in different `zones`."""
    for coarse, fine in (sorted((a, b), key=step, reverse=True) for a in one for b in other):
        later = (fine - coarse)[~np.isnan(fine + coarse)]
        if len(later):
            low, high = np.quantile(later, [0.02, 0.98], method="nearest")
            slack, width = 14 * _HOUR * zones, step(coarse)
            if -slack <= low and high < width + slack and high - low < width + _HOUR * zones + 1:
                return True
    return False


def _day(text: str, order: str, forced: bool) -> float | None:
    day, _, rest = text.strip().partition("|")
    if is_empty(day) or day.startswith(_NO_DATES):
        return np.nan
    hour = 0
    if (hour_only := re.fullmatch(_HOUR_ONLY, day)) is not None:
        day, hour = hour_only[1], int(hour_only[2])
    # "Mon Jan 02 15:04:05 +0100 2006" has its year after the clock and the zone.
    zone, year = re.fullmatch(r"(.*?)((?:^| )\d{4})?", rest.strip(), re.S).groups("")  # type: ignore[union-attr]
    offset = _zone_seconds(zone.strip())
    words = re.findall(r"[^\s\-/.,年月日]+", _DECORATION.sub("", f"{day} {year}".lower()))
    try:
        if offset is None:
            return None
        if len(words) == 1:
            parsed = datetime.fromisoformat(day.upper())
        else:
            parsed = datetime.strptime(*_with_pattern(words, day, order, forced))
    except ValueError:
        return None
    return 1e6 * (parsed.replace(tzinfo=parsed.tzinfo or UTC).timestamp() + 3600 * hour - offset)


def _with_pattern(words: list[str], day: str, order: str, forced: bool) -> tuple[str, str]:
    """The date's three words with their strptime pattern; `order` counts only if it is unclear."""
    starts_with_year = re.fullmatch(r"\d{4}", "".join(words[:1]))
    if starts_with_year and len(words) == 2:  # a month stands for its first day
        words = [*words, "1"]
    if len(words) != 3:
        raise ValueError
    if starts_with_year:
        order = "year-first"
    elif words[0].isalpha():
        order = "month-first"
    elif not forced and (words[1].isalpha() or ("." in day and int(words[1]) <= 12)):
        order = "day-first"
    elif not forced and order == "year-first" and ("-" not in day or len(words[2]) == 4):
        raise ValueError
    codes = ORDERS[order].split()
    month, year = codes.index("%m"), codes.index("%y")
    codes[month] = "%b" if words[month].isalpha() else "%m"
    codes[year] = "%Y" if len(words[year]) == 4 else "%y"
    return " ".join(word[:3] if word.isalpha() else word for word in words), " ".join(codes)


def _zone_seconds(zone: str) -> int | None:
    if (offset := _OFFSET.match(zone)) is not None:
        sign, hours, minutes = offset.groups("0")
        return int(f"{sign}1") * (3600 * int(hours) + 60 * int(minutes))
    return 3600 * _ZONES[zone] if zone in _ZONES else None if zone else 0
