"""The settings that turn scores into bouts."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Cut:
    """One behavior is present where its running mean over `smoothing_s` passes `threshold`."""

    threshold: float = 0.5
    smoothing_s: float = 0.0


@dataclass(frozen=True)
class BoutRule:
    """One cut for each behavior. With `exhaustive`, one of the exclusive states is always on."""

    cuts: tuple[Cut, ...]
    exhaustive: bool = False
