"""`predict`: scores, bouts, a summary and a report for any footage."""

from pathlib import Path

from boutline.commands._prediction import Prediction, predict_with, prediction_folder
from boutline.core.diagnostics import Diagnostics
from boutline.core.files import Location
from boutline.core.machine import Machine
from boutline.core.messages import InputError
from boutline.footage.recordings import find_recordings
from boutline.footage.tracks import Tracks
from boutline.formats.output_folder import in_use
from boutline.formats.sources import Sources
from boutline.launch.call import Call
from boutline.launch.multi_gpu import launch_shards
from boutline.methods.loading import open_model, read_card
from boutline.models.card import CARD
from boutline.reviewing.session import check_same_footage
from boutline.runtime.device import check_device


def predict(
    model: Location,
    footage: Location,
    out: Location,
    *,
    tracks: Location | None = None,
    backbone: Location | None = None,
    recipe: Location | None = None,
    scores_table: bool = False,
    dense: bool = False,
    machine: Machine | None = None,
    quiet: bool = False,
) -> Prediction:
    """Apply a trained model to footage, and write the bouts, a summary and a report.

    The footage needs no labels. Work that an earlier call finished in `out` is not done again, so
    you can resume after a stop, or add a memory card and predict only that card.

    Args:
        model: The model folder that `train` or `run` wrote. It can also be an image classifier in
            the format of the transformers library.
        footage: The path of a video, a folder of videos, or a recordings table.
        out: The folder to write to. It is made if it does not exist.
        tracks: The path of a tracks table. A model that was trained with tracks needs one, and any
            other model from boutline refuses one.
        backbone: Where the model's own backbone is now, if it has been moved.
        recipe: A recipe that gives the stride and the bout rule. It is only for a classifier that
            was trained elsewhere.
        scores_table: Whether to also write all the scores to scores.csv.
        dense: Whether to compute every score, without the coarse pass. This is slower.
        machine: How to use the computer, as a `Machine`. By default, boutline chooses.
        quiet: Whether to print only problems, and no progress.

    Returns:
        A `Prediction`, which holds the bouts and their summary. A video that cannot be read raises
        no error, so check the list `failures`.

    Raises:
        InputError: The model or another input cannot be used, or `out` holds a run of another
            model.

    Examples:
        >>> prediction = boutline.predict("results/model", "new-footage", "season")
        >>> prediction.summary.query("behavior == 'feed'")[["recording", "observed_s", "bouts"]]
          recording  observed_s  bouts
        1   new.mp4        12.0      2
    """
    call = Call.of(predict, **locals())
    diagnostics, folder = Diagnostics(quiet=quiet), prediction_folder(Path(out))
    folder.check_not_inputs([footage, tracks])
    with in_use(folder.path, call.machine):
        check_device(call.machine, diagnostics)
        recordings = find_recordings(Path(footage), diagnostics)
        check_same_footage(folder.path, recordings)
        boxes = Tracks(Path(tracks), recordings, diagnostics) if tracks else None
        loaded = open_model(model, backbone, recipe, call.machine, tracked=bool(tracks))
        beside = folder.path / "model"
        of_a_run = (folder.path / "evaluation").is_dir() and (beside / CARD).is_file()
        if of_a_run and read_card(beside) != loaded.card:
            raise InputError(f"{out} holds a run of another model. Give another folder with -o.")
        launch_shards(call)
        named = {"model": model, "backbone": backbone, "recipe": recipe, "tracks": tracks}
        paths = {name: str(path) for name, path in (named | {"footage": footage}).items() if path}
        sources = Sources(recordings=recordings).model_copy(update=paths)
        return predict_with(
            loaded, sources, boxes, None, folder, call.machine, diagnostics, scores_table, dense
        )
