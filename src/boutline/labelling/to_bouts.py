"""From label rows to each subject's bouts, on the timeline of their recording."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from boutline.core import spans
from boutline.core.bouts import Bouts, Label, SubjectBouts
from boutline.core.clock import LONGEST_S
from boutline.core.diagnostics import Diagnostics
from boutline.core.ethogram import OBSERVED, Behavior
from boutline.core.label_rows import by_modifiers, merge_rows, subject_bouts
from boutline.core.messages import InputError, format_names, raise_if_any
from boutline.core.recording import Recording, Spellings, name_key
from boutline.core.sequences import on_one_clock
from boutline.core.spans import Spans
from boutline.footage.recordings import index_parts
from boutline.labelling.align import (
    ChapterSpan,
    Row,
    assign,
    chapter_spans,
    gather_checked,
    note_unwatched,
    place,
    rows_outside,
)
from boutline.labelling.align_playlists import join_played

ALL_TIME = spans.as_spans([0, math.inf])
UNKNOWN_LENGTH = ChapterSpan(0, math.inf)
NONE_READABLE = "None of the labelled footage can be read."
# Where a recording's chapters lie, and when each subject is in view if tracks or scores say so.
Layout = tuple[Sequence[ChapterSpan], Mapping[str, Spans] | None]


@dataclass(frozen=True)
class RecordingLabels:
    """One recording's rows on its own clock, the time that they watched, and each subject's share.

    The bouts are not yet cut to the time that was filmed, or in which a subject was in view.
    """

    rows: list[Label]
    watched: Spans
    subject_rows: dict[str, list[Label]]
    bouts: dict[str, Bouts]


def to_bouts(
    assigned: Mapping[int, Sequence[Row]],
    recordings: Sequence[Recording],
    behaviors: Sequence[Behavior],
    layout_of: Callable[[int], Layout],
    diagnostics: Diagnostics,
) -> dict[int, RecordingLabels]:
    """Place the rows that `assign` gave each recording, by its number, and split them by subject.

    Subjects are those in view, or else those that the rows name. Every doubtful row is refused.
    """
    labelled, errors = {}, list[str]()
    for number, rows in assigned.items():
        recording, (chapters, in_view) = recordings[number], layout_of(number)
        if not chapters or not (placed := place(rows, recording, chapters, errors, diagnostics)):
            continue
        if whole := gather_checked(placed, behaviors, recording.name, chapters[-1].end_s, errors):
            split = by_subject(placed) if in_view is None else share_labels(placed, in_view, errors)
            for name in filter(None, split):
                _check_watched(name, split[name], whole.observed, errors)
            bouts = {name: subject_bouts(split[name], behaviors, whole.observed) for name in split}
            labelled[number] = RecordingLabels(placed, whole.observed, split, bouts)
    raise_if_any(errors)
    return labelled


def _check_watched(subject: str, rows: Sequence[Label], watched: Spans, errors: list[str]) -> None:
    """An animal without `observed` rows takes the others' time, unless its bouts belie that."""
    if any(row.behavior == OBSERVED for row in rows):
        return
    for row in rows_outside([row for row in rows if not row.reviewed], watched)[:1]:
        errors.append(
            f'{row.place}: "{subject}" has no "{OBSERVED}" row, and this bout lies outside the '
            f'time in which the other animals were watched. Add an "{OBSERVED}" row with the '
            f'subject "{subject}" and the time in which you watched it.'
        )


def by_subject(labels: Sequence[Label]) -> dict[str, list[Label]]:
    """Split one recording's rows by subject, each with the `observed` rows that hold for it."""
    shared = [label for label in labels if label.behavior == OBSERVED and not label.subject]
    subject_rows, spelling = defaultdict(list), Spellings()
    for label in labels:
        if label.behavior != OBSERVED or label.subject:
            subject_rows[spelling(label.subject)].append(label)
    # A subject's own `observed` rows take the place of the recording's.
    return {
        subject: rows if any(row.behavior == OBSERVED for row in rows) else rows + shared
        for subject, rows in subject_rows.items()
    } or {"": shared}


def share_labels(
    labels: Sequence[Label], in_view: Mapping[str, Spans], errors: list[str]
) -> dict[str, list[Label]]:
    """Sort one recording's rows by tracked animal, each with the `observed` rows that hold for it.

    Where the rows name subjects, an animal without any was not scored. Where they do not, all were.
    """
    if "" in in_view or not in_view:
        return {subject: list(labels) for subject in in_view}
    subjects, times = list(in_view), in_view.values()
    spelling = {name_key(subject): subject for subject in subjects}
    reach_s = np.array([(time.min(initial=np.inf), time.max(initial=0)) for time in times])
    named = []
    for label in labels:
        if label.subject and name_key(label.subject) not in spelling:
            errors.append(
                f'{label.place}: "{label.recording}" has no track of "{label.subject}", only of '
                f"{format_names(subjects)}. Give the animal one name in the labels and the tracks."
            )
        elif label.subject or label.behavior == OBSERVED:
            named.append(replace(label, subject=spelling.get(name_key(label.subject), "")))
        else:
            near = np.flatnonzero((reach_s[:, 0] <= label.end_s) & (reach_s[:, 1] >= label.start_s))
            nearby = {subjects[number]: in_view[subjects[number]] for number in near}
            named += [replace(label, subject=name) for name in _present(label, nearby, errors)]
    shared = by_subject(named)
    if any(label.subject for label in labels):
        return {subject: rows for subject, rows in shared.items() if subject}
    watched = [label for label in named if not label.subject]
    return {subject: shared.get(subject, watched) for subject in subjects}


def _present(label: Label, in_view: Mapping[str, Spans], errors: list[str]) -> list[str]:
    """Tracks that follow each other are one animal at a time, so a row may go to several."""
    span = spans.as_spans([label.start_s, max(label.end_s, label.start_s + 10 * spans.EPSILON_S)])
    during = {name: both for name in in_view if len(both := spans.intersect(in_view[name], span))}
    for first, second in combinations(during, 2):
        if len(both := spans.intersect(during[first], during[second])):
            errors.append(
                f'{label.place}: "{first}" and "{second}" are both in "{label.recording}" at '
                f'{both[0, 0]:.1f} s, so it is not clear whose "{label.behavior}" this is. Name '
                "the animal in a bout table's subject column, or keep only its track."
            )
            break
    return list(during)


def with_recordings(
    labels: Sequence[Label], footage: Sequence[Recording] | None, diagnostics: Diagnostics
) -> tuple[list[Label], list[Recording]]:
    """Without footage, each name or sequence in the labels is a recording and a group."""
    if footage:
        return list(labels), join_played(footage, labels, diagnostics)
    refuse_clips(labels)
    labels = on_one_clock(labels)
    names = dict.fromkeys(map(Spellings(), (label.recording for label in labels)))
    return labels, [Recording.known_by(name) for name in names]


def refuse_clips(labels: Sequence[Label]) -> None:
    """Refuse the labels of class folders, since only its file says how long a clip is."""
    clips = (row for row in labels if math.isinf(row.end_s) and row.behavior != OBSERVED)
    if clip := next(clips, None):
        raise InputError(f"{clip.place} is a sorted clip. Give its folder with --footage as well.")


def on_recordings(
    labels: Sequence[Label], recordings: Sequence[Recording], diagnostics: Diagnostics
) -> list[tuple[Recording, list[ChapterSpan], list[Label]]]:
    """Return each labelled recording that can be read, with its chapters and its rows."""
    aligned, errors = [], list[str]()
    for number, rows in assign(labels, recordings).items():
        recording = recordings[number]
        chapters = _scanned(recording) or chapter_spans(index_parts(recording, diagnostics))
        if chapters and (placed := place(rows, recording, chapters, errors, diagnostics)):
            aligned.append((recording, chapters, placed))
    raise_if_any(errors)
    if not aligned:
        raise InputError(NONE_READABLE)
    return aligned


def read_subject_bouts(
    labels: Sequence[Label],
    behaviors: Sequence[Behavior],
    recordings: Sequence[Recording],
    diagnostics: Diagnostics,
    *,
    have_footage: bool,
) -> list[SubjectBouts]:
    """Return a record for each labelled recording and subject.

    An `observed` row without a subject holds for all the subjects of its recording.
    """
    assigned = assign(labels, recordings)
    filmed = dict.fromkeys(assigned, ALL_TIME)

    def layout_of(number: int) -> Layout:
        if not have_footage:
            return [UNKNOWN_LENGTH], None
        chapters, filmed[number] = _timeline(recordings[number], assigned[number], diagnostics)
        return chapters, None

    records, watched = [], []
    by_number = to_bouts(assigned, recordings, behaviors, layout_of, diagnostics)
    for number, labelled in by_number.items():
        for_all = labelled.watched
        if any(row.behavior == OBSERVED for row in labelled.rows):
            shared = [row for row in labelled.rows if not row.subject]
            for_all = merge_rows(shared, behaviors).get(OBSERVED, spans.as_spans())
        for_all = spans.intersect(for_all, filmed[number])
        for subject, bouts in labelled.bouts.items():
            rows = labelled.subject_rows[subject]
            filmed_bouts = replace(bouts, by_modifiers=by_modifiers(rows, behaviors)).within(
                filmed[number]
            )
            records.append(SubjectBouts(recordings[number], subject, filmed_bouts, for_all, rows))
            watched.append((rows, bouts.observed))
    note_unwatched(watched, diagnostics)
    if not records:
        raise InputError(NONE_READABLE)
    return records


def _timeline(
    recording: Recording, rows: Sequence[Row], diagnostics: Diagnostics
) -> tuple[list[ChapterSpan], Spans]:
    """Find the lengths of a recording's files, opening them only if nothing else will do."""
    if chapters := _scanned(recording):
        return chapters, spans.as_spans([0, chapters[-1].end_s])
    others = [label for label, _ in rows if not label.reviewed]
    whole = all(chapter is None and math.isfinite(label.end_s) for label, chapter in rows)
    if whole and any(label.behavior == OBSERVED for label in others or [row for row, _ in rows]):
        return [UNKNOWN_LENGTH] * len(recording.chapters), ALL_TIME
    parts = index_parts(recording, diagnostics)
    return chapter_spans(parts), spans.union(*(part.index.filmed + part.offset_s for part in parts))


def _scanned(recording: Recording) -> list[ChapterSpan]:
    """Lay the chapters out by the lengths in a recordings table, if it has them all."""
    edges_s = recording.edges_s
    return (
        list(map(ChapterSpan, edges_s, edges_s[1:])) if max(edges_s, default=0) <= LONGEST_S else []
    )
