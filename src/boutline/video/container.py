"""Opening a video file or a still picture, and nothing that it points to."""

import io
import re
import struct
from collections.abc import Mapping
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from typing import Any, NamedTuple, cast

import av
import numpy as np
from av.container import InputContainer
from av.stream import Disposition
from av.video.stream import VideoStream
from PIL import Image, ImageOps

from boutline.core.clock import parse_start
from boutline.core.messages import UnreadableVideoError
from boutline.video.isolation import DecoderProcess

# Left alone, FFmpeg follows playlists and file lists, even ones named .mp4.
ONLY_THIS_FILE = {
    "format_whitelist": "mov,avi,matroska,mpegts,mpeg,asf,ogg,gif,flv,h264,hevc",
    "protocol_whitelist": "file",
}
# PyAV 18, the last for Python 3.11, refuses a file over a tag that is not UTF-8 unless it is told
# not to. Later ones never do, and refuse to be told.
ANY_TAGS: dict[str, Any] = {"metadata_errors": "replace"} if av.__version__[:3] == "18." else {}
# Twice the pixels of 8K.
MAX_PIXELS = 8192 * 8192
# An iPhone's own tag has the local time. Its creation_time is in UTC.
CREATION_TAGS = ("com.apple.quicktime.creationdate", "creation_time", "date")
UTC_OFFSET = re.compile(r"([+-])(\d\d):?(\d\d)")
CLOCK_NEVER_SET = 1980
NO_PICTURE = "it is not a readable picture. Save it again as JPEG or PNG, or leave it out."
NO_VIDEO = (
    "it is not a video in a supported container, or the camera stopped before finishing it. Copy "
    "it from the card again, or leave it out."
)
STILL_SUFFIXES = frozenset({".bmp", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp"})
STILL_FORMATS = ("BMP", "JPEG", "PNG", "TIFF", "WEBP")
UNREADABLE = (OSError, ValueError, SyntaxError, struct.error, Image.DecompressionBombError)


def is_still(path: Path) -> bool:
    """Whether a file is named like a picture."""
    return path.suffix.lower() in STILL_SUFFIXES


def as_plain_bitmap(path: Path) -> io.BytesIO:
    """Return the upright picture as PPM, or raise one of `UNREADABLE`.

    FFmpeg would take a camera's embedded preview for a second frame, fill a cut file with green,
    and decode some TIFFs as black.
    """
    with Image.open(path, formats=STILL_FORMATS) as stored:
        stored.load()
        # Pillow keeps the tags that it has read. It would also write them anew, which fails on a
        # damaged one.
        stored.getexif()
        stored.info.clear()
        picture = ImageOps.exif_transpose(stored)
    if picture.mode.startswith("I"):
        picture = Image.fromarray((np.asarray(picture) >> 8).astype(np.uint8))
    picture.convert("RGB").save(content := io.BytesIO(), "PPM")
    content.seek(0)
    return content


def open_video(path: Path) -> InputContainer:
    """Open a container for reading. A picture is a video of one frame, which lasts 0.04 s."""
    if not path.is_file():
        raise UnreadableVideoError(path, "there is no such file. Check the path and the drive.")
    if path.stat().st_size == 0:
        raise UnreadableVideoError(path, "the file is empty. Copy it from the card again.")
    failures = (av.FFmpegError, *(UNREADABLE if is_still(path) else ()))
    try:
        if is_still(path):
            return av.open(as_plain_bitmap(path), "r", format="ppm_pipe")
        # In a relative name, FFmpeg would take what precedes a colon for a protocol.
        opened = av.open(str(path.absolute()), "r", container_options=ONLY_THIS_FILE, **ANY_TAGS)
        return cast(InputContainer, opened)
    except PermissionError as error:
        raise UnreadableVideoError(path, "you lack permission to read it.") from error
    except failures as error:
        raise UnreadableVideoError(path, NO_PICTURE if is_still(path) else NO_VIDEO) from error


def picture_streams(container: InputContainer) -> list[VideoStream]:
    """Return the video streams that can be decoded and are no cover."""
    return [
        stream
        for stream in container.streams.video
        if not stream.disposition & Disposition.attached_pic and stream.codec_context
    ]


class HeaderInfo(NamedTuple):
    """What a header says, or 0. It can be wrong, so no frame's time is taken from it.

    A player shows the first frame at `lead_s`, if the sound begins before it.
    """

    duration_s: float = 0.0
    rate: float = 0.0
    lead_s: float = 0.0
    created: str = ""


def read_header(path: Path) -> HeaderInfo:
    """Read only the header."""
    try:
        return DecoderProcess(path)(_read_header, path.absolute())
    except UnreadableVideoError:
        return HeaderInfo()


def _read_header(path: Path) -> HeaderInfo:
    with open_video(path) as container:
        if not (streams := picture_streams(container)):
            return HeaderInfo()
        stream = max(streams, key=lambda video: (video.duration or 0) * (video.time_base or 0))
        first_s = (stream.start_time or 0) * float(stream.time_base or 0)
        lead_s = first_s - (container.start_time or 0) / av.time_base
        return HeaderInfo(
            max(container.duration or 0, 0) / av.time_base,
            float(stream.guessed_rate or 0),
            max(round(lead_s, 4), 0) if stream.start_time is not None else 0,
            _created({key.lower(): text for key, text in container.metadata.items()}),
        )


def _created(tags: Mapping[str, str]) -> str:
    """Most cameras store their own clock's time as if it were UTC, so it is kept as it stands.

    A phone stores true UTC, and some add their offset from it.
    """
    offsets = (UTC_OFFSET.fullmatch(tags[key]) for key in tags if key.endswith("utc_offset"))
    sign, hours, minutes = next((match.groups() for match in offsets if match), ("+", "0", "0"))
    offset = timedelta(hours=int(sign + hours), minutes=int(sign + minutes))
    for name in CREATION_TAGS:
        with suppress(ValueError):
            # FFmpeg joins the values of a tag that is stored twice.
            start = parse_start(tags.get(name, "").partition(";")[0])
            if start and start.dated and start.moment.year > CLOCK_NEVER_SET:
                return (start.moment + offset * (name == "creation_time")).isoformat(" ", "seconds")
    return ""
