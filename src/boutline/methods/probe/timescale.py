"""Choosing how often to look, and how far to read on each side, from the labelled bouts."""

from collections.abc import Sequence

import numpy as np

from boutline.analysis.evaluation.counts import WHOLE_CLIP
from boutline.core import spans
from boutline.core.ethogram import Ethogram
from boutline.core.spans import Floats
from boutline.labelling.study import BRIEF, Labelled, bout_lengths_s, brief_bout_s
from boutline.methods.probe.encoder import NESTED_STRIDES_S
from boutline.methods.probe.recipe import ProbeRecipe

SAMPLES_IN_A_BRIEF_BOUT, SAMPLES_BETWEEN_EVENTS, SAMPLES_IN_A_STRETCH = 2, 4, 4
MIN_PAUSES = 4
# Sorted clips and stills do not show how long a bout lasts.
UNKNOWN_STRIDE_S = NESTED_STRIDES_S[2]
# A peak is placed to about half a stride, so this share of the tolerance leaves room for error.
OF_THE_TOLERANCE = 0.6
CONTEXTS, USUAL_CONTEXT = (0, 1, 3, 7, 15, 31), 7
# A video network needs its frames closer together, to see them as movement.
CLIP_STRIDES_S = (0.033, 0.067, 0.133)
FRAMES_IN_A_BRIEF_BOUT, FRAMES_IN_A_STRETCH = 4, 16


def choose_stride(labelled: Sequence[Labelled], ethogram: Ethogram, recipe: ProbeRecipe) -> float:
    """Return the longest stride that shows the briefer bouts and pauses of every behavior."""
    limits_s = [_usual_stretch_s(labelled) / SAMPLES_IN_A_STRETCH]
    for behavior in ethogram.behaviors:
        if not any(len(subject.bouts.of(behavior.name)) for subject in labelled):
            continue
        pauses_s = _pauses_s(labelled, behavior.name)
        pause_s = np.quantile(pauses_s, BRIEF) if len(pauses_s) >= MIN_PAUSES else np.inf
        if behavior.kind == "point":
            limits_s += (
                OF_THE_TOLERANCE * recipe.bouts.tolerance_s,
                pause_s / SAMPLES_BETWEEN_EVENTS,
            )
            continue
        brief_s = min(brief_bout_s(labelled, behavior.name), pause_s)
        # The shortest stride costs the most, so it is kept for bouts that the next would miss.
        limits_s.append(max(brief_s / SAMPLES_IN_A_BRIEF_BOUT, min(brief_s, NESTED_STRIDES_S[1])))
        if not any(_has_edge(subject, behavior.name) for subject in labelled):
            limits_s.append(UNKNOWN_STRIDE_S)
    return _longest(NESTED_STRIDES_S, min(limits_s))


def choose_clip_stride(
    labelled: Sequence[Labelled], ethogram: Ethogram, recipe: ProbeRecipe
) -> float:
    """Do the same for a video network."""
    brief_s = [brief_bout_s(labelled, name) for name in ethogram.names_of("state")]
    brief_s += [recipe.bouts.tolerance_s] * len(ethogram.names_of("point"))
    limit_s = min(
        min(brief_s) / FRAMES_IN_A_BRIEF_BOUT, _usual_stretch_s(labelled) / FRAMES_IN_A_STRETCH
    )
    return _longest(CLIP_STRIDES_S, limit_s)


def choose_context(labelled: Sequence[Labelled], ethogram: Ethogram, step_s: float) -> int:
    """Return enough samples to span a usual bout, if the watched stretches can teach so many."""
    if not len(stretches_s := _stretches_s(labelled)):
        return 0
    stretch_s = np.quantile(stretches_s, 0.5, weights=stretches_s, method="inverted_cdf")
    lengths_s = np.concatenate([[], *(bout_lengths_s(labelled, name) for name in ethogram.names)])
    wanted = max(np.median(lengths_s) / step_s if len(lengths_s) else 0, USUAL_CONTEXT)
    enough = next((context for context in CONTEXTS if context >= wanted), CONTEXTS[-1])
    return int(_longest(CONTEXTS, min(enough, stretch_s / step_s / 2)))


def _longest(choices: Sequence[float], limit: float) -> float:
    return max((choice for choice in choices if choice <= limit + 1e-9), default=choices[0])


def _stretches_s(labelled: Sequence[Labelled]) -> Floats:
    watched = [subject.bouts.observed for subject in labelled if not subject.still]
    return np.diff(np.concatenate([spans.as_spans(), *watched])).ravel()


def _usual_stretch_s(labelled: Sequence[Labelled]) -> float:
    return float(np.median(stretches_s)) if len(stretches_s := _stretches_s(labelled)) else np.inf


def _pauses_s(labelled: Sequence[Labelled], name: str) -> Floats:
    pauses_s = []
    for subject in labelled:
        bouts = subject.bouts.of(name)
        stretch = spans.locate(subject.bouts.observed, bouts[:, 0], closed=True)
        pauses_s.append((bouts[1:, 0] - bouts[:-1, 1])[np.diff(stretch) == 0])
    return np.concatenate(pauses_s)


def _has_edge(subject: Labelled, name: str) -> bool:
    seconds = spans.total(subject.bouts.of(name))
    return 0 < seconds < WHOLE_CLIP * spans.total(subject.bouts.observed)
