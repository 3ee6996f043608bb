"""fingerprints.json: which videos a folder is about, since cameras reuse names.

It is a file of its own because boutline 0.1 refuses a sources.json with anything more in it.
"""

import hashlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel, ValidationError

from boutline.core.errors import InputError
from boutline.core.files import checksum, replacing
from boutline.core.recording import Chapter, Recording
from boutline.formats.shelf import key_of

FINGERPRINTS_FILE = "fingerprints.json"
TELLING_BYTES = 2**16


class Identity(NamedTuple):
    """A `mark` is quick to take, and a `fingerprint` is of the whole file. Empty is unknown."""

    mark: str = ""
    fingerprint: str = ""


# Each recording's chapters, in order.
Identities = dict[str, list[Identity]]


class _Stored(BaseModel):
    written_with: str
    recordings: Identities


def file_stamp(path: Path) -> str:
    """Return what changes with a file's place, size or times. Empty if it is not there."""
    try:
        stat = path.stat()
    except OSError:
        return ""
    return key_of(str(path.absolute()), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)


def telling_mark(chapter: Chapter) -> str:
    """Tell a file from another by its size and first bytes. Empty if it cannot be read."""
    try:
        with chapter.path.open("rb") as file:
            size = chapter.path.stat().st_size
            return hashlib.sha256(b"%d " % size + file.read(TELLING_BYTES)).hexdigest()[:16]
    except OSError:
        return ""


def identify(
    recordings: Sequence[Recording], fingerprint: Callable[[Chapter], str | None] = lambda _: ""
) -> Identities:
    """A chapter whose fingerprint is None could not be read, so a good copy may take its place."""
    return {
        recording.name: [
            Identity()
            if (whole := fingerprint(chapter)) is None
            else Identity(telling_mark(chapter), whole)
            for chapter in recording.chapters
        ]
        for recording in recordings
    }


def first_other(expected: Sequence[Identity], found: Sequence[Identity]) -> int | None:
    """Return the number of the first chapter that is known to be another file, if any is."""
    for number, pair in enumerate(zip(expected, found, strict=False)):
        if any(then and now and then != now for then, now in zip(*pair, strict=True)):
            return number
    return None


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
