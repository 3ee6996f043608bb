"""`summarize` and `compare`, against examples worked by hand and scikit-learn."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import cohen_kappa_score

import boutline
import scenes
from boutline.core import spans
from scenes import write_labels

DIVES = """recording,subject,behavior,start_s,end_s
r,,observed,10,100
r,,observed,200,290
r,ann,breath,20,30
r,Ann,breath,50,60
r,ann,call,40,40
r,ann,breath,195,210
r,bo,call,250,250
s,,observed,0,60
"""


def test_a_summary_worked_by_hand(tmp_path):
    (tmp_path / "labels.csv").write_text(DIVES)
    result = boutline.summarize(tmp_path / "labels.csv", tmp_path / "out", by="subject", bin_s=55)
    rows = result.summary.set_index(["recording", "subject", "behavior"])
    columns = ["observed_s", "bouts", "rate_per_hour", "mean_duration_s", "mean_interval_s"]
    columns += ["latency_s", "censored_bouts"]
    assert rows.loc[("r", "ann", "breath"), columns].tolist() == [180, 3, 40, 10, 75, 10, 1]
    assert rows.loc[("r", "bo", "breath"), "bouts"] == rows.loc[("s", "", "call"), "bouts"] == 0
    assert np.isnan(rows.loc[("r", "bo", "breath"), "latency_s"]), "never seen is not zero latency"
    assert result.each_bout.query("behavior == 'breath'").censored.tolist() == [False, False, True]
    assert result.transitions[["from", "to", "count"]].values.tolist() == [["breath", "breath", 1]]
    bins = result.bins.query("subject == 'ann' and behavior == 'breath'")
    assert bins[["bin_start_s", "observed_s", "bouts"]].values.tolist() == [
        [0, 45, 2], [55, 45, 0], [165, 20, 1], [220, 55, 0], [275, 15, 0],
    ]  # fmt: skip
    assert (bins.time_fraction * bins.observed_s).tolist() == pytest.approx(
        [15, 5, 10, 0, 0], abs=1e-3
    )
    pooled = result.pooled.set_index(["value", "behavior"])
    assert pooled.loc[("all", "breath"), "rate_per_hour"] == pytest.approx(2 * 3600 / 420)
    assert np.isnan(pooled.loc[("ann", "breath"), "rate_per_hour_low"]), "one group, no interval"
    assert (tmp_path / "out/rates.pdf").read_bytes().startswith(b"%PDF")
    assert "Bouts per hour" in (tmp_path / "out/rates.svg").read_text(encoding="utf-8")


def test_no_rate_is_given_until_something_says_how_long_was_watched(done, tmp_path):
    blind = boutline.summarize(done.labels, tmp_path).summary.query("behavior == 'feed'")
    assert blind.bouts.tolist() == [2, 2, 2]
    assert blind[["observed_s", "rate_per_hour", "time_fraction"]].isna().all(axis=None)
    known = boutline.summarize(done.labels, tmp_path, footage=done.footage).summary
    assert known.query("behavior == 'feed'").rate_per_hour.tolist() == [600] * 3


def test_a_scanned_table_joins_chapters_without_the_videos(command, tmp_path):
    table = tmp_path / "recordings.csv"
    rows = ["1.mp4,a,N,60,1,ok", "2.mp4,a,N,60,1,ok", "3.mp4,b,S,30,1,ok"]
    table.write_text("\n".join(["file,recording,site,duration_s,frames,status", *rows]))
    labels = write_labels(tmp_path / "l.csv", ["1.mp4,x,50,60", "2.mp4,x,0,5", "3.mp4,x,1,2"])
    assert command("summarize", labels, "--footage", table, "--by", "Site", "-o", tmp_path / "o").ok
    pooled = pd.read_csv(tmp_path / "o/pooled.csv").set_index("value")
    assert pooled.loc["N", ["observed_s", "bouts", "mean_duration_s"]].tolist() == [120, 1, 15]


def test_intervals_resample_groups_not_recordings(tmp_path):
    rows = [f"{n},observed,0,100" for n in range(40)]
    rows += [f"{n},x,5,{15 + 20 * (n % 4)}" for n in range(40)]
    labels, table = write_labels(tmp_path / "l.csv", rows), tmp_path / "recordings.csv"
    table.write_text("\n".join(["file,group", *(f"{n},{n % 4}" for n in range(40))]))
    alone, grouped = (
        boutline.summarize(labels, tmp_path / "out", footage=footage).pooled.iloc[0]
        for footage in (None, table)
    )
    assert alone.time_fraction == grouped.time_fraction == pytest.approx(0.4)
    assert grouped.time_fraction_low < 0.15 < 0.28 < alone.time_fraction_low
    assert alone.rate_per_hour_low == pytest.approx(25.7, abs=0.1), "Poisson, for 40 in 4,000 s"


def test_summarizing_predictions_gives_their_own_summary(done, tmp_path):
    again = boutline.summarize(done.run.folder / "bouts.csv", tmp_path).summary
    columns = ["recording", "behavior", "observed_s", "bouts", "time_fraction", "latency_s"]
    pd.testing.assert_frame_equal(again[columns], done.run.summary[columns], atol=2e-3)


def test_kappa_is_that_of_scikit_learn_over_the_frames_that_both_observed(tmp_path):
    random = np.random.default_rng(0)
    first = random.random(300) < 0.3
    second = first ^ (random.random(300) < 0.1)
    paths = [
        write_labels(
            tmp_path / f"{start}.csv",
            scenes.rows_of(
                "r", [("observed", start, start + 10), *(("x", *b / 25) for b in spans.runs(on))]
            ),
        )
        for start, on in ((0, first), (2, second))
    ]
    row = boutline.compare(*paths, tmp_path / "out").agreement.iloc[0]
    assert row.observed_s == 8
    assert row.kappa == pytest.approx(cohen_kappa_score(first[50:250], second[50:250]), abs=1e-5)


def test_event_agreement_worked_by_hand(command, tmp_path):
    truth = ["r,observed,0,99", "r,x,1,2", "r,x,10,20", "r,x,30,31", "lone,x,1,2"]
    other = ["R,X,0.7,0.9", "R,X,1.3,2", "R,X,12,20", "R,X,50,51"]
    paths = write_labels(tmp_path / "a.csv", truth), write_labels(tmp_path / "b.csv", other)

    def matched(*options):
        result = command("compare", *paths, "-o", tmp_path / "out", *options)
        assert 'did not both observe it: "lone"' in result.err
        return pd.read_csv(tmp_path / "out/agreement.csv").iloc[0]

    row = matched()
    assert row[["truth_bouts", "other_bouts", "matched_bouts"]].tolist() == [3, 4, 2]
    figures = row[["event_precision", "event_recall", "event_f1", "count_error"]].tolist()
    assert figures == pytest.approx([2 / 4, 2 / 3, 4 / 7, 1 / 3], abs=1e-5)
    assert matched("--onsets-only").matched_bouts == 1
    assert matched("--onsets-only", "--tolerance", "2").matched_bouts == 2


def test_compare_repeats_the_evaluations_figures(done, tmp_path):
    result = boutline.compare(done.labels, done.run.folder / "evaluation/bouts.csv", tmp_path)
    measured, expected = (
        table.query("metric == 'event_f1' and behavior != ''").value.tolist()
        for table in (result.pooled, done.run.evaluation.metrics)
    )
    assert measured == expected


def test_nothing_in_common_is_an_error(tmp_path):
    paths = [write_labels(tmp_path / f"{name}.csv", [f"{name},x,1,2"]) for name in "ab"]
    with pytest.raises(boutline.InputError, match="No time was observed in both"):
        boutline.compare(*paths, tmp_path / "out")


def test_a_subject_that_was_watched_and_never_scored_is_missed(tmp_path):
    watched = "recording,behavior,start_s,end_s,subject\nr,observed,0,99,\ns,observed,0,99,\n"
    (tmp_path / "b.csv").write_text(watched + "r,x,1,2,A\n")
    (tmp_path / "a.csv").write_text(watched + "r,x,1,2,A\nr,x,5,6,B\ns,x,1,2,A\n")
    table = boutline.compare(tmp_path / "a.csv", tmp_path / "b.csv", tmp_path / "out").agreement
    rows = table[["recording", "subject", "matched_bouts"]].values.tolist()
    assert sorted(rows) == [["r", "A", 1], ["r", "B", 0], ["s", "A", 0]]


def test_a_pooled_rate_never_rests_on_only_some_of_its_bouts(tmp_path):
    labels = write_labels(tmp_path / "l.csv", ["r,x,1,2", "s,observed,0,9", "s,x,1,4"])
    row = boutline.summarize(labels, tmp_path / "out").pooled.iloc[0]
    assert (row.bouts, row.mean_duration_s, np.isnan(row.rate_per_hour)) == (2, 2, True)


def test_a_bout_on_the_edge_of_a_bin_belongs_to_the_later_one(tmp_path):
    labels = write_labels(tmp_path / "l.csv", ["r,observed,0,1", "r,x,0.3,0.6"])
    bins = boutline.summarize(labels, tmp_path / "out", bin_s=0.1).bins
    assert bins.query("bouts == 1").bin_start_s.tolist() == [0.3]


def test_an_animal_takes_the_others_watched_time_only_if_that_loses_none_of_its_bouts(tmp_path):
    def summary(*rows):
        lines = ["recording,subject,behavior,start_s,end_s", "r,ann,observed,0,30", *rows]
        (tmp_path / "labels.csv").write_text("\n".join(lines))
        table = boutline.summarize(tmp_path / "labels.csv", tmp_path / "out").summary
        return table.set_index("subject").loc["bo", ["observed_s", "bouts"]].tolist()

    assert summary("r,bo,feed,10,20") == [30, 1]
    with pytest.raises(boutline.InputError, match='row 4: "bo" has no "observed" row'):
        summary("r,bo,feed,10,20", "r,bo,feed,40,50")
    assert summary("r,bo,feed,10,20", "r,bo,feed,40,50", "r,bo,observed,0,60") == [60, 2]


def test_results_give_their_grades_and_a_whole_paragraph_and_heed_an_edited_table(
    done, tmp_path, summary
):
    out = shutil.copytree(done.footage.parent, tmp_path / "study") / "out"
    card = json.loads((out / "sources.json").read_bytes())
    card["card"]["verdicts"]["rest"]["grade"] = "poor"
    (out / "sources.json").write_text(json.dumps(card))
    rows = "v0.mp4,n,x", "v1.mp4,n,x", "v2.mp4,s,y", "new/v3.mp4,s,y"
    (out.parent / "footage/recordings.csv").write_text("\n".join(["file,site,group", *rows]))
    result = boutline.summarize(out, tmp_path / "summary", by="site")
    rest = result.pooled.query("behavior == 'rest'")
    assert rest[["value", "groups", "grade"]].values.tolist() == [
        ["all", 2, "poor"], ["n", 1, "poor"], ["s", 1, "poor"],
    ]  # fmt: skip
    assert 'class="grade poor"' in (tmp_path / "summary/report.html").read_text("utf-8")
    assert "[" not in result.methods
    for fact in (
        "trained on 36 s of 3 recordings",
        "found 6 of 6 scored bouts",
        "In the 36 s that a person",
    ):
        assert fact in result.methods
