"""Behavior that shows only in how the picture changes, such as a startle or a direction."""

import torch
from torch import Tensor, nn

from boutline.core.spans import Ints

# Below this, a squared difference between tokens is rounding.
STILL = 0.01
HIDDEN = 32


def measure_change(tokens: Tensor, grid: int, around: Ints) -> Tensor:
    """Return (n, cells, 3): how much each cell changed since the sample before, and which way.

    Nothing of the scene's appearance is left, so a few events can be learned without learning
    the places where they were filmed. The first sample of a run takes the change after it.
    """
    cells = tokens[:, 1 : 1 + grid * grid].view(len(tokens), grid, grid, -1)
    before, now, after = (around[:, around.shape[1] // 2 + step] for step in (-1, 0, 1))
    old, new = cells[before], cells[now + (after - now) * (before == now)]
    difference = new - old
    power = difference.square().mean(-1) + STILL
    # A pattern that slides along an axis changes in time as it does in space, with sign reversed.
    drifts = [
        -(difference * slope).mean(-1) / (power * (slope.square().mean(-1) + STILL)).sqrt()
        for slope in torch.gradient(new + old, dim=(2, 1))
    ]
    return torch.stack([power.log(), *drifts], dim=-1).flatten(1, 2)


class MotionClassifier(nn.Module):
    """Reads each cell's recent course of change, then pools over the cells.

    With one channel it sees only how much changed, and with three also which way.
    """

    def __init__(self, steps: int, channels: int, classes: int) -> None:
        super().__init__()
        self.cell = nn.Sequential(
            nn.Linear(channels * steps, HIDDEN), nn.GELU(), nn.Linear(HIDDEN, HIDDEN), nn.GELU()
        )
        self.classifier = nn.Linear(2 * HIDDEN, classes)
        self.center = nn.Buffer(torch.zeros(channels))

    def forward(self, change: Tensor) -> Tensor:
        """Map (n, steps, cells, 3) to logits."""
        seen = change[..., : len(self.center)] - self.center
        cells = self.cell(seen.transpose(1, 2).flatten(2))
        logits: Tensor = self.classifier(torch.cat([cells.amax(1), cells.mean(1)], dim=1))
        return logits
