"""What an edge cuts off, and what counts as one bout. Every value is worked out by hand."""

import numpy as np
import pytest

import boutline
from scenes import HEADER


def row_of(table, **cells):
    (row,) = table[(table[list(cells)] == list(cells.values())).all(axis=1)].itertuples()
    return row


def test_the_last_dive_counts_although_it_was_cut_off(summary):
    result = summary("a,observed,0,1800", "a,breath,10,11", "a,breath,21,22", "a,breath,32,33")
    assert result.pooled.mean_interval_s[0] == result.summary.mean_interval_s[0] == 1797 / 3
    dives = result.each_interval[["duration_s", "start_seen", "end_seen"]].values.tolist()
    assert dives == [[10, False, True], [10, True, True], [10, True, True], [1767, True, False]]
    assert result.curves.query("of == 'interval'").survival.tolist() == pytest.approx([1 / 3] * 2)


def test_without_a_known_end_the_time_between_bouts_is_not_given(summary):
    result = summary("a,breath,10,11", "a,breath,21,22")
    assert result.pooled[["mean_interval_s", "median_interval_s"]].isna().all(axis=None)
    assert result.each_bout.interval_before_s[1] == 10


@pytest.mark.parametrize("slip_s", [0, 0.001])
def test_coming_back_into_view_is_no_onset(summary, tmp_path, slip_s):
    seen = [(0, 600), (610, 1200), (1210, 1800), (1810, 3600)]
    rows = [f"a,observed,{a},{b}" for a, b in seen] + [f"a,rest,{a},{b - slip_s}" for a, b in seen]
    result = summary(*rows)
    row = row_of(result.pooled, behavior="rest")
    assert (row.bouts, row.rate_per_hour, np.isnan(row.mean_duration_s)) == (1, 0, True)
    assert row.mean_duration_s_low == pytest.approx(3570, abs=0.01)
    assert result.each_bout.resumed.tolist() == [False, True, True, True]
    assert result.transitions.empty
    assert "at least <b>3,570</b>" in (tmp_path / "out/report.html").read_text("utf-8")


def test_a_latency_that_was_not_seen_says_why_and_is_used_as_censored(summary):
    result = summary(
        *("a,observed,0,100", "a,observed,500,600", "a,feed,510,520"),
        *("b,observed,50,200", "b,feed,40,60", "c,observed,0,200"),
        *("d,observed,0,200", "d,feed,150,160"),
    )
    table = result.summary.fillna({"latency_s": -1, "latency_at_least_s": -1})
    assert table[["latency_s", "latency_at_least_s", "latency_status"]].values.tolist() == [
        [-1, 100, "after unwatched time"],
        [-1, -1, "already under way"],
        [-1, 200, "never seen"],
        [150, -1, "seen"],
    ]
    row = row_of(result.pooled, behavior="feed")
    assert (row.latencies, row.censored_latencies, row.latency_limit_s) == (3, 2, 200)
    assert row.mean_latency_s == 150 + 50 / 2
    assert result.wide.feed_latency_seen.fillna(-1).tolist() == [0, -1, 0, 1]


def test_latency_from_an_event_of_the_animal_or_of_its_recording(summary):
    rows = ["a,observed,0,100,", "a,Start,10,10,", "a,peck,5,5,x", "a,peck,25,25,x", "a,peck,9,9,y"]
    rows += ["b,observed,0,100,", "b,start,20,20,z", "b,peck,50,50,z"]
    rows += ["c,observed,0,100,", "c,peck,1,1,w"]
    result = summary(*rows, header=f"{HEADER},subject", latency_from="START")
    pecks = result.wide.set_index("subject")[["peck_latency_s", "peck_latency_seen"]]
    assert pecks.fillna(-1).values.tolist() == [[15, 1], [90, 0], [30, 1], [-1, -1]]
    assert any('"c: w" has no "Start"' in note for note in result.notes)
    with pytest.raises(boutline.InputError, match='names "go", but the labels have only'):
        summary(*rows, header=f"{HEADER},subject", latency_from="go")


def test_modifiers_keep_bouts_apart_and_shared_time_counts_once(summary):
    rows = [f"a,feed,10,10,chick{number}" for number in (1, 2, 3, 3)]
    rows += ["a,groom,100,130,F1", "a,groom,130,160,M1", "a,groom,150,170,f1", "a,groom,160,165,M1"]
    result = summary("a,observed,0,1000,", *rows, header=f"{HEADER},modifiers")
    assert result.pooled.bouts.tolist() == [3, 3]
    groom = row_of(result.summary, behavior="groom")
    assert (groom.total_s, groom.mean_interval_s) == (70, 930)
    assert groom.mean_duration_s == pytest.approx((30 + 35 + 20) / 3)
    assert result.each_bout.modifiers.tolist()[3:] == ["F1", "M1", "F1"]


def test_point_events_do_not_interrupt_the_states(summary):
    rows = "a,rest,0,200", "a,call,100,100", "a,feed,200,400", "a,call,300,300", "a,travel,400,600"
    table = summary("a,observed,0,600", *rows).transitions
    assert table[["from", "to", "count"]].values.tolist() == [
        ["call", "call", 1], ["feed", "travel", 1], ["rest", "feed", 1],
    ]  # fmt: skip


def test_a_gap_in_exclusive_states_is_pointed_out(summary):
    def notes(*rows):
        return " ".join(summary("v,observed,0,10", *rows).notes)

    assert '1 s of the 10 s watched is in no state, in 1 gap: 4 to 5 s in "v"' in notes(
        "v,feed,0,4", "v,rest,5,10"
    )
    assert not notes("v,feed,0,4.999", "v,rest,5,10")
    assert not notes("v,feed,1,2", "v,rest,5,6")


def test_a_bout_criterion_joins_and_drops_but_not_across_unwatched_time(summary):
    rows = ["a,observed,0,50", "a,observed,51,100", *(f"a,peck,{s},{s}" for s in (5, 6, 7, 20))]
    rows += [f"a,feed,{times}" for times in ("10,12", "13,15", "30,31", "49,50", "51,52")]
    result = summary(*rows, gap_s={"": 2, "peck": 1.5}, least_s={"feed": 3})
    assert result.each_bout[["behavior", "start_s", "duration_s"]].values.tolist() == [
        ["feed", 10, 5], ["feed", 49, 1], ["feed", 51, 1], ["peck", 5, 2], ["peck", 20, 0],
    ]  # fmt: skip
    assert row_of(result.pooled, behavior="peck").mean_duration_s == 1
    assert '2 s ("feed"), 1.5 s ("peck") apart were joined' in result.methods
    assert summary(*rows, gap_s=1).pooled.bouts.tolist() == [4, 4], "a pause of just that stays"
    assert summary(*rows, gap_s=2).pooled.bouts.tolist() == [3, 4], "point events must be named"


def test_joined_bouts_of_exclusive_states_share_no_time(summary):
    rows = "a,observed,0,100", "a,feed,0,40", "a,rest,40,45", "a,feed,49,100"
    table = summary(*rows, gap_s=10).summary
    assert table[["bouts", "total_s"]].values.tolist() == [[1, 95], [1, 5]]
    assert summary(*rows, gap_s=10, least_s=6).summary.total_s.tolist() == [100, 0]


@pytest.mark.parametrize("length_s", [120, 840, 36000])
def test_labels_that_stop_against_their_rhythm_are_asked_about(summary, length_s):
    def every(step, until):
        starts_s = np.arange(step / 2, until, step) * length_s
        rows = (f"a.mp4,feed,{start_s},{start_s + 0.5}" for start_s in starts_s)
        return summary(*rows, footage=f"file,duration_s\na.mp4,{length_s}")

    with pytest.raises(boutline.InputError, match=r"its last .* has no labels"):
        every(1 / 90, 1 / 3)
    assert every(1 / 90, 1).pooled.bouts[0] == 90
    assert every(1 / 6, 1 / 3).pooled.observed_s[0] == length_s, "two bouts have no rhythm"


def test_so_is_a_chapter_without_rows(summary):
    table = "file,recording,duration_s\n" + "\n".join(f"{n}.mp4,nest,100" for n in (1, 2, 3))

    def feeds(*starts_s):
        return summary(*(f"{n}.mp4,feed,{s},{s}" for n in (1, 3) for s in starts_s), footage=table)

    with pytest.raises(boutline.InputError, match=r'its chapter "2\.mp4" has no labels'):
        feeds(*range(5, 100, 5))
    assert feeds(10, 80).pooled.observed_s[0] == 300


CHAPTERS = (
    "am.mp4,observed,0,600",
    "pm.mp4,observed,0,600",
    "am.mp4,feed,500,510",
    "pm.mp4,feed,100,110",
)


def chapters(column, first, second):
    return (
        f"file,recording,duration_s,{column}\nam.mp4,nest1,600,{first}\npm.mp4,nest1,600,{second}"
    )


def test_each_chapter_has_its_own_treatment(summary):
    table = chapters("treatment", "control", "playback")
    pooled = summary(*CHAPTERS, footage=table, by="treatment").pooled
    assert pooled[["value", "observed_s", "bouts", "groups"]].values.tolist() == [
        ["all", 1200, 2, 1], ["control", 600, 1, 1], ["playback", 600, 1, 1],
    ]  # fmt: skip
    assert summary(*CHAPTERS, footage=table).summary.treatment.tolist() == ["control; playback"]
    table = chapters("treatment", "control", "")
    assert summary(*CHAPTERS, footage=table, by="treatment").pooled.bouts.tolist() == [2, 2]


@pytest.mark.parametrize(
    ("second", "clock", "pause_s"),
    [("18:00:00", "18:01:40", -1), ("06:10:01", "06:11:40", 190), ("06:00:00", "06:11:40", 190)],
)
def test_files_that_do_not_follow_each_other_have_their_own_clocks(summary, second, clock, pause_s):
    table = chapters("start_time", "2024-05-31 06:00:00", f"2024-05-31 {second}")
    result = summary(*CHAPTERS, footage=table, by="hour")
    assert result.each_bout.clock_time.str[11:19].tolist() == ["06:08:20", clock]
    assert result.each_bout.interval_before_s.fillna(-1).tolist() == [-1, pause_s]
    assert set(result.pooled.value) == {"all", "06", clock[:2]}
