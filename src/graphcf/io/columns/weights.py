"""What quantities and ratings say: which rows are likings, and how much each weighs."""

from __future__ import annotations

import numpy as np

from graphcf.core.errors import DataError
from graphcf.io.columns.numbers import parse_numbers, parse_signs
from graphcf.io.columns.rows import Rows
from graphcf.io.options import NO_COLUMN


def clean_weights(rows: Rows) -> np.ndarray | None:
    """Skip returns, dislikes and low ratings. The weights of the other rows are positive."""
    options, columns = rows.options, rows.report.columns
    weights, exact = None, False
    if "weight" in columns:
        is_used = options.weights_requested or (
            options.min_rating is not None and "rating" not in columns
        )
        weights, exact = _numbers(rows, "weight", signs_suffice=not is_used)
    if "quantity" in columns:
        _skip_unwanted(rows, _numbers(rows, "quantity", signs_suffice=True)[0], "quantity")
    ratings = _numbers(rows, "rating", signs_suffice=False)[0] if "rating" in columns else weights
    if options.min_rating is not None and ratings is not None:
        rows.skip("no rating", np.isnan(ratings))
        rows.skip(f"rated below {options.min_rating:g}", ratings < np.float32(options.min_rating))
    if weights is None:
        return None
    if rows.ranks.anywhere(not weights.min(initial=1) > 0):
        is_quantity = any(chosen.weight == chosen.quantity for _, chosen in rows.tables)
        _skip_unwanted(
            rows, weights, "rating" if rows.rated else "quantity" if is_quantity else "weight"
        )
        if options.weights_requested:
            rows.skip("no weight", np.isnan(weights))
        # What is left is a rating of 0, or an empty cell in a column that nobody asked for.
        lowest = min(rows.ranks.gather(weights.min(where=weights > 0, initial=1)))
        weights[weights == 0] = max(lowest / 2, np.finfo(np.float32).tiny)
        weights[np.isnan(weights)] = lowest
    if exact and not options.weights_requested:
        flag = (
            columns["weight"]
            if rows.tables[0][0].header
            else columns["weight"].removeprefix("column")
        )
        or_filter = " or --min-rating to drop low ones" * (
            rows.rated and options.min_rating is None
        )
        rows.report.note(
            f"Every pair counts the same. Add --weight-col {flag!r} to weight them{or_filter}."
        )
    return weights if exact else None


def _numbers(rows: Rows, role: str, signs_suffice: bool) -> tuple[np.ndarray, bool]:
    """The column's values, and whether they are exact rather than right in their sign alone."""
    name, exact = rows.report.columns[role], True
    values = rows.parts.pop(role, None)
    if values is None:
        values = np.full(len(rows.keep), np.nan, dtype=np.float32)
    where, texts, inverse = rows.unusual(f"{role}_text")
    if texts:
        values[where] = np.nan
        with np.errstate(over="ignore", invalid="ignore"):
            has_fractions = rows.ranks.anywhere((values % 1 > 0).any())
            separator = rows.tables[0][0].separator
            try:
                parsed = parse_numbers(texts, name, rows.options.decimal, separator, has_fractions)
            except DataError as error:
                parsed, exact = parse_signs(texts), False
                unsure = np.isnan(parsed).any() and rows.options.weight_col != NO_COLUMN
                if unsure or not signs_suffice:
                    raise
                if role == "weight":
                    rows.report.note(f"No weights are stored. {error}")
            values[where] = parsed[inverse]
    if rows.options.weight_col != NO_COLUMN and (np.isinf(values) & rows.keep).any():
        raise DataError(
            f"The column {name!r} holds an infinite number, or one over 1e38. "
            "Correct it, drop its row with --where, or use --weight-col none."
        )
    return values, exact


def _skip_unwanted(rows: Rows, values: np.ndarray, kind: str) -> None:
    rows.skip(f"negative {kind}" + " (a return)" * (kind == "quantity"), values < 0)
    # On a scale, 0 is a low rating like any other; beside 1 alone it means "no".
    if kind != "rating" or (
        rows.ranks.anywhere((values == 1).any())
        and not rows.ranks.anywhere(((values > 0) & (values != 1)).any())
    ):
        rows.skip(f"zero {kind}", values == 0)
