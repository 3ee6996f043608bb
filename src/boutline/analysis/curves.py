"""Operations on one behavior's scores over time. None of them reaches across a gap."""

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import convolve1d

from boutline.core import spans
from boutline.core.scores import Scores
from boutline.core.spans import Flags, Floats, Ints, Spans

# Two peaks are two events only if the score between them falls by this much.
PEAK_PROMINENCE = 0.2


class Grid:
    """The sample times of some scores, and the unbroken stretches in which they lie."""

    def __init__(self, scores: Scores) -> None:
        self.times_s, self.observed = scores.times_s, scores.observed
        self.rows: Ints = scores.times_s.searchsorted(scores.observed)
        self.counts: Ints = self.rows[:, 1] - self.rows[:, 0]
        self.stretch: Ints = np.repeat(np.arange(len(self.rows)), self.counts)
        self.steps_s: Floats = (self.observed[:, 1] - self.observed[:, 0]) / self.counts
        # Whether a stretch begins at each row, or ends before it.
        self.breaks: Flags = np.r_[True, np.diff(self.stretch) > 0, True]

    def smooth(self, values: NDArray[np.floating], window_s: float) -> Floats:
        """Return the running mean, weighted towards the middle of the window."""
        smoothed = values.astype(np.float64)
        sides = np.rint(window_s / 2 / self.steps_s).astype(int)
        for (first, last), side in zip(self.rows[sides > 0], sides[sides > 0], strict=True):
            weights = side + 1.0 - np.abs(np.arange(-side, side + 1))
            own = smoothed[first:last]
            smoothed[first:last] = convolve1d(own, weights / weights.sum(), mode="reflect")
        return smoothed

    def vote(self, on: Flags, window_s: float) -> Flags:
        """Say where most of a window is on. A window of six runs from three before to two after."""
        size = np.maximum(np.rint(window_s / self.steps_s).astype(int), 1)[self.stretch]
        first = np.arange(len(on)) - size // 2
        start, stop = np.clip([first, first + size], *self.rows[self.stretch].T)
        passed = np.r_[0, on.cumsum()]
        return np.asarray(2 * (passed[stop] - passed[start]) > stop - start)

    def runs(self, on: Flags) -> tuple[Ints, Ints]:
        """Return the first and one-past-last row of each run within a stretch."""
        before, after = np.r_[False, on], np.r_[on, False]
        cut = (before != after) | self.breaks
        return np.flatnonzero(cut & after), np.flatnonzero(cut & before)

    def bouts(self, first: Ints, last: Ints, shares: Floats) -> Spans:
        """Turn runs into times. `shares[i]` places an edge between rows i and i + 1."""
        between_s = self.times_s[:-1] + shares.clip(0.05, 0.95) * np.diff(self.times_s)
        edges_s = np.r_[0, between_s, 0]
        limits_s = self.observed[self.stretch[first]]
        rows = np.column_stack([first, last])
        return np.where(self.breaks[rows], limits_s, edges_s[rows])

    def peaks(self, values: Floats, threshold: float) -> Spans:
        """Return one instant for each distinct peak over the threshold."""
        from scipy.signal import find_peaks  # Half a second, which most studies need not wait.

        rows = np.flatnonzero(self.breaks)
        padded, times_s = np.insert(values, rows, 0), np.insert(self.times_s, rows, 0)
        prominence = min(PEAK_PROMINENCE, threshold)
        peaks, _ = find_peaks(padded, height=threshold, prominence=prominence)
        if not len(peaks):
            return spans.as_spans()
        # Equal peaks each count as prominent, however shallow the dip between them.
        dips = np.minimum.reduceat(padded, peaks)[:-1]
        lower = np.minimum(padded[peaks[:-1]], padded[peaks[1:]])
        around = peaks[np.r_[True, lower - dips >= prominence], None] + np.arange(-1, 2)
        instants_s = (padded[around] * times_s[around]).sum(axis=1) / padded[around].sum(axis=1)
        return np.column_stack([instants_s, instants_s])


def crossings(lead: Floats, lag: Floats) -> Floats:
    """Return how far a line that runs from `lead` to `-lag` has gone when it crosses zero."""
    shares = np.full(len(lead), 0.5)
    np.divide(lead, lead + lag, out=shares, where=lead + lag != 0)
    return shares
