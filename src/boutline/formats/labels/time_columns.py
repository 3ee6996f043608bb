"""The times of a spreadsheet's rows, in whichever unit and spelling its columns have."""

import math
import re
from collections.abc import Mapping

from boutline.core.choices import Choices, Unit, with_option
from boutline.core.errors import InputError
from boutline.formats.labels.columns import TIMES, unit_of
from boutline.formats.table import Row, Table
from boutline.formats.times import TWO_FACED, decimal_mark, parse_seconds

PER_S = {"ms": 1000, "min": 1 / 60}
EMPTY = ("", "na", "n/a", "-")
WHOLE_MINUTES = re.compile(r"(\d+):(\d\d):00(?:[.,]0+)?")
# As a mark, this makes the separator in 1,250 one of thousands.
NO_MARK = "none"


class TimeColumns:
    """With `in_frames`, the times are frame numbers, which only a rate or the video can convert."""

    def __init__(self, table: Table, columns: Mapping[str, str], choices: Choices) -> None:
        self._table = table
        self._keys = {role: key for role, key in columns.items() if role in TIMES}
        self._units: dict[str, Unit | None] = {
            role: choices.unit or unit_of(key) for role, key in self._keys.items()
        }
        # "start_ms, duration" are both in milliseconds.
        first = self._units.get("start") or self._units.get("end")
        self._units = {role: unit or first for role, unit in self._units.items()}
        units = set(self._units.values())
        self.in_frames = "frames" in units
        if self.in_frames and len(units) > 1:
            raise InputError(
                f"{table.name} has one time in frames and another not. Choose two columns of one "
                f"unit, as in {with_option('--column start=NAME --column end=NAME')}."
            )
        cells = {cell for key in self._keys.values() for cell in table.values(key)}
        self._mark = decimal_mark(cells, table.delimiter)
        if units <= {"ms", "frames"}:
            sure = (cell for cell in cells if not TWO_FACED.fullmatch(cell))
            self._mark = decimal_mark(sure, table.delimiter) or NO_MARK
        self._slipped = self._taken_for_hours(cells, choices.unit or first)

    def _taken_for_hours(self, cells: set[str], unit: Unit | None) -> bool:
        """Typed into a spreadsheet, 1:23 becomes 1 h 23 min, and 25:30 is saved as 25:30:00."""
        long = [cell for cell in cells if cell.count(":") == 2]
        whole = [found for cell in long if (found := WHOLE_MINUTES.fullmatch(cell))]
        if not long or len(whole) < len(long) or unit == "h:mm:ss":
            return False
        if unit == "mm:ss":
            return True
        mixed = any(cell.count(":") == 1 for cell in cells)
        if not self._table.delimiter or (mixed and all(int(found[1]) >= 24 for found in whole)):
            raise InputError(
                f'{self._table.name}: times such as "{max(long)}" are all whole minutes, as when '
                "a spreadsheet takes minutes and seconds for hours and minutes. If it did, use "
                f"{with_option('--unit mm:ss')}. If they are right, use --unit h:mm:ss."
            )
        return False

    def has(self, row: Row, role: str) -> bool:
        """Whether there is such a column, and the row has something in it."""
        return role in self._keys and row.cells[self._keys[role]].casefold() not in EMPTY

    def heading(self, role: str) -> str:
        """Return a column's heading as it was typed."""
        return self._table.headings[self._keys[role]]

    def of(self, row: Row, role: str) -> float:
        """Return seconds or a frame number. The ValueError names the column and the remedy."""
        cell, unit = row.cells[self._keys[role]], self._units[role]
        if not self.has(row, role):
            raise ValueError(f"{self.heading(role)} is empty. Fill it in, or delete the row")
        if role == "end" and cell.casefold() == "inf":
            return math.inf
        try:
            if self._slipped and (whole := WHOLE_MINUTES.fullmatch(cell)):
                return 60.0 * int(whole[1]) + int(whole[2])
            value = parse_seconds(cell, self._mark)
            if ":" in cell and unit == "frames":
                raise ValueError("is not a frame number. Correct it")
            if ":" not in cell and value and unit in ("mm:ss", "h:mm:ss"):
                raise ValueError(f"is not {unit}. Write it with colons, as in 1:23.5")
        except ValueError as error:
            raise ValueError(f'{self.heading(role)} "{cell}" {error}') from error
        return value if ":" in cell else round(value / PER_S.get(unit or "", 1), 6)
