"""The default model: its timescale, its close view, self-training, and sorted clips."""

import json
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

import boutline
import scenes
from boutline.core import spans
from boutline.core.bouts import Bouts
from boutline.core.ethogram import Behavior, Ethogram
from boutline.methods.probe.close_view import attended_boxes, cut_out
from boutline.methods.probe.head import Head
from boutline.methods.probe.timescale import choose_context, choose_stride
from boutline.methods.table import read_recipe
from boutline.models.heads import Classes
from boutline.video.frames import read_frames
from boutline.video.index import index_video


def changed(recipe, path, *pairs):
    text = recipe.read_text()
    for old, new in pairs:
        assert old in text
        text = text.replace(old, new)
    path.write_text(text)
    return path


def stored(folder, name="metrics.json"):
    return json.loads((folder / name).read_bytes())


@pytest.mark.parametrize(
    ("kind", "bouts", "file_s", "stride_s", "context"),
    [
        ("state", [(100 * n, 100 * n + 60) for n in range(6)], 600, 16 / 15, 31),
        ("state", [(10 * n, 10 * n + 1.2) for n in range(6)], 600, 8 / 15, 7),
        ("state", [(10 * n, 10 * n + 0.2) for n in range(6)], 600, 2 / 15, 7),
        ("state", [(10 * n, 10 * n + 0.1) for n in range(6)], 600, 1 / 15, 7),
        ("state", [(5 * n, 5 * n + 4.4) for n in range(6)], 600, 4 / 15, 31),
        ("state", [(0, 0.64)], 0.64, 2 / 15, 1),
        ("state", [(0, 10)], 10, 4 / 15, 15),
        ("point", [(10 * n, 10 * n) for n in range(6)], 600, 4 / 15, 7),
        ("point", [(0.7 * n, 0.7 * n) for n in range(6)], 600, 2 / 15, 7),
    ],
)
def test_the_stride_and_the_context_follow_the_bouts(kind, bouts, file_s, stride_s, context):
    labels = Bouts(spans.as_spans([0, file_s]), {"a": spans.as_spans(bouts)})
    labelled = [SimpleNamespace(bouts=labels, still=False)]
    ethogram = Ethogram((Behavior("a", kind),), exclusive=True)
    assert choose_stride(labelled, ethogram, read_recipe("quick")) == stride_s
    assert choose_context(labelled, ethogram, stride_s) == context


@pytest.mark.parametrize("context", [0, 1, 5, 7])
def test_a_score_depends_on_no_sample_beyond_the_reach(recipe, context):
    torch.manual_seed(0)
    settings = read_recipe(recipe)
    settings = settings.model_copy(
        update={"head": settings.head.model_copy(update={"neighbors": context})}
    )
    head = Head(8, Classes(Ethogram((Behavior("a"),), True), exhaustive=False), settings)
    head.whitening.normal_()
    head.movement_scale.fill_(1)
    tokens, spans_s = torch.randn(61, 21, 8), np.arange(61.0)[:, None] + [0, 1]

    def middle(reach):
        rows = slice(30 - reach, 31 + reach)
        return head.score(tokens[rows], spans_s[rows])[reach].item()

    assert middle(head.reach) == pytest.approx(middle(30), abs=1e-6)
    assert middle(context) != pytest.approx(middle(30), abs=1e-6)


def test_the_close_view_follows_one_blob_and_widens_for_many():
    attention = torch.zeros(2, 9, 16)
    attention[0, 5:7, 11:13], attention[0, 1, 1], attention[1, 1::3, 1::3] = 1, 1, 1
    one, many = attended_boxes(attention) * torch.tensor([16, 9, 16, 9])
    assert ((one[:2] + one[2:]) / 2).tolist() == pytest.approx([12, 6], abs=0.1)
    assert (one[2:] - one[:2]).tolist() == pytest.approx([2.25, 2.25], abs=0.1)
    assert (many[2:] - many[:2]).tolist() == pytest.approx([9, 9])

    picture = torch.zeros(1, 3, 90, 160)
    picture[..., 45:75, 105:135] = 1
    assert cut_out(picture, attended_boxes(attention[:1]), 8).min() == 1


def test_a_new_stride_reuses_the_cached_frames_and_no_fold_takes_its_own(recipe, machine, tmp_path):
    def evaluate(name, rest_s, machine=machine):
        """Only the first recording has the brief bouts."""
        rows = [f"v{n}.mp4,feed,{start},{start + 3}" for n in range(2) for start in (1, 7)]
        rows += ["v1.mp4,rest,4,7", *(f"v0.mp4,rest,{s},{s + rest_s}" for s in (4, 10.2))]
        labels = scenes.write_labels(tmp_path / "labels.csv", rows)
        boutline.evaluate(footage, labels, tmp_path / name, recipe=auto, machine=machine)
        scores = boutline.read_scores(tmp_path / name)
        return scores.groupby("recording").size().tolist(), stored(tmp_path / name), scores

    footage, _ = scenes.make_study(tmp_path, scenes.taking_turns, 2)
    edits = ("stride_s = 0.2\n", ""), ("close_patches = 0", "close_patches = 9")
    auto = changed(
        recipe,
        tmp_path / "auto.toml",
        *edits,
        ("steps = 60", "steps = 5"),
        ("[head]", "[views]\nleast_per_file = 0\n[head]"),
    )
    samples, metrics, _ = evaluate("brief", 0.6)
    # Each file has 45 frames and 9 views. The fold with the longer stride adds none.
    assert (samples, metrics["backbone_frames"]) == ([12, 45], 108)
    samples, metrics, reused = evaluate("longer", 1.5)
    assert (samples, metrics["backbone_frames"]) == ([12, 23], 0)
    *_, anew = evaluate("anew", 1.5, replace(machine, cache=tmp_path / "empty", cores=1))
    pd.testing.assert_frame_equal(reused, anew, atol=0.002)


def test_self_training_sees_held_out_pictures_but_not_their_labels(done, recipe, tmp_path):
    edits = ("unlabelled_frames = 0", "unlabelled_frames = 200"), ("networks = 1", "networks = 2")
    options = {"recipe": changed(recipe, tmp_path / "r.toml", *edits), "machine": done.machine}
    right = [row for row in done.labels.read_text().splitlines()[1:] if row[:2] != "v2"]
    wrong = [row.replace("v0.mp4,feed,9,11", "v0.mp4,rest,8,12") for row in right]
    scores = []
    for name, rows in {"right": right, "wrong": wrong}.items():
        labels = scenes.write_labels(tmp_path / f"{name}.csv", rows)
        result = boutline.evaluate(done.footage, labels, tmp_path / name, **options)
        scores.append(boutline.read_scores(tmp_path / name).set_index("recording"))
    pd.testing.assert_frame_equal(*(table.loc["v0.mp4"] for table in scores))
    assert not scores[0].equals(scores[1])
    assert len(scenes.bouts_of(result.bouts, "v0.mp4", "feed")) == 2
    assert stored(tmp_path / "right")["self_trained_on_held_out"]
    assert "It did see some of their pictures" in (tmp_path / "right/report.html").read_text()
    assert not stored(done.run.folder / "evaluation")["self_trained_on_held_out"]


def test_unlabelled_footage_changes_the_model_and_a_broken_file_does_not(done, recipe, tmp_path):
    edit = "unlabelled_frames = 0", "unlabelled_frames = 200"
    options = {"recipe": changed(recipe, tmp_path / "r.toml", edit), "quiet": True}
    table = tmp_path / "recordings.csv"
    (tmp_path / "broken.mp4").write_text("no video")
    files = [*done.footage.rglob("*.mp4"), tmp_path / "broken.mp4"]
    table.write_text("\n".join(map(str, ["file", *files])))
    training = boutline.train(table, done.labels, tmp_path / "m", machine=done.machine, **options)
    assert not training.failures
    weights = {(f / "head.safetensors").read_bytes() for f in (training.model, done.run.model)}
    assert len(weights) == 2


def test_the_model_does_not_depend_on_the_cores(done, recipe, tmp_path):
    machine = replace(done.machine, cores=1)
    model = boutline.train(
        done.footage, done.labels, tmp_path, recipe=recipe, machine=machine
    ).model
    assert len({(f / "head.safetensors").read_bytes() for f in (model, done.run.model)}) == 1


def sort_clips(folder, shown, count=6):
    for name, behavior in shown.items():
        for number in range(count):
            bouts = [(behavior, 0, 1)] if behavior else []
            scenes.film(folder / name / f"{name}{number}.mp4", bouts, 0.8, 50 + number)
    return folder


def test_sorted_clips_are_found_in_a_long_video_and_the_untaught_is_none(tmp_path, options):
    clips = sort_clips(tmp_path / "clips", {"feed": "feed", "rest": "rest"})
    scenes.film(video := tmp_path / "long.mp4", [("feed", 0, 3), ("rest", 3, 5), ("call", 5, 8)], 8)
    model = boutline.train(clips, clips, tmp_path / "model", **options).model
    bouts = boutline.predict(model, video, tmp_path / "out", machine=options["machine"]).bouts
    for name, expected in {"feed": [0, 3], "rest": [3, 5]}.items():
        assert scenes.bouts_of(bouts, "long.mp4", name).ravel() == pytest.approx(expected, abs=0.45)


@pytest.mark.parametrize("stills", [False, True])
def test_a_class_taught_by_sorting_joins_scored_video(tmp_path, options, stills):
    clips = sort_clips(tmp_path / "clips", {"rest": "rest", "Other": None})
    for clip in list(clips.rglob("*.mp4")) if stills else ():
        picture = next(read_frames(index_video(clip))).picture(64, 48)
        (folder := clip.with_suffix("")).mkdir()
        Image.fromarray(picture).save(folder / "frame.png")
        clip.unlink()
    footage, labels = scenes.make_study(tmp_path, lambda n: [("feed", 1 + n, 4 + n)], 2)
    training = boutline.train(footage, [labels, clips], tmp_path / "model", **options)
    assert training.behaviors.behavior.tolist() == ["feed", "rest"]
    scenes.film(video := tmp_path / "v0.mp4", [("feed", 1, 3), ("rest", 3, 5)], 9, 7)
    machine = options["machine"]
    bouts = boutline.predict(training.model, video, tmp_path / "out", machine=machine).bouts
    assert scenes.bouts_of(bouts, "v0.mp4", "rest").ravel() == pytest.approx([3, 5], abs=0.3)


def test_the_evaluation_has_a_learning_curve_and_pictures(done, recipe, tmp_path):
    folder, full = tmp_path / "out", changed(recipe, tmp_path / "r.toml", ("= false", "= true"))
    boutline.evaluate(done.footage, done.labels, folder, recipe=full, machine=done.machine)
    curve = pd.read_csv(folder / "learning_curve.csv").set_index(["behavior", "share_of_labels"])
    feed = curve.loc["feed"]
    assert feed.index.tolist() == [0.25, 0.5, 1]
    assert feed.gain[1] == pytest.approx(feed.ap[1] - feed.ap[0.5], abs=0.001)
    assert curve.ap.xs(0.25, level=1).mean() < curve.ap.xs(1, level=1).mean()
    page = (folder / "report.html").read_text(encoding="utf-8")
    assert page.count("data:image/jpeg") == 9
    assert "Hits: 6" in page
