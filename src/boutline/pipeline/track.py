"""`track`: finding animals and following them."""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from boutline.core import spans
from boutline.core.errors import InputError
from boutline.core.files import Location, back_up
from boutline.core.machine import Machine
from boutline.core.recipe import DEFAULT_DETECTOR, DETECTION_STRIDE_S
from boutline.core.tracks import ROUNDING_S
from boutline.core.wording import counted, length, some
from boutline.formats.output_folder import check_writable
from boutline.formats.table import read_table, write_table
from boutline.formats.tracks_table import REQUIRED
from boutline.pipeline.footage import Part, Problems, find_recordings, index_parts
from boutline.pipeline.overlay import overlay_folder, write_overlays
from boutline.pipeline.progress import Progress
from boutline.pipeline.reading import ahead
from boutline.pipeline.subjects import Tracks
from boutline.tracking.detector import Detector
from boutline.tracking.linking import Linker
from boutline.video.container import UnreadableVideoError, claims
from boutline.video.frames import Picture
from boutline.video.sampling import sample_frames

LONGEST_STRIDE_S = 5
# A box that is seen once, where there were this many looks, is taken for a false one.
LOOKS_TO_CONFIRM = 3

Row = tuple[object, ...]


@dataclass(frozen=True)
class Tracking:
    """The tracks table. `failures` lists the footage that could not be read."""

    tracks: pd.DataFrame
    failures: list[str]
    notes: list[str]


def track(
    footage: Location,
    out: Location,
    *,
    detector: Location = DEFAULT_DETECTOR,
    prompt: str | None = None,
    threshold: float | None = None,
    stride_s: float = DETECTION_STRIDE_S,
    preview: Location | None = None,
    machine: Machine | None = None,
    quiet: bool = False,
) -> Tracking:
    """Write a tracks table to `out`, and videos with its boxes to the folder `preview`."""
    if not 0.001 <= stride_s <= LONGEST_STRIDE_S:
        raise InputError(f"Give a stride from 0.001 to {LONGEST_STRIDE_S} s, not {stride_s:g}.")
    if threshold is not None and not 0 <= threshold < 1:
        raise InputError(f"Give a threshold from 0 up to 1, not {threshold:g}.")
    problems, table = Problems(Progress(quiet=quiet)), Path(out)
    _check_output(table)
    recordings = find_recordings(Path(footage), problems.progress)
    previews = overlay_folder(Path(preview), recordings) if preview else None
    finder = Detector(str(detector), prompt, threshold, machine or Machine())
    problems.progress.say(f"Looking for {some(finder.phrases, 12)} every {length(stride_s)}.")
    rows: list[Row] = []
    work = sum(claims(chapter.path)[0] for each in recordings for chapter in each.chapters)
    with problems.progress.task("Tracking", work) as advance:
        for recording in recordings:
            parts = index_parts(recording, problems)
            rows += [
                (recording.name, *row)
                for row in _follow(parts, finder, stride_s, problems, advance)
            ]
    frame = pd.DataFrame(rows, columns=[*REQUIRED, "score"]).round({"time_s": 3, "score": 3})
    back_up(table)
    write_table(frame, table)
    count, seen = len(frame.groupby(["recording", "subject"])), frame["recording"].nunique()
    problems.progress.say(
        f"{counted(count, 'track')} in {seen:,} of {counted(len(recordings), 'recording')}: {table}"
    )
    if not count:
        problems.note("No animal was found. Try another --prompt, or a lower --threshold.")
    elif previews:
        write_overlays(recordings, Tracks(table, recordings, problems), {}, previews, problems)
    return Tracking(frame, problems.failures, problems.notes)


def _check_output(table: Path) -> None:
    check_writable(table.parent)
    if table.exists():
        try:
            read_table(table, REQUIRED)
        except InputError as error:
            raise InputError(
                f"{table} is there, and is no tracks table. Give another name with -o."
            ) from error


def _follow(
    parts: Sequence[Part],
    detector: Detector,
    stride_s: float,
    problems: Problems,
    advance: Callable[[float], None],
) -> Iterator[Row]:
    """Yield one recording's rows. A track covers all the time of its first and last look."""

    def looks() -> Generator[tuple[tuple[float, float, float], Picture, tuple[int, int]]]:
        for part in parts:
            readable = []
            try:
                for sample in sample_frames(part.index, stride_s):
                    readable.append((sample.start_s, sample.end_s))
                    times_s = sample.frame.time_s, sample.start_s, sample.end_s - 2 * ROUNDING_S
                    at_s, first_s, last_s = (part.offset_s + time_s for time_s in times_s)
                    yield (at_s, first_s, last_s), detector.picture(sample.frame), sample.frame.size
            except UnreadableVideoError as error:
                problems.fail(f"{part.chapter.name}: {error.reason}")
            problems.compare(part, spans.merge(readable))

    linker, covered = Linker(stride_s), {}
    with closing(ahead(looks())) as stream:
        for (time_s, first_s, last_s), picture, size in stream:
            linker.add(time_s, *detector(picture, size))
            covered[time_s] = first_s, last_s
            advance(last_s - first_s)
    kept = [t for t in linker.trails if len(t.boxes) > 1 or len(covered) < LOOKS_TO_CONFIRM]
    for number, trail in enumerate(kept, 1):
        found = {
            round(time_s, 3): (*np.round(box, 1), score)
            for time_s, box, score in zip(trail.times_s, trail.boxes, trail.scores, strict=True)
        }
        for end in (0, -1):
            edge_s = round(covered[trail.times_s[end]][end], 3)
            found.setdefault(edge_s, (*np.round(trail.boxes[end], 1), np.nan))
        yield from ((f"animal {number}", time_s, *found[time_s]) for time_s in sorted(found))
