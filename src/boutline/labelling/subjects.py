"""Which events are a recording's own and no animal's, and which animals are chosen."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from boutline.core import spans
from boutline.core.bouts import Bouts, SubjectBouts
from boutline.core.diagnostics import Diagnostics
from boutline.core.messages import InputError, format_names
from boutline.core.recording import name_key
from boutline.footage.groups import SUBJECT, values_by


def by_recording(records: Iterable[SubjectBouts]) -> dict[str, dict[str, SubjectBouts]]:
    """Return the records by their recording's name, and by the key of their subject's."""
    subjects: dict[str, dict[str, SubjectBouts]] = defaultdict(dict)
    for record in records:
        subjects[record.recording.name][name_key(record.subject)] = record
    return subjects


def without_bouts(others: Collection[SubjectBouts], subject: str) -> SubjectBouts:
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
        for there in by_recording(records).values()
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
    for name, there in by_recording(records).items():
        if not any(there):
            apart.append(there[""])
            continue
        own = there.pop("", None) or without_bouts(there.values(), "")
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
        cells = [value or "" for value in values_by(column or SUBJECT, records)]
        if not (
            found := {
                n
                for n, cell in enumerate(cells)
                if cell and records[n].animal and name_key(cell) == name_key(value)
            }
        ):
            known = format_names(sorted(set(cells) - {""}), 20)
            raise InputError(f'--subject "{text}" fits no animal. There is {known}.')
        kept |= found
    where = {records[number].recording.name for number in kept}
    return [
        r
        for n, r in enumerate(records)
        if n in kept or (not r.animal and r.recording.name in where)
    ]
