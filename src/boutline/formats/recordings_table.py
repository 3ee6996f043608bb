"""The recordings table: which files there are, and how they belong together."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from boutline.core.clock import Start, day_comes_first, parse_start
from boutline.core.messages import InputError, as_text, raise_if_any
from boutline.core.recording import Chapter, Recording, Spellings
from boutline.formats.table import Row, Table, column_key, read_table, squashed
from boutline.formats.times import decimal_mark, parse_seconds

STRUCTURE = ("file", "recording", "group")
ALIASES = {"file": "filename filepath path video videofile", "start_time": "", "frame_rate": "fps"}
MEASURED = ("duration_s", "frames", "width", "height", "status", "problem")
USABLE = "usable_s"
SUMMED = "duration_s", USABLE


def read_listing(path: Path) -> Table:
    """Read the table as it stands."""
    return read_table(path, ("file",), ALIASES)


def read_recordings_table(path: Path) -> list[Recording]:
    """Read the recordings in the order of their first rows."""
    table = read_listing(path)
    if not table.rows:
        raise InputError(f"{path} lists no files. `boutline scan` writes a table for a folder.")
    rows_of: dict[str, list[Row]] = {}
    first_row: dict[str, int] = {}
    spelt_name = Spellings()
    errors = []
    for row in table.rows:
        file = row.cells["file"] = row.cells["file"].replace("\\", "/")
        if not file:
            errors.append(f"{table.place(row)}: file is empty. Fill it in, or delete the row.")
        elif (earlier := first_row.setdefault(os.path.normpath(file), row.number)) != row.number:
            errors.append(f'{table.place(row)}: "{file}" is also in row {earlier}. Delete one.')
        name = row.cells.get("recording") or file
        if not file.endswith(name):
            # "Dive 1" and "dive 1" are one recording, but two files are two whatever their names.
            name = spelt_name(name)
        rows_of.setdefault(name, []).append(row)
    # "Site A" and "site a" must be one group, or each would be in the other's training data.
    spelt_group = Spellings()
    grouped = bool(table.values("group"))
    starts, user_columns = read_times(table), user_columns_of(table)
    scanned, recordings = "status" in table.headings and "status" not in user_columns, []
    for name, rows in rows_of.items():
        groups = {spelt_group(group) for row in rows if (group := row.cells.get("group"))}
        if len(groups) > 1:
            errors.append(
                f'{table.place(rows[-1])}: the chapters of "{name}" are in different groups. '
                "Give them one group, or different recording names."
            )
        if not groups and grouped:
            errors.append(
                f"{table.place(rows[0])}: group is empty, but other rows have one. Fill it in: "
                "repeat a group's name, or use a new name if the recording stands alone."
            )
        files = []
        for row in rows:
            chapter = _chapter(row, path.parent, scanned=scanned)
            typed = "" if scanned else row.cells.get("duration_s", "")
            if typed not in ("", "NA") and seconds_in(typed) is None and not chapter.path.exists():
                errors.append(
                    f'{table.place(row)}: duration_s "{typed}" is not a time. Write seconds.'
                )
            columns = {heading: row.cells[key] for key, heading in user_columns.items()}
            files.append(Recording(name, (chapter,), name, columns, starts[row.number]))
        recordings.append(in_sequence(name, files, min(groups, default=name)))
    raise_if_any(errors)
    return recordings


def read_times(table: Table) -> dict[int, Start | None]:
    """Return each row's start, by its number, and rewrite its lengths of time as plain seconds."""
    day_first = day_comes_first(row.cells.get("start_time", "") for row in table.rows)
    marks = {key: decimal_mark(table.values(key), table.delimiter) for key in SUMMED}
    # Alone among commas, "1,800" is as likely to be half an hour as to be two seconds.
    marks = {key: None if mark == table.delimiter == "," else mark for key, mark in marks.items()}
    starts, errors = {}, []
    for row in table.rows:
        try:
            starts[row.number] = parse_start(row.cells.get("start_time", ""), day_first)
        except ValueError:
            errors.append(
                f'{table.place(row)}: start_time "{row.cells["start_time"]}" is no time of day. '
                "Write it as 2024-05-31 14:30:00, or rename the column."
            )
        for key in filter(row.cells.get, SUMMED):
            try:
                row.cells[key] = _plain(parse_seconds(row.cells[key], marks[key]))
            except ValueError as error:
                if key == USABLE and row.cells[key] != "NA":
                    errors.append(f'{table.place(row)}: {key} "{row.cells[key]}" {error}.')
    raise_if_any(errors)
    return starts


def _plain(seconds: float) -> str:
    return f"{seconds:.6f}".rstrip("0").rstrip(".")


def seconds_in(cell: str) -> float | None:
    """Return a length of time that `read_times` could read."""
    return float(cell) if re.fullmatch(r"\d+(\.\d+)?", cell) else None


def in_sequence(name: str, files: Sequence[Recording], group: str) -> Recording:
    """Make one recording of several. Each chapter keeps its own start and columns."""
    if len(files) == 1:
        return replace(files[0], name=name, group=group)
    chapters: list[Chapter] = []
    for file in files:
        alone = replace(file.chapters[0], start=file.start, columns=file.columns)
        chapters += file.chapters if len(file.chapters) > 1 else [alone]
    columns = combined([chapter.columns for chapter in chapters])
    return Recording(name, tuple(chapters), group, columns, files[0].start)


def combined(rows: Sequence[Mapping[str, str]]) -> dict[str, str]:
    """Return the columns of some files together. Lengths add up, and other values are listed."""
    columns = {}
    for heading in dict.fromkeys(heading for row in rows for heading in row):
        cells = [row.get(heading, "") for row in rows]
        if squashed(heading) == "starttime":
            columns[heading] = cells[0]
        elif column_key(heading) in SUMMED and any(map(seconds_in, cells)):
            columns[heading] = _plain(sum(seconds_in(cell) or 0 for cell in cells))
        else:
            columns[heading] = "; ".join(dict.fromkeys(map(Spellings(), filter(None, cells))))
    return columns


def _chapter(row: Row, folder: Path, *, scanned: bool) -> Chapter:
    """A length that was typed is rounded, so it counts only if the file is not there to measure."""
    file, rate = row.cells["file"], rate_in(row.cells.get("frame_rate", ""))
    path, length_s = located(file, folder), seconds_in(row.cells.get("duration_s", ""))
    trusted = row.cells.get("status") == "ok" if scanned else length_s and not os.path.exists(path)  # noqa: PTH110
    return Chapter(file, path, length_s if trusted else None, rate)


def rate_in(cell: str) -> float | None:
    """Return the frames a second that a cell states, if it does."""
    is_number = re.fullmatch(r"\d{1,4}([.,]\d+)?", cell)
    return (float(cell.replace(",", ".")) or None) if is_number else None


def user_columns_of(table: Table) -> dict[str, str]:
    """Map the keys of the user's columns to their headings. "Status" may be an animal's."""
    states = {cell.casefold() for cell in table.values("status")}
    scanned = states and states <= {"ok", "partial", "unreadable"} and "frames" in table.headings
    reserved = STRUCTURE + MEASURED if scanned else STRUCTURE
    return {key: heading for key, heading in table.headings.items() if key not in reserved}


def relative_name(file: Path, folder: Path) -> str:
    """Return the path that leads from a table's folder to a file. `located` follows it."""
    parts, home = file.absolute().parts, folder.absolute().parts
    if len(parts) > len(home) and parts[: len(home)] == home and ".." not in file.parts:
        return as_text("/".join(parts[len(home) :]))
    try:
        real = Path(os.path.realpath(file.parent), file.name)
        return as_text(Path(os.path.relpath(real, os.path.realpath(folder))).as_posix())
    except ValueError:
        # On Windows, no relative path leads to another drive.
        return as_text(file.absolute().as_posix())


def located(name: str, folder: Path) -> Path:
    """Return the file that `relative_name` gave a name for."""
    raw = re.sub("%([89A-F][0-9A-F])", lambda byte: chr(0xDC00 + int(byte[1], 16)), name)
    return folder / (raw if raw != name and os.path.lexists(folder / raw) else name)


def recordings_frame(recordings: Iterable[Recording], folder: Path) -> pd.DataFrame:
    """Lay out a table that is to be kept in `folder`."""
    return pd.DataFrame(
        {"file": relative_name(chapter.path, folder), "recording": recording.name}
        | {"group": recording.group, **(chapter.columns or recording.columns)}
        for recording in recordings
        for chapter in recording.chapters
    )


def single_files(videos: Iterable[Path], folder: Path) -> list[Recording]:
    """Make each video a recording and a group of its own, named by its path from `folder`."""
    names = ((relative_name(video, folder), video) for video in videos)
    return [Recording(name, (Chapter(name, video),), name) for name, video in names]
