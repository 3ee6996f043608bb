import os
import pkgutil
import shutil
import signal
import sys
from dataclasses import replace
from types import SimpleNamespace

import pytest
from hypothesis import settings

import boutline
import boutline.video
import camera_files
import scenes
from boutline.cli.main import main

settings.register_profile("quick", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("quick")
# A shell's background jobs ignore Ctrl-C, and the commands that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
# pytest's warning filters do not reach the decoders' processes, and this one takes no pattern.
os.environ["PYTHONWARNINGS"] = ",".join(
    f"error::DeprecationWarning:boutline.video.{module.name}"
    for module in pkgutil.iter_modules(boutline.video.__path__)
)

SMALL_RECIPE = """
[frames]
stride_s = 0.2
patches = 48
close_patches = 0
[backbone]
skip_last_blocks = 2
name = '{backbone}'
grid = 4
distinctive = 4
[head]
attention_heads = 2
learning_curve = false
networks = 1
unlabelled_frames = 0
least_steps = 60
learning_rate = 0.01
weight_decay = 0.05
dropout = 0.1
"""
SMALL_CLIPS = """
base = "{base}"
backbone.name = '{backbone}'
frames.stride_s = 0.4
clips.side = 16
augment = {{ draws = 1, least_area = 0.5 }}
training = {{ epochs = {epochs}, batch = 4, learning_rate = 0.01, attention_heads = 2 }}
"""
SMALL_TUNING = """
base = "turtle-vit"
backbone.name = '{backbone}'
tuning = {{ epochs = 4, batch = 16, learning_rate = 0.003 }}
"""


@pytest.fixture(scope="session")
def cameras(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cameras")
    return folder, camera_files.write_all(folder)


@pytest.fixture(scope="session")
def backbone(tmp_path_factory):
    """A DINOv2 with random weights, small enough to run in no time."""
    import torch
    from transformers import Dinov2Config, Dinov2Model

    torch.manual_seed(0)
    torch.set_num_threads(1)
    folder = tmp_path_factory.mktemp("backbone")
    config = Dinov2Config(
        hidden_size=32, num_hidden_layers=3, num_attention_heads=2, patch_size=8, image_size=64
    )
    Dinov2Model(config).save_pretrained(folder)
    return folder


@pytest.fixture(scope="session")
def recipe(backbone, tmp_path_factory):
    path = tmp_path_factory.mktemp("recipe") / "small.toml"
    path.write_text(SMALL_RECIPE.format(backbone=backbone), encoding="utf-8")
    return path


@pytest.fixture(scope="session")
def classifiers(tmp_path_factory):
    """A ViT and a ResNet with random weights and three classes, saved as on the hub."""
    import torch
    import transformers as t

    torch.manual_seed(0)
    torch.set_num_threads(1)
    vit = {"hidden_size": 32, "intermediate_size": 32, "num_attention_heads": 2}
    vit["initializer_range"] = 0.1
    configs = {
        "vit": t.ViTConfig(**vit, num_hidden_layers=2, patch_size=8, image_size=32, num_labels=3),
        "resnet": t.ResNetConfig(
            embedding_size=16, hidden_sizes=[16, 32], depths=[1, 1], num_labels=3
        ),
    }
    folders = {kind: tmp_path_factory.mktemp(kind) for kind in configs}
    for kind, config in configs.items():
        t.AutoModelForImageClassification.from_config(config).save_pretrained(folders[kind])
        (folders[kind] / "preprocessor_config.json").write_text('{"size": 32}')
    return folders


@pytest.fixture(scope="session")
def vjepa(tmp_path_factory):
    """A V-JEPA 2 with random weights, saved as on the hub."""
    import torch
    from transformers import VJEPA2Config, VJEPA2Model

    torch.manual_seed(0)
    torch.set_num_threads(1)
    folder = tmp_path_factory.mktemp("vjepa")
    sizes = {"hidden_size": 64, "num_attention_heads": 2, "num_hidden_layers": 2, "patch_size": 8}
    config = VJEPA2Config(**sizes, pred_hidden_size=24, pred_num_hidden_layers=1, crop_size=64)
    VJEPA2Model(config).save_pretrained(folder)
    return folder


@pytest.fixture(scope="session")
def motion_recipe(vjepa, tmp_path_factory):
    path = tmp_path_factory.mktemp("recipe") / "moving.toml"
    small = SMALL_RECIPE.format(backbone=vjepa).replace("patches = 48", "patches = 16")
    small = small.replace("stride_s = 0.2\n", "").replace("skip_last_blocks = 2\n", "")
    path.write_text(f'base = "motion"{small}', encoding="utf-8")
    return path


@pytest.fixture(scope="session")
def clip_recipe(vjepa, tmp_path_factory):
    """Makes a small copy of one of the recipes of Mueller et al. (2025)."""

    def make(base, epochs=8):
        path = tmp_path_factory.mktemp("recipe") / "clips.toml"
        path.write_text(SMALL_CLIPS.format(base=base, backbone=vjepa, epochs=epochs))
        return path

    return make


@pytest.fixture(scope="session")
def tuning_recipe(classifiers, tmp_path_factory):
    path = tmp_path_factory.mktemp("recipe") / "tuning.toml"
    path.write_text(SMALL_TUNING.format(backbone=classifiers["vit"]), encoding="utf-8")
    return path


@pytest.fixture(scope="session")
def browser():
    from playwright.sync_api import sync_playwright

    path = shutil.which("chromium") or shutil.which("google-chrome")
    if not path:
        assert not os.environ.get("CI"), "CI must have Chromium"
        pytest.skip("no Chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def machine(tmp_path):
    return boutline.Machine(device="cpu", precision="float32", cache=tmp_path / "cache")


@pytest.fixture
def options(recipe, machine):
    return {"recipe": recipe, "machine": machine, "quiet": True}


@pytest.fixture(scope="session")
def done(recipe, tmp_path_factory):
    """One finished `run`, on three labelled recordings and one that is not. Do not change it."""
    folder = tmp_path_factory.mktemp("done")
    footage, labels = scenes.make_study(folder, scenes.taking_turns)
    scenes.film(footage / "new/v3.mp4", scenes.taking_turns(3), 12, 3)
    machine = boutline.Machine(device="cpu", precision="float32", cache=folder / "cache")
    run = boutline.run(footage, labels, folder / "out", recipe=recipe, machine=machine, quiet=True)
    return SimpleNamespace(footage=footage, labels=labels, run=run, machine=machine)


@pytest.fixture(scope="session")
def season(done, tmp_path_factory):
    """Unlabelled footage, and its undisturbed predictions. Do not change it."""
    folder = tmp_path_factory.mktemp("season")
    footage, machine = scenes.film_season(folder / "cards"), replace(done.machine, cores=2)

    def predict(out, footage=footage, model=done.run.model, dense=False, **changes):
        changed = replace(machine, **changes)
        return boutline.predict(model, footage, out, dense=dense, machine=changed, quiet=True)

    return SimpleNamespace(footage=footage, predict=predict, whole=predict(folder / "out").folder)


@pytest.fixture
def command(monkeypatch, capsys, tmp_path):
    """Run the command line in this process."""
    monkeypatch.setenv("BOUTLINE_CACHE", str(tmp_path / "cache"))

    def call(*arguments):
        monkeypatch.setattr(sys, "argv", ["boutline", *map(str, arguments)])
        with pytest.raises(SystemExit) as stopped:
            main()
        out, err = capsys.readouterr()
        code = stopped.value.code
        message = code if isinstance(code, str) else ""
        return SimpleNamespace(ok=not code, out=out, err=err + message)

    return call


@pytest.fixture
def scored(monkeypatch):
    """Call it for the files of which any chunk was read since the last call."""
    from boutline.inference.score import ChunkScorer

    names, read = [], ChunkScorer._read

    def noting(self, subjects, *more):
        names.append(next(iter(subjects.values()))[0].chapter.name)
        return read(self, subjects, *more)

    def taken():
        found, names[:] = set(names), []
        return found

    monkeypatch.setattr(ChunkScorer, "_read", noting)
    return taken


@pytest.fixture
def summary(tmp_path, monkeypatch):
    """Summarize some rows of labels, in a folder of their own and without the figures.

    An option whose text has several lines is written to a file.
    """
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(
        "boutline.commands.summarize.as_files", lambda stem, _: [(f"{stem}.svg", b"")]
    )

    def call(*rows, header=scenes.HEADER, **options):
        (tmp_path / "labels.csv").write_text("\n".join([header, *rows]))
        for name, text in options.items():
            if isinstance(text, str) and "\n" in text:
                options[name] = tmp_path / f"{name}.csv"
                options[name].write_text(text)
        return boutline.summarize("labels.csv", "out", quiet=True, **options)

    return call
