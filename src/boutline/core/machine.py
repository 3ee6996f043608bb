"""How the computer is used. Unlike a recipe, this is not part of a model."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

Device = Literal["auto", "cpu", "cuda", "mps"]
Precision = Literal["auto", "float32", "bfloat16", "float16"]


@dataclass(frozen=True)
class Machine:
    """Without `cache`, tokens are kept in the user's own cache folder."""

    device: Device = "auto"
    precision: Precision = "auto"
    cache: str | Path | None = None
    cache_gb: float = 10.0
