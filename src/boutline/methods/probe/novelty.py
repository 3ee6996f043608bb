"""Answering "none of these". Sorted clips do not show what else an animal may do."""

import torch
from torch import Tensor, nn

from boutline.core.spans import Ints
from boutline.methods.probe.movement import mean_over
from boutline.models.encoder import neighbors_within

# A score above this lets a frame lie further away, up to twice the limit at a score of 1.
SURE = 0.8
STEEPNESS = 30


class Novelty(nn.Module):
    """The appearance of some training frames, and how far from the nearest a frame may lie."""

    def __init__(self, frames: Tensor, context: int) -> None:
        super().__init__()
        self.frames, self.limit = nn.Buffer(frames), nn.Buffer(torch.ones(()))
        self.context = context

    def distances(self, appearances: Tensor) -> Tensor:
        """Return each appearance's squared distance from the nearest training frame.

        A cosine would not do: by that, another species is hardly further off than another cage.
        """
        return torch.cdist(appearances, self.frames).amin(1).square()

    def apply_to(self, scores: Tensor, distances: Tensor, runs: Ints) -> Tensor:
        """Take the scores to zero where the frames are far away and no class is sure."""
        around = neighbors_within(runs, range(-self.context, self.context + 1))
        sureness = ((scores.amax(1) - SURE) / (1 - SURE)).clamp(min=0)
        ratio = mean_over(distances[:, None], around)[:, 0] / (self.limit * (1 + sureness))
        return scores * torch.sigmoid(STEEPNESS * (1 - ratio))[:, None]
