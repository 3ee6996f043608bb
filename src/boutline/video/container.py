"""Opening a video file, and nothing that it points to."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

import av
from av.container import InputContainer

from boutline.core.errors import InputError
from boutline.video.stills import UNREADABLE, as_plain_bitmap, is_still

SUFFIXES = frozenset(
    ".3gp .asf .avi .flv .gif .h264 .h265 .hevc .m2t .m2ts .m4v .mkv .mod .mov .mp4 .mpeg .mpg "  # noqa: SIM905
    ".mts .ogg .ogv .tod .ts .vob .webm .wmv".split()
)
# The videos that `overlay` writes are no footage, wherever they are kept.
OVERLAY = re.compile(r"\.overlay\d*\.mp4$")

# Left alone, FFmpeg follows playlists and file lists, even ones named .mp4.
ONLY_THIS_FILE = {
    "format_whitelist": "mov,avi,matroska,mpegts,mpeg,asf,ogg,gif,flv,h264,hevc",
    "protocol_whitelist": "file",
}


class UnreadableVideoError(InputError):
    """A file gives no usable frame. `reason` says why, without the path."""

    def __init__(self, path: Path, reason: str) -> None:
        super().__init__(f"{path}: {reason}")
        self.reason = reason


def open_video(path: Path) -> InputContainer:
    """Open a container for reading. A picture is a video of one frame, which lasts 0.04 s."""
    if not path.is_file():
        raise UnreadableVideoError(path, "there is no such file. Check the path and the drive.")
    if path.stat().st_size == 0:
        raise UnreadableVideoError(path, "the file is empty. Copy it from the card again.")
    try:
        if is_still(path):
            return av.open(as_plain_bitmap(path), "r", format="ppm_pipe")
        # In a relative name, FFmpeg would take what precedes a colon for a protocol.
        return av.open(
            str(path.absolute()), metadata_errors="replace", container_options=ONLY_THIS_FILE
        )
    except PermissionError as error:
        raise UnreadableVideoError(path, "you lack permission to read it.") from error
    except (av.FFmpegError, *UNREADABLE) as error:
        reason = (
            "it is not a video in a supported container, or the camera stopped before finishing "
            "it. Copy it from the card again, or leave it out."
        )
        if is_still(path):
            reason = "it is not a readable picture. Save it again as JPEG or PNG, or leave it out."
        raise UnreadableVideoError(path, reason) from error


def claims(path: Path) -> tuple[float, float]:
    """Return the header's duration and frame rate, or 0. They can be wrong, so only forecast."""
    try:
        with open_video(path) as container:
            rates = [float(stream.guessed_rate or 0) for stream in container.streams.video]
            return max(container.duration or 0, 0) / av.time_base, next(iter(rates), 0.0)
    except UnreadableVideoError:
        return 0.0, 0.0


def find_videos(folder: Path, *, stills: bool = False) -> Iterator[Path]:
    """Yield the videos at any depth, in name order, without hidden files and macOS sidecars.

    With `stills`, pictures come too, except a thumbnail that is named like a video beside it.
    """
    visited = set()
    for parent, folders, files in os.walk(folder, followlinks=True):
        real = Path(parent).resolve()
        if real in visited:
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith((".", "$")))
        paths = [Path(parent, name) for name in sorted(files) if not name.startswith(".")]
        videos = [path for path in paths if path.suffix.lower() in SUFFIXES]
        taken = {name for video in videos for name in (video.stem, video.name)}
        yield from (video for video in videos if not OVERLAY.search(video.name))
        yield from (path for path in paths if stills and is_still(path) and path.stem not in taken)
