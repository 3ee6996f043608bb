"""A timeline over one or more video files, such as the chapters of a GoPro."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import accumulate, pairwise
from pathlib import Path, PurePosixPath

from boutline.core.clock import Start

VIDEO_SUFFIXES = frozenset(
    ".3gp .asf .avi .flv .gif .h264 .h265 .hevc .m2t .m2ts .m4v .mkv .mod .mov .mp4 .mpeg .mpg "  # noqa: SIM905
    ".mts .ogg .ogv .tod .ts .vob .webm .wmv".split()
)
# GH020643 is chapter 2 of video 643. Older cameras begin with GOPR0643, and go on with GP010643.
CHAPTER = re.compile(r"(?:(G[HXP])(\d\d)|GOPR)(\d{4})\.MP4", re.IGNORECASE)


@lru_cache(2**16)
def name_key(name: str) -> str:
    """Return what is left of a name once letter case, spacing and accent encoding are set aside."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


class Spellings:
    """Gives all names with one `name_key` the spelling that came first."""

    def __init__(self) -> None:
        self._first: dict[str, str] = {}

    def __call__(self, name: str) -> str:
        return self._first.setdefault(name_key(name), name)


@dataclass(frozen=True)
class Chapter:
    """One file of a recording. `name` is the path as the user's table or folder gives it.

    `duration_s` is what `scan` measured, if the file was whole. `rate` is the frames a second of
    a raw stream that does not say. Only one of several chapters has its own `start` and `columns`.
    """

    name: str
    path: Path
    duration_s: float | None = None
    rate: float | None = None
    start: Start | None = None
    columns: Mapping[str, str] = field(default_factory=dict, compare=False)


@dataclass(frozen=True)
class Recording:
    """Files that play end to end. Recordings of one group are always held out together."""

    name: str
    chapters: tuple[Chapter, ...]
    group: str
    columns: Mapping[str, str] = field(default_factory=dict)
    start: Start | None = None

    @classmethod
    def known_by(cls, name: str) -> "Recording":
        """One that a table names, when there is no footage to say more."""
        return cls(name, (Chapter(name, Path(name)),), name)

    @property
    def by_camera(self) -> bool:
        """Whether its files are named as the chapters of one video are."""
        return len({video_name(chapter.name) or chapter.name for chapter in self.chapters}) == 1

    @property
    def edges_s(self) -> list[float]:
        """Where each chapter starts, and where the last ends. Empty if a length is unknown."""
        lengths_s = [chapter.duration_s or 0 for chapter in self.chapters]
        return [0, *accumulate(lengths_s)] if all(lengths_s) else []

    @property
    def interruptions(self) -> list[int]:
        """The numbers of the chapters whose clock says that they do not follow the one before."""
        joins = () if len(self.chapters) < 2 or self.by_camera else pairwise(self.chapters)
        return [
            number
            for number, (first, then) in enumerate(joins, 1)
            if first.start and then.start and first.duration_s and then.duration_s
            if not first.start.leads_to(then.start, (first.duration_s, then.duration_s))
        ]


def names_a_video(name: str) -> bool:
    """Whether a name ends as a video file's does."""
    return name[name.rfind(".") :].lower() in VIDEO_SUFFIXES


def video_name(file: str) -> str | None:
    """Return the name of the recording that a chapter belongs to: its own, without the number."""
    path = PurePosixPath(file)
    match = CHAPTER.fullmatch(path.name)
    return str(path.with_name(f"{(match[1] or 'GP').upper()}{match[3]}")) if match else None


def name_from(recording: str, file: str) -> str:
    """Name the part of a recording that begins with one of its files."""
    return f"{recording} from {PurePosixPath(file).stem}"


def is_later_chapter(file: str) -> bool:
    """Whether a file is named like a chapter after the first."""
    match = CHAPTER.fullmatch(PurePosixPath(file).name)
    return bool(match and match[2] and (int(match[2]) > 1 or match[1].upper() == "GP"))


def join_chapters(files: Sequence[Recording]) -> list[Recording]:
    """Make one recording of the chapters in one folder.

    After a missing chapter no time would be right, so the later ones are a recording of their own,
    in the same group.
    """
    videos: dict[str, list[tuple[int, Recording]]] = defaultdict(list)
    for file in files:
        match = CHAPTER.fullmatch(PurePosixPath(file.name).name)
        videos[video_name(file.name) or file.name].append((int((match and match[2]) or 0), file))
    recordings = []
    for name, numbered in videos.items():
        runs: dict[int, list[Recording]] = defaultdict(list)
        for position, (number, file) in enumerate(sorted(numbered, key=lambda pair: pair[0])):
            runs[number - position].append(file)
        for position, run in enumerate(runs.values()):
            whole = name_from(name, run[0].name) if position else name
            chapters = tuple(file.chapters[0] for file in run)
            group = name if len(numbered) > 1 else run[0].group
            recordings.append(Recording(whole if len(run) > 1 else run[0].name, chapters, group))
    return recordings
