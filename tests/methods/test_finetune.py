"""Fine-tuning whole classifiers, on drawn scenes with tiny networks of the real layouts."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file

import boutline
import scenes
from boutline.methods.finetune import learner as tuning
from boutline.methods.loading import open_model
from boutline.methods.table import read_recipe
from boutline.models.encoder import as_pixels
from boutline.models.hf_loading import normalize
from scenes import bouts_of

PAPER = read_recipe("turtle-vit").tuning


def feeding(number):
    return [("feed", 1 + number / 2, 2.5 + number / 2), ("feed", 5, 6)]


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return scenes.make_study(tmp_path_factory.mktemp("feeding"), feeding, length_s=8)


@pytest.fixture
def tuned(tuning_recipe, machine):
    return {"recipe": tuning_recipe, "machine": machine, "quiet": True}


def grown(bouts):
    """At 10 frames a second the vote is of two frames, which delays a start by one."""
    return pytest.approx(np.array([bout[1:] for bout in bouts]) + np.array([0, 0.1]), abs=0.02)


def test_the_shipped_recipes_are_the_papers():
    resnet = read_recipe("turtle-resnet")
    assert (PAPER.epochs, PAPER.batch, PAPER.learning_rate, PAPER.mirror) == (3, 128, 2e-4, True)
    assert resnet.tuning == PAPER.model_copy(update={"epochs": 10})
    assert resnet.bouts == read_recipe("turtle-vit").bouts


@pytest.mark.parametrize("kind", ["vit", "resnet"])
def test_a_whole_network_is_trained_saved_and_applied(study, tmp_path, tuned, classifiers, kind):
    run = boutline.run(*study, tmp_path / "out", backbone=classifiers[kind], **tuned)
    assert bouts_of(run.evaluation.bouts, "v1.mp4", "feed") == grown(feeding(1))
    before, after = (load_file(f / "model.safetensors") for f in (classifiers[kind], run.model))
    assert all(not torch.equal(after[name], before[name]) for name in before if "bias" not in name)
    losses = pd.read_csv(run.model / "loss.csv")
    assert (losses.samples.max(), losses.epoch.max()) == (2 * 75, 4)
    assert losses.loss.iloc[-1] < losses.loss.iloc[0] / 2
    assert pd.read_csv(run.folder / "evaluation/loss.csv").training.nunique() == 3
    assert (run.model / "loss.svg").exists()
    assert not (run.folder / "checkpoints").exists()

    again = boutline.predict(run.folder, study[0], tmp_path / "again", machine=tuned["machine"])
    pd.testing.assert_frame_equal(*map(boutline.read_scores, (again.folder, run.folder)))
    loaded = transformers.AutoModelForImageClassification.from_pretrained(run.model)
    assert loaded.config.id2label == {0: "feed", 1: "(none)"}


def test_rival_states_and_point_events_are_fine_tuned_together(done, tmp_path, tuned, classifiers):
    tuned["backbone"] = classifiers["resnet"]
    result = boutline.run(done.footage, done.labels, tmp_path / "out", **tuned)
    for name, start_s, _ in scenes.taking_turns(3)[:3]:
        assert bouts_of(result.bouts, "new/v3.mp4", name)[0, 0] == pytest.approx(start_s, abs=0.15)


def test_a_groups_own_labels_do_not_reach_its_fine_tuned_scores(study, tmp_path, tuned):
    footage, labels = study
    others = [row for row in labels.read_text().splitlines()[1:] if not row.startswith("v0")]
    wrong = scenes.write_labels(tmp_path / "wrong.csv", ["v0.mp4,feed,3,7.5", *others])
    scores = []
    for name, path in (("right", labels), ("wrong", wrong)):
        boutline.evaluate(footage, path, tmp_path / name, **tuned)
        scores.append(boutline.read_scores(tmp_path / name).set_index("recording"))
    pd.testing.assert_frame_equal(*(table.loc["v0.mp4"] for table in scores), check_exact=True)
    assert not scores[0].equals(scores[1])


@given(st.lists(st.integers(1, 60), min_size=2, max_size=4), st.integers(4, 150))
def test_frames_are_balanced_within_the_training_part(counts, most):
    kinds = np.repeat(np.arange(len(counts)), counts).repeat(2)
    training = np.arange(len(kinds)) % 2 == 0
    settings = PAPER.model_copy(update={"most_frames": most})
    chosen = tuning.balanced(torch.eye(len(counts))[kinds], training, settings)
    taken, whole = np.bincount(kinds[chosen]), np.minimum(10 * np.array(counts), sorted(counts)[-2])
    assert training[chosen].all()
    assert taken.tolist() == np.minimum(whole, taken.max()).tolist()
    assert min(whole.sum(), most - len(counts)) <= len(chosen) <= most
    assert len(set(chosen)) == np.minimum(taken, counts).sum()


def test_a_batch_in_pieces_trains_as_a_whole_one(study, tmp_path, tuned, monkeypatch):
    losses = []
    for piece in (100, 5):
        monkeypatch.setattr(tuning, "CPU_MICROBATCH", piece)
        folder = boutline.train(*study, tmp_path / str(piece), **tuned).model
        losses.append(pd.read_csv(folder / "loss.csv").loss.tolist())
    assert losses[0] == pytest.approx(losses[1], abs=1e-3)


def test_a_stopped_run_goes_on_to_the_same_end(study, tmp_path, tuned, classifiers, monkeypatch):
    steps, stop_at, real = [], None, tuning._gradients

    def counted(*arguments):
        if len(steps) == stop_at:
            raise KeyboardInterrupt
        steps.append(1)
        return real(*arguments)

    def run(name):
        steps.clear()
        return boutline.run(*study, tmp_path / name, backbone=classifiers["resnet"], **tuned)

    monkeypatch.setattr(tuning, "_gradients", counted)
    monkeypatch.setattr("boutline.training.loop.CHECKPOINT_EVERY_S", -1)
    whole, total = run("whole"), len(steps)
    for stop_at in (total // 3, total // 2):  # noqa: B007
        with pytest.raises(KeyboardInterrupt):
            run("stopped")
    stop_at, resumed = None, run("stopped")
    assert len(steps) == total - total // 3 - total // 2
    for file in ("model/model.safetensors", "model/loss.csv", "evaluation/bouts.csv"):
        assert (whole.folder / file).read_bytes() == (resumed.folder / file).read_bytes()


def test_a_classifier_from_elsewhere_predicts_as_it_is(study, tmp_path, tuned, command):
    trained_here = boutline.run(*study, tmp_path / "out", **tuned)
    network = transformers.AutoModelForImageClassification.from_pretrained(trained_here.model)
    network.config.id2label = {0: "Breathing", 1: "under"}
    network.save_pretrained(tmp_path / "theirs")
    shutil.copy(trained_here.model / "preprocessor_config.json", tmp_path / "theirs")
    ran = command("predict", tmp_path / "theirs", study[0], "-o", tmp_path / "p")
    assert ran.ok, ran.err
    found = pd.read_csv(tmp_path / "p/bouts.csv")
    assert bouts_of(found, "v1.mp4", "Breathing") == grown(feeding(1))
    assert len(bouts_of(found, "v1.mp4", "under")) == 3
    assert "trained on is not known" in (tmp_path / "p/report.html").read_text(encoding="utf-8")


def test_what_is_no_usable_classifier_is_refused(study, tmp_path, backbone, classifiers, command):
    def refusal(model):
        return command("predict", model, study[0], "-o", tmp_path / "p").err

    assert "is no image classifier" in refusal(backbone)
    assert "holds no model.json" in refusal(tmp_path / "nothing")
    folder = shutil.copytree(classifiers["vit"], tmp_path / "twice")
    config = json.loads((folder / "config.json").read_text())
    config["id2label"] = {"0": "a", "1": "A", "2": "b"}
    (folder / "config.json").write_text(json.dumps(config))
    assert "a name of its own" in refusal(folder)
    transformers.BertModel(
        transformers.BertConfig(hidden_size=4, num_attention_heads=1, num_hidden_layers=1)
    ).save_pretrained(tmp_path / "bert")
    options = "--recipe", "turtle-vit", "--backbone", tmp_path / "bert"
    assert "Give an image model" in command("train", *study, "-o", tmp_path / "m", *options).err


@pytest.mark.parametrize("kind", ["ViT", "MobileViT"])
def test_colors_reach_a_foreign_classifier_as_transformers_gives_them(tmp_path, machine, kind):
    sizes = {
        "ViT": {"hidden_size": 8, "num_attention_heads": 1, "num_hidden_layers": 1},
        "MobileViT": {"hidden_sizes": [8, 8, 8], "neck_hidden_sizes": [8] * 7},
    }
    config = getattr(transformers, f"{kind}Config")(image_size=64, **sizes[kind])
    transformers.AutoModelForImageClassification.from_config(config).save_pretrained(tmp_path)
    scorer = open_model(tmp_path, None, None, machine, tracked=False).scorer
    picture = np.full((64, 64, 3), (200, 90, 10), np.uint8)
    processed = getattr(transformers, f"{kind}ImageProcessorPil")()(picture, return_tensors="pt")
    expected = processed.pixel_values[0, :, 99, 99]
    torch.testing.assert_close(
        normalize(as_pixels([picture]), scorer.weights)[0, :, 0, 0], expected
    )

    scorer.save(tmp_path / "saved")
    picture[:, :6] = 0
    again = transformers.AutoImageProcessor.from_pretrained(tmp_path / "saved")
    pixels = again(picture, return_tensors="pt").pixel_values
    torch.testing.assert_close(normalize(as_pixels([picture]), scorer.weights), pixels)
