"""`summarize`: the biological numbers from any bouts, a person's or a model's."""

import math
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from boutline.analysis import pooling
from boutline.analysis import summary as tables
from boutline.analysis.bout_criterion import apply_criterion
from boutline.analysis.latency import Latencies, with_origins
from boutline.analysis.sequences import Sequences
from boutline.analysis.tally import Tally
from boutline.commands._summary_inputs import (
    behavior_named,
    described,
    note_gaps,
    read_scoring,
    seconds_by_behavior,
)
from boutline.core.bouts import SubjectBouts
from boutline.core.diagnostics import Diagnostics
from boutline.core.ethogram import OBSERVED, Ethogram
from boutline.core.files import Labels, Location, as_paths
from boutline.core.messages import InputError, format_duration, format_names
from boutline.footage.groups import strata_of
from boutline.formats.bout_table import with_clock_times
from boutline.formats.output_folder import OutputFolder
from boutline.formats.table import column_key
from boutline.labelling.read import files_among
from boutline.labelling.subjects import chosen_subjects
from boutline.report import sequence_figures, summary_figures
from boutline.report.figures import as_files, file_names
from boutline.report.methods import Choices, describe_summary
from boutline.report.page import render_summary
from boutline.report.summary_figures import Drawing, Palette
from boutline.reviewing.results import audit_results

TABLES = (
    *("summary", "pooled", "contrasts", "wide", "each_bout", "each_interval", "curves"),
    *("transitions", "bins", "audited"),
)
FILES = (
    *(f"{name}.csv" for name in TABLES),
    *file_names(*summary_figures.STEMS, *sequence_figures.STEMS),
    *("report.html", "methods.txt"),
)
MAX_BIN_ROWS = 500_000


def summarize(
    labels: Labels,
    out: Location,
    *,
    footage: Location | None = None,
    by: str | Sequence[str] = (),
    group_by: str | None = None,
    covariates: Location | None = None,
    subjects: Location | None = None,
    subject: str | Sequence[str] = (),
    equal_weight: bool = False,
    latency_from: str | None = None,
    gap_s: float | Mapping[str, float] | None = None,
    least_s: float | Mapping[str, float] | None = None,
    bin_s: float | None = None,
    ethogram: Location | None = None,
    quiet: bool = False,
) -> "Summary":
    """Calculate counts, rates, durations and time budgets from a person's or a model's bouts.

    This needs no model and no video. It writes tables, figures, a report and a methods paragraph.

    Args:
        labels: The path of a label file or a bout table, or a list of them. It can also be a folder
            of predictions, whose footage, review and audit are then used too.
        out: The folder to write to. It is made if it does not exist.
        footage: The videos or their recordings table, which give lengths, groups and columns.
        by: A column of any of your tables, "subject" or "hour", or a list of those. The results are
            also pooled for each of its values, and those are contrasted. The first two are crossed.
        group_by: The column, or "subject", that says what is independent. By default it is "group".
        covariates: The path of a spreadsheet with a row for each recording, and columns of yours.
        subjects: The path of a table with a row for each animal, or for each animal in a recording.
        subject: The name of an animal to keep, a value such as "role=mother", or a list of those.
        equal_weight: Whether each animal counts the same, however long it was watched.
        latency_from: The behavior from whose first bout latencies count, instead of from the start.
        gap_s: Bouts that are fewer seconds apart than this are joined. It can also be a dictionary
            that gives a number for each of some behaviors.
        least_s: Bouts shorter than this many seconds are dropped. It can be a dictionary too.
        bin_s: A length of time in seconds. Each time bin of that length is also summarized.
        ethogram: The path of a TOML file that declares the behaviors, so that one that never occurs
            gets rows too.
        quiet: Whether to print only problems, and no progress.

    Returns:
        A `Summary`, which holds the tables and the methods paragraph.

    Raises:
        InputError: The labels cannot be understood or have no watched time, or an option cannot be
            used.

    Examples:
        >>> result = boutline.summarize("labels.csv", "summary", footage="footage")
        >>> result.pooled[["behavior", "bouts", "rate_per_hour"]]
          behavior  bouts  rate_per_hour
        0     call      2          300.0
        1     feed      4          600.0
        2     rest      2          300.0
    """
    folder, diagnostics = OutputFolder(Path(out), "a summary", FILES), Diagnostics(quiet=quiet)
    folder.check_not_inputs([*files_among(as_paths(labels)), footage, covariates, subjects])
    by, subject = ([names] if isinstance(names, str) else names for names in (by, subject))
    scoring = read_scoring(
        as_paths(labels), footage, ethogram, [*by, *filter(None, [group_by])], diagnostics
    )
    records, repertoire = (
        described(scoring, covariates, subjects, group_by, diagnostics),
        scoring.ethogram,
    )
    choices = Choices(
        seconds_by_behavior(gap_s, repertoire, "--gap"),
        seconds_by_behavior(least_s, repertoire, "--least"),
        latency_from and behavior_named(latency_from, repertoire, "--latency-from"),
        equal_weight,
        bin_s,
    )
    if choices.latency_from:
        records = with_origins(records, choices.latency_from)
    records = chosen_subjects(records, subject) if subject else records
    _check(records, repertoire, choices, diagnostics)
    if not (scoring.origin and scoring.origin.predicted):
        note_gaps(records, repertoire, diagnostics)
    checked = audit_results(scoring.review, by, records) if scoring.review else None
    if choices.gaps_s or choices.least_s:
        records, repertoire = apply_criterion(records, repertoire, choices.gaps_s, choices.least_s)
        if checked:
            diagnostics.note(
                "The audit's figures are of the bouts as they were, without --gap and --least."
            )

    sequences = Sequences.of(records, repertoire)
    whole, latencies = Tally(sequences), Latencies.of(sequences, choices.latency_from)
    pooled = [
        stratum
        for strata in strata_of(whole, by, diagnostics)
        for stratum in pooling.pool(strata, latencies, equal_weight=equal_weight)
    ]
    verdicts = scoring.origin.verdicts if scoring.origin else {}
    grades = {name: verdict["grade"] for name, verdict in verdicts.items()}
    pooled_table, contrasts = pooling.pooled_table(pooled), pooling.contrasts_table(pooled)
    for table in pooled_table, contrasts:
        if grades and table is not None:
            table["grade"] = table["behavior"].map(grades)
    method = describe_summary(sequences, pooled, choices, contrasts=contrasts is not None)
    result = Summary(
        tables.summary_table(whole, latencies),
        pooled_table,
        contrasts,
        tables.wide_table(whole, latencies, map(_heading, repertoire.names)),
        with_clock_times(tables.list_bouts(sequences), [record.recording for record in records]),
        tables.list_pauses(sequences),
        pooling.curves_table(pooled),
        tables.count_transitions(sequences),
        tables.summarize_bins(sequences, bin_s) if bin_s else None,
        checked.table if checked else None,
        " ".join(
            filter(None, [str(scoring.origin or ""), method, checked.method if checked else ""])
        ),
        diagnostics.failures,
        diagnostics.notes,
    )
    palette = Palette.of(repertoire, whole.sums["bouts"].sum(axis=0), grades)
    drawings = [
        *summary_figures.pooled_drawings(pooled, palette, choices.latency_from),
        *sequence_figures.sequence_drawings(sequences, result.transitions, palette),
    ]
    figures, written = _drawn(drawings, diagnostics), {name: vars(result)[name] for name in TABLES}
    page = render_summary(
        written, figures, result.notes, result.failures, methods=result.methods, checked=checked,
        captions={stem: caption for stem, caption, _ in drawings}, choices=choices,
        verdicts=verdicts,
        untested=scoring.origin and scoring.origin.predicted and not verdicts and not checked,
    )  # fmt: skip
    files = {f"{name}.csv": table for name, table in written.items() if table is not None}
    folder.write(files | figures | {"report.html": page, "methods.txt": f"{result.methods}\n"})
    diagnostics.info(f"Report: {folder.path / 'report.html'}")
    return result


@dataclass(frozen=True)
class Summary:
    """The result of `summarize`. Each table is also written to a CSV file of the same name.

    Attributes:
        summary: A table with a row for each recording, subject and behavior, which gives the number
            of bouts, the rate, the durations and the time budget.
        pooled: A table with a row for each behavior, overall and for each value of a `by` column.
            Columns that end in `_low` and `_high` give 95% confidence intervals. A figure that is
            empty, but has a `_low`, is at least that.
        contrasts: A table with a row for each behavior, figure and pair of values of a `by` column,
            which gives their difference and their ratio. It is None if there is nothing to compare.
        wide: A table with a row for each animal and recording, and columns for each behavior.
        each_bout: A table with a row for each bout, which gives its start, its duration, the time
            since the previous bout, and whether it is censored.
        each_interval: The same kind of table for the times before, between and after the bouts.
        curves: A table with a row for each step of the Kaplan-Meier curves.
        transitions: A table with a row for each recording, subject and pair of behaviors, which
            says how often the behavior `to` was the next to start after the behavior `from`.
        bins: A table with a row for each behavior in each time bin. It is None without `bin_s`.
        audited: A table with a row for each behavior, overall and for each value of a `by` column,
            which gives an audit's estimates. It is None unless you gave predictions with an audit.
        methods: A paragraph for your paper, which says how the numbers were calculated.
        failures: A message for each input that could not be read. The rest was still processed.
        notes: Messages about anything else that you should know when you use the results.

    Examples:
        >>> result = boutline.summarize("labels.csv", "summary", footage="footage")
        >>> result.each_bout[["recording", "behavior", "start_s", "duration_s"]].head(3)
                recording behavior  start_s  duration_s
        0  site1/0001.mp4     call      6.5         0.0
        1  site1/0001.mp4     feed      1.0         2.0
        2  site1/0001.mp4     feed      9.0         2.0
    """

    summary: pd.DataFrame
    pooled: pd.DataFrame
    contrasts: pd.DataFrame | None
    wide: pd.DataFrame
    each_bout: pd.DataFrame
    each_interval: pd.DataFrame
    curves: pd.DataFrame
    transitions: pd.DataFrame
    bins: pd.DataFrame | None
    audited: pd.DataFrame | None
    methods: str
    failures: list[str]
    notes: list[str]


def _heading(behavior: str) -> str:
    """Return a name that R takes as it is."""
    return key if (key := column_key(behavior))[:1].isalpha() else f"x{key}"


def _drawn(drawings: Sequence[Drawing], diagnostics: Diagnostics) -> dict[str, bytes]:
    with warnings.catch_warnings(record=True) as caught:
        figures = dict(file for stem, _, draw in drawings for file in as_files(stem, draw))
    if any("missing from font" in str(warning.message) for warning in caught):
        diagnostics.note(
            "The PDF figures' font lacks some letters of your names. Use the SVG files."
        )
    return figures


def _check(
    records: Sequence[SubjectBouts], ethogram: Ethogram, choices: Choices, diagnostics: Diagnostics
) -> None:
    if not any(len(record.bouts.observed) for record in records):
        raise InputError(f'No time was watched. Give the "{OBSERVED}" rows a length.')
    if unstarted := [r.name for r in records if r.animal and math.isnan(r.origin_s or 0)]:
        diagnostics.note(
            f'{format_names(unstarted, 3)} has no "{choices.latency_from}", and so no latency.'
        )
    if (bin_s := choices.bin_s) is None:
        return
    total_s = sum(record.bouts.observed.max(initial=0) for record in records)
    if math.isinf(total_s):
        raise InputError("Bins need to know how long each recording was watched: see the note.")
    if not 0 < bin_s < math.inf or total_s / bin_s * len(ethogram.behaviors) > MAX_BIN_ROWS:
        raise InputError(
            f"--bin {bin_s:g} cannot be used: give a number of seconds that makes at most "
            f"{MAX_BIN_ROWS:,} rows of {format_duration(total_s)} and every behavior."
        )
