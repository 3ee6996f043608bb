"""One animal's box over time."""

import hashlib
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from boutline.core import spans
from boutline.core.boxes import Boxes
from boutline.core.spans import Floats, Spans

# A wait for the next row that is longer than both of these is an absence, not a sparse track.
LONGEST_WAIT_S = 10.0
LONGEST_WAIT_STEPS = 5
# Times in a table are rounded, and must still name the frame that they were taken from.
ROUNDING_S = 0.002

# A recording's name and a subject's. An empty subject is the whole picture.
Key = tuple[str, str]


def title(key: Key) -> str:
    """Tell a recording or an animal from the others, for people."""
    return ": ".join(filter(None, key))


@dataclass(frozen=True, eq=False)
class Track:
    """Boxes at some times, and the spans from the first to the last row of each appearance."""

    times_s: Floats
    boxes: Boxes
    present: Spans

    @classmethod
    def through(cls, times_s: Floats, boxes: Boxes) -> "Track":
        """Join rows, which must be in order. A box of NaN says that the animal is out of sight."""
        seen = ~np.isnan(boxes[:, 0])
        waits_s, joined = np.diff(times_s), seen[:-1] & seen[1:]
        usual_s = np.quantile(waits_s[joined], 0.5, method="lower") if joined.any() else 0
        joined &= waits_s <= max(LONGEST_WAIT_S, LONGEST_WAIT_STEPS * usual_s)
        firsts, lasts = seen & np.r_[True, ~joined], seen & np.r_[~joined, True]
        return cls(times_s[seen], boxes[seen], np.column_stack([times_s[firsts], times_s[lasts]]))

    def box_at(self, times_s: ArrayLike) -> Boxes:
        """Interpolate between rows."""
        wanted_s = np.asarray(times_s, dtype=np.float64)
        return np.stack([np.interp(wanted_s, self.times_s, edge) for edge in self._edges], axis=-1)

    def shows(self, starts_s: ArrayLike, ends_s: ArrayLike) -> spans.Flags:
        """Say whether the animal is in each of some frames."""
        first_s, last_s = self._reach_s
        return np.asarray(first_s.searchsorted(ends_s) > last_s.searchsorted(starts_s))

    def appearance(self, time_s: float) -> Floats:
        """Return the first and last time of the appearance that is on, or comes next."""
        at = min(self._reach_s[1].searchsorted(time_s), len(self.present) - 1)
        return np.asarray(self.present[at])

    def shifted(self, by_s: float) -> "Track":
        """Return it on another clock."""
        return Track(self.times_s + by_s, self.boxes, self.present + by_s)

    @cached_property
    def fingerprint(self) -> str:
        """Differs whenever a crop could."""
        parts = self.times_s, self.boxes, self.present
        return hashlib.sha256(b"".join(part.tobytes() for part in parts)).hexdigest()

    @cached_property
    def _edges(self) -> Floats:
        return np.ascontiguousarray(self.boxes.T)

    @cached_property
    def _reach_s(self) -> Floats:
        return np.ascontiguousarray(self.present.T + ROUNDING_S)
