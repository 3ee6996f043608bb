"""Average precision: how well scores rank the moments of a behavior, whatever the threshold."""

import numpy as np

from boutline.analysis.uncertainty import ratio
from boutline.core.spans import Flags, Floats, Ints

MOST_STEPS = 200


def ranked_counts(values: Floats, positive: Flags, group: Ints, groups: int) -> Floats:
    """Count positives and all samples by group and falling score, as (groups, 2, steps).

    Precision matters only at the scores of positives, so those are the steps. Beyond
    `MOST_STEPS` of them, neighbors share a step, which moves the result by under 0.005.
    """
    steps = np.unique(values[positive])
    if len(steps) > MOST_STEPS:
        shares = np.arange(MOST_STEPS) / MOST_STEPS
        steps = np.unique(np.quantile(values[positive], shares, method="lower"))
    step = len(steps) - np.searchsorted(steps, values, "right")
    cell, cells = group * (len(steps) + 1) + step, groups * (len(steps) + 1)
    counts = [
        np.bincount(own, minlength=cells).reshape(groups, -1) for own in (cell[positive], cell)
    ]
    return np.stack(counts, axis=1, dtype=np.float64)


def average_precision(counts: Floats) -> Floats:
    """Work out AP from `ranked_counts`, or from any sum of its groups."""
    hits, samples = counts[..., 0, :], counts[..., 1, :]
    precision = ratio(hits.cumsum(axis=-1), samples.cumsum(axis=-1))
    return ratio(np.nansum(hits * precision, axis=-1), hits.sum(axis=-1))
