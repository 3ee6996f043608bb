"""Which footage and model some results are of, for a review.

sources.json says where they are. fingerprints.json tells the videos apart, since cameras reuse
names.
"""

import hashlib
import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from pathlib import Path, PurePath, PureWindowsPath
from typing import NamedTuple

from pydantic import BaseModel, ConfigDict, ValidationError

from boutline.core.files import cache_key, checksum, replacing
from boutline.core.messages import InputError
from boutline.core.recording import Chapter, Recording
from boutline.formats.recordings_table import located, relative_name

SOURCES_FILE = "sources.json"
FINGERPRINTS_FILE = "fingerprints.json"
MARK_BYTES = 2**16


class Named(BaseModel):
    """A recipe or a backbone. One that came from the hub has a revision."""

    name: str
    revision: str | None = None


class CardExcerpt(BaseModel):
    """What a summary needs of a model's card, which it can be read from."""

    recipe: Named
    backbone: Named
    made: dict[str, str]
    verdicts: dict[str, dict[str, str]]


class Sources(BaseModel):
    """`model`, `backbone` and `recipe` are paths if they were found on disk, or else names.

    `footage` is the folder or the table that was given.
    """

    # Results of boutline 0.1 also list "unfamiliar" recordings, which nothing reads.
    model_config = ConfigDict(extra="ignore", frozen=True)

    recordings: list[Recording]
    tracks: str | None = None
    model: str | None = None
    backbone: str | None = None
    recipe: str | None = None
    footage: str | None = None
    card: CardExcerpt | None = None

    def excerpt(self) -> CardExcerpt | None:
        """Results of format 1 store none, but their model may still be where it was."""
        if self.card or not self.model:
            return self.card
        for path in Path(self.model, "model.json"), Path(self.model, "model/model.json"):
            with suppress(OSError, ValidationError):
                return CardExcerpt.model_validate_json(path.read_bytes())
        return None


def write_sources(sources: Sources, path: Path, home: Path) -> None:
    """Paths count from the results' folder, so that a study can move as a whole."""

    def relative(name: str) -> str:
        return f"./{relative_name(Path(name), home)}" if Path(name).exists() else name

    def as_json(value: PurePath | datetime) -> str:
        return value.isoformat() if isinstance(value, datetime) else value.as_posix()

    moved = _moved(sources, relative, lambda file: Path(relative_name(file, home)))
    # On Windows, pydantic would write backslashes.
    path.write_text(json.dumps(moved.model_dump(), default=as_json), encoding="utf-8")


def read_sources(path: Path, home: Path) -> Sources:
    """Return what `write_sources` was given."""

    def whole(name: str) -> str:
        return str(located(name[2:], home)) if name[:2] == "./" else name

    def locate(file: Path) -> Path:
        # boutline 0.1 wrote backslashes on Windows. Elsewhere, one may be part of a name.
        if "\\" in (name := str(file)) and not located(name, home).exists():
            name = PureWindowsPath(name).as_posix()
        return located(name, home)

    try:
        return _moved(Sources.model_validate_json(path.read_bytes()), whole, locate)
    except ValidationError as error:
        raise InputError(f"{path} is damaged. Predict into that folder again.") from error


def _moved(sources: Sources, name: Callable[[str], str], file: Callable[[Path], Path]) -> Sources:
    recordings = []
    for recording in sources.recordings:
        chapters = (replace(chapter, path=file(chapter.path)) for chapter in recording.chapters)
        recordings.append(replace(recording, chapters=tuple(chapters)))
    fields = ("tracks", "model", "backbone", "recipe", "footage")
    named = {field: name(stated) for field in fields if (stated := getattr(sources, field))}
    return sources.model_copy(update=named | {"recordings": recordings})


class Identity(NamedTuple):
    """A `mark` is quick to take, and a `fingerprint` hashes all the file. Empty is unknown."""

    mark: str = ""
    fingerprint: str = ""


# Each recording's chapters, in order.
Identities = dict[str, list[Identity]]


def quick_mark(chapter: Chapter) -> str:
    """Tell a file from another by its size and first bytes. Empty if it cannot be read."""
    try:
        with chapter.path.open("rb") as file:
            size = chapter.path.stat().st_size
            return hashlib.sha256(b"%d " % size + file.read(MARK_BYTES)).hexdigest()[:16]
    except OSError:
        return ""


def identify(
    recordings: Sequence[Recording], fingerprint: Callable[[Chapter], str | None] = lambda _: ""
) -> Identities:
    """A chapter whose fingerprint is None could not be read, so a good copy may take its place."""

    def identity(chapter: Chapter) -> Identity:
        whole = fingerprint(chapter)
        return Identity() if whole is None else Identity(quick_mark(chapter), whole)

    return {recording.name: list(map(identity, recording.chapters)) for recording in recordings}


def first_other(expected: Sequence[Identity], actual: Sequence[Identity]) -> int | None:
    """Return the number of the first chapter that is known to be another file, if any is."""
    for number, pair in enumerate(zip(expected, actual, strict=False)):
        if any(then and now and then != now for then, now in zip(*pair, strict=True)):
            return number
    return None


class _Stored(BaseModel):
    written_with: str
    recordings: Identities


def write_fingerprints(identities: Identities, beside: Path) -> None:
    """They hold only while the file `beside` is the same: boutline 0.1 would replace it alone."""
    stored = _Stored(written_with=checksum(beside), recordings=identities)
    with replacing(beside.with_name(FINGERPRINTS_FILE)) as scratch:
        scratch.write_text(stored.model_dump_json(), encoding="utf-8")


def read_fingerprints(beside: Path) -> Identities | None:
    """Return what `write_fingerprints` was given, if that still holds."""
    path = beside.with_name(FINGERPRINTS_FILE)
    try:
        stored = _Stored.model_validate_json(path.read_bytes())
        return stored.recordings if stored.written_with == checksum(beside) else None
    except FileNotFoundError:
        return None
    except ValidationError as error:
        raise InputError(f"{path} is damaged. Restore it from a backup, or delete it.") from error


def stat_key(path: Path) -> str:
    """Return what changes with a file's place, size or times. Empty if it is not there."""
    try:
        stat = path.stat()
    except OSError:
        return ""
    return cache_key(str(path.absolute()), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
