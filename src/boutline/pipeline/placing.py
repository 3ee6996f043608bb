"""Reading label files, and placing their rows on the timelines of the footage."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from boutline.core import spans
from boutline.core.bouts import Bouts, Label
from boutline.core.errors import MOST_LISTED, InputError, refuse_all
from boutline.core.ethogram import OBSERVED, Behavior, Ethogram
from boutline.core.labelling import gather, unify_spelling
from boutline.core.recording import Recording, name_key
from boutline.core.spans import Spans
from boutline.core.wording import counted, some
from boutline.formats.bout_table import read_bout_table
from boutline.formats.clip_folders import read_clip_folders
from boutline.pipeline.footage import Part, Problems
from boutline.pipeline.naming import Names, Target
from boutline.video.container import find_videos

# People round the length of a video up to the next second.
PAST_END_S = 1.0
MOST_BEHAVIORS = 200
COLUMN_NAMES = ("recording", "time_s", "subject")

# A label, and the chapter from whose start its times count, if it names one.
Row = tuple[Label, int | None]


@dataclass(frozen=True)
class Extent:
    """Where a chapter lies in its recording. An `open_ended` one was once longer than that."""

    offset_s: float
    end_s: float
    open_ended: bool = False


def extents_of(parts: Sequence[Part]) -> list[Extent]:
    """Return the extents of chapters that were opened."""
    return [Extent(p.offset_s, p.end_s, p.index.open_ended) for p in parts]


def read_labels(paths: Sequence[Path]) -> list[Label]:
    """Read bout tables and folders of sorted clips."""
    if not paths:
        raise InputError("No labels were given. Give a bout table, or a folder of sorted clips.")
    labels = []
    for path in paths:
        if path.is_dir():
            labels += read_clip_folders(path, find_videos(path, stills=True))
        else:
            labels += read_bout_table(path)
    return labels


def known_labels(
    labels: Sequence[Label], ethogram: Ethogram, holder: str, problems: Problems
) -> list[Label]:
    """Spell behaviors as the ethogram does. A row of any other behavior still says "watched"."""
    spelling = {name_key(name): name for name in ethogram.names}
    labels = [replace(r, behavior=spelling.get(name_key(r.behavior), r.behavior)) for r in labels]
    labels = unify_spelling(labels, None)
    scored = {label.behavior for label in labels} - {OBSERVED}
    if not scored & set(ethogram.names):
        raise InputError(
            f"The labels have {some(sorted(scored)) or 'no behavior'} and {holder} "
            f"{some(ethogram.names)}. Give them the same names."
        )
    if unknown := sorted(scored - set(ethogram.names)):
        problems.note(f"{holder.capitalize()} no {some(unknown)}, so those labels are not used.")
    return labels


def assign(
    labels: Sequence[Label], recordings: Sequence[Recording], holder: str = "the footage has"
) -> dict[int, list[Row]]:
    """Sort labels by the number of their recording. This opens no video."""
    names = Names(recordings, holder)
    first_places = {label.recording: label.place for label in reversed(labels)}
    targets: dict[str, Target] = {}
    problems: list[str] = []
    for name in dict.fromkeys(label.recording for label in labels):
        try:
            targets[name] = names.find(name)
        except ValueError as error:
            problems.append(f"{first_places[name]}: {error}.")
        if len(problems) == MOST_LISTED - 1:
            problems.append("Later rows were not checked.")
            break
    refuse_all(problems)
    rows = defaultdict(list)
    for label in labels:
        at, chapter = targets[label.recording]
        rows[at].append((label, chapter))
    return dict(sorted(rows.items()))


def place(
    rows: Sequence[Row], recording: Recording, parts: Sequence[Extent], problems: list[str]
) -> list[Label]:
    """Count times from the recording's start. Rows in footage that is lost are dropped."""
    open_ended = parts[-1].open_ended
    whole = len(parts) == len(recording.chapters) and not open_ended
    placed = []
    for label, chapter in rows:
        if chapter is not None and chapter >= len(parts):
            continue
        offset_s = 0.0 if chapter is None else parts[chapter].offset_s
        length_s = parts[-1 if chapter is None else chapter].end_s - offset_s
        end_s = length_s if math.isinf(label.end_s) else label.end_s
        instant = label.start_s == end_s
        beyond = end_s > length_s + PAST_END_S or (label.start_s >= length_s and not instant)
        end_known = whole if chapter is None else chapter < len(parts) - 1 or not open_ended
        if beyond and end_known:
            problems.append(
                f'{label.place}: it runs to {end_s:g} s, but "{label.recording}" ends at '
                f"{length_s:.2f} s. Check that times are seconds from its first frame, not "
                "frames, milliseconds or the time of day, and that the file was copied whole."
            )
        elif label.start_s < length_s or not beyond:
            start_s, end_s = (offset_s + min(t, length_s) for t in (label.start_s, end_s))
            placed.append(replace(label, start_s=start_s, end_s=end_s))
        elif label.behavior == OBSERVED:
            # It still says that the readable part was not watched.
            placed.append(replace(label, start_s=length_s, end_s=length_s))
    return placed


def gather_or_refuse(
    labels: Sequence[Label],
    behaviors: Sequence[Behavior],
    recording: str,
    duration_s: float,
    refusals: list[str],
) -> Bouts | None:
    """Turn one recording's rows into bouts, or add to `refusals` why that is doubtful."""
    try:
        return gather(labels, behaviors, duration_s)
    except ValueError as error:
        refusals.append(f'{labels[0].place}, "{recording}": {error}.')
        return None


def check_behaviors(
    behaviors: Sequence[Behavior], labels: Sequence[Label], problems: Problems
) -> None:
    """Refuse labels that name no behavior or absurdly many, and note rows of the wrong kind."""
    if not behaviors:
        raise InputError(f'Every label is an "{OBSERVED}" row. Add a row for each bout.')
    if len(behaviors) > MOST_BEHAVIORS:
        raise InputError(
            f"The labels name {len(behaviors):,} behaviors, and at most {MOST_BEHAVIORS} can be "
            "used. Check that the behavior column holds names, not notes."
        )
    if taken := [behavior.name for behavior in behaviors if behavior.name in COLUMN_NAMES]:
        raise InputError(f"{some(taken)} is a column of the scores table. Rename that behavior.")
    kinds = {behavior.name: behavior.kind for behavior in behaviors}
    odd = [
        label
        for label in labels
        if label.behavior != OBSERVED
        and (kinds[label.behavior] == "point") != (label.start_s == label.end_s)
    ]
    if odd:
        problems.note(
            f"{counted(len(odd), 'row')} (first: {odd[0].place}) gave a point event a length, or "
            "a state none. Such a point event is placed at its start; such a state is a bout that "
            "takes no time."
        )


def note_unwatched(scored: Iterable[tuple[Sequence[Label], Spans]], problems: Problems) -> None:
    """Say so if some rows lie outside the time that is paired with them."""
    outside = []
    for labels, observed in scored:
        middles_s = np.array([(label.start_s + label.end_s) / 2 for label in labels])
        unwatched = spans.locate(observed, middles_s, closed=True) < 0
        outside += [labels[row].place for row in np.flatnonzero(unwatched).tolist()]
    if outside:
        problems.note(
            f'{counted(len(outside), "row")} (first: {outside[0]}) lay outside the "{OBSERVED}" '
            "spans. Only what is inside them is used."
        )
