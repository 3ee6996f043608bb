"""How far the sheets of a workbook reach.

calamine makes room for every cell up to the farthest, so one stray cell can take gigabytes.
"""

import io
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple
from zipfile import ZipFile

from python_calamine import CalamineSheet
from xlsxwriter.utility import xl_cell_to_rowcol, xl_col_to_name

from boutline.core.errors import InputError
from boutline.formats.content import Content

MOST_CELLS = 20_000_000
# Beyond the first million cells, one in twenty must hold something.
MOST_SPARSE_CELLS, CELLS_PER_FILLED = 1_000_000, 20
XLSX_CELL = re.compile(rb'<(?:\w+:)?c [^>]*?\br="([A-Z]{1,3})(\d{1,7})"[^>]*(?<!/)>')
ODS_TAG = re.compile(rb"<table:(?:covered-)?table(-row|-cell|)(?=[\s/>])([^<>]*)>")
ODS_REPEATS = re.compile(rb'number-(?:rows|columns)-repeated="(\d+)"')


class Extent(NamedTuple):
    """The last row and column that hold anything, and how many cells do."""

    rows: int
    columns: int
    filled: int


def check_extents(path: Path, extents: Iterable[Extent]) -> None:
    """Refuse sheets that span too many cells, or far more than they fill."""
    sheets = sorted(extents, key=lambda sheet: sheet.rows * sheet.columns)
    spans = [sheet.rows * sheet.columns for sheet in sheets]
    allowed = MOST_SPARSE_CELLS + CELLS_PER_FILLED * sum(sheet.filled for sheet in sheets)
    if sum(spans) > allowed or max(spans, default=0) > MOST_CELLS:
        rows, columns, filled = sheets[-1]
        raise InputError(
            f"{path} has a sheet that reaches to column {xl_col_to_name(columns - 1)} and row "
            f"{rows:,}, with {filled:,} of those {spans[-1]:,} cells filled. It is too large to "
            "read. Delete any stray cells (Ctrl-End goes to the last), or save as CSV."
        )


def stored_extents(content: Content) -> Iterator[Extent]:
    """Measure the sheets of an XLSX or ODS file before calamine opens it."""
    archive = ZipFile(io.BytesIO(content.data))
    content.check_size(sum(member.file_size for member in archive.infolist()))
    for name in archive.namelist():
        if name == "content.xml":
            yield from _ods_extents(archive.read(name))
        elif "worksheets/" in name and (cells := XLSX_CELL.findall(archive.read(name))):
            column = max({letters for letters, _ in cells}, key=lambda text: (len(text), text))
            columns = xl_cell_to_rowcol(f"{column.decode()}1")[1] + 1
            yield Extent(max(int(row) for _, row in cells), columns, len(cells))


def _ods_extents(xml: bytes) -> Iterator[Extent]:
    """ODS numbers no cell. It says how often each row and cell is repeated."""
    extent, row, column, height = Extent(0, 0, 0), 0, 0, 1
    for part, attributes in (tag.groups() for tag in ODS_TAG.finditer(xml)):
        repeats = int(stated[1]) if (stated := ODS_REPEATS.search(attributes)) else 1
        if not part:
            yield extent
            extent, row = Extent(0, 0, 0), 0
        elif part == b"-row":
            row, column, height = row + repeats, 0, repeats
        else:
            column += repeats
            if b"office:value" in attributes or b"table:formula" in attributes:
                extent = Extent(row, max(extent.columns, column), extent.filled + repeats * height)
    yield extent


def opened_extent(sheet: CalamineSheet) -> Extent:
    """Measure a sheet of an XLS file, a format that cannot span over 17 million cells."""
    if not sheet.end:
        return Extent(0, 0, 0)
    filled = sum(len(row) - row.count("") for row in sheet.iter_rows())
    return Extent(sheet.end[0] + 1, sheet.end[1] + 1, filled)
