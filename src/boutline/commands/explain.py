"""`explain`: where a model looks when it is right, and when it is wrong."""

import math
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, fields, replace
from functools import partial
from pathlib import Path

import pandas as pd

from boutline.analysis.evaluation.examples import (
    KINDS,
    PREDICTED,
    Moment,
    moments_in,
    sample_diverse,
)
from boutline.analysis.segmentation.segment import segment_bouts
from boutline.commands._prediction import in_sample_caution
from boutline.core.bouts import Bouts
from boutline.core.diagnostics import Diagnostics
from boutline.core.ethogram import Ethogram
from boutline.core.files import Labels, Location, as_paths
from boutline.core.machine import Machine
from boutline.core.recording import Recording
from boutline.core.tracks import Key
from boutline.footage.recordings import index_parts, part_at
from boutline.footage.tracks import Tracks, subjects_of
from boutline.formats.output_folder import OutputFolder
from boutline.inference.score import score_footage
from boutline.inference.store import FileInfoCache
from boutline.labelling.align import assign, known_labels
from boutline.labelling.class_folders import footage_and_clips
from boutline.labelling.read import files_among, read_labels
from boutline.labelling.study import read_labelled
from boutline.methods.finetune.pretrained import with_background
from boutline.methods.loading import open_model
from boutline.models.card import Card
from boutline.models.scorer import Model
from boutline.report.figures import ACROSS, Tile, as_files, draw_sheet
from boutline.report.page import render_explanation
from boutline.runtime.device import check_device

STEMS = {kind: kind.replace(" ", "_") for kind in KINDS}
MIN_ROWS = 4
MAX_SHOWN = 30


def explain(
    model: Location,
    footage: Location,
    out: Location,
    *,
    labels: Labels = (),
    tracks: Location | None = None,
    backbone: Location | None = None,
    recipe: Location | None = None,
    machine: Machine | None = None,
    quiet: bool = False,
) -> "Explanation":
    """Show which parts of the picture a model uses, on contact sheets of its bouts.

    Each bout is shown as one frame, beside a map of where the model looked. Open report.html in
    `out` to see the sheets.

    Args:
        model: The model folder that `train` or `run` wrote. It can also be an image classifier in
            the format of the transformers library.
        footage: The path of a video, a folder of videos, or a recordings table.
        out: The folder to write to. It is made if it does not exist.
        labels: The path of a label file, or a list of them. With labels, only the labelled
            recordings are used, and the bouts are sorted into hits, false alarms and misses.
        tracks: The path of a tracks table. A model that was trained with tracks needs one, and any
            other model from boutline refuses one.
        backbone: Where the model's own backbone is now, if it has been moved.
        recipe: A recipe that gives the stride and the bout rule. It is only for a classifier that
            was trained elsewhere.
        machine: How to use the computer, as a `Machine`. By default, boutline chooses.
        quiet: Whether to print only problems, and no progress.

    Returns:
        An `Explanation`, which lists the frames that are shown.

    Raises:
        InputError: The model or another input cannot be used, or `out` cannot be written.

    Examples:
        >>> explanation = boutline.explain("results/model", "new-footage", "maps")
        >>> sorted(path.name for path in explanation.folder.glob("*.png"))
        ['predicted.png']
    """
    diagnostics, machine = Diagnostics(quiet=quiet), machine or Machine()
    names = ["report.html", "frames.csv", *(f"{stem}.png" for stem in STEMS.values())]
    folder = OutputFolder(Path(out), "attention maps", names)
    folder.check_not_inputs([*files_among(as_paths(labels)), footage, tracks])
    check_device(machine, diagnostics)
    loaded = open_model(model, backbone, recipe, machine, tracked=bool(tracks))
    card, paths = loaded.card, as_paths(labels)
    _, recordings = footage_and_clips(Path(footage), paths, diagnostics)
    boxes = Tracks(Path(tracks), recordings, diagnostics) if tracks else None
    truths = _truths(recordings, boxes, paths, card.ethogram, diagnostics) if paths else {}
    if labelled := {name for name, _ in truths}:
        recordings = [recording for recording in recordings if recording.name in labelled]
    with tempfile.TemporaryDirectory() as chunk_folder:
        whole = replace(machine, shard=None)
        file_info = FileInfoCache(Path(chunk_folder))
        scored = score_footage(recordings, boxes, loaded, file_info, whole, diagnostics)
    card = with_background(card, (subject.scores for subject in scored.values()))

    moments: dict[str, dict[str, list[Moment]]] = defaultdict(lambda: defaultdict(list))
    for key, subject in scored.items():
        if truths and key not in truths:
            continue
        predicted = segment_bouts(subject.scores, card.ethogram, card.rule)
        tolerance_s = card.recipe.bouts.tolerance_s
        for moment in moments_in(key, subject.scores, predicted, truths.get(key), tolerance_s):
            moments[moment.kind][moment.behavior].append(moment)
    shown = _behaviors_shown(card, diagnostics)
    max_bouts = ACROSS * math.ceil(MIN_ROWS / len(shown))
    kinds = [kind for kind in KINDS if (kind == PREDICTED) != bool(truths)]
    chosen = [
        moment
        for kind in kinds
        for name in shown
        for moment in sample_diverse(moments[kind][name], max_bouts)
    ]
    mapped = list(_tiles(loaded, recordings, boxes, chosen, diagnostics))
    tiles = {tile.moment: tile for tile, _ in mapped}

    sheets: dict[str, bytes] = {}
    for kind in kinds:
        if sheet_tiles := [tiles[moment] for moment in chosen if moment.kind == kind]:
            sheets.update(as_files(STEMS[kind], partial(draw_sheet, sheet_tiles), ["png"]))
    frames = pd.DataFrame(map(asdict, chosen), columns=[f.name for f in fields(Moment)]).round(3)
    counts = {kind: sum(len(moments[kind][name]) for name in shown) for kind in kinds}
    page = render_explanation(
        {kind: (f"{STEMS[kind]}.png", count) for kind, count in counts.items()},
        sheets,
        [*{method for _, method in mapped}, in_sample_caution(card, scored)],
        diagnostics.notes,
        diagnostics.failures,
    )
    folder.write({**sheets, "frames.csv": frames, "report.html": page})
    diagnostics.info(f"Report: {folder.path / 'report.html'}")
    return Explanation(folder.path, frames, diagnostics.failures, diagnostics.notes)


@dataclass(frozen=True)
class Explanation:
    """The result of `explain`: where the contact sheets are, and which frames they show.

    Attributes:
        folder: The folder that holds the sheets and report.html.
        frames: A table with a row for each frame on the sheets. Its `kind` is "hits",
            "false alarms" or "misses", or without labels "predicted".
        failures: A message for each input that could not be read. The rest was still processed.
        notes: Messages about anything else that you should know when you use the results.

    Examples:
        >>> explanation = boutline.explain("results/model", "new-footage", "maps")
        >>> explanation.frames.columns.tolist()
        ['kind', 'behavior', 'recording', 'subject', 'time_s', 'score']
    """

    folder: Path
    frames: pd.DataFrame
    failures: list[str]
    notes: list[str]


def _truths(
    recordings: Sequence[Recording],
    tracks: Tracks | None,
    paths: Sequence[Path],
    ethogram: Ethogram,
    diagnostics: Diagnostics,
) -> dict[Key, Bouts]:
    labels = known_labels(
        read_labels(paths, recordings, diagnostics), ethogram, "the model has", diagnostics
    )
    scored = read_labelled(
        assign(labels, recordings), recordings, tracks, ethogram.behaviors, diagnostics
    )
    names = [recording.name for recording in recordings]
    return {(names[number], subject): bouts for (number, subject), (_, bouts) in scored.items()}


def _behaviors_shown(card: Card, diagnostics: Diagnostics) -> list[str]:
    names = list(card.ethogram.names)
    if card.rule.background is not None:
        name = names.pop(card.rule.background)
        diagnostics.note(
            f'"{name}" is the background, which takes the time that is left. It is not shown.'
        )
    if len(names) > MAX_SHOWN:
        diagnostics.note(f"Only the first {MAX_SHOWN} of the {len(names)} behaviors are shown.")
    return names[:MAX_SHOWN]


def _tiles(
    model: Model,
    recordings: Sequence[Recording],
    tracks: Tracks | None,
    moments: Sequence[Moment],
    diagnostics: Diagnostics,
) -> Iterator[tuple[Tile, str]]:
    by_recording = defaultdict(list)
    for moment in moments:
        by_recording[moment.recording].append(moment)
    with diagnostics.task("Drawing maps", len(moments)) as advance:
        for recording in filter(lambda recording: recording.name in by_recording, recordings):
            subjects = subjects_of(recording, index_parts(recording, diagnostics), tracks)
            for moment in by_recording[recording.name]:
                part = part_at(subjects[moment.subject], moment.time_s)
                column = model.card.ethogram.names.index(moment.behavior)
                saliency = model.scorer.saliency(part, moment.time_s - part.offset_s, column)
                tile = Tile(moment, saliency.picture, saliency.weights.numpy(), saliency.box)
                yield tile, saliency.method
                advance(1)
