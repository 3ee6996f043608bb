"""Deciding which recordings are held out together, and which are pooled together."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

import pandas as pd

from boutline.analysis.pooling import HOUR, Strata
from boutline.analysis.tally import Tally
from boutline.core.bouts import SubjectBouts
from boutline.core.diagnostics import Diagnostics
from boutline.core.messages import InputError, format_names, pluralize, raise_if_any
from boutline.core.recording import Recording, Spellings, name_key, video_name
from boutline.formats.table import column_key

GROUP, SUBJECT = "group", "subject"


def cell_of(recording: Recording, column: str) -> str:
    """Return its value in one of the user's columns, however the heading is spelt."""
    cells = (
        cell
        for heading, cell in recording.columns.items()
        if column_key(heading) == column_key(column)
    )
    return next(cells, "")


def has_groups(recordings: Iterable[Recording]) -> bool:
    """Whether anything has said which recordings belong together."""
    return any(
        recording.group not in (recording.name, video_name(recording.chapters[0].name))
        for recording in recordings
    )


def groups_by(column: str, recordings: Sequence[Recording]) -> list[str]:
    """Return each recording's value in a column, with one spelling for each value."""
    tables = [
        {column_key(heading): value for heading, value in recording.columns.items()}
        | {"file": recording.name, "recording": recording.name, "group": recording.group}
        for recording in recordings
    ]
    key = column_key(column)
    if key not in (known := {heading: None for table in tables for heading in table}):
        raise InputError(
            f'There is no column "{column}" to group by; there is {format_names(known, 12)}. Add '
            "it to the labels, or to a recordings table (`boutline scan` writes one) that you "
            "give as the footage."
        )
    blank = (table["recording"] for table in tables if not table.get(key))
    remedy = "Fill it in, in the table that has this column."
    raise_if_any([f'"{name}" is labelled but has no {column}. {remedy}' for name in blank])
    return list(map(Spellings(), (table[key] for table in tables)))


def join_copies(groups: Sequence[str], fingerprints: Sequence[Sequence[str]]) -> list[str]:
    """Make one group of any that hold the same file, or each would train on the other's test."""
    leader = {group: group for group in groups}

    def root(group: str) -> str:
        while leader[group] != group:
            leader[group] = group = leader[leader[group]]
        return group

    holder: dict[str, str] = {}
    for group, files in zip(groups, fingerprints, strict=True):
        for fingerprint in files:
            leader[root(group)] = root(holder.setdefault(fingerprint, group))
    return [root(group) for group in groups]


def with_groups(
    records: Sequence[SubjectBouts], column: str | None, diagnostics: Diagnostics, *, stated: bool
) -> list[SubjectBouts]:
    """Settle which records are independent of each other: by a column, or else by what is known.

    A column "group" comes first, then the groups that the footage `stated`, and then the animals.
    """
    groups = [record.recording.group for record in records]
    cells = [cell_of(record.recording, GROUP) for record in records]
    if column and column_key(column) != GROUP:
        cells = [value or "" for value in values_by(column, records)]
    if any(cells):
        if blank := [
            r.name for r, cell in zip(records, cells, strict=True) if r.animal and not cell
        ]:
            diagnostics.note(
                f"No group is given for {format_names(blank, 3)}, so each recording's own is used."
            )
        spelt = Spellings()
        groups = [spelt(cell) if cell else group for cell, group in zip(cells, groups, strict=True)]
    elif not stated:
        groups = _by_shared_animals(records, groups, diagnostics)
    regrouped = []
    for record, group in zip(records, groups, strict=True):
        columns = {
            name: cell
            for name, cell in record.recording.columns.items()
            if column_key(name) != GROUP
        }
        regrouped.append(
            replace(record, recording=replace(record.recording, group=group, columns=columns))
        )
    return regrouped


def _by_shared_animals(
    records: Sequence[SubjectBouts], groups: list[str], diagnostics: Diagnostics
) -> list[str]:
    """Names that tie all the recordings together are more likely roles, such as "mother"."""
    joined = join_copies(groups, [[name_key(r.subject)] if r.subject else [] for r in records])
    with_names = {group for group, record in zip(joined, records, strict=True) if record.subject}
    if len(with_names) > 1:
        if len(set(joined)) < len(set(groups)):
            diagnostics.note(
                "Recordings that share an animal are one group, which makes "
                f"{pluralize(len(set(joined)), 'group')}. If one name stands for different "
                "animals, give --group-by recording."
            )
        names: dict[str, set[str]] = defaultdict(set)
        for group, record in zip(joined, records, strict=True):
            names[group] |= {record.subject} - {""}
        return [min(names[group]) if len(names[group]) == 1 else group for group in joined]
    if len(set(joined)) < len(set(groups)):
        diagnostics.note(
            "The same subjects recur throughout, so their names are taken for roles, and each "
            "recording for other animals. If each name is one individual, give --group-by subject."
        )
    return groups


def is_hour(column: str, recordings: Iterable[Recording]) -> bool:
    """Say whether a --by column means the hour of day, and not a column of the user's."""
    headings = (heading for recording in recordings for heading in recording.columns)
    return column_key(column) == HOUR and HOUR not in map(column_key, headings)


def values_by(column: str, records: Sequence[SubjectBouts]) -> list[str | None]:
    """Return each record's value in a column. Beside named animals, a nameless one may lack it."""
    key, named = column_key(column), any(record.subject for record in records)
    if key == SUBJECT and named:
        return [name or None for name in map(Spellings(), (record.subject for record in records))]
    if key in ("file", "recording", GROUP) or not named:
        return list(groups_by(column, [record.recording for record in records]))
    filled = {
        number: replace(record.recording, name=record.name)
        for number, record in enumerate(records)
        if record.subject or cell_of(record.recording, key)
    }
    values = dict(zip(filled, groups_by(column, [*filled.values()]), strict=True))
    return list(map(values.get, range(len(records))))


def strata_of(whole: Tally, by: Sequence[str], diagnostics: Diagnostics) -> list[Strata]:
    """Return all the records, their strata by each column, and by the first two crossed."""
    records = whole.sequences.records
    columns = list({column_key(column): column for column in by}.values())
    hourly = [column for column in columns if is_hour(column, (r.recording for r in records))]
    watched = {
        number: record for number, record in enumerate(records) if len(record.bouts.observed)
    }
    values = {}
    for column in (column for column in columns if column not in hourly):
        values[column] = dict(zip(watched, values_by(column, [*watched.values()]), strict=True))
        if left := [r.name for n, r in watched.items() if r.animal and not values[column][n]]:
            diagnostics.note(
                f"The figures by {column} leave out {format_names(left, 3)}, where no animal is "
                "named."
            )
    hours = Tally(whole.sequences, _hours(records, diagnostics)) if hourly else whole
    crossed = [*values, *hourly][:2]
    strata = []
    for chosen in [[], *([column] for column in columns), *[crossed] * (len(crossed) == 2)]:
        tally = hours if hourly and hourly[0] in chosen else whole
        numbers = tally.windows["record"].tolist()
        cells = [
            tally.windows[HOUR] if column in hourly else map(values[column].get, numbers)
            for column in chosen
        ]
        rows = zip(*cells, strict=True) if cells else [()] * len(numbers)
        names = tuple(HOUR if column in hourly else column for column in chosen)
        strata.append(Strata(names, tally, [None if None in row else row for row in rows]))
    return strata


def _hours(records: Sequence[SubjectBouts], diagnostics: Diagnostics) -> pd.DataFrame:
    windows = []
    for number, record in enumerate(records):
        start, end_s = record.recording.start, record.bouts.observed.max(initial=0)
        if end_s and (not start or math.isinf(end_s)):
            raise InputError(
                f'Nothing says when "{record.recording.name}" began and ended, so it has no hours. '
                "Give --footage, with a start_time in its table where the files have none."
            )
        windows += [(number, *window) for window in start.hours(end_s)] if start and end_s else []
    diagnostics.note(
        "Hours are those of start_time, which comes from the camera's clock unless you gave it. "
        "Check that the clock was set, and to local time."
    )
    return pd.DataFrame(windows, columns=["record", "start_s", "end_s", HOUR])
