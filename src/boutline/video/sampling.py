"""Choosing the frames that a model looks at."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from boutline.core.spans import EPSILON_S, Floats
from boutline.video.container import UnreadableVideoError
from boutline.video.frames import Frame, read_frames
from boutline.video.index import VideoIndex


@dataclass
class Sample:
    """A frame, and the readable time that it stands for."""

    frame: Frame
    start_s: float
    end_s: float

    @property
    def time_s(self) -> float:
        """The middle of the frame, which no rounding of a label puts on the wrong side."""
        return (self.frame.time_s + self.frame.end_s) / 2


def sample_frames(frames: Iterable[Frame], stride_s: float) -> Iterator[Sample]:
    """Yield the frames on show at 0.5, 1.5, 2.5... strides, each once.

    A run of frames too short to hold such a moment gives its first frame, so the samples'
    spans cover exactly the readable time.
    """

    def moments_before(time_s: float) -> int:
        return math.ceil((time_s - EPSILON_S) / stride_s - 0.5)

    held, on_grid = None, False
    for frame in frames:
        due = moments_before(frame.end_s) > moments_before(frame.time_s)
        if held is None or frame.time_s > held.end_s + EPSILON_S or (due and on_grid):
            if held:
                yield held
            held, on_grid = Sample(frame, frame.time_s, frame.end_s), due
            continue
        held.end_s = frame.end_s
        if due:
            held.frame, on_grid = frame, True
    if held:
        yield held


def frames_at(index: VideoIndex, times_s: Floats) -> Iterator[Frame]:
    """Yield the frame of each sample that was read before. The times must be in order."""
    if not len(times_s):
        return
    starts_s = np.sort(index.starts_s[~index.hidden])
    wanted_s = starts_s[starts_s.searchsorted(times_s, "right") - 1]
    frames = read_frames(index, np.column_stack([wanted_s, wanted_s]))
    frame = next(frames, None)
    for time_s in times_s:
        while frame and frame.end_s <= time_s:
            frame = next(frames, None)
        if not frame or frame.time_s > time_s:
            reason = f"its frame at {time_s:.2f} s can no longer be read. Check the drive."
            raise UnreadableVideoError(index.path, reason)
        yield frame
