"""Sums that say how far one recording's predictions agree with its labels. They add over groups."""

from dataclasses import dataclass, field

import numpy as np

from boutline.analysis.matching import count_matches
from boutline.core import spans
from boutline.core.bouts import Bouts
from boutline.core.ethogram import Behavior, Ethogram
from boutline.core.scores import Scores
from boutline.core.spans import Floats, Spans
from boutline.core.tracks import Key

# For measures over time, an instant stands for this long on each side.
POINT_REACH_S = 0.25
WHOLE_CLIP = 0.95


@dataclass(frozen=True)
class Compared:
    """Two accounts of the same observed time. A `still` frame tests no count."""

    recording: str
    group: str
    truth: Bouts
    found: Bouts
    subject: str = field(default="", kw_only=True)
    still: bool = field(default=False, kw_only=True)

    @property
    def key(self) -> Key:
        """Whose bouts these are."""
        return self.recording, self.subject


@dataclass(frozen=True)
class HeldOut(Compared):
    """One recording as scored by people, by a model that never saw its group, and by guessing."""

    guess: Bouts
    scores: Scores


def time_of(bouts: Bouts, behavior: Behavior) -> Spans:
    """Return the time that a behavior takes up."""
    own = bouts.of(behavior.name)
    if behavior.kind == "state" or not len(own):
        return own
    return spans.intersect(spans.widen(own, POINT_REACH_S), bouts.observed)


def confusion_labels(ethogram: Ethogram) -> list[int]:
    """The columns that the confusion matrix compares. A last row and column are for none."""
    return ethogram.rivals or list(range(len(ethogram.behaviors)))


def tally_behaviors(
    truth: Bouts, found: Bouts, ethogram: Ethogram, tolerance_s: float, onsets_only: bool = False
) -> dict[str, Floats]:
    """Compare two sets of bouts over the same observed time, one behavior at a time."""
    true_time = [time_of(truth, behavior) for behavior in ethogram.behaviors]
    found_time = [time_of(found, behavior) for behavior in ethogram.behaviors]
    pairs = [(truth.of(name), found.of(name)) for name in ethogram.names]
    counts = np.array([(len(a), len(b)) for a, b in pairs], dtype=float)
    return {
        "observed_s": np.array(spans.total(truth.observed)),
        "true_s": np.array([spans.total(time) for time in true_time]),
        "found_s": np.array([spans.total(time) for time in found_time]),
        "shared_s": np.array([_shared_s(a, b) for a, b in zip(true_time, found_time, strict=True)]),
        "true": counts[:, 0],
        "found": counts[:, 1],
        "miscounted": np.abs(counts[:, 0] - counts[:, 1]),
        "matched": np.array(
            [
                count_matches(a, b, tolerance_s, onsets_only=onsets_only)
                if len(a) and len(b)
                else 0.0
                for a, b in pairs
            ]
        ),
    }


def tally(truth: Bouts, found: Bouts, ethogram: Ethogram, tolerance_s: float) -> dict[str, Floats]:
    """The same, with what is mistaken for what."""
    sums = tally_behaviors(truth, found, ethogram, tolerance_s)
    compared = [ethogram.behaviors[column] for column in confusion_labels(ethogram)]
    rows, columns = (
        _with_none([time_of(bouts, behavior) for behavior in compared], truth.observed)
        for bouts in (truth, found)
    )
    # A behavior that is rightly found during another is not a mistake for it.
    wrong = [
        spans.subtract(column, row) if len(column) else column
        for row, column in zip(rows, columns, strict=True)
    ]
    confusion_s = np.array([[_shared_s(row, column) for column in wrong] for row in rows])
    np.fill_diagonal(confusion_s, [_shared_s(*pair) for pair in zip(rows, columns, strict=True)])
    clips = np.zeros_like(confusion_s)
    scored_s = np.array([spans.total(row) for row in rows])
    if ethogram.contest and scored_s[:-1].max() >= WHOLE_CLIP * sums["observed_s"]:
        clips[scored_s.argmax(), confusion_s.sum(axis=0).argmax()] = 1
    return sums | {"confusion_s": confusion_s, "scored_s": scored_s, "clips": clips}


def _shared_s(a: Spans, b: Spans) -> float:
    return spans.total(spans.intersect(a, b)) if len(a) and len(b) else 0.0


def _with_none(times: list[Spans], observed: Spans) -> list[Spans]:
    return [*times, spans.subtract(observed, spans.union(*times))]
