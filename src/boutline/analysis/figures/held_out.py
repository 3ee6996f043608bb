"""Held-out predictions against labels: the time between bouts, and a stretch of scores."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from boutline.analysis.figures.style import as_files, file_names
from boutline.analysis.report.page import COLORS
from boutline.analysis.tally import HeldOut
from boutline.core import spans
from boutline.core.tracks import title

HELD_OUT_FIGURES = file_names("intervals", "trace")
MOST_PANELS = 6
MOST_VECTOR_POINTS = 2000
LEAST_TRACE_S = 20.0
TRACE_BOUTS = 8


def draw_held_out(
    held_out: Sequence[HeldOut], behaviors: Sequence[str], intervals: pd.DataFrame
) -> Iterator[tuple[str, bytes]]:
    """Yield each figure's file name and content, with panels for the commonest behaviors."""
    held_out = [one for one in held_out if not one.still]
    counts = {name: sum(len(one.truth.of(name)) for one in held_out) for name in behaviors}
    shown = sorted(filter(counts.get, behaviors), key=lambda name: -counts[name])[:MOST_PANELS]
    columns = [column for column, name in enumerate(behaviors) if name in shown]
    paired = intervals.dropna()
    if spaced := [c for c in columns if (paired["behavior"] == behaviors[c]).any()]:
        yield from as_files("intervals", lambda: _intervals(intervals, behaviors, spaced))
    if columns:
        yield from as_files("trace", lambda: _traces(held_out, behaviors, columns))


def _intervals(intervals: pd.DataFrame, behaviors: Sequence[str], columns: list[int]) -> Figure:
    across = min(len(columns), 3)
    down = -(-len(columns) // across)
    figure = Figure(figsize=(3.1 * across, 3.2 * down), layout="constrained")
    for place, column in enumerate(columns, 1):
        own = intervals[intervals["behavior"] == behaviors[column]]
        paired = own.dropna()
        axes = figure.add_subplot(down, across, place)
        longest_s = 1.05 * paired[["scored_s", "predicted_s"]].to_numpy().max()
        axes.axline((0, 0), slope=1, color="#8794a0", linewidth=0.8, linestyle="--")
        axes.plot(
            paired["scored_s"], paired["predicted_s"], "o", color=COLORS[column % len(COLORS)],
            markersize=3.5, alpha=0.6, clip_on=False, rasterized=len(paired) > MOST_VECTOR_POINTS,
        )  # fmt: skip
        axes.set_title(f"{behaviors[column]}\n{len(paired):,} of {len(own):,} paired", fontsize=9)
        axes.set(xlim=(0, longest_s), ylim=(0, longest_s), aspect=1)
        axes.set(xlabel="Scored time between bouts (s)", ylabel="Predicted (s)")
    return figure


def _traces(held_out: Sequence[HeldOut], behaviors: Sequence[str], columns: list[int]) -> Figure:
    figure = Figure(figsize=(7, 0.3 + 1.5 * len(columns)), layout="constrained")
    for place, column in enumerate(columns, 1):
        axes = figure.add_subplot(len(columns), 1, place)
        _trace(axes, held_out, behaviors[column], column)
    axes.set_xlabel("Time (s)")
    return figure


def _trace(axes: Axes, held_out: Sequence[HeldOut], name: str, column: int) -> None:
    lengths_s = np.concatenate([np.diff(one.truth.of(name)).ravel() for one in held_out])
    width_s = max(LEAST_TRACE_S, TRACE_BOUTS * float(np.median(lengths_s)))
    (*_, middle_s), one = max(
        ((_worst_window(one, name, width_s), one) for one in held_out), key=lambda pair: pair[0]
    )
    first_s, last_s = one.scores.observed[0, 0], one.scores.observed[-1, 1]
    start_s = max(min(middle_s - width_s / 2, last_s - width_s), first_s)
    window = spans.as_spans([start_s, min(start_s + width_s, last_s)])
    color = COLORS[column % len(COLORS)]
    for stretch in spans.intersect(one.scores.observed, window):
        rows = slice(*one.scores.times_s.searchsorted(stretch))
        times_s, values = one.scores.times_s[rows], one.scores.values[rows, column]
        axes.plot(times_s, values, ".-", color=color, linewidth=1, markersize=2)
    for bouts, level, shade in ((one.truth, 1.32, "#1d2730"), (one.found, 1.12, color)):
        own = spans.restrict(bouts.of(name), window)
        axes.broken_barh([(a, b - a) for a, b in own], (level, 0.12), color=shade, linewidth=0.6)
    axes.set_yticks([0, 0.5, 1, 1.18, 1.38], ["0", "score 0.5", "1", "predicted", "scored"])
    axes.set(xlim=window[0], ylim=(-0.04, 1.5))
    axes.set_title(f"{name}, in {title(one.key)}", fontsize=9, loc="left")


def _worst_window(one: HeldOut, name: str, width_s: float) -> tuple[int, int, float]:
    """Return the largest difference in counts, the scored bouts there, and the window's middle."""
    true_s, found_s = (bouts.of(name).mean(axis=1) for bouts in (one.truth, one.found))
    middles_s = np.r_[true_s, found_s, one.scores.times_s[0]]
    edges_s = middles_s[:, None] + [-width_s / 2, width_s / 2]
    true, found = (np.diff(own.searchsorted(edges_s)).ravel() for own in (true_s, found_s))
    return max(zip(np.abs(true - found).tolist(), true.tolist(), middles_s.tolist(), strict=True))
