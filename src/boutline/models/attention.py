"""Where in a picture a model looks."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from boutline.core.boxes import Boxes
from boutline.core.errors import InputError
from boutline.models.classifier import Classifier
from boutline.models.clip_classifier import ClipClassifier
from boutline.models.encoder import as_pixels
from boutline.models.model import Scorer
from boutline.models.probe import Probe
from boutline.models.tokens import cell_shares, condense, distinctive_patches
from boutline.video.clips import clip_frames, frames_around
from boutline.video.frames import Frame, Picture
from boutline.video.sampling import Feed, frames_at

HEAD = (
    "The attentive head's attention, averaged over its heads, on the patches that its tokens were "
    "made from. What the model makes of the frames around it is not shown."
)
CLIP = "The classifier's attention, averaged over its heads and added up over the clip's frames."
ROLLOUT = (
    "Attention rollout: the attention of all the transformer's blocks, averaged over heads and "
    "multiplied through from the last to the first."
)
GRAD_CAM = "This network has no attention. The maps are Grad-CAM: what raises the behavior's score."


SHOWN_SIDE = 320


@dataclass(frozen=True)
class Looked:
    """What a model was shown, a weight for each cell of a grid over it, and what they are."""

    picture: Picture
    weights: Tensor
    method: str


def attention_map(scorer: Scorer, feed: Feed, time_s: float, column: int) -> Looked:
    """Show a model one moment again."""
    if isinstance(scorer, Probe):
        return _of_head(scorer, feed, time_s)
    if isinstance(scorer, ClipClassifier):
        return _of_clip(scorer, feed, time_s)
    (frame,) = frames_at(feed.index, np.array([time_s]))
    weights, method = _of_classifier(scorer, as_pixels([scorer.picture(feed, frame)]), column)
    return Looked(_shown(frame, scorer.region(feed, [frame])), weights, method)


def _shown(frame: Frame, region: Boxes | None) -> Picture:
    sides = np.array(frame.size) if region is None else region[2:] - region[:2]
    width, height = (max(round(SHOWN_SIDE * side / sides.max()), 2) for side in sides)
    return frame.picture(width, height, region)


def _of_classifier(scorer: Classifier, pixels: Tensor, column: int) -> tuple[Tensor, str]:
    network = scorer.network
    if network.config._attn_implementation != "eager":
        # The fused kinds of attention do not give out their weights.
        network.set_attn_implementation("eager")
    with torch.enable_grad():
        output = scorer.run(pixels, output_attentions=True, output_hidden_states=True)
        last = (getattr(output, "hidden_states", None) or [pixels[0]])[-1]
        if last.ndim == 4:
            (slope,) = torch.autograd.grad(_lead(scorer, output.logits[0], column), last)
            weighed = last.detach() * slope.mean((2, 3), keepdim=True)
            return weighed[0].sum(0).clamp(min=0).float().cpu(), GRAD_CAM
    return _rollout(scorer, output), ROLLOUT


@torch.no_grad()
def _of_head(probe: Probe, feed: Feed, time_s: float) -> Looked:
    encoder, index = probe.encoder, feed.index
    backbone, recipe = encoder.backbone, encoder.recipe
    step = max(round(encoder.stride_in(index) / index.frame_s), 1)
    frames = list(
        clip_frames(index, frames_around(index, index.number_at(time_s), backbone.frames, step))
    )
    middle, region = frames[len(frames) // 2], encoder.region(feed, frames)
    pixels = as_pixels([frame.picture(*encoder.size_for(feed, middle), region) for frame in frames])
    whole, patches = (part[len(part) // 2, None].cpu() for part in backbone(pixels))
    weights = probe.head.look.attention(condense(whole, patches, recipe.backbone))[0].mean(0)
    grid, (rows, columns) = recipe.backbone.grid, patches.shape[1:3]
    cells, singles = weights[1:].tensor_split([grid * grid])
    spread = cell_shares(rows, grid).T @ cells.view(grid, grid) @ cell_shares(columns, grid)
    chosen = distinctive_patches(patches, recipe.backbone)[0]
    weights = spread.flatten().index_add(0, chosen, singles).view(rows, columns)
    return Looked(_shown(middle, region), weights, HEAD)


@torch.no_grad()
def _of_clip(classifier: ClipClassifier, feed: Feed, time_s: float) -> Looked:
    clip = classifier.clip_at(feed, time_s)
    tokens = classifier.tokens(as_pixels(classifier.read([clip])[0]))
    side = classifier.recipe.clips.side // classifier.backbone.patch
    weights = classifier.head.attention(tokens)[0].mean(0).view(-1, side, side).sum(0).cpu()
    (frame,) = frames_at(feed.index, np.array([time_s]))
    return Looked(_shown(frame, classifier.judged_region(clip, frame)), weights, CLIP)


def _lead(classifier: Classifier, logits: Tensor, column: int) -> Tensor:
    rivals = classifier.classes.rivals
    return logits[column] - (logits[rivals].mean() if column in rivals else 0)


@torch.no_grad()
def _rollout(classifier: Classifier, output: Any) -> Tensor:
    blocks = [block[0].float().mean(0).cpu() for block in getattr(output, "attentions", None) or ()]
    config = classifier.network.config
    patch = getattr(getattr(config, "vision_config", config), "patch_size", None)
    columns, rows = (side // patch if isinstance(patch, int) else 0 for side in classifier.size)
    if not rows or not blocks or any(len(block) <= rows * columns for block in blocks):
        raise InputError(
            f'No map can be drawn for a "{config.model_type}" model. Maps need '
            "a transformer with a class token, such as a ViT, or a convolutional network."
        )
    reach = torch.eye(len(blocks[0]))[0]
    for block in reversed(blocks):
        # The residual path carries half of each token straight through.
        reach = (reach @ block + reach) / 2
    return reach[-rows * columns :].view(rows, columns)
