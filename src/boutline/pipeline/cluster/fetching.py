"""Checking a call before it waits in a queue, and fetching what offline nodes will need."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from boutline.core.files import as_paths
from boutline.core.machine import Machine
from boutline.core.recipe import DEFAULT_DETECTOR, TuningRecipe
from boutline.formats.settings import read_adaptation, read_recipe
from boutline.models.weights import find_weights
from boutline.pipeline.adapt import check_unfinished, recordings_in
from boutline.pipeline.calls import Call
from boutline.pipeline.evaluate import evaluation_folder
from boutline.pipeline.footage import Problems, find_recordings
from boutline.pipeline.opening import open_model
from boutline.pipeline.predict import prediction_folder
from boutline.pipeline.progress import Progress
from boutline.pipeline.saved import PARTS, KnownFiles, parts_beside
from boutline.pipeline.study import load_study
from boutline.pipeline.track import check_output
from boutline.pipeline.train import model_folder
from boutline.tracking.detector import Detector
from boutline.training.folds import count_folds

Arguments = dict[str, Any]


def make_ready(call: Call, progress: Progress) -> tuple[int, bool]:
    """Return into how many shards it can at most be cut, and whether a team can share it."""
    steps = {"predict": _predict, "track": _track, "adapt": _adapt}
    steps |= {"evaluate": _evaluate, "train": _train}
    # The computer that submits seldom has a GPU.
    here = replace(call.machine, device="cpu", precision="float32")
    return steps[call.command](call.arguments, here, progress)


def _predict(given: Arguments, machine: Machine, progress: Progress) -> tuple[int, bool]:
    folder, tracked = prediction_folder(Path(given["out"])), bool(given["tracks"])
    open_model(given["model"], given["backbone"], given["recipe"], machine, tracked=tracked)
    return _pieces(given, folder.path / PARTS, progress), False


def _track(given: Arguments, machine: Machine, progress: Progress) -> tuple[int, bool]:
    check_output(table := Path(given["out"]))
    Detector(str(given["detector"]), given["prompt"], given["threshold"], machine)
    return _pieces(given, parts_beside(table), progress), False


def _pieces(given: Arguments, parts: Path, progress: Progress) -> int:
    """Every shard needs every header, so they are read once, here."""
    recordings = find_recordings(Path(given["footage"]), Problems(progress))
    known = KnownFiles(parts)
    return sum(
        1 + int(sum(known.claims(one.path).duration_s for one in each.chapters) // 60)
        for each in recordings
    )


def _evaluate(given: Arguments, machine: Machine, progress: Progress) -> tuple[int, bool]:
    evaluation_folder(Path(given["out"]))
    if given["against"]:
        find_weights(str(given["against"]), option="--against")
    return _study(given, progress)[0], False


def _train(given: Arguments, machine: Machine, progress: Progress) -> tuple[int, bool]:
    model_folder(Path(given["out"]))
    return 0, _study(given, progress)[1]


def _study(given: Arguments, progress: Progress) -> tuple[int, bool]:
    recipe = read_recipe(given["recipe"], given["backbone"], given["stride_s"])
    find_weights(recipe.backbone.name)
    ethogram, tracks = (given[name] and Path(given[name]) for name in ("ethogram", "tracks"))
    study = load_study(
        Path(given["footage"]), as_paths(given["labels"]), ethogram, tracks, given["group_by"],
        Problems(progress),
    )  # fmt: skip
    return count_folds(len(study.groups), recipe.evaluation), isinstance(recipe, TuningRecipe)


def _adapt(given: Arguments, machine: Machine, progress: Progress) -> tuple[int, bool]:
    check_unfinished(Path(given["out"]))
    settings = (given[name] for name in ("recipe", "backbone", "steps", "batch_size"))
    find_weights(read_adaptation(*settings).backbone.name)
    recordings_in(as_paths(given["footage"]), Problems(progress))
    if given["detector"] or given["prompt"]:
        Detector(str(given["detector"] or DEFAULT_DETECTOR), given["prompt"], None, machine)
    return 0, True
