"""Memory cards as cameras leave them: chapters, clocks and raw streams."""

import shutil
from datetime import datetime

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import boutline
from boutline.core.clock import parse_start
from label_files import blank_video, saved


def test_gopro_chapters_are_joined_within_a_folder_and_never_across_a_missing_one(tmp_path):
    names = (
        "a/GH010007 a/GH020007 a/GH010008 b/GH010007 b/GH030007 b/GH040007 c/GP010001 c/GOPR0001"
    )
    for name in names.split():
        blank_video(tmp_path / f"cards/{name}.MP4", 0.2)
    table = boutline.scan(tmp_path / "cards", tmp_path / "recordings.csv")
    table = table[["file", "recording", "group"]].map(lambda name: name.removeprefix("cards/"))
    assert table.to_numpy().tolist() == [
        ["a/GH010007.MP4", "a/GH0007", "a/GH0007"],
        ["a/GH020007.MP4", "a/GH0007", "a/GH0007"],
        ["a/GH010008.MP4", "a/GH010008.MP4", "a/GH010008.MP4"],
        ["b/GH010007.MP4", "b/GH010007.MP4", "b/GH0007"],
        ["b/GH030007.MP4", "b/GH0007 from GH030007", "b/GH0007"],
        ["b/GH040007.MP4", "b/GH0007 from GH030007", "b/GH0007"],
        ["c/GOPR0001.MP4", "c/GP0001", "c/GP0001"],
        ["c/GP010001.MP4", "c/GP0001", "c/GP0001"],
    ]


def test_chapters_that_no_label_names_are_not_taken_for_watched(tmp_path):
    for number in (1, 2, 3):
        blank_video(tmp_path / f"cards/GH0{number}0007.MP4", 4)
    path = saved(tmp_path, "video,behavior,start,end\nGH020007.MP4,feed,1,2")
    summary = boutline.summarize(path, tmp_path / "s", footage=tmp_path / "cards").summary
    assert summary[["observed_s", "bouts"]].to_numpy().tolist() == [[4, 1]]


def test_scan_keeps_the_rate_of_a_raw_stream_for_the_other_commands(cameras, tmp_path, command):
    (cards := tmp_path / "cards").mkdir()
    for name in ("raspberry_pi.h264", "raw_with_rate.h264"):
        shutil.copy(cameras[0] / name, cards)
    ran = command("scan", cards, "-o", cards / "recordings.csv")
    assert not ran.ok
    assert "--fps 30" in ran.err
    for options in (["--fps", 15], []):
        assert command("scan", cards, "-o", cards / "recordings.csv", *options).ok
        assert pd.read_csv(cards / "recordings.csv").duration_s.tolist() == [12, 6]
    path = saved(tmp_path, "video,behavior,start_frame,end_frame\nraspberry_pi,feed,15,45")
    assert boutline.labels(path, footage=cards).table.end_s.tolist() == [12, 3]


@given(st.datetimes(datetime(1990, 1, 1), datetime(2090, 1, 1)))
def test_every_spelling_of_a_start_gives_its_time_of_day_and_never_a_wrong_day(moment):
    moment = moment.replace(microsecond=0)
    for form in ("%Y-%m-%dT%H:%M:%S+02:00", "%d.%m.%Y %H:%M:%S", "%Y:%m:%d %H:%M:%S"):
        assert parse_start(moment.strftime(form)).moment == moment
    for form in ("%m/%d/%Y %I:%M:%S %p", "%d/%m/%Y %H:%M:%S", "%d/%m/%y %H:%M:%S", "%H:%M:%S"):
        start = parse_start(moment.strftime(form))
        assert start.moment == moment if start.dated else start.moment.time() == moment.time()


def test_bouts_carry_the_cameras_clock_and_pool_by_hour(tmp_path):
    blank_video(tmp_path / "cards/a.mp4", 10, creation_time="2024-05-31T23:59:56Z")
    blank_video(tmp_path / "cards/b.mp4", 10, creation_time="2024-06-02T00:10:00Z")
    path = saved(tmp_path, "video,behavior,start,end\na,feed,3,6\na,feed,8,9\nb,feed,1,2")
    result = boutline.summarize(path, tmp_path / "s", footage=tmp_path / "cards", by="hour")
    assert result.each_bout.clock_time[:2].tolist() == [
        "2024-05-31 23:59:59.000",
        "2024-06-01 00:00:04.000",
    ]
    columns = ["value", "observed_s", "bouts", "time_fraction", "mean_duration_s"]
    assert result.pooled[1:][columns].to_numpy().tolist() == [
        ["00", 16, 2, 0.25, 1],
        ["23", 4, 1, 0.25, 3],
    ]
    assert (tmp_path / "s/by_hour.svg").is_file()
    with pytest.raises(boutline.InputError, match="start_time"):
        boutline.summarize(path, tmp_path / "s", by="hour")


def test_clips_that_were_played_in_sequence_keep_their_own_clocks(tmp_path):
    for name, start in ("a", "06:00:00"), ("b", "06:00:10"), ("c", "18:00:00"):
        blank_video(tmp_path / f"cards/{name}.mp4", 10, creation_time=f"2024-05-31T{start}Z")
    rows = ["Observation id,Source,Media duration (s),Behavior,Start (s),Stop (s)"]
    rows += [f"o,player #1:a.mp4;b.mp4;c.mp4,10;10;10,feed,{bout}" for bout in ("8,12", "18,23")]
    path = saved(tmp_path, "\n".join(rows))
    bouts = boutline.summarize(path, tmp_path / "s", footage=tmp_path / "cards").each_bout
    assert bouts[["recording", "duration_s", "censored"]].values.tolist() == [
        ["o from a", 4, False], ["o from a", 2, True], ["c.mp4", 3, True],
    ]  # fmt: skip
    assert bouts.clock_time.str[11:19].tolist() == ["06:00:08", "06:00:18", "18:00:00"]


@pytest.mark.parametrize(("offset", "local"), [("+0200", "06-01 01:00"), ("-03:30", "05-31 19:30")])
def test_a_phone_that_states_its_offset_gives_local_time(tmp_path, offset, local):
    tags = {"creation_time": "2024-05-31T23:00:00Z", "com.samsung.android.utc_offset": offset}
    blank_video(tmp_path / "a.mp4", 0.2, **tags)
    assert boutline.scan(tmp_path).start_time[0] == f"2024-{local}:00"


def test_scan_fills_in_starts_and_keeps_a_corrected_one(tmp_path):
    for name in "ab":
        blank_video(tmp_path / f"{name}.mp4", 0.2, creation_time="2024-05-31T08:00:00Z")
    table = saved(tmp_path, "Filename;Start time\na.mp4;31.05.2024 10:00", "recordings.csv")
    found = boutline.scan(tmp_path, table)["Start time"]
    assert found.tolist() == ["31.05.2024 10:00", "2024-05-31 08:00:00"]
    with pytest.raises(boutline.InputError, match='row 2: start_time "dawn" is no time'):
        boutline.scan(saved(tmp_path, "file,start_time\na.mp4,dawn", "other.csv"))
