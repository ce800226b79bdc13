"""A sheet of an Excel or OpenDocument workbook, as a table."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from graphcf.data.columns import VOCABULARY, matching
from graphcf.data.layout import MAX_TITLE_ROWS, rows_layout
from graphcf.data.options import ReadOptions
from graphcf.data.tables import SAMPLE_ROWS, Table
from graphcf.data.text_files import clean_csv, csv_table, fit_rows, scratch_file
from graphcf.errors import DataError


def sheet_table(path: Path, label: str, options: ReadOptions, scratch: Path) -> Table:
    try:
        with path.open("rb") as stream:
            workbook = CalamineWorkbook.from_filelike(stream)
        sheet = _choose_sheet(workbook, label, options)
    except CalamineError as error:
        raise DataError(
            f"{label} is not a workbook that can be read ({error}). "
            "If it is a zip archive, unpack it; otherwise save it again as .xlsx or CSV."
        ) from None
    layout = rows_layout(list(islice(_rows(sheet), SAMPLE_ROWS)), label, options)
    copy = scratch_file(scratch)
    with clean_csv(copy) as write:
        write(fit_rows(_rows(sheet), layout, label))
    return csv_table([copy], layout, label, f"sheet {sheet.name!r}")


def _choose_sheet(workbook: CalamineWorkbook, label: str, options: ReadOptions) -> Any:
    """The sheet that was named, or the only one that has data, or the only one that has a log."""
    if options.sheet in workbook.sheet_names:
        return workbook.get_sheet_by_name(options.sheet)
    visible = [s.name for s in workbook.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
    sheets = [workbook.get_sheet_by_name(name) for name in visible] if options.sheet is None else []
    sheets = [sheet for sheet in sheets if sheet.height]
    if options.sheet is None and not sheets:
        raise DataError(f"{label} is empty. It needs a row for each user and item.")
    if len(sheets) > 1:
        sheets = [
            sheet
            for sheet in sheets
            if any(map(_names_a_log, islice(_rows(sheet), MAX_TITLE_ROWS)))
        ]
    if len(sheets) != 1:
        names = ", ".join(map(repr, workbook.sheet_names))
        raise DataError(f"{label} has the sheets {names}. Choose one of them with --sheet.")
    return sheets[0]


def _names_a_log(row: list[str]) -> bool:
    return all(matching(row, VOCABULARY[role]) for role in ("user", "item"))


def _rows(sheet: Any) -> Iterator[list[str]]:
    return ([_text(cell) for cell in row] for row in sheet.iter_rows())


def _text(cell: Any) -> str:
    # A sheet keeps every number as a float, exact up to 15 digits.
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e16:
        return str(int(cell))
    return str(cell).strip()
