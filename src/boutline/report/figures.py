"""The figures of evaluations, training and attention, and how every figure is saved."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from io import BytesIO
from itertools import cycle, groupby

import numpy as np
import pandas as pd
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from boutline.analysis.evaluation.counts import HeldOut
from boutline.analysis.evaluation.examples import Moment
from boutline.core import spans
from boutline.core.tracks import display_name
from boutline.report.colors import COLORS, GRAY, INK, color_of

FORMATS = ("svg", "pdf")
# Names stay text that can be edited, and a $ in one is no formula.
STYLE = {
    "text.parse_math": False,
    "svg.fonttype": "none",
    "pdf.fonttype": 42,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}
# XML allows none of these, and matplotlib writes a name into an SVG as it is.
NOT_XML = re.compile(rb"[\x00-\x08\x0b\x0c\x0e-\x1f]|\xef\xbf[\xbe\xbf]")
MAX_PANELS = 6
MAX_VECTOR_POINTS = 2000
MIN_TRACE_S = 20.0
TRACE_BOUTS = 8
ACROSS = 3
TILE_INCHES = 2.0
BOX_COLOR = "#00e5ff"
MAX_NAME_LENGTH = 44


def file_names(*stems: str) -> list[str]:
    """Name the files of some figures."""
    return [f"{stem}.{suffix}" for stem in stems for suffix in FORMATS]


HELD_OUT_FIGURES = file_names("intervals", "trace")
LOSS_FILES = ("loss.csv", *file_names("loss"))


def shortened(name: str) -> str:
    """Keep the end of a long name, which tells it from its neighbors."""
    return name if len(name) <= MAX_NAME_LENGTH else f"…{name[1 - MAX_NAME_LENGTH :]}"


def as_files(
    stem: str, draw: Callable[[], Figure], formats: Sequence[str] = FORMATS
) -> Iterator[tuple[str, bytes]]:
    """Yield a figure's file name and content in each format."""
    with rc_context(STYLE):  # type: ignore[arg-type]
        figure = draw()
        for suffix in formats:
            dpi = 300 if suffix == "pdf" else 110
            figure.savefig(content := BytesIO(), format=suffix, bbox_inches="tight", dpi=dpi)
            image = content.getvalue()
            yield f"{stem}.{suffix}", NOT_XML.sub(b"?", image) if suffix == "svg" else image


def draw_held_out(
    held_out: Sequence[HeldOut], behaviors: Sequence[str], intervals: pd.DataFrame
) -> Iterator[tuple[str, bytes]]:
    """Yield each figure's file name and content, with panels for the commonest behaviors."""
    held_out = [pair for pair in held_out if not pair.still]
    counts = {name: sum(len(pair.truth.of(name)) for pair in held_out) for name in behaviors}
    shown = sorted(filter(counts.get, behaviors), key=lambda name: -counts[name])[:MAX_PANELS]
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
        rows = intervals[intervals["behavior"] == behaviors[column]]
        paired = rows.dropna()
        axes = figure.add_subplot(down, across, place)
        longest_s = 1.05 * paired[["scored_s", "predicted_s"]].to_numpy().max()
        axes.axline((0, 0), slope=1, color=GRAY, linewidth=0.8, linestyle="--")
        axes.plot(
            paired["scored_s"], paired["predicted_s"], "o", color=color_of(column),
            markersize=3.5, alpha=0.6, clip_on=False, rasterized=len(paired) > MAX_VECTOR_POINTS,
        )  # fmt: skip
        axes.set_title(f"{behaviors[column]}\n{len(paired):,} of {len(rows):,} paired", fontsize=9)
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
    lengths_s = np.concatenate([np.diff(pair.truth.of(name)).ravel() for pair in held_out])
    width_s = max(MIN_TRACE_S, TRACE_BOUTS * float(np.median(lengths_s)))
    windows = [(_worst_window(pair, name, width_s), pair) for pair in held_out]
    (*_, middle_s), pair = max(windows, key=lambda window: window[0])
    first_s, last_s = pair.scores.observed[0, 0], pair.scores.observed[-1, 1]
    start_s = max(min(middle_s - width_s / 2, last_s - width_s), first_s)
    window = spans.as_spans([start_s, min(start_s + width_s, last_s)])
    color = color_of(column)
    for stretch in spans.intersect(pair.scores.observed, window):
        rows = slice(*pair.scores.times_s.searchsorted(stretch))
        times_s, values = pair.scores.times_s[rows], pair.scores.values[rows, column]
        axes.plot(times_s, values, ".-", color=color, linewidth=1, markersize=2)
    for bouts, level, shade in ((pair.truth, 1.32, INK), (pair.predicted, 1.12, color)):
        shown = spans.restrict(bouts.of(name), window)
        axes.broken_barh([(a, b - a) for a, b in shown], (level, 0.12), color=shade, linewidth=0.6)
    axes.set_yticks([0, 0.5, 1, 1.18, 1.38], ["0", "score 0.5", "1", "predicted", "scored"])
    axes.set(xlim=window[0], ylim=(-0.04, 1.5))
    axes.set_title(f"{name}, in {display_name(pair.key)}", fontsize=9, loc="left")


def _worst_window(pair: HeldOut, name: str, width_s: float) -> tuple[int, int, float]:
    """Return the largest difference in counts, the scored bouts there, and the window's middle."""
    true_s, predicted_s = (bouts.of(name).mean(axis=1) for bouts in (pair.truth, pair.predicted))
    middles_s = np.r_[true_s, predicted_s, pair.scores.times_s[0]]
    edges_s = middles_s[:, None] + [-width_s / 2, width_s / 2]
    true = np.diff(true_s.searchsorted(edges_s)).ravel()
    errors = np.abs(true - np.diff(predicted_s.searchsorted(edges_s)).ravel())
    return max(zip(errors.tolist(), true.tolist(), middles_s.tolist(), strict=True))


def draw_losses(losses: pd.DataFrame) -> Figure:
    """Draw a line for each training."""
    figure = Figure(figsize=(5.5, 3))
    axes = figure.subplots()
    for (name, log), color in zip(losses.groupby("training", sort=False), cycle(COLORS)):
        axes.plot(log["epoch"], log["loss"], color=color, linewidth=1, label=name)
    axes.set(xlabel="Epoch", ylabel="Training loss", xlim=(0, None), ylim=(0, None))
    if losses["training"].nunique() <= len(COLORS):
        axes.legend()
    return figure


def draw_adaptation(log: pd.DataFrame) -> Figure:
    """Draw the loss, and under it how much the features differ between clips."""
    figure = Figure(figsize=(5.5, 4.2))
    panels = figure.subplots(2, sharex=True)
    labels = {"loss": "Loss", "spread": "Spread of the features"}
    for axes, (column, label) in zip(panels, labels.items(), strict=True):
        mean = log[column].rolling(max(len(log) // 25, 1), min_periods=1, center=True).mean()
        axes.plot(log["step"], log[column], color=COLORS[0], linewidth=0.6, alpha=0.35)
        axes.plot(log["step"], mean, color=COLORS[0], linewidth=1.4)
        axes.set_ylabel(label)
    panels[1].set(xlabel="Step", xlim=(0, None), ylim=(0, None))
    return figure


@dataclass(frozen=True)
class Tile:
    """A frame, the attention on a grid that covers it, and any close view's box as shares of it."""

    moment: Moment
    picture: NDArray[np.uint8]
    attention: NDArray[np.float32]
    box: Sequence[float] | None = None


def draw_sheet(tiles: Sequence[Tile]) -> Figure:
    """Draw a contact sheet of attention maps, with a new row for each behavior."""
    rows = []
    for _, group in groupby(tiles, lambda tile: tile.moment.behavior):
        alike = list(group)
        rows += [alike[first : first + ACROSS] for first in range(0, len(alike), ACROSS)]
    tall = TILE_INCHES * max(tile.picture.shape[0] / tile.picture.shape[1] for tile in tiles)
    width, height = ACROSS * (2 * TILE_INCHES + 0.15), len(rows) * (tall + 0.45)
    figure = Figure(figsize=(width, height))
    for down, row in enumerate(rows, 1):
        for across, tile in enumerate(row):
            place = across / ACROSS, 1 - down / len(rows), 2 * TILE_INCHES / width, tall / height
            axes, moment = figure.add_axes(place), tile.moment
            shape = tile.picture.shape[0] / tile.picture.shape[1]
            axes.imshow(tile.picture, extent=(0, 1, 0, shape))
            axes.imshow(tile.picture.mean(-1), cmap="gray", extent=(1.01, 2.01, 0, shape))
            axes.imshow(
                tile.attention, cmap="inferno", vmin=0, alpha=0.65, interpolation="bilinear",
                extent=(1.01, 2.01, 0, shape),
            )  # fmt: skip
            if tile.box:
                xs, ys = np.reshape(tile.box, (2, 2)).T
                corners = xs[[0, 1, 1, 0, 0]], shape * (1 - ys[[0, 0, 1, 1, 0]])
                axes.plot(*corners, color=BOX_COLOR, linewidth=1.2)
            name = shortened(display_name((moment.recording, moment.subject)))
            caption = f"{moment.behavior}, score {moment.score:.2f}"
            caption += f"\n{name} at {moment.time_s:.2f} s"
            axes.set_title(caption, fontsize=8, loc="left", pad=3)
            axes.set(xlim=(0, 2.01), ylim=(0, shape))
            axes.set_axis_off()
    return figure


def loss_files(losses: pd.DataFrame | None) -> dict[str, bytes | pd.DataFrame]:
    """Return a training's log and its plot, if it kept one."""
    if losses is None:
        return {}
    return {"loss.csv": losses, **dict(as_files("loss", lambda: draw_losses(losses)))}
