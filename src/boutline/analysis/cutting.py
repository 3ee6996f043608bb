"""Cutting bouts from scores."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import logit

from boutline.analysis.curves import Grid, crossings
from boutline.core import spans
from boutline.core.bouts import Bouts
from boutline.core.ethogram import Ethogram
from boutline.core.rule import BoutRule, Cut
from boutline.core.scores import Scores
from boutline.core.spans import Flags, Floats, Spans


@dataclass(frozen=True)
class Raw:
    """A state's bouts before any are joined or dropped, and the highest score in each."""

    bouts: Spans
    peaks: Floats


def cut_bouts(scores: Scores, ethogram: Ethogram, rule: BoutRule) -> Bouts:
    """Apply a rule. Exclusive states never overlap in the result."""
    grid, found = Grid(scores), {}
    rivals = ethogram.contest
    for column, (behavior, cut) in enumerate(zip(ethogram.behaviors, rule.cuts, strict=True)):
        if column not in rivals:
            curve = grid.smooth(scores.values[:, column], cut.smoothing_s)
            found[column] = (
                grid.peaks(curve, cut.threshold)
                if behavior.kind == "point"
                else tidy(grid, above(grid, curve, cut), cut)
            )
    if rivals:
        cuts = [rule.cuts[column] for column in rivals]
        rest = None if rule.background is None else rivals.index(rule.background)
        raws = contest(grid, scores.values[:, rivals], cuts, exhaustive=rule.exhaustive, rest=rest)
        tidied = _tidy_rivals(grid, raws, cuts, rest)
        if rest is not None:
            tidied[rest] = spans.subtract(scores.observed, spans.union(*tidied))
        elif rule.exhaustive:
            tidied = _share_out(grid, tidied, raws)
        found.update(zip(rivals, tidied, strict=True))
    return Bouts(scores.observed, {name: found[at] for at, name in enumerate(ethogram.names)})


def above(grid: Grid, curve: Floats, cut: Cut) -> Raw:
    """Return where a curve is over the threshold, with edges where its line crosses."""
    margin = curve - cut.threshold
    if cut.vote_s:
        margin = np.where(grid.vote(margin > 0, cut.vote_s), 1.0, -1.0)
    return _raw(grid, margin > 0, crossings(margin[:-1], -margin[1:]), curve)


def contest(
    grid: Grid,
    values: NDArray[np.floating],
    cuts: Sequence[Cut],
    *,
    exhaustive: bool,
    rest: int | None = None,
) -> list[Raw]:
    """Give each moment to the rival that is furthest over its threshold. `rest` wins tied votes."""
    curves = [grid.smooth(own, cut.smoothing_s) for own, cut in zip(values.T, cuts, strict=True)]
    margins = logit(np.clip(curves, 1e-9, 1 - 1e-6)).T - logit([cut.threshold for cut in cuts])
    table = np.column_stack([margins, np.full(len(margins), -np.inf if exhaustive else 0.0)])
    winner, at = table.argmax(axis=1), np.arange(len(table) - 1)
    old, new = winner[:-1], winner[1:]
    lead, lag = table[at, old] - table[at, new], table[at + 1, new] - table[at + 1, old]
    # Near-certain scores say which side of the edge a sample is on, but not how far from it.
    shares = crossings(np.tanh(lead / 2), np.tanh(lag / 2))
    if any(cut.vote_s for cut in cuts):
        votes = [grid.vote(winner == rival, cut.vote_s) for rival, cut in enumerate(cuts)]
        undecided = len(cuts) if not exhaustive else winner if rest is None else rest
        winner = np.select(votes, list(range(len(cuts))), undecided)
        shares[:] = 0.5
    return [_raw(grid, winner == rival, shares, curve) for rival, curve in enumerate(curves)]


def _raw(grid: Grid, on: Flags, shares: Floats, curve: Floats) -> Raw:
    first, last = grid.runs(on)
    peaks = np.maximum.reduceat(np.where(on, curve, 0), first) if len(first) else np.zeros(0)
    return Raw(grid.bouts(first, last, shares), peaks)


def tidy(grid: Grid, raw: Raw, cut: Cut, taken: Spans | None = None) -> Spans:
    """Apply the steps after the threshold. No bout spreads into time that is `taken`."""
    bouts = raw.bouts[raw.peaks >= cut.peak]
    if cut.grow_s:
        limits = grid.observed[spans.locate(grid.observed, bouts[:, 0])]
        # An end that the edge of the footage made is not the bout's own, and stays.
        bouts = np.where(bouts == limits, bouts, bouts + np.array([-cut.grow_s, cut.grow_s]))
        bouts = bouts.clip(limits[:, :1], limits[:, 1:])
        bouts = spans.merge(bouts[bouts[:, 1] - bouts[:, 0] > spans.EPSILON_S])
        bouts = bouts if taken is None else spans.subtract(bouts, taken)
    bouts = _close_gaps(grid, bouts, cut.gap_s, taken)
    stretch = spans.locate(grid.observed, bouts[:, 0])
    # Rounded timestamps must not decide whether exactly so many frames are enough.
    enough = bouts[:, 1] - bouts[:, 0] >= cut.least_s - grid.steps_s[stretch] / 4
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


def _tidy_rivals(
    grid: Grid, raws: Sequence[Raw], cuts: Sequence[Cut], rest: int | None
) -> list[Spans]:
    found = [spans.as_spans() if rival == rest else raw.bouts for rival, raw in enumerate(raws)]

    def others(rival: int) -> Spans:
        return spans.union(*found[:rival], *found[rival + 1 :])

    for rival, (raw, cut) in enumerate(zip(raws, cuts, strict=True)):
        if rival != rest:
            found[rival] = tidy(grid, raw, cut, others(rival))
    # A rival's dropped flicker no longer stands between two halves of a bout.
    for rival, cut in enumerate(cuts):
        found[rival] = _close_gaps(grid, found[rival], cut.gap_s, others(rival))
    return found


def _share_out(grid: Grid, found: list[Spans], raws: Sequence[Raw]) -> list[Spans]:
    """Give freed time to the bouts on either side. A stretch with none left keeps what it had."""
    bouts = np.concatenate(found)
    order = bouts[:, 0].argsort()
    bouts, owner = bouts[order], np.repeat(np.arange(len(found)), list(map(len, found)))[order]
    stretch = spans.locate(grid.observed, bouts[:, 0])
    spread = grid.observed[stretch]
    joins = np.flatnonzero(np.diff(stretch) == 0)
    spread[joins, 1] = spread[joins + 1, 0] = (bouts[joins, 1] + bouts[joins + 1, 0]) / 2
    bare = np.delete(grid.observed, stretch, axis=0)
    return [
        spans.union(spread[owner == rival], spans.intersect(raw.bouts, bare))
        for rival, raw in enumerate(raws)
    ]
