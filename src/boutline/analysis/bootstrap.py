"""Intervals that resample whole groups, since frames of one recording are not independent."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit

from boutline.core.spans import Floats, Ints

RESAMPLES = 2000
Z_95 = 1.96

Sums = Mapping[str, Floats]
# A statistic, such as F1, as a function of sums.
Statistic = Callable[[Sums], Floats]


@dataclass(frozen=True)
class Estimate:
    """A figure, its 95% interval, its range over groups, and what the baseline scores."""

    value: float | None
    low: float | None = None
    high: float | None = None
    group_min: float | None = None
    group_median: float | None = None
    group_max: float | None = None
    baseline: float | None = None


def ratio(numerator: ArrayLike, denominator: ArrayLike) -> Floats:
    """Divide, with NaN wherever there is nothing to divide by."""
    divisor = np.asarray(denominator, dtype=np.float64)
    return np.asarray(np.asarray(numerator) / np.where(divisor > 0, divisor, np.nan))


def mean_of_known(values: Floats) -> Floats:
    """Average over the last axis, leaving out NaN."""
    return ratio(np.nansum(values, axis=-1), (~np.isnan(values)).sum(axis=-1))


def wilson(share: float, trials: float) -> tuple[float, float]:
    """Return the 95% score interval of a proportion."""
    spread = Z_95 * np.sqrt(max(share * (1 - share), 0) / trials + Z_95**2 / (4 * trials**2))
    middle, scale = share + Z_95**2 / (2 * trials), 1 + Z_95**2 / trials
    return max((middle - spread) / scale, 0.0), min((middle + spread) / scale, 1.0)


def sum_by_group(tallies: Sequence[Sums], group_of: Ints) -> dict[str, Floats]:
    """Add up the tallies of each group. `group_of` numbers each tally's group from 0."""
    groups = group_of.max() + 1
    sums = {name: np.zeros((groups, *array.shape)) for name, array in tallies[0].items()}
    for name, total in sums.items():
        np.add.at(total, group_of, np.stack([tally[name] for tally in tallies]))
    return sums


def reported(number: ArrayLike) -> float | None:
    """Round a figure as it is stored, with None for one that is not defined."""
    value = float(np.asarray(number))
    return None if np.isnan(value) else round(value, 4) + 0.0


class Resampler:
    """Holds sums for each group, and works out any figure that is a function of them."""

    def __init__(self, by_group: Sums, baseline: Sums) -> None:
        groups = len(next(iter(by_group.values())))
        draws = np.random.default_rng(0).multinomial(groups, [1 / groups] * groups, RESAMPLES)
        # Resampling a few groups understates their spread, as z does beside Student's t.
        degrees = max(groups - 1, 1)
        self.widening = float(stdtrit(degrees, 0.975) / Z_95 * np.sqrt(groups / degrees))
        self.by_group = by_group
        self.totals = {name: sums.sum(axis=0) for name, sums in by_group.items()}
        self.baseline = {name: sums.sum(axis=0) for name, sums in baseline.items()}
        self.resampled = {name: np.tensordot(draws, sums, 1) for name, sums in by_group.items()}

    def estimate(
        self, figure: Statistic, trials: float, *, unbounded: bool = False, minimum: float = 0
    ) -> Estimate:
        """`trials` is the number of bouts or clips behind the figure.

        Resampling gives no width when every group agrees, as after five perfect bouts. So the
        interval is never narrower than that of a proportion from so many independent trials.
        """
        value = float(figure(self.totals))
        if np.isnan(value):
            return Estimate(None)
        ends = np.nanquantile(figure(self.resampled), [0.025, 0.975])
        maximum = np.inf if unbounded else 1
        low, high = np.clip(value + self.widening * (ends - value), minimum, maximum)
        if trials and 0 <= value <= 1:
            wilson_low, wilson_high = wilson(value, trials)
            low, high = min(low, wilson_low), max(high, wilson_high)
        spread = np.nanquantile(figure(self.by_group), [0, 0.5, 1])
        return Estimate(*map(reported, (value, low, high, *spread, figure(self.baseline))))
