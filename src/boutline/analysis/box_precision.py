"""Average precision of scored boxes, by the protocol of AVA and Pascal VOC."""

from collections.abc import Sequence

import numpy as np

from boutline.core.boxes import Boxes, overlaps
from boutline.core.spans import Flags, Floats

# One frame's detections, their scores for a class, and the true boxes of that class.
Judged = tuple[Boxes, Floats, Boxes]


def box_average_precision(frames: Sequence[Judged], least_overlap: float = 0.5) -> float:
    """Return the area under the envelope of precision over recall, or NaN without a true box.

    The envelope makes this higher than scikit-learn's average precision.
    """
    positives = sum(len(true) for *_, true in frames)
    if not positives:
        return float("nan")
    order = np.argsort(-np.concatenate([scores for _, scores, _ in frames]), kind="stable")
    right = np.concatenate([_right(*frame, least_overlap) for frame in frames])[order]
    precision = right.cumsum() / np.arange(1, len(right) + 1)
    return float(np.maximum.accumulate(precision[::-1])[::-1][right].sum() / positives)


def _right(found: Boxes, scores: Floats, true: Boxes, least_overlap: float) -> Flags:
    """From the highest score down, each claims the true box that it overlaps most, if it can."""
    right, claimed = np.zeros(len(found), dtype=bool), set()
    if len(true):
        shares = overlaps(found, true)
        for at in np.argsort(-scores, kind="stable"):
            if shares[at].max() >= least_overlap and (best := shares[at].argmax()) not in claimed:
                right[at] = True
                claimed.add(best)
    return right
