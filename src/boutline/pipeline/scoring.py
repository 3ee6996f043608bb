"""Running a model over footage."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from boutline.core.machine import Machine
from boutline.core.recording import Recording
from boutline.core.scores import Scores
from boutline.core.tracks import Key
from boutline.models.model import Model
from boutline.pipeline.footage import Problems
from boutline.pipeline.legs import LegReader, scores_in
from boutline.pipeline.saved import KnownFiles
from boutline.pipeline.subjects import Tracks
from boutline.pipeline.sweep import Sweep


@dataclass(slots=True)
class Scored:
    """One subject's scores, and the files that they are of."""

    scores: Scores
    duration_s: float
    fingerprints: list[str]
    unfamiliar: bool


def score_footage(
    recordings: Sequence[Recording],
    tracks: Tracks | None,
    model: Model,
    known: KnownFiles,
    machine: Machine,
    problems: Problems,
    *,
    dense: bool = False,
) -> dict[Key, Scored]:
    """Score every recording that can be read, or each animal in it. A shard only saves its share.

    The cache is read but not written: a season of footage would only push the labelled part out.
    """
    reader = LegReader(model, machine, dense)
    sweep = Sweep(recordings, tracks, reader, known, problems)
    sweep.run(machine, reader.check if reader.checking else None)
    scored = {}
    for swept in () if machine.shard else sweep.results():
        for subject, arrays in swept.arrays.items():
            far = arrays["distances"]
            scored[swept.name, subject] = Scored(
                scores_in(arrays),
                swept.outline.duration_s,
                swept.outline.fingerprints[subject],
                bool(model.familiar and len(far) and np.median(far) > model.familiar.limit),
            )
    return scored
