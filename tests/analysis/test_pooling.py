"""The sums against a count second by second, and the estimates against their definitions."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from boutline.analysis.latency import Latencies
from boutline.analysis.pooling import Strata, pool
from boutline.analysis.sequences import Sequences
from boutline.analysis.summary import summarize, summarize_bins
from boutline.analysis.survival import Curve
from boutline.analysis.tally import Tally
from boutline.core import spans
from boutline.core.bouts import Bouts, SubjectBouts
from boutline.core.ethogram import Behavior, Ethogram
from boutline.core.recording import Recording

ETHOGRAM = Ethogram((Behavior("a"), Behavior("b")), exclusive=False)
seconds = st.lists(st.booleans(), min_size=12, max_size=12).map(np.array)
studies = st.lists(st.tuples(seconds, seconds, seconds), min_size=1, max_size=3)


def records_of(study):
    return [
        SubjectBouts(
            Recording(str(number), (), str(number)),
            "",
            Bouts(
                1.0 * spans.runs(seen),
                {"a": 1.0 * spans.runs(a & seen), "b": 1.0 * spans.runs(b & seen)},
            ),
        )
        for number, (seen, a, b) in enumerate(study)
    ]


@given(studies)
def test_the_sums_are_those_of_counting_each_second(study):
    rows = summarize(records_of(study), ETHOGRAM).itertuples()
    for seen, *behaviors in study:
        for on, row in zip(behaviors, rows, strict=False):
            if not seen.any():
                assert np.isnan(row.total_s)
                continue
            steps = np.diff(on.astype(int))[seen[1:] & seen[:-1]]
            assert (row.onsets, row.ends) == ((steps > 0).sum(), (steps < 0).sum())
            assert (row.bouts, row.total_s) == (len(spans.runs(on[seen])), on[seen].sum())
            if row.onsets:
                assert row.mean_interval_s == pytest.approx((~on[seen]).sum() / row.onsets)
            first, stop = spans.runs(seen)[0]
            waited = on[first:stop].argmax()
            assert row.latency_s == waited if waited else np.isnan(row.latency_s)


@given(studies.filter(lambda study: study[0][0].any()), st.sampled_from([1, 2.5, 7, 100]))
def test_bins_add_up_to_the_whole(study, bin_s):
    records = records_of(study)
    bins, whole = (
        summarize_bins(Sequences.of(records, ETHOGRAM), bin_s),
        summarize(records, ETHOGRAM),
    )
    bins["total_s"] = bins.time_fraction * bins.observed_s
    for name in "observed_s", "bouts", "onsets", "total_s":
        assert bins[name].sum() == pytest.approx(whole[name].sum(), abs=1e-3)


def curve_of(seed, weights=1.0):
    random = np.random.default_rng(seed)
    lengths_s, ended = random.integers(1, 15, 40) * 1.0, random.random(40) < 0.7
    groups, ended = random.integers(5, size=40), ended & (lengths_s < 14)
    return Curve(lengths_s, ended, groups, weights * np.ones(40)), lengths_s, ended, groups


@pytest.mark.parametrize("seed", range(5))
def test_a_curve_is_scipys_and_its_variance_that_of_weighing_each_group_more(seed):
    curve, lengths_s, ended, groups = curve_of(seed)
    expected = stats.ecdf(stats.CensoredData.right_censored(lengths_s, ~ended)).sf
    assert curve.survival == pytest.approx(expected.probabilities)
    moved = [curve_of(seed, 1 + 1e-6 * (groups == group))[0] for group in range(5)]
    slopes = [(np.log(other.survival) - np.log(curve.survival)) / 1e-6 for other in moved]
    assert curve._variance(curve._group) == pytest.approx(np.square(slopes).sum(0), abs=1e-5)
    area = expected.evaluate(np.arange(10)).sum()
    assert curve.restricted_mean(10).value == pytest.approx(area)


def test_skewed_dives_that_outlast_the_clips_are_estimated_without_bias():
    random = np.random.default_rng(0)
    breaths_s = random.lognormal(np.log(600) - 0.32, 0.8, 4000).cumsum()
    records = []
    for number, start_s in enumerate(np.arange(0, breaths_s[-1] - 900, 1200)):
        inside_s = breaths_s[(breaths_s > start_s) & (breaths_s < start_s + 500)] - start_s
        bouts = Bouts(spans.as_spans([0, 500]), {"a": np.repeat(inside_s, 2).reshape(-1, 2)})
        records.append(SubjectBouts(Recording(str(number), (), str(number % 20)), "", bouts))
    sequences = Sequences.of(records, Ethogram((Behavior("a", "point"),), exclusive=False))
    strata = Strata((), Tally(sequences), [()] * len(records))
    (stratum,) = pool(strata, Latencies.of(sequences), equal_weight=False)
    mean = stratum.estimates["mean_interval_s"]
    assert mean.value == pytest.approx(600, rel=0.05)
    assert 500 < mean.low < 600 < mean.high < 700
    assert stratum.estimates["median_interval_s"].value == pytest.approx(
        600 * np.exp(-0.32), rel=0.1
    )
