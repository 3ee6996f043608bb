"""The ape paper's schedules, scaled to any number of steps."""

import math
from dataclasses import dataclass

from boutline.core.adaptation import AdaptTraining

# In the paper's steps. Its schedules were laid out for longer than it trained, and so never end.
TRAINED, WARM_UP, CLIP_FROM, PLANNED = 14400, 1500, 1800, 18750


@dataclass(frozen=True)
class Rates:
    """The settings of one step."""

    learning_rate: float
    weight_decay: float
    momentum: float
    clips: bool


def rates_at(step: int, settings: AdaptTraining) -> Rates:
    """Steps count from 1."""
    at = step * TRAINED / settings.steps
    first, highest, last = settings.learning_rate
    if at < WARM_UP:
        rate = _linear(first, highest, at / WARM_UP)
    else:
        rate = _cosine(highest, last, (at - WARM_UP) / (PLANNED - WARM_UP))
    decay = _cosine(*settings.weight_decay, at / PLANNED)
    return Rates(rate, decay, _linear(*settings.momentum, at / PLANNED), at > CLIP_FROM)


def _linear(start: float, end: float, share: float) -> float:
    return start + (end - start) * share


def _cosine(start: float, end: float, share: float) -> float:
    return _linear(start, end, (1 - math.cos(math.pi * share)) / 2)
