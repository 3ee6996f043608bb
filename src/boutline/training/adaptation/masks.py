"""V-JEPA's multi-block masks. Tokens are numbered by time, then row, then column."""

import math

import numpy as np

from boutline.core.adaptation import MaskKind, MaskSettings
from boutline.core.errors import InputError
from boutline.core.spans import Flags, Ints

MOST_DRAWS = 1000

# For each clip, the tokens that are shown and those that are predicted.
Mask = tuple[Ints, Ints]


def draw_masks(
    settings: MaskSettings, grid: tuple[int, int], random: np.random.Generator
) -> list[Mask]:
    """Return each kind of mask for `drawn_for` clips, on a grid of (steps, patches a side).

    Both lists are cut to the shortest among those clips. That drops late frames, the more so the
    more clips there are, so masks are drawn for as many whatever the hardware takes at once.
    """
    (steps, side), masks = grid, []
    for kind in settings.kinds:
        area, aspect = math.floor(side * side * kind.scale), random.uniform(*settings.aspect)
        size = np.clip(np.rint(np.sqrt([area * aspect, area / aspect])), 1, side).astype(int)
        hidden = [
            np.tile(_hidden(kind, size, side, random), steps) for _ in range(settings.drawn_for)
        ]
        masks.append((_cut([~one for one in hidden]), _cut(hidden)))
    return masks


def _hidden(kind: MaskKind, size: Ints, side: int, random: np.random.Generator) -> Flags:
    for _ in range(MOST_DRAWS):
        hidden = np.zeros((side, side), dtype=bool)
        for top, left in random.integers(side - size + 1, size=(kind.blocks, 2)):
            hidden[top : top + size[0], left : left + size[1]] = True
        if not hidden.all():
            return hidden.ravel()
    raise InputError(
        f"{kind.blocks} blocks of scale {kind.scale:g} hide all of {side} by {side} patches. In "
        "the recipe, give a larger side or smaller masks."
    )


def _cut(flags: list[Flags]) -> Ints:
    shortest = min(int(own.sum()) for own in flags)
    return np.stack([np.flatnonzero(own)[:shortest] for own in flags])
