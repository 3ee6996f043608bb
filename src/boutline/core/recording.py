"""A timeline over one or more video files."""

import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Chapter:
    """One file of a recording. `name` is the path as the user's table or folder gives it.

    `duration_s` is what `scan` measured, if the file was whole.
    """

    name: str
    path: Path
    duration_s: float | None = None


@dataclass(frozen=True)
class Recording:
    """Files that play end to end. Recordings of one group are always held out together."""

    name: str
    chapters: tuple[Chapter, ...]
    group: str
    columns: Mapping[str, str] = field(default_factory=dict)


def name_key(name: str) -> str:
    """Return what is left of a name once letter case, spacing and accent encoding are set aside."""
    return " ".join(unicodedata.normalize("NFC", name).casefold().split())
