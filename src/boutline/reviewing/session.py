"""A review as it now stands: the predictions, with the journal played over them."""

import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from boutline.core import spans
from boutline.core.bouts import Bouts
from boutline.core.ethogram import Behavior, Ethogram
from boutline.core.messages import InputError, format_names
from boutline.core.recording import Recording
from boutline.core.tracks import Key
from boutline.formats.sources import Identities, identify, quick_mark
from boutline.reviewing.annotations import Annotations, EditInContext
from boutline.reviewing.audit import Audit, count_audits, read_audit
from boutline.reviewing.journal import (
    REVIEW_FOLDER,
    AuditSettings,
    Behaviors,
    Edit,
    Journal,
    Line,
    Undo,
)
from boutline.reviewing.known_footage import KnownFootage
from boutline.reviewing.predictions import read_predictions, stat_key_of

SAME_NAMES = (
    "Give the folder of footage in which it has that name, or another folder with -o. To add "
    "columns, put a recordings.csv in the footage's folder, as `boutline scan` does."
)
UNOBSERVED = Bouts(spans.as_spans(), {})


def lock_of(folder: Path) -> FileLock:
    """Whoever writes in a folder that has a review holds this."""
    return FileLock(folder / REVIEW_FOLDER / "lock")


class ReviewSession:
    """Use it only within `open`, which takes in what other tabs, processes and `predict` did."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.journal = folder, Journal(folder)
        self._stat_key = stat_key_of(folder)
        self.predictions, self.footage = read_predictions(folder), KnownFootage(folder)
        self._turn, self._lock = threading.RLock(), lock_of(folder)
        self.audit: Audit | None = None
        self.audit_settings = AuditSettings()
        self.edits: dict[int, Edit] = {}
        self._behaviors: dict[str, Behavior] = {}
        self._subject_edits: dict[Key, dict[int, EditInContext]] = defaultdict(dict)
        self._reset()

    @contextmanager
    def open(self) -> Iterator[None]:
        """Have it to oneself, and up to date."""
        with self._turn, self._lock:
            if (now := stat_key_of(self.folder)) != self._stat_key:
                self.predictions, self._stat_key = read_predictions(self.folder), now
                self.footage = KnownFootage(self.folder)
                self._reset()
            if (latest := count_audits(self.folder)) != (self.audit.number if self.audit else 0):
                self.audit = read_audit(self.folder, latest) if latest else None
            self._catch_up()
            yield

    def record(self, *lines: Line) -> None:
        """Save some actions, and only then let them count."""
        behaviors = self.ethogram.behaviors
        new = [behavior for behavior in behaviors if behavior.name not in self._behaviors]
        self.journal.add(*([Behaviors(behaviors=new)] if new else []), *lines)
        self._catch_up()

    @property
    def revision(self) -> str:
        """What changes with the predictions. A clip of one revision is not shown under another."""
        return str(self._stat_key)

    @property
    def touched(self) -> list[Key]:
        """The subjects that have any edit, whether or not they are still predicted."""
        return [key for key, edits in self._subject_edits.items() if edits]

    def annotations(self, key: Key) -> Annotations:
        """Return one subject's bouts."""
        if key not in self._annotations:
            predicted, scored = self.predictions.bouts, self.predictions.scored
            plain = Annotations.of(self.ethogram, predicted.get(key, UNOBSERVED), scored.get(key))
            edits = self._subject_edits.get(key)
            self._annotations[key] = plain if edits is None else plain.edited(edits.values())
        return self._annotations[key]

    def closed(self) -> dict[int, Edit]:
        """Return the audit's windows that are done, by their place in its order."""
        number = self.audit.number if self.audit else 0
        done = (edit for edit in self.edits.values() if edit.closes)
        return {edit.window[1]: edit for edit in done if edit.window and edit.window[0] == number}

    def draft(self, audit: Audit, place: int) -> Annotations:
        """Return what has been marked in a window of the audit. Nothing else shows in it."""
        blank = Annotations.of(audit.ethogram, Bouts(spans.as_spans(audit.shown(place)[1]), {}))
        window = audit.number, place
        drafts = (edit for edit in self.edits.values() if edit.window == window and not edit.closes)
        return blank.edited((edit, ()) for edit in drafts)

    def _reset(self) -> None:
        predicted, recordings = self.predictions.ethogram, self.predictions.sources.recordings
        added = [self._behaviors[name] for name in self._behaviors if name not in predicted.names]
        self.ethogram = Ethogram((*predicted.behaviors, *added), predicted.exclusive)
        self.recordings = {recording.name: recording for recording in recordings}
        self._annotations: dict[Key, Annotations] = {}

    def _catch_up(self) -> None:
        for number in self.journal.catch_up():
            match line := self.journal.lines[number]:
                case Behaviors():
                    self._behaviors |= {behavior.name: behavior for behavior in line.behaviors}
                    if not self._behaviors.keys() <= set(self.ethogram.names):
                        self._reset()
                case AuditSettings():
                    self.audit_settings = line
                case Undo() if edit := self.edits.pop(line.line, None):
                    self._subject_edits[edit.track].pop(line.line, None)
                    self._annotations.pop(edit.track, None)
                case Edit():
                    self._take(number, line)

    def _take(self, number: int, edit: Edit) -> None:
        self.edits[number] = edit
        if edit.closes or not edit.window:
            # An audit's window speaks only for the behaviors that it was scored for.
            behaviors = [] if edit.window else [*self._behaviors]
            self._subject_edits[edit.track][number] = edit, behaviors
            if annotations := self._annotations.get(edit.track):
                self._annotations[edit.track] = annotations.edited([(edit, behaviors)])


def marks_of(edits: Iterable[Edit]) -> dict[str, list[str]]:
    """Return the marks of the videos that each recording's edits were made on, oldest first."""
    marks = defaultdict(list)
    for name, mark in dict.fromkeys((edit.track[0], edit.footage) for edit in edits):
        if mark:
            marks[name].append(mark)
    return dict(marks)


def check_same_footage(
    folder: Path, recordings: Sequence[Recording], identities: Identities | None = None
) -> None:
    """Cameras reuse names, and a review must never be laid over another card's footage.

    Nor may the same footage come back under other names, which would leave its review behind.
    `identities` says which files the recordings are, once they have been read through.
    """
    journal = Journal(folder)
    lines = {number: journal.lines[number] for number in journal.catch_up()}
    undone = {line.line for line in lines.values() if isinstance(line, Undo)}
    marks = marks_of(
        line for number, line in lines.items() if isinstance(line, Edit) and number not in undone
    )
    # An audit keeps the bouts of all its recordings, also of those that nobody has opened yet.
    bases = read_audit(folder, latest).bases if (latest := count_audits(folder)) else []
    if not (names := marks.keys() | {base.track[0] for base in bases}):
        return
    reviewed = [recording for recording in recordings if recording.name in names]
    if others := KnownFootage(folder).others(reviewed, identities or identify(reviewed), marks):
        raise InputError(
            f"{folder} holds a review of other footage that is also named "
            f"{format_names(others, 3)}. Give another folder with -o."
        )
    missing = marks.keys() - {recording.name for recording in recordings}
    gone = {mark: name for name in missing for mark in marks[name]}
    for recording in recordings if gone else ():
        name = recording.name
        if name not in marks and (earlier := gone.get(quick_mark(recording.chapters[0]))):
            raise InputError(f'The review in {folder} knows "{name}" as "{earlier}". {SAME_NAMES}')
