"""V-JEPA 1 and 2 on tiny networks of the real layouts, and the recipe `motion`."""

import functools
import http.server
import json
import math
import threading

import numpy as np
import pytest
import torch
from torch import nn
from transformers import VJEPA2Model

import boutline
import scenes
from boutline.core.diagnostics import Diagnostics
from boutline.models.backbone import open_backbone
from boutline.models.hf_loading import normalize
from boutline.models.weights import find_weights
from scenes import bouts_of
from vjepa_one import VersionOne


@pytest.mark.parametrize("side", [64, 56, 24])
def test_version_2_gives_transformers_tokens_at_any_size(vjepa, tmp_path, machine, side):
    torch.manual_seed(0)
    reference = VJEPA2Model.from_pretrained(vjepa, crop_size=side).eval()
    # Fresh weights attend evenly, and so would hide wrong positions.
    for layer in reference.encoder.layer:
        for part in (layer.attention.query, layer.attention.key, layer.attention.value):
            nn.init.normal_(part.weight, std=0.3)
    reference.config.crop_size = 64
    reference.save_pretrained(tmp_path)
    weights, pixels = find_weights(str(tmp_path)), torch.rand(32, 3, side, side)
    expected = reference.encoder(normalize(pixels, weights).view(2, 16, 3, side, side))[0]
    whole, patches = open_backbone(weights, 0, machine)(pixels)
    assert patches.shape == (16, side // 8, side // 8, 64)
    torch.testing.assert_close(patches.reshape(expected.shape), expected, atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(whole, patches.mean((1, 2)))


@pytest.mark.parametrize("side", [32, 48])
@pytest.mark.parametrize("snapshot", [False, True], ids=["Meta's", "adapted"])
def test_version_1_is_read_from_its_target_encoder(tmp_path, machine, side, snapshot):
    torch.manual_seed(0)
    target, context = VersionOne(), None if snapshot else VersionOne().as_published()
    stored = {"encoder": context, "target_encoder": target.as_published(), "epoch": 3, "opt": {}}
    torch.save(stored, tmp_path / "vitl16.pth.tar")
    weights, pixels = find_weights(str(tmp_path / "vitl16.pth.tar")), torch.rand(16, 3, side, side)
    _, patches = open_backbone(weights, 0, machine)(pixels)
    expected = target(normalize(pixels, weights))
    torch.testing.assert_close(patches.reshape(expected.shape), expected, atol=1e-4, rtol=1e-4)


class Code:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def test_a_checkpoint_with_code_or_of_another_kind_is_refused(tmp_path, machine):
    state = VersionOne().as_published()
    files = {
        "holds code": {"target_encoder": state, "opt": Code(tmp_path / "ran")},
        "not a whole V-JEPA encoder": {"model": state},
        "not laid out as": {"encoder": state | {"modality_embed": torch.zeros(1)}},
    }
    for message, stored in files.items():
        torch.save(stored, tmp_path / "a.pth")
        with pytest.raises(boutline.InputError, match=message):
            open_backbone(find_weights(str(tmp_path / "a.pth")), 0, machine)(
                torch.rand(16, 3, 8, 8)
            )
    assert not (tmp_path / "ran").exists()
    (tmp_path / "cut.pth").write_bytes((tmp_path / "a.pth").read_bytes()[:5000])
    with pytest.raises(boutline.InputError, match="Download it again"):
        open_backbone(find_weights(str(tmp_path / "cut.pth")), 0, machine)


def test_a_checkpoint_is_downloaded_once(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    torch.save({"encoder": VersionOne().as_published()}, tmp_path / "a.pth")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}/a.pth"
        first = find_weights(address)
        with pytest.raises(boutline.InputError, match="could not be downloaded"):
            find_weights(f"{address}x")
        server.shutdown()
    assert find_weights(address).source == first.source
    assert first.source.fingerprint == find_weights(str(tmp_path / "a.pth")).source.fingerprint


def test_motion_places_brief_events_even_in_the_last_partial_clip(tmp_path, motion_recipe, machine):
    def script(number):
        return [("feed", start_s, start_s + 0.2) for start_s in (0.4 + 0.4 * number, 2.4, 3.2, 5.0)]

    study = scenes.make_study(tmp_path, script, length_s=5.3)
    scenes.film(study[0] / "short.mp4", [("feed", 0.2, 0.4)], 0.7)
    run = boutline.run(*study, tmp_path / "out", recipe=motion_recipe, machine=machine)
    expected = np.array([bout[1:] for bout in script(1)])
    assert bouts_of(run.evaluation.bouts, "v1.mp4", "feed") == pytest.approx(expected, abs=0.11)
    assert bouts_of(run.bouts, "short.mp4", "feed") == pytest.approx(np.c_[0.2, 0.4], abs=0.11)
    assert run.summary.observed_s.tolist() == pytest.approx([0.7, 5.3, 5.3, 5.3])
    stored = json.loads((run.folder / "evaluation/metrics.json").read_text(encoding="utf-8"))
    assert stored["recipe"]["frames"] == {
        "stride_s": 0.033,
        "patches": 16,
        "close_patches": 0,
        "auto": [],
    }
    assert stored["backbone_frames"] == 3 * 16 * (math.ceil(53 / 16) + 1)
    maps = boutline.explain(run.model, study[0] / "short.mp4", tmp_path / "maps", machine=machine)
    assert len(maps.frames) == 1


def test_long_bouts_get_a_long_stride_and_a_long_run_is_announced(
    tmp_path, motion_recipe, machine, monkeypatch
):
    forecasts = []
    monkeypatch.setattr(Diagnostics, "forecast", lambda _, __, seconds: forecasts.append(seconds))
    study = scenes.make_study(tmp_path, lambda _: [("feed", 1, 3)], recordings=1, length_s=6)
    folder = boutline.train(*study, tmp_path / "m", recipe=motion_recipe, machine=machine).model
    boutline.predict(folder, study[0], tmp_path / "out", machine=machine)
    card = json.loads((folder / "model.json").read_text(encoding="utf-8"))
    assert card["recipe"]["frames"]["stride_s"] == 0.133
    assert [seconds > 0 for seconds in forecasts] == [True, True]
