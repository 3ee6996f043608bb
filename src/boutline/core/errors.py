"""The errors that users are meant to see."""

from collections.abc import Sequence
from pathlib import Path

MOST_LISTED = 20


class InputError(Exception):
    """Something the user gave cannot be used. The message names the place and the remedy."""


class UnreadableVideoError(InputError):
    """A file cannot be read. `reason` says why, without the path."""

    def __init__(self, path: Path, reason: str) -> None:
        super().__init__(f"{path}: {reason}")
        self.path, self.reason = path, reason


def explained(error: InputError | OSError) -> str:
    """Return the sentences for the user."""
    if isinstance(error, InputError):
        return str(error)
    where = f"{error.filename}: " if error.filename else ""
    return (
        f"{where}{error.strerror or error}. Check that the drive is connected, has room, and may "
        "be used by you. What was finished is kept."
    )


def refuse_all(problems: Sequence[str]) -> None:
    """Raise one error for all the problems, if there are any, so they can be mended in one go."""
    if not problems:
        return
    lines = list(problems[:MOST_LISTED])
    if len(problems) > MOST_LISTED:
        lines.append(f"... and {len(problems) - MOST_LISTED} more.")
    raise InputError("\n".join(lines))
