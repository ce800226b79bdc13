"""What types, answers, quantities and ratings say: which rows are likings, and what each weighs."""

from __future__ import annotations

import numpy as np

from graphcf.core.errors import DataError
from graphcf.io.columns.ids import is_empty
from graphcf.io.columns.meanings import Meaning, is_amount, is_named, is_purchase, meaning
from graphcf.io.columns.numbers import parse_numbers, parse_signs
from graphcf.io.columns.roles import VOCABULARY, matching
from graphcf.io.columns.rows import Rows
from graphcf.io.options import NO_COLUMN
from graphcf.io.tables import shorten

MAX_TYPES = 256


def clean_types(rows: Rows) -> tuple[np.ndarray | None, tuple[str, ...]]:
    """Each row's event type and the types' names. Rows that are no likings are set aside."""
    if "event" not in rows.parts:
        rows.report.columns.pop("event", None)
        return None, ()
    numbers, written = rows.parts.pop("event"), rows.texts("event")
    numbers += 1  # so that a blank is 0
    kept = numbers if rows.keep.all() else numbers[rows.keep]
    sizes = rows.processes.total(np.bincount(kept, minlength=len(written) + 1))
    texts = [""] * bool(sizes[0]) + [
        text.strip() for text in written.select(sizes[1:] > 0).decode()
    ]
    texts = ["" if is_empty(text) else text for text in texts]
    names = sorted(set(texts))
    if len(names) > MAX_TYPES:
        problem = (
            f"The column {rows.report.columns.pop('event')!r} has {len(names):,} different values, "
            f"and event types are at most {MAX_TYPES}"
        )
        if rows.options.event_col is not None or rows.options.avoid:
            raise DataError(f"{problem}. Choose another with --event-col, or 'none'.")
        rows.report.note(f"{problem}, so it is not used.")
        return None, ()
    type_of = np.zeros(len(sizes), np.uint8)
    type_of[sizes > 0] = list(map(names.index, texts))
    types = type_of[numbers]
    counts = [int(sizes[type_of == number].sum()) for number in range(len(names))]
    rows.report.events = dict(sorted(zip(names, counts, strict=True), key=lambda each: -each[1]))
    for number, name in enumerate(names):
        if (said := _meaning_of(rows, name)) != Meaning.LIKED:
            rows.set_aside(said, f"of the type {shorten(name)}", types == number)
    return types, tuple(names)


def target_types(rows: Rows, names: tuple[str, ...]) -> tuple[str, ...]:
    """The types to predict: those that were named, or else the purchases."""
    named = rows.options.target
    targets = tuple(n for n in names if (is_named(n, named) if named else is_purchase(n)))
    missing = [each for each in named if not any(is_named(name, [each]) for name in names)]
    if missing and not rows.earlier.columns:  # a small later file may well lack it
        choices = f"Choose from {', '.join(map(shorten, names))}." if names else "Name --event-col."
        raise DataError(
            f"No event has the type {shorten(missing[0])}, which --target names. {choices}"
        )
    others = [n for n in names if n not in targets and _meaning_of(rows, n) == Meaning.LIKED]
    if targets and others:
        rows.report.note(
            f"Lists predict {', '.join(map(shorten, targets))}. Events of the other types "
            f"({', '.join(map(shorten, others[:8]))}) are evidence, and leave their item eligible."
        )
    return targets


def _meaning_of(rows: Rows, name: str) -> Meaning:
    if is_named(name, rows.options.target):
        return Meaning.LIKED
    return Meaning.AVOIDED if is_named(name, rows.options.avoid) else meaning(name)


def apply_answers(rows: Rows, *meanings: Meaning) -> None:
    """Set aside the rows whose yes/no columns have one of these meanings."""
    if (said := rows.parts.get("feedback")) is not None:
        for each in meanings:
            evidence = f"by the answer under {rows.report.columns['feedback']}"
            rows.set_aside(each, evidence, said == each)


def clean_weights(rows: Rows) -> np.ndarray | None:
    """Set aside returns and low ratings. The other rows' weights are positive."""
    options, columns = rows.options, rows.report.columns
    is_quantity = any(chosen.weight == chosen.quantity for _, chosen in rows.tables)
    weights, exact = None, False
    if "weight" in columns:
        is_used = options.weights_requested or (options.min_rating is not None and rows.rated)
        weights, exact = _numbers(rows, "weight", signs_suffice=not is_used)
    if "quantity" in columns:
        _skip_returns(rows, _numbers(rows, "quantity", signs_suffice=True)[0], "quantity")
    if "rating" in columns:
        _judge_ratings(rows, *_numbers(rows, "rating", signs_suffice=options.min_rating is None))
    if weights is None:
        return None
    if rows.rated:
        _judge_ratings(rows, weights, exact)
    else:
        if rows.processes.anywhere(not weights.min(initial=1) > 0):
            if not (is_quantity or is_amount(columns["weight"])):
                rows.avoid("negative weight", weights < 0)
            _skip_returns(rows, weights, "quantity" if is_quantity else "weight")
        if options.weights_requested and "rating" not in columns:
            _apply_min_rating(rows, weights)
    if rows.processes.anywhere(not weights.min(initial=1) > 0):
        if options.weights_requested:
            rows.skip("no weight", np.isnan(weights) & ~rows.avoided)
        # What is left is a rating of 0, or an empty cell in a column that nobody asked for.
        lowest = min(rows.processes.gather(weights.min(where=weights > 0, initial=1)))
        weights[(weights == 0) & ~rows.avoided] = max(lowest / 2, np.finfo(np.float32).tiny)
        weights[np.isnan(weights)] = lowest
    if exact and not options.weights_requested:
        name = columns["weight"]
        name = name if rows.tables[0][0].header else name.removeprefix("column")
        also = " or --min-rating to drop low ones" * (rows.rated and options.min_rating is None)
        rows.report.note(
            f"Every pair counts the same. Add --weight-col {name!r} to weight them{also}."
        )
    return weights if exact else None


def _apply_min_rating(rows: Rows, ratings: np.ndarray) -> None:
    if (least := rows.options.min_rating) is not None:
        rows.skip("no rating", np.isnan(ratings) & ~rows.avoided)
        rows.avoid(f"rated below {least:g}", ratings < np.float32(least))


def _judge_ratings(rows: Rows, ratings: np.ndarray, exact: bool) -> None:
    _apply_min_rating(rows, ratings)
    anywhere = rows.processes.anywhere
    # On a scale, 0 is a low rating like any other; beside 1 alone it means "no".
    positive = ratings > 0
    if not exact or rows.earlier.scale or anywhere((positive & (ratings != 1)).any()):
        rows.found.scale = True
    else:
        rows.found.scale = False if anywhere(positive.any()) else rows.earlier.scale
    if positive.all():
        return
    rows.avoid("negative rating", ratings < 0)
    if rows.found.scale is False:
        # A `label` or `score` of 0 marks an item that was only shown.
        name = rows.report.columns.get("rating") or rows.report.columns["weight"]
        if matching([name], [*VOCABULARY["rating"][:2], {"feedback"}]):
            rows.avoid("zero rating", ratings == 0)
        rows.skip("zero rating", (ratings == 0) & ~rows.avoided)


def _skip_returns(rows: Rows, values: np.ndarray, kind: str) -> None:
    reason = f"negative {kind}" + " (a return)" * (kind == "quantity")
    rows.skip(reason, (values < 0) & ~rows.avoided)
    rows.skip(f"zero {kind}", (values == 0) & ~rows.avoided)


def _numbers(rows: Rows, role: str, signs_suffice: bool) -> tuple[np.ndarray, bool]:
    """The column's values, and whether they are exact rather than right in their sign alone."""
    name, exact, options = rows.report.columns[role], True, rows.options
    values = rows.parts.pop(role, None)
    if values is None:
        values = np.full(len(rows.keep), np.nan, dtype=np.float32)
    where, texts, inverse = rows.unusual(f"{role}_text")
    # Ratings beside other weights are read only for their negative ones.
    matters = options.weight_col != NO_COLUMN and not (role == "rating" and signs_suffice)
    if texts:
        values[where] = np.nan
        with np.errstate(over="ignore", invalid="ignore"):
            has_fractions = rows.processes.anywhere((values % 1 > 0).any())
            separator = rows.tables[0][0].separator
            try:
                parsed, mark = parse_numbers(texts, name, options.decimal, separator, has_fractions)
                rows.found.decimal = mark or rows.found.decimal
            except DataError as error:
                parsed, exact = parse_signs(texts), False
                if not signs_suffice or (matters and np.isnan(parsed).any()):
                    raise
                if role == "weight":
                    rows.report.note(f"No weights are stored. {error}")
            values[where] = parsed[inverse]
    if matters and (np.isinf(values) & rows.keep).any():
        raise DataError(
            f"The column {name!r} holds an infinite number, or one over 1e38. "
            "Correct it, drop its row with --where, or use --weight-col none."
        )
    return values, exact
