"""Bringing a folder's tables and report up to date with its review."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from boutline.analysis.pooling import HOUR
from boutline.analysis.report.page import Checked, with_totals
from boutline.analysis.summary import MODEL_ONLY, PARTLY_REVIEWED, STATUS, as_records, summarize
from boutline.core.bouts import REVIEWED
from boutline.core.errors import InputError
from boutline.core.recording import Recording
from boutline.core.spans import Flags
from boutline.core.tracks import Key
from boutline.core.wording import counted
from boutline.formats.fingerprints import telling_mark
from boutline.formats.output_folder import OutputFolder
from boutline.formats.table import column_key, write_table
from boutline.pipeline.footage import Problems
from boutline.pipeline.grouping import groups_by
from boutline.reviewing.audit import Audit
from boutline.reviewing.desk import Desk, marks_of
from boutline.reviewing.estimates import audited_table, describe_audit
from boutline.reviewing.journal import JOURNAL, REVIEW_FOLDER, Undo
from boutline.reviewing.predictions import Predictions
from boutline.reviewing.sheet import Sheet
from boutline.reviewing.tables import (
    AUDITED_FILE,
    CORRECTED_FILE,
    REVIEWED_FILE,
    corrected_table,
    reviewed_table,
    write_own,
)


@dataclass(frozen=True)
class Review:
    """The tables that were written to `folder`. Without predictions there is no `summary`.

    `failures` lists the footage that could not be read.
    """

    folder: Path
    reviewed: pd.DataFrame
    summary: pd.DataFrame | None
    audited: pd.DataFrame | None
    failures: list[str] = field(default_factory=list)


def has_review(folder: Path) -> bool:
    """Say whether anything was done in one there."""
    return (folder / REVIEW_FOLDER / JOURNAL).exists()


def undo_misplaced(desk: Desk, problems: Problems) -> None:
    """Take back the decisions that boutline 0.1 took on another video than was predicted."""
    with desk.open():
        for name, marks in marks_of(desk.edits.values()).items():
            if not (recording := desk.recordings.get(name)):
                continue
            # Only footage that is in doubt is read through.
            if marks == [desk.footage.mark(name) or telling_mark(recording.chapters[0])]:
                continue
            if (right := desk.footage.predicted_mark(recording)) and (
                lines := [
                    line
                    for line, edit in desk.edits.items()
                    if edit.track[0] == name and edit.footage not in ("", right)
                ]
            ):
                desk.record(*(Undo(line=line) for line in lines))
                problems.note(
                    f'Another video had the name "{name}" during part of the review. What was '
                    f"decided on that video is undone ({counted(len(lines), 'action')})."
                )


def update_results(desk: Desk) -> Review:
    """The slow part works on a copy, so that the page goes on meanwhile."""
    with desk.open():
        predictions, reviewed, lines = (
            desk.predictions,
            reviewed_table(desk),
            len(desk.journal.lines),
        )
        sheets = {key: desk.sheet(key) for key in predictions.scores}
        if not lines and not desk.audit:
            return Review(desk.folder, reviewed, _summary(predictions, sheets), None)
        write_own(reviewed, desk.folder, REVIEWED_FILE)
        by = [one for one in desk.wishes.by if _can_place(one, predictions.sources.recordings)]
    checked, summary = audit_results(desk, by), _summary(predictions, sheets)
    corrected = corrected_table(sheets, predictions.ethogram.names)
    with desk.open():
        if desk.predictions is predictions:
            if checked:
                write_own(checked.table, desk.folder, AUDITED_FILE)
            if summary is not None:
                write_own(corrected, desk.folder, CORRECTED_FILE)
                _rewrite(desk.folder, predictions, summary, checked)
    return Review(desk.folder, reviewed, summary, checked.table if checked else None)


def audit_results(desk: Desk, by: Sequence[str]) -> Checked | None:
    """Return the corrected figures of the latest audit, overall and by some columns."""
    with desk.open():
        audit, closed, wishes = desk.audit, desk.closed(), desk.wishes
        recordings, tracks = desk.recordings, list(desk.predictions.bouts)
    if not audit:
        return None
    table = audited_table(
        audit, closed, _strata(audit, recordings, by), wishes.within_percent / 100
    )
    return Checked(table, describe_audit(audit, closed, tracks), wishes.within_percent)


def check_columns(by: Sequence[str], recordings: Sequence[Recording]) -> None:
    """Refuse a column by which some recording could not be placed."""
    for column in by:
        if _is_hour(column, recordings):
            if bare := next((each.name for each in recordings if not each.start), None):
                raise InputError(
                    f'Nothing says when "{bare}" began, so it has no hours. Give a recordings '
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


def _is_hour(column: str, recordings: Sequence[Recording]) -> bool:
    own = {column_key(heading) for each in recordings for heading in each.columns}
    return column_key(column) == HOUR and HOUR not in own


def _strata(
    audit: Audit, known: Mapping[str, Recording], by: Sequence[str]
) -> dict[tuple[str, str], Flags]:
    owners, windows = audit.windows
    strata = {("", "all"): np.ones(len(owners), bool)}
    # The columns of recordings that are no longer predicted are not known.
    if not all(base.track[0] in known for base in audit.bases):
        return strata
    recordings = [known[base.track[0]] for base in audit.bases]
    check_columns(by, recordings)
    for column in by:
        if _is_hour(column, recordings):
            clocks = [each.start.moment for each in recordings if each.start]
            begun_s = np.array([3600 * t.hour + 60 * t.minute + t.second for t in clocks])
            hours = (begun_s[owners] + windows.mean(axis=1)) // 3600 % 24
            values = np.array([f"{hour:02.0f}" for hour in range(24)])[hours.astype(int)]
        elif column_key(column) == "subject" and any(base.track[1] for base in audit.bases):
            values = np.array([base.track[1] for base in audit.bases])[owners]
        else:
            values = np.array(groups_by(column, recordings))[owners]
        strata |= {(column, value): values == value for value in np.unique(values).tolist()}
    return strata


def _summary(predictions: Predictions, sheets: Mapping[Key, Sheet]) -> pd.DataFrame | None:
    if not sheets:
        return None
    ethogram, bouts = predictions.ethogram, {key: one.corrected for key, one in sheets.items()}
    records = as_records(predictions.sources.recordings, bouts)
    own = [(r.recording.name, r.subject) for r in records]
    return summarize(records, ethogram).assign(
        **{STATUS: [_status(sheets.get(key), name) for key in own for name in ethogram.names]}
    )


def _status(sheet: Sheet | None, name: str) -> str:
    if not sheet or name not in sheet.decided or not len(sheet.decided[name]):
        return MODEL_ONLY
    return PARTLY_REVIEWED if sheet.lanes[name][1].any() else REVIEWED


def _rewrite(
    folder: Path, predictions: Predictions, summary: pd.DataFrame, checked: Checked | None
) -> None:
    results = OutputFolder(folder, "predictions", ("summary.csv", "report.html"))
    page = (folder / "report.html").read_text(encoding="utf-8")
    with results.writing() as scratch:
        write_table(summary, scratch / "summary.csv")
        page = with_totals(page, summary, predictions.ethogram, checked)
        (scratch / "report.html").write_text(page, encoding="utf-8")
