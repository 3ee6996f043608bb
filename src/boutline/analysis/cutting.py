"""Cutting bouts from scores."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import convolve1d
from scipy.signal import find_peaks
from scipy.special import logit

from boutline.core import spans
from boutline.core.bouts import Bouts
from boutline.core.ethogram import Ethogram
from boutline.core.rule import BoutRule
from boutline.core.scores import Scores
from boutline.core.spans import Floats, Spans

# Two peaks are two events only if the score between them falls by this much.
PEAK_PROMINENCE = 0.2


@dataclass(frozen=True)
class Stretch:
    """The scores of one unbroken span. Nothing is smoothed or joined across a gap."""

    start_s: float
    end_s: float
    times_s: Floats
    values: Floats


def stretches(scores: Scores) -> Iterator[Stretch]:
    """Split scores at their gaps."""
    for (start_s, end_s), (first, last) in zip(
        scores.observed, scores.times_s.searchsorted(scores.observed), strict=True
    ):
        values = scores.values[first:last].astype(np.float64)
        yield Stretch(start_s, end_s, scores.times_s[first:last], values)


def smooth(stretch: Stretch, column: int, window_s: float) -> Floats:
    """Return one behavior's running mean, weighted towards the middle of the window."""
    values = stretch.values[:, column]
    each_side = round(window_s / 2 * len(values) / (stretch.end_s - stretch.start_s))
    if not each_side:
        return values
    weights = each_side + 1.0 - np.abs(np.arange(-each_side, each_side + 1))
    return convolve1d(values, weights / weights.sum(), mode="reflect")


def states_above(stretch: Stretch, margin: Floats) -> Spans:
    """Return where a margin is positive, with edges where the line between samples crosses 0."""
    first, last = spans.runs(margin > 0).T
    return np.column_stack([_crossings(stretch, margin, first), _crossings(stretch, margin, last)])


def _crossings(stretch: Stretch, margin: Floats, after: spans.Ints) -> Floats:
    edges_s = np.where(after == 0, stretch.start_s, stretch.end_s)
    inner = (after > 0) & (after < len(margin))
    at = after[inner]
    share = np.clip(margin[at - 1] / (margin[at - 1] - margin[at]), 0.05, 0.95)
    edges_s[inner] = stretch.times_s[at - 1] + share * np.diff(stretch.times_s)[at - 1]
    return edges_s


def points_above(stretch: Stretch, values: Floats, threshold: float) -> Spans:
    """Return one instant for each distinct peak over the threshold."""
    padded = np.r_[0, values, 0]
    peaks, _ = find_peaks(padded, height=threshold, prominence=min(PEAK_PROMINENCE, threshold))
    # Equal peaks each count as prominent, however shallow the dip between them.
    dips = np.minimum.reduceat(padded, peaks)[:-1] if len(peaks) else padded[:0]
    lower = np.minimum(padded[peaks[:-1]], padded[peaks[1:]])
    peaks = peaks[np.r_[True, lower - dips >= min(PEAK_PROMINENCE, threshold)][: len(peaks)]]
    around = peaks[:, None] + np.arange(-1, 2)
    times_s = np.r_[0, stretch.times_s, 0][around]
    instants_s = (padded[around] * times_s).sum(axis=1) / padded[around].sum(axis=1)
    return np.column_stack([instants_s, instants_s])


def cut_bouts(scores: Scores, ethogram: Ethogram, rule: BoutRule) -> Bouts:
    """Apply a rule. Exclusive states never overlap in the result."""
    found: dict[str, list[Spans]] = defaultdict(list)
    rivals = ethogram.rivals
    for stretch in stretches(scores):
        contest = {}
        for column, (behavior, cut) in enumerate(zip(ethogram.behaviors, rule.cuts, strict=True)):
            values = smooth(stretch, column, cut.smoothing_s)
            if behavior.kind == "point":
                found[behavior.name].append(points_above(stretch, values, cut.threshold))
            elif column in rivals and len(rivals) > 1:
                contest[behavior.name] = logit(values.clip(1e-9, 1 - 1e-6)) - logit(cut.threshold)
            else:
                found[behavior.name].append(states_above(stretch, values - cut.threshold))
        if contest:
            nothing = np.full(len(stretch.times_s), -np.inf if rule.exhaustive else 0.0)
            for name, won in zip(
                contest, _contest(stretch, [*contest.values(), nothing]), strict=False
            ):
                found[name].append(won)
    return Bouts(scores.observed, {name: spans.union(*parts) for name, parts in found.items()})


def _contest(stretch: Stretch, margins: list[Floats]) -> list[Spans]:
    """Give each moment to the rival with the largest margin."""
    table = np.column_stack(margins)
    winner = table.argmax(axis=1)
    at = np.flatnonzero(np.diff(winner))
    old, new = winner[at], winner[at + 1]
    lead, lag = table[at, old] - table[at, new], table[at + 1, new] - table[at + 1, old]
    # Near-certain scores say which side of the edge a sample is on, but not how far from it.
    lead, lag = np.tanh(lead / 2), np.tanh(lag / 2)
    share = np.clip(lead / np.maximum(lead + lag, 1e-9), 0.05, 0.95)
    changes_s = stretch.times_s[at] + share * np.diff(stretch.times_s)[at]
    edges_s = np.r_[stretch.start_s, changes_s, stretch.end_s]
    turns = np.column_stack([edges_s[:-1], edges_s[1:]])
    return [turns[np.r_[winner[0], new] == rival] for rival in range(len(margins))]
