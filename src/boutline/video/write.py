"""Writing pictures as an H.264 video."""

from collections.abc import Iterable
from fractions import Fraction
from pathlib import Path

import av

from boutline.core.files import replacing
from boutline.video.frames import Picture

TICK_S = Fraction(1, 1000)


def write_video(path: Path, pictures: Iterable[Picture], frames_per_s: int) -> None:
    """Encode RGB pictures of one even size to an MP4 file."""
    with replacing(path) as scratch, av.open(str(scratch.absolute()), "w", format="mp4") as output:
        # A fixed quantizer and one thread make the bytes, and so the cache key, the same each run.
        options = {"preset": "veryfast", "qp": "26"}
        stream = output.add_stream("libx264", rate=frames_per_s, options=options)
        encoder = stream.codec_context
        encoder.thread_count = 1
        for number, picture in enumerate(pictures):
            if number == 0:
                encoder.height, encoder.width = picture.shape[:2]
            output.mux(stream.encode(av.VideoFrame.from_ndarray(picture, format="rgb24")))
        output.mux(stream.encode(None))


def write_timed_video(path: Path, pictures: Iterable[tuple[float, Picture]]) -> None:
    """Encode pictures that are each shown from a time of their own, as the footage's frames are."""
    with av.open(str(path.absolute()), "w", format="mp4") as output:
        stream = output.add_stream("libx264", options={"preset": "veryfast", "bf": "0"})
        encoder = stream.codec_context
        stream.time_base = encoder.time_base = TICK_S
        last = -1
        for time_s, picture in pictures:
            if last < 0:
                encoder.height, encoder.width = picture.shape[:2]
            frame = av.VideoFrame.from_ndarray(picture, format="rgb24")
            frame.time_base = TICK_S
            frame.pts = last = max(round(time_s / TICK_S), last + 1)
            output.mux(stream.encode(frame))
        output.mux(stream.encode(None))
