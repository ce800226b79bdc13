"""The figures that `graphcf inspect` shows."""

from __future__ import annotations

from typing import Any

import numpy as np

from graphcf.data.events import format_time
from graphcf.data.interactions import Interactions

_MANY_REPEATS = 0.1


def summarize(data: Interactions, top: int = 10) -> dict[str, Any]:
    """Plain values, ready for JSON."""
    pairs, report = data.pairs, data.report
    kept = report.rows - sum(report.skipped.values())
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
    times = None if pairs.times is None else data.events().times
    return {
        "rows": report.rows,
        "users": pairs.n_users,
        "items": pairs.n_items,
        "pairs": len(pairs),
        "density": len(pairs) / (pairs.n_users * pairs.n_items),
        "repeat_share": 1 - len(pairs) / max(kept, len(pairs)),
        "first_time": None if times is None else format_time(times.min()),
        "last_time": None if times is None else format_time(times.max()),
        "columns": report.columns,
        "skipped": report.skipped,
        "user_degrees": _histogram(np.diff(pairs.indptr)),
        "item_degrees": _histogram(item_degrees),
        "popular": rows,
    }


def repeats_hint(data: Interactions) -> str | None:
    """A pointer to `--repeats`, if users often come back to an item."""
    repeats = 0 if data.pairs.repeats is None else int(data.pairs.repeats.sum())
    repeats, pairs = data.ranks.total(repeats), data.ranks.total(len(data))
    share = repeats / (repeats + pairs)
    if share < _MANY_REPEATS:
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
