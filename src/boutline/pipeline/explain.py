"""`explain`: where a model looks when it is right, and when it is wrong."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, fields, replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from boutline.analysis.cutting import cut_bouts
from boutline.analysis.figures.sheets import ACROSS, Tile, draw_sheet
from boutline.analysis.figures.style import as_files
from boutline.analysis.moments import KINDS, PREDICTED, Moment, a_few, moments_in
from boutline.analysis.report.page import render_explanation
from boutline.core.bouts import Bouts
from boutline.core.files import Labels, Location, as_paths
from boutline.core.machine import Machine
from boutline.core.recording import Recording
from boutline.formats.output_folder import OutputFolder
from boutline.models.attention import attention_map
from boutline.models.cache import TokenCache
from boutline.models.model import Model
from boutline.pipeline.footage import Problems, find_recordings, index_parts
from boutline.pipeline.opening import open_model
from boutline.pipeline.placing import known_labels, read_labels
from boutline.pipeline.predict import in_sample_caution
from boutline.pipeline.progress import Progress
from boutline.pipeline.reading import frames_of
from boutline.pipeline.records import read_records
from boutline.pipeline.results import write_files
from boutline.pipeline.scoring import score_footage
from boutline.pipeline.sorted_clips import footage_and_clips

STEMS = {kind: kind.replace(" ", "_") for kind in KINDS}
SHOWN_WIDTH = 320
LEAST_ROWS = 4
MOST_BEHAVIORS = 30


@dataclass(frozen=True)
class Explanation:
    """A row of `frames` for each frame on the sheets in `folder`."""

    folder: Path
    frames: pd.DataFrame
    failures: list[str]
    notes: list[str]


def explain(
    model: Location,
    footage: Location,
    out: Location,
    *,
    labels: Labels = (),
    backbone: Location | None = None,
    recipe: Location | None = None,
    machine: Machine | None = None,
    quiet: bool = False,
) -> Explanation:
    """Write contact sheets of predicted bouts, or with `labels` of hits, false alarms and misses.

    With `labels`, only the recordings that have some are looked at.
    """
    problems, machine = Problems(Progress(quiet=quiet)), machine or Machine()
    names = ["report.html", "frames.csv", *(f"{stem}.png" for stem in STEMS.values())]
    folder = OutputFolder(Path(out), "attention maps", names)
    loaded = open_model(model, backbone, recipe, machine)
    card, truths = loaded.card, dict[str, Bouts]()
    if paths := as_paths(labels):
        recordings, truths = _labelled(Path(footage), paths, loaded, problems)
    else:
        recordings = find_recordings(Path(footage), problems.progress)
    scored = score_footage(recordings, loaded.scorer, TokenCache(machine), problems)

    every: dict[str, dict[str, list[Moment]]] = defaultdict(lambda: defaultdict(list))
    for name, one in scored.items():
        found = cut_bouts(one.scores, card.ethogram, card.rule)
        tolerance_s = card.recipe.bouts.tolerance_s
        for moment in moments_in(name, one.scores, found, truths.get(name), tolerance_s):
            every[moment.kind][moment.behavior].append(moment)
    shown = _behaviors_shown(loaded, problems)
    most = ACROSS * math.ceil(LEAST_ROWS / len(shown))
    kinds = [kind for kind in KINDS if (kind == PREDICTED) != bool(truths)]
    chosen = [m for kind in kinds for name in shown for m in a_few(every[kind][name], most)]
    mapped = list(_tiles(loaded, recordings, chosen, problems))
    tiles = {tile.moment: tile for tile, _ in mapped}

    sheets: dict[str, bytes] = {}
    for kind in kinds:
        if own := [tiles[moment] for moment in chosen if moment.kind == kind]:
            sheets.update(as_files(STEMS[kind], partial(draw_sheet, own), ["png"]))
    frames = pd.DataFrame(map(asdict, chosen), columns=[f.name for f in fields(Moment)]).round(3)
    page = render_explanation(
        {kind: (f"{STEMS[kind]}.png", sum(len(every[kind][n]) for n in shown)) for kind in kinds},
        sheets,
        [*{method for _, method in mapped}, in_sample_caution(card, scored)],
        problems.notes,
        problems.failures,
    )
    with folder.writing() as scratch:
        write_files(scratch, {**sheets, "frames.csv": frames, "report.html": page.encode()})
    problems.progress.say(f"Report: {folder.path / 'report.html'}")
    return Explanation(folder.path, frames, problems.failures, problems.notes)


def _labelled(
    footage: Path, paths: Sequence[Path], model: Model, problems: Problems
) -> tuple[list[Recording], dict[str, Bouts]]:
    _, recordings = footage_and_clips(footage, paths, problems.progress)
    ethogram = model.card.ethogram
    labels = known_labels(read_labels(paths), ethogram, "the model has", problems)
    pooled = [replace(label, subject="") for label in labels]
    records = read_records(pooled, ethogram.behaviors, recordings, problems, have_footage=True)
    return [one.recording for one in records], {one.recording.name: one.bouts for one in records}


def _behaviors_shown(model: Model, problems: Problems) -> list[str]:
    card = model.card
    names = [name for at, name in enumerate(card.ethogram.names) if at != card.rule.background]
    if len(names) > MOST_BEHAVIORS:
        problems.note(f"Only the first {MOST_BEHAVIORS} of the {len(names)} behaviors are shown.")
    return names[:MOST_BEHAVIORS]


def _tiles(
    model: Model, recordings: Sequence[Recording], moments: Sequence[Moment], problems: Problems
) -> Iterator[tuple[Tile, str]]:
    by_recording = defaultdict(list)
    for moment in sorted(moments, key=lambda moment: moment.time_s):
        by_recording[moment.recording].append(moment)
    with problems.progress.task("Drawing maps", len(moments)) as advance:
        for recording in (each for each in recordings if each.name in by_recording):
            own = by_recording[recording.name]
            times_s = np.array([moment.time_s for moment in own])
            frames = frames_of(index_parts(recording, problems), times_s)
            for moment, frame in zip(own, frames, strict=True):
                column = model.card.ethogram.names.index(moment.behavior)
                weights, method = attention_map(model.scorer, frame, column)
                size = (max(round(SHOWN_WIDTH * side / max(frame.size)), 2) for side in frame.size)
                yield Tile(moment, frame.picture(*size), weights.numpy()), method
                advance(1)
