"""What the writers of label files are given."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from boutline.core import spans
from boutline.core.bouts import Label
from boutline.core.choices import with_option
from boutline.core.errors import InputError


@dataclass(frozen=True)
class Media:
    """One file and its rows. The rest is known only from the footage, or from its sequence.

    A player shows its first frame at `lead_s`.
    """

    name: str
    rows: Sequence[Label]
    length_s: float = math.inf
    path: Path | None = None
    lead_s: float = 0.0
    rate: float = 0.0

    def as_played(self, row: Label) -> tuple[float, float]:
        """Return a row's times as a player shows them."""
        if math.isinf(end_s := min(row.end_s, self.length_s)):
            raise InputError(
                f'{row.place}: "{self.name}" was watched to its end, and nothing says when that '
                f"is. Give the videos, as in {with_option('--footage FOLDER')}."
            )
        # A state that is on from the first frame was on in the file before, if there is one.
        from_the_start = row.start_s == 0 < end_s
        return 0.0 if from_the_start else row.start_s + self.lead_s, end_s + self.lead_s


# The files of each recording, in order.
Playlists = dict[str, list[Media]]


def merged(rows: Iterable[Label], points: Collection[str]) -> list[Label]:
    """Round to milliseconds, and join the rows of one bout, which BORIS could not pair."""
    alike = defaultdict(list)
    for row in rows:
        alike[row.subject, row.behavior, row.modifiers].append(row)
    joined = []
    for (_, behavior, _), own in alike.items():
        times_s = spans.as_spans([(row.start_s, row.end_s) for row in own]).round(3)
        times_s = times_s[:, [0, 0]] if behavior in points else times_s
        joined += [replace(own[0], start_s=a, end_s=b) for a, b in spans.merge(times_s).tolist()]
    return sorted(joined, key=lambda row: row.start_s)
