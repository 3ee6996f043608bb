"""Choosing the moments to look at, to see why a model is right or wrong."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from boutline.core import spans
from boutline.core.bouts import Bouts
from boutline.core.scores import Scores
from boutline.core.spans import Flags, Spans
from boutline.core.tracks import Key
from boutline.core.turns import in_turns

HITS, FALSE_ALARMS, MISSES, PREDICTED = KINDS = ("hits", "false alarms", "misses", "predicted")


@dataclass(frozen=True)
class Moment:
    """The one sample that stands for a bout."""

    kind: str
    behavior: str
    recording: str
    subject: str
    time_s: float
    score: float


def moments_in(
    key: Key, scores: Scores, predictions: Bouts, truth: Bouts | None, tolerance_s: float
) -> Iterator[Moment]:
    """Yield one for each bout: its highest score, or the middle of a bout that was missed.

    A false alarm or a miss is a bout that the other side comes nowhere near. A bout that was only
    split or cut short is a hit, since its frames do show the behavior.
    """
    if truth is not None:
        truth, predictions = truth.within(predictions.observed), predictions.within(truth.observed)
    for column, name in enumerate(predictions.by_behavior):
        kinds = {PREDICTED: predictions.of(name)}
        if truth is not None:
            true, predicted = truth.of(name), predictions.of(name)
            near = _near(predicted, true, tolerance_s)
            detected = _near(true, predicted, tolerance_s)
            kinds = {HITS: predicted[near], FALSE_ALARMS: predicted[~near], MISSES: true[~detected]}
        values = scores.values[:, column]
        for kind, bouts in kinds.items():
            for bout, (first, last) in zip(bouts, scores.times_s.searchsorted(bouts), strict=True):
                if kind == MISSES or first == last:
                    low = max(first - 1, 0)
                    row = low + np.abs(scores.times_s[low : last + 1] - bout.mean()).argmin()
                else:
                    row = first + values[first:last].argmax()
                yield Moment(kind, name, *key, float(scores.times_s[row]), float(values[row]))


def _near(bouts: Spans, others: Spans, tolerance_s: float) -> Flags:
    reach = spans.widen(others, tolerance_s)
    return reach[:, 0].searchsorted(bouts[:, 1], "right") > reach[:, 1].searchsorted(bouts[:, 0])


def sample_diverse(moments: Sequence[Moment], max_count: int) -> list[Moment]:
    """Draw some at random, from as many recordings as there are, and order them by score."""
    shuffled = (moments[index] for index in np.random.default_rng(0).permutation(len(moments)))
    chosen = in_turns(shuffled, lambda moment: moment.recording)[:max_count]
    return sorted(chosen, key=lambda moment: -moment.score)
