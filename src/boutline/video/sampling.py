"""Choosing the frames that a model looks at."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from boutline.core import spans
from boutline.core.errors import UnreadableVideoError
from boutline.core.spans import EPSILON_S, Flags, Floats, Spans
from boutline.core.tracks import Track
from boutline.video.frames import Frame, read_frames
from boutline.video.index import VideoIndex


@dataclass(frozen=True)
class Feed:
    """What a model watches of a file: all of it, or a track on the file's own clock."""

    index: VideoIndex
    track: Track | None

    @property
    def shown(self) -> Flags:
        """Which of the index's packets give a frame with the subject in it."""
        index = self.index
        present = self.track.shows(index.starts_s, index.ends_s) if self.track else True
        return np.asarray(~index.hidden & present)

    @cached_property
    def in_view(self) -> Spans:
        """The time of those frames."""
        return spans.merge(np.column_stack([self.index.starts_s, self.index.ends_s])[self.shown])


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

    @property
    def times(self) -> tuple[float, float, float]:
        """Its time, start and end."""
        return self.time_s, self.start_s, self.end_s


def every(index: VideoIndex, stride_s: float) -> Flags:
    """Say which frames are on show at 0.5, 1.5, 2.5... strides, by number."""
    times_s = np.array([index.shown_s, index.ends_s[index.shown_packets]])
    before_start, before_end = np.ceil((times_s - EPSILON_S) / stride_s - 0.5)
    return np.asarray(before_end > before_start)


class Sampler:
    """Is given frames in order, and gives back those that are due.

    A run of frames that holds none gives its first, so the samples' spans cover exactly the
    readable time.
    """

    def __init__(self, due: Flags) -> None:
        self._due, self._on_grid = due, False
        self.held: Sample | None = None

    def add(self, frame: Frame) -> Sample | None:
        """Return the sample that this frame completes. The last one stays in `held`."""
        held, due = self.held, bool(self._due[frame.number])
        if held is None or frame.time_s > held.end_s + EPSILON_S or (due and self._on_grid):
            self.held, self._on_grid = Sample(frame, frame.time_s, frame.end_s), due
            return held
        held.end_s = frame.end_s
        if due:
            held.frame, self._on_grid = frame, True
        return None


def frames_at(index: VideoIndex, times_s: Floats) -> Iterator[Frame]:
    """Yield the frame of each sample that was read before. The times must be in order."""
    if not len(times_s):
        return
    wanted_s = index.shown_s[index.shown_s.searchsorted(times_s, "right") - 1]
    frames = read_frames(index, np.column_stack([wanted_s, wanted_s]))
    frame = next(frames, None)
    for time_s in times_s:
        while frame and frame.end_s <= time_s:
            frame = next(frames, None)
        if not frame or frame.time_s > time_s:
            reason = f"its frame at {time_s:.2f} s can no longer be read. Check the drive."
            raise UnreadableVideoError(index.path, reason)
        yield frame
