"""Choosing each behavior's threshold and smoothing from scores that a head did not train on."""

from collections.abc import Sequence

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.special import expit

from boutline.analysis.cutting import points_above, smooth, states_above, stretches
from boutline.analysis.matching import count_matches
from boutline.core import spans
from boutline.core.bouts import Bouts
from boutline.core.ethogram import Behavior, Ethogram
from boutline.core.rule import BoutRule, Cut
from boutline.core.scores import Scores

LOG_ODDS = np.arange(-3, 4.1, 0.5)
WINDOWS_S = (0.0, 0.5, 1.0, 2.0, 4.0)
# A step away from the plain rule must pay for itself, and must pay more when bouts are few.
CAUTION = 0.03
# Scores are laid end to end with this much room between recordings, so no bouts pair across.
APART_S = 1000.0


def fit_rule(
    pairs: Sequence[tuple[Scores, Bouts]],
    ethogram: Ethogram,
    tolerance_s: float,
    *,
    exhaustive: bool,
) -> BoutRule:
    """Fit a rule to pairs of scores and labels that cover the same time."""
    cuts = []
    for column, behavior in enumerate(ethogram.behaviors):
        merit = _merits(pairs, behavior, column, tolerance_s)
        if exhaustive and column in ethogram.rivals:
            # Rivals that share out all the time compete on their scores, not on thresholds.
            merit[:, LOG_ODDS != 0] = -np.inf
        window, odds = np.unravel_index(merit.argmax(), merit.shape)
        cuts.append(Cut(round(float(expit(LOG_ODDS[odds])), 4), WINDOWS_S[window]))
    return BoutRule(tuple(cuts), exhaustive)


def _merits(
    pairs: Sequence[tuple[Scores, Bouts]], behavior: Behavior, column: int, tolerance_s: float
) -> spans.Floats:
    """Rate each window and threshold by event F1, F1 over time and the total count."""
    lengths_s = [scores.observed.max(initial=0) + APART_S + tolerance_s for scores, _ in pairs]
    offsets_s = np.cumsum([0, *lengths_s])[:-1]
    truth = spans.union(
        *(bouts.of(behavior.name) + at for (_, bouts), at in zip(pairs, offsets_s, strict=True))
    )
    parts = [
        (stretch, at)
        for (scores, _), at in zip(pairs, offsets_s, strict=True)
        for stretch in stretches(scores)
    ]
    merit = np.zeros((len(WINDOWS_S), len(LOG_ODDS)))
    # Clips labelled whole reward any smoothing, but longer footage would lose its bouts to it.
    usual_s = max(float(np.median(truth[:, 1] - truth[:, 0])), tolerance_s) if len(truth) else -1
    for w, window_s in enumerate(w for w in WINDOWS_S if w <= 2 * usual_s):
        curves = [smooth(stretch, column, window_s) for stretch, _ in parts]
        ranges = [(curve.min(), curve.max()) for curve in curves]
        for t, threshold in enumerate(expit(LOG_ODDS)):
            found = spans.union(
                *(
                    at + points_above(stretch, curve, threshold)
                    if behavior.kind == "point"
                    else at + states_above(stretch, curve - threshold)
                    if low <= threshold
                    else at + spans.as_spans([stretch.start_s, stretch.end_s])
                    for (stretch, at), curve, (low, high) in zip(parts, curves, ranges, strict=True)
                    if high > threshold
                )
            )
            merit[w, t] = _merit(truth, found, tolerance_s)
    # A threshold whose neighbors are good too is likelier to hold on new footage.
    merit = gaussian_filter1d(merit, 1.0, axis=1, mode="nearest")
    steps = np.abs(LOG_ODDS) + np.arange(len(WINDOWS_S))[:, None]
    return np.asarray(merit - CAUTION * steps / np.sqrt(len(truth) + 1))


def _merit(truth: spans.Spans, found: spans.Spans, tolerance_s: float) -> float:
    both = len(truth) + len(found)
    event_f1 = 2 * count_matches(truth, found, tolerance_s) / both
    seconds = spans.total(truth) + spans.total(found)
    time_f1 = 2 * spans.total(spans.intersect(truth, found)) / seconds if seconds else event_f1
    return (event_f1 + time_f1) / 2 - 0.1 * abs(len(truth) - len(found)) / both
