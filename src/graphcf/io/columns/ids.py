"""The rules that turn a column's distinct strings into ids."""

from __future__ import annotations

import re

import numpy as np

from graphcf.core.errors import DataError
from graphcf.data.ids import IdMap
from graphcf.data.report import ReadReport
from graphcf.data.texts import Texts
from graphcf.io.tables import shorten

MAX_ID_BYTES = 10_000
# How databases, spreadsheets and frames write an empty cell. Nobody has these for a name.
EMPTY_MARKS = ("\\N", "#N/A", "<NA>", "#REF!", "#VALUE!", "#DIV/0!", "#NAME?", "#NULL!", "#NUM!")
# These can be real ids, so they mean "empty" only among numbers.
EMPTY_WORDS = ("NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "None", "NaT", "-", "?")
ROUNDED = -2
"""The index of an id such as 9.78292E+12, of which a spreadsheet has dropped the last digits."""
_ESCAPED_FORMULA = re.compile(r"'+[-=+@]")
_SCIENTIFIC = re.compile(r"\d([.,]\d+)?[Ee]\+\d\d")


def is_empty(text: str) -> bool:
    """Whether a cell that should hold a number or a time says that it has none."""
    return not text or text in EMPTY_MARKS or text in EMPTY_WORDS


def unescape(texts: Texts) -> Texts:
    """Take off the apostrophe that our CSV output puts before a formula."""
    starts = texts.starts.copy()
    quoted = np.flatnonzero(texts.byte(0) == ord("'"))
    matches = map(_ESCAPED_FORMULA.match, texts.select(quoted).decode())
    starts[quoted[np.fromiter(map(bool, matches), bool, len(quoted))]] += 1
    return Texts(texts.text, starts, texts.ends)


def clean_ids(
    texts: Texts, role: str, report: ReadReport, integers: bool, several_files: bool
) -> tuple[IdMap, np.ndarray]:
    """The ids that `texts` spell, and the index of each text: -1 if it is no id, or ROUNDED."""
    texts = _strip(texts)
    _refuse_long(texts, role)
    rounded = np.flatnonzero(texts.byte(-3) == ord("+"))
    rounded = rounded[
        [bool(_SCIENTIFIC.fullmatch(text)) for text in texts.select(rounded).decode()]
    ]
    present = texts.widths() > 0
    present[rounded] = False
    ids, indices = _factorize(texts, present, integers)
    # Marks for an empty cell and the suffix ".0" are rare, and need the ids to be numbered again.
    marks, words = ids.encode(EMPTY_MARKS), ids.encode(EMPTY_WORDS)
    is_mark, is_word = np.isin(indices, marks[marks >= 0]), np.isin(indices, words[words >= 0])
    pointed = ends_in_point_zero(texts)
    if is_mark.any() or is_word.any() or pointed.any():
        present &= ~is_mark
        bare = Texts(texts.text, texts.starts, texts.ends - 2 * pointed)
        if _all_digits(bare.select(others := present & ~is_word)):
            present = others
            # A frame adds ".0" only to the files in which the column has a gap.
            if several_files or pointed[others].all():
                texts = bare
            elif pointed.any():
                report.note(f"Some {role} ids end in .0 and some do not. They are kept as written.")
        elif is_word.any():
            word = texts.select(is_word).decode()[0]
            report.note(
                f"{word!r} is taken as a real {role} id. If it means none, drop it with --where."
            )
        ids, indices = _factorize(texts, present, integers)
    indices[rounded] = ROUNDED
    return ids, indices


def ends_in_point_zero(texts: Texts) -> np.ndarray:
    return (texts.byte(-2) == ord(".")) & (texts.byte(-1) == ord("0")) & (texts.widths() > 2)


def _factorize(texts: Texts, present: np.ndarray, integers: bool) -> tuple[IdMap, np.ndarray]:
    indices = np.full(len(texts), -1, dtype=np.int32)
    ids, indices[present] = IdMap.factorize(texts.select(present), integers=integers)
    return ids, indices


def _strip(texts: Texts) -> Texts:
    starts, ends = texts.starts.copy(), texts.ends.copy()
    # Only a string that starts or ends outside printable ASCII can have space around it.
    edges = np.maximum(texts.byte(0) - ord("!"), texts.byte(-1) - ord("!"))
    doubtful = np.flatnonzero(edges > ord("~") - ord("!"))
    for at, text in zip(doubtful.tolist(), texts.select(doubtful).decode(), strict=True):
        if (stripped := text.strip()) != text:
            starts[at] = ends[at] - len(text.lstrip().encode())
            ends[at] = starts[at] + len(stripped.encode())
    return Texts(texts.text, starts, ends)


def _refuse_long(texts: Texts, role: str) -> None:
    for text in texts.select(texts.widths() > MAX_ID_BYTES).decode()[:1]:
        raise DataError(
            f"The {role} id {shorten(text)} is longer than {MAX_ID_BYTES:,} bytes. "
            f"Check that --{role}-col is the column of ids."
        )


def _all_digits(texts: Texts) -> bool:
    others = np.concatenate([[0], np.cumsum(texts.text - ord("0") > 9)])
    return bool((others[texts.starts] == others[texts.ends]).all())
