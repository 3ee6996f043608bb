"""The chapters into which a GoPro divides a long recording, told by their names."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import PurePosixPath

from boutline.core.recording import Recording

# GH020643 is chapter 2 of video 643. Older cameras begin with GOPR0643, and go on with GP010643.
CHAPTER = re.compile(r"(?:(G[HXP])(\d\d)|GOPR)(\d{4})\.MP4", re.IGNORECASE)


def video_name(file: str) -> str | None:
    """Return the name of the recording that a chapter belongs to: its own, without the number."""
    path = PurePosixPath(file)
    found = CHAPTER.fullmatch(path.name)
    return str(path.with_name(f"{(found[1] or 'GP').upper()}{found[3]}")) if found else None


def is_later_chapter(file: str) -> bool:
    """Whether a file is named like a chapter after the first."""
    found = CHAPTER.fullmatch(PurePosixPath(file).name)
    return bool(found and found[2] and (int(found[2]) > 1 or found[1].upper() == "GP"))


def join_chapters(files: Sequence[Recording]) -> list[Recording]:
    """Make one recording of the chapters in one folder.

    After a missing chapter no time would be right, so the later ones are a recording of their own,
    in the same group.
    """
    videos: dict[str, list[tuple[int, Recording]]] = defaultdict(list)
    for file in files:
        found = CHAPTER.fullmatch(PurePosixPath(file.name).name)
        videos[video_name(file.name) or file.name].append((int((found and found[2]) or 0), file))
    recordings = []
    for name, numbered in videos.items():
        runs: dict[int, list[Recording]] = defaultdict(list)
        for at, (number, file) in enumerate(sorted(numbered, key=lambda pair: pair[0])):
            runs[number - at].append(file)
        for at, run in enumerate(runs.values()):
            whole = f"{name} from {PurePosixPath(run[0].name).stem}" if at else name
            recordings.append(
                Recording(
                    whole if len(run) > 1 else run[0].name,
                    tuple(file.chapters[0] for file in run),
                    name if len(numbered) > 1 else run[0].group,
                )
            )
    return recordings
