"""A trained head on a frozen backbone."""

from dataclasses import replace
from pathlib import Path
from typing import Self, cast

import torch
from safetensors.torch import load, save

from boutline.core.machine import Machine
from boutline.core.scores import Values
from boutline.core.spans import Ints
from boutline.methods.probe.encoder import (
    TokenEncoder,
    cell_shares,
    encoder_for,
    pool_tokens,
    salient_patches,
    unpack,
)
from boutline.methods.probe.format1 import StackedHead
from boutline.methods.probe.head import Head
from boutline.methods.probe.novelty import Novelty
from boutline.methods.probe.recipe import ProbeRecipe
from boutline.models.backbone import open_backbone
from boutline.models.card import HEAD_FILE, Card, blaming, frozen_weights
from boutline.models.encoder import TokenArray, as_pixels
from boutline.models.heads import Classes
from boutline.models.scorer import SaliencyMap, Scorer
from boutline.video.sampling import SubjectView, clip_frames, frames_around

SALIENCY = (
    "The attentive head's attention, averaged over its heads, on the patches that its tokens were "
    "made from. What the model makes of the frames around it is not shown."
)
CLOSE_VIEW = "The box marks the close view, which the model reads as well."


class Probe(Scorer):
    """The encoder makes tokens, and the head scores them."""

    files = (HEAD_FILE,)
    encoder: TokenEncoder

    def __init__(self, encoder: TokenEncoder, head: Head | StackedHead) -> None:
        self.encoder, self.head, self.runner = encoder, head, encoder.backbone.runner
        self.behaviors, self.reach = head.classes.count - 1, head.reach

    @classmethod
    def load(cls, folder: Path, card: Card, machine: Machine, backbone: str | None) -> Self:
        recipe, weights = cast(ProbeRecipe, card.recipe), frozen_weights(folder, card, backbone)
        network = open_backbone(weights, recipe.backbone.skip_last_blocks, machine)
        classes = Classes(card.ethogram, exhaustive=card.rule.exhaustive)
        with blaming(folder):
            head = (StackedHead if card.format == 1 else Head)(network.width, classes, recipe)
            stored = load((folder / HEAD_FILE).read_bytes())
            if isinstance(head, Head) and "novelty.frames" in stored:
                head.novelty = Novelty(stored["novelty.frames"], head.context)
            head.load_state_dict(stored)
        return cls(encoder_for(network, recipe, head.reach), head.eval())

    def save(self, folder: Path) -> None:
        (folder / HEAD_FILE).write_bytes(save(self.head.state_dict()))

    @torch.no_grad()
    def score(self, records: TokenArray, rows: Ints) -> Values:
        return self.head.score(unpack(records), records["span_s"])[rows].numpy()

    @torch.no_grad()
    def estimate(self, records: TokenArray) -> Values:
        return self.head.estimate(unpack(records)).numpy()

    @torch.no_grad()
    def saliency(self, subject_view: SubjectView, time_s: float, column: int) -> SaliencyMap:
        encoder, index = self.encoder, subject_view.index
        backbone, settings = encoder.backbone, encoder.recipe.backbone
        step = max(round(encoder.stride_in(index) / index.frame_s), 1)
        numbers = frames_around(index, index.number_at(time_s), backbone.frames, step)
        frames = list(clip_frames(index, numbers))
        middle, region = frames[len(frames) // 2], encoder.region(subject_view, frames)
        size = encoder.source_size(subject_view, middle)
        pixels = as_pixels([frame.picture(*size, region) for frame in frames])
        whole, patches, boxes = encoder.look(pixels)
        whole, patches = (steps[len(steps) // 2, None].cpu() for steps in (whole, patches))
        weights = self.head.attentive.attention(pool_tokens(whole, patches, settings))[0].mean(0)
        grid, (rows, columns) = settings.grid, patches.shape[1:3]
        cells, salient = weights[1:].tensor_split([grid * grid])
        spread = cell_shares(rows, grid).T @ cells.view(grid, grid) @ cell_shares(columns, grid)
        weights = spread.flatten().index_add(0, salient_patches(patches, settings)[0], salient)
        saliency = SaliencyMap.over(middle, region, weights.view(rows, columns), SALIENCY)
        if boxes is None:
            return saliency
        return replace(saliency, box=boxes[0].tolist(), method=f"{SALIENCY} {CLOSE_VIEW}")
