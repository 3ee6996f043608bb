"""Filling in the report's template."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import jinja2
import pandas as pd

from boutline.analysis.metrics import Metrics
from boutline.analysis.report.scatter import count_plots
from boutline.analysis.report.timelines import Timeline, timeline_data
from boutline.analysis.tally import HeldOut
from boutline.core.ethogram import Ethogram
from boutline.core.verdict import Verdict
from boutline.core.wording import counted, length

# Told apart with every common kind of color blindness (Okabe and Ito), then repeated.
COLORS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#b98000", "#3c9bd0", "#6b5b95")

OVERALL = {
    "clip_top1": ("Top-1 accuracy, by clip", "always the commonest answer"),
    "clip_class_average": ("Class-average accuracy, by clip", "always the commonest answer"),
    "top1": ("Top-1 accuracy, by time", "always the commonest answer"),
    "class_average": ("Class-average accuracy, by time", "always the commonest answer"),
    "mean_ap": ("Mean average precision", "the same score throughout"),
    "event_f1": ("Event F1", "evenly spaced bouts"),
    "count_error": ("Count error (lower is better)", "evenly spaced bouts"),
}


@dataclass(frozen=True)
class Report:
    """What one page shows. A part that is left out has no section."""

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
    metrics: Metrics | None = None
    held_out: Sequence[HeldOut] = field(default=())


def render(report: Report) -> str:
    """Return the page. Every name that came from a user is escaped."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(counted=counted, span=length)
    names = report.ethogram.names
    colors = {name: COLORS[at % len(COLORS)] for at, name in enumerate(names)}
    return environment.get_template("report.html").render(
        report=report,
        colors=colors,
        overall_names=OVERALL,
        totals=None if report.summary is None else _totals(report.summary),
        plots=count_plots(report.held_out, names) if report.held_out else None,
        data={
            "behaviors": [
                {"name": b.name, "point": b.kind == "point", "color": colors[b.name]}
                for b in report.ethogram.behaviors
            ],
            "recordings": timeline_data(report.timelines, names),
        },
    )


def _totals(summary: pd.DataFrame) -> dict[str, dict[str, float]]:
    sums = summary.groupby("behavior")[["observed_s", "bouts", "total_s"]].sum()
    return {str(name): {str(k): float(v) for k, v in row.items()} for name, row in sums.iterrows()}
