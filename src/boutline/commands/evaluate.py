"""`evaluate`: how well a model does on groups that it never saw."""

from pathlib import Path

from boutline.core.diagnostics import Diagnostics
from boutline.core.files import Labels, Location
from boutline.core.machine import Machine
from boutline.core.recipe import DEFAULT_RECIPE
from boutline.formats.output_folder import in_use
from boutline.labelling.study import StudyInputs
from boutline.launch.call import Call
from boutline.launch.multi_gpu import launch_shards, shard_done
from boutline.methods.loading import learner_of
from boutline.methods.table import read_recipe
from boutline.models.weights import find_weights
from boutline.training.evaluation import (
    Evaluation,
    evaluate_learner,
    evaluate_shard,
    evaluation_folder,
)
from boutline.training.learner import prepare
from boutline.training.loop import FOLDS, clear_checkpoints


def evaluate(
    footage: Location,
    labels: Labels,
    out: Location,
    *,
    recipe: Location = DEFAULT_RECIPE,
    group_by: str = "group",
    ethogram: Location | None = None,
    tracks: Location | None = None,
    backbone: Location | None = None,
    against: Location | None = None,
    stride_s: float | None = None,
    machine: Machine | None = None,
    quiet: bool = False,
) -> Evaluation:
    """Measure how accurate a model is on footage that it was not trained on.

    Each group of recordings is held out once, and is predicted by a model that was trained on the
    other groups. Those predictions are then compared with your labels. No model is saved, so use
    `train` or `run` to get one.

    Args:
        footage: The path of a video, a folder of videos, or a recordings table.
        labels: The path of a label file or a folder of sorted clips, or a list of such paths. A
            label file can be a spreadsheet, or come from BORIS, VIA or another program.
        out: The folder to write to. It is made if it does not exist.
        recipe: The name of a recipe, such as "quick" or "motion", or the path of a TOML file.
        group_by: The column of the recordings table that says which recordings form a group. Groups
            are always held out whole.
        ethogram: The path of a TOML file that declares the behaviors. By default, boutline works
            them out from the labels.
        tracks: The path of a tracks table. With it, each animal is classified in its own box.
        backbone: A backbone to use instead of the recipe's, as a folder or a Hugging Face name.
        against: A second backbone, to be compared with the first on the same folds.
        stride_s: The seconds between the frames that the model looks at, instead of the recipe's.
        machine: How to use the computer, as a `Machine`. By default, boutline chooses.
        quiet: Whether to print only problems, and no progress.

    Returns:
        An `Evaluation`, which holds the accuracy figures and each behavior's grade.

    Raises:
        InputError: An input cannot be used, or the labels cover fewer than two groups.

    Examples:
        >>> evaluation = boutline.evaluate("footage", "labels.csv", "accuracy")
        >>> feeding = evaluation.by_recording.query("behavior == 'feed'")
        >>> feeding[["recording", "scored_bouts", "predicted_bouts"]]
                recording  scored_bouts  predicted_bouts
        1  site1/0001.mp4             2                2
        4  site2/0007.mp4             2                2
    """
    call = Call.of(evaluate, **locals())
    settings, folder = read_recipe(recipe, backbone, stride_s), evaluation_folder(Path(out))
    inputs = StudyInputs(footage, labels, ethogram, tracks, group_by)
    folder.check_not_inputs(inputs.files)
    diagnostics, machine = Diagnostics(quiet=quiet), call.machine
    if against:
        find_weights(str(against), option="--against")
    with in_use(folder.path, machine):
        launch_shards(call)
        learner = prepare(learner_of(settings), settings, inputs, folder.path, machine, diagnostics)
        if machine.shard:
            evaluation = evaluate_shard(learner, against)
            diagnostics.info(shard_done(machine))
            return evaluation
        evaluation = evaluate_learner(learner, folder, against)
        clear_checkpoints(folder.path, FOLDS)
    diagnostics.info(f"Report: {folder.path / 'report.html'}")
    return evaluation
