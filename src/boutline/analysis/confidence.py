"""Confidence intervals of pooled figures and of their contrasts, from how whole groups differ.

Each figure is a ratio of sums. Its error is that of a jackknife over groups on the log scale, with
Student's t. `benchmarks/pooled_figures.py` tests how often the intervals hold.
"""

from dataclasses import dataclass, field
from math import nan

import numpy as np
from scipy.special import expit, gammaincinv, logit, stdtrit

from boutline.analysis.bootstrap import Z_95, ratio
from boutline.core.spans import Floats, Ints

UPPER = 0.975
# Groups differ with a long upper tail, which a sample mostly misses. So an interval's upper end,
# and both ends of a contrast, reach further: by these multiples of the relative error, up to a
# limit.
UPPER_SKEW, CONTRAST_SKEW, SKEW_UP_TO = 1.5, 0.5, 0.3
# Lengths of time are skewed within groups too, so their intervals are this much wider still.
SKEW_ALLOWANCE = 1.15


@dataclass(frozen=True)
class Pooled:
    """A figure and its 95% interval. A `low` without a `value` says "at least".

    The squares of the `groups`' `influences` add up to its relative variance. `least_error` is its
    standard error if all its bouts were independent, which groups that happen to agree cannot beat.
    """

    value: float = nan
    low: float = nan
    high: float = nan
    groups: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    influences: Floats = field(default_factory=lambda: np.zeros(0))
    least_error: float = 0.0


def student(degrees: float) -> float:
    """Return the multiple of a standard error that a 95% interval reaches."""
    return float(stdtrit(max(degrees, 1), UPPER))


def influences_on(top: Floats, bottom: Floats) -> Floats:
    """Return about how far the log of a ratio moves when each group is left out."""
    if not top.any() or not bottom.any():
        return np.zeros(len(top))
    above, below = top / top.sum(), bottom / bottom.sum()
    rest = (1 - (above + below) / 2).clip(min=1e-9)
    return np.asarray((above - below) / rest * np.sqrt(1 - 1 / len(top)))


def reach(influences: Floats, least_error: float = 0) -> Floats:
    """Return how far an interval reaches down and up, on the log scale.

    The upper end is that of a count with the same error, which stays sensible for very few bouts.
    """
    error = float(np.linalg.norm(influences))
    between = student(len(influences) - 1) * error * np.array([1, _allowance(UPPER_SKEW, error)])
    down, up = between.clip(min=max(Z_95 * least_error, 1e-6))
    count = (Z_95 / up) ** 2
    return np.array([-down, np.log(poisson(count)[1] / count)])


def _allowance(skew: float, error: float) -> float:
    return 1 + skew * min(error, SKEW_UP_TO)


def poisson(count: float) -> Floats:
    """Return the exact interval of a count's mean."""
    return np.array([gammaincinv(count, 1 - UPPER) if count else 0, gammaincinv(count + 1, UPPER)])


def pooled_rate(groups: Ints, top: Floats, bottom: Floats, count: float, each: float) -> Pooled:
    """`each` is what one of the `count` onsets adds to the rate."""
    value = top.sum() / bottom.sum()
    if len(groups) < 2:
        return Pooled(value)
    influences = influences_on(top, bottom)
    low, high = value * np.exp(reach(influences))
    floor = poisson(count) * (value / count if count else each)
    error = value / np.sqrt(count) if count else each
    return Pooled(value, min(low, floor[0]), max(high, floor[1]), groups, influences, error)


def pooled_share(groups: Ints, top: Floats, bottom: Floats, least: float) -> Pooled:
    """The interval is worked out on the log of the odds, whose error is at `least` so much."""
    value = min(top.sum() / bottom.sum(), 1)
    if len(groups) < 2:
        return Pooled(value)
    if not 0 < value < 1 - 1e-9:
        return Pooled(value, groups=groups, influences=np.zeros(len(groups)))
    influences = influences_on(top, (bottom - top).clip(min=0))
    down, up = reach(influences, least)
    # The long tail is that of the rarer of the two, doing it and not doing it.
    low, high = expit(logit(value) + np.array([down, up] if value < 0.5 else [-up, -down]))
    return Pooled(value, low, high, groups, influences * (1 - value), least * value * (1 - value))


def independent_error(lengths_s: Floats, ended: Floats) -> float:
    """Return the relative error of a mean length, if all the pieces seen were independent.

    `ended` is 1 for each whose end was seen.
    """
    if not ended.any() or not lengths_s.any():
        return 0.0
    return float(np.linalg.norm(lengths_s / lengths_s.sum() - ended / ended.sum()))


def pooled_mean(groups: Ints, top: Floats, bottom: Floats, least: float) -> Pooled:
    """The relative error is at `least` so much."""
    value = top.sum() / bottom.sum()
    if len(groups) < 2 or not value:
        return Pooled(value)
    influences = influences_on(top, bottom)
    low, high = value * np.exp(reach(SKEW_ALLOWANCE * influences, least))
    # With few ends to divide by, the true mean can be far longer.
    ends = max(least, 1e-6) ** -2
    high = max(high, value * max(ends, 1) / poisson(max(ends, 1))[0])
    return Pooled(value, low, high, groups, influences, value * least)


def unended_mean(seen_s: float, count: float) -> Pooled:
    """If none was seen to end, the mean is at least what was seen, and what a count of 0 allows."""
    return Pooled(low=float(ratio(seen_s, min(count, poisson(0)[1]))))


def contrast(value: Pooled, reference: Pooled) -> dict[str, float]:
    """Return the difference and the ratio. A group with both figures is compared with itself."""
    groups = np.union1d(value.groups, reference.groups)
    has = np.array([np.isin(groups, side.groups) for side in (value, reference)])
    relative = np.zeros(has.shape)
    relative[has] = np.r_[value.influences, reference.influences]
    values = np.array([value.value, reference.value])
    least = np.array([value.least_error, reference.least_error])
    paired, comparable = has.all(axis=0), has.any(axis=1).all()

    def half_width(influences: Floats, least_errors: Floats) -> float:
        squares = (influences[0] - influences[1]) ** 2
        kinds = [kind for kind in (paired, has[0] & ~paired, has[1] & ~paired) if kind.any()]
        # The degrees of freedom are Satterthwaite's.
        spread = sum(squares[kind].sum() ** 2 / max(kind.sum() - 1, 1) for kind in kinds)
        between = student(squares.sum() ** 2 / spread) * np.sqrt(squares.sum()) if spread else 0
        between *= _allowance(CONTRAST_SKEW, float(np.linalg.norm(relative[0] - relative[1])))
        return (
            float(max(between, Z_95 * np.linalg.norm(least_errors)) or nan) if comparable else nan
        )

    difference, width = values[0] - values[1], half_width(relative * values[:, None], least)
    row = {
        "difference": difference,
        "difference_low": difference - width,
        "difference_high": difference + width,
    }
    times = values[0] / values[1] if values[1] > 0 else nan
    width = half_width(relative, least / values) if (values > 0).all() else nan
    row |= {"ratio": times, "ratio_low": times / np.exp(width), "ratio_high": times * np.exp(width)}
    return row | {"paired_groups": int(paired.sum())}
