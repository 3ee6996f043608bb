"""Learning from labels how long states last, and which follows which."""

from collections.abc import Sequence

import numpy as np

from boutline.analysis.segmentation.segment import Grid
from boutline.core import spans
from boutline.core.spans import Floats, Spans

# A transition that was never scored is still possible: each counts as seen this often.
PRIOR_COUNT = 0.25


def transition_rates(grid: Grid, by_state: Sequence[Spans], *, exhaustive: bool) -> Floats:
    """Return a Markov chain's rates per second, between some states and "none of them".

    A bout that was cut off counts as ended, and as having followed each other state alike. So a
    state that was scored only in whole clips can still begin and end inside a long video.
    """
    count = len(by_state) + 1
    is_on = [spans.contains(spans.merge(bouts), grid.times_s) for bouts in by_state]
    states = np.select(is_on, list(range(count - 1)), count - 1)
    # Between exhaustive states, time without one is slack in the scoring.
    kept = (states < count - 1) | (not exhaustive)
    states, stretch = states[kept], grid.stretch[kept]
    cut_off = np.diff(stretch, prepend=-1) > 0
    begins = cut_off | (np.diff(states, prepend=-1) != 0)

    followed = np.full((count, count), PRIOR_COUNT)
    followed += np.bincount(states[cut_off], minlength=count) / (count - 1)
    seen = np.flatnonzero(begins & ~cut_off)
    np.add.at(followed, (states[seen - 1], states[seen]), 1)
    np.fill_diagonal(followed, 0)
    bouts = np.bincount(states[begins], minlength=count)
    seconds = np.bincount(states, grid.steps_s[stretch], count)
    # A state that was never scored gets one bout of the usual length.
    usual_s = seconds.sum() / bouts.sum() if len(states) else 1
    mean_s = np.where(bouts, seconds / bouts.clip(min=1), usual_s)
    return np.asarray(followed / followed.sum(axis=1, keepdims=True) / mean_s[:, None])
