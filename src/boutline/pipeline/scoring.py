"""Running a model over footage, in legs that each take one core."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import groupby

import numpy as np

from boutline.core import spans
from boutline.core.machine import Machine
from boutline.core.recording import Recording
from boutline.core.scores import Scores, joined
from boutline.core.tracks import Key
from boutline.models.cores import on_cores
from boutline.models.model import Model
from boutline.pipeline.footage import Problems, index_parts
from boutline.pipeline.legs import Found, Leg, LegReader
from boutline.pipeline.subjects import Tracks, subjects_of
from boutline.video.container import claims


@dataclass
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
    machine: Machine,
    problems: Problems,
    *,
    dense: bool = False,
) -> dict[Key, Scored]:
    """Score every recording that can be read, or each animal in it.

    The cache is read but not written: a season of footage would only push the labelled part out.
    """
    reader, encoder = LegReader(model, machine, dense), model.scorer.encoder
    work, lengths_s, records = [], [], 0.0
    for recording in recordings:
        claimed = [claims(chapter.path) for chapter in recording.chapters]
        lengths_s.append(sum(one.duration_s for one in claimed))
        seconds = tracks.tracked_s(recording) if tracks else lengths_s[-1]
        work.append(max(seconds, encoder.recipe.frames.stride_s))
        records += encoder.records_in(seconds, claimed[0].rate)
    problems.progress.forecast("Without the cache, predicting", encoder.forecast_s(records))

    def legs() -> Iterator[Leg]:
        later_s = sum(lengths_s) - np.cumsum(lengths_s)
        for recording, own, after_s in zip(recordings, work, later_s, strict=True):
            if subjects := subjects_of(recording, index_parts(recording, problems), tracks):
                yield from reader.legs(recording.name, subjects, own, after_s)

    scored = {}
    with (
        problems.progress.task("Predicting", sum(work)) as advance,
        closing(on_cores(partial(reader.read, advance), legs(), machine.threads)) as results,
    ):
        for _, found in groupby(results, lambda one: one.name):
            scored.update(_gathered(list(found), model, problems))
    return scored


def _gathered(legs: list[Found], model: Model, problems: Problems) -> dict[Key, Scored]:
    scored = {}
    for failure in (failure for leg in legs for failure in leg.failures):
        problems.fail(failure)
    for subject, parts in legs[0].subjects.items():
        fingerprints = []
        for chapter, part in enumerate(parts):
            if read := [one for leg in legs for one in leg.readable.get((subject, chapter), ())]:
                problems.compare(part, spans.union(*read))
                fingerprints.append(part.index.fingerprint)
        if pieces := [one for leg in legs for one in leg.scores.get(subject, ())]:
            far = [one for leg in legs for one in leg.distances.get(subject, ())]
            odd = bool(model.familiar and far and np.median(far) > model.familiar.limit)
            scored[legs[0].name, subject] = Scored(
                joined(pieces), parts[-1].end_s, fingerprints, odd
            )
    return scored
