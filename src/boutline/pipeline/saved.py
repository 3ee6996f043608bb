"""What is saved of a sweep through footage, so that the same command does only what is missing.

Results are named by the content of their files and by all that made them, so none is ever stale.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from boutline.core.recording import Chapter, Recording
from boutline.core.spans import Spans
from boutline.formats.fingerprints import file_stamp
from boutline.formats.shelf import Shelf, key_of
from boutline.pipeline.footage import Part
from boutline.video.container import Claims, claims

# Raise this with any change to what is saved, or to the results themselves.
PARTS_VERSION = 2
PARTS = "parts"

Arrays = dict[str, np.ndarray[Any, Any]]


@dataclass
class Piece:
    """What some of a recording's time gave, by subject. `readable` is by subject and chapter."""

    own_s: Sequence[float]
    arrays: dict[str, Arrays] = field(default_factory=dict)
    readable: list[tuple[str, int, Spans]] = field(default_factory=list)


@dataclass
class Outline:
    """The rest of a finished recording: each subject's files, and what chapters lost to damage."""

    duration_s: float
    fingerprints: dict[str, list[str]]
    losses: list[tuple[int, str]]


def parts_beside(table: Path) -> Path:
    """Return where the parts of a result are kept, if that is one file and no folder."""
    return table.with_name(f"{table.name}.{PARTS}")


class KnownFiles:
    """What was read of files before. It holds while their place, size and times are the same."""

    def __init__(self, folder: Path) -> None:
        self.folder, self._shelf = folder, Shelf(folder, f"files{PARTS_VERSION}")
        self._stamp, self._unreadable = cache(file_stamp), set[Path]()

    def claims(self, path: Path) -> Claims:
        """Return what a header says."""
        if found := self._shelf.get(key := key_of(self._stamp(path))):
            return Claims(*found[0])
        if path in self._unreadable or not any(read := claims(path)):
            self._unreadable.add(path)
            return Claims()
        self._shelf.put(key, read)
        return read

    def fingerprint(self, chapter: Chapter) -> str | None:
        """Return it without reading the file, if it is known."""
        return next(iter(self._shelf.get(self._key(chapter))), None)

    def remember(self, part: Part) -> None:
        """Note a file that was just read through."""
        if self.fingerprint(part.chapter) != part.index.fingerprint:
            self._shelf.put(self._key(part.chapter), part.index.fingerprint)

    def _key(self, chapter: Chapter) -> str:
        return key_of(self._stamp(chapter.path), chapter.rate)


class Saved:
    """The results of one model with one set of settings."""

    def __init__(self, known: KnownFiles, made_from: object) -> None:
        name = key_of(PARTS_VERSION, version("boutline"), made_from)[:16]
        self._known, self._shelf = known, Shelf(known.folder, name)

    def key(self, recording: Recording, tracks: str, parts: Sequence[Part] | None = None) -> str:
        """Name a recording by the parts that were just read, or else by what is known of it."""
        files = map(self._known.fingerprint, recording.chapters)
        for part in parts or ():
            self._known.remember(part)
        read = files if parts is None else (part.index.fingerprint for part in parts)
        return key_of([*read], len(recording.chapters), tracks)

    def pieces(self, key: str) -> list[Piece]:
        """Return them in order. Of two that overlap, as those of different runs may, take one."""
        stored = (Piece(**one) for one in self._shelf.get(key))
        taken: list[Piece] = []
        for piece in sorted(stored, key=lambda one: (one.own_s[0], -one.own_s[1])):
            if not taken or piece.own_s[0] >= taken[-1].own_s[1]:
                taken.append(piece)
        return taken

    def outline(self, key: str) -> Outline | None:
        """Return it if the recording was once finished without a failure."""
        return next((Outline(**one) for one in self._shelf.get(key_of(key))), None)

    def keep(self, key: str, result: Piece | Outline) -> None:
        """Save it now."""
        self._shelf.put(key if isinstance(result, Piece) else key_of(key), vars(result))
