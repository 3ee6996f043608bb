"""Which animals were there, which events are a recording's own, and which animals are chosen."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from math import inf
from pathlib import Path

from boutline.core import spans
from boutline.core.bouts import Bouts, SubjectBouts
from boutline.core.diagnostics import Diagnostics
from boutline.core.messages import InputError, format_names, raise_if_any
from boutline.core.recording import Spellings, name_key
from boutline.core.spans import Spans
from boutline.footage.groups import GROUP, cell_of
from boutline.formats.labels.columns import NAMES
from boutline.formats.recordings_table import read_times
from boutline.formats.table import Row, Table, read_table
from boutline.formats.times import decimal_mark, parse_seconds
from boutline.labelling.covariates import RecordingNames, with_cells

ALIASES = {
    "subject": " ".join([*NAMES["subject"], "name id"]),
    "recording": " ".join([*NAMES["recording"], *NAMES["observation"]]),
    "present": "presence",
}
TIMES = "start_s", "end_s"
PRESENT = dict.fromkeys(("yes", "y", "true", "1", "x", "present"), True)
PRESENT |= dict.fromkeys(("no", "n", "false", "0", "absent"), False)
EVERYWHERE = "all"


def _by_recording(records: Iterable[SubjectBouts]) -> dict[str, dict[str, SubjectBouts]]:
    subjects: dict[str, dict[str, SubjectBouts]] = defaultdict(dict)
    for record in records:
        subjects[record.recording.name][name_key(record.subject)] = record
    return subjects


def _without_bouts(others: Collection[SubjectBouts], subject: str) -> SubjectBouts:
    """Return the record of a subject that has no row, with what all the others have in common."""
    first = next(iter(others))
    watched = (
        first.for_all if len(first.for_all) else spans.union(*(r.bouts.observed for r in others))
    )
    shared = {
        heading: cell
        for heading, cell in first.recording.columns.items()
        if all(other.recording.columns.get(heading) == cell for other in others)
    }
    recording = replace(first.recording, columns=shared)
    return replace(first, recording=recording, subject=subject, bouts=Bouts(watched, {}))


def with_subjects_table(
    records: Sequence[SubjectBouts], path: Path, diagnostics: Diagnostics
) -> list[SubjectBouts]:
    """Add the animals that were present and have no row, and take on each animal's columns.

    A row that names a recording, a group or "all" says that its animal was present there.
    """
    table = read_table(path, ("subject",), ALIASES)
    read_times(table)
    subjects, spelt = _by_recording(records), Spellings()
    named = {name_key(spelt(record.subject)) for record in records if record.subject}
    names, in_group = RecordingNames(records), defaultdict(list)
    for name, record in {record.recording.name: record for record in records}.items():
        in_group[name_key(cell_of(record.recording, GROUP) or record.recording.group)].append(name)
    rows_of: dict[str, dict[str, list[Row]]] = defaultdict(lambda: defaultdict(list))
    general, unknown = defaultdict(list), []
    for row in table.rows:
        if not (key := name_key(spelt(row.cells["subject"]))):
            raise InputError(
                f"{table.place(row)}: subject is empty. Fill it in, or delete the row."
            )
        where = row.cells.get("recording", "")
        found = [records[number].recording.name for number in names.find(where, table.place(row))]
        if name_key(where) == EVERYWHERE or (
            not where and row.cells.get("present") and "recording" not in table.headings
        ):
            found = list(subjects)
        if not where and not found:
            general[key].append(row)
        elif not (found := found or in_group[name_key(where)]):
            unknown.append(where)
        for name in dict.fromkeys(found):
            rows_of[name][key].append(row)
    if unknown:
        diagnostics.note(
            f"{path.name} names {format_names(dict.fromkeys(unknown), 3)}, for which there are no "
            "labels."
        )

    described, errors = [], []
    for name, there in subjects.items():
        listed = {
            key: [row for row in rows if _is_present(table, row)]
            for key, rows in rows_of[name].items()
        }
        present, blank = [key for key in listed if listed[key]], list(there.values())
        if not named and len(present) == 1:
            there = {
                present[0]: replace(
                    there[""], subject=spelt(listed[present[0]][0].cells["subject"])
                )
            }
        there |= {
            key: _without_bouts(blank, spelt(listed[key][0].cells["subject"]))
            for key in present
            if key not in there
        }
        for key, record in there.items():
            if key in listed:
                bouts = record.bouts.within(_time_present(table, listed[key]) - record.offset_s)
                if any(
                    len(times_s) and not len(bouts.of(b))
                    for b, times_s in record.bouts.by_behavior.items()
                ):
                    errors.append(
                        f'{table.place(rows_of[name][key][0])}: "{record.subject}" has bouts in '
                        f'"{name}" when this says that it was not there. Correct the row, or the '
                        "labels."
                    )
                record = replace(record, bouts=bouts)
            rows = general[key] + listed.get(key, [])
            if key not in listed or listed[key]:
                skipped = "subject", "recording", "present", *TIMES
                described.append(with_cells(record, table, rows, skipped) if rows else record)
    raise_if_any(errors)
    if not {name_key(record.subject) for record in described} & {
        name_key(row.cells["subject"]) for row in table.rows
    }:
        raise InputError(
            f"{path} has none of the labels' subjects "
            f"({format_names(sorted(named)) or 'they name none'}). Use the same names, or say in "
            'a column "recording" where each animal was.'
        )
    return described


def _is_present(table: Table, row: Row) -> bool:
    if (cell := name_key(row.cells.get("present", "")) or "yes") not in PRESENT:
        raise InputError(
            f'{table.place(row)}: present is "{row.cells["present"]}". Write yes or no.'
        )
    return PRESENT[cell]


def _time_present(table: Table, rows: Sequence[Row]) -> Spans:
    pairs = []
    for row in rows:
        cells = [row.cells.get(key, "") for key in TIMES]
        try:
            mark = decimal_mark(cells, table.delimiter)
            pairs.append(
                [
                    parse_seconds(cell, mark) if cell else open_s
                    for cell, open_s in zip(cells, (0, inf), strict=True)
                ]
            )
        except ValueError as error:
            raise InputError(f"{table.place(row)}: start_s or end_s {error}.") from error
        if pairs[-1][1] < pairs[-1][0]:
            raise InputError(f"{table.place(row)}: it ends before it starts. Correct the times.")
    return spans.merge(pairs)


def _shown(records: Iterable[SubjectBouts]) -> frozenset[str]:
    return frozenset(
        name
        for record in records
        for name, times_s in record.bouts.by_behavior.items()
        if len(times_s)
    )


def events_of_recordings(*scorings: Sequence[SubjectBouts]) -> frozenset[str]:
    """Return the behaviors that no named animal has, but that were scored beside some."""
    beside = [
        there[""]
        for records in scorings
        for there in _by_recording(records).values()
        if "" in there and len(there) > 1
    ]
    return _shown(beside) - _shown(r for records in scorings for r in records if r.subject)


def with_recordings_apart(
    records: Sequence[SubjectBouts],
    behaviors: Sequence[str],
    own_events: frozenset[str],
    diagnostics: Diagnostics,
) -> list[SubjectBouts]:
    """Give the events without a subject, beside named animals, to their recording.

    A recording that names no animal counts as one animal.
    """
    apart, unowned = [], []
    for name, there in _by_recording(records).items():
        if not any(there):
            apart.append(there[""])
            continue
        own = there.pop("", None) or _without_bouts(there.values(), "")
        apart += [replace(record, inapplicable=own_events) for record in there.values()]
        unowned += [(name, behavior) for behavior in sorted(_shown([own]) - own_events)]
        if applicable := own_events | _shown([own]):
            apart.append(replace(own, animal=False, inapplicable=frozenset(behaviors) - applicable))
    if unowned:
        diagnostics.note(
            "Some bouts have no subject, though the animals show that behavior too (first: "
            f'"{unowned[0][1]}" in "{unowned[0][0]}"). They are listed with their recording, and '
            "are in no animal's figure. Give each its subject."
        )
    return apart


def chosen_subjects(records: Sequence[SubjectBouts], wanted: Sequence[str]) -> list[SubjectBouts]:
    """Keep the animals that have one of some names, or a value such as role=mother."""
    kept = set[int]()
    for text in wanted:
        column, _, value = text.rpartition("=")
        cells = [cell_of(r.recording, column) if column else r.subject for r in records]
        if not (
            found := {
                n
                for n, cell in enumerate(cells)
                if cell and records[n].animal and name_key(cell) == name_key(value)
            }
        ):
            known = format_names(sorted(set(cells) - {""}), 20) or "no such name or column"
            raise InputError(f'--subject "{text}" fits no animal. There is {known}.')
        kept |= found
    where = {records[number].recording.name for number in kept}
    return [
        r
        for n, r in enumerate(records)
        if n in kept or (not r.animal and r.recording.name in where)
    ]
