"""The coarse pass: scoring every Nth sample, and the rest only where the bouts could depend on it.

Every choice depends only on what is near, so it is the same wherever the footage is divided. Of
the passes that find the same bouts as computing every score, the cheapest is chosen.

The rows that are scored first are the coarse rows. Each gets a single-frame estimate of its score.
A stored pass calls its log-odds margin `doubt`, and a rule's `cuts` are those of its behaviors.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.ndimage import binary_dilation
from scipy.special import logit

from boutline.analysis.segmentation.fit_rule import laid_out
from boutline.analysis.segmentation.segment import Grid, segment_bouts
from boutline.core import spans
from boutline.core.bouts import Bouts
from boutline.core.ethogram import Ethogram
from boutline.core.recipe import Recipe
from boutline.core.rule import BoutRule
from boutline.core.scores import CoarsePass, Scores, Values
from boutline.core.spans import Flags, Floats, Ints, Spans

# Beyond this, decoding takes all the time anyway.
LONGEST_S = 2.0
# New footage has shorter bouts and worse estimates than the few that were labelled. So the stride
# stays under this share of the shortest. The margin is two steps more than was needed to pass, or
# the usual one if that costs next to nothing.
OF_THE_SHORTEST = 0.5
MARGINS = (0.25, 0.5, 0.75, 1.0, 1.5, 2.0, 3.0, 4.0)
USUAL_MARGIN, NEXT_TO_NOTHING = 2.0, 1.05
SHORTER = 0.7
PHASES = 4
SAME_EDGE_S = 1 / 30
MIN_BOUTS = 3
# The footage that is predicted must show this many of each behavior before any of it is skipped.
BOUTS_TO_VOUCH = 10
MAX_COST = 0.9


@dataclass(frozen=True)
class CoarseSampler:
    """A coarse pass, and the rule whose bouts it must not change."""

    coarse_pass: CoarsePass
    ethogram: Ethogram
    rule: BoutRule
    stride_s: float

    @property
    def pad_s(self) -> float:
        """How far from an edge a score still bears on it.

        A rule that votes expects single frames to be wrong, so the next coarse row is not believed.
        """
        cuts = self.rule.cuts
        window_s = max(cut.smoothing_s + cut.vote_s for cut in cuts)
        sequence_s = max((chain.independent_s for chain in self.rule.chains), default=0)
        return self.stride_s + max(
            window_s / 2, sequence_s, self.coarse_pass.every_s * any(cut.vote_s for cut in cuts)
        )

    def coarse_rows(self, grid: Grid, phase_s: float = 0) -> Ints:
        """Number the rows to look at first: one in each period, and both ends of each stretch."""
        period = np.floor((grid.times_s + phase_s + spans.EPSILON_S) / self.coarse_pass.every_s)
        return np.flatnonzero(
            (np.diff(period, prepend=-np.inf) > 0) | grid.breaks[:-1] | grid.breaks[1:]
        )

    def to_refine(self, grid: Grid, coarse_rows: Ints, estimated: Values) -> Flags:
        """Say which rows to compute: all between two coarse rows, unless both surely agree."""
        answers, sure = self._decide(estimated)
        agree = sure[:-1] & sure[1:] & (answers[:-1] == answers[1:]).all(axis=1)
        times_s, joined = grid.times_s[coarse_rows], np.diff(grid.stretch[coarse_rows]) == 0
        between = np.column_stack([times_s[:-1], times_s[1:]])[joined & ~agree]
        unsettled = spans.union(between, np.column_stack([times_s, times_s])[~sure])
        # A quarter stride more keeps rounding from deciding about a row at the limit.
        return spans.contains(spans.widen(unsettled, self.pad_s + self.stride_s / 4), grid.times_s)

    def _decide(self, estimated: Values) -> tuple[Flags, Flags]:
        """Return which behaviors are on at each coarse row, and whether all clear the margin."""
        cuts, competing = self.rule.cuts, self.ethogram.competing_columns
        margins = logit(estimated.astype(float).clip(1e-9, 1 - 1e-6))
        margins -= logit([cut.threshold for cut in cuts])
        if competing:
            nobody = np.full(len(margins), -np.inf if self.rule.exhaustive else 0.0)
            table = np.sort(np.column_stack([margins[:, competing], nobody]), axis=1)
            first, second, logits = table[:, -1:], table[:, -2:-1], margins[:, competing]
            margins[:, competing] = logits - np.where(logits == first, second, first)
        on = margins > 0
        # A point event is placed by its peak, and a bout may stand or fall with its own.
        states = np.array([behavior.kind == "state" for behavior in self.ethogram.behaviors])
        steady = ~on | (states & (estimated >= [cut.peak for cut in cuts]))
        return on, np.asarray((steady & (np.abs(margins) > self.coarse_pass.doubt)).all(axis=1))


def interpolate(grid: Grid, coarse_rows: Ints, estimated: Values) -> Values:
    """Return a value for every row, on straight lines between the coarse rows."""
    lines = [np.interp(grid.times_s, grid.times_s[coarse_rows], column) for column in estimated.T]
    return np.column_stack(lines).astype(np.float32)


@dataclass(frozen=True)
class CoarsePassFitter:
    """`reach` is how many samples on each side a score needs. With 0, an estimate is the score."""

    ethogram: Ethogram
    rule: BoutRule
    recipe: Recipe
    reach: int

    def longest_step(self, truths: Sequence[Bouts]) -> int:
        """Count the strides that fit in the shortest labelled bout or pause, or kept bout."""
        limits_s = [LONGEST_S]
        for behavior, cut in zip(self.ethogram.behaviors, self.rule.cuts, strict=True):
            if behavior.kind == "point":
                limits_s.append(self.recipe.bouts.tolerance_s)
                continue
            if self.recipe.bouts.fixed and cut.least_s:
                limits_s.append(cut.least_s - 2 * cut.grow_s - self.recipe.frames.stride_s / 2)
            elif not truths:
                return 1
            if truths:
                limits_s.append(OF_THE_SHORTEST * _shortest_s(truths, behavior.name))
        return math.ceil(min(limits_s) / self.recipe.frames.stride_s - 1e-6) - 1

    def unchecked(self, truths: Sequence[Bouts] = ()) -> CoarsePass | None:
        """Without held-out video, go by the shortest bout and pause that a fixed rule leaves."""
        step = min(self.longest_step(truths), self._by_rule_alone())
        return self._pass_with(step, USUAL_MARGIN) if step > 1 else None

    def fit(
        self, held_out: Sequence[Scores], estimated: Sequence[Scores], truths: Sequence[Bouts]
    ) -> CoarsePass | None:
        """Return the cheapest that passes on held-out scores, or None if all must be computed."""
        trial = _Trial(self, laid_out(held_out)[0], laid_out(estimated)[0])
        limit, passed = self.longest_step(truths), list[CoarsePass]()
        if trial.bouts < MIN_BOUTS:
            limit = min(limit, self._without_proof())
        for step in _shortening(limit):
            tried = [self._pass_with(step, margin, trial.bouts) for margin in MARGINS]
            first_passing = next(
                (number for number, coarse in enumerate(tried) if trial.passes(coarse)), len(tried)
            )
            if spare := tried[first_passing + 2 :]:
                max_cost = NEXT_TO_NOTHING * trial.cost(spare[0])
                cheap = [
                    coarse
                    for coarse in spare
                    if coarse.doubt <= USUAL_MARGIN and trial.cost(coarse) <= max_cost
                ]
                passed += filter(trial.passes, cheap[-1:] or spare[:1])
        best = min(passed, key=trial.cost, default=None)
        return best if best and trial.cost(best) < MAX_COST else None

    def check(
        self, coarse_pass: CoarsePass, dense: Sequence[Scores], estimated: Sequence[Scores]
    ) -> CoarsePass | None:
        """Return it, or a closer one, that passes on stretches of the footage being predicted.

        Stretches with few bouts prove nothing, so then only the bout rule can allow a coarse pass.
        """
        trial = _Trial(self, laid_out(dense)[0], laid_out(estimated)[0])
        predicted = trial.predicted
        count = min(_edged(bouts, predicted.observed) for bouts in predicted.by_behavior.values())
        limit = self.longest_step([predicted]) if count >= BOUTS_TO_VOUCH else self._without_proof()
        for step in _shortening(min(limit, self._step_of(coarse_pass))):
            if trial.passes(closer := self._pass_with(step, coarse_pass.doubt)):
                return closer if trial.cost(closer) < MAX_COST else None
        return None

    def may_have_missed(self, coarse_pass: CoarsePass, scores: Scores) -> bool:
        """Whether it came upon a bout or pause briefer than its stride, which takes luck."""
        if self._step_of(coarse_pass) <= self._without_proof():
            return False
        predicted = segment_bouts(scores, self.ethogram, self.rule)
        states = (behavior.name for behavior in self.ethogram.behaviors if behavior.kind == "state")
        return any(
            (lengths_s[edges == 2] < coarse_pass.every_s).any()
            for lengths_s, edges in (_bouts_and_pauses(predicted, name) for name in states)
        )

    def sampler(self, coarse_pass: CoarsePass) -> CoarseSampler:
        """Return what carries a coarse pass out."""
        return CoarseSampler(coarse_pass, self.ethogram, self.rule, self.recipe.frames.stride_s)

    def _step_of(self, coarse_pass: CoarsePass) -> int:
        return round(coarse_pass.every_s / self.recipe.frames.stride_s)

    def _without_proof(self) -> int:
        """An estimate that is not the score itself can miss a bout of any length."""
        return 1 if self.reach else self._by_rule_alone()

    def _by_rule_alone(self) -> int:
        pause_s = min(2 * cut.grow_s + cut.gap_s for cut in self.rule.cuts)
        return min(self.longest_step(()), math.floor(pause_s / self.recipe.frames.stride_s))

    def _pass_with(self, step: int, margin: float, checked: int = 0) -> CoarsePass:
        return CoarsePass(round(step * self.recipe.frames.stride_s, 6), margin, checked)


class _Trial:
    """Tries coarse passes out on footage of which every score is known."""

    def __init__(self, fitter: CoarsePassFitter, dense: Scores, estimated: Scores) -> None:
        self._fitter, self._dense, self._estimated = fitter, dense, estimated.values
        self._grid, self.predicted = Grid(dense), segment_bouts(dense, fitter.ethogram, fitter.rule)
        self.bouts = edged_bouts(self.predicted)

    def passes(self, coarse_pass: CoarsePass) -> bool:
        """Whether the bouts are the same, wherever in a period the coarse rows fall."""
        phases_s = np.arange(PHASES) * coarse_pass.every_s / PHASES
        return all(self._same(self._thinned(coarse_pass, phase_s)) for phase_s in phases_s)

    def cost(self, coarse_pass: CoarsePass) -> float:
        """Return the share of the frames that go through the network."""
        around = np.ones(2 * self._fitter.reach + 1, bool)
        needed = binary_dilation(self._thinned(coarse_pass, 0).exact, around)
        needed[self._fitter.sampler(coarse_pass).coarse_rows(self._grid)] = True
        return float(needed.mean())

    def _thinned(self, coarse_pass: CoarsePass, phase_s: float) -> Scores:
        sampler, grid = self._fitter.sampler(coarse_pass), self._grid
        coarse_rows = sampler.coarse_rows(grid, phase_s)
        computed = sampler.to_refine(grid, coarse_rows, self._estimated[coarse_rows])
        interpolated = interpolate(grid, coarse_rows, self._estimated[coarse_rows])
        values = np.where(computed[:, None], self._dense.values, interpolated)
        return replace(self._dense, values=values, computed=computed)

    def _same(self, scores: Scores) -> bool:
        predicted = segment_bouts(scores, self._fitter.ethogram, self._fitter.rule)
        return all(
            expected.shape == predicted.of(name).shape
            and np.abs(expected - predicted.of(name)).max(initial=0) <= SAME_EDGE_S
            for name, expected in self.predicted.by_behavior.items()
        )


def _shortening(step: int) -> Iterator[int]:
    while step > 1:
        yield step
        step = min(step - 1, math.ceil(step * SHORTER))


def _shortest_s(truths: Sequence[Bouts], name: str) -> float:
    """A bout or pause that fills its clip shows only that it lasts as long as the clip.

    One that is cut at one end can be any sliver, so it counts only where few were seen whole.
    """
    measured = [_bouts_and_pauses(truth, name) for truth in truths]
    lengths_s, edges = map(np.concatenate, zip(*measured, strict=True))
    whole = sum(_inside(truth.of(name), truth.observed).all(axis=1).sum() for truth in truths)
    return float((lengths_s[edges != 1] if whole >= MIN_BOUTS else lengths_s).min(initial=np.inf))


def _bouts_and_pauses(bouts: Bouts, name: str) -> tuple[Floats, Ints]:
    """Return how long each was seen, and how many of its two edges were."""
    on = spans.merge(bouts.of(name))
    both = np.concatenate([on, spans.subtract(bouts.observed, on)])
    return both[:, 1] - both[:, 0], _inside(both, bouts.observed).sum(axis=1)


def edged_bouts(bouts: Bouts) -> int:
    """Count those with an edge that a coarse pass could miss. One that fills its clip has none."""
    return sum(_edged(of_behavior, bouts.observed) for of_behavior in bouts.by_behavior.values())


def _edged(bouts: Spans, observed: Spans) -> int:
    return int(_inside(bouts, observed).any(axis=1).sum())


def _inside(edges_s: Spans, observed: Spans) -> Flags:
    """Say which times lie in the observed time, by more than the rounding of a label."""
    inner = observed + np.array([SAME_EDGE_S, -SAME_EDGE_S])
    return spans.contains(inner[inner[:, 0] < inner[:, 1]], edges_s.ravel()).reshape(-1, 2)
