"""Predicted against scored counts, as points for the template to draw."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from boutline.analysis.tally import Compared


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
        points = Counter((len(each.truth.of(name)), len(each.found.of(name))) for each in held_out)
        sides = Counter[int]()
        for (true, found), recordings in points.items():
            sides[(found > true) - (found < true)] += recordings
        ticks = _ticks(max(max(point) for point in points))
        plots.append(CountPlot(name, ticks, dict(points), sides[0], sides[1], sides[-1]))
    return plots


def _ticks(largest: int) -> list[int]:
    power = 10 ** math.floor(math.log10(max(largest / 5, 1)))
    step = next(power * factor for factor in (1, 2, 5, 10) if 5 * power * factor >= largest)
    return list(range(0, max(largest, 1) + step, step))
