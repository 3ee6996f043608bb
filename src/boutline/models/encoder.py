"""From sampled frames to records. Training and prediction both come through here."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import torch
from torch import Tensor

from boutline.core.recipe import Recipe
from boutline.models.tokens import TIME_FIELDS, Records
from boutline.video.frames import Picture
from boutline.video.index import VideoIndex
from boutline.video.sampling import Sample

# Raise this with any change that alters tokens, so that cached ones are not mistaken for new.
TOKEN_VERSION = 1
CPU_BATCH = 10
GPU_BATCH = 64


@dataclass
class Stills:
    """One block's pictures, which wait for the network. Views come larger, each with a seed."""

    times: list[tuple[float, float, float]] = field(default_factory=list)
    pictures: list[Picture] = field(default_factory=list)
    view_of: list[int] = field(default_factory=list)
    view_sources: list[Picture] = field(default_factory=list)
    view_seeds: list[tuple[int, int]] = field(default_factory=list)


class Encoder:
    """Records when each readable sample is. Its subclasses add what a network makes of it."""

    record_type: np.dtype[np.void] = np.dtype(TIME_FIELDS, align=True)
    # How many samples on each side a score depends on.
    margin = 0

    def __init__(self, recipe: Recipe) -> None:
        self.recipe = recipe

    @property
    def doing(self) -> str:
        """Say what is done to each frame, for people."""
        return "Checking"

    def made_from(self) -> list[object]:
        """List all that the records depend on, besides the file."""
        return [self.recipe.frames.model_dump()]

    def key(self, index: VideoIndex) -> str:
        """Name a file's records by all that they depend on, which its path is not."""
        made_from = [TOKEN_VERSION, index.fingerprint, *self.made_from()]
        return hashlib.sha256(json.dumps(made_from).encode()).hexdigest()[:32]

    def coarser(self) -> Self | None:
        """Return one whose records are smaller, if there is any."""
        return None

    def stride_in(self, index: VideoIndex) -> float:
        """Return the time between a file's samples, which is never less than between its frames."""
        return max(self.recipe.frames.stride_s, index.duration_s / len(index.starts_s))

    def views_of(self, index: VideoIndex, time_s: float) -> range:
        """Number the views of the sample at some time."""
        return range(0)

    def take(self, stills: Stills, sample: Sample, views_from: VideoIndex | None) -> None:
        """Add a sample. This is decoding work, and runs beside the network."""
        stills.times.append((sample.time_s, sample.start_s, sample.end_s))

    def encode(self, stills: Stills) -> Records:
        """Return the records of the frames in time order, and then those of their views."""
        count = len(stills.times)
        times = np.reshape(stills.times, (-1, 3))[[*range(count), *stills.view_of]]
        records = np.zeros(len(times), self.record_type)
        records["time_s"], records["span_s"] = times[:, 0], times[:, 1:]
        records["is_view"][count:] = True
        return records


def batches(count: int, device: torch.device) -> list[slice]:
    """Divide some pictures into as many as go through a network at once."""
    size = CPU_BATCH if device.type == "cpu" else GPU_BATCH
    return [slice(first, first + size) for first in range(0, count, size)]


def as_pixels(pictures: Sequence[Picture] | Picture) -> Tensor:
    """Return (n, 3, h, w), from 0 to 1."""
    return torch.from_numpy(np.array(pictures)).permute(0, 3, 1, 2).float().div_(255)
