"""The data from which a page draws its timelines and its plots of counts."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from boutline.analysis.evaluation.counts import Compared
from boutline.core import spans
from boutline.core.bouts import Bouts
from boutline.core.scores import Scores
from boutline.core.tracks import Key, display_name

# Score traces are thinned so that the page holds about this many characters of them.
TRACE_BUDGET = 3_000_000
MAX_TRACE_POINTS = 4000
# One character for each point: "A" to "Z" is a score from 0 to 1, and a space is a gap.
LEVELS = 25


@dataclass(frozen=True)
class Timeline:
    """One recording's predicted bouts, beside its labels if it has any."""

    key: Key
    group: str
    duration_s: float
    scores: Scores | None
    predicted: Bouts
    truth: Bouts | None


def timeline_data(timelines: Sequence[Timeline], names: Sequence[str]) -> list[dict[str, object]]:
    """Return what the page's script reads. Every bout is kept; only traces are thinned."""
    samples = sum(len(timeline.scores.times_s) for timeline in timelines if timeline.scores)
    thinning = max(samples * len(names) / TRACE_BUDGET, 1)
    # A short track in a long recording has few samples, but a trace as long as any.
    max_points = min(max(TRACE_BUDGET // max(len(timelines) * len(names), 1), 50), MAX_TRACE_POINTS)
    return [
        {
            "name": display_name(timeline.key),
            "group": timeline.group,
            "length": round(timeline.duration_s, 3),
            "found": _bouts(timeline.predicted, names),
            "truth": _bouts(timeline.truth, names) if timeline.truth else None,
            "traces": _traces(timeline.scores, timeline.duration_s, thinning, max_points)
            if timeline.scores
            else [""] * len(names),
            "differ": _disagreement(timeline, names),
        }
        for timeline in timelines
    ]


def _bouts(bouts: Bouts, names: Sequence[str]) -> list[list[float]]:
    return [times.round(2).ravel().tolist() for times in (bouts.observed, *map(bouts.of, names))]


def _traces(scores: Scores, duration_s: float, thinning: float, max_points: int) -> list[str]:
    step_s = spans.total(scores.observed) / len(scores.times_s) * thinning
    points = min(math.ceil(duration_s / step_s - 0.01), max_points)
    middles_s = (np.arange(points) + 0.5) * duration_s / points
    between = np.column_stack([np.interp(middles_s, scores.times_s, v) for v in scores.values.T])
    peaks = np.where(spans.contains(scores.observed, middles_s)[:, None], between, -1)
    # The highest score in each point stands for it, so a brief event survives the thinning.
    point = np.minimum(scores.times_s / duration_s * points, points - 1).astype(int)
    np.maximum.at(peaks, point, scores.values)
    codes = np.where(peaks < 0, ord(" "), ord("A") + np.rint(peaks * LEVELS)).astype(np.uint8)
    return [column.tobytes().decode("ascii") for column in codes.T]


def _disagreement(timeline: Timeline, names: Sequence[str]) -> int:
    if timeline.truth is None:
        return -1
    truth = timeline.truth.within(timeline.predicted.observed)
    predicted = timeline.predicted.within(truth.observed)
    return sum(abs(len(truth.of(name)) - len(predicted.of(name))) for name in names)


@dataclass(frozen=True)
class CountPlot:
    """Recordings with the same two counts share a point, which keeps large studies light."""

    behavior: str
    ticks: list[int]
    points: dict[tuple[int, int], int]
    exact: int
    over: int
    under: int


def count_plots(held_out: Sequence[Compared], behaviors: Sequence[str]) -> list[CountPlot]:
    """Return one plot for each behavior."""
    plots = []
    for name in behaviors:
        points = Counter(
            (len(pair.truth.each(name)), len(pair.predicted.each(name))) for pair in held_out
        )
        sides = Counter[int]()
        for (true, predicted), recordings in points.items():
            sides[(predicted > true) - (predicted < true)] += recordings
        ticks = _ticks(max(max(point) for point in points))
        plots.append(CountPlot(name, ticks, dict(points), sides[0], sides[1], sides[-1]))
    return plots


def _ticks(largest: int) -> list[int]:
    power = 10 ** math.floor(math.log10(max(largest / 5, 1)))
    step = next(power * factor for factor in (1, 2, 5, 10) if 5 * power * factor >= largest)
    return list(range(0, max(largest, 1) + step, step))
