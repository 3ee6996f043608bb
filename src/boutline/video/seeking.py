"""Reading a file's packets from part-way through.

A seek lands in the wrong place in several containers that cameras use. So the packet that it lands
on is told by its place in the file, and failing that the file is read from its start.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import chain
from typing import cast

import av
import numpy as np
from av.container import InputContainer
from av.video.stream import VideoStream

from boutline.core.spans import Floats
from boutline.video.container import open_video
from boutline.video.index import AVI_CHUNK_HEADER_BYTES, VideoIndex, packets

# These have no index of times, or one that is lost when the file is cut.
SOUGHT_BY_BYTE = ("avi", "mpegts", "mpeg", "h264", "hevc")

Packets = Iterator["av.Packet[VideoStream]"]


@contextmanager
def opened_at(index: VideoIndex, packet: int) -> Iterator[tuple[InputContainer, int, Packets]]:
    """Yield the packets from one at or before the given one, and the number of the first."""
    if packet and index.places is not None:
        with open_video(index.path) as container:
            landed = None
            with suppress(av.FFmpegError):
                landed = _seek(container, index, index.places[: packet + 1])
            if landed:
                yield container, *landed
                return
    with open_video(index.path) as container:
        yield container, 0, _pictures(container, index)


def _seek(
    container: InputContainer, index: VideoIndex, places: Floats
) -> tuple[int, Packets] | None:
    # In some containers, several packets share a place, or only the first of them states it.
    known = np.flatnonzero(~np.isnan(places))
    firsts = known[np.diff(places[known], prepend=-1) > 0]
    # There the first packet after a seek may be a part of one, and is passed over.
    passed_over = 0 if index.stores_whole_frames else 2
    if len(firsts) <= passed_over:
        return None
    aim, stream = firsts[-1 - passed_over], container.streams[index.stream]
    if index.layout in SOUGHT_BY_BYTE:
        place = int(places[aim]) - AVI_CHUNK_HEADER_BYTES * (index.layout == "avi")
        container.seek(place, unsupported_byte_offset=True)
    else:
        ticks = round((index.starts_s[aim] + index.zero_s) / float(stream.time_base or 1))
        container.seek(ticks, stream=stream)
    rest = _pictures(container, index)
    placed = (packet for packet in rest if packet.pos is not None)
    landed = next(placed, None)
    if passed_over and landed is not None:
        landed = next((packet for packet in placed if packet.pos != landed.pos), None)
    if landed is None or not len(number := firsts[places[firsts] == landed.pos]):
        return None
    return int(number[0]), chain([landed], rest)


def _pictures(container: InputContainer, index: VideoIndex) -> Packets:
    stream = cast(VideoStream, container.streams[index.stream])
    return (packet for packet in packets(container, stream) if packet.size)
