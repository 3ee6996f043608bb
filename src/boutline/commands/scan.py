"""`scan`: what is there, and what is damaged."""

import os
from collections.abc import Mapping
from contextlib import closing
from dataclasses import asdict
from pathlib import Path

import pandas as pd

from boutline.core.diagnostics import Diagnostics
from boutline.core.files import back_up
from boutline.core.messages import InputError, format_duration, pluralize
from boutline.core.recording import Recording, name_key, video_name
from boutline.core.threads import ordered_map
from boutline.footage.recordings import file_key, find_recordings
from boutline.formats.output_file import check_output
from boutline.formats.recordings_table import (
    MEASURED,
    located,
    rate_in,
    read_listing,
    relative_name,
    user_columns_of,
)
from boutline.formats.table import column_key, squashed, write_table
from boutline.video.container import read_header
from boutline.video.health import Health, examine
from boutline.video.index import NO_RATE

MAX_WORKERS = 4


def scan(
    footage: str | Path,
    out: str | Path | None = None,
    *,
    quick: bool = False,
    fps: float | None = None,
    quiet: bool = False,
) -> pd.DataFrame:
    """List the videos in a recordings table, and check each of them for damage.

    You can add your own columns to the table, such as the site, and then give it to the other
    functions as their `footage`.

    Args:
        footage: The path of a video, a folder of videos, or a recordings table.
        out: The file to write the table to, if any. If it exists, its rows and your own columns are
            kept, and new videos are added.
        quick: Whether to skip decoding the videos. This is faster, but misses garbled pictures.
        fps: The frame rate of raw video streams that do not state one.
        quiet: Whether to print only problems, and no progress.

    Returns:
        The recordings table, with a row for each video file. Its `status` is "ok", "partial" or
        "unreadable", and `problem` says what is wrong. The table's `attrs["failures"]` lists the
        files and folders that could not be read.

    Raises:
        InputError: There is no video at `footage`, or `out` exists and is not a recordings table.

    Examples:
        >>> recordings = boutline.scan("footage")
        >>> recordings[["file", "duration_s", "status"]]
                     file  duration_s status
        0  site1/0001.mp4        12.0     ok
        1  site2/0007.mp4        12.0     ok
    """
    footage, diagnostics = Path(footage), Diagnostics(quiet=quiet)
    if fps is not None and not 0 < fps < 10**4:
        raise InputError(f"--fps is {fps:g}. Give the frames a second, such as 25 or 29.97.")
    home = Path(out).parent if out else footage if footage.is_dir() else footage.parent
    if out:
        check_output(Path(out), (), "recordings table", read_listing)
    earlier = out and Path(out).exists() and Path(out).stat().st_size
    rows = _rows_to_keep(Path(out), home) if out and earlier else {}
    _add_new_files(rows, footage, home, diagnostics)
    sizes = [path.stat().st_size if path.is_file() else 0 for path in map(Path, rows)]

    def examined(key: str) -> Health:
        return _examine(Path(key), rows[key], quick=quick, fps=fps)

    healths = ordered_map(examined, rows, min(os.cpu_count() or 1, MAX_WORKERS))
    with diagnostics.task("Checking files", sum(sizes)) as advance, closing(healths):
        for row, health, size in zip(rows.values(), healths, sizes, strict=True):
            row.update(asdict(health))
            advance(size)
            if health.status != "ok":
                report = diagnostics.fail if health.status == "unreadable" else diagnostics.note
                report(f"{row['file']}: {health.problem}")
    first: dict[str, str] = {}
    table = pd.DataFrame(
        {first.setdefault(squashed(heading), heading): cell for heading, cell in row.items()}
        for row in rows.values()
    )
    table = table[[*table.columns.drop(list(MEASURED)), *MEASURED]].astype(
        {"duration_s": float, "frames": "Int64", "width": "Int64", "height": "Int64"}
    )
    if out:
        back_up(Path(out))
        write_table(table, Path(out))
    counts = table["status"].value_counts()
    states = ", ".join(f"{count} {state}" for state, count in counts.items())
    diagnostics.info(
        f"{pluralize(len(table), 'file')}, {format_duration(table['duration_s'].sum())}: {states}."
    )
    table.attrs["failures"] = diagnostics.failures
    return table


def _examine(path: Path, row: dict[str, object], *, quick: bool, fps: float | None) -> Health:
    """Also fill in the row's rate and start, where the user gave none."""
    keys = {squashed(heading): heading for heading in row}
    health = examine(path, quick=quick)
    if health.problem == NO_RATE:
        heading = keys.get("framerate") or keys.get("fps", "frame_rate")
        if rate := fps or rate_in(str(row.get(heading, ""))):
            row[heading], health = f"{rate:g}", examine(path, rate, quick=quick)
    if "starttime" not in keys and (created := read_header(path).created):
        row["start_time"] = created
    return health


def _add_new_files(
    rows: dict[str, dict[str, object]], footage: Path, home: Path, diagnostics: Diagnostics
) -> None:
    taken = {name_key(str(row["recording"])) for row in rows.values()}
    for recording in find_recordings(footage, diagnostics):
        new = [chapter for chapter in recording.chapters if file_key(chapter.path) not in rows]
        name = _name_in_table(recording.name, recording, home)
        group = _name_in_table(recording.group, recording, home)
        if len(new) == len(recording.chapters) and name_key(name) in taken:
            raise InputError(
                f'The table already has a recording "{name}" with other files, and these would '
                "become its chapters. Rename one, or give another table with -o."
            )
        for chapter in new:
            rows[file_key(chapter.path)] = {
                "file": relative_name(chapter.path, home),
                "recording": name,
                "group": group,
                **_without_clashes(chapter.columns or recording.columns),
            }


def _name_in_table(name: str, recording: Recording, home: Path) -> str:
    """Cameras reuse file names, so only the path from the table tells two cards apart."""
    first = recording.chapters[0]
    if name == first.name or name.startswith(video_name(first.name) or "\0"):
        return relative_name(first.path.with_name(name.rpartition("/")[2]), home)
    return name


def _without_clashes(columns: Mapping[str, str]) -> dict[str, str]:
    return {
        f"recording_{heading}" if column_key(heading) in MEASURED else heading: value
        for heading, value in columns.items()
    }


def _rows_to_keep(table_path: Path, home: Path) -> dict[str, dict[str, object]]:
    table = read_listing(table_path)
    rows: dict[str, dict[str, object]] = {}
    headings = user_columns_of(table)
    for row in table.rows:
        file = row.cells["file"].replace("\\", "/")
        recording = row.cells.get("recording") or file
        columns = _without_clashes({heading: row.cells[key] for key, heading in headings.items()})
        group = row.cells.get("group", recording)
        key = file_key(located(file, home))
        if not file or key in rows:
            problem = "is listed twice" if file else "is empty"
            raise InputError(f"{table.place(row)}: file {problem}. Correct or delete the row.")
        rows[key] = {"file": file, "recording": recording, "group": group, **columns}
    return rows
