"""A timeline over one or more video files."""

import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from boutline.core.clock import Start

VIDEO_SUFFIXES = frozenset(
    ".3gp .asf .avi .flv .gif .h264 .h265 .hevc .m2t .m2ts .m4v .mkv .mod .mov .mp4 .mpeg .mpg "  # noqa: SIM905
    ".mts .ogg .ogv .tod .ts .vob .webm .wmv".split()
)


@dataclass(frozen=True)
class Chapter:
    """One file of a recording. `name` is the path as the user's table or folder gives it.

    `duration_s` is what `scan` measured, if the file was whole. `rate` is the frames a second of
    a raw stream that does not say.
    """

    name: str
    path: Path
    duration_s: float | None = None
    rate: float | None = None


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


def names_a_video(name: str) -> bool:
    """Whether a name ends as a video file's does."""
    return name[name.rfind(".") :].lower() in VIDEO_SUFFIXES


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
