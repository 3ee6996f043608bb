"""A total from a model's guess in every window, and a person's answer in a random few.

The estimate is the model's total plus the mean error of the sample, times all the windows. Its
interval is a Bayesian bootstrap of the errors with one more than was seen: a miss for the upper
end, and a false alarm for the lower. So it follows skewed errors, and a sample without any still
leaves room for those that it happened not to meet.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import gammaincinv

from boutline.core.spans import Floats, Ints

UPPER = 0.975
# However well the model did in the sample, the unseen error is at least this share of a whole
# window's time, or of the count in a busy window.
LEAST_OF_TIME, LEAST_OF_COUNT = 0.55, 0.7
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
        false, missed = self._unseen(errors)
        return scale * _reach(-errors, false, count), scale * _reach(errors, missed, count)

    def _unseen(self, errors: Floats) -> tuple[float, float]:
        """Size the false alarm and the miss that are added."""
        false, missed = (-errors).clip(min=0), errors.clip(min=0)
        if self.lengths_s is None:
            return (
                max(false.max(), LEAST_OF_COUNT * _busy(self.said), min(self.said.max(), 1)),
                max(missed.max(), LEAST_OF_COUNT * _busy(self.true), 1),
            )
        length_s, right_s = self.lengths_s.max(), (self.true - missed).sum()

        def size(wrong: Floats, whole_s: float) -> float:
            share = (wrong.sum() + length_s) / (wrong.sum() + length_s + right_s)
            return float(max(wrong.max(), whole_s * max(share, LEAST_OF_TIME)))

        return size(false, _busy(self.said)), size(missed, length_s)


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
