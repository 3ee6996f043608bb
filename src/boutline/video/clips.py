"""Runs of frames cut to one box, read from anywhere in a file."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from boutline.core.boxes import Boxes
from boutline.core.errors import UnreadableVideoError
from boutline.core.spans import EPSILON_S, Ints
from boutline.video.frames import Frame, Picture, read_frames
from boutline.video.index import VideoIndex


@dataclass(frozen=True, eq=False)
class Clip:
    """Some frames of a file by number, and an animal's box, or None for the whole picture."""

    index: VideoIndex
    frames: Ints
    box: Boxes | None


def frames_around(index: VideoIndex, middle: int, count: int, step: int) -> Ints:
    """Number evenly spaced frames. Past either end of the file, its first or last is repeated."""
    return np.clip(middle + step * (np.arange(count) - count // 2), 0, len(index.shown_s) - 1)


def clip_frames(index: VideoIndex, numbers: Ints) -> Iterator[Frame]:
    """Yield frames by number, in order.

    The next frame that can be read stands in for a damaged one, or else the last one before it.
    """
    times_s = index.shown_s[numbers]
    frames = read_frames(index, np.column_stack([times_s, times_s]))
    if (frame := next(frames, None)) is None:
        reason = f"its frames at {times_s[0]:.2f} s cannot be read. Copy it again."
        raise UnreadableVideoError(index.path, reason)
    for time_s in times_s:
        while frame.end_s <= time_s + EPSILON_S and (later := next(frames, None)):
            frame = later
        yield frame


def read_clips(clips: Sequence[Clip], cut: Callable[[Clip, Frame], Picture]) -> list[Picture]:
    """Return (frames, h, w, 3) for each of some clips of one file, decoding once for all."""
    wanted = np.array(sorted((n, at) for at, clip in enumerate(clips) for n in clip.frames))
    pictures: list[list[Picture]] = [[] for _ in clips]
    for frame, at in zip(clip_frames(clips[0].index, wanted[:, 0]), wanted[:, 1], strict=True):
        pictures[at].append(cut(clips[at], frame))
    return [np.stack(own) for own in pictures]
