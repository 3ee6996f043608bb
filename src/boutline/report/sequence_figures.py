"""The figures of what happened when: an ethogram raster, and a diagram of transitions."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.patches import FancyArrowPatch, Patch

from boutline.analysis.sequences import Sequences
from boutline.core.spans import Floats
from boutline.report.colors import INK, PALE
from boutline.report.figures import MAX_VECTOR_POINTS, shortened
from boutline.report.summary_figures import Drawing, Palette

STEMS = "raster", "transitions"
MAX_ROWS, POINT_LANES, MAX_ARROWS, BEND = 70, 3, 16, 0.18


def sequence_drawings(
    sequences: Sequences, transitions: pd.DataFrame, palette: Palette
) -> Iterator[Drawing]:
    """Yield those that there is something to draw for."""
    watched = sequences.stretches["record"].unique()
    rows = watched[np.unique(np.linspace(0, len(watched) - 1, MAX_ROWS).round().astype(int))]
    if palette.shown:
        caption = "The bouts of each recording. Observed time is shaded."
        caption += f" These are {len(rows)} of {len(watched):,}, evenly spread." * (
            len(rows) < len(watched)
        )
        yield "raster", caption, partial(_raster, sequences, rows.tolist(), palette)
    shown = transitions[
        transitions["from"].isin(palette.shown) & transitions["to"].isin(palette.shown)
    ]
    totals = shown.groupby(["from", "to"])["count"].sum()
    counts: dict[tuple[str, str], int] = dict(zip(totals.index, totals, strict=True))
    if arrows := sum(first != then for first, then in counts):
        caption = (
            "How often each behavior was the next to start. States and point events are counted "
            "apart."
        )
        caption += f" Only the {MAX_ARROWS} commonest transitions are drawn." * (
            arrows > MAX_ARROWS
        )
        yield "transitions", caption, partial(_transitions, counts, palette)


def _raster(sequences: Sequences, rows: list[int], palette: Palette) -> Figure:
    """States that exclude each other share a lane, and point events share a few above."""
    ethogram, exclusive = sequences.ethogram, sequences.ethogram.exclusive
    states = [name for name in ethogram.names_of("state") if name in palette.shown]
    points = [name for name in palette.shown if name not in states]
    above = min(len(points), POINT_LANES)
    lanes = above + (min(len(states), 1) if exclusive else len(states))
    figure = Figure(
        figsize=(
            6,
            0.5 + len(rows) * (0.09 + 0.035 * lanes) * (2 if len(rows) < MAX_ROWS / 3 else 1),
        )
    )
    axes, place = figure.subplots(), pd.Series(np.arange(len(rows)), rows)
    stretches, bouts = (
        table[table["record"].isin(rows)] for table in (sequences.stretches, sequences.bouts)
    )
    longest_s = stretches["known_to_s"].max() or 1
    unit, unit_s = (
        ("h", 3600) if longest_s > 18000 else ("min", 60) if longest_s > 300 else ("s", 1)
    )

    def bars(
        table: pd.DataFrame, end: str, lane: int, count: int, color: str, width: float
    ) -> None:
        x = table[["start_s", "start_s", end, end]].to_numpy() / unit_s
        y = (
            place[table["record"]].to_numpy()[:, None]
            + 0.8 * (lane + count * np.array([0, 1, 1, 0])) / lanes
            - 0.4
        )
        shapes = PolyCollection(list(np.stack([x, y], axis=-1)), color=color, linewidth=width)
        shapes.set_rasterized(len(bouts) > 5 * MAX_VECTOR_POINTS)
        axes.add_collection(shapes)

    bars(stretches, "known_to_s", 0, lanes, PALE, 0)
    # Longer bouts are drawn first, so that one which spans another does not hide it.
    longest = (bouts["end_s"] - bouts["start_s"]).groupby(bouts["behavior"]).max()
    for name in sorted(palette.shown, key=lambda name: -longest.get(ethogram.names.index(name), 0)):
        lane = (
            above + states.index(name) * (not exclusive)
            if name in states
            else points.index(name) % above
        )
        own = bouts[bouts["behavior"] == ethogram.names.index(name)]
        bars(own, "end_s", lane, 1, palette.color(name), 0.25 if name in states else 0.8)
    records = [sequences.records[row] for row in rows]
    alone = len({record.recording.name for record in records}) == len(records)
    axes.set_yticks(
        place, [shortened(r.recording.name if alone else r.name) for r in records], fontsize=7
    )
    axes.set(
        xlim=(0, 1.005 * longest_s / unit_s),
        ylim=(len(rows) - 0.4, -0.6),
        xlabel=f"Time in the recording ({unit})",
    )
    axes.spines["left"].set_visible(False)
    axes.tick_params(axis="y", length=0)
    keys = [Patch(color=palette.color(name)) for name in palette.shown]
    axes.legend(
        keys, list(map(palette.label, palette.shown)), loc="upper left", bbox_to_anchor=(1, 1)
    )
    return figure


def _transitions(counts: dict[tuple[str, str], int], palette: Palette) -> Figure:
    changes = sorted(
        (pair for pair in counts if pair[0] != pair[1]), key=lambda pair: -counts[pair]
    )[:MAX_ARROWS]
    joined = {name for pair in changes for name in pair}
    kinds = [
        [name for name in palette.ethogram.names_of(kind) if name in joined]
        for kind in ("state", "point")
    ]
    kinds = [names for names in kinds if names]
    side = min(2 + 0.4 * max(map(len, kinds)), 5)
    figure = Figure(figsize=(1.5 * side * len(kinds), side))
    for axes, names in zip(figure.subplots(1, len(kinds), squeeze=False)[0], kinds, strict=True):
        arrows = {pair: counts[pair] for pair in changes if pair[0] in names}
        _diagram(axes, {name: counts.get((name, name), 0) for name in names}, arrows, palette)
    return figure


def _diagram(
    axes: Axes, repeats: dict[str, int], arrows: dict[tuple[str, str], int], palette: Palette
) -> None:
    angles = np.pi - 2 * np.pi * np.arange(len(repeats)) / len(repeats)
    places = dict(zip(repeats, np.column_stack([np.cos(angles), np.sin(angles)]), strict=True))
    for name, (x, y) in places.items():
        axes.plot(x, y, "o", markersize=13, color=palette.color(name), clip_on=False, zorder=3)
        text = palette.label(name) + f"\n{repeats[name]:,} repeated" * bool(repeats[name])
        across = "left" if x > 0.2 else "right" if x < -0.2 else "center"
        up = "bottom" if y > 0.7 else "top" if y < -0.7 else "center"
        axes.annotate(text, (x, y), (11 * x, 11 * y), textcoords="offset points", ha=across, va=up)
    arcs = {(first, then): _arc(places[first], places[then]) for first, then in arrows}
    # Each number goes where its arrow is furthest from the other arrows and numbers.
    taken = np.array([*places.values()])
    for (first, then), count in arrows.items():
        start, end, width = places[first], places[then], 0.6 + 3.2 * count / max(arrows.values())
        arrow = FancyArrowPatch(
            start,
            end,
            connectionstyle=f"arc3,rad={BEND}",
            arrowstyle="-|>",
            color=palette.color(first),
            linewidth=width,
            mutation_scale=8 + 2 * width,
            shrinkA=9,
            shrinkB=10,
            joinstyle="miter",
        )
        axes.add_patch(arrow)
        arc = arcs[first, then]
        others = np.concatenate([taken, *(line for line in arcs.values() if line is not arc)])
        room = np.linalg.norm(arc[:, None] - others, axis=-1).min(axis=1)
        room = np.minimum(room, np.linalg.norm(arc[:, None] - taken, axis=-1).min(axis=1) / 2)
        x, y = arc[room.argmax()]
        taken = np.vstack([taken, [x, y]])
        box = {"facecolor": "white", "edgecolor": "none", "pad": 0.6}
        axes.text(x, y, f"{count:,}", fontsize=7, color=INK, ha="center", va="center", bbox=box)
    heights = np.sin(angles)
    axes.set(
        xlim=(-1.1, 1.1),
        ylim=(min(heights.min(), -0.25) - 0.1, max(heights.max(), 0.25) + 0.1),
        aspect=1,
    )
    axes.set_axis_off()


def _arc(start: Floats, end: Floats) -> Floats:
    """Return some points on an arrow, away from its two ends."""
    control = (start + end) / 2 + BEND * (end - start)[::-1] * [1, -1]
    along = np.linspace(0.15, 0.85, 25)[:, None]
    return np.asarray((1 - along) ** 2 * start + 2 * along * (1 - along) * control + along**2 * end)
