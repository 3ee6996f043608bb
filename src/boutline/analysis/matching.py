"""Pairing predicted events with scored ones, one to one."""

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import maximum_bipartite_matching

from boutline.core import spans
from boutline.core.spans import Spans

LEAST_OVERLAP = 0.5


def count_matches(
    truth: Spans, found: Spans, tolerance_s: float, *, onsets_only: bool = False
) -> int:
    """Return the most pairs that can be made with no bout used twice.

    Two bouts can pair when their onsets are within the tolerance, or when they share at least
    half of the time that either covers: nobody places the start of a long rest to half a second.
    """
    reach_s = tolerance_s + spans.EPSILON_S
    i, j = spans.pairs_between(
        np.searchsorted(found[:, 1], truth[:, 0] - reach_s, "left"),
        np.searchsorted(found[:, 0], truth[:, 1] + reach_s, "right"),
    )
    a, b = truth[i], found[j]
    can_pair = np.abs(a[:, 0] - b[:, 0]) <= reach_s
    if not onsets_only:
        shared_s = np.minimum(a[:, 1], b[:, 1]) - np.maximum(a[:, 0], b[:, 0])
        covered_s = np.maximum(a[:, 1], b[:, 1]) - np.minimum(a[:, 0], b[:, 0])
        can_pair |= shared_s >= LEAST_OVERLAP * covered_s
    i, j = i[can_pair], j[can_pair]
    if len(np.unique(i)) == len(np.unique(j)) == len(i):
        return len(i)
    graph = csr_array((np.ones(len(i)), (i, j)), shape=(len(truth), len(found)))
    return int((maximum_bipartite_matching(graph) >= 0).sum())
