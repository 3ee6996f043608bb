"""A model's opinion over time."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from boutline.core import spans
from boutline.core.spans import Spans


@dataclass(frozen=True)
class Scores:
    """Time x behavior for one recording, from 0 to 1.

    Each row belongs to the middle of one sampled frame. Every `observed` span holds at least one
    row, and time outside them is a gap about which the scores say nothing.
    """

    times_s: spans.Floats
    values: NDArray[np.float32]
    observed: Spans

    @classmethod
    def over(cls, times_s: spans.Floats, values: NDArray[np.float32], seen: Spans) -> "Scores":
        """Keep the rows that lie in `seen`, and the spans of it that hold a row."""
        span = spans.locate(seen, times_s)
        inside = span >= 0
        return cls(times_s[inside], values[inside], seen[np.unique(span[inside])])
