"""Which frames need not be decoded: those that are not used, and on which no other is built.

The decoder knows the second, and leaves them out when it is allowed to. Garbled bytes within one
go unseen then, and harm no picture. A broken packet or a blank sector is still found.
"""

import av
import numpy as np
from av.video.stream import VideoStream

from boutline.core.spans import Flags
from boutline.video.index import VideoIndex

# The longest run of B-frames that encoders write.
MOST_SPARED = 16
# H.264 escapes every third zero in a row, so an intact picture holds nothing like this.
BLANK = bytes(16)
# Smaller pictures cost little beside the network, so they are all decoded, and so checked.
LEAST_PIXELS = 1280 * 720


def spare_frames(index: VideoIndex, used: Flags | None) -> Flags:
    """Say for each packet whether the decoder may leave it out.

    In HEVC, a frame that is marked as no reference can still be one for a higher layer.
    """
    spare = np.zeros(len(index.keys), bool)
    plain = index.codec == "h264" and index.stores_whole_frames and not index.in_display_order
    if used is not None and plain and index.pixels >= LEAST_PIXELS:
        # A frame that was left out is missed only between two of its group that come out.
        inner = index.shown_packets[1:-1]
        spare[inner] = ~used[1:-1] & ~index.keys[index.shown_packets[2:]]
    return spare


def looks_whole(packet: "av.Packet[VideoStream]") -> bool:
    """Say whether a packet is free of the zeros that a failing card leaves."""
    return BLANK not in bytes(packet)
