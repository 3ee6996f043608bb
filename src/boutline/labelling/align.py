"""Placing the rows of label files on the timelines of the footage."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from boutline.core import spans
from boutline.core.bouts import Bouts, Label
from boutline.core.diagnostics import Diagnostics
from boutline.core.ethogram import MAX_BEHAVIORS, OBSERVED, Behavior, Ethogram, behavior_key
from boutline.core.label_rows import (
    PAST_END_S,
    breaks_rhythm,
    gather,
    marks_of,
    say_what_was_watched,
    unify_spelling,
)
from boutline.core.messages import InputError, format_names, pluralize
from boutline.core.recording import Recording, name_key, video_name
from boutline.core.scores import COLUMN_NAMES
from boutline.core.spans import Spans
from boutline.footage.match_names import Names
from boutline.footage.recordings import PlacedChapter

# A label, and the chapter from whose start its times count, if it names one.
Row = tuple[Label, int | None]


@dataclass(frozen=True)
class ChapterSpan:
    """Where a chapter lies in its recording. An `open_ended` one was once longer than that."""

    offset_s: float
    end_s: float
    open_ended: bool = False


def chapter_spans(parts: Sequence[PlacedChapter]) -> list[ChapterSpan]:
    """Return where the chapters that were opened lie in their recording."""
    return [ChapterSpan(part.offset_s, part.end_s, part.index.open_ended) for part in parts]


def check_behaviors(
    behaviors: Sequence[Behavior], labels: Sequence[Label], diagnostics: Diagnostics
) -> None:
    """Refuse labels that name no behavior or absurdly many, and note rows of the wrong kind."""
    if not behaviors:
        raise InputError(f'Every label is an "{OBSERVED}" row. Add a row for each bout.')
    if len(behaviors) > MAX_BEHAVIORS:
        raise InputError(
            f"The labels name {len(behaviors):,} behaviors, and at most {MAX_BEHAVIORS} can be "
            "used. Check that the behavior column holds names, not notes."
        )
    if reserved := [behavior.name for behavior in behaviors if behavior.name in COLUMN_NAMES]:
        raise InputError(
            f"{format_names(reserved)} is a column of the scores table. Rename that behavior."
        )
    is_point = {behavior.name: behavior.kind == "point" for behavior in behaviors}
    bouts = (label for label in labels if label.behavior != OBSERVED)
    if odd := [bout for bout in bouts if is_point[bout.behavior] != (bout.start_s == bout.end_s)]:
        diagnostics.note(
            f"{pluralize(len(odd), 'row')} (first: {odd[0].place}) gave a point event a length, or "
            "a state none. Such a point event is placed at its start; such a state is a bout that "
            "takes no time."
        )


def known_labels(
    labels: Sequence[Label], ethogram: Ethogram, holder: str, diagnostics: Diagnostics
) -> list[Label]:
    """Spell behaviors as the ethogram does. A row of any other behavior still says "watched".

    `holder` says in messages whose ethogram it is, as in "the model has".
    """
    labels = respelled(labels, {behavior_key(name): name for name in ethogram.names})
    labels = unify_spelling(labels, None)
    behaviors = {label.behavior for label in labels} - {OBSERVED}
    if not behaviors & set(ethogram.names):
        raise InputError(
            f"The labels have {format_names(sorted(behaviors)) or 'no behavior'} and {holder} "
            f"{format_names(ethogram.names)}. Give them the same names."
        )
    if unknown := sorted(behaviors - set(ethogram.names)):
        diagnostics.note(
            f"{holder.capitalize()} no {format_names(unknown)}, so those labels are not used."
        )
    return labels


def respelled(labels: Iterable[Label], spelling: Mapping[str, str]) -> list[Label]:
    """Rename the behaviors whose `behavior_key` is in `spelling`."""
    return [
        replace(label, behavior=spelling.get(behavior_key(label.behavior), label.behavior))
        for label in labels
    ]


def assign(
    labels: Sequence[Label], recordings: Sequence[Recording], holder: str = "the footage has"
) -> dict[int, list[Row]]:
    """Sort labels by the number of their recording. This opens no video."""
    places = {label.recording: label.place for label in reversed(labels)}
    targets = Names(recordings, holder).find_all(dict(reversed(places.items())))
    rows = defaultdict(list)
    for label in labels:
        number, chapter = targets[label.recording]
        rows[number].append((label, chapter))
    return dict(sorted(rows.items()))


def place(
    rows: Sequence[Row],
    recording: Recording,
    chapters: Sequence[ChapterSpan],
    errors: list[str],
    diagnostics: Diagnostics,
) -> list[Label]:
    """Count times from the recording's start. Rows in footage that is lost are dropped.

    A review adds to the time that other labels watched, and overrules them where it watched.
    """
    review = [row for row in rows if row[0].reviewed]
    others = [row for row in rows if not row[0].reviewed]
    if not others or not any(label.behavior == OBSERVED for label, _ in review):
        return _on_timeline(rows, recording, chapters, errors, diagnostics)
    placed = _on_timeline(others, recording, chapters, errors, diagnostics)
    if placed and not any(label.behavior == OBSERVED for label in placed):
        gather_checked(placed, (), recording.name, chapters[-1].end_s, errors)
        placed.append(Label(recording.name, OBSERVED, 0, chapters[-1].end_s, placed[0].place))
    return overruled(placed, _on_timeline(review, recording, chapters, errors, diagnostics))


def _on_timeline(
    rows: Sequence[Row],
    recording: Recording,
    chapters: Sequence[ChapterSpan],
    errors: list[str],
    diagnostics: Diagnostics,
) -> list[Label]:
    open_ended = chapters[-1].open_ended
    whole = len(chapters) == len(recording.chapters) and not open_ended
    placed = []
    implied = _watched_chapters(rows, recording, chapters, errors, diagnostics)
    for label, chapter in [*rows, *implied]:
        if chapter is not None and chapter >= len(chapters):
            continue
        offset_s = 0.0 if chapter is None else chapters[chapter].offset_s
        length_s = chapters[-1 if chapter is None else chapter].end_s - offset_s
        end_s = length_s if math.isinf(label.end_s) else label.end_s
        instant = label.start_s == end_s
        beyond = end_s > length_s + PAST_END_S or (label.start_s >= length_s and not instant)
        end_known = whole if chapter is None else chapter < len(chapters) - 1 or not open_ended
        if beyond and end_known:
            errors.append(
                f'{label.place}: it runs to {end_s:g} s, but "{label.recording}" ends at '
                f"{length_s:.2f} s. Check that times are seconds from its first frame, not "
                "frames, milliseconds or the time of day, and that the file was copied whole."
            )
        elif label.start_s < length_s or not beyond:
            start_s, end_s = min(label.start_s, length_s), min(end_s, length_s)
            placed.append(replace(label, start_s=offset_s + start_s, end_s=offset_s + end_s))
        elif label.behavior == OBSERVED:
            # It still says that the readable part was not watched.
            placed.append(replace(label, start_s=length_s, end_s=length_s))
    return placed


def _watched_chapters(
    rows: Sequence[Row],
    recording: Recording,
    chapters: Sequence[ChapterSpan],
    errors: list[str],
    diagnostics: Diagnostics,
) -> list[Row]:
    """Say what becomes of chapters that no row names, and return any `observed` rows for that.

    It was not the user who joined a GoPro's files, so scoring one says nothing of the others.
    """
    named = defaultdict(list)
    for label, chapter in rows:
        if chapter is None or label.behavior == OBSERVED:
            return []
        named[chapter].append(label)
    unnamed = [file.name for number, file in enumerate(recording.chapters) if number not in named]
    if not unnamed:
        return []
    by_camera = all(video_name(chapter.name) for chapter in recording.chapters)
    if not by_camera and len(chapters) == len(recording.chapters):
        _check_empty_chapters(named, recording, chapters, errors)
    diagnostics.note(
        f"No label names {format_names(unnamed, 3)}, though other chapters of the recording have "
        f"some, so it counts as {'unscored' if by_camera else 'watched and empty'}. If that is "
        f'wrong, add "{OBSERVED}" rows for what was watched.'
    )
    watched: list[Row] = []
    for number, labels in named.items():
        if by_camera and number < len(chapters):
            length_s = chapters[number].end_s - chapters[number].offset_s
            labels = [replace(row, end_s=min(row.end_s, length_s)) for row in labels]
            gather_checked(labels, (), recording.chapters[number].name, length_s, errors)
            whole = Label(labels[0].recording, OBSERVED, 0, math.inf, labels[0].place)
            watched.append((whole, number))
    return watched


def _check_empty_chapters(
    named: Mapping[int, Sequence[Label]],
    recording: Recording,
    chapters: Sequence[ChapterSpan],
    errors: list[str],
) -> None:
    """Judge those between two chapters with labels. `gather` judges the recording's two ends."""
    labels = []
    for number, rows in named.items():
        offset_s, end_s = chapters[number].offset_s, chapters[number].end_s
        labels += [
            replace(row, start_s=row.start_s + offset_s, end_s=min(row.end_s + offset_s, end_s))
            for row in rows
        ]
    empty = [number for number in range(min(named), max(named)) if number not in named]
    marks_s, duration_s = marks_of(labels), chapters[-1].end_s
    middles_s = [(chapters[number].offset_s + chapters[number].end_s) / 2 for number in empty]
    pauses = marks_s.searchsorted(middles_s).clip(1, len(marks_s) - 1) - 1
    pauses_s = np.diff(marks_s)
    for number, pause in zip(empty, pauses, strict=True):
        if breaks_rhythm(labels, pauses_s[pause], np.delete(pauses_s, pauses), duration_s):
            errors.append(
                f'{labels[0].place}, "{recording.name}": its chapter '
                f'"{recording.chapters[number].name}" has no labels, so it may not have been '
                f"watched. {say_what_was_watched(duration_s)}."
            )
            return


def overruled(labels: Sequence[Label], review: Sequence[Label]) -> list[Label]:
    """Within the time that the review watched, only its bouts count. Elsewhere, only the others.

    `labels` must say which time they watched.
    """
    named = {name_key(row.subject) for row in labels} - {""}
    with_observed = {name_key(row.subject) for row in labels if row.behavior == OBSERVED}
    subjects = {name_key(row.subject): row.subject for row in review}
    watched = {}
    for key in subjects:
        watched[key] = observed_time(row for row in review if name_key(row.subject) == key)
    result = []
    for row in labels:
        key = name_key(row.subject)
        if row.behavior != OBSERVED:
            reviewed = (watched[other] for other in watched if other == key or not other or not key)
            result += _cut(row, spans.union(*reviewed), inside=False)
            continue
        result.append(row)
        if not key:
            # An animal's own `observed` rows take the place of the recording's.
            scored = (subjects.keys() & named if named else subjects.keys()) - with_observed
            result += [replace(row, subject=subjects[other]) for other in sorted(scored)]
    for row in review:
        time = watched[name_key(row.subject)]
        result += [row] if row.behavior == OBSERVED else _cut(row, time, inside=True)
    return result


def _cut(row: Label, time: Spans, *, inside: bool) -> list[Label]:
    if row.start_s == row.end_s:
        return [row] * (bool(spans.contains(time, np.array([row.start_s]))[0]) == inside)
    keep = spans.intersect if inside else spans.subtract
    pieces = keep(spans.as_spans([row.start_s, row.end_s]), time).tolist()
    return [replace(row, start_s=start_s, end_s=end_s) for start_s, end_s in pieces]


def observed_time(labels: Iterable[Label]) -> Spans:
    """Return the time of the `observed` rows."""
    return spans.merge([(row.start_s, row.end_s) for row in labels if row.behavior == OBSERVED])


def gather_checked(
    labels: Sequence[Label],
    behaviors: Sequence[Behavior],
    recording: str,
    duration_s: float,
    errors: list[str],
) -> Bouts | None:
    """Turn one recording's rows into bouts, or add to `errors` why that is doubtful."""
    try:
        return gather(labels, behaviors, duration_s)
    except ValueError as error:
        errors.append(f'{labels[0].place}, "{recording}": {error}.')
        return None


def note_unwatched(
    recordings: Iterable[tuple[Sequence[Label], Spans]], diagnostics: Diagnostics
) -> None:
    """Say so if some rows lie outside the time that is paired with them."""
    outside = [row for labels, observed in recordings for row in rows_outside(labels, observed)]
    if outside:
        diagnostics.note(
            f"{pluralize(len(outside), 'row')} (first: {outside[0].place}) lay outside the "
            f'"{OBSERVED}" spans. Only what is inside them is used.'
        )


def rows_outside(labels: Sequence[Label], observed: Spans) -> list[Label]:
    """Return the rows whose middle is not in some time."""
    middles_s = np.array([(label.start_s + label.end_s) / 2 for label in labels])
    return list(compress(labels, spans.locate(observed, middles_s, closed=True) < 0))
