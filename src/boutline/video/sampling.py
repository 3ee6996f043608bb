"""Choosing the frames that a model looks at."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from boutline.core.spans import EPSILON_S
from boutline.video.frames import Frame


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
