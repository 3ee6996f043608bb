"""A total from a model's guess in every window, and a person's answer in a random few.

The estimate is the model's total plus the mean error of the sample, times all the windows. Its
interval is a Bayesian bootstrap of the errors with one more than was seen: a miss for the upper
end, and a false alarm for the lower. So it follows skewed errors. It also always leaves room for
large errors in as many windows as a sample of its size can miss altogether.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import gammaincinv

from boutline.core.spans import Floats, Ints

UPPER = 0.975
# Those large errors are of a busy window's whole count, or of this share of a window's time.
LARGE_SHARE = 0.5
LEAST_SKEW = 1e-3


@dataclass(frozen=True)
class Corrected:
    """A total and its 95% interval."""

    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Sampled:
    """`said` has a value for every window, and `true` for those numbered in `drawn`.

    If the values are seconds, `lengths_s` are the windows' own. Otherwise they are counts.
    """

    said: Floats
    drawn: Ints
    true: Floats
    lengths_s: Floats | None = None

    def corrected(self) -> Corrected:
        """Keep within what is certain: at least what was seen, and at most all other time too."""
        value = self.said.sum() + len(self.said) * (self.true - self.said[self.drawn]).mean()
        below, above = self._margins(len(self.drawn))
        least, most = self.true.sum(), math.inf
        if self.lengths_s is not None:
            most = least + self.lengths_s.sum() - self.lengths_s[self.drawn].sum()
        # An estimate that had to be moved takes its far end along.
        kept = float(np.clip(value, least, most))
        low, high = min(value, kept) - below, max(value, kept) + above
        return Corrected(kept, float(max(low, least)), float(min(high, most)))

    def windows_for(self, share: float) -> int:
        """Foretell how many windows in all bring the half-width within a share of the total."""
        wanted, low, high = 2 * share * self.corrected().value, len(self.drawn), len(self.said)
        while low < high:
            middle = (low + high) // 2
            low, high = (
                (low, middle) if sum(self._margins(middle)) <= wanted else (middle + 1, high)
            )
        return low

    def _margins(self, count: int) -> tuple[float, float]:
        """Return how far the interval reaches each way, if so many windows erred as these did."""
        errors, windows = self.true - self.said[self.drawn], len(self.said)
        scale = windows * math.sqrt(1 - count / windows)
        missable = 1 - (1 - UPPER) ** (1 / count)
        below, above = (
            scale * max(_reach(way * errors, added, count), missable * large)
            for way, (added, large) in zip((-1, 1), self._unseen(errors), strict=True)
        )
        return below, above

    def _unseen(self, errors: Floats) -> list[tuple[float, float]]:
        """For false alarms and then misses, size the error that is added, and a large one."""
        false, missed = (-errors).clip(min=0), errors.clip(min=0)
        if self.lengths_s is None:
            return [
                (max(false.max(), min(self.said.max(), 1)), _busy(self.said)),
                (max(missed.max(), 1), _busy(self.true)),
            ]
        length_s, right_s = self.lengths_s.max(), (self.true - missed).sum()
        sizes = []
        for wrong, whole_s in (false, _busy(self.said)), (missed, length_s):
            # A whole window, until the model is seen to get some time right.
            share = (wrong.sum() + length_s) / (wrong.sum() + length_s + right_s)
            sizes.append((max(wrong.max(), whole_s * share), whole_s * LARGE_SHARE))
        return sizes


def _busy(values: Floats) -> float:
    """Return the value of the window in which a typical bout or second lies."""
    return float(values @ values / values.sum()) if values.any() else 0.0


def _reach(errors: Floats, unseen: float, count: int) -> float:
    """Return how far above the errors' mean the bound is, from a gamma with the same moments."""
    values = np.append(errors, unseen)
    weights = np.append(np.full(len(errors), count / len(errors)), 1) / (count + 1)
    mean = weights @ values
    if (variance := weights @ (values - mean) ** 2) < 1e-18:
        return 0.0
    skew = 2 * (weights @ (values - mean) ** 3) / variance**1.5 * math.sqrt(count + 2) / (count + 3)
    shape = 4 / max(skew, LEAST_SKEW) ** 2
    deviations = (gammaincinv(shape, UPPER) - shape) / math.sqrt(shape)
    return float(max(mean - errors.mean() + deviations * math.sqrt(variance / (count + 2)), 0))
