"""`benchmark`: a paper's protocol on its own data set, as downloaded."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from boutline.analysis.box_precision import Judged, box_average_precision
from boutline.analysis.report.page import render_benchmark
from boutline.analysis.uncertainty import reported
from boutline.core import spans
from boutline.core.errors import InputError
from boutline.core.files import Location
from boutline.core.machine import Machine
from boutline.core.recipe import ClipRecipe
from boutline.core.rule import fixed_rule
from boutline.core.spans import Floats
from boutline.core.wording import counted, some
from boutline.formats.data_set import SPLITS, TEST, TRAIN, VALIDATION, Annotated, DataSet
from boutline.formats.output_folder import RESULTS_FORMAT, OutputFolder
from boutline.formats.settings import read_recipe
from boutline.models.clip_classifier import ClipClassifier, video_backbone
from boutline.models.device import describe_device
from boutline.models.model import FINGERPRINT_LENGTH, Card, Model, save_model
from boutline.models.weights import find_weights
from boutline.pipeline.footage import Problems
from boutline.pipeline.progress import Progress
from boutline.pipeline.protocols import PROTOCOLS, Protocol
from boutline.pipeline.results import (
    LOSS_FILES,
    describe_making,
    describe_recipe,
    loss_files,
    write_files,
)
from boutline.pipeline.train import model_folder
from boutline.tracking.detector import Detector
from boutline.training.checkpoints import MODEL, Checkpoint, Log, clear_checkpoints
from boutline.training.clip_training import judge_clips, train_on_clips
from boutline.video.clips import Clip, clip_frames, frames_around
from boutline.video.frames import read_frames
from boutline.video.health import describe_loss
from boutline.video.index import VideoIndex, index_video

FILES = ("table.csv", "by_class.csv", "scores.csv", "metrics.json", "report.html", *LOSS_FILES)
OVERLAPS = np.linspace(0.5, 0.95, 10)


@dataclass(frozen=True)
class Benchmark:
    """The paper's table in percent, with this run as its last row, and the figure of each class."""

    folder: Path
    table: pd.DataFrame
    by_class: pd.DataFrame
    detection: dict[str, float | None]
    notes: list[str]


def benchmark(
    name: str,
    dataset: Location,
    out: Location,
    *,
    recipe: Location | None = None,
    backbone: Location | None = None,
    detector: Location | None = None,
    machine: Machine | None = None,
    quiet: bool = False,
) -> Benchmark:
    """Train on the official split, keep the best epoch on validation, and test once.

    With a `detector`, its boxes are also compared with those of the test videos.
    """
    if not (protocol := PROTOCOLS.get(name.casefold())):
        raise InputError(f'There is no benchmark "{name}". Name one of {some(PROTOCOLS)}.')
    settings = read_recipe(recipe or name.casefold(), backbone)
    if not isinstance(settings, ClipRecipe):
        raise InputError(f'A recipe for this benchmark needs base = "{name.casefold()}".')
    problems, machine = Problems(Progress(quiet=quiet)), machine or Machine()
    folder, models = (
        OutputFolder(Path(out), "a benchmark", FILES),
        model_folder(Path(out) / "model"),
    )
    data = protocol.read(Path(dataset))
    if empty := [split for split in SPLITS if not data.samples[split]]:
        raise InputError(f"{dataset} has nothing in the split {some(empty)}. Download all of it.")
    if detector and not data.test_boxes:
        raise InputError("A detector is measured only on panaf500. Leave out --detector.")
    finder = Detector(str(detector), None, None, machine) if detector else None
    network = ClipClassifier(
        video_backbone(find_weights(settings.backbone.name), settings, machine),
        data.ethogram,
        settings,
        exhaustive=data.ethogram.exclusive,
    )
    if tuple(data.videos.values()) != protocol.videos:
        problems.note(
            f"This copy has {_by_split(data.videos.values())} videos, and the official splits have "
            f"{_by_split(protocol.videos)}. Its figures cannot be compared with the published ones."
        )
    indexes = _checked_videos(data, problems)
    samples = {split: _within(data.samples[split], indexes, problems) for split in SPLITS}
    log, scores = _train_and_test(
        network, protocol, samples, indexes, folder.path, machine, problems
    )
    figures, each = protocol.mark(samples[TEST], scores)
    detection = _measure_detector(finder, data, indexes, problems) if finder else {}

    source = network.backbone.weights.source
    made = {"Labels": f"{protocol.title}: {_by_split(map(len, samples.values()))} samples"}
    trained = {indexes[one.video].fingerprint for one in samples[TRAIN] + samples[VALIDATION]}
    card = Card(
        ethogram=data.ethogram,
        recipe=settings,
        backbone=source,
        tracked=True,
        rule=fixed_rule(settings.bouts.fixed, data.ethogram, data.ethogram.exclusive),
        verdicts={},
        made=made | describe_making(machine),
        trained_on=sorted(one[:FINGERPRINT_LENGTH] for one in trained),
    )
    with models.writing() as scratch:
        save_model(Model(card, network), scratch)

    rows = [
        (method, *row, "published, not reproduced") for method, row in protocol.published.items()
    ]
    rows.append(("boutline", *(round(100 * value, 2) for value in figures.values()), "this run"))
    table = pd.DataFrame(rows, columns=["method", *figures, "source"])
    counts = np.bincount([c for one in samples[TEST] for c in one.classes], minlength=len(each))
    by_class = pd.DataFrame(
        {"behavior": data.ethogram.names, "test_samples": counts, protocol.by_class: each.round(4)}
    )
    method = describe_recipe(settings, source) | card.made
    method["Head"] = (
        f"{sum(p.numel() for p in network.head.parameters()):,} weights, from epoch "
        f"{log.best_epoch} of {settings.training.epochs}"
    )
    stored = {
        "format": RESULTS_FORMAT,
        "figures": {title: reported(value) for title, value in figures.items()},
        "detection": detection,
        "recipe": settings.model_dump(),
        "made": method,
        "notes": problems.notes,
    }
    losses = loss_files(log.table(protocol.title))
    page = render_benchmark(
        protocol.title, table, protocol.caution, by_class, detection, losses, method, problems.notes
    )
    files: dict[str, bytes | pd.DataFrame] = {
        **losses,
        "table.csv": table,
        "by_class.csv": by_class,
        "scores.csv": _scores_table(samples[TEST], scores, data),
        "metrics.json": json.dumps(stored, indent=2, ensure_ascii=False).encode(),
        "report.html": page.encode(),
    }
    with folder.writing() as scratch:
        write_files(scratch, files)
    clear_checkpoints(folder.path, MODEL)
    problems.progress.say(f"{table.to_string(index=False)}\nReport: {folder.path / 'report.html'}")
    return Benchmark(folder.path, table, by_class, detection, problems.notes)


def _by_split(counts: Iterable[int]) -> str:
    return " / ".join(f"{count:,}" for count in counts)


def _checked_videos(data: DataSet, problems: Problems) -> dict[Path, VideoIndex]:
    """Decode everything once, so that a bad video shows now and not after hours of training."""
    videos = {one.video for own in data.samples.values() for one in own} | set(data.test_boxes)
    indexes = {}
    with problems.progress.task("Checking the videos", len(videos)) as advance:
        for video in sorted(videos):
            indexes[video] = index = index_video(video)
            readable = spans.merge([(frame.time_s, frame.end_s) for frame in read_frames(index)])
            if not len(readable):
                raise InputError(f"{video} has no readable frame. Download it again.")
            if loss := describe_loss(index, readable):
                problems.note(f"{video.name}: {loss} Frames beside those stand in for them.")
            advance(1)
    return indexes


def _within(
    samples: Sequence[Annotated], indexes: Mapping[Path, VideoIndex], problems: Problems
) -> list[Annotated]:
    frames = [len(indexes[one.video].shown_s) for one in samples]
    # ChimpACT's last key frame stands for nine more frames, whether or not they were filmed.
    if past := {s.video.name for s, n in zip(samples, frames, strict=True) if s.frame >= n + 9}:
        problems.note(f"Annotations past the end of {some(sorted(past), 3)} are left out.")
    return [one for one, count in zip(samples, frames, strict=True) if one.frame < count]


def _train_and_test(
    network: ClipClassifier,
    protocol: Protocol,
    samples: Mapping[str, list[Annotated]],
    indexes: Mapping[Path, VideoIndex],
    out: Path,
    machine: Machine,
    problems: Problems,
) -> tuple[Log, Floats]:
    recipe, progress = network.recipe, problems.progress

    def clip(one: Annotated) -> Clip:
        index, count = indexes[one.video], network.backbone.frames
        return Clip(index, frames_around(index, one.frame, count, recipe.clips.frame_step), one.box)

    clips = {split: [*map(clip, own)] for split, own in samples.items()}
    targets = torch.zeros(len(clips[TRAIN]), network.classes.count)
    for row, one in enumerate(samples[TRAIN]):
        targets[row, list(one.classes)] = 1
    seen = [
        (indexes[one.video].fingerprint, one.frame, one.box.tolist(), one.classes)
        for one in samples[TRAIN] + samples[VALIDATION]
    ]
    made_from = recipe, network.backbone.weights.source, describe_device(machine), seen
    checkpoint = Checkpoint.of(out / MODEL, [repr(made_from).encode()])
    work = recipe.training.epochs * (len(clips[TRAIN]) + len(clips[VALIDATION])) + len(clips[TEST])
    progress.forecast(f"Running {counted(work, 'clip')}", network.forecast_s(work))
    with progress.task("Training and testing", work) as advance:

        def scores_of(split: str) -> Floats:
            return judge_clips(network, clips[split], advance).double().numpy()

        def validate() -> float:
            figures, _ = protocol.mark(samples[VALIDATION], scores_of(VALIDATION))
            return next(iter(figures.values()))

        log = train_on_clips(network, clips[TRAIN], targets, validate, checkpoint, advance)
        return log, scores_of(TEST)


def _measure_detector(
    detector: Detector, data: DataSet, indexes: Mapping[Path, VideoIndex], problems: Problems
) -> dict[str, float | None]:
    judged: list[Judged] = []
    with problems.progress.task("Detecting", sum(map(len, data.test_boxes.values()))) as advance:
        for video, boxes in data.test_boxes.items():
            numbers = [n for n in sorted(boxes) if 0 <= n < len(indexes[video].shown_s)]
            frames = clip_frames(indexes[video], np.array(numbers)) if numbers else ()
            for number, frame in zip(numbers, frames, strict=True):
                judged.append((*detector(detector.picture(frame), frame.size), boxes[number]))
                advance(1)
    each = [box_average_precision(judged, overlap) for overlap in OVERLAPS]
    return {"AP at IoU 0.5": reported(each[0]), "AP at IoU 0.5 to 0.95": reported(np.mean(each))}


def _scores_table(samples: Sequence[Annotated], scores: Floats, data: DataSet) -> pd.DataFrame:
    names = data.ethogram.names
    rows = [
        (one.video.name, one.frame, one.animal, "; ".join(names[at] for at in one.classes))
        for one in samples
    ]
    keys = pd.DataFrame(rows, columns=["video", "frame", "animal", "labels"])
    return pd.concat([keys, pd.DataFrame(scores, columns=names)], axis=1)
