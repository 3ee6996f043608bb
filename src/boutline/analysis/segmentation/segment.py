"""Turning scores into bouts. No step reaches across a gap."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import convolve1d
from scipy.special import logit

from boutline.analysis.segmentation.viterbi import best_path
from boutline.core import spans
from boutline.core.bouts import Bouts
from boutline.core.ethogram import Ethogram, Kind
from boutline.core.rule import BehaviorRule, BoutRule, MarkovChain
from boutline.core.scores import Scores
from boutline.core.spans import Flags, Floats, Ints, Spans

# Two peaks are two events only if the score between them falls by this much.
PEAK_PROMINENCE = 0.2
# In a sequence, a lower score is no stronger evidence against a state than this.
MIN_SCORE = 1e-4


class Grid:
    """The sample times of some scores, and the unbroken stretches in which they lie."""

    def __init__(self, scores: Scores) -> None:
        self.times_s, self.observed = scores.times_s, scores.observed
        self.rows: Ints = scores.times_s.searchsorted(scores.observed)
        self.counts: Ints = self.rows[:, 1] - self.rows[:, 0]
        self.stretch: Ints = np.repeat(np.arange(len(self.rows)), self.counts)
        self.steps_s: Floats = (self.observed[:, 1] - self.observed[:, 0]) / self.counts
        # Whether a stretch begins at each row, or ends before it.
        self.breaks: Flags = np.r_[True, np.diff(self.stretch) > 0, True]

    def smooth(self, values: NDArray[np.floating], window_s: float) -> Floats:
        """Return the running mean, weighted towards the middle of the window."""
        smoothed = values.astype(np.float64)
        sides = np.rint(window_s / 2 / self.steps_s).astype(int)
        for (first, last), side in zip(self.rows[sides > 0], sides[sides > 0], strict=True):
            weights = side + 1.0 - np.abs(np.arange(-side, side + 1))
            in_stretch = smoothed[first:last]
            smoothed[first:last] = convolve1d(in_stretch, weights / weights.sum(), mode="reflect")
        return smoothed

    def vote(self, on: Flags, window_s: float) -> Flags:
        """Say where most of a window is on. A window of six runs from three before to two after."""
        size = np.maximum(np.rint(window_s / self.steps_s).astype(int), 1)[self.stretch]
        first = np.arange(len(on)) - size // 2
        start, stop = np.clip([first, first + size], *self.rows[self.stretch].T)
        passed = np.r_[0, on.cumsum()]
        return np.asarray(2 * (passed[stop] - passed[start]) > stop - start)

    def runs(self, on: Flags) -> tuple[Ints, Ints]:
        """Return the first and one-past-last row of each run within a stretch."""
        before, after = np.r_[False, on], np.r_[on, False]
        edge = (before != after) | self.breaks
        return np.flatnonzero(edge & after), np.flatnonzero(edge & before)

    def bouts(self, first: Ints, last: Ints, shares: Floats) -> Spans:
        """Turn runs into times. `shares[i]` places an edge between rows i and i + 1."""
        between_s = self.times_s[:-1] + shares.clip(0.05, 0.95) * np.diff(self.times_s)
        edges_s = np.r_[0, between_s, 0]
        limits_s = self.observed[self.stretch[first]]
        rows = np.column_stack([first, last])
        return np.where(self.breaks[rows], limits_s, edges_s[rows])

    def peaks(self, values: Floats, threshold: float) -> Spans:
        """Return one instant for each distinct peak over the threshold."""
        from scipy.signal import find_peaks  # Half a second, which most studies need not wait.

        rows = np.flatnonzero(self.breaks)
        padded, times_s = np.insert(values, rows, 0), np.insert(self.times_s, rows, 0)
        prominence = min(PEAK_PROMINENCE, threshold)
        peaks, _ = find_peaks(padded, height=threshold, prominence=prominence)
        if not len(peaks):
            return spans.as_spans()
        # Equal peaks each count as prominent, however shallow the dip between them.
        dips = np.minimum.reduceat(padded, peaks)[:-1]
        lower = np.minimum(padded[peaks[:-1]], padded[peaks[1:]])
        around = peaks[np.r_[True, lower - dips >= prominence], None] + np.arange(-1, 2)
        instants_s = (padded[around] * times_s[around]).sum(axis=1) / padded[around].sum(axis=1)
        return np.column_stack([instants_s, instants_s])


@dataclass(frozen=True)
class Candidates:
    """A state's bouts before any are joined or dropped, and the highest score in each."""

    bouts: Spans
    peaks: Floats


def segment_bouts(scores: Scores, ethogram: Ethogram, rule: BoutRule) -> Bouts:
    """Segment scores into bouts by a rule. Exclusive states never overlap in the result."""
    grid, competing, bouts = Grid(scores), ethogram.competing_columns, {}
    for column, (behavior, behavior_rule) in enumerate(
        zip(ethogram.behaviors, rule.cuts, strict=True)
    ):
        if column not in competing:
            curve = grid.smooth(scores.values[:, column], behavior_rule.smoothing_s)
            chain = rule.chain_of(column)
            bouts[column] = segment_curve(grid, curve, behavior_rule, behavior.kind, chain)
    if competing:
        values, rules = scores.values[:, competing], [rule.cuts[column] for column in competing]
        background = None if rule.background is None else competing.index(rule.background)
        chain = rule.chain_of(competing[0])
        candidates = pick_winners(grid, values, rules, rule.exhaustive, background, chain)
        by_state = _postprocess_competing(grid, candidates, rules, background)
        if background is not None:
            by_state[background] = spans.subtract(scores.observed, spans.union(*by_state))
        elif rule.exhaustive:
            by_state = _share_out(by_state, candidates)
        bouts.update(zip(competing, by_state, strict=True))
    return Bouts(scores.observed, {name: bouts[c] for c, name in enumerate(ethogram.names)})


def segment_curve(
    grid: Grid, curve: Floats, rule: BehaviorRule, kind: Kind, chain: MarkovChain | None = None
) -> Spans:
    """Return one behavior's bouts from its smoothed scores, as if no other competed with it."""
    if kind == "point":
        return grid.peaks(curve, rule.threshold)
    return postprocess(grid, above(grid, curve, rule, chain), rule)


def above(grid: Grid, curve: Floats, rule: BehaviorRule, chain: MarkovChain | None) -> Candidates:
    """Return where a curve is over the threshold, with edges where its line crosses."""
    if chain:
        return pick_winners(grid, curve[:, None], [rule], False, chain=chain)[0]
    margin = curve - rule.threshold
    if rule.vote_s:
        margin = np.where(grid.vote(margin > 0, rule.vote_s), 1.0, -1.0)
    return _candidates(grid, margin > 0, crossings(margin[:-1], -margin[1:]), curve)


def pick_winners(
    grid: Grid,
    values: NDArray[np.floating],
    rules: Sequence[BehaviorRule],
    exhaustive: bool,
    background: int | None = None,
    chain: MarkovChain | None = None,
) -> list[Candidates]:
    """Give each moment to the competing state that is furthest over its threshold, or with a
    `chain` to the state that the likeliest sequence has there.

    The `background` state wins tied votes. `exhaustive` states leave only the moments at which the
    model answers "none of these", by scores that add to less than a half.
    """
    curves = [grid.smooth(values[:, state], rule.smoothing_s) for state, rule in enumerate(rules)]
    none = 1 - values.sum(axis=1, dtype=float)
    if chain:
        table = np.log(np.column_stack([*curves, none]).clip(min=MIN_SCORE))
    else:
        table = logit(np.column_stack([*curves, np.full(len(none), 0.5)]).clip(1e-9, 1 - 1e-6))
    table[:, :-1] -= logit([rule.threshold for rule in rules])
    table[exhaustive & (none < 0.5), -1] = -np.inf
    winner = _likeliest(grid, table, chain) if chain else table.argmax(axis=1)
    rows = np.arange(len(table) - 1)
    old, new = winner[:-1], winner[1:]
    lead = table[rows, old] - table[rows, new]
    lag = table[rows + 1, new] - table[rows + 1, old]
    # Near-certain scores say which side of the edge a sample is on, but not how far from it.
    shares = crossings(np.tanh(lead / 2).clip(min=0), np.tanh(lag / 2).clip(min=0))
    if any(rule.vote_s for rule in rules):
        votes = [grid.vote(winner == state, rule.vote_s) for state, rule in enumerate(rules)]
        undecided = len(rules) if not exhaustive else winner if background is None else background
        winner = np.select(votes, list(range(len(rules))), undecided)
        shares[:] = 0.5
    return [_candidates(grid, winner == state, shares, curve) for state, curve in enumerate(curves)]


def _likeliest(grid: Grid, log_scores: Floats, chain: MarkovChain) -> Ints:
    """The sums are in seconds, not in rows, so one chain serves any stride or frame rate."""
    rates, steps_s = np.array(chain.rates), grid.steps_s[grid.stretch, None]
    evidence = steps_s * (log_scores / chain.independent_s - rates.sum(axis=1))
    changes = np.log((rates * chain.independent_s + np.eye(len(rates))).clip(max=1))
    return best_path(evidence, changes, grid.breaks[:-1])


def crossings(lead: Floats, lag: Floats) -> Floats:
    """Return how far a line that runs from `lead` to `-lag` has gone when it crosses zero."""
    shares = np.full(len(lead), 0.5)
    np.divide(lead, lead + lag, out=shares, where=lead + lag != 0)
    return shares


def _candidates(grid: Grid, on: Flags, shares: Floats, curve: Floats) -> Candidates:
    first, last = grid.runs(on)
    peaks = np.maximum.reduceat(np.where(on, curve, 0), first) if len(first) else np.zeros(0)
    return Candidates(grid.bouts(first, last, shares), peaks)


def postprocess(
    grid: Grid, candidates: Candidates, rule: BehaviorRule, taken: Spans | None = None
) -> Spans:
    """Apply the steps after the threshold. No bout spreads into time that is `taken`."""
    bouts = candidates.bouts[candidates.peaks >= rule.peak]
    if rule.grow_s:
        limits = grid.observed[spans.locate(grid.observed, bouts[:, 0])]
        # An end that the edge of the footage made is not the bout's own, and stays.
        bouts = np.where(bouts == limits, bouts, bouts + np.array([-rule.grow_s, rule.grow_s]))
        bouts = bouts.clip(limits[:, :1], limits[:, 1:])
        bouts = spans.merge(bouts[bouts[:, 1] - bouts[:, 0] > spans.EPSILON_S])
        bouts = bouts if taken is None else spans.subtract(bouts, taken)
    bouts = _close_gaps(grid, bouts, rule.gap_s, taken)
    stretch = spans.locate(grid.observed, bouts[:, 0])
    # Rounded timestamps must not decide whether exactly so many frames are enough.
    enough = bouts[:, 1] - bouts[:, 0] >= rule.least_s - grid.steps_s[stretch] / 4
    return spans.as_spans(bouts[enough | (bouts == grid.observed[stretch]).all(axis=1)])


def _close_gaps(grid: Grid, bouts: Spans, gap_s: float, taken: Spans | None) -> Spans:
    if not gap_s or len(bouts) < 2:
        return bouts
    stretch = spans.locate(grid.observed, bouts[:, 0])
    ends_s, starts_s = bouts[:-1, 1], bouts[1:, 0]
    close = (starts_s - ends_s < gap_s - grid.steps_s[stretch[1:]] / 4) & (np.diff(stretch) == 0)
    if taken is not None:
        middles_s = taken.mean(axis=1)
        close &= middles_s.searchsorted(ends_s) == middles_s.searchsorted(starts_s)
    return np.column_stack([bouts[np.r_[True, ~close], 0], bouts[np.r_[~close, True], 1]])


def _postprocess_competing(
    grid: Grid, candidates: list[Candidates], rules: list[BehaviorRule], background: int | None
) -> list[Spans]:
    by_state = [unprocessed.bouts for unprocessed in candidates]
    if background is not None:
        by_state[background] = spans.as_spans()

    def others(state: int) -> Spans:
        return spans.union(*by_state[:state], *by_state[state + 1 :])

    for state, rule in enumerate(rules):
        if state != background:
            by_state[state] = postprocess(grid, candidates[state], rule, others(state))
    # Another state's dropped flicker no longer stands between two halves of a bout.
    for state, rule in enumerate(rules):
        by_state[state] = _close_gaps(grid, by_state[state], rule.gap_s, others(state))
    return by_state


def _share_out(by_state: list[Spans], candidates: list[Candidates]) -> list[Spans]:
    """Give freed time to the bouts on either side. A stretch with none left keeps what it had."""
    bouts = np.concatenate(by_state)
    owner = np.repeat(np.arange(len(by_state)), list(map(len, by_state)))
    order = bouts[:, 0].argsort()
    bouts, owner = bouts[order], owner[order]
    held = spans.union(bouts, *(unprocessed.bouts for unprocessed in candidates))
    stretch = spans.locate(held, bouts[:, 0])
    spread = held[stretch]
    joins = np.flatnonzero(np.diff(stretch) == 0)
    spread[joins, 1] = spread[joins + 1, 0] = (bouts[joins, 1] + bouts[joins + 1, 0]) / 2
    bare = np.delete(held, stretch, axis=0)
    return [
        spans.union(spread[owner == state], spans.intersect(unprocessed.bouts, bare))
        for state, unprocessed in enumerate(candidates)
    ]
