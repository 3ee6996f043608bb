"""Sums that say how far one recording's predictions, and a baseline's, agree with its labels.

The sums add over groups, which is what the bootstrap needs.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import maximum_bipartite_matching

from boutline.analysis.bootstrap import ratio
from boutline.core import spans
from boutline.core.bouts import Bouts
from boutline.core.ethogram import Behavior, Ethogram
from boutline.core.scores import Scores
from boutline.core.spans import Flags, Floats, Ints, Spans
from boutline.core.tracks import Key

# For measures over time, an instant stands for this long on each side.
POINT_REACH_S = 0.25
WHOLE_CLIP = 0.95
MIN_OVERLAP = 0.5
MAX_STEPS = 200


@dataclass(frozen=True)
class Compared:
    """Two sets of bouts over the same observed time: `truth` and `predicted`.

    A `still` frame tests no count.
    """

    recording: str
    group: str
    truth: Bouts
    predicted: Bouts
    subject: str = field(default="", kw_only=True)
    still: bool = field(default=False, kw_only=True)

    @property
    def key(self) -> Key:
        """Whose bouts these are."""
        return self.recording, self.subject


@dataclass(frozen=True)
class HeldOut(Compared):
    """One recording's labels and out-of-fold predictions, and those of the `baseline`."""

    baseline: Bouts
    scores: Scores


class Baseline:
    """What the training labels predict without any video.

    Spreads bouts evenly, at the rate and mean length that they had in training.

    If one state filled each training recording, as in class folders, the commonest fills them all.
    """

    def __init__(self, training: Sequence[Bouts], ethogram: Ethogram) -> None:
        observed_s = sum(spans.total(bouts.observed) for bouts in training)
        self.rate_and_length: dict[str, tuple[float, float]] = {}
        for name in ethogram.names:
            count = sum(len(bouts.of(name)) for bouts in training)
            seconds = sum(spans.total(bouts.of(name)) for bouts in training)
            self.rate_and_length[name] = count / observed_s, seconds / max(count, 1)
        filling = [_filling(bouts) for bouts in training if len(bouts.observed)]
        self._commonest = Counter(filling).most_common(1)[0][0] if all(filling) else None

    def predict(self, observed: spans.Spans) -> Bouts:
        """Return the baseline's bouts for some observed time."""
        if self._commonest:
            nothing = dict.fromkeys(self.rate_and_length, spans.as_spans())
            return Bouts(observed, nothing | {self._commonest: observed})
        passed_s = np.cumsum(np.r_[0, observed[:, 1] - observed[:, 0]])
        knots_s = np.repeat(passed_s, 2)[1:-1]
        by_behavior = {}
        for name, (rate, length_s) in self.rate_and_length.items():
            count = round(rate * passed_s[-1])
            shares = (np.arange(count) + 0.5) / max(count, 1)
            middles_s = np.interp(shares * passed_s[-1], knots_s, observed.ravel())
            bouts = spans.merge(middles_s[:, None] + [-length_s / 2, length_s / 2])
            by_behavior[name] = spans.restrict(bouts, observed)
        return Bouts(observed, by_behavior)


def _filling(bouts: Bouts) -> str | None:
    """Name the one behavior that fills the observed time, if there is one."""
    names = [name for name, times in bouts.by_behavior.items() if len(times)]
    whole = len(names) == 1 and spans.total(bouts.of(names[0])) > 0.99 * spans.total(bouts.observed)
    return names[0] if whole else None


def time_of(bouts: Bouts, behavior: Behavior, reach_s: float = POINT_REACH_S) -> Spans:
    """Return the time that a behavior takes up."""
    behavior_bouts = bouts.of(behavior.name)
    if behavior.kind == "state" or not len(behavior_bouts):
        return behavior_bouts
    return spans.intersect(spans.widen(behavior_bouts, reach_s), bouts.observed)


def count_matches(
    truth: Spans, predicted: Spans, tolerance_s: float, *, onsets_only: bool = False
) -> int:
    """Return the most pairs that can be made with no bout used twice.

    Two bouts can pair when their onsets are within the tolerance, or when they share at least
    half of the time that either covers: nobody places the start of a long rest to half a second.
    """
    if not len(truth) or not len(predicted):
        return 0
    reach_s = tolerance_s + spans.EPSILON_S
    i, j = spans.pairs_between(
        np.searchsorted(np.maximum.accumulate(predicted[:, 1]), truth[:, 0] - reach_s, "left"),
        np.searchsorted(predicted[:, 0], truth[:, 1] + reach_s, "right"),
    )
    a, b = truth[i], predicted[j]
    can_pair = np.abs(a[:, 0] - b[:, 0]) <= reach_s
    if not onsets_only:
        shared_s = np.minimum(a[:, 1], b[:, 1]) - np.maximum(a[:, 0], b[:, 0])
        covered_s = np.maximum(a[:, 1], b[:, 1]) - np.minimum(a[:, 0], b[:, 0])
        can_pair |= shared_s >= MIN_OVERLAP * covered_s
    i, j = i[can_pair], j[can_pair]
    if len(np.unique(i)) == len(np.unique(j)) == len(i):
        return len(i)
    graph = csr_array((np.ones(len(i)), (i, j)), shape=(len(truth), len(predicted)))
    return int((maximum_bipartite_matching(graph) >= 0).sum())


def tally_behaviors(
    truth: Bouts,
    other: Bouts,
    ethogram: Ethogram,
    tolerance_s: float,
    onsets_only: bool = False,
    point_reach_s: float = POINT_REACH_S,
) -> dict[str, Floats]:
    """Compare the `other` bouts, which count as predicted, with the truth, by behavior."""
    true_time = [time_of(truth, behavior, point_reach_s) for behavior in ethogram.behaviors]
    predicted_time = [time_of(other, behavior, point_reach_s) for behavior in ethogram.behaviors]
    pairs = [(truth.each(name), other.each(name)) for name in ethogram.names]
    counts = np.array([(len(a), len(b)) for a, b in pairs], dtype=float)
    matched = [count_matches(*pair, tolerance_s, onsets_only=onsets_only) for pair in pairs]
    return {
        "observed_s": np.array(spans.total(truth.observed)),
        "true_s": np.array([spans.total(time) for time in true_time]),
        "predicted_s": np.array([spans.total(time) for time in predicted_time]),
        "shared_s": np.array(list(map(_shared_s, true_time, predicted_time))),
        "true": counts[:, 0],
        "predicted": counts[:, 1],
        "miscounted": np.abs(counts[:, 0] - counts[:, 1]),
        "matched": np.array(matched, dtype=float),
    }


def confusion_labels(ethogram: Ethogram) -> list[int]:
    """The columns that the confusion matrix compares. A last row and column are for none."""
    return ethogram.exclusive_columns or list(range(len(ethogram.behaviors)))


def tally(truth: Bouts, other: Bouts, ethogram: Ethogram, tolerance_s: float) -> dict[str, Floats]:
    """Return the sums of `tally_behaviors`, and those of what is mistaken for what."""
    sums = tally_behaviors(truth, other, ethogram, tolerance_s)
    compared = [ethogram.behaviors[column] for column in confusion_labels(ethogram)]
    rows, columns = (
        _with_none([time_of(bouts, behavior) for behavior in compared], truth.observed)
        for bouts in (truth, other)
    )
    # A behavior that is rightly predicted during another is not a mistake for it.
    wrong = [
        spans.subtract(column, row) if len(column) else column
        for row, column in zip(rows, columns, strict=True)
    ]
    confusion_s = np.array([[_shared_s(row, column) for column in wrong] for row in rows])
    np.fill_diagonal(confusion_s, [_shared_s(*pair) for pair in zip(rows, columns, strict=True)])
    clips = np.zeros_like(confusion_s)
    scored_s = np.array([spans.total(row) for row in rows])
    if ethogram.competing_columns and scored_s[:-1].max() >= WHOLE_CLIP * sums["observed_s"]:
        clips[scored_s.argmax(), confusion_s.sum(axis=0).argmax()] = 1
    return sums | {"confusion_s": confusion_s, "scored_s": scored_s, "clips": clips}


def _shared_s(a: Spans, b: Spans) -> float:
    return spans.total(spans.intersect(a, b)) if len(a) and len(b) else 0.0


def _with_none(times: list[Spans], observed: Spans) -> list[Spans]:
    return [*times, spans.subtract(observed, spans.union(*times))]


def ranked_counts(values: Floats, positive: Flags, group: Ints, groups: int) -> Floats:
    """Count positives and all samples by group and falling score, as (groups, 2, steps).

    Precision matters only at the scores of positives, so those are the steps. Beyond
    `MAX_STEPS` of them, neighbors share a step, which moves the result by under 0.005.
    """
    steps = np.unique(values[positive])
    if len(steps) > MAX_STEPS:
        shares = np.arange(MAX_STEPS) / MAX_STEPS
        steps = np.unique(np.quantile(values[positive], shares, method="lower"))
    step = len(steps) - np.searchsorted(steps, values, "right")
    cell, cells = group * (len(steps) + 1) + step, groups * (len(steps) + 1)
    counts = [np.bincount(members, minlength=cells) for members in (cell[positive], cell)]
    return np.stack([count.reshape(groups, -1) for count in counts], axis=1, dtype=np.float64)


def average_precision(counts: Floats) -> Floats:
    """Work out AP from `ranked_counts`, or from any sum of its groups."""
    hits, samples = counts[..., 0, :], counts[..., 1, :]
    precision = ratio(hits.cumsum(axis=-1), samples.cumsum(axis=-1))
    return ratio(np.nansum(hits * precision, axis=-1), hits.sum(axis=-1))
