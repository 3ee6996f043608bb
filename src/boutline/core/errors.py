"""The one error that users are meant to see."""

from collections.abc import Sequence

MOST_LISTED = 20


class InputError(Exception):
    """Something the user gave cannot be used. The message names the place and the remedy."""


def refuse_all(problems: Sequence[str]) -> None:
    """Raise one error for all the problems, if there are any, so they can be mended in one go."""
    if not problems:
        return
    lines = list(problems[:MOST_LISTED])
    if len(problems) > MOST_LISTED:
        lines.append(f"... and {len(problems) - MOST_LISTED} more.")
    raise InputError("\n".join(lines))
