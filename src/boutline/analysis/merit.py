"""One number for how good a behavior's bouts are, for choosing among rules."""

from collections.abc import Sequence

import numpy as np

from boutline.analysis.matching import count_matches
from boutline.core import spans
from boutline.core.bouts import Bouts
from boutline.core.scores import Scores
from boutline.core.spans import Floats, Ints, Spans

COUNT_WEIGHT = 0.3
# Recordings are laid end to end with this much room between them, so no bouts pair across.
APART_S = 1000.0


class Merit:
    """The mean of event F1 and F1 over time, less a share of the count error."""

    def __init__(self, truth: Spans, observed: Spans, parts_s: Floats, tolerance_s: float) -> None:
        self.truth, self.parts_s, self.tolerance_s = truth, parts_s, tolerance_s
        self.bouts = len(truth)
        self.usual_length_s = float(np.median(np.diff(truth))) if len(truth) else 0.0
        stretch = spans.locate(observed, truth[:, 0], closed=True)
        gaps_s = (truth[1:, 0] - truth[:-1, 1])[np.diff(stretch) == 0]
        # Where no two bouts were seen together, the length of what was watched is the only limit.
        self.usual_gap_s = float(np.median(gaps_s if len(gaps_s) else np.diff(observed) / 3))
        self._known: dict[int, float] = {}

    def _counts(self, bouts: Spans) -> Ints:
        return np.diff(bouts[:, 0].searchsorted(self.parts_s))

    def surest_gain(self, old: Spans, new: Spans) -> float:
        """Return the gain from `old` to `new` without the recording whose count it mends most."""
        recordings = int(np.count_nonzero(self._counts(self.truth)))
        if recordings < 2:
            return self(new) - self(old)
        errors = [np.abs(self._counts(own) - self._counts(self.truth)) for own in (old, new)]
        best = int((errors[0] - errors[1]).argmax())
        was, now = (own[:, 0].searchsorted(self.parts_s[best : best + 2]) for own in (old, new))
        rest = np.concatenate([new[: now[0]], old[was[0] : was[1]], new[now[1] :]])
        return (self(rest) - self(old)) * recordings / (recordings - 1)

    def __call__(self, found: Spans) -> float:
        """Rate some bouts. Many rules give the same ones, so ratings are remembered."""
        if (key := hash(found.tobytes())) not in self._known:
            truth, both = self.truth, max(len(self.truth) + len(found), 1)
            event_f1 = 2 * count_matches(truth, found, self.tolerance_s) / both
            seconds = spans.total(truth) + spans.total(found)
            shared_s = spans.total(spans.intersect(truth, found))
            time_f1 = 2 * shared_s / seconds if seconds else event_f1
            miscounted = np.abs(self._counts(found) - self._counts(truth)).sum() / both
            self._known[key] = (event_f1 + time_f1) / 2 - COUNT_WEIGHT * miscounted
        return self._known[key]


def end_to_end(
    pairs: Sequence[tuple[Scores, Bouts]], behaviors: Sequence[str], tolerance_s: float
) -> tuple[Scores, list[Merit]]:
    """Lay all recordings on one timeline. Return its scores, and a merit for each behavior."""
    joined, starts_s = laid_out([scores for scores, _ in pairs])
    placed = list(zip(pairs, starts_s, strict=False))
    truths = (np.concatenate([b.of(name) + at for (_, b), at in placed]) for name in behaviors)
    parts_s = starts_s - APART_S / 2
    return joined, [Merit(truth, joined.observed, parts_s, tolerance_s) for truth in truths]


def laid_out(every: Sequence[Scores]) -> tuple[Scores, Floats]:
    """Put some recordings' scores one after another. Also return where each starts."""
    starts_s = np.cumsum([0, *(scores.observed.max(initial=0) + APART_S for scores in every)])
    placed = list(zip(every, starts_s, strict=False))
    joined = Scores(
        np.concatenate([scores.times_s + at for scores, at in placed]),
        np.concatenate([scores.values for scores in every]),
        np.concatenate([scores.observed + at for scores, at in placed]),
    )
    return joined, starts_s
