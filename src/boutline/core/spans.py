"""Arithmetic on half-open intervals of time.

Spans are an (n, 2) array of start and end seconds. Except for `merge`, every function expects
them sorted and disjoint, which is what `merge` returns.
"""

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]
Spans = Floats

# Sums of frame lengths differ from timestamps by rounding. Spans this close are touching.
EPSILON_S = 1e-6


def as_spans(pairs: ArrayLike = ()) -> Spans:
    """Return start and end pairs as an array, in the order given."""
    return np.asarray(pairs, dtype=np.float64).reshape(-1, 2)


def merge(pairs: ArrayLike) -> Spans:
    """Sort intervals and join those that touch or overlap. A lone instant is kept."""
    spans = as_spans(pairs)
    if len(spans) < 2:
        return spans.copy()
    spans = spans[np.argsort(spans[:, 0], kind="stable")]
    reach = np.maximum.accumulate(spans[:, 1])
    breaks = np.concatenate([[True], spans[1:, 0] > reach[:-1] + EPSILON_S, [True]])
    return np.column_stack([spans[breaks[:-1], 0], reach[breaks[1:]]])


def union(*many: Spans) -> Spans:
    """Return the time that lies in any of the spans."""
    return merge(np.concatenate([as_spans(), *many]))


def total(spans: Spans) -> float:
    """Return the summed length."""
    return float((spans[:, 1] - spans[:, 0]).sum())


def pairs_between(first: Ints, last: Ints) -> tuple[Ints, Ints]:
    """Return every (i, j) with first[i] <= j < last[i], as two arrays."""
    counts = np.maximum(last - first, 0)
    rows = np.repeat(np.arange(len(first)), counts)
    return rows, np.arange(len(rows)) + np.repeat(first - (np.cumsum(counts) - counts), counts)


def intersect(a: Spans, b: Spans) -> Spans:
    """Return the time that lies in both. Instants have no length and are dropped."""
    i, j = pairs_between(
        np.searchsorted(b[:, 1], a[:, 0], "right"), np.searchsorted(b[:, 0], a[:, 1], "left")
    )
    both = np.column_stack([np.maximum(a[i, 0], b[j, 0]), np.minimum(a[i, 1], b[j, 1])])
    return as_spans(both[both[:, 1] - both[:, 0] > EPSILON_S])


def subtract(a: Spans, b: Spans) -> Spans:
    """Return the time in `a` that is not in `b`."""
    solid = b[b[:, 1] > b[:, 0]]
    return intersect(a, as_spans(np.r_[-np.inf, solid.ravel(), np.inf]))


def locate(spans: Spans, times_s: Floats, *, closed: bool = False) -> Ints:
    """Return the span that holds each time, or -1. With `closed`, a span holds its own end."""
    if not len(spans):
        return np.full(len(times_s), -1)
    span = np.searchsorted(spans[:, 0], times_s, "right") - 1
    ends = spans[span, 1] + (EPSILON_S if closed else 0)
    return np.where(times_s < ends, span, -1)


def contains(spans: Spans, times_s: Floats) -> Flags:
    """Say which times lie in a span."""
    return locate(spans, times_s) >= 0


def inside(bouts: Spans, spans: Spans) -> Flags:
    """Say which bouts lie wholly in one span."""
    first, last = (locate(spans, times_s + EPSILON_S / 2, closed=True) for times_s in bouts.T)
    return np.asarray((first >= 0) & (first == last))


def restrict(bouts: Spans, observed: Spans) -> Spans:
    """Cut bouts to the observed time, keeping the instants that fall in it."""
    if (
        len(observed) == 1
        and len(bouts)
        and observed[0, 0] <= bouts[0, 0] <= bouts[-1, 1] <= observed[0, 1]
    ):
        return bouts
    instants = bouts[bouts[:, 0] == bouts[:, 1]]
    kept = instants[locate(observed, instants[:, 0], closed=True) >= 0]
    return union(intersect(bouts, observed), kept)


def widen(spans: Spans, each_side_s: float) -> Spans:
    """Grow each span at both ends."""
    return merge(spans + np.array([-each_side_s, each_side_s]))


def runs(flags: Flags) -> Ints:
    """Return the first and one-past-last index of each run of true flags."""
    return np.flatnonzero(np.diff(np.r_[False, flags, False])).reshape(-1, 2)


def seconds_in(spans: Spans, edges_s: Floats) -> Floats:
    """Return the time that the spans take in each window, given as pairs or as a run of edges."""
    passed_s = np.repeat(np.r_[0, np.diff(spans).ravel().cumsum()], 2)[:-1]
    return np.asarray(np.diff(np.interp(edges_s, np.r_[-1, spans.ravel()], passed_s)).ravel())
