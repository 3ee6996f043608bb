"""Telling footage that looks unlike what a model was trained on."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist

from boutline.core.spans import Flags, Floats, Ints

APPEARANCE_FILE = "appearance.npy"
MOST_HELD_OUT = 0.95
# This is divided by the number of held-out recordings: a few show less of the spread than many.
LEEWAY = 0.3


@dataclass(frozen=True)
class Familiar:
    """What some training frames look like, and how far from them a recording may usually be."""

    looks: Floats
    limit: float

    @classmethod
    def fit(cls, looks: Floats, recording: Ints, folds: Sequence[Flags]) -> "Familiar | None":
        """Allow a little more than held-out recordings are from the rest: those were tested."""
        usual = []
        for held_out in (one for one in folds if one.any() and not one.all()):
            own, far = recording[held_out], cls(looks[~held_out], 0).distances(looks[held_out])
            usual += [np.median(far[own == at]) for at in np.unique(own)]
        if not usual:
            return None
        return cls(looks, (1 + LEEWAY / len(usual)) * float(np.quantile(usual, MOST_HELD_OUT)))

    def distances(self, looks: Floats) -> Floats:
        """Return how far each frame is from the nearest that is known."""
        return np.asarray(cdist(looks, self.looks).min(axis=1))
