"""Choosing each behavior's bout rule from scores that a head did not train on."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product

import numpy as np
from scipy.ndimage import gaussian_filter
from scipy.special import expit

from boutline.analysis.evaluation.counts import count_matches
from boutline.analysis.segmentation.segment import (
    Candidates,
    Grid,
    above,
    pick_winners,
    postprocess,
    segment_bouts,
    segment_curve,
)
from boutline.analysis.segmentation.transitions import transition_rates
from boutline.core import spans
from boutline.core.bouts import Bouts
from boutline.core.ethogram import Ethogram
from boutline.core.rule import BehaviorRule, BoutRule, MarkovChain
from boutline.core.scores import Scores
from boutline.core.spans import Floats, Ints, Spans

LOG_ODDS = np.arange(-3, 4.1, 0.5)
WINDOWS_S = (0.0, 0.25, 0.5, 1.0, 2.0, 4.0)
INDEPENDENT_S = 2.0 ** np.arange(-6, 4)
PEAKS = (0.0, 0.75, 0.9)
LENGTHS_S = (0.0, 0.1, 0.2, 0.35, 0.6, 1.0, 1.6, 2.5, 4.0)
# The complexity penalty: what any change, and each further step of it, must gain. Both shrink with
# the root of the number of bouts.
PENALTY, STEP_PENALTY = 0.2, 0.01
# Flicker is mostly the model's, so what mends it in other behaviors counts as this many bouts.
SHARED_BOUTS = 30
MIN_CHAIN_GAIN = 0.01
BLUR = 0.7
COUNT_WEIGHT = 0.3
# Recordings are laid end to end with this much room between them, so no bouts pair across.
APART_S = 1000.0


class RuleObjective:
    """The mean of event F1 and F1 over time, less a share of the count error.

    All recordings lie on one timeline, which `edges_s` divides between them.
    """

    def __init__(self, truth: Spans, observed: Spans, edges_s: Floats, tolerance_s: float) -> None:
        self.truth, self.edges_s, self.tolerance_s = truth, edges_s, tolerance_s
        self.bouts = len(truth)
        self.usual_length_s = float(np.median(np.diff(truth))) if len(truth) else 0.0
        stretch = spans.locate(observed, truth[:, 0], closed=True)
        gaps_s = (truth[1:, 0] - truth[:-1, 1])[np.diff(stretch) == 0]
        # Where no two bouts were seen together, the length of what was watched is the only limit.
        self.usual_gap_s = float(np.median(gaps_s if len(gaps_s) else np.diff(observed) / 3))
        self._ratings: dict[int, float] = {}

    def _counts(self, bouts: Spans) -> Ints:
        return np.diff(bouts[:, 0].searchsorted(self.edges_s))

    def surest_gain(self, old: Spans, new: Spans) -> float:
        """Return the gain from `old` to `new` without the recording whose count it mends most."""
        true_counts = self._counts(self.truth)
        if (recordings := int(np.count_nonzero(true_counts))) < 2:
            return self(new) - self(old)
        errors = [np.abs(self._counts(bouts) - true_counts) for bouts in (old, new)]
        best = int((errors[0] - errors[1]).argmax())
        was, now = (bouts[:, 0].searchsorted(self.edges_s[best : best + 2]) for bouts in (old, new))
        without_best = np.concatenate([new[: now[0]], old[was[0] : was[1]], new[now[1] :]])
        return (self(without_best) - self(old)) * recordings / (recordings - 1)

    def __call__(self, predicted: Spans) -> float:
        """Rate some bouts. Many rules give the same ones, so ratings are remembered."""
        if (key := hash(predicted.tobytes())) not in self._ratings:
            truth, both = self.truth, max(len(self.truth) + len(predicted), 1)
            event_f1 = 2 * count_matches(truth, predicted, self.tolerance_s) / both
            seconds = spans.total(truth) + spans.total(predicted)
            shared_s = spans.total(spans.intersect(truth, predicted))
            time_f1 = 2 * shared_s / seconds if seconds else event_f1
            miscounted = np.abs(self._counts(predicted) - self._counts(truth)).sum() / both
            self._ratings[key] = (event_f1 + time_f1) / 2 - COUNT_WEIGHT * miscounted
        return self._ratings[key]


def fit_rule(
    pairs: Sequence[tuple[Scores, Bouts]],
    ethogram: Ethogram,
    tolerance_s: float,
    *,
    exhaustive: bool,
) -> BoutRule:
    """Fit a rule to pairs of scores and labels that cover the same time.

    Two rules are fitted, one with thresholds and one with Viterbi decoding. The exclusive states
    together, and each other state, take whichever suits them better.
    """
    scores, objectives = end_to_end(pairs, ethogram.names, tolerance_s)
    search = _Search(scores, objectives, ethogram, exhaustive)
    plain = BoutRule((BehaviorRule(),) * len(objectives), exhaustive)
    # The hysteresis, bout criterion and minimum duration come before the threshold, and after it.
    postprocessed = search.postprocessing(plain)
    cuts = tuple(search.threshold(column, cut) for column, cut in enumerate(postprocessed.cuts))
    fitted = replace(plain, cuts=cuts)
    if fitted != postprocessed:
        fitted = search.postprocessing(fitted)
    decoded = search.sequences(plain)
    if decoded.chains:
        decoded = search.postprocessing(decoded)

    options = [plain, postprocessed, fitted, decoded]
    bouts = [segment_bouts(scores, ethogram, option) for option in options]
    chosen, chains = list(cuts), []
    for columns in search.rivals:
        ratings = [
            search.rate(columns, [found.of(ethogram.names[column]) for column in columns])
            for found in bouts
        ]
        # Competing states were fitted one by one, but what one gives up another gains.
        best = int(np.argmax(ratings[:3])) if len(columns) > 1 else 2
        # A chain has the fewest settings to fit noise with, so thresholds must clearly beat it.
        chain = decoded.chain_of(columns[0])
        if chain and ratings[3] + _penalty(np.ones(1), search.bouts(columns))[0] > ratings[best]:
            best = 3
            chains.append(chain)
        for column in columns:
            chosen[column] = options[best].cuts[column]
    return BoutRule(tuple(chosen), exhaustive, chains=tuple(chains))


def end_to_end(
    pairs: Sequence[tuple[Scores, Bouts]], behaviors: Sequence[str], tolerance_s: float
) -> tuple[Scores, list[RuleObjective]]:
    """Lay all recordings on one timeline. Return its scores, and each behavior's objective."""
    joined, starts_s = laid_out([scores for scores, _ in pairs])
    placed = [(truth, start_s) for (_, truth), start_s in zip(pairs, starts_s, strict=False)]
    truths = (np.concatenate([b.of(name) + start_s for b, start_s in placed]) for name in behaviors)
    edges_s = starts_s - APART_S / 2
    return joined, [RuleObjective(truth, joined.observed, edges_s, tolerance_s) for truth in truths]


def laid_out(recordings: Sequence[Scores]) -> tuple[Scores, Floats]:
    """Put some recordings' scores one after another. Also return where each starts."""
    starts_s = np.cumsum([0, *(scores.observed.max(initial=0) + APART_S for scores in recordings)])
    placed = list(zip(recordings, starts_s, strict=False))
    joined = Scores(
        np.concatenate([scores.times_s + start_s for scores, start_s in placed]),
        np.concatenate([scores.values for scores in recordings]),
        np.concatenate([scores.observed + start_s for scores, start_s in placed]),
    )
    return joined, starts_s


class _Search:
    """Grid searches over some steps of the rules at a time."""

    def __init__(
        self, scores: Scores, objectives: list[RuleObjective], ethogram: Ethogram, exhaustive: bool
    ) -> None:
        self.values, self.grid, self.objectives = scores.values, Grid(scores), objectives
        self.ethogram, self.exhaustive = ethogram, exhaustive
        self.step_s = float(np.median(self.grid.steps_s))
        competing = ethogram.competing_columns
        states = [c for c, behavior in enumerate(ethogram.behaviors) if behavior.kind == "state"]
        # The states that are decoded together.
        self.rivals = [competing] if competing else [[column] for column in states]

    def bouts(self, columns: Sequence[int]) -> int:
        """Count some behaviors' labelled bouts."""
        return sum(self.objectives[column].bouts for column in columns)

    def rate(self, columns: Sequence[int], predicted: Sequence[Spans]) -> float:
        """Return the objective of some behaviors together, in which each bout counts alike."""
        objectives = [self.objectives[column] for column in columns]
        rated = zip(objectives, predicted, strict=True)
        return sum(o(bouts) * o.bouts for o, bouts in rated) / max(self.bouts(columns), 1)

    def sequences(self, plain: BoutRule) -> BoutRule:
        """Give a Markov chain to the states that gain from one."""
        cuts, chains = list(plain.cuts), []
        for columns in self.rivals:
            if self.bouts(columns) and (fitted := self._sequence(columns)):
                chains.append(fitted[0])
                cuts = [fitted[1] if column in columns else cut for column, cut in enumerate(cuts)]
        return replace(plain, cuts=tuple(cuts), chains=tuple(chains))

    def _sequence(self, columns: list[int]) -> tuple[MarkovChain, BehaviorRule] | None:
        """The labels give the rates. Choose how much the scores weigh, and one threshold."""
        objectives = [self.objectives[column] for column in columns]
        exhaustive = self.exhaustive and len(columns) > 1
        rates = transition_rates(self.grid, [o.truth for o in objectives], exhaustive=exhaustive)
        stated = tuple(tuple(float(f"{rate:.4g}") for rate in row) for row in rates)
        # Clips labelled whole reward any smoothing, but longer footage would lose its bouts to it.
        longest_s = min(o.usual_length_s for o in objectives if o.bouts)
        # Scores cannot be independent much more often than they are taken.
        spacings_s = INDEPENDENT_S[
            (0.7 * self.step_s <= INDEPENDENT_S) & (longest_s >= INDEPENDENT_S)
        ]
        if not len(spacings_s):
            return None
        shifts = np.zeros(1) if exhaustive else LOG_ODDS[::2]

        def decode(chain: MarkovChain | None, cut: BehaviorRule) -> list[Spans]:
            values, cuts = self.values[:, columns], [cut] * len(columns)
            won = pick_winners(self.grid, values, cuts, exhaustive, chain=chain)
            return [candidates.bouts for candidates in won]

        options = [
            (MarkovChain(tuple(columns), stated, spacing_s), BehaviorRule(_threshold(shift)))
            for spacing_s, shift in product(spacings_s.tolist(), shifts)
        ]
        plain, decoded = decode(None, BehaviorRule()), [decode(*option) for option in options]
        gain = np.reshape([self.rate(columns, bouts) for bouts in decoded], (-1, len(shifts)))
        gain -= self.rate(columns, plain)
        penalty = _penalty(np.tile(2 * np.abs(shifts), (len(gain), 1)), self.bouts(columns))
        best = int((gaussian_filter(gain, BLUR, mode="nearest") - penalty).argmax())
        return options[best] if gain.flat[best] - penalty.flat[best] > MIN_CHAIN_GAIN else None

    def threshold(self, column: int, base: BehaviorRule) -> BehaviorRule:
        """Choose one behavior's smoothing and threshold, keeping the rest of its rule."""
        objective, kind = self.objectives[column], self.ethogram.behaviors[column].kind
        if not objective.bouts:
            return base
        # Clips labelled whole reward any smoothing, but longer footage would lose its bouts to it.
        longest_s = 2 * max(objective.usual_length_s, objective.tolerance_s)
        windows_s = [w for w in WINDOWS_S if w == 0 or 1.5 * self.step_s < w <= longest_s]
        curves = {w: self.grid.smooth(self.values[:, column], w) for w in windows_s}
        # States that share out all the time compete on their scores, not on thresholds.
        no_threshold = self.exhaustive and column in self.ethogram.competing_columns
        log_odds = np.zeros(1) if no_threshold else LOG_ODDS

        def segment(rule: BehaviorRule) -> Spans:
            return segment_curve(self.grid, curves[rule.smoothing_s], rule, kind)

        rules = [
            replace(base, threshold=_threshold(odds), smoothing_s=window_s)
            for window_s, odds in product(windows_s, log_odds)
        ]
        steps = np.arange(len(windows_s))[:, None] + 2 * np.abs(log_odds)
        ratings = np.reshape([objective(segment(rule)) for rule in rules], steps.shape)
        best = _choose(ratings - objective(segment(base)), steps, objective.bouts)
        # The bouts of one recording are not independent, so one alone must not decide.
        sure = objective.surest_gain(segment(base), segment(rules[best]))
        return rules[best] if sure > _penalty(steps, objective.bouts).flat[best] else base

    def postprocessing(self, base: BoutRule) -> BoutRule:
        """Choose every state's hysteresis, bout criterion and minimum duration. The rest stays."""
        lengths_s = [length for length in LENGTHS_S if length == 0 or length > self.step_s]
        steps = np.indices((len(PEAKS), len(lengths_s), len(lengths_s))).sum(axis=0).astype(float)
        options, gains = {}, {}
        for column, (candidates, taken) in self._candidates(base).items():
            objective = self.objectives[column]
            # However well a rule suits the others, it may not erase this behavior's usual bout.
            gaps_s = _at_most(lengths_s, objective.usual_gap_s)
            durations_s = _at_most(lengths_s, objective.usual_length_s)
            options[column] = rules = [
                replace(base.cuts[column], peak=peak, gap_s=gap_s, least_s=min_duration_s)
                for peak, gap_s, min_duration_s in product(PEAKS, gaps_s, durations_s)
            ]
            rated = {r: objective(postprocess(self.grid, candidates, r, taken)) for r in set(rules)}
            gains[column] = np.reshape([rated[r] for r in rules], steps.shape) - rated[rules[0]]

        chosen = list(base.cuts)
        weights = [np.sqrt(self.objectives[column].bouts) for column in gains]
        for column, gain in gains.items():
            bouts, borrowed = self.objectives[column].bouts, 0
            if len(gains) > 1:
                borrowed = min(SHARED_BOUTS, sum(self.objectives[c].bouts for c in gains) - bouts)
                shared = np.average(list(gains.values()), axis=0, weights=weights)
                gain = (bouts * gain + borrowed * shared) / (bouts + borrowed)
            chosen[column] = options[column][_choose(gain, steps, bouts + borrowed)]
        return replace(base, cuts=tuple(chosen))

    def _candidates(self, base: BoutRule) -> dict[int, tuple[Candidates, Spans | None]]:
        """Return each labelled state's candidate bouts, and the time that competing states hold."""
        grid, competing, rules = self.grid, self.ethogram.competing_columns, base.cuts
        states: dict[int, tuple[Candidates, Spans | None]] = {}
        if competing:
            values, state_rules = self.values[:, competing], [rules[column] for column in competing]
            chain = base.chain_of(competing[0])
            won = pick_winners(grid, values, state_rules, self.exhaustive, chain=chain)
            for column, candidates in zip(competing, won, strict=True):
                others = [other.bouts for other in won if other is not candidates]
                states[column] = candidates, spans.union(*others)
        for column, (behavior, rule) in enumerate(zip(self.ethogram.behaviors, rules, strict=True)):
            if behavior.kind == "state" and column not in competing:
                curve = grid.smooth(self.values[:, column], rule.smoothing_s)
                states[column] = above(grid, curve, rule, base.chain_of(column)), None
        return {column: state for column, state in states.items() if self.objectives[column].bouts}


def _choose(gain: Floats, steps: Floats, bouts: float) -> int:
    """Return the best place in a grid of gains, which is where `steps` is 0 if no other pays."""
    penalty = _penalty(steps, bouts)
    # A rule whose neighbors are good too is likelier to hold on new footage.
    smoothed_gain = gaussian_filter(gain, BLUR, mode="nearest")
    return int(np.where((gain > penalty) | (steps == 0), smoothed_gain - penalty, -np.inf).argmax())


def _penalty(steps: Floats, bouts: float) -> Floats:
    return np.asarray((PENALTY * (steps > 0) + STEP_PENALTY * steps) / np.sqrt(bouts + 1))


def _threshold(log_odds: float) -> float:
    return round(float(expit(log_odds)), 4)


def _at_most(lengths_s: Sequence[float], limit_s: float) -> list[float]:
    longest_s = max(length for length in lengths_s if length <= limit_s)
    return [min(length, longest_s) for length in lengths_s]
