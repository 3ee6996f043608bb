"""What every reader of labels returns."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from urllib.parse import unquote, urlsplit

from boutline.core.bouts import Label
from boutline.core.choices import with_option
from boutline.core.errors import InputError
from boutline.core.recording import name_key
from boutline.core.wording import some
from boutline.formats.labels.observation import Observation

# VIA's name for a timeline that nobody named, which also reaches spreadsheets made from it.
PLACEHOLDER = "_DEFAULT"


@dataclass
class Reading:
    """BORIS gives `observations`, which may need the videos to become rows. `unlabelled` lists the
    files that were watched, but have no row.

    `how` says how the file was understood. `notes` say what was left out, or bears on the results.
    """

    format: str
    labels: list[Label] = field(default_factory=list)
    observations: list[Observation] = field(default_factory=list)
    unlabelled: list[str] = field(default_factory=list)
    how: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def choose_tiers(
    file: object, what: str, present: Collection[str], asked: Sequence[str]
) -> list[str]:
    """Return the tiers or attributes that hold behavior: those asked for, or the only candidate."""
    spelling = {name_key(name): name for name in present}
    if unknown := [name for name in asked if name_key(name) not in spelling]:
        raise InputError(
            f"{file} has nothing in the {what} {some(unknown)}. Choose from {some(present, 60)}."
        )
    named = [
        name
        for key, name in spelling.items()
        if key.removesuffix("s") in ("behavior", "behaviour", "action", "activity")
    ]
    if asked:
        return [spelling[name_key(name)] for name in asked]
    if len(present) <= 1 or len(named) == 1:
        return named or list(present)
    raise InputError(
        f"{file}: nothing says which {what} holds the behaviors. It has {some(present, 60)}. Name "
        f"one or more, as in {with_option('--tier NAME')}."
    )


def path_in(address: str) -> str:
    """Return the path of a file's address, without any host or password. It is never opened."""
    if "://" not in address:
        return address.replace("\\", "/").removeprefix("./")
    path = unquote(address[7:] if address.startswith("file://") else urlsplit(address).path)
    return (path[1:] if path[2:3] == ":" else path).replace("\\", "/")
