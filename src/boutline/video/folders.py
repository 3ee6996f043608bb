"""Finding the footage in a folder."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from boutline.core.recording import VIDEO_SUFFIXES
from boutline.video.stills import is_still

# The videos that `overlay` writes are no footage, wherever they are kept.
OVERLAY = re.compile(r"\.overlay\d*\.mp4$")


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
        videos = [path for path in paths if path.suffix.lower() in VIDEO_SUFFIXES]
        taken = {name for video in videos for name in (video.stem, video.name)}
        yield from (video for video in videos if not OVERLAY.search(video.name))
        yield from (path for path in paths if stills and is_still(path) and path.stem not in taken)
