"""What `summarize` works on: each animal's bouts in each recording, and what describes them."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from boutline.core import spans
from boutline.core.bouts import SubjectBouts
from boutline.core.diagnostics import Diagnostics
from boutline.core.ethogram import OBSERVED, Ethogram, behavior_key
from boutline.core.files import Location
from boutline.core.label_rows import SLOPPY_OVERLAP_S, find_overlap, infer_behaviors, unify_spelling
from boutline.core.messages import InputError, format_duration, format_names, pluralize
from boutline.core.recording import name_key
from boutline.footage.groups import has_groups, with_groups
from boutline.footage.recordings import described_as_in, find_recordings, with_starts
from boutline.footage.timelines import timelines_of, with_edges
from boutline.formats.settings import read_ethogram
from boutline.labelling.align import check_behaviors
from boutline.labelling.covariates import (
    spelt_alike,
    with_covariates,
    with_label_columns,
    with_usable_time,
)
from boutline.labelling.read import read_labels
from boutline.labelling.subjects import (
    events_of_recordings,
    with_recordings_apart,
)
from boutline.labelling.subjects_table import with_subjects_table
from boutline.labelling.to_bouts import read_subject_bouts, with_recordings
from boutline.report.methods import Origin
from boutline.reviewing.predictions import has_predictions
from boutline.reviewing.results import CORRECTED_FILE, has_review, origin_of, update_results
from boutline.reviewing.session import ReviewSession

# Exclusive states that fill this share of the time were meant to fill it all.
MOSTLY_FILLED = 0.75


@dataclass(frozen=True)
class Scoring:
    """Some labels or results, as read. Only results have an `origin`, and maybe a `review`."""

    records: list[SubjectBouts]
    ethogram: Ethogram
    origin: Origin | None
    review: ReviewSession | None


def read_scoring(
    paths: Sequence[Path],
    footage: Location | None,
    ethogram: Location | None,
    columns: Sequence[str],
    diagnostics: Diagnostics,
) -> Scoring:
    """Read each subject's bouts on each timeline. `columns` are those that will be pooled by."""
    declared = read_ethogram(Path(ethogram)) if ethogram else None
    videos = find_recordings(Path(footage), diagnostics) if footage else None
    origin, review, path = None, None, paths[0] if len(paths) == 1 else None
    folder = path.parent if path and path.name in ("bouts.csv", CORRECTED_FILE) else path
    if path and folder and has_predictions(folder):
        session = ReviewSession(folder)
        if path == folder and has_review(folder):
            update_results(review := session)
        paths = [folder / (CORRECTED_FILE if review else "bouts.csv")] if path == folder else paths
        origin = origin_of(session, reviewed=paths[0].name == CORRECTED_FILE)
        videos = described_as_in([*session.recordings.values()], videos or [])
        declared = declared or (session.predictions.ethogram if path == folder else None)
    rows = unify_spelling(read_labels(paths, videos, diagnostics), declared)
    rows, recordings = with_recordings(
        rows, videos if origin else videos and with_starts(videos), diagnostics
    )
    recordings = [with_edges(recording, diagnostics) for recording in recordings]
    behaviors = declared.behaviors if declared else infer_behaviors(rows)
    check_behaviors(behaviors, rows, diagnostics)
    records = read_subject_bouts(
        rows, behaviors, recordings, diagnostics, have_footage=bool(videos)
    )
    scored = {record.recording.name for record in records}
    if unscored := [recording.name for recording in recordings if recording.name not in scored]:
        diagnostics.note(f"Left out, as not scored: {format_names(unscored, 3)}.")
    records = [
        part
        for record in with_label_columns(records, columns)
        for part in timelines_of(record, columns)
    ]
    if apart := dict.fromkeys(record.part_of for record in records if record.part_of):
        diagnostics.note(
            f"The files of {format_names(apart, 3)} do not follow each other by the clock, or "
            "differ in a column that you pool by. So they are summarized apart, in one group."
        )
    states = [behavior.name for behavior in behaviors if behavior.kind == "state"]
    exclusive = (
        declared.exclusive
        if declared
        else not find_overlap({r.name: r.bouts for r in records}, states)
    )
    return Scoring(records, Ethogram(behaviors, exclusive), origin, review)


def described(
    scoring: Scoring,
    covariates: Location | None,
    subjects: Location | None,
    group_by: str | None,
    diagnostics: Diagnostics,
) -> list[SubjectBouts]:
    """Return the records with their columns and groups, also of animals that did nothing."""
    records = scoring.records
    stated = has_groups(r.recording for r in records if not r.part_of) or any(
        record.recording.group != record.part_of for record in records if record.part_of
    )
    if covariates:
        records = with_covariates(records, Path(covariates), diagnostics)
    if subjects:
        records = with_subjects_table(records, Path(subjects), diagnostics)
    elif not scoring.origin:
        _note_absences(records, diagnostics)
    records = with_recordings_apart(
        records, scoring.ethogram.names, events_of_recordings(records), diagnostics
    )
    records = with_groups(
        with_usable_time(spelt_alike(records)), group_by, diagnostics, stated=stated
    )
    if untimed := {
        r.recording.name: None for r in records if math.isinf(spans.total(r.bouts.observed))
    }:
        diagnostics.note(
            f"Nothing says how long {format_names(untimed, 3)} was watched, so rates, time "
            f'budgets and times between bouts are left empty there. Add "{OBSERVED}" rows, or '
            "give --footage: the videos, or a table with the columns file and duration_s."
        )
    return records


def _note_absences(records: Sequence[SubjectBouts], diagnostics: Diagnostics) -> None:
    named = Counter(record.recording.name for record in records if record.subject)
    present = Counter(name_key(record.subject) for record in records if record.subject)
    recordings = len({record.recording.name for record in records})
    # Where each recording follows one animal, nobody expects the others to be there.
    if max(named.values(), default=0) > 1 and min(present.values()) < recordings:
        diagnostics.note(
            "A subject counts as watched only in recordings where it has a row. Where it was "
            f'there and did nothing, say so with --subjects or an "{OBSERVED}" row, or its rates '
            "will be too high."
        )


def note_gaps(
    records: Sequence[SubjectBouts], ethogram: Ethogram, diagnostics: Diagnostics
) -> None:
    """Point out time in no state, if the states exclude each other and nearly fill the time."""
    states = [ethogram.names[column] for column in ethogram.competing_columns]
    gaps, watched_s = [], 0.0
    for record in (record for record in records if record.animal and states):
        filled = spans.union(*map(record.bouts.of, states))
        watched = record.bouts.observed
        if math.isinf(watched.max(initial=0)):
            watched = spans.intersect(watched, spans.as_spans([0, filled.max(initial=0)]))
        watched_s += spans.total(watched)
        empty = spans.subtract(watched, filled).tolist()
        gaps += [
            (end_s - start_s, start_s, record.name)
            for start_s, end_s in empty
            if end_s - start_s > SLOPPY_OVERLAP_S
        ]
    if gaps and (empty_s := sum(gap[0] for gap in gaps)) <= (1 - MOSTLY_FILLED) * watched_s:
        longest = (
            f'{start_s:g} to {start_s + length_s:g} s in "{name}"'
            for length_s, start_s, name in sorted(gaps)[:-4:-1]
        )
        listed = ", ".join([*longest, *["and shorter ones"] * (len(gaps) > 3)])
        diagnostics.note(
            f"The states exclude each other, but {format_duration(empty_s)} of the "
            f"{format_duration(watched_s)} watched is in no state, in "
            f"{pluralize(len(gaps), 'gap')}: {listed}. So the time budgets add up to less than "
            "the whole."
        )


def behavior_named(name: str, ethogram: Ethogram, option: str) -> str:
    """Return the ethogram's spelling of a behavior that an option names."""
    spelling = {behavior_key(known): known for known in ethogram.names}
    if behavior_key(name) not in spelling:
        raise InputError(
            f'{option} names "{name}", but the labels have only '
            f"{format_names(ethogram.names, 40)}. Correct it."
        )
    return spelling[behavior_key(name)]


def seconds_by_behavior(
    given: float | Mapping[str, float] | None, ethogram: Ethogram, option: str
) -> dict[str, float]:
    """Read a number for each of some behaviors. One without a name, or named "", is for the states.

    If there are no states, it is for the point events.
    """
    stated = given if isinstance(given, Mapping) else {} if given is None else {"": given}
    if not all(0 <= seconds < math.inf for seconds in stated.values()):
        raise InputError(f"{option} takes a number of seconds, 0 or more.")
    named = {
        behavior_named(name, ethogram, option): seconds for name, seconds in stated.items() if name
    }
    return (
        dict.fromkeys(ethogram.names_of("state") or ethogram.names, stated[""])
        if "" in stated
        else {}
    ) | named
