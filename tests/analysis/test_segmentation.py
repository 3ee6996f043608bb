"""Bout rules, and `boutline bouts`."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import boutline
import scenes
from boutline.analysis.segmentation.segment import segment_bouts
from boutline.core import spans
from boutline.core.ethogram import Behavior, Ethogram
from boutline.core.rule import BehaviorRule, BoutRule
from boutline.core.scores import Scores
from scenes import bouts_of

ONE = Ethogram((Behavior("a"),), exclusive=True)
THREE = Ethogram(tuple(map(Behavior, "abc")), exclusive=True)
TURTLE_RULE = "[bouts.fixed]\nvote_s = 0.2\ngrow_s = 0.1\nleast_s = 0.5\n"


def scores(values, observed=None):
    values = np.asarray(values, np.float32).reshape(len(values), -1)
    seen = spans.as_spans(observed or [0, len(values)])
    return Scores.over(np.arange(len(values)) + 0.5, values, seen)


def cut(values, observed=None, **settings):
    return (
        segment_bouts(scores(values, observed), ONE, BoutRule((BehaviorRule(**settings),)))
        .of("a")
        .tolist()
    )


@pytest.mark.parametrize("decimals", [3, 9])
def test_the_turtle_papers_rule_turns_9_10_and_17_frames_into_none_15_and_22(
    command, tmp_path, decimals
):
    raw = np.zeros(400)
    raw[50:59] = raw[150:160] = raw[300:317] = 0.9
    table = {"recording": "r", "time_s": (np.arange(400) / 30).round(decimals), "breath": raw}
    pd.DataFrame(table).to_csv(tmp_path / "scores.csv", index=False)
    (tmp_path / "rule.toml").write_text(TURTLE_RULE)
    out = tmp_path / "bouts.csv"
    assert command(
        "bouts", tmp_path / "scores.csv", "-o", out, "--recipe", tmp_path / "rule.toml"
    ).ok
    frames = 30 * bouts_of(pd.read_csv(out), "r", "breath")
    assert frames == pytest.approx(np.array([[148, 163], [298, 320]]), abs=0.05)


@given(st.lists(st.booleans(), min_size=1, max_size=80))
def test_the_turtle_papers_rule_agrees_with_counting_frames(middle):
    raw = np.r_[[0] * 12, middle, [0] * 12]
    voted = np.array([raw[max(t - 3, 0) : t + 3].sum() >= 4 for t in range(len(raw))])
    grown = np.array([voted[max(t - 3, 0) : t + 4].any() for t in range(len(raw))])
    expected = [[a, b] for a, b in spans.runs(grown).tolist() if b - a >= 15]
    assert cut(raw, vote_s=6, grow_s=3, least_s=15) == expected


def test_each_step_worked_by_hand():
    assert cut([0, 1, 1, 0, 0, 1, 0, 0, 0, 1], gap_s=3) == [[1, 6], [9, 10]]
    assert cut([0, 1, 1, 0, 0, 1, 0], least_s=2) == [[1, 3]]
    assert cut([0, 1, 1, 1, 0, 1, 0, 1, 1], grow_s=-0.5) == [[1.5, 3.5], [7.5, 9]]
    assert len(cut([0, 0.6, 0.95, 0.6, 0, 0.7, 0.7, 0], peak=0.9)) == 1


def test_no_step_reaches_across_unobserved_time():
    steps = {"smoothing_s": 2, "vote_s": 3, "grow_s": 2, "gap_s": 9}
    assert cut([1, 1, 1, 1, 1, 1, 1], [[0, 3], [4, 7]], **steps) == [[0, 3], [4, 7]]
    assert cut([1, 1, 1, 1, 0, 0, 0], [[0, 3], [4, 7]], **steps) == [[0, 3]]


@pytest.mark.parametrize("exhaustive", [False, True])
def test_a_rivals_flicker_is_dropped_but_its_real_bout_is_not_bridged(exhaustive):
    values = np.eye(3)[[0, 0, 0, 1, 0, 0, 0, 1, 1, 1, 0, 0, 0]]
    rule = BoutRule((BehaviorRule(gap_s=5, least_s=2),) * 3, exhaustive)
    found = segment_bouts(scores(values), THREE, rule)
    assert found.of("a").round().tolist() == [[0, 7], [10, 13]]
    assert found.of("b").round().tolist() == [[7, 10]]


cuts = st.builds(
    BehaviorRule,
    threshold=st.sampled_from([0.2, 0.5, 0.7]),
    **{name: st.sampled_from([0, 2, 5]) for name in ("smoothing_s", "vote_s", "gap_s", "least_s")},
    peak=st.sampled_from([0, 0.8]),
    grow_s=st.sampled_from([-1, 0, 1.5]),
)


@given(st.integers(0, 1000), st.tuples(cuts, cuts, cuts), st.booleans())
def test_exclusive_states_never_overlap_whatever_the_rule(seed, three, exhaustive):
    values = (
        np.random.default_rng(seed).dirichlet([0.3] * (4 - exhaustive), 30)[:, :3].repeat(2, axis=0)
    )
    series = scores(values, [[0, 21], [25, 60]])
    parts = segment_bouts(series, THREE, BoutRule(three, exhaustive)).by_behavior.values()
    covered = spans.union(*parts)
    assert sum(map(spans.total, parts)) == pytest.approx(spans.total(covered))
    assert not len(spans.subtract(covered, series.observed))
    assert not exhaustive or covered == pytest.approx(series.observed)


def flickering(tmp_path):
    """Four recordings of ten bouts, in which every seventh frame is wrong. Three are labelled."""
    true = np.tile(np.repeat([0, 1, 0], [20, 30, 10]), 10)
    predicted = np.where(np.arange(600) % 7 == 3, 1 - true, true)
    parts = [
        {"recording": f"{n}.mp4", "time_s": np.arange(600) / 10, "Feed": predicted}
        for n in range(4)
    ]
    pd.concat(map(pd.DataFrame, parts)).to_csv(tmp_path / "scores.csv", index=False)
    rows = [f"{n},feed,{6 * k + 2},{6 * k + 5}" for n in range(3) for k in range(10)]
    return tmp_path / "scores.csv", scenes.write_labels(tmp_path / "labels.csv", rows)


def test_a_rule_fitted_on_some_recordings_mends_another(tmp_path):
    table, labels = flickering(tmp_path)
    assert len(bouts_of(boutline.bouts(table), "3.mp4", "Feed")) > 80
    found = bouts_of(boutline.bouts(table, fit_to=labels), "3.mp4", "Feed")
    assert found == pytest.approx(6 * np.arange(10)[:, None] + [2, 5], abs=0.45)


def test_bouts_overwrites_no_input(tmp_path):
    table, labels = flickering(tmp_path)
    with pytest.raises(boutline.InputError, match="one of the inputs"):
        boutline.bouts(table, labels, fit_to=labels)


def test_stored_scores_and_their_table_give_the_models_bouts(done, tmp_path):
    boutline.read_scores(done.run.folder).to_csv(tmp_path / "scores.csv", index=False)
    for source in (done.run.folder, tmp_path / "scores.csv"):
        found = boutline.bouts(source, fit_to=done.labels)
        for name in scenes.COLORS:
            expected = bouts_of(done.run.bouts, "new/v3.mp4", name)
            assert bouts_of(found, "new/v3.mp4", name) == pytest.approx(expected, abs=0.1)


def test_missing_rows_and_empty_cells_are_unobserved_and_subjects_stay_apart(tmp_path):
    rows = [f"r;{t};ann;{'' if t == 2 else '0,9'}" for t in (0, 1, 2, 3, 4, 20, 21)]
    path = tmp_path / "scores.csv"
    path.write_text("\n".join(["Recording;time_s;subject;rest", *rows, "r;0;bo;0", "r;1;bo;0"]))
    table = boutline.bouts(path)
    assert bouts_of(table[table.subject == "ann"], "r", "rest").tolist() == [
        [0, 2],
        [3, 5],
        [20, 22],
    ]
    assert table[table.subject == "bo"].behavior.tolist() == ["observed"]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("r,0,0.1\nr,1,7", 'row 3: a is "7", not a score'),
        ("r,0,0.1\nr,1,high", 'row 3: a is "high", not a score'),
        ("r,0,0.1\nr,0,0.2", "row 3: row 2 has the same recording and time"),
        ("r,0,-2\nr,1,-3", 'row 2: a is "-2", not a score'),
        ("r,0,0.1", "no recording with two or more rows"),
    ],
)
def test_bad_scores_are_named(tmp_path, rows, message):
    (tmp_path / "scores.csv").write_text(f"recording,time_s,a\n{rows}")
    with pytest.raises(boutline.InputError, match=message):
        boutline.bouts(tmp_path / "scores.csv")


def test_remarks_are_ignored_and_a_misspelt_ethogram_is_refused(tmp_path):
    (tmp_path / "scores.csv").write_text("recording,time_s,call,remarks\nr,0,1,windy\nR,1,0,\n")
    assert boutline.bouts(tmp_path / "scores.csv").behavior.tolist() == ["observed", "call"]
    (tmp_path / "e.toml").write_text('points = ["calls"]')
    with pytest.raises(boutline.InputError, match="Make them the same"):
        boutline.bouts(tmp_path / "scores.csv", ethogram=tmp_path / "e.toml")


def test_a_subject_keeps_its_spelling_and_any_subjects_overlap_counts(tmp_path):
    rows = [f"a,{t},{subject},0.6,0.4" for subject in "AB" for t in range(10)]
    (tmp_path / "s.csv").write_text("\n".join(["recording,time_s,subject,x,y", *rows]))
    labels = "recording,behavior,start_s,end_s,subject\na,x,0,10,A\na,y,0,10,A\na,x,0,10,B\n"
    (tmp_path / "l.csv").write_text(labels)
    table = boutline.bouts(tmp_path / "s.csv", fit_to=tmp_path / "l.csv")
    assert set(table[table.subject == "A"].behavior) == {"observed", "x", "y"}
