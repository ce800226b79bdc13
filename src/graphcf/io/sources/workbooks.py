"""A sheet of an Excel or OpenDocument workbook, as a table."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from graphcf.core.errors import DataError
from graphcf.io.columns.roles import names_user_and_item
from graphcf.io.options import ReadOptions
from graphcf.io.sources.delimited import clean_csv, csv_table, fit_rows
from graphcf.io.sources.layout import MAX_TITLE_ROWS, find_layout
from graphcf.io.sources.lines import find_lines, lines_table
from graphcf.io.sources.text_files import scratch_file
from graphcf.io.tables import SAMPLE_ROWS, Table, empty_log


def sheet_table(path: Path, label: str, options: ReadOptions, scratch: Path, is_log: bool) -> Table:
    try:
        with path.open("rb") as stream:
            workbook = CalamineWorkbook.from_filelike(stream)
        sheet = _choose_sheet(workbook, label, options)
    except CalamineError as error:
        raise DataError(
            f"{label} is not a workbook that can be read ({error}). "
            "If it is a zip archive, unpack it; otherwise save it again as .xlsx or CSV."
        ) from None
    rows, format = list(islice(_rows(sheet), SAMPLE_ROWS)), f"sheet {sheet.name!r}"
    if is_log and (lines := find_lines(rows, label, options, spaced=False)):
        return lines_table([_rows(sheet)], lines, label, format, scratch)
    # Text in a sheet may be in any locale, as in a file with tabs.
    layout = find_layout(rows, label, options, "\t")
    copy = scratch_file(scratch)
    with clean_csv(copy) as write:
        write(fit_rows(_rows(sheet), layout, label))
    return csv_table([copy], layout, label, format)


def _choose_sheet(workbook: CalamineWorkbook, label: str, options: ReadOptions) -> Any:
    """The sheet that was named, or the only one that has data, or the only one that has a log."""
    if options.sheet in workbook.sheet_names:
        return workbook.get_sheet_by_name(options.sheet, load_merged_cells=True)
    visible = [s.name for s in workbook.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
    loaded = (workbook.get_sheet_by_name(name, load_merged_cells=True) for name in visible)
    sheets = [sheet for sheet in loaded if sheet.height] if options.sheet is None else []
    if options.sheet is None and not sheets:
        raise empty_log(label)
    if len(sheets) > 1:
        sheets = [
            sheet
            for sheet in sheets
            if any(map(names_user_and_item, islice(_rows(sheet), MAX_TITLE_ROWS)))
        ]
    if len(sheets) != 1:
        names = ", ".join(map(repr, workbook.sheet_names))
        raise DataError(f"{label} has the sheets {names}. Choose one of them with --sheet.")
    return sheets[0]


def _rows(sheet: Any) -> Iterator[list[str]]:
    """A cell that is merged over several rows, such as a basket's customer, counts in each."""
    merged = defaultdict(list)
    with suppress(CalamineError):  # OpenDocument files do not tell
        for (top, column), (bottom, _) in sheet.merged_cell_ranges:
            merged[top].append((column - sheet.start[1], bottom))
    carried: dict[int, tuple[str, int]] = {}
    for number, cells in enumerate(sheet.iter_rows()):
        row = list(map(_text, cells))
        for column, bottom in merged.get(number, ()):
            if 0 <= column < len(row):
                carried[column] = row[column], bottom
        for column, (text, bottom) in carried.items():
            if number <= bottom:
                row[column] = text
        yield row


def _text(cell: Any) -> str:
    # A sheet keeps every number as a float, exact up to 15 digits.
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e16:
        return str(int(cell))
    return str(cell).strip()
