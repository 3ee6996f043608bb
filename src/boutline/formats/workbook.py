"""The sheets of Excel and LibreOffice, as the text of their cells."""

import io
import math
import re
from collections.abc import Iterable, Sequence
from datetime import date, datetime, time, timedelta
from pathlib import Path
from zipfile import ZipFile

import xlsxwriter
from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    CellError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from boutline.core.errors import InputError
from boutline.formats.content import DAMAGED_ZIP, ZIP, Content
from boutline.formats.sheet_extent import check_extents, opened_extent, stored_extents

MOST_ROWS = 1_048_575
MERGED_ROWS = re.compile(rb'<table:table-cell [^<>]*number-rows-spanned="(?!1")')
# A length of time that was formatted as a date comes back as a moment soon after this.
DAY_ZERO = datetime(1899, 12, 31)


def read_workbook(content: Content) -> dict[str, list[list[str]]]:
    """Return the rows of each visible sheet. Times become h:mm:ss."""
    try:
        if zipped := content.data.startswith(ZIP):
            check_extents(content.path, stored_extents(content))
        book = CalamineWorkbook.from_filelike(io.BytesIO(content.data))
        merged = b"opendocument" not in content.data[:100]
        if not merged:
            _refuse_merged_rows(content)
        sheets = [
            book.get_sheet_by_name(about.name, load_merged_cells=merged)
            for about in book.sheets_metadata
            if about.typ == SheetTypeEnum.WorkSheet and about.visible == SheetVisibleEnum.Visible
        ]
    except (CalamineError, *DAMAGED_ZIP) as error:
        raise InputError(
            f"{content.path} cannot be opened as a workbook ({error}). Save it again as XLSX or "
            "CSV, without a password."
        ) from error
    if not zipped:
        check_extents(content.path, map(opened_extent, sheets))
    return {sheet.name: _rows(sheet, merged) for sheet in sheets}


def hidden_sheets(content: Content) -> list[str]:
    """Name those that `read_workbook` passed over."""
    sheets = CalamineWorkbook.from_filelike(io.BytesIO(content.data)).sheets_metadata
    return [about.name for about in sheets if about.visible != SheetVisibleEnum.Visible]


def _rows(sheet: CalamineSheet, merged: bool) -> list[list[str]]:
    """A cell merged down over several rows holds for each."""
    cells = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    rows = [list(map(_text, row)) for row in cells]
    for (top, column), (bottom, _) in sheet.merged_cell_ranges if merged else ():
        for row in rows[top + 1 : bottom + 1]:
            row[column : column + 1] = rows[top][column : column + 1]
    return rows


def _refuse_merged_rows(content: Content) -> None:
    """calamine cannot say which cells of an ODS file are merged, so all but the first are empty."""
    if MERGED_ROWS.search(ZipFile(io.BytesIO(content.data)).read("content.xml")):
        raise InputError(
            f"{content.path} has cells that are merged over several rows, which cannot be read "
            "from an ODS file. Save it as XLSX, or split those cells and fill in each row."
        )


def _text(cell: object) -> str:
    if isinstance(cell, CellError):
        return cell.value
    if isinstance(cell, time):
        cell = datetime.combine(DAY_ZERO, cell)
    if isinstance(cell, date) and cell.year <= 1900:
        cell = datetime.fromisoformat(cell.isoformat()) - DAY_ZERO
    if isinstance(cell, timedelta):
        minutes, milliseconds = divmod(round(1000 * cell.total_seconds()), 60_000)
        return f"{minutes // 60}:{minutes % 60:02}:{milliseconds / 1000:06.3f}"
    return f"{cell:.15g}" if isinstance(cell, float) else str(cell)


def write_workbook(rows: Iterable[Sequence[object]], path: Path) -> None:
    """Write one sheet, in which text is never a formula or a link."""
    # In memory, since XlsxWriter hides a full disk behind an error of its own.
    with xlsxwriter.Workbook(packed := io.BytesIO(), {"in_memory": True}) as book:
        sheet = book.add_worksheet()
        sheet.freeze_panes(1, 0)
        for number, row in enumerate(rows):
            for column, cell in enumerate(row):
                if isinstance(cell, int | float) and math.isfinite(cell):
                    sheet.write_number(number, column, cell)
                elif text := str(cell):
                    # XlsxWriter passes on text between <r> and </r> as markup.
                    sheet.write_string(number, column, " " * text.startswith("<r>") + text)
        sheet.autofit()
    path.write_bytes(packed.getbuffer())
