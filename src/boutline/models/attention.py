"""Where in a picture a model looks."""

from typing import Any

import torch
from torch import Tensor

from boutline.core.errors import InputError
from boutline.models.classifier import Classifier
from boutline.models.encoder import as_pixels
from boutline.models.model import Scorer
from boutline.models.probe import Probe
from boutline.models.tokens import cell_shares, condense, distinctive_patches
from boutline.video.frames import Frame

HEAD = (
    "The attentive head's attention, averaged over its heads, on the patches that its tokens were "
    "made from. It judges one frame; what the model makes of movement is not shown."
)
ROLLOUT = (
    "Attention rollout: the attention of all the transformer's blocks, averaged over heads and "
    "multiplied through from the last to the first."
)
GRAD_CAM = "This network has no attention. The maps are Grad-CAM: what raises the behavior's score."


def attention_map(scorer: Scorer, frame: Frame, column: int) -> tuple[Tensor, str]:
    """Return a weight for each cell of a grid over the whole frame, and what the weights are."""
    if isinstance(scorer, Probe):
        return _of_head(scorer, frame), HEAD
    pixels, network = as_pixels([frame.picture(*scorer.size)]), scorer.network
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
def _of_head(probe: Probe, frame: Frame) -> Tensor:
    backbone, recipe = probe.encoder.backbone, probe.encoder.recipe
    pixels = as_pixels([frame.picture(*backbone.picture_size(frame.size, recipe.frames.patches))])
    whole, patches = (part.cpu() for part in backbone(pixels.to(backbone.device)))
    weights = probe.head.look.attention(condense(whole, patches, recipe.backbone))[0].mean(0)
    grid, (rows, columns) = recipe.backbone.grid, patches.shape[1:3]
    cells, singles = weights[1:].tensor_split([grid * grid])
    spread = cell_shares(rows, grid).T @ cells.view(grid, grid) @ cell_shares(columns, grid)
    chosen = distinctive_patches(patches, recipe.backbone)[0]
    return spread.flatten().index_add(0, chosen, singles).view(rows, columns)


def _lead(classifier: Classifier, logits: Tensor, column: int) -> Tensor:
    rivals = classifier.classes.rivals
    return logits[column] - (logits[rivals].mean() if column in rivals else 0)


@torch.no_grad()
def _rollout(classifier: Classifier, output: Any) -> Tensor:
    blocks = [block[0].float().mean(0).cpu() for block in getattr(output, "attentions", None) or ()]
    patch = getattr(classifier.network.config, "patch_size", None)
    columns, rows = (side // patch if isinstance(patch, int) else 0 for side in classifier.size)
    if not rows or not blocks or any(len(block) <= rows * columns for block in blocks):
        raise InputError(
            f'No map can be drawn for a "{classifier.network.config.model_type}" model. Maps need '
            "a transformer with a class token, such as a ViT, or a convolutional network."
        )
    reach = torch.eye(len(blocks[0]))[0]
    for block in reversed(blocks):
        # The residual path carries half of each token straight through.
        reach = (reach @ block + reach) / 2
    return reach[-rows * columns :].view(rows, columns)
