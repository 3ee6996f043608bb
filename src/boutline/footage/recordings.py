"""From a FOOTAGE argument to recordings, and from a recording's files to one timeline."""

import os
import unicodedata
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache, reduce
from pathlib import Path

import numpy as np

from boutline.core import spans
from boutline.core.clock import Start, parse_start
from boutline.core.diagnostics import Diagnostics
from boutline.core.messages import InputError, UnreadableVideoError, format_names, pluralize
from boutline.core.recording import Chapter, Recording, join_chapters, names_a_video
from boutline.core.spans import Floats, Spans
from boutline.footage.folders import find_videos
from boutline.formats.recordings_table import in_sequence, read_recordings_table, single_files
from boutline.formats.table import squashed
from boutline.video.container import HeaderInfo, is_still, read_header
from boutline.video.health import NO_FRAME, describe_loss
from boutline.video.index import index_video
from boutline.video.sampling import SubjectView

TABLE_NAME = "recordings.csv"


def find_recordings(
    footage: Path, diagnostics: Diagnostics, *, stills: bool = False
) -> list[Recording]:
    """Take a video, a folder or a recordings table. A folder's own recordings.csv is heeded."""
    if not footage.exists():
        raise InputError(f"{footage}: there is no such file or folder. Check the path.")
    if footage.is_file():
        if names_a_video(footage.name):
            return single_files([footage], footage.parent)
        return read_recordings_table(footage)
    table = footage / TABLE_NAME
    try:
        listed = read_recordings_table(table) if table.is_file() else []
    except InputError as error:
        hint = f"A {TABLE_NAME} in the footage's folder is read as its table, unless you rename it."
        raise InputError(f"{error}\n{hint}") from error
    keys = {file_key(chapter.path) for recording in listed for chapter in recording.chapters}
    videos = find_videos(footage, stills=stills, fail=diagnostics.fail)
    others = single_files((video for video in videos if file_key(video) not in keys), footage)
    if not listed and not others:
        pictures = any(find_videos(footage, stills=True, fail=diagnostics.fail))
        remedy = "Still pictures can only be given as labels." if pictures else "Check the path."
        raise InputError(f"{footage} holds no video files, at any depth. {remedy}")
    if listed:
        diagnostics.info(f"Groups and chapters are taken from {table}.")
    if listed and others:
        diagnostics.warn(
            f"{table} does not list {pluralize(len(others), 'video')} of its folder "
            f"({format_names((other.name for other in others), 3)}). Each is taken as a group of "
            "its own."
        )
    return listed + join_chapters(others)


def table_of(footage: Path) -> Path | None:
    """Return the recordings table that a FOOTAGE argument is or holds, if it is there."""
    table = footage / TABLE_NAME if footage.is_dir() else footage
    return table if table.is_file() and not names_a_video(table.name) else None


def described_as_in(
    recordings: Sequence[Recording], listed: Sequence[Recording]
) -> list[Recording]:
    """Take groups, columns and clocks from a newer list, for the files that it has too."""
    files, by_name = {}, {recording.name: recording for recording in listed}
    for recording in listed:
        for chapter in recording.chapters:
            alone = recording
            if chapter.columns:
                alone = replace(recording, columns=chapter.columns, start=chapter.start)
            files[chapter.name] = files[os.path.abspath(chapter.path)] = alone  # noqa: PTH100
    described = []
    for old in recordings:
        chapters = old.chapters
        found = [files.get(os.path.abspath(c.path)) or files.get(c.name) for c in chapters]  # noqa: PTH100
        if not all(found) and (whole := by_name.get(old.name)):
            found, chapters = [whole], chapters[:1]
        if not all(found):
            described.append(old)
            continue
        parts = [
            replace(new, chapters=(chapter,), start=new.start or chapter.start)
            for chapter, new in zip(chapters, filter(None, found), strict=True)
        ]
        new = in_sequence(old.name, parts, parts[0].group)
        columns = {**old.columns, **new.columns}
        group = old.group if new.group == parts[0].name else new.group
        all_chapters = new.chapters if len(chapters) == len(old.chapters) else old.chapters
        described.append(Recording(old.name, all_chapters, group, columns, new.start or old.start))
    return described


def recordings_in(paths: Sequence[Path], diagnostics: Diagnostics) -> list[Recording]:
    """Several folders may use the same names, so with several each name starts with its folder."""
    recordings: dict[str, Recording] = {}
    for path in paths:
        for recording in find_recordings(path, diagnostics):
            if len(paths) > 1 and path.is_dir():
                recording = replace(recording, name=(path / recording.name).as_posix())
            recordings.setdefault(file_key(recording.chapters[0].path), recording)
    return list(recordings.values())


def with_starts(
    recordings: Sequence[Recording], header: Callable[[Path], HeaderInfo] = read_header
) -> list[Recording]:
    """Take each start from the files, unless a table has a column for it."""

    def start_of(chapter: Chapter) -> Start | None:
        return None if is_still(chapter.path) else parse_start(header(chapter.path).created)

    dated = []
    for recording in recordings:
        chapters = recording.chapters
        if "starttime" not in map(squashed, recording.columns):
            if not recording.by_camera:
                chapters = tuple(replace(c, start=c.start or start_of(c)) for c in chapters)
            start = recording.start or start_of(chapters[0])
            recording = replace(recording, chapters=chapters, start=start)
        dated.append(recording)
    return dated


def file_key(path: Path) -> str:
    """Return the same path for any two ways of writing one file's."""
    folder = os.path.realpath(path.parent)
    return os.path.normcase(_folded(_folded_folder(folder), path.name))


@lru_cache(1024)
def _folded_folder(folder: str) -> Path:
    root, *names = Path(folder).parts
    return reduce(_folded, names, Path(root))


def _folded(folder: Path, name: str) -> Path:
    """Some disks tell names apart by letter case and by how accents are encoded. Ask this one."""
    composed = unicodedata.normalize("NFC", name)
    for plain in composed.lower(), composed:
        with suppress(OSError):
            if plain == name or os.path.samestat((folder / plain).lstat(), (folder / name).lstat()):
                return folder / plain
    return folder / name


@dataclass(frozen=True)
class PlacedChapter(SubjectView):
    """A readable chapter, and where it starts in its recording."""

    chapter: Chapter
    offset_s: float

    @property
    def end_s(self) -> float:
        """A file that was cut short still takes up the time that its header claims."""
        return self.offset_s + self.index.duration_s + self.index.missing_s


def times_of_frames(parts: Sequence[PlacedChapter], numbers: Floats) -> Floats:
    """Return when frames start, counted through some parts. Past the last, the rate goes on."""
    starts_s = [part.index.shown_s + part.offset_s - parts[0].offset_s for part in parts]
    last = parts[-1]
    end_s = last.offset_s - parts[0].offset_s + last.index.duration_s
    edges_s = np.concatenate([*starts_s, [end_s]])
    beyond_s = (numbers - len(edges_s) + 1).clip(min=0) * last.index.frame_s
    return np.asarray(np.interp(numbers, np.arange(len(edges_s)), edges_s) + beyond_s).round(6)


def part_at(parts: Sequence[PlacedChapter], time_s: float) -> PlacedChapter:
    """Return the part of a recording that holds some time."""
    return next(part for part in reversed(parts) if part.offset_s <= time_s)


def loss_of(part: PlacedChapter, readable: Spans, asked: Spans | None = None) -> str:
    """Describe what could not be read of a part, or of the time `asked` for in it."""
    asked = part.in_view if asked is None else spans.intersect(part.in_view, asked)
    skipped = spans.subtract(part.index.filmed, asked)
    if not len(readable) and not len(skipped):
        return NO_FRAME
    return describe_loss(part.index, spans.union(readable, skipped))


def report_loss(chapter: Chapter, loss: str, diagnostics: Diagnostics) -> None:
    """Report what `loss_of` found, if anything."""
    if loss == NO_FRAME:
        diagnostics.fail(f"{chapter.name}: {loss}")
    elif loss:
        diagnostics.note(f"{chapter.name}: {loss} That time counts as unobserved.")


def index_parts(recording: Recording, diagnostics: Diagnostics) -> list[PlacedChapter]:
    """Place each chapter. After one of unknown length, no later time would be right."""
    parts: list[PlacedChapter] = []
    for number, chapter in enumerate(recording.chapters, 1):
        later = len(recording.chapters) - number
        lost = (
            f" Its true length is unknown, so the {pluralize(later, 'chapter')} after it in "
            f'"{recording.name}" cannot be placed: list them as a recording of their own.'
        )
        try:
            index = index_video(chapter.path, chapter.rate)
        except UnreadableVideoError as error:
            diagnostics.fail(f"{chapter.name}: {error.reason}{lost if later else ''}")
            break
        parts.append(PlacedChapter(index, None, chapter, parts[-1].end_s if parts else 0))
        if later and index.open_ended:
            diagnostics.fail(f"{chapter.name}: its end is cut off.{lost}")
            break
    return parts
