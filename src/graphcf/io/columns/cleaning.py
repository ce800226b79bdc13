"""From scanned rows to Interactions: each rule that skips or changes rows, in order."""

from __future__ import annotations

import re
from unicodedata import normalize

import numpy as np

from graphcf.core.errors import DataError, NoEventsError
from graphcf.data.catalog import Catalog
from graphcf.data.events import NO_TIME, Events
from graphcf.data.ids import IdMap
from graphcf.data.interactions import Interactions
from graphcf.data.merging import in_parallel, row_blocks
from graphcf.data.report import ReadReport
from graphcf.data.shards import dealt_by_user
from graphcf.data.texts import Texts
from graphcf.io.columns import feedback
from graphcf.io.columns import times as time_column
from graphcf.io.columns.ids import EMPTY_MARKS, EMPTY_WORDS, ROUNDED, clean_ids, ends_in_point_zero
from graphcf.io.columns.meanings import Meaning
from graphcf.io.columns.roles import IDS
from graphcf.io.columns.rows import Rows

_INTEGER_TYPE = re.compile(r"U?(TINY|SMALL|BIG|HUGE)?INT(EGER)?|DECIMAL\(\d+,0\)")
_FEW_ROUNDED = 0.05  # of the rows


def to_interactions(rows: Rows, several_files: bool) -> Interactions:
    report, processes = rows.report, rows.processes
    _skip_non_rows(rows)
    if "keep" in rows.parts:
        rows.skip("did not meet --where", rows.parts.pop("keep") == 0)
    users, items = _ids(rows, several_files)
    # What counts against an item is marked first, so that no later rule skips it.
    feedback.apply_answers(rows, Meaning.AVOIDED)
    types, type_names = feedback.clean_types(rows)
    feedback.apply_answers(rows, Meaning.RETURNED, Meaning.NOT_LIKED)
    weights = feedback.clean_weights(rows)
    report.add_up(processes)
    if not processes.anywhere(rows.keep.any()):
        why = "; ".join(f"{n:,} skipped: {reason}" for reason, n in report.skipped.items())
        raise NoEventsError(
            f"{rows.tables[0][0].label} has no interactions to use "
            f"({why or 'it has no rows of data'}). {' '.join(report.lines()[1:2])} "
            "At least one row needs a user and an item."
        )
    if n_avoided := processes.total(np.count_nonzero(rows.avoided)):
        report.note(
            f"{n_avoided:,} of the skipped rows count against their item, "
            "which is never recommended to that user."
        )
    times = _times(rows)
    if rows.options.in_order and times is not None:
        report.note(
            "The times give the order, so --in-order is not used. --time-col none drops them."
        )
    events = Events(
        rows.parts["user"],
        rows.parts["item"],
        weights,
        times,
        rows.rated,
        avoided=rows.avoided if n_avoided else None,
        types=types,
        type_names=type_names,
        targets=feedback.target_types(rows, type_names),
        baskets=_baskets(rows),
        ordered=rows.options.in_order and times is None,
    )
    catalog = _names(rows, len(items))
    # So that the full columns are freed once the kept rows are copied:
    del weights, times, types, rows.parts, rows.avoided
    events = _own_events(rows, events if rows.keep.all() else events.select(rows.keep))
    return Interactions.from_events(
        users,
        items,
        events,
        catalog=catalog,
        weights_requested=rows.options.weights_requested,
        report=report,
        processes=processes,
    )


def _own_events(rows: Rows, events: Events) -> Events:
    """The events of this process's users, in the log's order if that matters."""
    processes, own = rows.processes, dealt_by_user(rows.processes, events)
    if not events.ordered or processes.count == 1:
        return own
    places = np.flatnonzero(rows.keep) * processes.count + processes.own
    return own.select(dealt_by_user(processes, Events(events.users, places)).items.argsort())


def _skip_non_rows(rows: Rows) -> None:
    """Skip rows of bare separators, and the headers inside files joined end to end."""
    if rows.parts["user"].min(initial=0) < 0:
        blank = rows.keep.copy()
        for name, part in rows.parts.items():
            if name != "keep":
                blank &= np.isnan(part) if part.dtype.kind == "f" else part < 0
        rows.report.rows -= int(np.count_nonzero(blank))
        rows.keep &= ~blank
    for table, columns in rows.tables:
        if table.header is not None and table.separator:
            user, item = table.header[columns.user], table.header[columns.item]
            if (repeated := rows.having("item", item, f"\ufeff{item}")).any():
                rows.skip("the header again", repeated & rows.having("user", user, f"\ufeff{user}"))


def _ids(rows: Rows, several_files: bool) -> tuple[IdMap, IdMap]:
    """The users and the items. Rows that lack one are skipped."""
    for role in IDS:
        rows.skip(f"no {role}", rows.parts[role] < 0)
    used = {role: _used(rows, role) for role in IDS}
    (users, user_notes), (items, item_notes) = in_parallel(
        lambda role: _renumber(rows, role, used[role], several_files), used
    )
    rows.report.notes += user_notes + item_notes
    for role in IDS:
        if rows.processes.anywhere(rows.parts[role].min(initial=0) < 0):
            _skip_rounded(rows, role)
            rows.skip(f"no {role}", rows.parts[role] < 0)  # blanks and marks such as NULL
    return users, items


def _skip_rounded(rows: Rows, role: str) -> None:
    rounded = (rows.parts[role] == ROUNDED) & rows.keep
    count, total = (rows.processes.total(np.count_nonzero(each)) for each in (rounded, rows.keep))
    if count > _FEW_ROUNDED * total:
        raise DataError(
            f"In {count:,} of {total:,} rows, {rows.report.columns[role]!r} is a rounded number "
            f"like 9.78031E+12, which different {role}s may share. "
            "Export the data again with that column formatted as text."
        )
    rows.skip(f"the {role} id is a rounded number like 9.78031E+12", rounded)


def _used(rows: Rows, role: str) -> np.ndarray:
    """Which texts the kept rows use. Those of skipped rows, such as "Total", are not ids."""
    some_skipped = rows.processes.anywhere(not rows.keep.all())
    used = np.full(len(rows.dictionaries[role]), not some_skipped)
    if some_skipped:
        used[rows.parts[role][rows.keep]] = True
    return rows.processes.union(used)


def _renumber(
    rows: Rows, role: str, used: np.ndarray, several_files: bool
) -> tuple[IdMap, list[str]]:
    """Turn the rows' dictionary numbers into indices of clean ids, in place."""
    numbers, texts = rows.parts[role], rows.texts(role)
    indices, report = np.full(len(texts) + 1, -1, dtype=np.int32), ReadReport()
    types = {table.types[getattr(columns, role)] for table, columns in rows.tables}
    integers = all(_holds_integers(kind, texts) for kind in types)
    ids, indices[:-1][used] = clean_ids(texts.select(used), role, report, integers, several_files)
    for block in row_blocks(len(numbers)):
        numbers[block] = indices.take(numbers[block])
    return ids, report.notes


def _holds_integers(kind: str, texts: Texts) -> bool:
    if kind in ("FLOAT", "DOUBLE"):  # a frame's integers turn to floats when some are missing
        return bool((ends_in_point_zero(texts) & (texts.byte(0) != ord("-"))).all())
    return _INTEGER_TYPE.fullmatch(kind) is not None


def _times(rows: Rows) -> np.ndarray | None:
    report = rows.report
    if "time" not in report.columns:
        return None
    name, times = report.columns["time"], rows.parts.pop("time", None)
    where, texts, inverse = rows.unusual("time_text")
    days, rows.found.time_format = time_column.parse_days(
        texts, name, rows.options.time_format, rows.earlier.time_format
    )
    if times is not None:
        times[where] += days[inverse]
    time_column.refuse_unless_empty(rows.unusual("epoch_text")[1], name)
    if (epochs := rows.parts.pop("epoch", None)) is not None:
        epochs[~rows.keep] = np.nan
        epochs, unit = time_column.from_numbers(epochs, name, rows.processes)
        report.columns["time"] = f"{name} ({unit})"
        times = epochs if times is None else np.fmax(times, epochs)
    if times is None or not rows.processes.anywhere((dated := rows.keep & ~np.isnan(times)).any()):
        del report.columns["time"]
        report.note(f"The column {name!r} is empty, so there are no times.")
        return None
    if undated := rows.processes.total(np.count_nonzero(rows.keep) - np.count_nonzero(dated)):
        report.note(
            f"{undated:,} rows have no time, and count as the earliest."
            if undated > 1
            else "1 row has no time, and counts as the earliest."
        )
    if not dated.all():
        times[~dated] = NO_TIME
    whole = times.view(np.int64)
    for block in row_blocks(len(times)):
        whole[block] = np.rint(times[block])
    return whole


def _baskets(rows: Rows) -> np.ndarray | None:
    if "basket" not in rows.parts:
        rows.report.columns.pop("basket", None)
        return None
    blank = rows.having("basket", *EMPTY_MARKS, *EMPTY_WORDS)
    baskets = rows.parts.pop("basket")
    baskets[blank] = -1
    del rows.dictionaries["basket"]
    return baskets


def _names(rows: Rows, n_items: int) -> Catalog | None:
    """Each item's most frequent name; of equally frequent ones, the first in the alphabet."""
    if "name" not in rows.parts:
        return None
    written = [normalize("NFC", " ".join(name.split())) for name in rows.texts("name").decode()]
    names, numbers = np.unique(np.array([*written, ""], dtype=object), return_inverse=True)
    numbers = numbers[rows.parts.pop("name")]
    named = rows.keep & (numbers > 0)
    keys = rows.parts["item"][named].astype(np.int64) * len(names) + numbers[named]
    keys, counts = np.hstack(rows.processes.gather(np.unique(keys, return_counts=True)))
    keys, places = np.unique(keys, return_inverse=True)
    counts = np.bincount(places, counts)
    item, number = np.divmod(keys[np.lexsort((-counts, keys // len(names)))], len(names))
    first = np.diff(item, prepend=-1) > 0
    # Where nearly every row has its own text, it is about the event, such as a review's title.
    if 2 * (len(keys) - first.sum()) > max(counts.sum() - first.sum(), 20):
        del rows.report.columns["name"]
        return None
    best = np.zeros(n_items, dtype=int)
    best[item[first]] = number[first]
    return Catalog.from_columns(names[best].tolist())
