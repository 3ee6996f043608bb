"""Delimited text, as people and spreadsheets save it."""

import csv
import io
import re
from collections.abc import Collection
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import chardet
import pandas as pd

from boutline.core.errors import InputError
from boutline.core.files import replacing
from boutline.core.wording import some

LARGEST_MB = 200
HEADER_WITHIN_ROWS = 50
WORKBOOKS = (".xlsx", ".xls", ".xlsm", ".ods", ".numbers")
# What spreadsheets save in. Among all encodings, a few accents often look like an obscure one.
ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "mac_roman"),
    *("cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256"),
    *("cp874", "cp932", "cp949", "gb18030", "big5hkscs"),
)

# A spreadsheet runs these as formulas. A plain name or number after a sign can run nothing.
FORMULA = re.compile(r"'*\s*(?:[=@]|[+-](?![\w ./]*$))")


@dataclass(frozen=True)
class Row:
    """One row's cells by column key, and its number as a spreadsheet shows it."""

    number: int
    cells: dict[str, str]


@dataclass(frozen=True)
class Table:
    """`headings` maps each column's key to the heading as it was typed."""

    path: Path
    delimiter: str
    headings: dict[str, str]
    rows: list[Row]

    def place(self, row: Row) -> str:
        """Say where a row is, for a message."""
        return f"{self.path}, row {row.number}"


def column_key(heading: str) -> str:
    """Return the key of a heading: "Start (s)" and "START_S" are both start_s."""
    return re.sub(r"\W+", "_", heading.casefold()).strip("_").replace("behaviour", "behavior")


def read_table(path: Path, required: Collection[str]) -> Table:
    """Read the table whose header is the first row that names all the required columns."""
    text = _read_text(path)
    try:
        delimiter, header_at = _find_header(path, text, required)
        lines = list(csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, strict=True))
    except csv.Error as error:
        raise InputError(
            f"{path} is not a well-formed table ({error}). Look for a stray quotation mark, "
            "or open it in a spreadsheet and save it as CSV."
        ) from error
    headings = [_as_typed(cell) for cell in lines[header_at]]
    keys = [column_key(heading) for heading in headings]
    if twice := sorted({key for key in keys if key and keys.count(key) > 1}):
        raise InputError(
            f"{path}, row {header_at + 1}: there are two columns named {some(twice)}. Rename one."
        )
    rows = []
    for number, line in enumerate(lines[header_at + 1 :], header_at + 2):
        cells = [_as_typed(cell) for cell in line] + [""] * (len(keys) - len(line))
        if not any(cells) or cells == headings:
            continue
        if any(cells[len(keys) :]):
            raise InputError(
                f"{path}, row {number}: there are more cells than the header has columns. "
                f'Put quotation marks around any value that contains "{delimiter}".'
            )
        rows.append(Row(number, {k: cell for k, cell in zip(keys, cells, strict=False) if k}))
    return Table(path, delimiter, {k: h for k, h in zip(keys, headings, strict=True) if k}, rows)


def _read_text(path: Path) -> str:
    if not path.is_file():
        raise InputError(f"{path}: there is no such file. Check the path.")
    if path.suffix.lower() in WORKBOOKS:
        raise InputError(f"{path} is a workbook. Save the sheet as CSV and give that file.")
    if path.stat().st_size > LARGEST_MB * 1e6:
        raise InputError(f"{path} is over {LARGEST_MB} MB, too large for a table. Check the path.")
    data = path.read_bytes()
    encoding = chardet.detect(
        data, max_bytes=len(data) + 1, prefer_superset=True, include_encodings=ENCODINGS
    )["encoding"]
    if encoding is None:
        raise InputError(f"{path} is not text. Give a table saved as CSV.")
    return data.decode(encoding)


def _find_header(path: Path, text: str, required: Collection[str]) -> tuple[str, int]:
    # Of the rows that fit, the widest is the header: a title can hold a column's name too.
    best, found = (0, 0), (",", 0, list[str]())
    for delimiter in ",;\t|":
        reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter)
        for at, line in enumerate(islice(reader, HEADER_WITHIN_ROWS)):
            keys = [key for cell in line if (key := column_key(cell))]
            if (fit := (len(set(required) & set(keys)), len(keys))) > best:
                best, found = fit, (delimiter, at, keys)
    delimiter, at, keys = found
    if missing := [key for key in required if key not in keys]:
        has = f"Row {at + 1} has {some(keys, 10)}" if keys else "The file is empty"
        raise InputError(
            f"{path}: there is no column {some(missing)}. {has}. "
            f"The table needs a header row with: {', '.join(required)}."
        )
    return delimiter, at


def _as_typed(cell: str) -> str:
    cell = cell.strip()
    return cell[1:] if cell.startswith("'") and FORMULA.match(cell) else cell


def _as_text(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and FORMULA.match(cell) else cell


def write_table(frame: pd.DataFrame, path: Path) -> None:
    """Write UTF-8 CSV in which no text can act as a formula. `read_table` undoes the marking."""
    safe = frame.rename(columns=_as_text)
    for column in safe.select_dtypes(exclude=["number", "bool"]):
        safe[column] = safe[column].map(_as_text)
    with replacing(path) as scratch:
        safe.round(6).to_csv(scratch, index=False, lineterminator="\n")
