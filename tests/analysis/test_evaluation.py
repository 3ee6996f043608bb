from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as reference

from boutline.analysis.bootstrap import Resampler
from boutline.analysis.evaluation.counts import Baseline, HeldOut, count_matches
from boutline.analysis.evaluation.grades import grade_behavior
from boutline.analysis.evaluation.metrics import measure
from boutline.analysis.segmentation.fit_rule import fit_rule
from boutline.analysis.segmentation.segment import segment_bouts
from boutline.analysis.summary import summarize
from boutline.core import spans
from boutline.core.bouts import Bouts
from boutline.core.ethogram import Behavior, Ethogram
from boutline.core.recording import Recording
from boutline.core.rule import BehaviorRule
from boutline.core.scores import Scores
from boutline.footage.timelines import as_records

ONE = Ethogram((Behavior("a"),), exclusive=True)
THREE = Ethogram(tuple(map(Behavior, "abc")), exclusive=True)


def scores(values, step=1.0, observed=None):
    values = np.asarray(values, np.float32).reshape(len(values), -1)
    seen = spans.as_spans(observed or [0, len(values) * step])
    return Scores.over((np.arange(len(values)) + 0.5) * step, values, seen)


def by_second(classes, names="abc"):
    runs = {
        name: spans.as_spans(spans.runs(classes == column)) for column, name in enumerate(names)
    }
    return Bouts(spans.as_spans([0, len(classes)]), runs)


def test_metrics_agree_with_scikit_learn():
    random = np.random.default_rng(0)
    true = random.integers(0, 3, (4, 60))
    values = (np.eye(3)[true] + 1.6 * random.random((4, 60, 3))).astype(np.float32) / 3
    predicted = values.argmax(-1)
    held_out = [
        HeldOut(
            str(g), str(g), by_second(true[g]), *[by_second(predicted[g])] * 2, scores(values[g])
        )
        for g in range(4)
    ]
    measured = measure(held_out, THREE, 0.5)
    true, predicted, values = true.ravel(), predicted.ravel(), values.reshape(-1, 3)
    expected = reference.precision_recall_fscore_support(true, predicted)
    for column, behavior in enumerate(measured.behaviors.values()):
        ap = reference.average_precision_score(true == column, values[:, column])
        figures = [
            behavior.precision.value,
            behavior.recall.value,
            behavior.f1.value,
            behavior.ap.value,
        ]
        assert figures == pytest.approx([*(row[column] for row in expected[:3]), ap], abs=1e-4)
    top1, balanced = measured.overall["top1"], reference.balanced_accuracy_score(true, predicted)
    assert top1.low < top1.value == pytest.approx((true == predicted).mean(), abs=1e-4)
    assert top1.baseline == pytest.approx(np.bincount(true).max() / len(true), abs=1e-4)
    assert measured.overall["class_average"].value == pytest.approx(balanced, abs=1e-4)
    assert (
        np.array(measured.confusion_s)[:3, :3].tolist()
        == reference.confusion_matrix(true, predicted).tolist()
    )


def held(group, truth, found):
    watched = spans.as_spans([0, 100])
    true, predicted = (Bouts(watched, {"a": spans.as_spans(pairs)}) for pairs in (truth, found))
    return HeldOut(group, group, true, predicted, Bouts(watched, {}), scores(np.zeros(100)))


def test_a_miss_in_one_recording_does_not_cancel_an_extra_in_another():
    first = held("g", [[1, 2], [10, 11]], [[1.4, 2]])
    second = held("h", [[5, 6], [20, 21]], [[5, 6], [20.6, 22], [50, 51]])
    result = measure([first, second], ONE, 0.5).behaviors["a"]
    assert (result.true_bouts, result.predicted_bouts) == (4, 4)
    assert (result.count_error.value, result.event_f1.value) == (0.5, 0.5)


def test_a_few_perfect_bouts_earn_no_trust_and_many_do():
    def verdict(groups, count, found=None):
        bouts = [[5 * n, 5 * n + 1] for n in range(count)]
        results = [held(str(g), bouts, bouts[:found]) for g in range(groups)]
        return grade_behavior(measure(results, ONE, 0.5).behaviors["a"]).grade

    grades = verdict(1, 20), verdict(3, 1), verdict(4, 15), verdict(4, 15, 10), verdict(4, 15, 3)
    assert grades == ("untested", "unsure", "good", "check", "poor")


@pytest.mark.parametrize("groups", [3, 6, 14])
def test_intervals_cover_the_truth_even_with_few_groups(groups):
    random, covered = np.random.default_rng(0), []
    for _ in range(200):
        sums = {"right": 500 * random.beta(7, 3, groups), "all": np.full(groups, 500.0)}
        found = Resampler(sums, sums).estimate(lambda s: s["right"] / s["all"], 500 * groups)
        covered.append(found.low <= 0.7 <= found.high)
    assert 0.9 <= np.mean(covered) < 0.995


onsets = st.lists(st.integers(0, 12), max_size=5, unique=True).map(sorted)


@given(onsets, onsets)
def test_matching_finds_the_most_pairs(truth, found):
    short, long = sorted((truth, found), key=len)
    most = max(
        sum(abs(a - b) <= 2 for a, b in zip(short, order, strict=True))
        for order in permutations(long, len(short))
    )
    assert count_matches(*(spans.as_spans(np.repeat(t, 2)) for t in (truth, found)), 2) == most


def test_the_fitted_rule_mends_flicker_and_leaves_clean_scores_alone():
    true = np.tile(np.repeat([1, 0, 1], [20, 20, 10]), 12)
    truth = Bouts(spans.as_spans([0, 120]), {"a": spans.runs(true == 0) * 0.2})
    clean = np.where(true == 0, 0.99, 0.01)
    flickering = np.where(np.arange(600) % 7 == 3, 0.01, clean)
    assert fit_rule([(scores(clean, 0.2), truth)], ONE, 0.5, exhaustive=False).cuts == (
        BehaviorRule(),
    )
    rule = fit_rule([(scores(flickering, 0.2), truth)], ONE, 0.5, exhaustive=False)
    assert len(segment_bouts(scores(flickering, 0.2), ONE, rule).of("a")) == 12


def test_summary_worked_by_hand():
    intervals = spans.as_spans([[20, 30], [50, 60], [200, 210]])
    bouts = {("r", ""): Bouts(spans.as_spans([[10, 100], [200, 290]]), {"a": intervals})}
    table = summarize(as_records([Recording(name, (), "g") for name in "rs"], bouts), THREE)
    columns = ["observed_s", "bouts", "rate_per_hour", "mean_duration_s", "mean_interval_s"]
    assert table.loc[0, columns].tolist() == [180, 3, 40, 10, 75]
    assert table.loc[0, ["latency_s", "censored_bouts"]].tolist() == [10, 1]
    assert table.loc[0, "time_fraction"] == pytest.approx(1 / 6, abs=1e-6)
    assert table.loc[1, "bouts"] == 0
    assert np.isnan(table.loc[1, "latency_s"])
    assert table.loc[3:, "bouts"].isna().all(), "what was never seen has no count"


def test_behaviors_that_rightly_overlap_are_not_shown_as_confused():
    both = Bouts(
        spans.as_spans([0, 10]), {"a": spans.as_spans([0, 6]), "b": spans.as_spans([4, 8])}
    )
    result = HeldOut("r", "g", both, both, both, scores(np.zeros((10, 2))))
    metrics = measure([result], Ethogram(THREE.behaviors[:2], exclusive=False), 0.5)
    assert metrics.confusion_s == np.diag([6, 4, 2]).tolist()


def test_guessing_sorted_clips_gives_the_commonest_behavior():
    clip, ethogram = spans.as_spans([0, 1]), Ethogram((Behavior("a"), Behavior("b")), True)
    guess = Baseline([Bouts(clip, {name: clip}) for name in "abb"], ethogram).predict(clip)
    assert [guess.of(name).tolist() for name in "ab"] == [[], [[0, 1]]]
