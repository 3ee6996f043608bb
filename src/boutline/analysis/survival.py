"""Kaplan-Meier curves, for lengths of time of which some were cut off."""

from math import nan

import numpy as np

from boutline.analysis.bootstrap import Z_95
from boutline.analysis.confidence import SKEW_ALLOWANCE, Pooled, reach, student
from boutline.core.spans import Flags, Floats, Ints

# A median that was never reached is said to be at least as long as this many were followed.
STILL_FOLLOWED = 5
ROUNDING = 1e-9


class Curve:
    """The share that lasts beyond each of the `times_s`, with a pointwise 95% interval.

    The interval is on the log-log scale, from the variance between groups with Student's t. It is
    never narrower than if all the lengths were independent.
    """

    def __init__(self, lengths_s: Floats, ended: Flags, groups: Ints, weights: Floats) -> None:
        order = np.argsort(lengths_s := lengths_s.round(6), kind="stable")
        self._lengths_s, self._ended, self._weights = lengths_s[order], ended[order], weights[order]
        self.groups, self._group = np.unique(groups[order], return_inverse=True)
        self.times_s, self._step = np.unique(self._lengths_s, return_inverse=True)
        leaving = np.bincount(self._step)
        self.at_risk, self.ends = _from_the_end(leaving), np.bincount(self._step, self._ended)
        at_risk = _from_the_end(np.bincount(self._step, self._weights))
        self._hazard = np.bincount(self._step, self._weights * self._ended) / at_risk
        self.survival = np.cumprod(1 - self._hazard).clip(min=0)
        left = at_risk * (1 - self._hazard)
        self._per_survivor = (left > ROUNDING) / left.clip(min=ROUNDING)
        self.low, self.high = self._band()

    @property
    def known_to_s(self) -> float:
        """How far the curve reaches. One that has come to zero stays there."""
        return float(self.times_s[-1]) if self.survival[-1] > ROUNDING else np.inf

    def _effective_groups(self) -> float:
        sizes = np.bincount(self._group, self._weights)
        return float(sizes.sum() ** 2 / (sizes @ sizes))

    def _band(self) -> tuple[Floats, Floats]:
        if len(self.groups) < 2:
            return (np.full(len(self.times_s), nan),) * 2
        effective = max(self._effective_groups(), 2)
        between = self._variance(self._group) * effective / (effective - 1)
        alone = self._variance(np.arange(len(self._group)))
        width = np.maximum(
            SKEW_ALLOWANCE * student(effective - 1) * np.sqrt(between), Z_95 * np.sqrt(alone)
        )
        alive = self.survival > ROUNDING
        log = -np.log(np.where(alive, self.survival, 1))
        power = np.exp((width / log.clip(min=ROUNDING)).clip(max=50))
        low, high = self.survival**power, self.survival ** (1 / power)
        high[~alive] = high[alive][-1] if alive.any() else 1
        return low, high

    def _variance(self, group: Ints) -> Floats:
        """Return that of the log of the curve: the sum of each group's squared influence.

        A length that has left has a fixed influence. One that is still at risk has its weight times
        Greenwood's sum. So three running sums over the groups give the variance at every time.
        """
        greenwood, weights = np.cumsum(self._hazard * self._per_survivor), self._weights
        own = weights * (self._ended * self._per_survivor[self._step] - greenwood[self._step])
        totals = np.bincount(group, weights)
        left, staying = _cumsum_by(own, group), totals[group] - _cumsum_by(weights, group)
        left_before, staying_before = left - own, staying + weights

        def running(change: Floats) -> Floats:
            return np.cumsum(np.bincount(self._step, change))

        squares = running(left**2 - left_before**2)
        products = running(left * staying - left_before * staying_before)
        waiting = totals @ totals + running(staying**2 - staying_before**2)
        return np.asarray(squares - 2 * greenwood * products + greenwood**2 * waiting).clip(min=0)

    def median(self) -> Pooled:
        """Where the curve is flat at one half, the median is the middle of that step, as in R."""
        reached, passed = (
            self._crossing(self.survival, half) for half in (0.5 + ROUNDING, 0.5 - ROUNDING)
        )
        value = (reached + np.nan_to_num(passed, nan=self.times_s[-1])) / 2
        low, high = (self._crossing(edge, 0.5) for edge in (self.low, self.high))
        if np.isnan(value):
            low = np.fmin(low, self._lengths_s[-STILL_FOLLOWED:][0])
        return Pooled(value, low, high)

    def _crossing(self, curve: Floats, level: float) -> float:
        return (
            float(self.times_s[below[0]]) if len(below := np.flatnonzero(curve <= level)) else nan
        )

    def restricted_mean(self, limit_s: float) -> Pooled:
        """Return the area under the curve up to a time: the mean, if none could last longer."""
        edges_s = np.minimum(np.r_[self.times_s, limit_s], limit_s)
        areas = _from_the_end(self.survival * np.diff(edges_s))
        value = edges_s[0] + areas[0]
        if len(self.groups) < 2 or not value:
            return Pooled(value)
        lost = areas * self._per_survivor
        own = self._weights * (
            np.cumsum(lost * self._hazard)[self._step] - self._ended * lost[self._step]
        )
        sizes = np.bincount(self._group, self._weights) / self._weights.sum()
        influences = (
            np.bincount(self._group, own) / value / (1 - sizes) * np.sqrt(1 - 1 / len(sizes))
        )
        least = float(np.linalg.norm(own))
        low, high = value * np.exp(reach(SKEW_ALLOWANCE * influences, least / value))
        # Of so many that all did alike, this share of others could still begin at once, or never.
        unseen = 1 - 0.05 ** (1 / len(own))
        low, high = min(low, value * (1 - unseen)), max(high, value + unseen * (limit_s - value))
        return Pooled(value, low, min(high, limit_s), self.groups, influences, least)


def _from_the_end(values: Floats | Ints) -> Floats:
    return np.cumsum(values[::-1], dtype=float)[::-1]


def _cumsum_by(values: Floats, group: Ints) -> Floats:
    order = np.argsort(group, kind="stable")
    before = np.r_[0, np.cumsum(np.bincount(group, values))][group[order]]
    sums = np.empty(len(values))
    sums[order] = np.cumsum(values[order]) - before
    return sums
