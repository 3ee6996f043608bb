"""The trivial baseline: what the training labels predict without any video."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from boutline.core import spans
from boutline.core.bouts import Bouts
from boutline.core.ethogram import Ethogram


class Guesser:
    """Spreads bouts evenly, at the rate and mean length that they had in training.

    If one state filled each training recording, as in sorted clips, the commonest fills them all.
    """

    def __init__(self, training: Sequence[Bouts], ethogram: Ethogram) -> None:
        observed_s = sum(spans.total(bouts.observed) for bouts in training)
        self.rate_and_length: dict[str, tuple[float, float]] = {}
        for name in ethogram.names:
            count = sum(len(bouts.of(name)) for bouts in training)
            seconds = sum(spans.total(bouts.of(name)) for bouts in training)
            self.rate_and_length[name] = count / observed_s, seconds / max(count, 1)
        filling = [_filling(bouts) for bouts in training if len(bouts.observed)]
        self._commonest = Counter(filling).most_common(1)[0][0] if all(filling) else None

    def guess(self, observed: spans.Spans) -> Bouts:
        """Return the guessed bouts for some observed time."""
        if self._commonest:
            nothing = dict.fromkeys(self.rate_and_length, spans.as_spans())
            return Bouts(observed, nothing | {self._commonest: observed})
        passed_s = np.cumsum(np.r_[0, observed[:, 1] - observed[:, 0]])
        knots_s = np.repeat(passed_s, 2)[1:-1]
        guessed = {}
        for name, (rate, length_s) in self.rate_and_length.items():
            count = round(rate * passed_s[-1])
            shares = (np.arange(count) + 0.5) / max(count, 1)
            middles_s = np.interp(shares * passed_s[-1], knots_s, observed.ravel())
            bouts = spans.merge(middles_s[:, None] + [-length_s / 2, length_s / 2])
            guessed[name] = spans.restrict(bouts, observed)
        return Bouts(observed, guessed)


def _filling(bouts: Bouts) -> str | None:
    names = [name for name, own in bouts.by_behavior.items() if len(own)]
    whole = len(names) == 1 and spans.total(bouts.of(names[0])) > 0.99 * spans.total(bouts.observed)
    return names[0] if whole else None
