"""What changes in a picture over time, measured without its appearance."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from boutline.core.spans import Ints, Spans
from boutline.models.encoder import neighbors

# Below this, a squared difference between tokens is rounding.
NOISE_FLOOR = 0.01
# A cell's change is compared with its mean over this many samples before it, and after it.
RISE_SAMPLES = 4
CHANGE_QUANTILES = (0.1, 0.5, 0.8, 0.95, 1.0)
RISE_QUANTILES = (0.0, 0.1, 0.9, 1.0)
DISTANCE_QUANTILES = (0.5, 0.9, 0.99)
DIRECTIONS = 2
# The last two are the foreground's spread and its speed.
AMOUNTS = len(CHANGE_QUANTILES) + 2 * len(RISE_QUANTILES) + len(DISTANCE_QUANTILES) + 2


def movement_reach(window: int) -> int:
    """Say how many samples on each side `measure_movement` needs."""
    return max(window, RISE_SAMPLES) + 1


def mean_over(values: Tensor, around: Ints) -> Tensor:
    """Return the mean of the rows that each row of `around` indexes."""
    means = functional.embedding_bag(torch.tensor(around), values.flatten(1), mode="mean")
    return means.view(len(around), *values.shape[1:])


def measure_movement(
    tokens: Tensor, grid: int, spans_s: Spans, window: int
) -> tuple[Tensor, Tensor]:
    """Return each sample's foreground vector, and its directions and amounts of movement.

    The foreground is the cells that differ most from their own mean over `window` samples on each
    side. That needs no fixed background, so it also works on a camera that moves.
    """
    near = neighbors(spans_s, RISE_SAMPLES)
    changes = measure_change(tokens, grid, near)
    change = (changes[..., 0] / 2).exp()
    sides = near[:, :RISE_SAMPLES], near[:, RISE_SAMPLES + 1 :]
    directions = (functional.normalize(change**4, p=1)[..., None] * changes[..., 1:]).sum(1)

    cells = tokens[:, 1 : 1 + grid * grid].contiguous()
    distance = (cells - mean_over(cells, neighbors(spans_s, window))).square().mean(-1)
    weights = functional.normalize((distance + NOISE_FLOOR) ** 2, p=1)
    places = torch.cartesian_prod(*[torch.arange(grid) / grid] * 2)
    middle = weights @ places
    spread = (weights @ places**2 - middle**2).sum(1, keepdim=True).clamp(min=0)
    before, after = near[:, RISE_SAMPLES + np.array([-1, 1])].T
    speed = (middle[after] - middle[before]).norm(dim=1, keepdim=True)
    numbers = [
        directions,
        _quantiles(change, CHANGE_QUANTILES),
        *(_quantiles(change - mean_over(change, side), RISE_QUANTILES) for side in sides),
        _quantiles(distance.sqrt(), DISTANCE_QUANTILES),
        (spread + 0.001).log(),
        (speed + 0.01).log(),
    ]
    return (weights[:, None] @ cells)[:, 0], torch.cat(numbers, dim=1)


def _quantiles(cells: Tensor, shares: tuple[float, ...]) -> Tensor:
    return cells.quantile(torch.tensor(shares), dim=1).T


def measure_change(tokens: Tensor, grid: int, around: Ints) -> Tensor:
    """Return (n, cells, 3): how much each cell changed since the sample before, and which way.

    Nothing of the scene's appearance is left, so a few events can be learned without learning
    the places where they were filmed. The first sample of a run takes the change after it.
    """
    cells = tokens[:, 1 : 1 + grid * grid].view(len(tokens), grid, grid, -1)
    before, now, after = (around[:, around.shape[1] // 2 + step] for step in (-1, 0, 1))
    old, new = cells[before], cells[now + (after - now) * (before == now)]
    difference = new - old
    power = difference.square().mean(-1) + NOISE_FLOOR
    # A pattern that slides along an axis changes in time as it does in space, with sign reversed.
    drifts = [
        -(difference * slope).mean(-1) / (power * (slope.square().mean(-1) + NOISE_FLOOR)).sqrt()
        for slope in torch.gradient(new + old, dim=(2, 1))
    ]
    return torch.stack([power.log(), *drifts], dim=-1).flatten(1, 2)
