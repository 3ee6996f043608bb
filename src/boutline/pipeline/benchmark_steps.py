"""The slow steps of a benchmark: checking the videos, training and testing, and detecting."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import torch

from boutline.analysis.box_precision import Judged, box_average_precision
from boutline.analysis.uncertainty import reported
from boutline.core import spans
from boutline.core.errors import InputError
from boutline.core.machine import Machine
from boutline.core.spans import Floats
from boutline.core.wording import counted, some
from boutline.formats.data_set import TEST, TRAIN, VALIDATION, Annotated, DataSet
from boutline.models.clip_classifier import ClipClassifier
from boutline.models.device import describe_device
from boutline.pipeline.footage import Problems
from boutline.pipeline.protocols import Protocol
from boutline.tracking.detector import Detector
from boutline.training.checkpoints import MODEL, Checkpoint, Log
from boutline.training.clip_training import judge_clips, train_on_clips
from boutline.video.clips import Clip, clip_frames, frames_around
from boutline.video.frames import read_frames
from boutline.video.health import describe_loss
from boutline.video.index import VideoIndex, index_video

OVERLAPS = np.linspace(0.5, 0.95, 10)


def checked_videos(data: DataSet, problems: Problems) -> dict[Path, VideoIndex]:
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


def filmed(
    samples: Sequence[Annotated], indexes: Mapping[Path, VideoIndex], problems: Problems
) -> list[Annotated]:
    """Leave out the samples that lie past the end of their video."""
    frames = [len(indexes[one.video].shown_s) for one in samples]
    # ChimpACT's last key frame stands for nine more frames, whether or not they were filmed.
    if past := {s.video.name for s, n in zip(samples, frames, strict=True) if s.frame >= n + 9}:
        problems.note(f"Annotations past the end of {some(sorted(past), 3)} are left out.")
    return [one for one, count in zip(samples, frames, strict=True) if one.frame < count]


def train_and_test(
    network: ClipClassifier,
    protocol: Protocol,
    samples: Mapping[str, list[Annotated]],
    indexes: Mapping[Path, VideoIndex],
    out: Path,
    machine: Machine,
    problems: Problems,
) -> tuple[Log, Floats]:
    """Return the training's log, and the scores of the test samples."""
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


def measure_detector(
    detector: Detector, data: DataSet, indexes: Mapping[Path, VideoIndex], problems: Problems
) -> dict[str, float | None]:
    """Compare its boxes with those of every annotated frame of the test videos."""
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
