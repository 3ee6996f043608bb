"""Arithmetic on boxes: x1, y1, x2, y2 in the last axis, in upright pixels."""

import numpy as np

from boutline.core.spans import Flags, Floats, Ints

Boxes = Floats


def around(boxes: Boxes) -> Boxes:
    """Return the smallest box that holds them all."""
    return np.concatenate([boxes[:, :2].min(axis=0), boxes[:, 2:].max(axis=0)])


def grown(box: Boxes, factor: float, frame: tuple[int, int]) -> Boxes:
    """Multiply a box's sides about its middle, and cut it to the frame's whole pixels."""
    middle, half = (box[:2] + box[2:]) / 2, factor * (box[2:] - box[:2]) / 2
    low = np.trunc(middle - half).clip(0, np.subtract(frame, 1))
    return np.concatenate([low, np.trunc(middle + half).clip(low + 1, frame)])


def squared(box: Boxes, factor: float, frame: tuple[int, int]) -> Boxes:
    """Return a square of `factor` times the longer side, moved into the frame or cut to it."""
    sides = np.minimum(max(factor * (box[2:] - box[:2]).max(), 1), frame)
    low = ((box[:2] + box[2:] - sides) / 2).clip(0, frame - sides)
    return np.concatenate([low, low + sides])


def is_outside(boxes: Boxes, frame: tuple[int, int]) -> Flags:
    """Say which boxes hold nothing of a frame."""
    return np.asarray(((boxes[:, :2] >= frame) | (boxes[:, 2:] <= 0)).any(axis=1))


def overlaps(a: Boxes, b: Boxes) -> Floats:
    """Return the intersection over union of every pair, as (len(a), len(b))."""
    sides = np.minimum(a[:, None, 2:], b[:, 2:]) - np.maximum(a[:, None, :2], b[:, :2])
    shared = sides.clip(min=0).prod(axis=-1)
    areas = [(own[:, 2:] - own[:, :2]).prod(axis=-1) for own in (a, b)]
    return np.asarray(shared / np.maximum(areas[0][:, None] + areas[1] - shared, 1e-12))


def suppress(boxes: Boxes, scores: Floats, most_overlap: float) -> Ints:
    """Return the boxes, best first, that overlap no better one that was kept by more than this."""
    kept: list[int] = []
    too_near = overlaps(boxes, boxes) > most_overlap
    for at in np.argsort(-scores, kind="stable").tolist():
        if not too_near[at, kept].any():
            kept.append(at)
    return np.array(kept, dtype=np.int64)
