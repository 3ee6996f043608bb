"""Videos with each animal's box, name and behavior drawn on them."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, count
from pathlib import Path

import numpy as np

from boutline.core import spans
from boutline.core.bouts import Bouts
from boutline.core.diagnostics import Advance, Diagnostics
from boutline.core.messages import UnreadableVideoError, pluralize
from boutline.core.recording import Recording, name_key, names_a_video
from boutline.footage.recordings import PlacedChapter, index_parts, loss_of, report_loss
from boutline.footage.tracks import Subjects, Tracks
from boutline.formats.output_folder import OutputFolder, read_manifest
from boutline.formats.sources import quick_mark
from boutline.report.colors import COLORS
from boutline.video.container import read_header
from boutline.video.decoding import Picture
from boutline.video.frames import Frame, read_frames
from boutline.video.write import Mark, marked, write_timed_video

MIN_SIDE, MAX_SIDE = 480, 960
MAX_NAME_LENGTH = 100
POINT_SHOWN_S = 0.5
# In place of a mark, for a name that this call has already given out.
TAKEN = "taken"
# For each recording, the bouts of each subject.
Captions = Mapping[str, Mapping[str, Bouts]]


def overlay_folder(path: Path, recordings: Sequence[Recording]) -> OutputFolder:
    """Check that the videos can be written there. They are named in the recordings' order.

    Cameras reuse names, so one that shows other footage is passed over for the next number.
    """
    manifest = read_manifest(path)
    earlier = dict.fromkeys(manifest["files"], TAKEN) | manifest["made_from"] if manifest else {}
    shows = {name_key(name): mark for name, mark in earlier.items() if (path / name).exists()}
    marks: dict[str, str] = {}
    for recording in recordings:
        title, mark = Path(recording.name), quick_mark(recording.chapters[0])
        bare = title.with_suffix("") if names_a_video(title.name) else title
        stem = re.sub(r"[^\w-]+", "_", bare.as_posix()).strip("_")[-MAX_NAME_LENGTH:]
        suffixes = chain([""], count(2))
        names = (f"{stem or 'video'}.overlay{suffix}.mp4" for suffix in suffixes)
        name = next(name for name in names if shows.get(name_key(name), mark) == mark)
        marks[name], shows[name_key(name)] = mark, TAKEN
    folder = OutputFolder(path, "overlay videos", list(marks), made_from=marks)
    chapters = chain.from_iterable(recording.chapters for recording in recordings)
    folder.check_not_inputs(chapter.path for chapter in chapters)
    return folder


def write_overlays(
    recordings: Sequence[Recording],
    tracks: Tracks | None,
    captions: Captions,
    folder: OutputFolder,
    diagnostics: Diagnostics,
) -> dict[str, Path]:
    """Do the work of `overlay`."""
    files = {
        name: recording
        for name, recording in zip(folder.names, recordings, strict=True)
        if recording.name in captions or (tracks and tracks.covers(recording))
    }
    chapters = chain.from_iterable(recording.chapters for recording in files.values())
    work = sum(read_header(chapter.path)[0] for chapter in chapters)
    videos = {}
    with folder.writing() as scratch, diagnostics.task("Drawing", work) as advance:
        for name, recording in files.items():
            parts = index_parts(recording, diagnostics)
            subjects = tracks.follow(recording, parts) if tracks else {}
            drawn = _drawn(parts, subjects, captions.get(recording.name, {}), advance)
            try:
                if first := next(drawn, None):
                    write_timed_video(scratch / name, chain([first], drawn))
                    videos[recording.name] = folder.path / name
                elif parts:
                    report_loss(parts[0].chapter, loss_of(parts[0], spans.as_spans()), diagnostics)
            except UnreadableVideoError as error:
                diagnostics.fail(f"{recording.name}: {error.reason}")
                (scratch / name).unlink(missing_ok=True)
    diagnostics.info(f"{pluralize(len(videos), 'video')} drawn in {folder.path}")
    return videos


def _drawn(
    parts: Sequence[PlacedChapter],
    subjects: Subjects,
    bouts: Mapping[str, Bouts],
    advance: Advance,
) -> Iterator[tuple[float, Picture]]:
    names = {name_key(name): name for name in (*bouts, *subjects)}
    shown = {name_key(name): _as_shown(subject_bouts) for name, subject_bouts in bouts.items()}
    size = None
    for chapter, part in enumerate(parts):
        for frame in read_frames(part.index):
            size = size or _size(frame)
            now_s, marks = np.array([part.offset_s + (frame.time_s + frame.end_s) / 2]), []
            for number, (key, name) in enumerate(names.items()):
                times = shown.get(key, {})
                active = [behavior for behavior in times if spans.contains(times[behavior], now_s)]
                caption = ": ".join(filter(None, [name, ", ".join(active)]))
                track = subjects[name][chapter].track if name in subjects else None
                color = COLORS[number % len(COLORS)]
                if track and track.shows(frame.time_s, frame.end_s):
                    box = track.box_at(frame.time_s) * np.tile(np.divide(size, frame.size), 2)
                    marks.append(Mark(caption, color, box))
                elif active:
                    marks.append(Mark(caption, color))
            yield part.offset_s + frame.time_s, marked(frame.picture(*size), marks)
            advance(frame.end_s - frame.time_s)


def _as_shown(bouts: Bouts) -> dict[str, spans.Spans]:
    return {
        name: spans.merge(times + (times[:, :1] == times[:, 1:]) * np.array([0, POINT_SHOWN_S]))
        for name, times in bouts.by_behavior.items()
    }


def _size(frame: Frame) -> tuple[int, int]:
    scale = min(max(max(frame.size), MIN_SIDE), MAX_SIDE) / max(frame.size)
    width, height = (max(2 * round(side * scale / 2), 2) for side in frame.size)
    return width, height
