"""A file's frames, whose pixels stay in the decoder's process until they are asked for."""

import copy
import time
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from boutline.core.messages import UnreadableVideoError
from boutline.core.spans import Flags, Spans
from boutline.core.tracks import Boxes
from boutline.video.decoding import Picture, decode
from boutline.video.index import VideoIndex
from boutline.video.isolation import DecoderProcess, file_state
from boutline.video.seeking import skippable_frames

__all__ = ["Frame", "Picture", "frame_size", "read_frames"]

# Small frames come several to an answer, since an answer costs as much as decoding one.
ANSWER_S = 0.005

Description = tuple[float, float, int, tuple[int, int]]


@dataclass(eq=False)
class Frame:
    """It is shown from `time_s` to `end_s`. `size` is its width and height in a player."""

    time_s: float
    end_s: float
    number: int
    size: tuple[int, int]
    _decoder: DecoderProcess
    _dropped: deque[float]

    def picture(self, width: int, height: int, region: Boxes | None = None) -> Picture:
        """Return upright RGB pixels. `region` is a part of the frame, in the pixels of `size`."""
        return self._decoder(_picture, self.time_s, width, height, region)

    def fitted(self, side: int, region: Boxes | None = None) -> Picture:
        """Return the same in its own shape, with `side` pixels along the longer side."""
        sides = self.size if region is None else region[2:] - region[:2]
        width, height = (max(round(side * length / max(sides)), 2) for length in sides)
        return self.picture(width, height, region)

    def __del__(self) -> None:
        self._dropped.append(self.time_s)


def read_frames(
    index: VideoIndex, wanted: Spans | None = None, used: Flags | None = None
) -> Iterator[Frame]:
    """Yield the intact frames in time order. What is damaged is left out, never replaced.

    With `wanted`, stretches far from that time are passed over without being decoded. With
    `used`, which is by number, any other frame may hold the pixels of the one before it.
    """
    decoder, dropped, sent = DecoderProcess(index.path), deque[float](), copy.copy(index)
    # The other process may be in another folder. A copy keeps what the index has worked out.
    vars(sent)["path"] = index.path.absolute()
    decoder(_begin, sent, wanted, skippable_frames(index, used))
    while descriptions := decoder(_next, [dropped.popleft() for _ in range(len(dropped))]):
        yield from (Frame(*description, decoder, dropped) for description in descriptions)


def frame_size(index: VideoIndex) -> tuple[int, int] | None:
    """Return the size of the first frame that can be read. Only a frame says how it is turned."""
    try:
        return next((frame.size for frame in read_frames(index)), None)
    except UnreadableVideoError:
        return None


def _begin(index: VideoIndex, wanted: Spans | None, skippable: Flags) -> None:
    file_state["frames"] = decode(index, wanted, skippable)


def _next(dropped: Sequence[float]) -> list[Description]:
    for time_s in dropped:
        del file_state[time_s]
    descriptions, until = [], time.perf_counter() + ANSWER_S
    for frame in file_state["frames"]:
        file_state[frame.time_s] = frame
        descriptions.append((frame.time_s, frame.end_s, frame.number, frame.size))
        if time.perf_counter() > until:
            break
    return descriptions


def _picture(time_s: float, width: int, height: int, region: Boxes | None) -> Picture:
    picture: Picture = file_state[time_s].picture(width, height, region)
    return picture
