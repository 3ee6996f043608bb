"""A few seconds of footage around an animal, and the random clips that are cut from them."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from boutline.core import spans
from boutline.core.adaptation import SnippetSettings
from boutline.core.boxes import Boxes, grown
from boutline.models.backbone import VideoBackbone
from boutline.models.encoder import as_pixels
from boutline.training.augment import random_crop
from boutline.video.clips import clip_frames
from boutline.video.index import VideoIndex

FRAMES = VideoBackbone.frames
# Faster footage is stepped through as if it had been filmed at the second rate.
FASTEST_PER_S, USUAL_PER_S = 35, 30


@dataclass(frozen=True, eq=False)
class Snippet:
    """Frames by number, and the animals in the middle one. Without boxes, it is the whole frame."""

    index: VideoIndex
    frames: range
    boxes: Boxes | None = None

    @property
    def middle(self) -> int:
        """The number of the frame in which animals are looked for."""
        return self.frames[len(self.frames) // 2]


def snippets_of(index: VideoIndex, settings: SnippetSettings) -> Iterator[Snippet]:
    """Yield whole windows. A stretch that is shorter than one is a snippet as it is."""
    for start_s, end_s in index.filmed:
        room_s = end_s - start_s - settings.length_s + index.frame_s / 2
        for first_s in start_s + np.arange(0, max(room_s, spans.EPSILON_S), settings.stride_s):
            edges_s = np.array([first_s, min(first_s + settings.length_s, end_s)])
            frames = range(*index.shown_s.searchsorted(edges_s - spans.EPSILON_S))
            if len(frames) > 1:
                yield Snippet(index, frames)


def frames_in(snippet: Snippet, frame_step: int, random: np.random.Generator) -> spans.Ints:
    """Draw evenly spaced frames. If they do not fit, the step shrinks or the last repeats."""
    per_s, count = 1 / snippet.index.frame_s, len(snippet.frames)
    step = round(frame_step * per_s / USUAL_PER_S) if per_s > FASTEST_PER_S else frame_step
    step = max(min(step, count // FRAMES), 1)
    first = snippet.frames.start + int(random.integers(max(count - FRAMES * step, 0) + 1))
    return np.arange(first, first + step * FRAMES, step).clip(max=snippet.frames[-1])


def draw_clip(snippet: Snippet, settings: SnippetSettings, random: np.random.Generator) -> Tensor:
    """Return (frames, 3, side, side) from 0 to 1. One box and one crop serve all the frames."""
    pictures, crop = [], None
    for frame in clip_frames(snippet.index, frames_in(snippet, settings.frame_step, random)):
        if crop is None:
            region = np.array([0.0, 0.0, *frame.size])
            if snippet.boxes is not None:
                region = grown(random.choice(snippet.boxes), settings.grow, frame.size)
            size = int(region[2] - region[0]), int(region[3] - region[1])
            crop = np.tile(region[:2], 2) + random_crop(
                size, settings.least_area, settings.aspect, random
            )
        pictures.append(frame.picture(settings.side, settings.side, crop))
    pixels = as_pixels(pictures)
    return pixels.flip(-1) if settings.mirror and random.random() < 0.5 else pixels
