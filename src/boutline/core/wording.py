"""How counts, lengths of time and lists of names are put to people."""

import re
from collections.abc import Iterable


def counted(number: int, noun: str) -> str:
    """Return "1 bout" or "1,200 bouts"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def length(seconds: float) -> str:
    """Return a length of time in the unit that suits it."""
    if seconds < 10:
        return f"{seconds:.2g} s"
    if seconds < 120:
        return f"{seconds:.0f} s"
    if seconds < 7200:
        return f"{seconds / 60:.1f} min"
    return f"{seconds / 3600:.1f} h"


def some(names: Iterable[str], most: int = 5) -> str:
    """Quote the first few names and count the rest."""
    listed = list(names)
    text = ", ".join(f'"{as_text(name)}"' for name in listed[:most])
    return text if len(listed) <= most else f"{text} and {len(listed) - most:,} more"


def as_text(name: str) -> str:
    """A name on Linux may hold bytes that are no UTF-8. Write those as in an address: caf%E9."""
    return re.sub("[\udc80-\udcff]", lambda byte: f"%{ord(byte[0]) & 0xFF:X}", name)


def printable(text: str) -> str:
    """Keep a name from a user's file from steering the terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "?", as_text(text))
