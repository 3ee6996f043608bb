"""`train`: one model from everything that is labelled."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path

import pandas as pd

from boutline.core.files import Labels, Location
from boutline.core.machine import Machine
from boutline.core.recipe import DEFAULT_RECIPE
from boutline.core.verdict import Verdict
from boutline.formats.output_folder import OutputFolder
from boutline.formats.settings import read_recipe
from boutline.models.model import FINGERPRINT_LENGTH, MODEL_FILES, Card, Model, save_model
from boutline.pipeline.familiarity import fit_familiar
from boutline.pipeline.footage import Problems
from boutline.pipeline.learning import Material, prepare
from boutline.pipeline.losses import LOSS_FILES, loss_files
from boutline.pipeline.progress import Progress
from boutline.pipeline.results import write_files
from boutline.training.checkpoints import FOLDS, MODEL, clear_checkpoints


@dataclass(frozen=True)
class Training:
    """The model's folder, and a row for each behavior with its kind and its fitted bout rule."""

    model: Path
    behaviors: pd.DataFrame
    failures: list[str]
    notes: list[str]


def train(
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
    machine: Machine | None = None,
    quiet: bool = False,
) -> Training:
    """Train on all the labelled footage, and write the model to the folder `out`."""
    settings, folder = read_recipe(recipe, backbone, stride_s), model_folder(Path(out))
    problems = Problems(Progress(quiet=quiet))
    material = prepare(
        footage,
        labels,
        folder.path,
        settings,
        ethogram,
        tracks,
        group_by,
        machine or Machine(),
        problems,
        to_evaluate=False,
    )
    card = train_material(material, folder, {}).card
    clear_checkpoints(folder.path, FOLDS, MODEL)
    problems.progress.say(
        f"Model: {folder.path}. It is untested until you run `boutline evaluate`."
    )
    rows = [
        {"behavior": behavior.name, "kind": behavior.kind, **asdict(cut)}
        for behavior, cut in zip(card.ethogram.behaviors, card.rule.cuts, strict=True)
    ]
    return Training(folder.path, pd.DataFrame(rows), problems.failures, problems.notes)


def model_folder(path: Path) -> OutputFolder:
    """Check that a model can be written there."""
    return OutputFolder(path, "a model", (*MODEL_FILES, *LOSS_FILES))


def train_material(
    material: Material, folder: OutputFolder, verdicts: Mapping[str, Verdict]
) -> Model:
    """Do the work of `train` on samples that are ready."""
    learner = material.learner
    scorer, rule, survey = learner.train()
    familiar = fit_familiar(material, scorer)
    parts = (part for each in material.study.labelled for part in each.parts)
    card = Card(
        ethogram=material.study.ethogram,
        recipe=learner.recipe,
        backbone=learner.weights.source,
        tracked=bool(material.study.tracks),
        rule=rule,
        survey=survey,
        verdicts=dict(verdicts),
        made=material.provenance(),
        trained_on=sorted({part.index.fingerprint[:FINGERPRINT_LENGTH] for part in parts}),
        familiar_within=familiar.limit if familiar else None,
    )
    model = Model(card, scorer, familiar)
    with folder.writing() as scratch:
        save_model(model, scratch)
        write_files(scratch, loss_files(learner.take_losses()))
    return model
