"""What is known of each recording or animal: from columns of the labels, or from a spreadsheet."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath

from boutline.core import spans
from boutline.core.bouts import Bouts, Label, SubjectBouts
from boutline.core.diagnostics import Diagnostics
from boutline.core.label_rows import PAST_END_S
from boutline.core.messages import InputError, format_names, pluralize, raise_if_any
from boutline.core.recording import Recording, Spellings, name_key, names_a_video
from boutline.footage.groups import GROUP, cell_of, has_groups, join_copies
from boutline.formats.content import Content
from boutline.formats.recordings_table import USABLE, combined, read_times, seconds_in
from boutline.formats.table import Row, Table, column_key, sheets_of, squashed

# Squashed headings that describe one bout or the label file, even if all rows happen to agree.
OF_A_BOUT = re.compile(
    r"(comment|note|remark)s?(start|stop)?|(duration|start|stop|end|frame)(s|time|index)?"
    r"|modifier.*|image(index|file).*|score|source|clocktime|file|behavior(alcategory|type)"
)
# Three digits after a comma may be thousands, and are left as they are.
DECIMAL_COMMA = re.compile(r"-?\d+(,(\d\d?|\d{4,}))?")
# Each column's key, its heading, and the first row that has each of its values.
Columns = dict[str, tuple[str, dict[str, Label]]]


def columns_in(rows: Iterable[Label]) -> Columns:
    """Return the user's own columns in some rows of labels."""
    cells: dict[tuple[str, str], Label] = {}
    for row in rows:
        for cell in row.others.items():
            cells.setdefault(cell, row)
    columns: Columns = {}
    for (heading, value), row in cells.items():
        if value != "NA" and not OF_A_BOUT.fullmatch(squashed(heading)):
            values = columns.setdefault(column_key(heading), (heading, {}))[1]
            if len(values) < 2 and name_key(value) not in map(name_key, values):
                values[value] = row
    return columns


def _varying(all_columns: Iterable[Columns]) -> dict[str, tuple[str, dict[str, Label]]]:
    return {
        key: pair for columns in all_columns for key, pair in columns.items() if len(pair[1]) > 1
    }


def _new_columns(recording: Recording, columns: Columns, varying: Iterable[str]) -> dict[str, str]:
    """A recordings table has the last word."""
    known = {column_key(heading) for heading in recording.columns}.union(varying)
    return {heading: min(values) for key, (heading, values) in columns.items() if key not in known}


def with_label_columns(
    records: Sequence[SubjectBouts], wanted: Sequence[str] = ()
) -> list[SubjectBouts]:
    """Take on the columns that hold one value for each recording, or for each animal in it.

    BORIS's independent variables are such columns. Any that is `wanted` must be one.
    """
    rows: dict[str, list[Label]] = defaultdict(list)
    for record in records:
        rows[record.recording.name] += record.rows
    shared = {name: columns_in(all_rows) for name, all_rows in rows.items()}
    differing = _varying(shared.values())
    own = [columns_in(record.rows) if differing else {} for record in records]
    varying = _varying(own)
    in_table = {column_key(heading) for record in records for heading in record.recording.columns}
    for key in (varying.keys() & map(column_key, wanted)) - in_table:
        heading, values = varying[key]
        (first, row), (second, other) = values.items()
        raise InputError(
            f'{other.place}: {heading} is "{second}", but in {row.place} it is "{first}", for the '
            "same recording and subject. Give it one value there, or score each as a recording of "
            "its own."
        )
    grouped = has_groups(record.recording for record in records)
    ignored = {GROUP} if grouped else set()
    return [
        record.described(
            _new_columns(record.recording, columns, varying.keys() | ignored)
            | _new_columns(
                record.recording, shared[record.recording.name], differing.keys() | ignored
            )
        )
        for record, columns in zip(records, own, strict=True)
    ]


def described_by_labels(
    recordings: Sequence[Recording], rows: Mapping[int, Sequence[Label]]
) -> list[Recording]:
    """Do the same for whole recordings, whose rows are given by number.

    Recordings whose labels name any group in common are one group.
    """
    columns = {number: columns_in(labels) for number, labels in rows.items()}
    ignored, described = {GROUP, *_varying(columns.values())}, list(recordings)
    spelt = Spellings()
    named = {
        number: sorted({spelt(cell) for cell in _group_cells(rows[number])})
        for number in rows
        if GROUP in columns[number] and not has_groups([recordings[number]])
    }
    joined = join_copies([names[0] for names in named.values()], [*named.values()])
    groups = dict(zip(named, joined, strict=True))
    for number in rows:
        recording = recordings[number]
        more = _new_columns(recording, columns[number], ignored)
        described[number] = replace(
            recording,
            group=groups.get(number, recording.group),
            columns={**recording.columns, **more},
        )
    return described


def _group_cells(rows: Iterable[Label]) -> set[str]:
    cells = (cell for row in rows for cell in row.others.items())
    return {value for heading, value in cells if column_key(heading) == GROUP} - {"NA"}


def names_of(record: SubjectBouts) -> set[str]:
    """Return all that a spreadsheet may call a record's recording, as `plain_name` gives it."""
    recording = record.recording
    names = {recording.name, *(chapter.name for chapter in recording.chapters)}
    files = {row.recording for row in record.rows} if not record.part_of else {record.part_of}
    names |= files | {row.observation for row in record.rows}
    paths = [plain_name(name).split("/") for name in names if name]
    return {"/".join(parts[first:]) for parts in paths for first in range(len(parts))}


def plain_name(name: str) -> str:
    """Set letter case, the kind of slash and a video's ending aside."""
    path = name_key(name.replace("\\", "/"))
    return (
        str(PurePosixPath(path).with_suffix(""))
        if names_a_video(path) and path.rfind(".") > path.rfind("/") + 1
        else path
    )


class RecordingNames:
    """Finds the records that a cell of a spreadsheet means."""

    def __init__(self, records: Sequence[SubjectBouts]) -> None:
        self._records, self._numbers = records, defaultdict(list)
        for number, record in enumerate(records):
            for name in names_of(record):
                self._numbers[name].append(number)

    def __contains__(self, cell: str) -> bool:
        return plain_name(cell) in self._numbers

    def find(self, cell: str, place: str) -> list[int]:
        """Refuse a name that fits several recordings, as a camera's file name may."""
        numbers = self._numbers.get(plain_name(cell), [])
        if len(names := dict.fromkeys(self._records[number].key[0] for number in numbers)) > 1:
            raise InputError(
                f'{place}: "{cell}" could be {format_names(names, 3)}. Write more of its path.'
            )
        return numbers


def with_covariates(
    records: Sequence[SubjectBouts], path: Path, diagnostics: Diagnostics
) -> list[SubjectBouts]:
    """Take on the columns of a spreadsheet. The column that names most recordings says which."""
    names = RecordingNames(records)
    tables = [sheet.table() for sheet in sheets_of(Content(path), lambda keys: 0)]
    fits = {
        (number, key): sum(cell in names for cell in table.values(key))
        for number, table in enumerate(tables)
        for key in table.headings
    }
    if not any(fits.values()):
        raise InputError(
            f'{path}: no column names a recording, such as "{records[0].recording.name}". Add a '
            "column with each recording's name or file, under a header row."
        )
    number, key = max(fits, key=fits.__getitem__)
    table, rows_of = tables[number], defaultdict(list)
    starts, first_rows = read_times(table), dict[str, Row]()
    for row in table.rows:
        found = names.find(row.cells[key], table.place(row))
        if (
            found
            and (first := first_rows.setdefault(plain_name(row.cells[key]), row)).cells != row.cells
        ):
            raise InputError(
                f'{table.place(row)}: "{row.cells[key]}" is also in row {first.number}. Keep one '
                "row for each recording. Give a table with a row for each animal with --subjects."
            )
        for number in found if found and first is row else ():
            rows_of[number].append(row)
    if missing := {r.recording.name: None for n, r in enumerate(records) if n not in rows_of}:
        diagnostics.note(
            f"{path.name} has no row for {pluralize(len(missing), 'recording')} "
            f"({format_names(missing, 3)})."
        )
    described, overruled = list(records), dict[str, str]()
    for number, rows in rows_of.items():
        record = with_cells(records[number], table, rows, {key})
        for heading, cell in records[number].recording.columns.items():
            if cell and name_key(cell) != name_key(record.recording.columns[heading]):
                overruled.setdefault(heading, record.recording.name)
        start = starts[rows[0].number] or record.recording.start
        described[number] = replace(record, recording=replace(record.recording, start=start))
    for heading, name in overruled.items():
        diagnostics.note(
            f'{path.name} gives "{name}" another {heading} than the labels or the footage do. Its '
            "own is used."
        )
    return described


def with_cells(
    record: SubjectBouts, table: Table, rows: Sequence[Row], skipped: Iterable[str]
) -> SubjectBouts:
    """Take on the filled cells of some rows, in place of any column of the same name."""
    spelling = {column_key(heading): heading for heading in record.recording.columns}
    kept = {
        key: spelling.get(key, heading)
        for key, heading in table.headings.items()
        if key not in set(skipped)
    }
    cells = combined([{kept[key]: row.cells[key] for key in kept} for row in rows])
    return record.described(
        {heading: cell for heading, cell in cells.items() if cell not in ("", "NA")}
    )


def spelt_alike(records: Sequence[SubjectBouts]) -> list[SubjectBouts]:
    """Give each value of a column one spelling, and its numbers a decimal point, as R needs."""
    values: dict[str, dict[str, str]] = defaultdict(dict)
    for record in records:
        for heading, cell in record.recording.columns.items():
            values[heading][cell] = cell
    for cells in values.values():
        numbers, spelt = all(DECIMAL_COMMA.fullmatch(cell) for cell in cells if cell), Spellings()
        for cell in cells:
            plain = (
                cell.replace(",", ".").rstrip("0").rstrip(".") if numbers and "," in cell else cell
            )
            cells[cell] = spelt(plain)
    return [
        record.described(
            {
                name: values[name][cell]
                for name, cell in record.recording.columns.items()
                if values[name][cell] != cell
            }
        )
        for record in records
    ]


def with_usable_time(records: Sequence[SubjectBouts]) -> list[SubjectBouts]:
    """Heed a column of the time in which a bout could have been seen."""
    limited, errors = [], []
    for record in records:
        if (usable_s := seconds_in(cell_of(record.recording, USABLE))) is not None:
            bouts, observed_s = record.bouts, spans.total(record.bouts.observed)
            if math.isinf(observed_s):
                last_s = max(
                    times_s.max(initial=0)
                    for times_s in (spans.as_spans(), *bouts.by_behavior.values())
                )
                bouts = bouts.within(
                    spans.as_spans([0, max(bouts.observed[-1, 0] + usable_s, last_s)])
                )
            least_s = max(map(spans.total, bouts.by_behavior.values()), default=0)
            if not least_s - PAST_END_S <= usable_s <= observed_s + PAST_END_S:
                errors.append(
                    f'"{record.name}": {USABLE} is {usable_s:g}, but {observed_s:g} s were '
                    f"watched, and one behavior takes {least_s:g} s. Give seconds that lie "
                    "between those."
                )
            bouts = bouts if usable_s else Bouts(spans.as_spans(), {})
            record = replace(record, bouts=bouts, usable_s=usable_s)
        limited.append(record)
    raise_if_any(errors)
    return limited
