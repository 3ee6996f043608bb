"""What a person says about how label files are to be read, and what is to be taken from them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

Unit = Literal["s", "ms", "min", "h", "frames", "mm:ss", "h:mm", "h:mm:ss"]
Format = Literal["csv", "xlsx", "boris", "via", "frames", "tracks"]


@dataclass(frozen=True)
class Choices:
    """The options of `boutline labels`. Every other command reads labels without any."""

    columns: Mapping[str, str] = field(default_factory=dict)
    unit: Unit | None = None
    fps: float | None = None
    recording: str | None = None
    tiers: Sequence[str] = ()
    player: int = 1
    scorers: Sequence[str] = ()
    observations: Sequence[str] = ()
    skip_observations: Sequence[str] = ()
    pool: bool = False
    split: Sequence[str] = ()
    rename: Mapping[str, str] = field(default_factory=dict)
    drop: Sequence[str] = ()
    unseen: Sequence[str] = ()
    all_watched: bool = False


def with_option(option: str) -> str:
    """Word a remedy that needs one of the options, whichever command was given."""
    return f"`boutline labels FILE {option} -o labels.csv`"
