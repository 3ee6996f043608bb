"""Our V-JEPA 2 against transformers', with the real weights, in float32.

    python benchmarks/vjepa_tokens.py VIDEO

transformers takes its grid from the configuration, so it is right at another size only if
crop_size is changed to match. The last column shows what it gives if that is left at 256.
"""

import argparse
from itertools import islice
from pathlib import Path

import torch
from transformers import VJEPA2Model

from boutline import Machine
from boutline.formats.settings import read_recipe
from boutline.models.backbone import open_backbone
from boutline.models.encoder import as_pixels
from boutline.models.network import normalize
from boutline.models.weights import find_weights
from boutline.video.frames import read_frames
from boutline.video.index import index_video


@torch.no_grad()
def theirs(weights, pixels, crop_size):
    network = VJEPA2Model.from_pretrained(weights.folder, crop_size=crop_size).eval()
    return network.encoder(normalize(pixels, weights)[None]).last_hidden_state[0]


def likeness(ours, other):
    cosines = torch.cosine_similarity(ours, other, dim=-1)
    return f"{(ours - other).norm() / other.norm():.1e} (least cosine {cosines.min():.4f})"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("video", type=Path)
    frames = list(islice(read_frames(index_video(parser.parse_args().video)), 16))
    weights = find_weights(read_recipe("motion").backbone.name)
    backbone = open_backbone(weights, 0, Machine("cpu", "float32"))
    for side in (256, 224, 128):
        pixels = as_pixels([frame.picture(side, side) for frame in frames])
        ours = backbone(pixels)[1].flatten(0, 2)
        errors = [likeness(ours, theirs(weights, pixels, size)) for size in sorted({side, 256})]
        print(f"{side} px: relative error {'; left at 256: '.join(errors)}", flush=True)
