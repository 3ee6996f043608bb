"""Fetching weights: what is asked of the hub, and what is kept of a reply."""

import shutil
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from types import SimpleNamespace

import httpx
import huggingface_hub
import pytest
import torch

import boutline
from boutline import InputError
from boutline.models.weights import Source, find_trained_on, find_weights

REVISION = "a" * 40


@pytest.fixture
def hub(classifiers, tmp_path, monkeypatch):
    """An empty cache, and a stand-in for downloads that notes each name and serves `folder`."""
    state = SimpleNamespace(asked=[], folder=classifiers["vit"])

    def store(name, without=()):
        home = tmp_path / "hub" / f"models--{name.replace('/', '--')}"
        snapshot, left_out = home / "snapshots" / REVISION, shutil.ignore_patterns(*without)
        shutil.copytree(state.folder, snapshot, ignore=left_out, dirs_exist_ok=True)
        (home / "refs").mkdir(exist_ok=True)
        (home / "refs/main").write_text(REVISION)
        return snapshot

    def download(name, **_):
        state.asked.append(name)
        return store(name)

    state.store = store
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(huggingface_hub, "snapshot_download", download)
    return state


@pytest.mark.parametrize("typed", ["gombe-2026/modle", "google/my-site", "models\\dinov2"])
def test_a_mistyped_folder_never_goes_to_the_hub(hub, done, command, typed):
    learning = done.footage, done.labels
    for given in (
        ("predict", typed, done.footage),
        ("predict", done.run.model, done.footage, "--backbone", typed),
        ("train", *learning, "--backbone", typed),
        ("evaluate", *learning, "--against", typed),
        ("track", done.footage, "--detector", typed),
    ):
        ran = command(*given, "-o", "out")
        assert not ran.ok
        assert typed in ran.err
        assert (f"hf:{typed}" in ran.err) == ("/" in typed)
    assert not hub.asked


def test_a_name_goes_there_if_it_is_marked_well_known_or_a_models_own(hub):
    assert find_weights("hf:lab/breaths").source.name == "lab/breaths"
    assert find_weights("lab/breaths").source.revision == REVISION
    find_weights("google/vit-large-patch16-224")
    find_weights("lab/stored", REVISION)
    assert hub.asked == ["lab/breaths", "google/vit-large-patch16-224", "lab/stored"]


def test_a_classifier_on_the_hub_predicts(hub, done, command):
    assert command("predict", "hf:lab/breaths", done.footage / "v0.mp4", "-o", "out").ok
    assert hub.asked == ["lab/breaths"]


def test_a_cached_copy_without_its_preprocessor_is_completed(hub):
    hub.store("lab/vit", without=["preprocessor_config.json"])
    weights = find_weights("lab/vit")
    assert weights.preprocessor == {"size": 32}
    assert weights.source.fingerprint == find_weights(str(hub.folder)).source.fingerprint


def test_offline_it_is_refused_and_not_used_as_it_is(hub, monkeypatch):
    def offline(*_, **__):
        raise httpx.ConnectError("no network")

    partial_copy = hub.store("lab/vit", without=["preprocessor_config.json"])
    monkeypatch.setattr(huggingface_hub, "snapshot_download", lambda *_, **__: partial_copy)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", offline)
    with pytest.raises(InputError, match="could not be downloaded"):
        find_weights("lab/vit")


def test_a_model_that_was_trained_on_such_a_copy_needs_no_download(hub):
    copy = find_weights(str(hub.store("lab/vit", without=["preprocessor_config.json"])))
    source = Source("lab/vit", REVISION, copy.source.fingerprint)
    assert find_trained_on(source, None).source == source
    assert not hub.asked


def test_a_model_that_was_trained_on_such_a_copy_predicts_as_it_did(done, backbone, tmp_path):
    whole = shutil.copytree(backbone, tmp_path / "whole")
    (whole / "preprocessor_config.json").write_text('{"image_mean": [9, 9, 9]}')
    again = boutline.predict(
        done.run.model, done.footage, tmp_path / "out", backbone=whole, machine=done.machine
    )
    assert boutline.read_scores(again.folder).equals(boutline.read_scores(done.run.folder))


def test_a_page_in_place_of_a_checkpoint_is_not_kept(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "torch"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    (served := tmp_path / "vitl16.pth").write_text("<html>Sign in to the guest network</html>")
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}/{served.name}"
        try:
            with pytest.raises(InputError, match="no checkpoint"):
                find_weights(address)
            torch.save({"encoder": {}}, served)
            kept = find_weights(address).folder
            kept.write_text("<html>Kept by an earlier version</html>")
            assert find_weights(address).folder.read_bytes() == served.read_bytes()
        finally:
            server.shutdown()
