"""Which scores must be computed, given guesses at a few of them.

Every choice depends only on what is near, so it is the same wherever the footage is divided.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import logit

from boutline.analysis.curves import Grid
from boutline.core import spans
from boutline.core.ethogram import Ethogram
from boutline.core.rule import BoutRule
from boutline.core.scores import Values
from boutline.core.spans import Flags, Ints
from boutline.core.survey import Survey


@dataclass(frozen=True)
class Surveyor:
    """A survey, and the rule whose bouts it must not change."""

    survey: Survey
    ethogram: Ethogram
    rule: BoutRule
    stride_s: float

    @property
    def pad_s(self) -> float:
        """How far from an edge a score still bears on it.

        A rule that votes expects single frames to be wrong, so the next stop is not believed.
        """
        cuts = self.rule.cuts
        window_s = max(cut.smoothing_s + cut.vote_s for cut in cuts)
        return self.stride_s + max(window_s / 2, self.survey.every_s * any(c.vote_s for c in cuts))

    def stops(self, grid: Grid, phase_s: float = 0) -> Ints:
        """Number the rows to look at first: one in each period, and both ends of each stretch."""
        period = np.floor((grid.times_s + phase_s + spans.EPSILON_S) / self.survey.every_s)
        return np.flatnonzero(
            (np.diff(period, prepend=-np.inf) > 0) | grid.breaks[:-1] | grid.breaks[1:]
        )

    def close_up(self, grid: Grid, stops: Ints, guesses: Values) -> Flags:
        """Say which rows to compute: all from one stop to the next, unless both surely agree."""
        answers, sure = self._read(guesses)
        agree = sure[:-1] & sure[1:] & (answers[:-1] == answers[1:]).all(axis=1)
        times_s, joined = grid.times_s[stops], np.diff(grid.stretch[stops]) == 0
        between = np.column_stack([times_s[:-1], times_s[1:]])[joined & ~agree]
        unsettled = spans.union(between, np.column_stack([times_s, times_s])[~sure])
        # A quarter stride more keeps rounding from deciding about a row at the limit.
        return spans.contains(spans.widen(unsettled, self.pad_s + self.stride_s / 4), grid.times_s)

    def _read(self, guesses: Values) -> tuple[Flags, Flags]:
        """Return which behaviors are on at each stop, and whether all of that is beyond doubt."""
        cuts, rivals = self.rule.cuts, self.ethogram.contest
        leads = logit(guesses.astype(float).clip(1e-9, 1 - 1e-6))
        leads -= logit([cut.threshold for cut in cuts])
        if rivals:
            nobody = np.full(len(leads), -np.inf if self.rule.exhaustive else 0.0)
            table = np.sort(np.column_stack([leads[:, rivals], nobody]), axis=1)
            first, second, own = table[:, -1:], table[:, -2:-1], leads[:, rivals]
            leads[:, rivals] = own - np.where(own == first, second, first)
        on = leads > 0
        # A point event is placed by its peak, and a bout may stand or fall with its own.
        states = np.array([behavior.kind == "state" for behavior in self.ethogram.behaviors])
        steady = ~on | (states & (guesses >= [cut.peak for cut in cuts]))
        return on, np.asarray((steady & (np.abs(leads) > self.survey.doubt)).all(axis=1))


def estimates(grid: Grid, stops: Ints, guesses: Values) -> Values:
    """Return a value for every row, on straight lines between the stops."""
    lines = [np.interp(grid.times_s, grid.times_s[stops], own) for own in guesses.T]
    return np.column_stack(lines).astype(np.float32)
