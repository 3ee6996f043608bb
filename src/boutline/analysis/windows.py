"""Observed time in windows, and how much of a behavior each holds."""

import numpy as np

from boutline.core import spans
from boutline.core.spans import Floats, Spans

WINDOW_S = 10.0


def tile(observed: Spans, length_s: float = WINDOW_S) -> Spans:
    """Cut each span into the fewest equal windows that are no longer than that."""
    counts = np.ceil(np.diff(observed).ravel() / length_s - 1e-3).clip(min=1).astype(np.int64)
    own, number = spans.pairs_between(np.zeros_like(counts), counts)
    shares = (number[:, None] + np.array([0, 1])) / counts[own, None]
    return spans.as_spans((observed[own, :1] + shares * np.diff(observed)[own]).round(3))


def starts_in(bouts: Spans, windows: Spans) -> Floats:
    """Count each bout in the window where it starts, so that windows add up to the whole."""
    return np.asarray(np.diff(bouts[:, 0].searchsorted(windows)).ravel(), dtype=float)


def seconds_in(bouts: Spans, windows: Spans) -> Floats:
    """Return the time that the bouts take in each window."""
    passed_s = np.repeat(np.r_[0, np.diff(bouts).ravel().cumsum()], 2)[:-1]
    return np.asarray(np.diff(np.interp(windows, np.r_[-1, bouts.ravel()], passed_s)).ravel())
