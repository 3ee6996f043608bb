"""`run`: evaluate, train, predict and report, with one pass of the backbone over each frame."""

from dataclasses import dataclass, replace
from pathlib import Path

from boutline.core.files import Labels, Location, as_paths
from boutline.core.machine import Machine
from boutline.core.recipe import DEFAULT_RECIPE
from boutline.formats.locks import in_use
from boutline.formats.output_folder import read_manifest
from boutline.formats.settings import read_recipe
from boutline.formats.sources import Sources
from boutline.pipeline.calls import Call
from boutline.pipeline.evaluate import Evaluation, evaluate, evaluate_material, evaluation_folder
from boutline.pipeline.footage import Problems
from boutline.pipeline.gpus import in_shards
from boutline.pipeline.label_files import files_among
from boutline.pipeline.learning import prepare
from boutline.pipeline.predict import Prediction, predict, predict_with, prediction_folder
from boutline.pipeline.progress import Progress
from boutline.pipeline.train import model_folder, train_material
from boutline.reviewing.desk import check_same_footage
from boutline.training.checkpoints import FOLDS, MODEL, clear_checkpoints


@dataclass(frozen=True)
class Run(Prediction):
    """Predictions for all the footage, with the evaluation and the model behind them."""

    evaluation: Evaluation
    model: Path


def run(
    footage: Location,
    labels: Labels,
    out: Location,
    *,
    recipe: Location = DEFAULT_RECIPE,
    group_by: str = "group",
    ethogram: Location | None = None,
    tracks: Location | None = None,
    backbone: Location | None = None,
    stride_s: float | None = None,
    scores_table: bool = False,
    dense: bool = False,
    machine: Machine | None = None,
    quiet: bool = False,
    notes: tuple[str, ...] = (),
) -> Run:
    """Write predictions to the folder `out`, with `evaluation` and `model` inside it.

    `notes` are shown at the top of both reports.
    """
    settings, out = read_recipe(recipe, backbone, stride_s), Path(out)
    machine, predictions = replace(machine or Machine(), shard=None), prediction_folder(out)
    evaluations, models = evaluation_folder(out / "evaluation"), model_folder(out / "model")
    inputs = [*files_among(as_paths(labels)), footage, tracks]
    for folder in predictions, evaluations:
        folder.check_not_inputs(inputs)
    problems = Problems(Progress(quiet=quiet), notes=[*notes])
    shared = {"tracks": tracks, "machine": machine, "quiet": quiet}
    with in_use(out), in_use(evaluations.path), in_use(models.path):
        in_shards(
            Call.of(
                evaluate, footage, labels, evaluations.path, recipe=recipe, group_by=group_by,
                ethogram=ethogram, backbone=backbone, stride_s=stride_s, **shared,
            )
        )  # fmt: skip
        material = prepare(
            footage, labels, evaluations.path, settings, ethogram, tracks, group_by, machine,
            problems, to_evaluate=True,
        )  # fmt: skip
        check_same_footage(out, material.study.recordings)
        evaluation, tested = evaluate_material(material, evaluations)
        problems.progress.say(f"Evaluation: {evaluations.path / 'report.html'}")
        if read_manifest(out):
            problems.progress.say(f"The rest of {out} is from an earlier run until this one ends.")
        model = train_material(material, models, evaluation.verdicts)
        study = material.study
        del material  # The labelled tokens need not stay in memory while the rest is predicted.
        in_shards(Call.of(predict, models.path, footage, out, dense=dense, **shared))
        sources = Sources(
            recordings=study.recordings,
            model=str(models.path),
            tracks=str(tracks) if tracks else None,
        )
        prediction = predict_with(
            model, sources, study.tracks, tested, predictions, machine, problems, scores_table,
            dense,
        )  # fmt: skip
        clear_checkpoints(evaluations.path, FOLDS, MODEL)
    return Run(**vars(prediction), evaluation=evaluation, model=models.path)
