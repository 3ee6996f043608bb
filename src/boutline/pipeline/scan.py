"""`scan`: what is there, and what is damaged."""

import os
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path

import pandas as pd

from boutline.core.errors import InputError
from boutline.core.files import back_up
from boutline.core.recording import name_key
from boutline.core.wording import counted, length
from boutline.formats.recordings_table import MEASURED, own_columns, relative_name
from boutline.formats.table import column_key, read_table, write_table
from boutline.pipeline.footage import file_key, find_recordings
from boutline.pipeline.progress import Progress
from boutline.video.health import examine

MOST_WORKERS = 4


def scan(
    footage: str | Path, out: str | Path | None = None, *, quick: bool = False, quiet: bool = False
) -> pd.DataFrame:
    """Return a recordings table with each file's length, size and state, and write it to `out`.

    If `out` exists, its rows and the user's own columns are kept, and new files are added.
    `quick` does not decode the files through, and so misses garbled pictures.
    """
    footage, progress = Path(footage), Progress(quiet=quiet)
    home = Path(out).parent if out else footage if footage.is_dir() else footage.parent
    rows = _rows_to_keep(Path(out), home) if out and Path(out).exists() else {}
    _add_found(rows, footage, home, progress)
    paths = [Path(key) for key in rows]
    sizes = [path.stat().st_size if path.is_file() else 0 for path in paths]
    pool = ThreadPoolExecutor(min(os.cpu_count() or 1, MOST_WORKERS))
    try:
        with progress.task("Checking files", sum(sizes)) as advance:
            healths = pool.map(lambda path: examine(path, quick=quick), paths)
            for row, health, size in zip(rows.values(), healths, sizes, strict=True):
                row.update(asdict(health))
                advance(size)
                if health.status != "ok":
                    heading = "Failed" if health.status == "unreadable" else "Note"
                    progress.warn(f"{row['file']}: {health.problem}", heading)
    finally:
        pool.shutdown(cancel_futures=True)
    table = pd.DataFrame(list(rows.values()))
    table = table[[*table.columns.drop(list(MEASURED)), *MEASURED]].astype(
        {"duration_s": float, "frames": "Int64", "width": "Int64", "height": "Int64"}
    )
    if out:
        back_up(Path(out))
        write_table(table, Path(out))
    states = ", ".join(f"{n} {state}" for state, n in table["status"].value_counts().items())
    progress.say(f"{counted(len(table), 'file')}, {length(table['duration_s'].sum())}: {states}.")
    return table


def _add_found(
    rows: dict[str, dict[str, object]], footage: Path, home: Path, progress: Progress
) -> None:
    taken = {name_key(str(row["recording"])) for row in rows.values()}
    for recording in find_recordings(footage, progress):
        new = [chapter for chapter in recording.chapters if file_key(chapter.path) not in rows]
        name = recording.name
        if name == recording.chapters[0].name:
            # Cameras reuse file names, so only the path from the table tells two cards apart.
            name = relative_name(recording.chapters[0].path, home)
        if len(new) == len(recording.chapters) and name_key(name) in taken:
            raise InputError(
                f'The table already has a recording "{name}" with other files, and these would '
                "become its chapters. Rename one, or give another table with -o."
            )
        for chapter in new:
            rows[file_key(chapter.path)] = {
                "file": relative_name(chapter.path, home),
                "recording": name,
                "group": name if recording.group == recording.name else recording.group,
                **_beside_ours(recording.columns),
            }


def _beside_ours(own: Mapping[str, str]) -> dict[str, str]:
    return {
        f"recording_{heading}" if column_key(heading) in MEASURED else heading: value
        for heading, value in own.items()
    }


def _rows_to_keep(table_path: Path, home: Path) -> dict[str, dict[str, object]]:
    try:
        table = read_table(table_path, ("file",))
    except InputError as error:
        raise InputError(
            f"{table_path} exists and is not a recordings table, so it was left alone. "
            "Give another name with -o."
        ) from error
    rows: dict[str, dict[str, object]] = {}
    headings = own_columns(table)
    for row in table.rows:
        file = row.cells["file"].replace("\\", "/")
        recording = row.cells.get("recording") or file
        own = _beside_ours({heading: row.cells[key] for key, heading in headings.items()})
        group = row.cells.get("group", recording)
        key = file_key(home / file)
        if not file or key in rows:
            problem = "is listed twice" if file else "is empty"
            raise InputError(f"{table.place(row)}: file {problem}. Correct or delete the row.")
        rows[key] = {"file": file, "recording": recording, "group": group, **own}
    return rows
