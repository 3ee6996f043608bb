"""The figures of a summary. A color is a behavior. Treatments differ by place or by line."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from string import ascii_lowercase
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from boutline.analysis.confidence import Pooled
from boutline.analysis.pooling import LATENCY, LENGTHS, Stratum
from boutline.analysis.tally import BUDGET, DURATION, INTERVAL, RATE
from boutline.core.ethogram import Ethogram
from boutline.core.spans import Flags, Floats, Ints
from boutline.report.colors import COLORS, GRAY, INK, color_of

MAX_VALUES, MAX_ANIMALS, MAX_TICKS, ACROSS = 12, 200, 100, 3
# Each value of a column has its own dashes and marker.
LINES: tuple[dict[str, Any], ...] = tuple(
    {"linestyle": dashes, "marker": marker, "linewidth": 1.1, "markersize": 3.8, "mfc": "white"}
    for dashes, marker in zip(
        ("-", (0, (5, 2)), (0, (1, 1.4)), (0, (5, 1.5, 1, 1.5)), (0, (2.5, 2.5)), (0, (9, 2))),
        "os^DvP",
        strict=True,
    )
)
# Each figure's file, axis and scale.
POINTS = {
    RATE: ("rates", "Bouts per hour", 1),
    BUDGET: ("time_budget", "Share of observed time (%)", 100),
    DURATION: ("durations", "Mean duration (s)", 1),
    INTERVAL: ("intervals", "Mean time between bouts (s)", 1),
    LATENCY: ("latencies", "", 1),
}
CURVES = {
    "duration": ("Duration (s)", "Share that lasts longer"),
    "interval": ("Time between bouts (s)", "Share that lasts longer"),
    "latency": ("", "Share that has begun"),
}
STEMS = (
    *(stem for stem, _, _ in POINTS.values()),
    *(f"{kind}_curves" for kind in CURVES),
    "by_hour",
)
# A figure's file without its ending, its caption, and how to draw it.
Drawing = tuple[str, str, Callable[[], Figure]]
ByBehavior = Mapping[str, Sequence[Stratum]]


@dataclass(frozen=True)
class Palette:
    """The behaviors that are drawn, and their grades if a model found them."""

    ethogram: Ethogram
    shown: Sequence[str]
    grades: Mapping[str, str]

    @classmethod
    def of(cls, ethogram: Ethogram, counts: Floats, grades: Mapping[str, str]) -> "Palette":
        """Take the commonest of those that occur."""
        commonest = sorted(np.argsort(-counts, kind="stable")[: len(COLORS)])
        return cls(
            ethogram, [ethogram.names[column] for column in commonest if counts[column]], grades
        )

    def color(self, name: str) -> str:
        """A behavior that the model finds poorly is gray."""
        return (
            GRAY if self.grades.get(name) == "poor" else color_of(self.ethogram.names.index(name))
        )

    def label(self, name: str) -> str:
        """Any grade short of good is said."""
        return (
            name
            if self.grades.get(name, "good") == "good"
            else f"{name} (graded {self.grades[name]})"
        )


def pooled_drawings(
    pooled: Sequence[Stratum], palette: Palette, latency_from: str | None
) -> Iterator[Drawing]:
    """Yield those that there is something to draw for, by as many columns as can be told apart."""
    whole = [s for s in pooled if not s.hourly and s.behavior != latency_from]
    latency = latency_from or any(stratum.columns for stratum in whole)
    latency_axis = f"Latency from {latency_from} (s)" if latency_from else "Latency (s)"
    for name, (stem, label, scale) in POINTS.items():
        label = label or latency_axis
        known = [s for s in whole if np.isfinite(s.estimates.get(name, Pooled()).value)]
        if (panels := _by_behavior(known, palette, MAX_VALUES)) and (latency or name != LATENCY):
            caption = (
                f"{label}. Each dot is an animal, and lines join those of one animal. The diamond "
                "is the estimate, with its 95% confidence interval."
            )
            if name == LATENCY:
                caption += (
                    " An open triangle is an animal that had not begun when watching ended. The "
                    "estimate is the mean, restricted to the dotted line."
                )
            yield stem, caption, partial(_points, panels, palette, name, label, scale)
    for kind, (label, share) in CURVES.items():
        label = label or latency_axis
        known = [s for s in whole if kind in s.curves]
        if (panels := _by_behavior(known, palette, len(LINES))) and (
            latency or LENGTHS[kind] != LATENCY
        ):
            caption = (
                f"{label}, as Kaplan-Meier curves. A tick is one that was cut off. A single curve "
                "or pair of curves has 95% confidence bands."
            )
            yield f"{kind}_curves", caption, partial(_curves, panels, palette, kind, label, share)
    hourly = [stratum for stratum in pooled if stratum.hourly]
    if panels := _by_behavior(hourly, palette, 24 * len(LINES)):
        caption = (
            "The day by hour: the time budget of states, and the rate of point events, with 95% "
            "confidence intervals."
        )
        yield "by_hour", caption, partial(_hours, panels, palette)


def _by_behavior(strata: Sequence[Stratum], palette: Palette, most: int) -> ByBehavior:
    values = defaultdict(set)
    for stratum in strata:
        values[stratum.columns].add(stratum.values)
    columns = max((c for c in values if len(values[c]) <= most), key=len, default=None)
    panels = {
        name: [s for s in strata if s.behavior == name and s.columns == columns]
        for name in palette.shown
    }
    return {name: alike for name, alike in panels.items() if alike}


def _panels(
    titles: Sequence[str], height: float, x: str, y: str = "", *, sharey: bool = True
) -> tuple[Figure, list[Axes]]:
    across = 2 if len(titles) == 4 else min(len(titles), ACROSS)
    down = -(-len(titles) // across)
    figure = Figure(figsize=(2.3 * across if across > 1 else 3.2, down * (height + 0.65) - 0.65))
    spacing = {"hspace": 0.65 / height, "wspace": 0.14 if sharey else 0.34}
    spacing |= {"left": 0, "right": 1, "bottom": 0, "top": 1}
    grid = figure.subplots(down, across, sharey=sharey, squeeze=False, gridspec_kw=spacing).ravel()
    for number, axes in enumerate(grid):
        if number >= len(titles):
            axes.remove()
            continue
        letter = f"({ascii_lowercase[number]}) " * (len(titles) > 1)
        axes.set_title(letter + titles[number], loc="left", fontsize="medium", y=1)
        axes.set(xlabel=x * (number + across >= len(titles)), ylabel=y * (number % across == 0))
        axes.locator_params(nbins=4)
    return figure, list(grid[: len(titles)])


def _points(panels: ByBehavior, palette: Palette, name: str, label: str, scale: float) -> Figure:
    """Without a column to compare, the behaviors share one panel."""
    strata = [stratum for alike in panels.values() for stratum in alike]
    if columns := strata[0].columns:
        longest = max(panels.values(), key=len)
        lanes = list(dict.fromkeys(stratum.names["value"] for stratum in (*longest, *strata)))
        titles, groups = list(map(palette.label, panels)), list(panels.values())
    else:
        lanes, titles, groups = list(map(palette.label, panels)), [""], [strata]
    figure, grid = _panels(titles, 0.2 + 0.3 * len(lanes), label, ", ".join(columns))
    for axes, alike in zip(grid, groups, strict=True):
        places = [
            lanes.index(s.names["value"] if columns else palette.label(s.behavior)) for s in alike
        ]
        dots = [
            _dots(stratum, name, scale, lane) for stratum, lane in zip(alike, places, strict=True)
        ]
        ends = scale * np.array(
            [(e.value, e.low, e.high) for e in (s.estimates[name] for s in alike)]
        )
        furthest = (
            max(ends[:, 0].max(), *(np.nanmax(xy[:, 0], initial=0) for _, xy, _ in dots)) or 1
        )
        # A few groups can give an end so far out that the dots would all lie on the axis.
        limit = min(max(np.nanmax(ends), furthest), 2 * furthest)
        for stratum, (_, xy, seen) in zip(alike, dots, strict=True):
            style = {"color": palette.color(stratum.behavior), "linestyle": "", "clip_on": False}
            axes.plot(*xy[seen].T, marker="o", markersize=3.6, alpha=0.65, mew=0, **style)  # type: ignore[arg-type]
            axes.plot(*xy[~seen].T, marker=">", markersize=4, mfc="none", mew=0.7, **style)  # type: ignore[arg-type]
        for (first, xy, _), (second, other, _) in pairwise(dots if columns else ()):
            _, here, there = np.intersect1d(first, second, return_indices=True)
            joins = np.stack([xy[here], other[there]], axis=1)
            axes.add_collection(
                LineCollection(list(joins), colors=GRAY, linewidths=0.4, alpha=0.6, zorder=0)
            )
        axes.hlines(places, ends[:, 1], ends[:, 2].clip(max=limit), INK, linewidth=1.1, zorder=3)
        beyond = np.array(places)[ends[:, 2] > limit]
        axes.plot([limit] * len(beyond), beyond, "4", color=INK, markersize=7, zorder=3)
        axes.plot(ends[:, 0], places, "D", color=INK, markersize=4, zorder=4, clip_on=False)
        axes.set(xlim=(-0.03 * limit, 1.03 * limit), ylim=(len(lanes) - 0.5, -0.5))
        axes.set_yticks(range(len(lanes)), lanes)
        if name == LATENCY:
            limits_s = np.array([stratum.totals["latency_limit_s"] for stratum in alike], float)
            axes.vlines(
                limits_s, np.add(places, -0.5), np.add(places, 0.5), GRAY, ":", linewidth=0.7
            )
    return figure


def _dots(stratum: Stratum, name: str, scale: float, lane: int) -> tuple[Ints, Floats, Flags]:
    """Return each dot's animal, its place, and whether its value is known or only a least one."""
    animals, values, seen = stratum.latencies
    if name != LATENCY:
        animals, values, seen = (
            stratum.animals,
            stratum.by_animal[name],
            np.ones(len(stratum.animals), bool),
        )
    kept = slice(None, None, len(animals) // MAX_ANIMALS + 1)
    jitter = 0.56 * ((animals * 0.618 + 0.25) % 1 - 0.5)
    return animals[kept], np.column_stack([scale * values, lane + jitter])[kept], seen[kept]


def _lines(panels: ByBehavior, figure: Figure, depth: int) -> dict[tuple[str, ...], dict[str, Any]]:
    """Give each value of the first few columns a kind of line, and draw their key."""
    strata = [*max(panels.values(), key=len), *(s for alike in panels.values() for s in alike)]
    lines = dict(zip(dict.fromkeys(s.values[:depth] for s in strata), LINES, strict=False))
    if depth:
        keys = [Line2D([], [], color=INK, **line) for line in lines.values()]
        title, names = ", ".join(strata[0].columns[:depth]), list(map(", ".join, lines))
        figure.legend(
            keys,
            names,
            title=title,
            loc="upper left",
            bbox_to_anchor=(1.01, 1),
            handlelength=3.2,
            alignment="left",
        )
    return lines


def _curves(panels: ByBehavior, palette: Palette, kind: str, *labels: str) -> Figure:
    figure, grid = _panels(list(map(palette.label, panels)), 1.5, *labels)
    lines = _lines(panels, figure, len(next(iter(panels.values()))[0].columns))
    for axes, (name, alike) in zip(grid, panels.items(), strict=True):
        color = palette.color(name)
        for stratum in alike:
            curve = stratum.curves[kind]
            # More steps than these cannot be seen.
            steps = np.unique(np.linspace(0, len(curve.times_s) - 1, 300).round().astype(int))
            times_s = np.r_[0, curve.times_s[steps]]
            shares = np.column_stack(
                [np.ones(3), np.stack([curve.survival, curve.low, curve.high])[:, steps]]
            )
            share, low, high = 1 - shares if kind == "latency" else shares
            line: dict[str, Any] = lines[stratum.values] | {"markevery": [-1] * (len(lines) > 1)}
            axes.step(times_s, share, where="post", color=color, **line)
            cut_off = np.r_[False, (-np.diff(curve.at_risk, append=0) > curve.ends)[steps]]
            if cut_off.sum() <= MAX_TICKS:
                axes.plot(times_s[cut_off], share[cut_off], "|", color=color, markersize=4, mew=0.7)
            if len(lines) <= 2:
                axes.fill_between(
                    times_s, low, high, step="post", color=color, alpha=0.14, linewidth=0
                )
        axes.set(xlim=(0, None), ylim=(-0.03, 1.03), yticks=[0, 0.5, 1])
    return figure


def _hours(panels: ByBehavior, palette: Palette) -> Figure:
    figure, grid = _panels(list(map(palette.label, panels)), 1.5, "Hour of day", sharey=False)
    lines = _lines(panels, figure, len(next(iter(panels.values()))[0].columns) - 1)
    hours = [int(stratum.values[-1]) for alike in panels.values() for stratum in alike]
    first, stop = (min(hours), max(hours) + 1) if max(hours) - min(hours) < 16 else (0, 24)
    for axes, (behavior, alike) in zip(grid, panels.items(), strict=True):
        name = BUDGET if behavior in palette.ethogram.names_of("state") else RATE
        (_, label, scale), color = POINTS[name], palette.color(behavior)
        ends = np.full((len(lines), 24, 3), np.nan)
        for stratum in (stratum for stratum in alike if stratum.values[:-1] in lines):
            estimate, line_number = stratum.estimates[name], [*lines].index(stratum.values[:-1])
            ends[line_number, int(stratum.values[-1])] = estimate.value, estimate.low, estimate.high
        limit = scale * min(np.nanmax(ends), 2 * np.nanmax(ends[..., 0])) or 1
        for number, line in enumerate(lines.values()):
            middles = np.arange(24) + 0.5 + 0.6 * ((number + 0.5) / len(lines) - 0.5)
            value, low, high = scale * ends[number].T
            axes.vlines(middles, low, high.clip(max=limit), color, line["linestyle"], linewidth=0.6)
            beyond = middles[high > limit]
            axes.plot(beyond, [limit] * len(beyond), "2", color=color, markersize=5, mew=0.6)
            axes.plot(middles, value, color=color, clip_on=False, **line)
        ticks = range(first, stop + 1, -(-(stop - first) // 4))
        axes.set(xlim=(first, stop), xticks=ticks, ylim=(0, 1.05 * limit))
        axes.set_ylabel(label.replace(" observed", ""))
    return figure
