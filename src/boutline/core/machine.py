"""How the computer is used. Unlike a recipe, this is not part of a model."""

import math
import os
from dataclasses import dataclass
from numbers import Integral, Real
from pathlib import Path
from typing import Literal, get_args

from boutline.core.errors import InputError
from boutline.core.shards import Shard
from boutline.core.wording import some

Device = Literal["auto", "cpu", "cuda", "mps"]
Precision = Literal["auto", "float32", "bfloat16", "float16"]
# More threads than this only wait for each other in Python.
MOST_CORES = 32


@dataclass(frozen=True)
class Machine:
    """Without `cache`, tokens are kept in the user's own cache folder. Without `cores`, all are
    used that the process may use.

    With a `shard`, such as "3/8", `predict`, `track` and `evaluate` do and save only that share of
    the work, and return empty tables.
    """

    device: Device = "auto"
    precision: Precision = "auto"
    cache: str | Path | None = None
    cache_gb: float = 10.0
    cores: int | None = None
    shard: str | None = None

    def __post_init__(self) -> None:
        for name, kind in ("device", Device), ("precision", Precision):
            if (given := getattr(self, name)) not in get_args(kind):
                raise InputError(f'{name} is "{given}". Give one of {some(get_args(kind))}.')
        if self.cores is not None and not (isinstance(self.cores, Integral) and self.cores > 0):
            raise InputError(f"cores is {self.cores!r}. Give a whole number from 1, or None.")
        if not (isinstance(self.cache_gb, Real) and 0 <= self.cache_gb < math.inf):
            raise InputError(f"cache_gb is {self.cache_gb!r}. Give a number of gigabytes from 0.")
        Shard.parse(self.shard)

    @property
    def share(self) -> Shard:
        """Without a shard, that is all of it."""
        return Shard.parse(self.shard)

    @property
    def threads(self) -> int:
        """How many pieces of footage are worked on at once."""
        allowed = getattr(os, "sched_getaffinity", None)
        return self.cores or min(len(allowed(0)) if allowed else os.cpu_count() or 1, MOST_CORES)
