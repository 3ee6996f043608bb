"""`summarize`: the biological numbers from any bouts, a person's or a model's."""

import math
import warnings
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path

import pandas as pd

from boutline.analysis import summary as tables
from boutline.analysis.figures.pooled import FIGURE_FILES, draw_figures
from boutline.analysis.pooling import HOUR, pool
from boutline.analysis.report.page import render_summary
from boutline.analysis.uncertainty import RESAMPLES
from boutline.core import spans
from boutline.core.bouts import Record
from boutline.core.errors import InputError
from boutline.core.ethogram import OBSERVED, Ethogram
from boutline.core.files import Labels, Location, as_paths
from boutline.core.labelling import infer_behaviors, unify_spelling
from boutline.core.recording import Recording, Spellings, name_key
from boutline.core.wording import counted, length, some
from boutline.formats.bout_table import with_clock_times
from boutline.formats.output_folder import OutputFolder
from boutline.formats.settings import read_ethogram
from boutline.formats.table import column_key, write_table
from boutline.pipeline.footage import Problems, find_recordings, with_starts
from boutline.pipeline.grouping import groups_by
from boutline.pipeline.label_files import files_among, read_labels
from boutline.pipeline.placing import check_behaviors
from boutline.pipeline.progress import Progress
from boutline.pipeline.records import read_records, with_recordings
from boutline.pipeline.review_results import audit_results, has_review, update_results
from boutline.reviewing.desk import Desk
from boutline.reviewing.predictions import has_predictions
from boutline.reviewing.tables import CORRECTED_FILE

TABLES = ("summary", "pooled", "each_bout", "transitions", "bins", "audited")
MOST_BIN_ROWS = 500_000


@dataclass(frozen=True)
class Summary:
    """The tables that were written, each under its file's name, and the methods paragraph."""

    summary: pd.DataFrame
    pooled: pd.DataFrame
    each_bout: pd.DataFrame
    transitions: pd.DataFrame
    bins: pd.DataFrame | None
    audited: pd.DataFrame | None
    methods: str
    failures: list[str]
    notes: list[str]


def summarize(
    labels: Labels,
    out: Location,
    *,
    footage: Location | None = None,
    by: str | Sequence[str] = (),
    bin_s: float | None = None,
    ethogram: Location | None = None,
    quiet: bool = False,
) -> Summary:
    """Write counts, rates, durations, intervals and time budgets to the folder `out`.

    `footage` gives the recordings' lengths, groups and columns. `by` names columns to pool by.
    A folder of predictions gives its bouts as reviewed, its footage, and any audit.
    """
    names = [*(f"{name}.csv" for name in TABLES), *FIGURE_FILES, "report.html", "methods.txt"]
    folder, problems = OutputFolder(Path(out), "a summary", names), Problems(Progress(quiet=quiet))
    folder.check_not_inputs([*files_among(as_paths(labels)), footage])
    declared = read_ethogram(Path(ethogram)) if ethogram else None
    known = find_recordings(Path(footage), problems) if footage else None
    origin = ""
    paths, checked, by = as_paths(labels), None, [by] if isinstance(by, str) else by
    if len(paths) == 1 and has_predictions(paths[0]):
        desk = Desk(paths[0])
        known, declared = (
            known or [*desk.recordings.values()],
            declared or desk.predictions.ethogram,
        )
        paths, origin = [desk.folder / "bouts.csv"], _origin(desk)
        if has_review(desk.folder):
            update_results(desk)
            paths, checked = [desk.folder / CORRECTED_FILE], audit_results(desk, by)
    rows = unify_spelling(read_labels(paths, known, problems), declared)
    rows, recordings = with_recordings(rows, known and with_starts(known), problems)
    found = declared or Ethogram(infer_behaviors(rows), exclusive=False)
    check_behaviors(found.behaviors, rows, problems)
    records = read_records(rows, found.behaviors, recordings, problems, have_footage=bool(known))
    endless = sorted(
        {r.recording.name for r in records if math.isinf(spans.total(r.bouts.observed))}
    )
    if endless:
        problems.note(
            f"Nothing says how long {some(endless, 3)} was watched, so rates and time budgets are "
            f'left empty there. Add "{OBSERVED}" rows, or give the videos with --footage.'
        )
    _note_absences(records, recordings, problems)
    if bin_s is not None:
        _check_bins(records, found, bin_s)

    watched = [record for record in records if len(record.bouts.observed)]
    if not watched:
        raise InputError(f'No time was watched. Give the "{OBSERVED}" rows a length.')
    pooled = pool(_strata(watched, by, problems), found)
    result = Summary(
        tables.summarize(records, found),
        pooled,
        with_clock_times(tables.list_bouts(records, found), recordings),
        tables.count_transitions(records, found),
        tables.summarize_bins(records, found, bin_s) if bin_s else None,
        checked.table if checked else None,
        origin
        + _methods(watched, bin_s, by_hour=HOUR in set(pooled["by"]))
        + (f" {checked.method}" if checked else ""),
        problems.failures,
        problems.notes,
    )
    with warnings.catch_warnings(record=True) as caught:
        figures = dict(draw_figures(pooled))
    if any("missing from font" in str(warning.message) for warning in caught):
        problems.note("The PDF figures' font lacks some letters of your names. Use the SVG files.")
    with folder.writing() as scratch:
        for name in TABLES:
            if (table := getattr(result, name)) is not None:
                write_table(table, scratch / f"{name}.csv")
        for name, content in figures.items():
            (scratch / name).write_bytes(content)
        page = render_summary(
            pooled,
            result.transitions,
            figures,
            result.methods,
            checked,
            result.notes,
            result.failures,
        )
        (scratch / "report.html").write_text(page, encoding="utf-8")
        (scratch / "methods.txt").write_text(f"{result.methods}\n", encoding="utf-8")
    problems.progress.say(f"Report: {folder.path / 'report.html'}")
    return result


def _note_absences(
    records: Sequence[Record], recordings: Sequence[Recording], problems: Problems
) -> None:
    scored = {record.recording.name for record in records}
    if unscored := [each.name for each in recordings if each.name not in scored]:
        problems.note(f"Left out, as not scored: {some(unscored, 3)}.")
    present = Counter(name_key(record.subject) for record in records if record.subject)
    if min(present.values(), default=len(scored)) < len(scored):
        problems.note(
            "A subject counts as watched only in recordings where it has a row. Where it was "
            f'there and did nothing, give it an "{OBSERVED}" row, or its rates will be too high.'
        )


def _check_bins(records: Sequence[Record], ethogram: Ethogram, bin_s: float) -> None:
    total_s = sum(record.bouts.observed.max(initial=0) for record in records)
    if math.isinf(total_s):
        raise InputError("Bins need to know how long each recording was watched: see the note.")
    if not 0 < bin_s < math.inf or total_s / bin_s * len(ethogram.behaviors) > MOST_BIN_ROWS:
        raise InputError(
            f"--bin {bin_s:g} cannot be used: give a number of seconds that makes at most "
            f"{MOST_BIN_ROWS:,} rows of {length(total_s)} and every behavior."
        )


def _strata(
    records: Sequence[Record], by: Sequence[str], problems: Problems
) -> dict[tuple[str, str], list[Record]]:
    strata = defaultdict(list, {("", "all"): list(records)})
    for column in {column_key(column): column for column in by}.values():
        own = {column_key(heading) for record in records for heading in record.recording.columns}
        if column_key(column) == HOUR and HOUR not in own:
            strata |= _by_hour(records, problems)
            continue
        if column_key(column) == "subject" and any(record.subject for record in records):
            values = list(map(Spellings(), (record.subject for record in records)))
        else:
            values = groups_by(column, [record.recording for record in records])
        for value, record in zip(values, records, strict=True):
            strata[column, value].append(record)
    return strata


def _by_hour(records: Sequence[Record], problems: Problems) -> dict[tuple[str, str], list[Record]]:
    strata = defaultdict(list)
    for record in records:
        observed, start = record.bouts.observed, record.recording.start
        if not start or math.isinf(observed.max()):
            raise InputError(
                f'Nothing says when "{record.recording.name}" began and ended, so it has no hours. '
                "Give --footage, with a start_time in its table where the files have none."
            )
        for hour, window in start.hours(observed.max()).items():
            if len(spans.intersect(observed, window)):
                strata[HOUR, f"{hour:02}"].append(replace(record, window=window))
    problems.note(
        "Hours are those of start_time, which comes from the camera's clock unless you gave it. "
        "Check that the clock was set, and to local time."
    )
    return dict(sorted(strata.items()))


def _origin(desk: Desk) -> str:
    with desk.open():
        checked_s = sum(spans.total(desk.sheet(key).watched) for key in desk.touched)
    checking = (
        f"A person checked and corrected them in {length(checked_s)} of the footage"
        if checked_s
        else "They were not checked by a person"
    )
    return (
        "Bouts were predicted by a model [name its recipe, labels and held-out accuracy, as the "
        f"report of the predictions gives them]. {checking}. "
    )


def _methods(records: Sequence[Record], bin_s: float | None, *, by_hour: bool) -> str:
    recordings = len({record.recording.name for record in records})
    groups = len({record.recording.group for record in records})
    observed_s = sum(spans.total(record.bouts.observed) for record in records)
    each = ", summed over subjects" if any(record.subject for record in records) else ""
    time = f" ({length(observed_s)} observed{each})" if math.isfinite(observed_s) else ""
    bins = (
        f"In bins of {bin_s:g} s, a bout was counted in the bin where it began. " if bin_s else ""
    )
    bins += "By hour of day, a bout was counted in the hour in which it began. " * by_hour
    return (
        f"Bouts from {counted(recordings, 'recording')} in {counted(groups, 'group')}{time} were "
        f"summarized with boutline {version('boutline')}. Touching or overlapping intervals of one "
        "behavior and subject were one bout. Rates and time budgets were totals over observed "
        "time. Bouts cut by the edge of observed time were counted and marked as censored; mean "
        "durations include their observed part. Intervals ran from the end of a bout to the start "
        f"of the next, and never across unobserved time. {bins}The 95% confidence intervals came "
        f"from {RESAMPLES:,} bootstrap resamples of whole groups, widened by Student's t for the "
        "number of groups, and for rates were no narrower than the exact Poisson interval. They "
        "describe variation between groups, and do not include errors in the bouts themselves."
    )
