"""Choosing the frames that a model looks at: single samples, and clips."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from boutline.core import spans
from boutline.core.messages import UnreadableVideoError
from boutline.core.spans import EPSILON_S, Flags, Floats, Ints, Spans
from boutline.core.tracks import Boxes, Track
from boutline.video.frames import Frame, Picture, read_frames
from boutline.video.index import VideoIndex


@dataclass(frozen=True)
class SubjectView:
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


def frames_on_grid(index: VideoIndex, stride_s: float, first_s: float | None = None) -> Flags:
    """Say which frames are on show once a stride, by number, from `first_s` or half a stride on."""
    phase = 0.5 if first_s is None else first_s / stride_s
    times_s = np.array([index.shown_s, index.ends_s[index.shown_packets]])
    before_start, before_end = np.ceil((times_s - EPSILON_S) / stride_s - phase)
    return np.asarray(before_end > before_start)


class Sampler:
    """Is given frames in order, and gives back those that are `selected`, by number.

    A run of frames that holds none gives its first, so the samples' spans cover exactly the
    readable time.
    """

    def __init__(self, selected: Flags) -> None:
        self._selected, self._on_grid = selected, False
        self.current: Sample | None = None

    def add(self, frame: Frame) -> Sample | None:
        """Return the sample that this frame completes. The last one stays in `current`."""
        current, chosen = self.current, bool(self._selected[frame.number])
        if not current or frame.time_s > current.end_s + EPSILON_S or (chosen and self._on_grid):
            self.current, self._on_grid = Sample(frame, frame.time_s, frame.end_s), chosen
            return current
        current.end_s = frame.end_s
        if chosen:
            current.frame, self._on_grid = frame, True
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
    pairs = ((number, owner) for owner, clip in enumerate(clips) for number in clip.frames)
    numbers, owners = np.array(sorted(pairs)).T
    pictures: list[list[Picture]] = [[] for _ in clips]
    for frame, owner in zip(clip_frames(clips[0].index, numbers), owners, strict=True):
        pictures[owner].append(cut(clips[owner], frame))
    return [np.stack(frames) for frames in pictures]
