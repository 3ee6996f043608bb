"""Giving each tracked animal its own timeline, and its own share of the labels."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import numpy as np

from boutline.core import spans
from boutline.core.bouts import Label
from boutline.core.errors import InputError, refuse_all
from boutline.core.ethogram import OBSERVED
from boutline.core.recording import Recording, name_key
from boutline.core.tracks import Track
from boutline.core.wording import counted, length, some
from boutline.formats.tracks_table import TrackRows, read_tracks_table
from boutline.pipeline.footage import Part, Problems
from boutline.pipeline.naming import Names
from boutline.pipeline.placing import PAST_END_S
from boutline.pipeline.records import by_subject

Subjects = dict[str, list[Part]]


class Tracks:
    """A tracks table, matched to the footage. It may cover other footage too."""

    def __init__(self, path: Path, recordings: Sequence[Recording], problems: Problems) -> None:
        self.path, self._problems = path, problems
        self._rows: dict[str, list[tuple[TrackRows, int | None]]] = defaultdict(list)
        names, refusals = Names(recordings, "the footage has"), []
        table = read_tracks_table(path)
        for rows in table:
            try:
                if names.may_hold(rows.recording):
                    at, chapter = names.find(rows.recording)
                    self._rows[recordings[at].name].append((rows, chapter))
            except ValueError as error:
                refusals.append(f"{rows.place}: {error}.")
        refuse_all(refusals)
        if not self._rows:
            raise InputError(
                f'{path} names no recording of the footage: it has "{table[0].recording}", and '
                f'the footage has "{recordings[0].name}". Give the tracks of this footage.'
            )
        if bare := [each.name for each in recordings if each.name not in self._rows]:
            problems.note(
                f"{path.name} has no track in {counted(len(bare), 'recording')} "
                f"({some(bare, 3)}). Time without a track counts as unobserved."
            )

    def covers(self, recording: Recording) -> bool:
        """Whether it has any row for a recording."""
        return bool(self._rows[recording.name])

    def tracked_s(self, recording: Recording) -> float:
        """Add up the time from each track's first row to its last."""
        return sum(float(np.ptp(rows.values[:, 0])) for rows, _ in self._rows[recording.name])

    def follow(self, recording: Recording, parts: Sequence[Part]) -> Subjects:
        """Return each animal's copy of the parts, with its track on each file's clock."""
        found = defaultdict(list)
        for rows, chapter in self._rows[recording.name]:
            if (chapter or 0) >= len(parts):
                continue
            offset_s, last = parts[chapter or 0].offset_s, parts[-1 if chapter is None else chapter]
            whole = last.chapter is recording.chapters[-1] and not last.index.open_ended
            if whole and rows.values[-1, 0] + offset_s > last.end_s + PAST_END_S:
                self._problems.fail(
                    f'{rows.place}: "{rows.subject}" is tracked to {rows.values[-1, 0]:g} s, '
                    f'but "{rows.recording}" lasts {length(last.end_s - offset_s)}. Check that '
                    "times are seconds, not frames or milliseconds."
                )
                continue
            found[rows.subject].append(rows.values + np.array([offset_s, 0, 0, 0, 0]))
        subjects = {}
        for subject, pieces in found.items():
            values = np.concatenate(pieces)
            values = values[values[:, 0].argsort(kind="stable")]
            if len((track := Track.through(values[:, 0], values[:, 1:])).present):
                subjects[subject] = [replace(p, track=track.shifted(-p.offset_s)) for p in parts]
        return subjects


def subjects_of(recording: Recording, parts: list[Part], tracks: Tracks | None) -> Subjects:
    """Without tracks, the whole picture is the one subject."""
    return tracks.follow(recording, parts) if tracks else {"": parts} if parts else {}


def share_labels(
    labels: Sequence[Label], subjects: Mapping[str, Sequence[Part]], refusals: list[str]
) -> dict[str, list[Label]]:
    """Sort one recording's rows by tracked animal, each with the `observed` rows that hold for it.

    Where the rows name subjects, an animal without any was not scored. Where they do not, all were.
    """
    if "" in subjects or not subjects:
        return {subject: list(labels) for subject in subjects}
    spelling = {name_key(subject): subject for subject in subjects}
    in_view = {
        subject: spans.union(*(part.in_view + part.offset_s for part in parts))
        for subject, parts in subjects.items()
    }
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
            named += [replace(label, subject=one) for one in _present(label, in_view, refusals)]
    shared = by_subject(named)
    if any(label.subject for label in labels):
        return {subject: rows for subject, rows in shared.items() if subject}
    watched = [label for label in named if not label.subject]
    return {subject: shared.get(subject, watched) for subject in subjects}


def _present(label: Label, in_view: Mapping[str, spans.Spans], refusals: list[str]) -> list[str]:
    """Tracks that follow each other are one animal at a time, so a row may go to several."""
    own = spans.as_spans([label.start_s, max(label.end_s, label.start_s + 10 * spans.EPSILON_S)])
    during = {s: both for s, seen in in_view.items() if len(both := spans.intersect(seen, own))}
    for a, b in combinations(during, 2):
        if len(both := spans.intersect(during[a], during[b])):
            refusals.append(
                f'{label.place}: "{a}" and "{b}" are both in "{label.recording}" at '
                f'{both[0, 0]:.1f} s, so it is not clear whose "{label.behavior}" this is. Name '
                "the animal in a subject column."
            )
            break
    return list(during)
