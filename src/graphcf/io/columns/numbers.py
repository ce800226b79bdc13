"""Counts and ratings, however a spreadsheet spelled them."""

from __future__ import annotations

import re
import unicodedata

import numpy as np

from graphcf.core.errors import DataError
from graphcf.io.columns.ids import is_empty
from graphcf.io.columns.meanings import NO, YES
from graphcf.io.tables import Table, shorten

_OTHER_MARK = {".": ",", ",": "."}
_SPELLING = {
    mark: re.compile(
        rf"[-+]?([1-9]\d{{0,2}}([{other}]\d\d)*([{other}]\d{{3}})+|\d*)([{mark}]\d*)?(e[-+]?\d+)?"
    )
    for mark, other in _OTHER_MARK.items()
}


def number_sql(table: Table, column: int) -> tuple[str, str]:
    """SQL for the plainly written numbers, and for the text of those that need a closer look."""
    cell = f"c{column}"
    plain = f"TRY_CAST({cell} AS FLOAT)"
    if table.types[column] != "VARCHAR":
        return plain, f"CASE WHEN {plain} IS NULL THEN {cell}::VARCHAR END"
    three_decimals = f"strlen({cell}) > 4 AND {cell} LIKE '%.___'"
    return plain, f"CASE WHEN {plain} IS NULL OR ({three_decimals}) THEN {cell} END"


def parse_numbers(
    texts: list[str], name: str, mark: str | None, separator: str, has_fractions: bool
) -> tuple[np.ndarray, str | None]:
    """The value of each of a column's unusual `texts`, and the decimal mark if they settle it.

    An empty cell is NaN. `mark` is the decimal mark if the user gave it. Otherwise the column as
    a whole decides, and `has_fractions` says that its other cells use a decimal point.
    """
    cleaned = [_normalize(text) for text in texts]
    readings = {m: [_value(text, m) for text in cleaned] for m in ([mark] if mark else ".,")}
    if has_fractions and not mark:
        del readings[","]
    complete = {
        m: np.array(values, dtype=float) for m, values in readings.items() if None not in values
    }
    if not complete:
        closest = min(readings.values(), key=lambda values: values.count(None))
        raise DataError(
            f"{shorten(texts[closest.index(None)])} in the column {name!r} is not a number like "
            "the others. Correct it, drop its row with --where, or use --weight-col none."
        )
    if len(complete) == 1:
        ((mark, values),) = complete.items()
        return values, mark
    # Beside separating commas, and in JSON or a database, the decimal mark is a point.
    if separator in (",", ""):
        return complete["."], None
    differing = np.flatnonzero(np.nan_to_num(complete["."]) != np.nan_to_num(complete[","]))
    if len(differing):
        at = differing[0]
        raise DataError(
            f"{shorten(texts[at])} in the column {name!r} could be {complete['.'][at]:g} or "
            f"{complete[','][at]:g}. Give the decimal mark with --decimal . or --decimal ,"
        )
    return complete["."], None


def parse_signs(texts: list[str]) -> np.ndarray:
    """A number of the right sign for cells such as "3 pcs" or "1,234"; NaN if one has no digit."""
    signs = []
    for text in map(_normalize, texts):
        number = re.search(r"(-\s*)?([.,]?\d[\d.,]*)", text or "1")
        size = 2.0 if number and number[2].strip("0.,") else 0.0
        signs.append(np.nan if number is None else -size if number[1] else size)
    return np.array(signs)


def _normalize(text: str) -> str:
    text = unicodedata.normalize("NFKC", text).strip()
    if is_empty(text):
        return ""
    text = re.sub(r"[$€£¥]|(?<=\d)[ '’](?=\d{3})", "", text.lower().replace("−", "-")).strip()
    # Accountants write -5 as (5), and some ledgers as 5-.
    text = re.sub(r"^\((.*)\)$|^(.+)-$", r"-\1\2", text)
    return "1" if text in YES else "0" if text in NO else text


def _value(text: str, mark: str) -> float | None:
    if not text:
        return np.nan
    if not _SPELLING[mark].fullmatch(text):
        return None
    try:
        return float(text.replace(_OTHER_MARK[mark], "").replace(mark, "."))
    except ValueError:
        return None
