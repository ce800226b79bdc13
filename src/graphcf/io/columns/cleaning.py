"""From scanned rows to Interactions: the rules in their order."""

from __future__ import annotations

from unicodedata import normalize

import numpy as np

from graphcf.core.errors import DataError
from graphcf.data.catalog import Catalog
from graphcf.data.events import Events
from graphcf.data.ids import IdMap
from graphcf.data.interactions import Interactions
from graphcf.data.merging import in_parallel, row_blocks
from graphcf.data.report import ReadReport
from graphcf.data.shards import dealt_by_user
from graphcf.data.texts import Texts
from graphcf.io.columns import times as time_column
from graphcf.io.columns.ids import clean_ids, unescape
from graphcf.io.columns.rows import Rows
from graphcf.io.columns.scanning import FLOAT_TYPE, INTEGER_TYPE
from graphcf.io.columns.weights import clean_weights


def to_interactions(rows: Rows, several_files: bool) -> Interactions:
    _skip_non_rows(rows)
    if "keep" in rows.parts:
        rows.skip("did not meet --where", rows.parts.pop("keep") == 0)
    _skip_missing_ids(rows)
    used = {role: _used(rows, role) for role in ("user", "item")}
    (users, user_notes), (items, item_notes) = in_parallel(
        lambda role: _renumber(rows, role, used[role], several_files), used
    )
    rows.report.notes += user_notes + item_notes
    _skip_missing_ids(rows)  # again, for blanks and marks such as NULL
    weights = clean_weights(rows)
    rows.report.add_up(rows.ranks)
    if not rows.ranks.anywhere(rows.keep.any()):
        why = "; ".join(f"{n:,} skipped: {reason}" for reason, n in rows.report.skipped.items())
        raise DataError(
            f"{rows.tables[0][0].label} has no interactions to use "
            f"({why or 'it has no rows of data'}). At least one row needs a user and an item."
        )
    events = Events(rows.parts["user"], rows.parts["item"], weights, _times(rows), rows.rated)
    catalog = _names(rows, len(items))
    del weights, rows.parts  # so that the full columns are freed once the kept rows are copied
    events = events if rows.keep.all() else events.select(rows.keep)
    events = dealt_by_user(rows.ranks, events)
    return Interactions.from_events(
        users,
        items,
        events,
        catalog=catalog,
        weights_requested=rows.options.weights_requested,
        report=rows.report,
        ranks=rows.ranks,
    )


def _skip_non_rows(rows: Rows) -> None:
    """Rows of bare separators, and the headers inside files that were joined end to end."""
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


def _skip_missing_ids(rows: Rows) -> None:
    for role in ("user", "item"):
        rows.skip(f"no {role}", rows.parts[role] < 0)


def _used(rows: Rows, role: str) -> np.ndarray:
    """What is written in rows that do not count, such as "Total", must not sway the id rules."""
    some_skipped = rows.ranks.anywhere(not rows.keep.all())
    used = np.full(len(rows.dictionaries[role]), not some_skipped)
    if some_skipped:
        used[rows.parts[role][rows.keep]] = True
    return rows.ranks.union(used)


def _renumber(
    rows: Rows, role: str, used: np.ndarray, several_files: bool
) -> tuple[IdMap, list[str]]:
    """Turn the rows' dictionary numbers into indices of clean ids, in place."""
    numbers, texts = rows.parts[role], _written(rows, role)
    indices, report = np.full(len(texts) + 1, -1, dtype=np.int32), ReadReport()
    types = {table.types[getattr(columns, role)] for table, columns in rows.tables}
    integers = all(_holds_integers(kind, texts) for kind in types)
    ids, indices[:-1][used] = clean_ids(texts.select(used), role, report, integers, several_files)
    for block in row_blocks(len(numbers)):
        numbers[block] = indices.take(numbers[block])
    return ids, report.notes


def _written(rows: Rows, role: str) -> Texts:
    """The distinct texts of a role, as they were before our own CSV output escaped them."""
    texts = rows.dictionaries[role].texts()
    del rows.dictionaries[role]  # its hash table is large
    is_ours = all(
        table.separator == "," and (table.header or [])[:2] == ["user", "item"]
        for table, _ in rows.tables
    )
    return unescape(texts) if is_ours else texts


def _holds_integers(kind: str, texts: Texts) -> bool:
    if FLOAT_TYPE.fullmatch(kind):  # a frame's integers turn to floats when some are missing
        is_whole = (texts.byte(-2) == ord(".")) & (texts.byte(-1) == ord("0"))
        return bool((is_whole & (texts.byte(0) != ord("-"))).all())
    return INTEGER_TYPE.fullmatch(kind) is not None


def _times(rows: Rows) -> np.ndarray | None:
    report = rows.report
    if "time" not in report.columns:
        return None
    name, times = report.columns["time"], rows.parts.pop("time", None)
    where, texts, inverse = rows.unusual("time_text")
    days = time_column.parse_days(texts, name, rows.options.time_format)
    if times is not None:
        times[where] += days[inverse]
    time_column.refuse_unless_empty(rows.unusual("epoch_text")[1], name)
    if (epochs := rows.parts.pop("epoch", None)) is not None:
        epochs[~rows.keep] = np.nan
        epochs, unit = time_column.from_numbers(epochs, name, rows.ranks)
        report.columns["time"] = f"{name} ({unit})"
        times = epochs if times is None else np.fmax(times, epochs)
    if times is None or not rows.ranks.anywhere((dated := rows.keep & ~np.isnan(times)).any()):
        del report.columns["time"]
        report.note(f"The column {name!r} is empty, so there are no times.")
        return None
    if rows.ranks.anywhere(not dated.all()):
        times[~dated] = min(rows.ranks.gather(times.min(where=dated, initial=np.inf)))
        if undated := rows.ranks.total(np.count_nonzero(rows.keep & ~dated)):
            report.note(f"{undated:,} rows have no time, and count as the earliest.")
    whole = times.view(np.int64)
    for block in row_blocks(len(times)):
        whole[block] = np.rint(times[block])
    return whole


def _names(rows: Rows, n_items: int) -> Catalog | None:
    """Each item's most frequent name; of equally frequent ones, the first in the alphabet."""
    if "name" not in rows.parts:
        return None
    written = [normalize("NFC", " ".join(name.split())) for name in _written(rows, "name").decode()]
    names, ranks = np.unique(np.array([*written, ""], dtype=object), return_inverse=True)
    ranks = ranks[rows.parts.pop("name")]
    named = rows.keep & (ranks > 0)
    keys = rows.parts["item"][named].astype(np.int64) * len(names) + ranks[named]
    keys, counts = np.hstack(rows.ranks.gather(np.unique(keys, return_counts=True)))
    keys, places = np.unique(keys, return_inverse=True)
    counts = np.bincount(places, counts)
    item, rank = np.divmod(keys[np.lexsort((-counts, keys // len(names)))], len(names))
    first = np.diff(item, prepend=-1) > 0
    # Where nearly every row has its own text, it is about the event, such as a review's title.
    if 2 * (len(keys) - first.sum()) > max(counts.sum() - first.sum(), 20):
        del rows.report.columns["name"]
        return None
    best = np.zeros(n_items, dtype=int)
    best[item[first]] = rank[first]
    return Catalog.from_columns(names[best].tolist())
