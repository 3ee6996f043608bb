"""The ape paper's model: an attentive classifier on all of a frozen V-JEPA's tokens."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save
from torch import Tensor

from boutline.core.boxes import Boxes, around, grown
from boutline.core.errors import InputError
from boutline.core.ethogram import Ethogram
from boutline.core.machine import Machine
from boutline.core.recipe import ClipRecipe
from boutline.models.attentive import AttentiveClassifier, check_width
from boutline.models.backbone import VideoBackbone, check_side, open_backbone
from boutline.models.encoder import Stills, as_pixels
from boutline.models.judge import Judge
from boutline.models.probe import HEAD_FILE
from boutline.models.weights import Weights
from boutline.video.clips import Clip, frames_around, read_clips
from boutline.video.frames import Frame, Picture
from boutline.video.sampling import Feed, Sample

# The short side is scaled to 256, and the middle 224 are kept.
CENTER_SHARE = 224 / 256


def video_backbone(weights: Weights, recipe: ClipRecipe, machine: Machine) -> VideoBackbone:
    """Refuse one that the recipe cannot use."""
    backbone, name = open_backbone(weights, 0, machine), weights.source.name
    if not isinstance(backbone, VideoBackbone):
        raise InputError(f"{name} is an image model, and this recipe judges clips. Give a V-JEPA.")
    check_side(weights, backbone.patch, recipe.clips.side, "clips")
    check_width(backbone.width, recipe.training.attention_heads)
    return backbone


class ClipClassifier(Judge):
    """Gives one score to the clip around each sample. Its head starts untrained."""

    recipe: ClipRecipe
    framewise = False

    def __init__(
        self, backbone: VideoBackbone, ethogram: Ethogram, recipe: ClipRecipe, *, exhaustive: bool
    ) -> None:
        super().__init__(ethogram, recipe, exhaustive=exhaustive)
        self.engine = backbone.engine
        self.backbone, settings = backbone, recipe.training
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(settings.seed)
            self.head = AttentiveClassifier(
                backbone.width,
                settings.attention_heads,
                len(self.labels),
                whole_block=settings.whole_block,
            ).to(backbone.device)

    def forecast_s(self, records: float) -> float:
        return self.backbone.seconds_for(records, self.recipe.clips.side)

    def clip_at(self, feed: Feed, time_s: float) -> Clip:
        """Return the clip around a moment."""
        index, settings = feed.index, self.recipe.clips
        middle = index.number_at(time_s)
        frames = frames_around(index, middle, self.backbone.frames, settings.frame_step)
        if not feed.track:
            return Clip(index, frames, None)
        times_s = index.shown_s[frames if settings.box == "union" else [middle]]
        seen_s = times_s.clip(*feed.track.appearance(index.shown_s[middle]))
        return Clip(index, frames, around(feed.track.box_at(seen_s)))

    def whole_region(self, clip: Clip, frame: Frame) -> Boxes:
        """Return the grown box, or the whole frame."""
        if clip.box is None:
            return np.array([0.0, 0.0, *frame.size])
        return grown(clip.box, self.recipe.tracks.grow, frame.size)

    def judged_region(self, clip: Clip, frame: Frame) -> Boxes:
        """Return the part of that which is judged."""
        region = self.whole_region(clip, frame)
        if self.recipe.clips.view == "whole":
            return region
        half = CENTER_SHARE * (region[2:] - region[:2]).min() / 2
        middle = (region[:2] + region[2:]) / 2
        return np.concatenate([middle - half, middle + half])

    def read(self, clips: Sequence[Clip]) -> list[Picture]:
        """Decode some clips of one file as they are judged."""
        side = self.recipe.clips.side
        return read_clips(clips, lambda c, f: f.picture(side, side, self.judged_region(c, f)))

    def tokens(self, pixels: Tensor) -> Tensor:
        """Map clips laid end to end to (clips, tokens, width)."""
        _, patches = self.backbone(pixels)
        return patches.view(len(pixels) // self.backbone.frames, -1, self.backbone.width)

    def logits(self, pixels: Tensor) -> Tensor:
        """Return a row for each clip."""
        return self.padded(self.head(self.tokens(pixels)))

    def judge(self, pictures: Sequence[Picture]) -> Tensor:
        """Return (clips, behaviors)."""
        frames = [picture for clip in pictures for picture in clip]
        backbone = self.backbone

        def logits(part: slice) -> Tensor:
            return self.logits(as_pixels(frames[part], backbone.device))

        return self.probabilities(self.engine.map(logits, [len(frames)], backbone.frames))

    def prepare(
        self, stills: Stills, feed: Feed, samples: Sequence[Sample], *, views: bool
    ) -> None:
        super().prepare(stills, feed, samples, views=views)
        if samples:
            stills.pictures += self.read([self.clip_at(feed, one.time_s) for one in samples])

    def save(self, folder: Path) -> None:
        """Write the head's weights. The backbone is named in the model's card, not copied."""
        (folder / HEAD_FILE).write_bytes(save(self.head.state_dict()))
