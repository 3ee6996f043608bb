"""Pooled numbers as figures for a paper."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from boutline.analysis.figures.style import as_files, file_names
from boutline.analysis.pooling import HOUR
from boutline.analysis.report.page import COLORS

AXES = {
    "rate_per_hour": ("rates", "Bouts per hour", 1),
    "time_fraction": ("time_budget", "Share of observed time (%)", 100),
    "mean_duration_s": ("durations", "Mean duration (s)", 1),
    "mean_interval_s": ("intervals", "Mean interval between bouts (s)", 1),
}
FIGURE_FILES = file_names(*(stem for stem, _, _ in AXES.values()), "by_hour")


def draw_figures(pooled: pd.DataFrame) -> Iterator[tuple[str, bytes]]:
    """Yield each figure's file name and content. The first column asked for gives the series,
    if it has no more values than there are colors to tell them apart."""
    strata = [rows for _, rows in pooled.groupby("by", sort=False)]
    shown = next((s for s in strata[1:2] if s["value"].nunique() <= len(COLORS)), strata[0])
    for column, (stem, label, scale) in AXES.items():
        if len(known := shown.dropna(subset=column)):
            yield from as_files(stem, partial(_dots, known, column, label, scale))
    hours = pooled[(pooled["by"] == HOUR) & pooled["value"].str.fullmatch(r"\d\d")]
    if len(hours):
        yield from as_files("by_hour", partial(_around_the_clock, hours))


def _around_the_clock(rows: pd.DataFrame) -> Figure:
    commonest = rows.groupby("behavior", sort=False)["bouts"].sum().nlargest(len(COLORS)).index
    figure = Figure(figsize=(4.2, 0.6 + 1.3 * len(commonest)))
    panels = figure.subplots(
        len(commonest), sharex=True, squeeze=False, gridspec_kw={"hspace": 0.5}
    )[:, 0]
    for axes, name, color in zip(panels, commonest, COLORS, strict=False):
        own = rows[rows["behavior"] == name]
        middles = own["value"].astype(int) + 0.5
        axes.vlines(
            middles, own["rate_per_hour_low"], own["rate_per_hour_high"], color, linewidth=1.2
        )
        axes.plot(middles, own["rate_per_hour"], "o", color=color, markersize=4, clip_on=False)
        axes.set(ylabel="Bouts per hour", ylim=(0, None))
        axes.set_title(name, loc="left", fontsize="medium")
    panels[-1].set(xlabel="Hour of day", xlim=(0, 24), xticks=range(0, 25, 3))
    return figure


def _dots(rows: pd.DataFrame, column: str, label: str, scale: float) -> Figure:
    lanes = {name: at for at, name in enumerate(dict.fromkeys(rows["behavior"]))}
    series = list(rows.groupby("value", sort=False))
    figure = Figure(figsize=(4.2, 0.7 + len(lanes) * (0.2 + 0.12 * len(series))))
    axes, dots = figure.subplots(), []
    for number, ((_, own), color) in enumerate(zip(series, COLORS, strict=False)):
        y = own["behavior"].map(lanes) + 0.7 * ((number + 0.5) / len(series) - 0.5)
        low, high = (scale * own[f"{column}_{end}"] for end in ("low", "high"))
        axes.hlines(y, low, high, color=color, linewidth=1.2)
        dots += axes.plot(scale * own[column], y, "o", color=color, markersize=4.5, clip_on=False)
    axes.set_yticks(np.arange(len(lanes)), list(lanes))
    axes.set(xlabel=label, xlim=(0, None), ylim=(len(lanes) - 0.5, -0.5))
    if title := rows["by"].iloc[0]:
        names = [str(value) for value, _ in series]
        axes.legend(dots, names, title=title, loc="upper left", bbox_to_anchor=(1, 1))
    return figure
