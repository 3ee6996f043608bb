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

    @classmethod
    def known_by(cls, name: str) -> "Recording":
        """One that a table names, when there is no footage to say more."""
        return cls(name, (Chapter(name, Path(name)),), name)


def name_key(name: str) -> str:
    """Return what is left of a name once letter case, spacing and accent encoding are set aside."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


class Spellings:
    """Gives all names with one `name_key` the spelling that came first."""

    def __init__(self) -> None:
        self._first: dict[str, str] = {}

    def __call__(self, name: str) -> str:
        return self._first.setdefault(name_key(name), name)
