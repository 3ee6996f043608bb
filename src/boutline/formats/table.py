"""Tables, as people and spreadsheets save them."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, islice
from pathlib import Path

import pandas as pd

from boutline.core.files import replacing
from boutline.core.messages import InputError, format_names
from boutline.formats.content import Content
from boutline.formats.workbook import MAX_ROWS, read_workbook, write_workbook

HEADER_WITHIN_ROWS = 200
DELIMITERS = ",;\t|"

# A spreadsheet runs these as formulas. A plain name or number after a sign can run nothing.
FORMULA = re.compile(r"'*\s*(?:[=@]|[+-](?![\w ./]*$))")


@dataclass(frozen=True)
class Row:
    """One row's cells by column key, and its number as a spreadsheet shows it.

    The first column without a heading has the empty key.
    """

    number: int
    cells: dict[str, str]


@dataclass(frozen=True)
class Table:
    """`headings` maps each column's key to the heading as it was typed.

    `name` is the file's, with the sheet's if there are several. A workbook has no `delimiter`.
    """

    name: str
    delimiter: str
    headings: dict[str, str]
    rows: list[Row]

    def place(self, row: Row) -> str:
        """Say where a row is, for a message."""
        return f"{self.name}, row {row.number}"

    def values(self, key: str) -> set[str]:
        """Return what a column holds, without empty cells."""
        return {row.cells.get(key, "") for row in self.rows} - {""}


@dataclass(frozen=True)
class Sheet:
    """A file or a sheet whose header has been found. `top` is its rows down to the header."""

    name: str
    title: str
    delimiter: str
    top: list[list[str]]
    _body: str | list[list[str]]

    @property
    def keys(self) -> list[str]:
        """The keys of the columns that have a heading."""
        return [key for cell in self.top[-1] if (key := column_key(cell))]

    def lacks(self, missing: Sequence[str], remedy: str) -> InputError:
        """Return the error for columns that it should have."""
        headings = [cell.strip() for cell in self.top[-1] if cell.strip()]
        has = f"Row {len(self.top)} has {format_names(headings, 12)}" if headings else "It is empty"
        names = format_names(missing)
        return InputError(f"{self.name}: there is no column {names}. {has}. {remedy}")

    def table(self, renamed: Mapping[str, str] | None = None) -> Table:
        """Read its rows, with other keys for some columns."""
        headings = [_as_typed(cell) for cell in self.top[-1]]
        # R's write.table numbers the rows in a column that has no place in the header.
        firsts = list(islice(self._lines(), len(self.top), len(self.top) + 2))
        if [(line[:1], len(line) - 1) for line in firsts] == [([n], len(headings)) for n in "12"]:
            headings.insert(0, "")
        keys = [(renamed or {}).get(key, key) for key in map(column_key, headings)]
        if twice := sorted(key for key, count in Counter(keys).items() if key and count > 1):
            place, names = f"{self.name}, row {len(self.top)}", format_names(twice)
            raise InputError(f"{place}: there are two columns named {names}. Rename one.")
        places = {key: column for column, key in reversed(list(enumerate(keys)))}
        rows, first = [], len(self.top)
        for number, line in islice(enumerate(self._lines(), 1), first, None):
            if not any(cells := [_as_typed(cell) for cell in line]):
                continue
            if any(cells[len(keys) :]):
                raise InputError(
                    f"{self.name}, row {number}: there are more cells than the header has columns. "
                    f'Put quotation marks around any value that contains "{self.delimiter}".'
                )
            if (cells := cells + [""] * (len(keys) - len(cells))) != headings:
                rows.append(Row(number, {key: cells[column] for key, column in places.items()}))
        named = {key: heading for key, heading in zip(keys, headings, strict=True) if key}
        return Table(self.name, self.delimiter, named, rows)

    def _lines(self) -> Iterator[list[str]]:
        if isinstance(self._body, str):
            return lines_of(self._body, self.delimiter, self.name, strict=True)
        return iter(self._body)


def lines_of(text: str, delimiter: str, name: str, *, strict: bool) -> Iterator[list[str]]:
    """Yield the cells of each row of delimited text."""
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, strict=strict)
    try:
        yield from reader
    except csv.Error as error:
        if strict:
            raise InputError(
                f"{name}, line {reader.line_num}: it is not a well-formed table ({error}). Look "
                "for a stray quotation mark, or open it in a spreadsheet and save it as CSV."
            ) from error


@lru_cache(2**12)
def column_key(heading: str) -> str:
    """Return the key of a heading: "Start (s)" and "START_S" are both start_s."""
    return re.sub(r"[\W_]+", "_", heading.casefold()).strip("_").replace("behaviour", "behavior")


def squashed(heading: str) -> str:
    """Return what "Start time", "StartTime" and "start.time" have in common."""
    return column_key(heading).replace("_", "")


# How well some column keys fit the table that is wanted.
Fit = Callable[[list[str]], int]


def sheets_of(content: Content, fit: Fit) -> list[Sheet]:
    """Find the header of a text file, or of each sheet of a workbook."""
    path = content.path
    if not content.is_workbook:
        return [sheet_in(content.text, path, fit)]
    grids = {title: rows for title, rows in read_workbook(content).items() if any(map(any, rows))}
    return [
        Sheet(f'{path}, sheet "{title}"', title, "", _top(rows, fit)[1], rows)
        if len(grids) > 1
        else Sheet(str(path), path.stem, "", _top(rows, fit)[1], rows)
        for title, rows in (grids or {"": []}).items()
    ]


def sheet_in(text: str, path: Path, fit: Fit) -> Sheet:
    """Find the delimiter and the header of some text."""
    headers = {
        mark: _top(list(islice(lines_of(text, mark, "", strict=False), HEADER_WITHIN_ROWS)), fit)
        for mark in DELIMITERS
    }
    delimiter = max(headers, key=lambda mark: headers[mark][0])
    return Sheet(str(path), path.stem, delimiter, headers[delimiter][1], text)


def _top(lines: list[list[str]], fit: Fit) -> tuple[tuple[int, int], list[list[str]]]:
    # Of the rows that fit, the widest is the header: a title can hold a column's name too.
    best, top = (0, 0), [list[str]()]
    for number, line in enumerate(lines[:HEADER_WITHIN_ROWS]):
        keys = [key for cell in line if (key := column_key(cell))]
        if (rank := (fit(keys), len(keys))) > best:
            best, top = rank, lines[: number + 1]
    return best, top


def read_table(
    source: Path | Content, required: Collection[str], aliases: Mapping[str, str] | None = None
) -> Table:
    """Read the table whose header names all the required columns.

    `aliases` lists other names for a column, squashed. One counts if it is the only one there.
    """

    def renaming(keys: list[str]) -> dict[str, str]:
        others = {
            wanted: [key for key in keys if squashed(key) in (squashed(wanted), *names.split())]
            for wanted, names in (dict.fromkeys(required, "") | dict(aliases or {})).items()
            if wanted not in keys
        }
        return {matches[0]: wanted for wanted, matches in others.items() if len(matches) == 1}

    def missing(keys: list[str]) -> list[str]:
        present = {*keys, *renaming(keys).values()}
        return [key for key in required if key not in present]

    content = source if isinstance(source, Content) else Content(source)
    sheets = sheets_of(content, lambda keys: len(required) - len(missing(keys)))
    if len(fitting := [sheet.title for sheet in sheets if not missing(sheet.keys)]) > 1:
        raise InputError(
            f"{content.path}: the sheets {format_names(fitting)} could each be the table. Join "
            "them, or hide all but one."
        )
    sheet = min(sheets, key=lambda sheet: len(missing(sheet.keys)))
    if lacking := missing(sheet.keys):
        raise sheet.lacks(lacking, f"The table needs a header row with: {', '.join(required)}.")
    return sheet.table(renaming(sheet.keys))


def _as_typed(cell: str) -> str:
    cell = cell.strip()
    return cell[1:] if cell.startswith("'") and FORMULA.match(cell) else cell


def _as_text(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and FORMULA.match(cell) else cell


def write_table(frame: pd.DataFrame, path: Path) -> None:
    """Write UTF-8 CSV in which no text can act as a formula. `read_table` undoes the marking.

    Excel needs a byte-order mark to read accents. ASCII goes without, as some programs take the
    mark for part of the first heading. A name that ends in .xlsx gets a workbook, and .tsv tabs.
    """
    if path.suffix.lower() == ".xlsx":
        write_xlsx(frame, path)
        return
    separator = "\t" if path.suffix.lower() == ".tsv" else ","
    safe = frame.rename(columns=_as_text)
    for column in safe.select_dtypes(exclude=["number", "bool"]):
        if marked := {
            cell: text for cell in safe[column].unique() if (text := _as_text(cell)) is not cell
        }:
            safe[column] = safe[column].replace(marked)
    text = safe.round(6).to_csv(index=False, lineterminator="\n", sep=separator)
    with replacing(path) as scratch:
        scratch.write_bytes(text.encode("ascii" if text.isascii() else "utf-8-sig"))


def write_xlsx(frame: pd.DataFrame, path: Path) -> None:
    """A cell's type keeps text from being a formula, so only what looks marked is marked."""
    if len(frame) > MAX_ROWS:
        raise InputError(f"{path}: a sheet holds at most {MAX_ROWS:,} rows. Write CSV instead.")
    cells = frame.round(6).astype(object).where(frame.notna(), "")
    rows = chain([list(frame.columns)], cells.to_numpy().tolist())
    safe = ([_as_text(cell) if str(cell).startswith("'") else cell for cell in row] for row in rows)
    with replacing(path) as scratch:
        write_workbook(safe, scratch)
