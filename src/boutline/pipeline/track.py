"""`track`: finding animals and following them."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from boutline.core.errors import InputError
from boutline.core.files import Location, back_up
from boutline.core.machine import Machine
from boutline.core.recipe import DEFAULT_DETECTOR, DETECTION_STRIDE_S
from boutline.core.wording import counted, length, some
from boutline.formats import output_file
from boutline.formats.locks import in_use
from boutline.formats.table import read_table, write_table
from boutline.formats.tracks_table import REQUIRED
from boutline.pipeline.calls import Call
from boutline.pipeline.detecting import Searcher
from boutline.pipeline.footage import Problems, find_recordings
from boutline.pipeline.gpus import in_shards
from boutline.pipeline.overlay import overlay_folder, write_overlays
from boutline.pipeline.progress import Progress
from boutline.pipeline.results import check_device, shard_done
from boutline.pipeline.saved import Arrays, KnownFiles, parts_beside
from boutline.pipeline.subjects import Tracks
from boutline.pipeline.sweep import Sweep
from boutline.tracking.detector import Detector
from boutline.tracking.linking import Linker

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
    """Write a tracks table to `out`, and videos with its boxes to the folder `preview`.

    What an earlier call finished for `out` is not done again.
    """
    call = Call.of(track, **locals())
    if not 0.001 <= stride_s <= LONGEST_STRIDE_S:
        raise InputError(f"Give a stride from 0.001 to {LONGEST_STRIDE_S} s, not {stride_s:g}.")
    if threshold is not None and not 0 <= threshold < 1:
        raise InputError(f"Give a threshold from 0 up to 1, not {threshold:g}.")
    problems, table = Problems(Progress(quiet=quiet)), Path(out)
    check_output(table)
    check_device(call.machine, problems.progress)
    recordings = find_recordings(Path(footage), problems)
    previews = overlay_folder(Path(preview), recordings) if preview else None
    with in_use(parts := parts_beside(table), call.machine):
        finder = Detector(str(detector), prompt, threshold, call.machine)
        problems.progress.say(f"Looking for {some(finder.phrases, 12)} every {length(stride_s)}.")
        in_shards(call)
        sweep = Sweep(recordings, None, Searcher(finder, stride_s), KnownFiles(parts), problems)
        sweep.run(call.machine)
        if call.machine.shard:
            problems.progress.say(shard_done(call.machine))
            return Tracking(pd.DataFrame(), problems.failures, problems.notes)
        rows = [
            (swept.name, *row)
            for swept in sweep.results()
            for arrays in swept.arrays.values()
            for row in _follow(arrays, stride_s)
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


def check_output(table: Path) -> None:
    """Refuse a name that is taken by anything but a tracks table."""
    output_file.check_output(table, (), "tracks table", lambda path: read_table(path, REQUIRED))


def _follow(arrays: Arrays, stride_s: float) -> Iterator[Row]:
    """Yield one recording's rows. A track covers all the time of its first and last look."""
    linker, covered = Linker(stride_s), {}
    each = (np.split(arrays[name], arrays["counts"].cumsum()[:-1]) for name in ("boxes", "scores"))
    for (time_s, *own_s), boxes, scores in zip(arrays["looks"].tolist(), *each, strict=True):
        linker.add(time_s, boxes, scores)
        covered[time_s] = own_s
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
