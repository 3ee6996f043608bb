"""Altered copies of frames: as if the camera had been placed, aimed and lit a little otherwise."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from boutline.core.recipe import ViewSettings

MOST_PER_FRAME = 2
STRETCH = 0.15


def view_numbers(settings: ViewSettings, sample: int, samples_in_file: float) -> range:
    """Number the views of one sample. Labels have no say, so editing them needs no new tokens."""
    rate = max(settings.per_frame, min(settings.least_per_file / samples_in_file, MOST_PER_FRAME))
    return range(math.floor(sample * rate + 1e-6), math.floor((sample + 1) * rate + 1e-6))


def alter(
    pixels: Tensor,
    seeds: Sequence[tuple[int, int]],
    size: tuple[int, int],
    settings: ViewSettings,
) -> Tensor:
    """Return one view of each picture. A seed is the file's number and the view's number."""
    width, height = size
    maps, lights = [], []
    for seed in seeds:
        random = np.random.default_rng(seed)
        zoom = math.exp(random.uniform(*np.log(settings.zoom)))
        stretch, turn, across, down, gamma, gain = random.uniform(-1, 1, 6)
        side = -1 if settings.mirror and seed[1] % 2 else 1
        x, y = side * math.exp(STRETCH * stretch) / zoom, 1 / zoom
        angle = math.radians(settings.turn_degrees * turn)
        cos, sin = math.cos(angle), math.sin(angle)
        room = 0.6 * abs(1 - 1 / zoom) + 2 * settings.shift
        maps.append(
            [
                [x * cos, -y * sin * height / width, room * across],
                [x * sin * width / height, y * cos, room * down],
            ]
        )
        lights.append(np.exp(settings.light * np.array([gamma, 0.75 * gain])).tolist())
    grid = functional.affine_grid(torch.tensor(maps).float(), [len(maps), 3, height, width], False)
    moved = functional.grid_sample(pixels, grid, padding_mode="border", align_corners=False)
    gammas, gains = torch.tensor(lights).T[..., None, None, None]
    return torch.clamp(moved**gammas * gains, 0, 1)
