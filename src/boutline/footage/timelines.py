"""Files that share a recording's name, but do not follow each other, are summarized apart."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from math import inf
from pathlib import Path

import numpy as np

from boutline.core import spans
from boutline.core.bouts import Bouts, SubjectBouts
from boutline.core.diagnostics import Diagnostics
from boutline.core.recording import Recording, name_from, name_key
from boutline.core.spans import Spans
from boutline.core.tracks import Key
from boutline.footage.recordings import index_parts
from boutline.formats.bout_table import ROUNDING_S
from boutline.formats.recordings_table import SUMMED, combined
from boutline.formats.table import column_key, squashed
from boutline.video.container import HeaderInfo, read_header


def with_edges(
    recording: Recording,
    diagnostics: Diagnostics,
    header: Callable[[Path], HeaderInfo] = read_header,
) -> Recording:
    """Measure a recording's chapters, if it may have to be taken apart between them."""

    def with_lengths(lengths_s: Iterable[float]) -> Recording:
        pairs = zip(recording.chapters, lengths_s, strict=True)
        return replace(recording, chapters=tuple(replace(c, duration_s=s) for c, s in pairs))

    if len(recording.chapters) == 1 or recording.edges_s:
        return recording
    if not _changes(recording, recording.columns):
        # A header's length is near enough to compare clocks, and needs no reading through.
        roughly_s = (header(chapter.path).duration_s for chapter in recording.chapters)
        if recording.by_camera or not with_lengths(roughly_s).interruptions:
            return recording
    lengths_s = [part.end_s - part.offset_s for part in index_parts(recording, diagnostics)]
    return with_lengths(lengths_s) if len(lengths_s) == len(recording.chapters) else recording


def _changes(recording: Recording, columns: Collection[str]) -> set[int]:
    """Number the chapters that differ from the one before in some columns. Empty is the same."""
    keys = {column_key(name) for name in columns if squashed(name) != "starttime"} - set(SUMMED)
    changes, last = set(), dict[str, str]()
    for number, chapter in enumerate(recording.chapters):
        for heading, cell in chapter.columns.items():
            if cell and column_key(heading) in keys:
                changes |= (
                    {number} if last.get(heading, name_key(cell)) != name_key(cell) else set()
                )
                last[heading] = name_key(cell)
    return changes


def timelines_of(record: SubjectBouts, by: Collection[str] = ()) -> list[SubjectBouts]:
    """Take a record apart where its clock jumps, or where one of some columns changes."""
    recording, interruptions = record.recording, record.recording.interruptions
    firsts = sorted({*interruptions, *_changes(recording, by)})
    if not firsts or not (edges_s := recording.edges_s):
        return [record]
    parts, columns = [], dict.fromkeys(recording.columns, "")
    for first, stop in pairwise([0, *firsts, len(recording.chapters)]):
        chapters, offset_s = recording.chapters[first:stop], edges_s[first]
        stated = combined([chapter.columns for chapter in chapters])
        columns = {heading: stated.get(heading) or columns[heading] for heading in columns}
        since = max((number for number in interruptions if number <= first), default=0)
        clock = recording.chapters[since].start or recording.start
        start = clock and clock.later(offset_s - edges_s[since])
        name = (
            chapters[0].name if len(chapters) == 1 else name_from(recording.name, chapters[0].name)
        )
        part = Recording(name, chapters, recording.group, columns, start)
        end_s = edges_s[stop] if stop < len(recording.chapters) else inf
        bouts = _between(record.bouts, offset_s, end_s)
        for_all = _between(Bouts(record.for_all, {}), offset_s, end_s).observed
        moved = replace(record, recording=part, bouts=bouts, for_all=for_all)
        parts.append(replace(moved, part_of=recording.name, offset_s=offset_s))
    return parts


def _between(bouts: Bouts, offset_s: float, end_s: float) -> Bouts:
    """Return the bouts of some files on their own clock. An instant on a join is the later's."""

    def moved(times: Spans) -> Spans:
        instant = times[:, 0] == times[:, 1]
        begins_before_end = times[:, 0] < end_s - ROUNDING_S
        ends_after_start = times[:, 1] > offset_s + np.where(instant, -ROUNDING_S, ROUNDING_S)
        return spans.as_spans(
            times[begins_before_end & ends_after_start].clip(offset_s, end_s) - offset_s
        )

    return bouts.changed(moved(bouts.observed), moved)


def as_records(
    recordings: Sequence[Recording], bouts: Mapping[Key, Bouts], by: Collection[str] = ()
) -> list[SubjectBouts]:
    """Return a record for each subject and timeline. A recording without any was not observed."""
    subjects: dict[str, dict[str, Bouts]] = defaultdict(dict)
    for (name, subject), subject_bouts in bouts.items():
        subjects[name][subject] = subject_bouts
    unobserved = {"": Bouts(spans.as_spans(), {})}
    return [
        record
        for name, recording in {recording.name: recording for recording in recordings}.items()
        for subject, subject_bouts in subjects.get(name, unobserved).items()
        for record in timelines_of(SubjectBouts(recording, subject, subject_bouts), by)
    ]
