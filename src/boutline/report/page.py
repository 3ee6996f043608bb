"""Filling in the reports' templates, and writing the files that all results have."""

import re
from base64 import b64encode
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import jinja2
import pandas as pd

from boutline.analysis.evaluation.between_scorers import Agreement
from boutline.analysis.evaluation.counts import Compared, HeldOut
from boutline.analysis.evaluation.examples import Moment
from boutline.analysis.evaluation.grades import Verdict
from boutline.analysis.evaluation.learning_curve import advice
from boutline.analysis.evaluation.metrics import Metrics
from boutline.analysis.summary import MODEL_ONLY, PARTLY_REVIEWED, PARTLY_SCORED, STATUS
from boutline.core import spans
from boutline.core.bouts import REVIEWED, SCORED
from boutline.core.ethogram import Ethogram
from boutline.core.messages import as_text, format_duration, pluralize
from boutline.formats.scores import SCORES_FILE, write_scores
from boutline.formats.table import write_table
from boutline.report.charts import Timeline, count_plots, timeline_data
from boutline.report.colors import color_of

MAX_ROWS = 300
# Around the part of a report that a review replaces. No escaped name can spell them.
OPENS, CLOSES = "<!-- totals -->", "<!-- end of totals -->"

# Each overall figure's heading, and what its baseline predicts.
OVERALL = {
    "clip_top1": ("Top-1 accuracy, by clip", "always the commonest answer"),
    "clip_class_average": ("Class-average accuracy, by clip", "always the commonest answer"),
    "top1": ("Top-1 accuracy, by time", "always the commonest answer"),
    "class_average": ("Class-average accuracy, by time", "always the commonest answer"),
    "mean_ap": ("Mean average precision", "the same score throughout"),
    "event_f1": ("Event F1", "evenly spaced bouts"),
    "count_error": ("Count error (lower is better)", "evenly spaced bouts"),
}
RESULT_FILES = ("bouts.csv", "summary.csv", "report.html", SCORES_FILE)


@dataclass(frozen=True)
class Strip:
    """How many hits, false alarms or misses a behavior has, and a JPEG of a few."""

    kind: str
    count: int
    pictures: Mapping[Moment, bytes]


@dataclass(frozen=True)
class Report:
    """What one page shows. A part that is left out has no section.

    A page of predictions has no `metrics` of its own, but may repeat an evaluation's `accuracy`.
    """

    title: str
    lead: str
    ethogram: Ethogram
    verdicts: Mapping[str, Verdict]
    timelines: Sequence[Timeline]
    timelines_lead: str
    method: Mapping[str, str]
    notes: Sequence[str] = ()
    failures: Sequence[str] = ()
    summary: pd.DataFrame | None = None
    evaluation: str | None = None
    accuracy: str = ""
    metrics: Metrics | None = None
    held_out: Sequence[HeldOut] = field(default=())
    over_recordings: Mapping[str, Mapping[str, object]] = field(default_factory=dict)
    figures: Mapping[str, bytes] = field(default_factory=dict)
    against: str = ""
    paired: pd.DataFrame | None = None
    learning_curve: pd.DataFrame | None = None
    strips: Mapping[str, Sequence[Strip]] = field(default_factory=dict)


@dataclass(frozen=True)
class AuditResults:
    """An audit's table, its paragraph of method, and the precision that it aims at."""

    table: pd.DataFrame
    method: str
    within_percent: float


def write_results(folder: Path, bouts: pd.DataFrame, summary: pd.DataFrame, report: Report) -> None:
    """Write the files that every folder of results has."""
    write_table(bouts, folder / "bouts.csv")
    write_table(summary, folder / "summary.csv")
    scores = {timeline.key: timeline.scores for timeline in report.timelines if timeline.scores}
    write_scores(scores, report.ethogram, folder)
    (folder / "report.html").write_text(render(report), encoding="utf-8")


def render(report: Report) -> str:
    """Return the page of some predictions or of an evaluation."""
    return _fill(
        "report.html",
        report.title,
        report.notes,
        report.failures,
        report=report,
        overall_names=OVERALL,
        advice=advice,
        figures=_embedded(report.figures),
        totals=None if report.summary is None else _totals(report.summary),
        ethogram=report.ethogram,
        checked=None,
        opens=OPENS,
        closes=CLOSES,
        **_two_sided(("scored", "predicted"), report.ethogram, report.timelines, report.held_out),
    )


def with_totals(
    page: str, summary: pd.DataFrame, ethogram: Ethogram, checked: AuditResults | None
) -> str:
    """Put a review's numbers into a page of predictions."""
    values = {"totals": _totals(summary), "ethogram": ethogram, "checked": checked}
    section = _fill("totals.html", "", (), (), max_rows=MAX_ROWS, **values)
    return f"{page.partition(OPENS)[0]}{OPENS}{section}{CLOSES}{page.partition(CLOSES)[2]}"


def accuracy_in(evaluation: str) -> str:
    """Return the main held-out tables of an evaluation's page, which are escaped already."""
    section = "".join(re.findall(r'(?s)<section id="accuracy">.*?</section>', evaluation))
    return re.sub(r"(?s)<h3>Recording by recording</h3>.*(?=<h3>What is mistaken)", "", section)


def render_agreement(
    scorers: Sequence[str],
    pairs: Mapping[tuple[str, str], Sequence[Compared]],
    ethogram: Ethogram,
    tables: Agreement,
    rule: str,
    notes: Sequence[str],
    failures: Sequence[str],
) -> str:
    """Return the page of a comparison. With more than two scorers, each timeline names its pair."""
    two, everyone = len(scorers) == 2, [pair for alike in pairs.values() for pair in alike]
    timelines = [
        Timeline(
            p.key if two else (f"{p.recording} ({' over '.join(names)})", p.subject),
            p.group, p.truth.observed.max(), None, p.predicted, p.truth,
        )
        for names, alike in pairs.items()
        for p in alike
    ]  # fmt: skip
    sides = ("truth", "other") if two else ("first scorer's", "second scorer's")
    return _fill(
        "agreement.html",
        "Agreement",
        notes,
        failures,
        scorers=scorers,
        observed_s=sum({p.key: spans.total(p.truth.observed) for p in everyone}.values()),
        tables=tables,
        rule=rule,
        max_rows=MAX_ROWS,
        **_two_sided(sides, ethogram, timelines, everyone),
    )


def render_summary(
    tables: Mapping[str, pd.DataFrame | None],
    figures: Mapping[str, bytes],
    notes: Sequence[str],
    failures: Sequence[str],
    **values: object,
) -> str:
    """Return the page of a summary. `tables` are by the names of their files."""
    transitions, counts = tables["transitions"], None
    if transitions is not None and len(transitions):
        counts = transitions.groupby(["from", "to"])["count"].sum().unstack(fill_value=0)
    values |= {"tables": tables, "transitions": counts, "figures": _embedded(figures)}
    return _fill("summary.html", "Summary", notes, failures, max_rows=MAX_ROWS, **values)


def render_explanation(
    kinds: Mapping[str, tuple[str, int]],
    sheets: Mapping[str, bytes],
    remarks: Sequence[str],
    notes: Sequence[str],
    failures: Sequence[str],
) -> str:
    """Return the page of attention maps. `kinds` gives each sheet's file and count of bouts."""
    values = {"kinds": kinds, "sheets": _embedded(sheets), "remarks": remarks}
    return _fill("explanation.html", "Where the model looks", notes, failures, **values)


def render_benchmark(
    title: str,
    table: pd.DataFrame,
    caution: str,
    by_class: pd.DataFrame,
    detection: Mapping[str, float | None],
    files: Mapping[str, object],
    method: Mapping[str, str],
    notes: Sequence[str],
) -> str:
    """Return the page of a benchmark."""
    figures = _embedded({name: file for name, file in files.items() if isinstance(file, bytes)})
    return _fill(
        "benchmark.html", title, notes, (), table=table, caution=caution, by_class=by_class,
        detection=detection, figures=figures, method=method,
    )  # fmt: skip


def _fill(
    template: str, title: str, notes: Sequence[str], failures: Sequence[str], **values: object
) -> str:
    """Every name that came from a user is escaped."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        counted=pluralize, span=format_duration, figure=_format_number, base64=_base64
    )
    page = environment.get_template(template)
    return as_text(page.render(title=title, notes=notes, failures=failures, **values))


def _format_number(value: float, form: str | None = None) -> str:
    if pd.isna(value):
        return "\N{EN DASH}"
    return form % value if form else f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def _base64(content: bytes) -> str:
    return b64encode(content).decode()


def _embedded(figures: Mapping[str, bytes]) -> dict[str, str]:
    return {name: _base64(file) for name, file in figures.items() if name[-4:] != ".pdf"}


def _two_sided(
    sides: tuple[str, str],
    ethogram: Ethogram,
    timelines: Sequence[Timeline],
    pairs: Sequence[Compared],
) -> dict[str, object]:
    """What the count plots and the timelines need."""
    names, videos = ethogram.names, [pair for pair in pairs if not pair.still]
    colors = {name: color_of(column) for column, name in enumerate(names)}
    behaviors = [{"name": name, "color": color} for name, color in colors.items()]
    plots = count_plots(videos, names) if videos else []
    data = {"behaviors": behaviors, "recordings": timeline_data(timelines, names), "sides": sides}
    return {"sides": sides, "colors": colors, "plots": plots, "data": data}


def _totals(summary: pd.DataFrame) -> dict[str, dict[str, object]]:
    totals: dict[str, dict[str, object]] = {}
    for name, rows in summary.groupby("behavior"):
        states = set(rows[STATUS][(rows["bouts"] > 0) | (rows[STATUS] != MODEL_ONLY)])
        if states & {REVIEWED, PARTLY_REVIEWED}:
            status = REVIEWED if states <= {REVIEWED, SCORED} else PARTLY_REVIEWED
        elif set(rows[STATUS][rows["observed_s"] > 0]) == {SCORED}:
            status = SCORED
        else:
            status = PARTLY_SCORED if states - {MODEL_ONLY} else MODEL_ONLY
        sums = rows[["observed_s", "bouts", "onsets", "ends", "total_s"]].sum().astype(float)
        totals[str(name)] = {
            **{str(column): sums[column] for column in sums.index},
            "status": status,
        }
    return totals


def describe_validation(folds: int, group_by: str) -> str:
    """Return the report's line on what was held out."""
    return (
        f"{pluralize(folds, 'fold')} by {group_by}. All that is learned from labels was learned "
        "anew in each, from its training part only. Intervals resample whole groups."
    )


def describe_verdicts(verdicts: Mapping[str, Verdict]) -> str:
    """Return one line for each behavior."""
    return "\n".join(f"  {name} [{v.grade}]: {v.sentence}" for name, v in verdicts.items())
