"""Giving each tracked animal its own timeline, and its own share of the labels."""

import hashlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import combinations, pairwise
from pathlib import Path

import numpy as np

from boutline.core import spans
from boutline.core.bouts import Label
from boutline.core.boxes import is_outside
from boutline.core.errors import InputError
from boutline.core.ethogram import OBSERVED
from boutline.core.labelling import PAST_END_S
from boutline.core.recording import Recording, name_key
from boutline.core.spans import Floats, Spans
from boutline.core.tracks import Track
from boutline.core.wording import counted, length, some
from boutline.formats.track_files import read_track_file
from boutline.formats.tracks_table import TrackRows
from boutline.pipeline.footage import Part, Problems
from boutline.pipeline.foreign_tracks import as_ours
from boutline.pipeline.naming import Names
from boutline.pipeline.records import by_subject
from boutline.video.frames import frame_size

MOST_OUTSIDE = 0.5
LONGEST_JOIN_S = 1.5
USUAL_PER_S = 30

Subjects = dict[str, list[Part]]


class Tracks:
    """A file of tracks, matched to the footage. It may cover other footage too."""

    def __init__(
        self,
        path: Path,
        recordings: Sequence[Recording],
        problems: Problems,
        table: Sequence[TrackRows] = (),
    ) -> None:
        self.path, self._problems = path, problems
        self._rows: dict[str, list[tuple[TrackRows, int | None]]] = defaultdict(list)
        table = table or read_track_file(path)
        places = {rows.recording: rows.place for rows in reversed(table)}
        targets = Names(recordings, "the footage has").among_others(places)
        if not targets and table[0].guessed and len(recordings) == 1:
            targets = {table[0].recording: (0, None)}
        for rows in table:
            if target := targets.get(rows.recording):
                self._rows[recordings[target[0]].name].append((rows, target[1]))
        if not self._rows:
            raise InputError(
                f'{path} names no recording of the footage: it has "{table[0].recording}", and '
                f'the footage has "{recordings[0].name}". Give the tracks of this footage.'
            )
        if bare := [each.name for each in recordings if each.name not in self._rows]:
            others = [name for name in places if name not in targets]
            problems.note(
                f"{path.name} has no track in {counted(len(bare), 'recording')} "
                f"({some(bare, 3)}), so nothing is seen there."
                + f" It has tracks of {some(others, 2)}, which the footage lacks."
                * bool(others)
            )

    def covers(self, recording: Recording) -> bool:
        """Whether it has any row for a recording."""
        return bool(self._rows[recording.name])

    def fingerprint(self, recording: Recording) -> str:
        """Return what changes whenever a recording's rows do."""
        digest = hashlib.sha256()
        for rows, chapter in self._rows[recording.name]:
            about = rows.subject, chapter, rows.in_frames, rows.rate, rows.size, len(rows.values)
            digest.update(repr(about).encode() + rows.values.tobytes())
        return digest.hexdigest()

    def tracked_s(self, recording: Recording) -> float:
        """Add up the time from each track's first row to its last."""
        return sum(
            float(np.ptp(rows.values[:, 0])) / (rows.rate or USUAL_PER_S if rows.in_frames else 1)
            for rows, _ in self._rows[recording.name]
        )

    def rows_of(self, recording: Recording, parts: Sequence[Part]) -> list[TrackRows]:
        """Return a recording's rows in seconds and pixels, under the names of the footage."""
        return [
            replace(rows, recording=recording.name if at is None else recording.chapters[at].name)
            for rows, at in self._converted(recording, parts)[0]
        ]

    def _converted(
        self, recording: Recording, parts: Sequence[Part]
    ) -> tuple[list[tuple[TrackRows, int | None]], tuple[int, int] | None]:
        own = [pair for pair in self._rows[recording.name] if (pair[1] or 0) < len(parts)]
        if not own or not (size := frame_size(parts[0].index)):
            return [pair for pair in own if not pair[0].size and pair[0].subject], None
        return [
            (ours, at)
            for rows, at in own
            for ours in as_ours(rows, parts if at is None else parts[at : at + 1], size)
        ], size

    def follow(self, recording: Recording, parts: Sequence[Part]) -> Subjects:
        """Return each animal's copy of the parts, with its track on each file's clock."""
        (own, size), found = self._converted(recording, parts), defaultdict(list)
        for rows, chapter in own:
            first, last = parts[chapter or 0], parts[-1 if chapter is None else chapter]
            values = rows.values + np.array([first.offset_s, 0, 0, 0, 0])
            whole = last.chapter is recording.chapters[-1] and not last.index.open_ended
            # An animal that has left the picture is out of sight.
            outside = is_outside(values[:, 1:], size) if size else np.zeros(len(values), bool)
            if whole and values[-1, 0] > last.end_s + PAST_END_S:
                self._problems.fail(
                    f'{rows.place}: "{rows.subject}" is tracked to {rows.values[-1, 0]:g} s, '
                    f'but "{rows.recording}" lasts {length(last.end_s - first.offset_s)}. Check '
                    "that times are seconds, not frames or milliseconds."
                )
                outside[:] = True
            elif size and outside.mean() > MOST_OUTSIDE:
                self._problems.fail(
                    f'{rows.place}: most boxes of "{rows.subject}" lie outside the {size[0]} by '
                    f'{size[1]} pixels of "{rows.recording}". Give tracks made from this very file.'
                )
                outside[:] = True
            values[outside, 1:] = np.nan
            found[rows.subject].append(values)
        tracks = {subject: _joined(pieces) for subject, pieces in found.items()}
        return {
            subject: [replace(part, track=track.shifted(-part.offset_s)) for part in parts]
            for subject, track in tracks.items()
        }


def _joined(pieces: Sequence[Floats]) -> Track:
    """A box is carried from one chapter's rows to the next's only if they meet at the join."""
    pieces = sorted(pieces, key=lambda rows: rows[0, 0])
    breaks = [
        np.array([[(a[-1, 0] + b[0, 0]) / 2, *[np.nan] * 4]])
        for a, b in pairwise(pieces)
        if b[0, 0] - a[-1, 0] > LONGEST_JOIN_S
    ]
    values = np.concatenate([*pieces, *breaks])
    values = values[values[:, 0].argsort(kind="stable")]
    return Track.through(values[:, 0], values[:, 1:])


def subjects_of(recording: Recording, parts: list[Part], tracks: Tracks | None) -> Subjects:
    """Without tracks, the whole picture is the one subject."""
    return tracks.follow(recording, parts) if tracks else {"": parts} if parts else {}


def share_labels(
    labels: Sequence[Label], in_view: Mapping[str, Spans], refusals: list[str]
) -> dict[str, list[Label]]:
    """Sort one recording's rows by tracked animal, each with the `observed` rows that hold for it.

    Where the rows name subjects, an animal without any was not scored. Where they do not, all were.
    """
    if "" in in_view or not in_view:
        return {subject: list(labels) for subject in in_view}
    subjects = list(in_view)
    spelling = {name_key(subject): subject for subject in subjects}
    reach_s = np.array([(own.min(initial=np.inf), own.max(initial=0)) for own in in_view.values()])
    named = []
    for label in labels:
        if label.subject and name_key(label.subject) not in spelling:
            refusals.append(
                f'{label.place}: "{label.recording}" has no track of "{label.subject}", only of '
                f"{some(subjects)}. Give the animal one name in the labels and the tracks."
            )
        elif label.subject or label.behavior == OBSERVED:
            named.append(replace(label, subject=spelling.get(name_key(label.subject), "")))
        else:
            near = np.flatnonzero((reach_s[:, 0] <= label.end_s) & (reach_s[:, 1] >= label.start_s))
            present = _present(
                label, {subjects[at]: in_view[subjects[at]] for at in near}, refusals
            )
            named += [replace(label, subject=one) for one in present]
    shared = by_subject(named)
    if any(label.subject for label in labels):
        return {subject: rows for subject, rows in shared.items() if subject}
    watched = [label for label in named if not label.subject]
    return {subject: shared.get(subject, watched) for subject in subjects}


def _present(label: Label, in_view: Mapping[str, Spans], refusals: list[str]) -> list[str]:
    """Tracks that follow each other are one animal at a time, so a row may go to several."""
    own = spans.as_spans([label.start_s, max(label.end_s, label.start_s + 10 * spans.EPSILON_S)])
    during = {s: both for s, seen in in_view.items() if len(both := spans.intersect(seen, own))}
    for a, b in combinations(during, 2):
        if len(both := spans.intersect(during[a], during[b])):
            refusals.append(
                f'{label.place}: "{a}" and "{b}" are both in "{label.recording}" at '
                f'{both[0, 0]:.1f} s, so it is not clear whose "{label.behavior}" this is. Name '
                "the animal in a bout table's subject column, or keep only its track."
            )
            break
    return list(during)
