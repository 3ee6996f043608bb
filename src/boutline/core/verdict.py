"""How far one behavior's predictions can be trusted."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Verdict:
    """Made by an evaluation, and kept with the model so that later reports can repeat it."""

    grade: Literal["good", "check", "unsure", "poor", "untested"]
    sentence: str
