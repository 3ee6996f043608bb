from dataclasses import replace

import numpy as np
import pytest
import torch
import transformers

from boutline import InputError
from boutline.core import spans
from boutline.inference.decode import blocks_of, read_blocks
from boutline.methods.probe.encoder import TokenEncoder, pack, record_type, unpack
from boutline.methods.probe.movement import measure_change
from boutline.methods.table import read_recipe
from boutline.models.backbone import open_backbone
from boutline.models.encoder import neighbors
from boutline.models.heads import AttentiveClassifier
from boutline.models.weights import find_weights
from boutline.video.frames import read_frames
from boutline.video.index import index_video
from boutline.video.sampling import Sampler, SubjectView, frames_on_grid


@pytest.mark.parametrize("whole_block", [False, True])
def test_the_folded_head_equals_plain_cross_attention(whole_block):
    torch.manual_seed(0)
    head = AttentiveClassifier(32, 4, 3, whole_block=whole_block).double()
    tokens = torch.randn(5, 11, 32).double()
    for parameter in head.parameters():
        torch.nn.init.normal_(parameter, std=0.3)
    query, key, value = (
        layer(inputs).view(5, -1, 4, 8).transpose(1, 2)
        for layer, inputs in (
            (head.query, head.token.expand(5, 1, 32)),
            (head.key, head.norm(tokens)),
            (head.value, head.norm(tokens)),
        )
    )
    attended = torch.nn.functional.scaled_dot_product_attention(query, key, value)
    pooled = head.output(attended.flatten(1))
    if whole_block:
        pooled = head.token + pooled + head.mlp(head.token + pooled)
    results = head(tokens), head.classifier(pooled)
    torch.testing.assert_close(*results)
    parameters = list(head.parameters())
    torch.testing.assert_close(
        *(
            torch.autograd.grad(r.square().sum(), parameters, materialize_grads=True)
            for r in results
        )
    )


@pytest.mark.parametrize("kind", ["Dinov2", "Dinov2WithRegisters", "ViT"])
def test_tokens_are_those_of_transformers_at_the_last_block_kept(kind, tmp_path, machine):
    config = getattr(transformers, f"{kind}Config")(
        hidden_size=16, num_hidden_layers=3, num_attention_heads=2, patch_size=8, image_size=32
    )
    whole = getattr(transformers, f"{kind}Model")(config).eval()
    whole.save_pretrained(tmp_path)
    (tmp_path / "preprocessor_config.json").write_text('{"image_mean": [0.5], "image_std": [0.25]}')
    pixels = torch.rand(2, 3, 16, 40)
    first, patches = open_backbone(find_weights(str(tmp_path)), 1, machine)(pixels)
    extra = {"interpolate_pos_encoding": True} if kind == "ViT" else {}
    states = whole((pixels - 0.5) / 0.25, output_hidden_states=True, **extra).hidden_states
    expected = whole.layernorm(states[2])
    assert patches.shape == (2, 2, 5, 16)
    torch.testing.assert_close(first, expected[:, 0])
    torch.testing.assert_close(patches.flatten(1, 2), expected[:, -10:])


def test_a_backbone_that_lacks_weights_is_refused_not_filled_at_random(backbone, tmp_path, machine):
    (tmp_path / "model.safetensors").write_bytes((backbone / "model.safetensors").read_bytes())
    config = transformers.AutoConfig.from_pretrained(backbone)
    config.num_hidden_layers = 8
    config.save_pretrained(tmp_path)
    with pytest.raises(InputError, match="lacks the weights"):
        open_backbone(find_weights(str(tmp_path)), 2, machine)(torch.rand(1, 3, 16, 16))


def test_packed_tokens_come_back_within_a_percent():
    records = np.zeros(3, record_type(read_recipe("quick"), 16))
    tokens = torch.randn(records["tokens"].shape)
    pack(tokens, records)
    assert ((unpack(records) - tokens).abs() <= 0.004 * tokens.abs().amax(-1, keepdim=True)).all()


def test_context_stops_at_a_gap():
    around = neighbors(spans.as_spans([[0, 1], [1, 2], [5, 6], [6, 7], [7, 8]]), 1)
    assert around.tolist() == [[0, 0, 1], [0, 1, 1], [2, 2, 3], [2, 3, 4], [3, 4, 4]]


def test_change_knows_left_from_right():
    def drift(columns):
        tokens = torch.zeros(2, 1 + 36, 8)
        tokens[[0, 1], [1 + 12 + column for column in columns]] = 1
        return measure_change(tokens, 6, neighbors(spans.as_spans([[0, 1], [1, 2]]), 1))[
            1, :, 1
        ].sum()

    assert drift([2, 3]) > 0.5
    assert drift([3, 2]) < -0.5


def sample_frames(index, stride_s):
    sampler = Sampler(frames_on_grid(index, stride_s))
    return [*filter(None, map(sampler.add, read_frames(index))), sampler.current]


@pytest.mark.parametrize("stride_s", [0.01, 0.2, 0.7])
def test_samples_stand_for_exactly_the_readable_time(cameras, stride_s):
    folder, truths = cameras
    for name in (n for n, truth in truths.items() if truth["outcome"] in ("ok", "partial")):
        frames = list(read_frames(index := index_video(folder / name)))
        samples = sample_frames(index, stride_s)
        covered = spans.merge([(sample.start_s, sample.end_s) for sample in samples])
        assert covered == pytest.approx(spans.merge([(f.time_s, f.end_s) for f in frames])), name
        assert all(s.start_s <= s.time_s < s.end_s for s in samples), name
        assert len(samples) <= min(len(frames), spans.total(covered) / stride_s + 2 * len(covered))


def test_a_block_is_the_same_whichever_others_are_decoded(cameras, recipe, backbone, machine):
    folder, truths = cameras
    network = open_backbone(find_weights(str(backbone)), 2, machine)
    encoder = TokenEncoder(network, read_recipe(recipe, stride_s=0.045))
    for name in (n for n, truth in truths.items() if truth["outcome"] in ("ok", "partial")):
        subject_view = SubjectView(index_video(folder / name), None)
        blocks = blocks_of(encoder, subject_view)
        whole = [sample.times for sample in sample_frames(subject_view.index, 0.045)]
        for groups in [blocks], [[block] for block in blocks]:
            events = [
                event for group in groups for event in read_blocks(encoder.selected_frames, group)
            ]
            assert [sample.times for _, sample in events if sample] == whole, name
            assert [block for block, sample in events if not sample] == blocks, name


def test_tokens_are_named_by_content_and_settings(done, backbone, recipe, machine):
    network = open_backbone(find_weights(str(backbone)), 2, machine)
    encoder = TokenEncoder(network, read_recipe(recipe))
    first, second = (
        SubjectView(index_video(done.footage / name), None) for name in ("v0.mp4", "v1.mp4")
    )
    assert encoder.key(first) == encoder.key(
        SubjectView(replace(first.index, path=second.index.path), None)
    )
    assert encoder.key(first) != encoder.key(second)
    assert encoder.key(first) != TokenEncoder(network, read_recipe(recipe, stride_s=0.1)).key(first)
