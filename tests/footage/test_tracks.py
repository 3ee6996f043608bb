"""Classifying each animal in its own box."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import boutline
import scenes
from boutline.core import spans
from boutline.core.diagnostics import Diagnostics
from boutline.core.tracks import Track, around, grown, squared
from boutline.footage.recordings import find_recordings, index_parts
from boutline.footage.tracks import Tracks
from boutline.formats.tracks import read_track_file
from boutline.labelling.study import StudyInputs, load_study
from boutline.video.frames import read_frames
from boutline.video.index import index_video
from boutline.video.write import write_video

LENGTH_S = 9.6
HEADER = "recording,subject,time_s,x1,y1,x2,y2"


def script(number):
    """Bo is out of sight from 6.4 to 8 s."""
    late = 1.6 * (number % 2)
    return {
        "Al": [("feed", late, 3.2 + late), ("rest", 6.4, 8)],
        "Bo": [("rest", 1.6, 4.8), ("feed", 8, 9.6)],
    }


def box_of(subject, time_s):
    left, top = (4 + 2 * time_s, 4) if subject == "Al" else (100 - 2 * time_s, 36)
    return np.array([left, top, left + 24, top + 24])


def film(path, number):
    def pictures():
        for time_s in np.arange(round(LENGTH_S * scenes.RATE)) / scenes.RATE:
            picture = np.full((64, 128, 3), 30, np.uint8)
            for subject, bouts in script(number).items():
                x1, y1, x2, y2 = box_of(subject, time_s).astype(int)
                doing = [name for name, start, end in bouts if start <= time_s + 0.05 < end]
                if subject == "Al" or not 6.4 <= time_s + 0.05 < 8:
                    picture[y1:y2, x1:x2] = scenes.COLORS[doing[0]] if doing else 150
            yield picture

    write_video(path, pictures(), scenes.RATE)


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pair")
    labels, tracks = [f"{scenes.HEADER},subject"], [HEADER]
    for number in range(4):
        film(folder / f"footage/{number}.mp4", number)
        # Two files alike would be held out together.
        with (folder / f"footage/{number}.mp4").open("ab") as file:
            file.write(b"\0\0\0\x09free" + bytes([number]))
        for subject, times_s in (("Al", [0, 9.5]), ("Bo", [0, 3, 6.3, 8, 9.5])):
            rows = (",".join(map(str, [t, *box_of(subject, t)])) for t in times_s)
            tracks += [f"{number}.mp4,{subject},{row}" for row in rows]
            scored = scenes.rows_of(number, script(number)[subject]) if number < 3 else []
            labels += [f"{row},{subject.lower()}" for row in scored]
        tracks.append(f"{number}.mp4,Bo,6.4,,,,")
    (folder / "labels.csv").write_text("\n".join(labels))
    (folder / "tracks.csv").write_text("\n".join([*tracks, "elsewhere.mp4,Cy,0,1,1,9,9"]))
    return folder / "footage", folder / "labels.csv", folder / "tracks.csv"


@pytest.mark.parametrize("kind", ["recipe", "motion_recipe", "tuning_recipe", "clip_recipe"])
def test_two_animals_get_their_own_bouts(pair, tmp_path, machine, classifiers, request, kind):
    footage, labels, tracks = pair
    options = {"recipe": request.getfixturevalue(kind), "tracks": tracks, "machine": machine}
    options["backbone"] = classifiers["resnet"] if kind == "tuning_recipe" else None
    if kind == "clip_recipe":
        options["recipe"] = options["recipe"]("panaf500", epochs=3)
    run = boutline.run(footage, labels, tmp_path / "out", scores_table=True, **options)
    for table, number in ((run.bouts, 3), (run.evaluation.bouts, 0)):
        for subject, bouts in script(number).items():
            subject_rows = table[(table.recording == f"{number}.mp4") & (table.subject == subject)]
            found = subject_rows[subject_rows.behavior != "observed"]
            assert found.behavior.tolist() == [bout[0] for bout in bouts]
            expected = np.array([bout[1:] for bout in bouts])
            assert found[["start_s", "end_s"]].to_numpy() == pytest.approx(expected, abs=0.45)
    watched_s = run.summary.groupby("subject").observed_s.max().to_dict()
    assert watched_s == pytest.approx({"Al": 9.6, "Bo": 8.0})
    assert set(pd.read_csv(run.folder / "scores.csv").subject) == {"Al", "Bo"}
    assert '"3.mp4: Bo"' in (run.folder / "report.html").read_text(encoding="utf-8")

    again = boutline.predict(run.model, footage, tmp_path / "p", tracks=tracks, machine=machine)
    unlabelled = (table.query("recording == '3.mp4'") for table in (again.bouts, run.bouts))
    pd.testing.assert_frame_equal(*unlabelled, atol=0.01)
    maps = boutline.explain(
        run.model, footage, tmp_path / "maps", labels=labels, tracks=tracks, machine=machine
    )
    assert set(maps.frames.subject) == {"Al", "Bo"}
    with pytest.raises(boutline.InputError, match="trained on single animals"):
        boutline.predict(run.model, footage, tmp_path / "whole", machine=machine)


def study_of(pair, tmp_path, rows):
    (tmp_path / "labels.csv").write_text("\n".join([f"{scenes.HEADER},subject", *rows]))
    diagnostics = Diagnostics(quiet=True)
    study = load_study(StudyInputs(pair[0], tmp_path / "labels.csv", tracks=pair[2]), diagnostics)
    return {
        labelled.subject: labelled.bouts.of("feed").tolist() for labelled in study.labelled
    }, diagnostics


def test_a_label_without_a_subject_goes_to_the_only_animal_present(pair, tmp_path):
    assert study_of(pair, tmp_path, ["0,feed,6.4,8,"])[0] == {"Al": [[6.4, 8]], "Bo": []}
    with pytest.raises(boutline.InputError, match='row 2: "Al" and "Bo" are both in "0" at 6'):
        study_of(pair, tmp_path, ["0,feed,6,8,"])
    with pytest.raises(boutline.InputError, match='no track of "Cy"'):
        study_of(pair, tmp_path, ["0,feed,6,8,Cy"])


def test_training_loses_no_bout_to_another_animals_watched_time(pair, tmp_path):
    rows = ["0,observed,0,4,Al", "0,feed,1,2,Al", "0,feed,8,9,Bo"]
    with pytest.raises(boutline.InputError, match='row 4: "Bo" has no "observed" row'):
        study_of(pair, tmp_path, rows)
    assert study_of(pair, tmp_path, [*rows, "0,observed,0,9,Bo"])[0]["Bo"] == [[8, 9]]


def test_an_animal_that_no_label_names_is_unscored(pair, tmp_path):
    found, diagnostics = study_of(pair, tmp_path, ["0,observed,0,9,", "0,feed,1,2,Al"])
    assert found == {"Al": [[1, 2]]}
    assert any('No label names "0.mp4: Bo"' in note for note in diagnostics.notes)


def test_a_whole_picture_model_refuses_tracks(done, pair, tmp_path, command):
    ran = command("predict", done.run.model, pair[0], "--tracks", pair[2], "-o", tmp_path / "o")
    assert "trained on whole pictures" in ran.err


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (["a,x,0,10,10,5,20"], "row 2: the box from"),
        (["a,x,0,0.1,0.1,0.5,0.9"], "not as shares"),
        (["a,x,0,1,1,9,9", "a,X,0,2,2,9,9"], "another box at this time, in row 2"),
        (["a,,0,1,1,9,9"], "subject is empty"),
        (["a,x,0,1,,9,9"], 'y1 "" is not a number'),
    ],
)
def test_bad_tracks_are_refused_by_row(tmp_path, rows, message):
    (tmp_path / "t.csv").write_text("\n".join([HEADER, *rows]))
    with pytest.raises(boutline.InputError, match=message):
        read_track_file(tmp_path / "t.csv")


def test_a_long_wait_is_an_absence_but_a_sparse_track_is_not():
    def present(*times_s):
        return Track.through(np.array(times_s), np.ones((len(times_s), 4))).present.tolist()

    assert present(0, 1, 2, 8, 60, 61) == [[0, 8], [60, 61]]
    assert present(0, 3600) == [[0, 3600]]


corners = st.tuples(*[st.integers(-20, 90)] * 2, *[st.integers(1, 80)] * 2).map(
    lambda box: np.array([box[0], box[1], box[0] + box[2], box[1] + box[3]], float)
)


@given(corners, st.floats(1, 2))
def test_a_crop_lies_in_the_frame_and_holds_what_is_seen_of_the_box(box, factor):
    seen = box.clip(0, [100, 60] * 2)
    for crop in (squared(box, factor, (100, 60)), grown(box, factor, (100, 60))):
        assert crop.clip(0, [100, 60] * 2) == pytest.approx(crop)
        assert (crop[2:] > crop[:2]).all()
        assert around(np.array([crop, seen])) == pytest.approx(crop)


def test_frames_found_by_seeking_are_those_read_in_order(cameras):
    folder, truths = cameras
    sought = 0
    for name in (n for n, truth in truths.items() if truth["outcome"] in ("ok", "partial")):
        index = index_video(folder / name)
        sought += index.places is not None and index.keys.sum() > 2
        in_order = {frame.time_s: frame.picture(32, 24) for frame in read_frames(index)}
        for time_s in list(in_order)[:: -max(len(in_order) // 3, 1)]:
            found = {f.time_s: f for f in read_frames(index, spans.as_spans([time_s, time_s]))}
            assert np.array_equal(found[time_s].picture(32, 24), in_order[time_s]), name
    assert sought > 5


def test_labels_without_a_track_are_reported(pair, tmp_path):
    _, diagnostics = study_of(pair, tmp_path, ["0,feed,1,2,Bo", "0,feed,7,7.5,Bo", "0,feed,7,8,Al"])
    assert any("1 labelled bout (first: " in note and "row 3" in note for note in diagnostics.notes)


def followed(tmp_path, footage, rows):
    (tmp_path / "t.csv").write_text("\n".join([HEADER, *rows]))
    diagnostics = Diagnostics(quiet=True)
    [recording] = find_recordings(footage, diagnostics)
    tracks = Tracks(tmp_path / "t.csv", [recording], diagnostics)
    subjects = tracks.follow(recording, index_parts(recording, diagnostics))
    return {name: parts[0].track.present.tolist() for name, parts in subjects.items()}, diagnostics


def test_a_box_outside_the_picture_is_an_absence_and_all_outside_a_failure(pair, tmp_path):
    rows = ["0,a,0,1,1,9,9", "0,a,1,-5,1,3,9", "0,a,2,-20,1,-9,9", "0,b,0,900,500,990,590"]
    present, diagnostics = followed(tmp_path, pair[0] / "0.mp4", rows)
    assert present == {"a": [[0, 1]], "b": []}
    assert ["outside the 128 by 64 pixels" in failure for failure in diagnostics.failures] == [True]


def test_tracks_of_two_chapters_are_joined_only_where_they_meet(pair, tmp_path):
    table = tmp_path / "chapters.csv"
    table.write_text(f"file,recording\n{pair[0] / '0.mp4'},r\n{pair[0] / '1.mp4'},r")
    times = {"a": [(0, 8), (0, 9.5), (1, 0), (1, 1)], "b": [(0, 0), (0, 2), (1, 1), (1, 2)]}
    rows = [
        f"{file}.mp4,{name},{t},1,1,9,9"
        for name, sightings in times.items()
        for file, t in sightings
    ]
    present, _ = followed(tmp_path, table, rows)
    assert np.round(present["a"], 3).tolist() == [[8, 10.6]]
    assert np.round(present["b"], 3).tolist() == [[0, 2], [10.6, 11.6]]


def test_two_names_that_fit_one_video_are_refused(pair, tmp_path):
    with pytest.raises(boutline.InputError, match="both fit one video"):
        followed(tmp_path, pair[0] / "0.mp4", ["0.mp4,a,0,1,1,9,9", "footage/0.mp4,b,0,1,1,9,9"])


def test_compare_leaves_out_a_tracked_animal_that_nobody_scored(tmp_path):
    header, model = f"{scenes.HEADER},subject", ["v,observed,0,9,{}", "v,feed,1,2,{}"]
    (tmp_path / "a.csv").write_text(f"{header}\nv,feed,1,2,Al")
    rows = [row.format(name) for name in ("Al", "Bo") for row in model]
    (tmp_path / "b.csv").write_text("\n".join([header, *rows]))
    result = boutline.compare(tmp_path / "a.csv", tmp_path / "b.csv", tmp_path / "out")
    assert result.agreement.subject.tolist() == ["Al"]
    assert any("v: Bo" in note for note in result.notes)
