"""Writing pictures as an H.264 video."""

from collections.abc import Iterable
from pathlib import Path

import av

from boutline.core.files import replacing
from boutline.video.frames import Picture


def write_video(path: Path, pictures: Iterable[Picture], frames_per_s: int) -> None:
    """Encode RGB pictures of one even size to an MP4 file."""
    with replacing(path) as scratch, av.open(str(scratch.absolute()), "w", format="mp4") as output:
        # A fixed quantizer and one thread make the bytes, and so the cache key, the same each run.
        options = {"preset": "veryfast", "qp": "26"}
        stream = output.add_stream("libx264", rate=frames_per_s, options=options)
        stream.codec_context.thread_count = 1
        for number, picture in enumerate(pictures):
            if number == 0:
                stream.height, stream.width = picture.shape[:2]
            output.mux(stream.encode(av.VideoFrame.from_ndarray(picture, format="rgb24")))
        output.mux(stream.encode(None))
