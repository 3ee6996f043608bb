"""A folder's tables and report, brought up to date from the journal of its review."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from boutline.analysis.pooling import ALL
from boutline.analysis.sequences import sort_keys
from boutline.analysis.summary import PARTLY_REVIEWED, STATUS, scored_status, summarize
from boutline.core import spans
from boutline.core.bouts import MODEL, REVIEWED, SCORED, Bouts, SubjectBouts
from boutline.core.clock import HOUR_S
from boutline.core.diagnostics import Diagnostics
from boutline.core.ethogram import OBSERVED
from boutline.core.files import back_up, checksum, replacing
from boutline.core.messages import InputError, pluralize
from boutline.core.recording import Recording
from boutline.core.spans import Flags
from boutline.core.tracks import Key
from boutline.footage.groups import groups_by, is_hour, values_by
from boutline.footage.timelines import as_records
from boutline.formats.bout_table import REQUIRED, observed_by
from boutline.formats.content import MISSHAPEN
from boutline.formats.output_folder import OutputFolder
from boutline.formats.sources import quick_mark
from boutline.formats.table import column_key, write_table
from boutline.report.methods import Origin
from boutline.report.page import AuditResults, with_totals
from boutline.reviewing.annotations import Annotations
from boutline.reviewing.audit import Audit
from boutline.reviewing.estimates import audited_table, describe_audit
from boutline.reviewing.journal import JOURNAL, REVIEW_FOLDER, Undo
from boutline.reviewing.predictions import Predictions
from boutline.reviewing.session import ReviewSession, marks_of

REVIEWED_FILE, CORRECTED_FILE, AUDITED_FILE = "reviewed.csv", "corrected.csv", "audited.csv"

Row = tuple[str, str, float, float, str, str]
Bout = tuple[float, float, str, str]


@dataclass(frozen=True)
class Review:
    """The result of `review`: what you checked, and the numbers with your corrections.

    Attributes:
        folder: The folder that holds the review and its tables.
        reviewed: A bout table with a row for each bout that you confirmed or added, and for each
            stretch of time that you watched. It can serve as labels.
        summary: A table with a row for each recording, subject and behavior, which gives the
            corrected numbers and the `review_status`. It is None if there are no predictions.
        audited: A table with a row for each behavior, overall and for each value of a `by` column,
            which gives the audit's estimates and their intervals. It is None without an audit.
        failures: A message for each input that could not be read. The rest was still processed.

    Examples:
        >>> review = boutline.review("results", update=True)
        >>> len(review.reviewed), review.audited
        (0, None)
    """

    folder: Path
    reviewed: pd.DataFrame
    summary: pd.DataFrame | None
    audited: pd.DataFrame | None
    failures: list[str] = field(default_factory=list)


def has_review(folder: Path) -> bool:
    """Say whether anything was done in one there."""
    return (folder / REVIEW_FOLDER / JOURNAL).exists()


def undo_misplaced(session: ReviewSession, diagnostics: Diagnostics) -> None:
    """Take back the decisions that boutline 0.1 took on another video than was predicted."""
    with session.open():
        for name, marks in marks_of(session.edits.values()).items():
            if not (recording := session.recordings.get(name)):
                continue
            # Only footage that is in doubt is read through.
            if marks == [session.footage.mark(name) or quick_mark(recording.chapters[0])]:
                continue
            if (right := session.footage.predicted_mark(recording)) and (
                lines := [
                    line
                    for line, edit in session.edits.items()
                    if edit.track[0] == name and edit.footage not in ("", right)
                ]
            ):
                session.record(*(Undo(line=line) for line in lines))
                diagnostics.note(
                    f'Another video had the name "{name}" during part of the review. What was '
                    f"decided on that video is undone ({pluralize(len(lines), 'action')})."
                )


def update_results(session: ReviewSession) -> Review:
    """The slow part works on a copy, so that the page goes on meanwhile."""
    with session.open():
        predictions = session.predictions
        reviewed = reviewed_table(session)
        lines = len(session.journal.lines)
        annotated = {key: session.annotations(key) for key in predictions.scores}
        if not lines and not session.audit:
            return Review(session.folder, reviewed, _summary(predictions, annotated), None)
        write_keeping_edits(reviewed, session.folder, REVIEWED_FILE)
        recordings = predictions.sources.recordings
        by = [column for column in session.audit_settings.by if _can_place(column, recordings)]
    checked, summary = audit_results(session, by), _summary(predictions, annotated)
    corrected = corrected_table(annotated, predictions.ethogram.names)
    with session.open():
        if session.predictions is predictions:
            if checked:
                write_keeping_edits(checked.table, session.folder, AUDITED_FILE)
            if summary is not None:
                write_keeping_edits(corrected, session.folder, CORRECTED_FILE)
                _rewrite(session.folder, predictions, summary, checked)
    return Review(session.folder, reviewed, summary, checked.table if checked else None)


def audit_results(
    session: ReviewSession, by: Sequence[str], records: Sequence[SubjectBouts] | None = None
) -> AuditResults | None:
    """Return the corrected figures of the latest audit, overall and by some columns.

    With `records`, the figures are of those alone, and the columns are theirs.
    """
    with session.open():
        audit, closed = session.audit, session.closed()
        within_percent = session.audit_settings.within_percent
        recordings, tracks = session.recordings, list(session.predictions.bouts)
    if not audit:
        return None
    strata = {("", ALL): np.ones(len(audit.windows[0]), bool)}
    if records is not None:
        strata = _strata(audit, records, by)
    # The columns of recordings that are no longer predicted are not known.
    elif by and all(base.track[0] in recordings for base in audit.bases):
        bouts = {base.track: Bouts(spans.as_spans(base.observed), {}) for base in audit.bases}
        audited = [recordings[name] for name, _ in bouts]
        strata = _strata(audit, as_records(audited, bouts, by), by)
    if not strata:
        return None
    table = audited_table(audit, closed, strata, within_percent / 100)
    return AuditResults(table, describe_audit(audit, closed, tracks), within_percent)


def check_columns(by: Sequence[str], recordings: Sequence[Recording]) -> None:
    """Refuse a column by which some recording could not be placed."""
    for column in by:
        if is_hour(column, recordings):
            undated = (recording.name for recording in recordings if not recording.start)
            if name := next(undated, None):
                raise InputError(
                    f'Nothing says when "{name}" began, so it has no hours. Give a recordings '
                    "table with a start_time, as in: boutline review TABLE -o OUT"
                )
        elif column_key(column) != "subject":
            groups_by(column, recordings)


def _can_place(column: str, recordings: Sequence[Recording]) -> bool:
    """A column that was asked for earlier may be missing from newer predictions."""
    try:
        check_columns([column], recordings)
    except InputError:
        return False
    return True


def _strata(
    audit: Audit, records: Sequence[SubjectBouts], by: Sequence[str]
) -> dict[tuple[str, str], Flags]:
    """Return the windows of all the records, and of each value of each column."""
    (owners, windows), numbers = (
        audit.windows,
        {base.track: n for n, base in enumerate(audit.bases)},
    )
    # An animal that the subjects table added, or named, has no window of its own.
    placed = sorted(
        (numbers.get(record.key, numbers.get((record.key[0], ""), -1)), record.offset_s, number)
        for number, record in enumerate(records)
        if len(record.bouts.observed)
    )
    bases, offsets_s, order = np.array(placed).T
    records = [records[int(number)] for number in order]
    middles_s = windows.mean(axis=1)
    holder = sort_keys(bases, offsets_s).searchsorted(sort_keys(owners, middles_s), "right") - 1
    inside = (holder >= 0) & (bases[holder] == owners)
    strata = {("", ALL): inside} if inside.any() else {}
    recordings = [record.recording for record in records]
    for column in by:
        if is_hour(column, recordings):
            check_columns([column], recordings)
            clocks = [recording.start.moment for recording in recordings if recording.start]
            begun_s = (
                np.array([HOUR_S * t.hour + 60 * t.minute + t.second for t in clocks]) - offsets_s
            )
            hours = (begun_s[holder] + middles_s) // HOUR_S % 24
            values = np.array([f"{hour:02}" for hour in range(24)])[hours.astype(int)]
        else:
            cells = values_by(column, records)
            values = np.array([cell or "" for cell in cells])[holder]
        named = filter(None, np.unique(values[inside]).tolist())
        strata |= {(column, value): inside & (values == value) for value in named}
    return strata


def _summary(predictions: Predictions, annotated: Mapping[Key, Annotations]) -> pd.DataFrame | None:
    if not annotated:
        return None
    ethogram, bouts = predictions.ethogram, {key: annotated[key].corrected for key in annotated}
    records = as_records(predictions.sources.recordings, bouts)
    statuses = [
        _status(annotated.get(record.key), name) or unreviewed
        for record in records
        for unreviewed in [scored_status(record, predictions.scored.get(record.key))]
        for name in ethogram.names
    ]
    return summarize(records, ethogram).assign(**{STATUS: statuses})


def _status(annotations: Annotations | None, name: str) -> str | None:
    if not annotations or name not in annotations.decided or not len(annotations.decided[name]):
        return None
    return PARTLY_REVIEWED if annotations.by_behavior[name][1].any() else REVIEWED


def _rewrite(
    folder: Path, predictions: Predictions, summary: pd.DataFrame, checked: AuditResults | None
) -> None:
    results = OutputFolder(folder, "predictions", ("summary.csv", "report.html"))
    page = (folder / "report.html").read_text(encoding="utf-8")
    page = with_totals(page, summary, predictions.ethogram, checked)
    results.write({"summary.csv": summary, "report.html": page})


def origin_of(session: ReviewSession, *, reviewed: bool) -> Origin:
    """Say how a folder's bouts came about, with or without the corrections of its review."""
    predictions, checked_s = session.predictions, 0.0
    if reviewed:
        with session.open():
            checked_s = sum(
                spans.total(session.annotations(key).watched) for key in session.touched
            )
    observed_s = sum(spans.total(bouts.observed) for bouts in predictions.bouts.values())
    scored_s = sum(map(spans.total, predictions.scored.values()))
    return Origin(predictions.sources.excerpt(), observed_s, scored_s, checked_s)


def reviewed_table(session: ReviewSession) -> pd.DataFrame:
    """Return only what a person vouched for, with the time that they watched."""
    rows: list[Row] = []
    for key in session.touched:
        annotations = session.annotations(key)
        bouts = annotations.as_bouts(annotations.marked, annotations.watched)
        # Without any such row, a recording would count as watched throughout.
        watched = bouts.observed if len(bouts.observed) else spans.as_spans([0, 0])
        marked = [
            (start_s, end_s, name, REVIEWED)
            for name, times_s in bouts.by_behavior.items()
            for start_s, end_s in times_s.tolist()
        ]
        rows += _rows(
            key, [(start_s, end_s, REVIEWED) for start_s, end_s in watched.tolist()], marked
        )
    return _frame(rows)


def corrected_table(annotated: Mapping[Key, Annotations], behaviors: Sequence[str]) -> pd.DataFrame:
    """Return all the predicted time, with the corrections in it."""
    rows: list[Row] = []
    for key, annotations in annotated.items():
        corrected = []
        for name in behaviors:
            (shown, waiting), bouts = annotations.by_behavior[name], annotations.corrected.of(name)
            undecided = waiting[spans.locate(shown, bouts[:, 0])]
            sources = np.where(undecided, MODEL, REVIEWED)
            if len(annotations.scored):
                decided = annotations.decided.get(name, spans.as_spans())
                untouched = spans.locate(decided, bouts.mean(axis=1), closed=True) < 0
                sources[untouched & ~undecided] = SCORED
            corrected += [
                (start_s, end_s, name, source)
                for (start_s, end_s), source in zip(bouts.tolist(), sources.tolist(), strict=True)
            ]
        rows += _rows(key, observed_by(annotations.observed, annotations.scored), corrected)
    return _frame(rows)


def _rows(
    key: Key, observed: Iterable[tuple[float, float, str]], bouts: Iterable[Bout]
) -> list[Row]:
    """Return a subject's observed time, and then its bouts in order."""
    rows = [(start_s, end_s, OBSERVED, source) for start_s, end_s, source in observed]
    rows += sorted(bouts)
    return [(key[0], name, start_s, end_s, key[1], source) for start_s, end_s, name, source in rows]


def _frame(rows: list[Row]) -> pd.DataFrame:
    frame = pd.DataFrame(rows, columns=[*REQUIRED, "subject", "source"]).round(3)
    return frame if any(row[4] for row in rows) else frame.drop(columns="subject")


def write_keeping_edits(table: pd.DataFrame, folder: Path, name: str) -> None:
    """Replace a table. If somebody has changed it, their copy is kept beside it."""
    path, ledger = folder / name, folder / REVIEW_FOLDER / "written.json"
    try:
        written = dict(json.loads(ledger.read_bytes()))
    except (FileNotFoundError, *MISSHAPEN):
        # Without it, every table counts as edited, and so is kept.
        written = {}
    if path.exists() and checksum(path) != written.get(name):
        back_up(path)
    write_table(table, path)
    with replacing(ledger) as scratch:
        scratch.write_text(json.dumps(written | {name: checksum(path)}), encoding="utf-8")
