"""Decoding states as a sequence."""

import numpy as np
import pytest

from boutline.analysis.segmentation.fit_rule import fit_rule
from boutline.analysis.segmentation.segment import Grid, segment_bouts
from boutline.analysis.segmentation.transitions import transition_rates
from boutline.analysis.segmentation.viterbi import best_path
from boutline.core import spans
from boutline.core.bouts import Bouts
from boutline.core.ethogram import Behavior, Ethogram
from boutline.core.rule import BehaviorRule, BoutRule, MarkovChain
from boutline.core.scores import Scores

THREE = Ethogram(tuple(map(Behavior, "abc")), exclusive=True)
ONE = Ethogram((Behavior("a"),), exclusive=True)


def scores(values, step_s, observed=None):
    times_s = (np.arange(len(values)) + 0.5) * step_s
    observed = spans.as_spans(observed or [0, len(values) * step_s])
    return Scores.over(times_s, np.float32(values).reshape(len(values), -1), observed)


@pytest.mark.parametrize("seed", range(40))
def test_the_lanes_find_the_sum_that_a_plain_loop_finds(seed):
    random = np.random.default_rng(seed)
    rows, states = random.integers(1, 300), random.integers(1, 5)
    evidence = random.normal(size=(rows, states)) * random.choice([0.01, 1])
    changes = -random.uniform(0, 9, (states, states)) * (1 - np.eye(states))
    starts = random.random(rows) < random.choice([0, 0.05])
    starts[0], sums = True, np.zeros(states)
    for gains, free in zip(evidence, starts, strict=True):
        sums = (sums[:, None] + changes * (not free)).max(axis=0) + gains
    path = best_path(evidence, changes, starts)
    found = evidence[np.arange(rows), path].sum() + changes[path[:-1], path[1:]] @ ~starts[1:]
    assert found == pytest.approx(sums.max(), abs=0.005)


def test_rates_give_the_mean_durations_and_what_follows():
    bouts = [[(6 * n + start, 6 * n + end) for n in range(20)] for start, end in ((0, 1), (1, 3))]
    grid = Grid(scores(np.zeros(1200), 0.1))
    rates = transition_rates(grid, [*map(spans.as_spans, bouts)], exhaustive=False)
    assert 1 / rates.sum(axis=1) == pytest.approx([1, 2, 3])
    assert rates.argmax(axis=1).tolist() == [1, 2, 0]
    assert (rates + np.eye(3) > 0).all()


@pytest.mark.parametrize("step_s", [0.04, 0.25])
def test_a_chain_serves_any_stride_and_crosses_no_gap(step_s):
    chain = MarkovChain((0,), ((0, 0.1), (0.1, 0)), 1.0)
    rule, times_s = BoutRule((BehaviorRule(),), chains=(chain,)), np.arange(0, 20, step_s)
    on = ((times_s >= 2) & (times_s < 9)) ^ ((times_s >= 5) & (times_s < 6)) | (times_s >= 19.5)
    values = np.where(on, 0.95, 0.05)
    assert segment_bouts(scores(values, step_s), ONE, rule).of("a").ravel() == pytest.approx(
        [2, 9], abs=step_s
    )
    # After a gap, a bout owes nothing to the one before it.
    parted = scores(values, step_s, [[0, 5], [5.25, 5.75], [6, 18]])
    assert segment_bouts(parted, ONE, rule).of("a").ravel() == pytest.approx(
        [2, 5, 6, 9], abs=step_s
    )


def test_noisy_states_get_a_chain_and_clean_ones_do_not():
    def pair(seed, noise):
        random = np.random.default_rng(seed)
        states = np.repeat(np.arange(30) % 3, random.integers(4, 14, 30))
        odds = np.exp(2 * np.eye(3)[states] + noise * random.normal(size=(len(states), 3)))
        series = scores(odds / odds.sum(axis=1, keepdims=True), 1)
        truth = {name: spans.runs(states == n).astype(float) for n, name in enumerate("abc")}
        return series, Bouts(series.observed, truth)

    def fitted(noise):
        return fit_rule([pair(seed, noise) for seed in range(3)], THREE, 2, exhaustive=True)

    assert not fitted(0).chains
    rule = fitted(1.3)
    assert [chain.columns for chain in rule.chains] == [(0, 1, 2)]
    bouts = segment_bouts(pair(9, 1.3)[0], THREE, rule).by_behavior.values()
    assert sum(map(len, bouts)) == pytest.approx(30, abs=2)


def test_exhaustive_states_leave_only_what_the_model_calls_none_of_these():
    values = np.repeat([[0.4, 0.3, 0.3], [0.02, 0.01, 0], [0.1, 0.8, 0.1]], 10, axis=0)
    bouts = segment_bouts(scores(values, 1), THREE, BoutRule((BehaviorRule(),) * 3, True))
    assert np.r_[bouts.of("a"), bouts.of("b")].ravel() == pytest.approx([0, 10, 20, 30], abs=0.5)
