"""From sampled frames to token records. Training and prediction both come through here."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from boutline.core.errors import InputError
from boutline.core.recipe import Recipe
from boutline.models.backbone import Backbone
from boutline.models.tokens import Records, condense, pack, record_type
from boutline.models.views import alter, view_numbers
from boutline.video.frames import Picture
from boutline.video.index import VideoIndex
from boutline.video.sampling import Sample

# Raise this with any change that alters tokens, so that cached ones are not mistaken for new.
TOKEN_VERSION = 1
CPU_BATCH = 10
GPU_BATCH = 64


@dataclass
class Stills:
    """Pictures of one size that wait for the backbone. Views come larger, each with a seed."""

    size: tuple[int, int]
    times: list[tuple[float, float, float]] = field(default_factory=list)
    pictures: list[Picture] = field(default_factory=list)
    view_of: list[int] = field(default_factory=list)
    view_sources: list[Picture] = field(default_factory=list)
    view_seeds: list[tuple[int, int]] = field(default_factory=list)


class Encoder:
    """A backbone with a recipe's settings."""

    def __init__(self, backbone: Backbone, recipe: Recipe) -> None:
        self.backbone = backbone
        self.recipe = recipe
        self.record_type = record_type(recipe.backbone, backbone.width)

    def key(self, index: VideoIndex) -> str:
        """Name a file's tokens by all that they depend on, which its path is not."""
        made_from = [
            TOKEN_VERSION,
            index.fingerprint,
            self.backbone.weights.source.fingerprint,
            str(self.backbone.dtype),
            self.recipe.frames.model_dump(),
            self.recipe.backbone.model_dump(exclude={"name"}),
            self.recipe.views.model_dump(),
        ]
        return hashlib.sha256(json.dumps(made_from).encode()).hexdigest()[:32]

    def stride_in(self, index: VideoIndex) -> float:
        """Return the time between a file's samples, which is never less than between its frames."""
        return max(self.recipe.frames.stride_s, index.duration_s / len(index.starts_s))

    def views_of(self, index: VideoIndex, time_s: float) -> range:
        """Number the views of the sample at some time."""
        stride_s = self.stride_in(index)
        samples = max(round(index.duration_s / stride_s), 1)
        return view_numbers(self.recipe.views, int(time_s / stride_s), samples)

    def take(self, stills: Stills | None, sample: Sample, views_from: VideoIndex | None) -> Stills:
        """Add a sample's pixels. This is decoding work, and runs beside the backbone."""
        if stills is None:
            size = self.backbone.picture_size(sample.frame.size, self.recipe.frames.patches)
            stills = Stills(size)
        if views_from and (numbers := self.views_of(views_from, sample.time_s)):
            width, height = (round(side * self.recipe.views.zoom[1]) for side in stills.size)
            stills.view_of += [len(stills.times)] * len(numbers)
            stills.view_sources += [sample.frame.picture(width, height)] * len(numbers)
            stills.view_seeds += [(int(views_from.fingerprint[:15], 16), n) for n in numbers]
        stills.times.append((sample.time_s, sample.start_s, sample.end_s))
        stills.pictures.append(sample.frame.picture(*stills.size))
        return stills

    def encode(self, stills: Stills | None) -> Records:
        """Return the records of the frames in time order, and then those of their views."""
        if stills is None:
            return np.zeros(0, self.record_type)
        count = len(stills.times)
        times = np.array(stills.times)[[*range(count), *stills.view_of]]
        records = np.zeros(len(times), self.record_type)
        records["time_s"], records["span_s"] = times[:, 0], times[:, 1:]
        frames, views = records[:count], records[count:]
        views["is_view"] = True
        for part in self._batches(count):
            self._run(_as_pixels(stills.pictures[part]), frames[part])
        for part in self._batches(len(views)):
            sources, seeds = _as_pixels(stills.view_sources[part]), stills.view_seeds[part]
            self._run(alter(sources, seeds, stills.size, self.recipe.views), views[part])
        return records

    def _batches(self, count: int) -> list[slice]:
        size = CPU_BATCH if self.backbone.device.type == "cpu" else GPU_BATCH
        return [slice(first, first + size) for first in range(0, count, size)]

    def _run(self, pixels: Tensor, records: Records) -> None:
        # Pooling to a grid that does not divide the patches is not implemented on Apple GPUs.
        whole, patches = (part.cpu() for part in self.backbone(pixels.to(self.backbone.device)))
        if not patches.sum().isfinite():
            raise InputError("The backbone gave no finite numbers. Try --precision float32.")
        pack(condense(whole, patches, self.recipe.backbone), records)


def _as_pixels(pictures: Sequence[Picture]) -> Tensor:
    return torch.from_numpy(np.stack(pictures)).permute(0, 3, 1, 2).float().div_(255)
