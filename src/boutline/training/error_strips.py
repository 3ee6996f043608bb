"""Pictures of each behavior's hits, false alarms and misses on held-out footage."""

import io
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
from PIL import Image

from boutline.analysis.evaluation.counts import HeldOut
from boutline.analysis.evaluation.examples import (
    FALSE_ALARMS,
    HITS,
    MISSES,
    Moment,
    moments_in,
    sample_diverse,
)
from boutline.core.messages import UnreadableVideoError
from boutline.core.recipe import Recipe
from boutline.core.threads import ordered_map
from boutline.core.tracks import Key
from boutline.inference.decode import frames_of
from boutline.labelling.study import Study
from boutline.models.encoder import Encoder
from boutline.report.page import Strip

PICTURES_OF_A_KIND = 3
MAX_BEHAVIORS = 30
SIDE = 240


def error_strips(
    held_out: Sequence[HeldOut], study: Study, recipe: Recipe, threads: int
) -> dict[str, list[Strip]]:
    """Return each behavior's three strips. With tracks, a picture shows what the model saw."""
    moments: dict[tuple[str, str], list[Moment]] = {
        (name, kind): []
        for name in study.ethogram.names[:MAX_BEHAVIORS]
        for kind in (HITS, FALSE_ALARMS, MISSES)
    }
    for test in held_out:
        compared = test.scores, test.predicted, test.truth, recipe.bouts.tolerance_s
        for moment in moments_in(test.key, *compared):
            moments.get((moment.behavior, moment.kind), []).append(moment)
    chosen = {name: sample_diverse(alike, PICTURES_OF_A_KIND) for name, alike in moments.items()}
    wanted: dict[Key, list[Moment]] = defaultdict(list)
    for moment in sorted((m for shown in chosen.values() for m in shown), key=lambda m: m.time_s):
        wanted[moment.recording, moment.subject].append(moment)
    parts = {subject.key: subject.parts for subject in study.labelled}
    pictures: dict[Moment, bytes] = {}

    def take_pictures(key: Key) -> None:
        frames = frames_of(parts[key], np.array([moment.time_s for moment in wanted[key]]))
        # The tokens were cached, so the figures stand even if the drive has since failed.
        with suppress(UnreadableVideoError):
            for moment, (part, frame) in zip(wanted[key], frames, strict=True):
                region = Encoder(recipe).region(part, [frame])
                picture = Image.fromarray(frame.fitted(SIDE, region))
                picture.save(content := io.BytesIO(), "JPEG")
                pictures[moment] = content.getvalue()

    list(ordered_map(take_pictures, wanted, threads))
    strips = defaultdict(list)
    for (name, kind), shown in chosen.items():
        taken = {moment: pictures[moment] for moment in shown if moment in pictures}
        strips[name].append(Strip(kind, len(moments[name, kind]), taken))
    return dict(strips)
