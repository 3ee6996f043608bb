"""The whole pipeline, on drawn scenes with a tiny backbone."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest

import boutline
import reviews
import scenes
from boutline.models.backbone import Backbone
from boutline.video.write import write_video
from scenes import bouts_of


def figure(evaluation, metric, behavior=""):
    return evaluation.metrics.set_index(["behavior", "metric"]).loc[behavior, metric]


def assert_found(table, recording, script):
    for name in {bout[0] for bout in script}:
        expected = np.array([bout[1:] for bout in script if bout[0] == name])
        assert bouts_of(table, recording, name) == pytest.approx(expected, abs=0.25), name


def test_exclusive_states_and_point_events_are_found_in_new_footage(done):
    assert_found(done.run.bouts, "new/v3.mp4", scenes.taking_turns(3))
    assert_found(done.run.evaluation.bouts, "v1.mp4", scenes.taking_turns(1))
    assert "new/v3.mp4" not in set(done.run.evaluation.bouts.recording)
    row = done.run.summary.set_index(["recording", "behavior"]).loc["new/v3.mp4", "feed"]
    assert (row.observed_s, row.bouts, row.rate_per_hour) == pytest.approx((12, 2, 600))


def test_overlapping_states_are_found_together(tmp_path, options):
    def script(number):
        return [("feed", 1, 5 + number), ("rest", 3, 8 + number)]

    result = boutline.evaluate(*scenes.make_study(tmp_path, script), tmp_path / "out", **options)
    assert_found(result.bouts, "v0.mp4", script(0))


def test_a_behavior_that_shows_only_in_its_direction_is_learned(tmp_path, options):
    rows, (y, x) = [], np.mgrid[:48, :64]
    for number in range(3):
        across = np.tile(np.r_[10:54:2.2, 54:10:-2.2], 4) + number
        discs = [(x - middle) ** 2 + (y - 20 - 4 * number) ** 2 < 90 for middle in across]
        pictures = (
            np.where(disc[..., None], (250, 30, 30), 100).astype(np.uint8) for disc in discs
        )
        write_video(tmp_path / f"footage/{number}.mp4", pictures, scenes.RATE)
        rows += [f"{number}.mp4,{('right', 'left')[n % 2]},{2 * n},{2 * n + 2}" for n in range(8)]
    labels = scenes.write_labels(tmp_path / "labels.csv", rows)
    result = boutline.evaluate(tmp_path / "footage", labels, tmp_path / "out", **options)
    assert figure(result, "top1").value > 0.85


def sorted_clips(folder, shuffle):
    shown = np.resize(list(scenes.COLORS), 45)
    filed = np.random.default_rng(0).permutation(shown) if shuffle else shown
    rows = ["file,group"]
    for number, (seen, name) in enumerate(zip(shown, filed, strict=True)):
        scenes.film(folder / name / f"{number}.mp4", [(seen, 0, 1)], 0.6, number)
        rows.append(f"{name}/{number}.mp4,{number // 15}")
    (folder / "recordings.csv").write_text("\n".join(rows))
    return folder


@pytest.mark.parametrize(("shuffle", "low", "high"), [(False, 0.95, 1), (True, 0, 0.5)])
def test_sorted_clips_are_learned_unless_sorted_at_random(tmp_path, options, shuffle, low, high):
    clips = sorted_clips(tmp_path / "clips", shuffle)
    result = boutline.evaluate(clips, clips, tmp_path / "out", **options)
    assert low <= figure(result, "clip_top1").value <= high
    assert {verdict.grade == "poor" for verdict in result.verdicts.values()} == {shuffle}


def test_a_groups_own_labels_do_not_reach_its_predictions(done, tmp_path, recipe):
    rows = done.labels.read_text().splitlines()[1:]
    others = [row for row in rows if not row.startswith("v0")]
    wrong = scenes.rows_of("v0.mp4", [("rest", 0, 2), ("feed", 4, 12), ("call", 1, 1)])
    labels = scenes.write_labels(tmp_path / "labels.csv", wrong + others)
    changed = boutline.evaluate(done.footage, labels, tmp_path, recipe=recipe, machine=done.machine)
    scores = [boutline.read_scores(f) for f in (done.run.folder / "evaluation", tmp_path)]
    for tables in (scores, [done.run.evaluation.bouts, changed.bouts]):
        before, after = (t[t.recording == "v0.mp4"].reset_index(drop=True) for t in tables)
        pd.testing.assert_frame_equal(before, after)
    assert not scores[0].equals(scores[1]), "the other groups did train on the wrong labels"


def test_unwatched_time_is_neither_trained_on_nor_evaluated(tmp_path, options):
    def script(_):
        return [("feed", 1, 2), ("feed", 5, 12)]

    footage, labels = scenes.make_study(tmp_path, script)
    scored = [("observed", 0, 4), ("feed", 1, 2)]
    scenes.write_labels(labels, [r for n in range(3) for r in scenes.rows_of(f"v{n}.mp4", scored)])
    result = boutline.run(footage, labels, tmp_path / "out", **options)
    assert result.evaluation.summary.observed_s.tolist() == [4, 4, 4]
    assert result.evaluation.bouts.end_s.max() == 4
    assert_found(result.bouts, "v0.mp4", script(0))
    rows = result.bouts.query("recording == 'v0.mp4'")
    assert rows[["behavior", "source"]].values.tolist() == [
        ["observed", "scored"], ["observed", "model"], ["feed", "scored"], ["feed", "model"],
    ]  # fmt: skip
    assert set(result.summary.review_status) == {"partly scored"}


def test_the_labels_stand_until_the_video_or_the_model_is_another(done, tmp_path, options):
    out, machine = reviews.copy_of(done, tmp_path), options["machine"]
    footage, labelled = out.parent / "footage", [[1, 3], [9, 11]]
    assert bouts_of(done.run.bouts, "v0.mp4", "feed").tolist() == labelled
    scenes.film(footage / "v1.mp4", [("feed", 5, 7)], 12)
    again = boutline.predict(out, footage, out, machine=machine)
    assert bouts_of(again.bouts, "v0.mp4", "feed").tolist() == labelled
    assert_found(again.bouts, "v1.mp4", [("feed", 5, 7)])
    boutline.train(done.footage, done.labels, out / "model", **options)
    retrained = boutline.predict(out, footage, out, machine=machine)
    assert set(retrained.bouts.source) == {"model"}
    assert "may be out of date" in retrained.notes[-1]


def test_a_group_column_of_the_labels_is_held_out_whole(done, tmp_path, options):
    rows = [
        f"{row},{'a' if n < 2 else 'b'}"
        for n in range(3)
        for row in scenes.rows_of(f"v{n}", scenes.taking_turns(n))
    ]
    (labels := tmp_path / "l.csv").write_text("\n".join([f"{scenes.HEADER},Group", *rows]))
    options["machine"] = done.machine
    summary = boutline.evaluate(done.footage, labels, tmp_path / "out", **options).summary
    assert summary.drop_duplicates("recording").group.tolist() == ["a", "a", "b"]


def test_a_behavior_in_one_group_is_trained_but_called_untested(tmp_path, options):
    def script(number):
        return [("feed", 1, 4), *[("rest", 6, 9)] * (number == 0)]

    footage, labels = scenes.make_study(tmp_path, script)
    result = boutline.run(footage, labels, tmp_path / "out", **options)
    assert result.evaluation.verdicts["rest"].grade == "untested"
    assert not len(bouts_of(result.evaluation.bouts, "v0.mp4", "rest"))
    found = boutline.predict(result.model, footage, tmp_path / "p", machine=options["machine"])
    assert_found(found.bouts, "v0.mp4", script(0))


def test_one_recording_is_enough_to_train(done, tmp_path, options):
    labels = scenes.write_labels(tmp_path / "l.csv", scenes.rows_of("v0", scenes.taking_turns(0)))
    model = boutline.train(done.footage / "v0.mp4", labels, tmp_path / "model", **options).model
    result = boutline.predict(model, done.footage, tmp_path / "out", machine=options["machine"])
    assert_found(result.bouts, "v0.mp4", scenes.taking_turns(0))
    assert "has not been tested" in (tmp_path / "out/report.html").read_text(encoding="utf-8")


def test_edited_labels_and_moved_footage_need_no_backbone(done, tmp_path, recipe, monkeypatch):
    monkeypatch.setattr(Backbone, "__call__", lambda *_: pytest.fail("the backbone ran"))
    footage, labels = shutil.copytree(done.footage, tmp_path / "moved"), tmp_path / "labels.csv"
    labels.write_text(done.labels.read_text().replace("rest", "doze").replace(",9,11", ",9.3,10"))
    result = boutline.evaluate(
        footage, labels, tmp_path / "out", recipe=recipe, machine=done.machine
    )
    assert "doze" in result.verdicts


def test_a_saved_model_gives_the_same_scores_without_the_cache(done, tmp_path, machine):
    result = boutline.predict(done.run.folder, done.footage, tmp_path / "out", machine=machine)
    scores = boutline.read_scores(done.run.folder), boutline.read_scores(result.folder)
    pd.testing.assert_frame_equal(*scores, atol=1e-3)
    assert not machine.cache.exists()


def test_tokens_read_from_disk_train_the_same_model(done, tmp_path, recipe, monkeypatch):
    monkeypatch.setattr("boutline.methods.probe.examples.IN_MEMORY_BYTES", 0)
    boutline.train(done.footage, done.labels, tmp_path, recipe=recipe, machine=done.machine)
    weights = ((folder / "head.safetensors").read_bytes() for folder in (tmp_path, done.run.model))
    assert next(weights) == next(weights)


def test_the_cache_keeps_to_its_budget_and_heals(done, tmp_path, recipe):
    cache = shutil.copytree(done.machine.cache, tmp_path / "cache")
    (cache / "tokens/mine.npy").write_text("not boutline's")

    def size():
        return sum(path.stat().st_size for path in cache.rglob("*-*.npy"))

    budget = 0.7 * size()
    machine = boutline.Machine("cpu", "float32", cache, budget / 1e9)
    arguments = done.footage, done.labels, tmp_path / "out"
    first = boutline.evaluate(*arguments, recipe=recipe, machine=machine)
    assert 0 < size() <= budget
    assert any("tokens are kept of each frame" in note for note in first.notes)
    assert (cache / "tokens/mine.npy").exists()

    newest = max(cache.rglob("*-*.npy"), key=lambda path: path.stat().st_mtime)
    newest.write_bytes(newest.read_bytes()[:700])
    second = boutline.evaluate(*arguments, recipe=recipe, machine=machine)
    pd.testing.assert_frame_equal(first.bouts, second.bouts)
    assert 0 < json.loads((tmp_path / "out/metrics.json").read_text())["backbone_frames"] <= 60

    with pytest.raises(boutline.InputError, match="Raise --cache-gb"):
        boutline.train(
            *arguments[:2], tmp_path / "m", recipe=recipe, machine=boutline.Machine(cache_gb=0)
        )


def test_sorted_clips_outside_the_footage_train_but_are_not_predicted(done, tmp_path, options):
    clips = sorted_clips(tmp_path / "clips", shuffle=False)
    result = boutline.run(done.footage / "v0.mp4", clips, tmp_path / "out", **options)
    assert set(result.summary.recording) == {"v0.mp4"}
    assert set(result.evaluation.summary.group) == {"0", "1", "2"}
    with pytest.raises(boutline.InputError, match="a run of another model"):
        boutline.predict(done.run.model, done.footage, tmp_path / "out")
