"""The tracks table: recording, subject, time_s, x1, y1, x2, y2."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from boutline.core.errors import InputError, refuse_all
from boutline.core.recording import Spellings
from boutline.core.spans import Floats
from boutline.formats.content import Content
from boutline.formats.table import Row, read_table
from boutline.formats.times import decimal_mark, parse_seconds

CORNERS = ("x1", "y1", "x2", "y2")
REQUIRED = ("recording", "subject", "time_s", *CORNERS)
ALIASES = {
    "recording": "video file filename clip",
    "subject": "animal individual track trackid id",
    "time_s": "time timesec timeseconds seconds",
    "x1": "xmin left xtl",
    "y1": "ymin top ytl",
    "x2": "xmax right xbr",
    "y2": "ymax bottom ybr",
}
LARGEST_PIXEL = 100_000


@dataclass(frozen=True)
class TrackRows:
    """One subject's rows under one name, in order: the time, then the box or four NaN.

    Other programs may count `in_frames`, at a `rate` if they state one, and have their boxes in a
    picture of another `size`. A recording that is `guessed` was taken from a file's name.
    """

    recording: str
    subject: str
    values: Floats
    place: str
    in_frames: bool = False
    rate: float = 0.0
    size: tuple[float, float] | None = None
    guessed: bool = False


def tracks_frame(tracks: Sequence[TrackRows]) -> pd.DataFrame:
    """Lay out rows that are in seconds and pixels."""
    rows = [(one.recording, one.subject, *row) for one in tracks for row in one.values.tolist()]
    return pd.DataFrame(rows, columns=list(REQUIRED)).round(dict.fromkeys(CORNERS, 1))


def read_tracks_table(content: Content) -> list[TrackRows]:
    """Read every row, or raise one error that lists the rows to mend."""
    path, table = content.path, read_table(content, REQUIRED, ALIASES)
    if not table.rows:
        raise InputError(f"{path} has a header but no rows, so no animal was found in the footage.")
    mark = decimal_mark((row.cells[c] for row in table.rows for c in REQUIRED[2:]), table.delimiter)
    found: dict[tuple[str, str], dict[float, tuple[Row, list[float]]]] = defaultdict(dict)
    spelt, problems = Spellings(), []
    for row in table.rows:
        try:
            time_s, box = _values(row, mark)
        except ValueError as error:
            problems.append(f"{table.place(row)}: {error}.")
            continue
        own = found[row.cells["recording"], spelt(row.cells["subject"])]
        earlier, known = own.setdefault(time_s, (row, box))
        if known != box:
            problems.append(
                f'{table.place(row)}: "{row.cells["subject"]}" has another box at this time, in '
                f"row {earlier.number}. Give each animal a subject of its own."
            )
    refuse_all(problems)
    tracks = [
        TrackRows(
            *key,
            np.array([[time_s, *own[time_s][1]] for time_s in sorted(own)]),
            table.place(next(iter(own.values()))[0]),
        )
        for key, own in found.items()
    ]
    for one in tracks:
        if (one.values[:, 1:] <= 2).all(axis=1).any() and not (one.values[:, 1:] > 2).any():
            raise InputError(
                f'{one.place}: no corner of "{one.subject}" is above 2. Give corners in pixels, '
                "not as shares of the picture."
            )
    return tracks


def _values(row: Row, mark: str | None) -> tuple[float, list[float]]:
    def number(column: str) -> float:
        cell = row.cells[column]
        # A detector's box can reach past the picture's edge.
        negative = column in CORNERS and cell.startswith("-")
        try:
            value = parse_seconds(cell[negative:], mark)
        except ValueError as error:
            remedy = error if column == "time_s" else "is not a number of pixels, such as 412.5"
            raise ValueError(f'{column} "{cell}" {remedy}') from error
        return -value if negative else value

    if empty := [column for column in REQUIRED[:3] if not row.cells[column]]:
        raise ValueError(f"{empty[0]} is empty. Fill it in, or delete the row")
    if all(row.cells[column].casefold() in ("", "na", "nan") for column in CORNERS):
        return number("time_s"), [math.nan] * 4
    x1, y1, x2, y2 = box = [number(column) for column in CORNERS]
    if x2 <= x1 or y2 <= y1 or max(map(abs, box)) > LARGEST_PIXEL:
        raise ValueError(
            f"the box from ({x1:g}, {y1:g}) to ({x2:g}, {y2:g}) is impossible. Give the top left "
            "and bottom right corners in pixels, not a width and a height"
        )
    return number("time_s"), box
