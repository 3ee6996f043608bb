"""Finding what stands out in a picture, which is often the animal, without a detector."""

import torch
from torch import Tensor
from torch.nn import functional

# A box's side is this many standard deviations of the attention around its middle.
SIDE_IN_DEVIATIONS = 4.5
# These two are shares of the picture's shorter side.
MIN_SIDE, NEAR = 0.25, 1 / 3
PEAK_POWER = 8
MEAN_SHIFT_STEPS = 2


def attended_boxes(attention: Tensor) -> Tensor:
    """Map (n, rows, columns) to a square around each one's main blob, as shares x1, y1, x2, y2.

    Nothing is thresholded, so a small change of the picture moves the box only a little. Attention
    that is spread widely, as over several animals, gives a box as large as the picture allows.
    """
    rows, columns = attention.shape[1:]
    size, short = attention.new_tensor([columns, rows]), min(rows, columns)
    places = torch.cartesian_prod(torch.arange(rows), torch.arange(columns)).flip(1).to(size) + 0.5
    taps = attention.new_tensor([1, 2, 1])
    blurred = functional.conv2d(attention[:, None], taps.outer(taps)[None, None], padding=1)
    blurred = functional.normalize(blurred.flatten(1), p=torch.inf)
    flat = attention.flatten(1)
    mass = (flat - flat.mean(1, keepdim=True)).clamp(min=0) * blurred

    middle = functional.normalize(blurred**PEAK_POWER, p=1) @ places
    for _ in range(MEAN_SHIFT_STEPS):
        distances = (places - middle[:, None]).square().sum(-1) / (NEAR * short) ** 2
        weights = functional.normalize(mass * (-distances / 2).exp() + 1e-9, p=1)
        middle = weights @ places
    variance = (weights @ places**2 - middle**2).amax(1, keepdim=True).clamp(min=0)
    half = (SIDE_IN_DEVIATIONS * variance.sqrt()).clamp(MIN_SIDE * short, short) / 2
    middle = middle.clamp(half, size - half)
    return torch.cat([(middle - half) / size, (middle + half) / size], dim=1)


def cut_out(pixels: Tensor, boxes: Tensor, side: int) -> Tensor:
    """Return each picture's box as a square of `side` pixels."""
    low, high = boxes.to(pixels).chunk(2, dim=1)
    maps = torch.cat([torch.diag_embed(high - low), (high + low - 1)[..., None]], dim=2)
    # Sampling twice as finely, and averaging, keeps a large box from aliasing.
    grid = functional.affine_grid(maps, [len(maps), 3, 2 * side, 2 * side], False)
    fine = functional.grid_sample(pixels, grid, padding_mode="border", align_corners=False)
    return functional.avg_pool2d(fine, 2)
