"""`run`: evaluate, train, predict and report, with one pass of the backbone over each frame."""

from dataclasses import dataclass, replace
from pathlib import Path

from boutline.commands._prediction import Prediction, predict_with, prediction_folder
from boutline.commands.evaluate import evaluate
from boutline.commands.predict import predict
from boutline.core.diagnostics import Diagnostics
from boutline.core.files import Labels, Location
from boutline.core.machine import Machine
from boutline.core.recipe import DEFAULT_RECIPE
from boutline.formats.output_folder import in_use, read_manifest
from boutline.formats.sources import Sources
from boutline.labelling.study import StudyInputs
from boutline.launch.call import Call
from boutline.launch.multi_gpu import launch_shards
from boutline.methods.loading import learner_of, model_folder
from boutline.methods.table import read_recipe
from boutline.reviewing.session import check_same_footage
from boutline.training.evaluation import Evaluation, evaluate_learner, evaluation_folder
from boutline.training.learner import prepare, train_model
from boutline.training.loop import FOLDS, MODEL, clear_checkpoints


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
) -> "Run":
    """Learn your behaviors from the footage that you scored, and find them in all the footage.

    This is the main job. It first measures accuracy on held-out groups, as `evaluate` does. It then
    trains a model on all the labels, as `train` does, and applies it to all the footage, as
    `predict` does. In the time that you scored, the results hold your bouts and not the model's.
    Open report.html in `out` to see them. If the work is stopped, call `run` again in the same way,
    and it does only what is missing.

    Args:
        footage: The path of a video, a folder of videos, or a recordings table.
        labels: The path of a label file or a folder of sorted clips, or a list of such paths. A
            label file can be a spreadsheet, or come from BORIS, VIA or another program.
        out: The folder to write to. It gets the predictions and their report, and the folders
            `evaluation` and `model`.
        recipe: The name of a recipe, such as "quick" or "motion", or the path of a TOML file.
        group_by: The column of the recordings table that says which recordings form a group. Groups
            are always held out whole.
        ethogram: The path of a TOML file that declares the behaviors. By default, boutline works
            them out from the labels.
        tracks: The path of a tracks table. With it, each animal is classified in its own box.
        backbone: A backbone to use instead of the recipe's, as a folder or a Hugging Face name.
        stride_s: The seconds between the frames that the model looks at, instead of the recipe's.
        scores_table: Whether to also write all the scores to scores.csv.
        dense: Whether to compute every score, without the coarse pass. This is slower.
        machine: How to use the computer, as a `Machine`. By default, boutline chooses.
        quiet: Whether to print only problems, and no progress.
        notes: Sentences of your own, to be shown at the top of both reports.

    Returns:
        A `Run`, which holds the predicted bouts, their summary and the evaluation. A video that
        cannot be read raises no error, so check the list `failures`.

    Raises:
        InputError: An input cannot be used, or `out` cannot be written. The message says what to
            change.

    Examples:
        >>> result = boutline.run("footage", "labels.csv", "results")
        >>> result.summary.query("behavior == 'feed'")[["recording", "observed_s", "bouts"]]
                recording  observed_s  bouts
        1  site1/0001.mp4        12.0      2
        4  site2/0007.mp4        12.0      2
        >>> result.failures
        []
    """
    settings, out = read_recipe(recipe, backbone, stride_s), Path(out)
    inputs = StudyInputs(footage, labels, ethogram, tracks, group_by)
    machine, results = (
        replace(machine or Machine(), shard=None),
        prediction_folder(out, of_a_run=True),
    )
    evaluations, models = evaluation_folder(out / "evaluation"), model_folder(out / "model")
    for folder in results, evaluations:
        folder.check_not_inputs(inputs.files)
    diagnostics = Diagnostics(quiet=quiet, notes=notes)
    shared = {"machine": machine, "quiet": quiet}
    with in_use(out), in_use(evaluations.path), in_use(models.path):
        learning = {"recipe": recipe, "backbone": backbone, "stride_s": stride_s, **vars(inputs)}
        launch_shards(Call.of(evaluate, out=evaluations.path, **learning, **shared))
        learner = prepare(
            learner_of(settings), settings, inputs, evaluations.path, machine, diagnostics
        )
        study = learner.context.study
        check_same_footage(out, study.recordings)
        evaluation = evaluate_learner(learner, evaluations)
        labelled = {subject.key: subject.bouts for subject in study.labelled}
        diagnostics.info(f"Evaluation: {evaluations.path / 'report.html'}")
        if read_manifest(out):
            diagnostics.info(f"The rest of {out} is from an earlier run until this one ends.")

        model = train_model(learner, models, evaluation.verdicts)
        del learner  # The labelled tokens need not stay in memory while the rest is predicted.

        launch_shards(
            Call.of(predict, models.path, footage, out, tracks=tracks, dense=dense, **shared)
        )
        named = {"model": str(models.path), "tracks": str(tracks) if tracks else None}
        sources = Sources(recordings=study.recordings).model_copy(
            update=named | {"footage": str(footage)}
        )
        prediction = predict_with(
            model,
            sources,
            study.tracks,
            labelled,
            results,
            machine,
            diagnostics,
            scores_table,
            dense,
        )
        clear_checkpoints(evaluations.path, FOLDS, MODEL)
    return Run(**vars(prediction), evaluation=evaluation, model=models.path)


@dataclass(frozen=True)
class Run(Prediction):
    """The result of `run`: the predictions, with the evaluation and the model behind them.

    Attributes:
        folder: The folder that holds the files, including report.html.
        bouts: A table with a row for each bout, which gives its `recording`, `behavior`, `start_s`,
            `end_s` and mean `score`. Its `source` is "scored" for your own bouts, and otherwise
            "model". Rows with the behavior "observed" give the time that boutline could read.
        summary: A table with a row for each recording, subject and behavior, which gives the number
            of bouts, the rate and the time budget. It includes the corrections of any review.
        failures: A message for each input that could not be read. The rest was still processed.
        notes: Messages about anything else that you should know when you use the results.
        evaluation: The accuracy on held-out groups, as an `Evaluation`.
        model: The folder of the trained model, which you can give to `predict`.

    Examples:
        >>> result = boutline.run("footage", "labels.csv", "results")
        >>> result.model.as_posix()
        'results/model'
        >>> list(result.evaluation.verdicts)
        ['call', 'feed', 'rest']
    """

    evaluation: Evaluation
    model: Path
