"""Contact sheets: each frame beside a map of where the model looked."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray

from boutline.analysis.moments import Moment
from boutline.core.tracks import title

ACROSS = 3
TILE_INCHES = 2.0
LONGEST_NAME = 44


@dataclass(frozen=True)
class Tile:
    """A frame, and the attention on a grid that covers it."""

    moment: Moment
    picture: NDArray[np.uint8]
    attention: NDArray[np.float32]


def draw_sheet(tiles: Sequence[Tile]) -> Figure:
    """Start a new row for each behavior."""
    rows = []
    for _, group in groupby(tiles, lambda tile: tile.moment.behavior):
        own = list(group)
        rows += [own[first : first + ACROSS] for first in range(0, len(own), ACROSS)]
    tall = TILE_INCHES * max(tile.picture.shape[0] / tile.picture.shape[1] for tile in tiles)
    width, height = ACROSS * (2 * TILE_INCHES + 0.15), len(rows) * (tall + 0.45)
    figure = Figure(figsize=(width, height))
    for down, row in enumerate(rows, 1):
        for across, tile in enumerate(row):
            place = across / ACROSS, 1 - down / len(rows), 2 * TILE_INCHES / width, tall / height
            axes, moment = figure.add_axes(place), tile.moment
            shape = tile.picture.shape[0] / tile.picture.shape[1]
            axes.imshow(tile.picture, extent=(0, 1, 0, shape))
            axes.imshow(tile.picture.mean(-1), cmap="gray", extent=(1.01, 2.01, 0, shape))
            axes.imshow(
                tile.attention, cmap="inferno", vmin=0, alpha=0.65, interpolation="bilinear",
                extent=(1.01, 2.01, 0, shape),
            )  # fmt: skip
            name = title((moment.recording, moment.subject))
            name = name if len(name) <= LONGEST_NAME else f"…{name[1 - LONGEST_NAME :]}"
            caption = (
                f"{moment.behavior}, score {moment.score:.2f}\n{name} at {moment.time_s:.2f} s"
            )
            axes.set_title(caption, fontsize=8, loc="left", pad=3)
            axes.set(xlim=(0, 2.01), ylim=(0, shape))
            axes.set_axis_off()
    return figure
