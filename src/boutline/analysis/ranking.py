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
    counts = np.zeros((groups, 2, len(steps) + 1))
    np.add.at(counts, (group, 0, step), positive)
    np.add.at(counts, (group, 1, step), 1)
    return counts


def average_precision(counts: Floats) -> Floats:
    """Work out AP from `ranked_counts`, or from any sum of its groups."""
    hits, samples = counts[..., 0, :], counts[..., 1, :]
    precision = ratio(hits.cumsum(axis=-1), samples.cumsum(axis=-1))
    return ratio(np.nansum(hits * precision, axis=-1), hits.sum(axis=-1))
