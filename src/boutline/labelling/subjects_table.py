"""The subjects table: what each animal is, and where and when it was present."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import inf
from pathlib import Path

import numpy as np

from boutline.core import spans
from boutline.core.bouts import SubjectBouts
from boutline.core.clock import LONGEST_S
from boutline.core.diagnostics import Diagnostics
from boutline.core.messages import InputError, format_names
from boutline.core.recording import Spellings, name_key
from boutline.core.spans import Spans
from boutline.footage.groups import GROUP, cell_of
from boutline.formats.labels.columns import NAMES
from boutline.formats.recordings_table import USABLE, read_times, seconds_in
from boutline.formats.table import Row, Table, column_key, read_table
from boutline.formats.times import decimal_mark, parse_seconds
from boutline.labelling.covariates import RecordingNames, with_cells
from boutline.labelling.subjects import by_recording, without_bouts

ALIASES = {
    "subject": " ".join([*NAMES["subject"], "name id"]),
    "recording": " ".join([*NAMES["recording"], *NAMES["observation"]]),
    "present": "presence",
}
TIMES = {"start_s": 0.0, "end_s": inf}
PRESENT = dict.fromkeys(("", "yes", "y", "true", "1", "x", "present"), True)
PRESENT |= dict.fromkeys(("no", "n", "false", "0", "absent"), False)
# What a row is about. The narrower overrules the wider.
EVERYWHERE, A_GROUP, A_RECORDING = range(3)


@dataclass(frozen=True)
class _Presence:
    row: Row
    scope: int
    present: bool
    time: Spans


def with_subjects_table(
    records: Sequence[SubjectBouts], path: Path, diagnostics: Diagnostics
) -> list[SubjectBouts]:
    """Add the animals that were present and have no row, and take on each animal's columns."""
    table, spelt = read_table(path, ("subject",), ALIASES), Spellings()
    read_times(table)
    labelled = {name_key(spelt(record.subject)) for record in records if record.subject}
    general, presences = _sorted_rows(table, records, diagnostics)
    listed = {name_key(name): spelt(name) for name in (row.cells["subject"] for row in table.rows)}
    described = []
    for name, there in by_recording(records).items():
        times = {key: _time_present(rows) for key, rows in presences[name].items()}
        present = [
            key
            for key, rows in presences[name].items()
            if len(times[key]) and any(r.present for r in rows)
        ]
        others = list(there.values())
        if not labelled and len(present) == 1:
            there = {present[0]: replace(there[""], subject=listed[present[0]])}
        there |= {key: without_bouts(others, listed[key]) for key in present if key not in there}
        for key, record in there.items():
            said = presences[name].get(key, [])
            if said:
                record = _while_present(record, times[key], table.place(said[-1].row))
            for rows in (
                general[key],
                *([p.row for p in said if p.scope == scope] for scope in range(3)),
            ):
                skipped = "subject", "recording", "present", *TIMES
                record = with_cells(record, table, rows, skipped) if rows else record
            described += [record] * (not said or bool(len(times[key])))
    found = listed.keys() & {name_key(record.subject) for record in described}
    if not found:
        names = format_names(map(spelt, sorted(labelled))) or "they name none"
        raise InputError(
            f"{path} has none of the labels' subjects ({names}). Use the same names, or say in a "
            'column "recording" where each animal was.'
        )
    if labelled and (idle := sorted(listed[key] for key in found - labelled)):
        diagnostics.note(
            f"{path.name} adds {format_names(idle)}, which the labels never name, as present and "
            "doing nothing. Check the spelling."
        )
    return described


def _sorted_rows(
    table: Table, records: Sequence[SubjectBouts], diagnostics: Diagnostics
) -> tuple[dict[str, list[Row]], dict[str, dict[str, list[_Presence]]]]:
    """Return by subject the rows that only describe, and by recording and subject the others."""
    names, in_group = RecordingNames(records), defaultdict(list)
    recordings = {record.recording.name: record.recording for record in records}
    for name, recording in recordings.items():
        in_group[name_key(cell_of(recording, GROUP) or recording.group)].append(name)
    presences: dict[str, dict[str, list[_Presence]]] = defaultdict(lambda: defaultdict(list))
    general, unknown = defaultdict(list), []
    for row in table.rows:
        place, where = table.place(row), row.cells.get("recording", "")
        if not (key := name_key(row.cells["subject"])):
            raise InputError(f"{place}: subject is empty. Fill it in, or delete the row.")
        if (present := PRESENT.get(name_key(row.cells.get("present", "")))) is None:
            raise InputError(f'{place}: present is "{row.cells["present"]}". Write yes or no.')
        if "recording" not in table.headings and row.cells.get("present"):
            where = "all"
        if not where:
            general[key].append(row)
            continue
        scope, found = A_RECORDING, [records[n].recording.name for n in names.find(where, place)]
        if name_key(where) == "all":
            scope, found = EVERYWHERE, list(recordings)
        elif not found:
            scope, found = A_GROUP, in_group[name_key(where)]
        unknown += [where] * (not found)
        presence = _Presence(row, scope, present, _time_of(table, row))
        for name in dict.fromkeys(found):
            presences[name][key].append(presence)
    if unknown:
        diagnostics.note(
            f"{table.name} names {format_names(dict.fromkeys(unknown), 3)}, for which there are "
            "no labels."
        )
    return general, presences


def _time_of(table: Table, row: Row) -> Spans:
    cells = {key: cell for key in TIMES if (cell := row.cells.get(key, "")) not in ("", "NA")}
    times_s, mark = dict(TIMES), decimal_mark(cells.values(), table.delimiter)
    for key, cell in cells.items():
        try:
            times_s[key] = parse_seconds(cell, mark)
        except ValueError as error:
            raise InputError(f'{table.place(row)}: {key} "{cell}" {error}.') from error
    if times_s["end_s"] < times_s["start_s"]:
        raise InputError(f"{table.place(row)}: it ends before it starts. Correct the times.")
    return spans.as_spans(list(times_s.values()))


def _time_present(rows: Sequence[_Presence]) -> Spans:
    scope = max((row.scope for row in rows if row.present), default=EVERYWHERE)
    present = [row.time for row in rows if row.present and row.scope == scope]
    absent = [row.time for row in rows if not row.present and row.scope >= scope]
    time = spans.union(*present) if present else spans.as_spans([0, inf])
    # The end is made finite, since time that is left after infinity has no length.
    return spans.subtract(time.clip(max=LONGEST_S), spans.union(*absent).clip(max=LONGEST_S))


def _while_present(record: SubjectBouts, time: Spans, place: str) -> SubjectBouts:
    time = np.where(time == LONGEST_S, inf, time - record.offset_s)
    for behavior, times_s in record.bouts.by_behavior.items():
        if len(outside := times_s[spans.locate(time, times_s.mean(axis=1), closed=True) < 0]):
            raise InputError(
                f'{place}: "{record.subject}" has bouts in "{record.recording.name}" when this '
                f'says that it was not there, such as "{behavior}" at {outside[0, 0]:g} s. '
                "Correct the row, or the labels."
            )
    bouts = record.bouts.within(time)
    if (usable_s := seconds_in(cell_of(record.recording, USABLE))) and 0 < spans.total(
        bouts.observed
    ) < inf:
        # It has its share of the recording's usable time.
        share = spans.total(bouts.observed) / spans.total(record.bouts.observed)
        heading = next(name for name in record.recording.columns if column_key(name) == USABLE)
        record = record.described({heading: f"{usable_s * share:.3f}"}) if 0 < share < 1 else record
    return replace(record, bouts=bouts)
