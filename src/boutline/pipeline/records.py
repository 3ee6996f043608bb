"""Labels as bouts, for the commands that need no model and often no video."""

import math
from collections import defaultdict
from collections.abc import Sequence
from itertools import accumulate

from boutline.core import spans
from boutline.core.bouts import Label, Record
from boutline.core.clock import LONGEST_S
from boutline.core.errors import InputError, refuse_all
from boutline.core.ethogram import OBSERVED, Behavior
from boutline.core.labelling import merge_rows, subject_bouts
from boutline.core.recording import Recording, Spellings
from boutline.core.sequences import on_one_clock
from boutline.core.spans import Spans
from boutline.pipeline.footage import Problems, index_parts
from boutline.pipeline.joining import join_played
from boutline.pipeline.placing import (
    Extent,
    Row,
    assign,
    extents_of,
    gather_or_refuse,
    note_unwatched,
    place,
)

ALL_TIME = spans.as_spans([0, math.inf])
NONE_READABLE = "None of the labelled footage can be read."


def refuse_clips(labels: Sequence[Label]) -> None:
    """Only its file says how long a sorted clip is."""
    if clip := next((r for r in labels if math.isinf(r.end_s) and r.behavior != OBSERVED), None):
        raise InputError(f"{clip.place} is a sorted clip. Give its folder with --footage as well.")


def with_recordings(
    labels: Sequence[Label], footage: Sequence[Recording] | None, problems: Problems
) -> tuple[list[Label], list[Recording]]:
    """Without footage, each name or sequence in the labels is a recording and a group."""
    if footage:
        return list(labels), join_played(footage, labels, problems)
    refuse_clips(labels)
    labels = on_one_clock(labels)
    names = dict.fromkeys(map(Spellings(), (label.recording for label in labels)))
    return labels, [Recording.known_by(name) for name in names]


def on_recordings(
    labels: Sequence[Label], recordings: Sequence[Recording], problems: Problems
) -> list[tuple[Recording, list[Extent], list[Label]]]:
    """Return each labelled recording that can be read, with its chapters and its rows."""
    found, refusals = [], list[str]()
    for at, rows in assign(labels, recordings).items():
        recording = recordings[at]
        extents = _scanned(recording) or extents_of(index_parts(recording, problems))
        if extents and (placed := place(rows, recording, extents, refusals, problems)):
            found.append((recording, extents, placed))
    refuse_all(refusals)
    if not found:
        raise InputError(NONE_READABLE)
    return found


def read_records(
    labels: Sequence[Label],
    behaviors: Sequence[Behavior],
    recordings: Sequence[Recording],
    problems: Problems,
    *,
    have_footage: bool,
) -> list[Record]:
    """Return a record for each labelled recording and subject.

    An `observed` row without a subject holds for all the subjects of its recording.
    """
    records, refusals, unwatched = [], list[str](), []
    for at, rows in assign(labels, recordings).items():
        recording = recordings[at]
        extents, filmed = _timeline(recording, rows, problems) if have_footage else _unknown()
        placed = place(rows, recording, extents, refusals, problems) if extents else []
        if not placed:
            continue
        whole = gather_or_refuse(placed, behaviors, recording.name, extents[-1].end_s, refusals)
        if whole is None:
            continue
        for_all = whole.observed
        if any(label.behavior == OBSERVED for label in placed):
            shared = [label for label in placed if not label.subject]
            for_all = merge_rows(shared, behaviors).get(OBSERVED, spans.as_spans())
        for_all = spans.intersect(for_all, filmed)
        for subject, own in by_subject(placed).items():
            bouts = subject_bouts(own, behaviors, whole.observed)
            records.append(Record(recording, subject, bouts.within(filmed), for_all))
            unwatched.append((own, bouts.observed))
    refuse_all(refusals)
    note_unwatched(unwatched, problems)
    if not records:
        raise InputError(NONE_READABLE)
    return records


def by_subject(labels: Sequence[Label]) -> dict[str, list[Label]]:
    """Split one recording's rows by subject, each with the `observed` rows that hold for it."""
    shared = [label for label in labels if label.behavior == OBSERVED and not label.subject]
    own, spelt = defaultdict(list), Spellings()
    for label in labels:
        if label.behavior != OBSERVED or label.subject:
            own[spelt(label.subject)].append(label)
    # A subject's own `observed` rows take the place of the recording's.
    return {
        subject: rows if any(row.behavior == OBSERVED for row in rows) else rows + shared
        for subject, rows in own.items()
    } or {"": shared}


def _unknown() -> tuple[list[Extent], Spans]:
    return [Extent(0, math.inf)], ALL_TIME


def _scanned(recording: Recording) -> list[Extent]:
    lengths_s = [chapter.duration_s or 0 for chapter in recording.chapters]
    ends_s = list(accumulate(lengths_s)) if all(lengths_s) and sum(lengths_s) <= LONGEST_S else []
    return list(map(Extent, [0, *ends_s], ends_s))


def _timeline(
    recording: Recording, rows: Sequence[Row], problems: Problems
) -> tuple[list[Extent], Spans]:
    """Find the lengths of a recording's files, opening them only if nothing else will do."""
    if extents := _scanned(recording):
        return extents, spans.as_spans([0, extents[-1].end_s])
    others = [label for label, _ in rows if not label.reviewed]
    whole = all(chapter is None and math.isfinite(label.end_s) for label, chapter in rows)
    if whole and any(label.behavior == OBSERVED for label in others or [r for r, _ in rows]):
        return _unknown()[0] * len(recording.chapters), ALL_TIME
    parts = index_parts(recording, problems)
    return extents_of(parts), spans.union(*(part.index.filmed + part.offset_s for part in parts))
