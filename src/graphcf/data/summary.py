"""The figures that `graphcf inspect` shows."""

from __future__ import annotations

from typing import Any

import numpy as np

from graphcf.data.events import NO_TIME, format_time
from graphcf.data.interactions import Interactions

MANY_REPEATS = 0.1


def summarize(data: Interactions, top: int = 10) -> dict[str, Any]:
    """Plain values, ready for JSON."""
    pairs, report = data.pairs, data.report
    item_degrees = pairs.item_degrees()
    popular = np.argsort(-item_degrees, kind="stable")[:top]
    rows = [
        {"item": item, "users": users}
        for item, users in zip(
            data.items.decode(popular), item_degrees[popular].tolist(), strict=True
        )
    ]
    if data.catalog is not None:
        for row, name in zip(rows, data.catalog.names(popular), strict=True):
            row["name"] = name
    times = data.events().times
    times = np.zeros(0, np.int64) if times is None else times[times != NO_TIME]
    return {
        "rows": report.rows,
        "users": pairs.n_users,
        "items": pairs.n_items,
        "pairs": len(pairs),
        "density": len(pairs) / max(pairs.n_users * pairs.n_items, 1),
        "repeat_share": repeat_share(data),
        "first_time": format_time(times.min()) if len(times) else None,
        "last_time": format_time(times.max()) if len(times) else None,
        "columns": report.columns,
        "events": report.events,
        "skipped": report.skipped,
        "user_degrees": _histogram(np.diff(pairs.indptr)),
        "item_degrees": _histogram(item_degrees),
        "popular": rows,
    }


def repeat_share(data: Interactions) -> float:
    """Of the events to predict. A purchase after a view is no repeat."""
    pairs, total = len(data.target_pairs), data.processes.total
    repeats = 0 if data.pairs.repeats is None else int(data.pairs.repeats.sum())
    if data.targets and (liked := data.events().liked()).types is not None:
        repeats = int(liked.counts()[data.is_target(liked.types)].sum()) - pairs
    return total(repeats) / max(total(repeats + pairs), 1)


def repeats_hint(data: Interactions) -> str | None:
    """A pointer to `--repeats`, if users often come back to an item."""
    if (share := repeat_share(data)) < MANY_REPEATS:
        return None
    return (
        f"{share:.0%} of the events repeat an item that the user already had. "
        "To recommend those too, train with --repeats."
    )


def split_summary(train: Interactions, test: Interactions) -> dict[str, int]:
    """How many test pairs a model trained on `train` cannot be asked for, or cannot find."""
    users = train.users.encode(test.users.decode(np.arange(len(test.users))))[
        test.pairs.user_indices()
    ]
    items = train.items.encode(test.items.decode(np.arange(len(test.items))))[test.pairs.indices]
    known = (users >= 0) & (items >= 0)
    return {
        "unknown_user": int(np.count_nonzero(users < 0)),
        "unknown_item": int(np.count_nonzero((users >= 0) & (items < 0))),
        "repeat": int(np.count_nonzero(train.pairs.find(users[known], items[known]) >= 0)),
    }


def _histogram(degrees: np.ndarray) -> dict[str, int]:
    """How many have 1, 2-3, 4-7 and so on."""
    counts = np.bincount(np.frexp(degrees)[1] - 1).tolist()
    return {
        f"{1 << power}-{(2 << power) - 1}" if power else "1": count
        for power, count in enumerate(counts)
    }
