"""`train`: one model from everything that is labelled."""

from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import pandas as pd

from boutline.core.errors import InputError
from boutline.core.files import Labels, Location
from boutline.core.machine import Machine
from boutline.core.recipe import DEFAULT_RECIPE, TuningRecipe
from boutline.core.verdict import Verdict
from boutline.formats.locks import in_use
from boutline.formats.output_folder import OutputFolder
from boutline.formats.settings import read_recipe
from boutline.models.device import choose_device
from boutline.models.model import (
    FINGERPRINT_LENGTH,
    MODEL_FILES,
    Card,
    Model,
    fingerprint_of,
    read_card,
    save_model,
)
from boutline.pipeline.calls import Call
from boutline.pipeline.familiarity import fit_familiar
from boutline.pipeline.footage import Problems
from boutline.pipeline.gpus import as_team
from boutline.pipeline.learning import Material, prepare
from boutline.pipeline.losses import LOSS_FILES, loss_files
from boutline.pipeline.progress import Progress
from boutline.pipeline.results import write_files
from boutline.training.checkpoints import FOLDS, MODEL, clear_checkpoints
from boutline.training.team import Team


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
    call = Call.of(train, **locals()).on(shard=None)
    settings, folder = read_recipe(recipe, backbone, stride_s), model_folder(Path(out))
    team, tuning = Team(choose_device(call.machine)[0]), isinstance(settings, TuningRecipe)
    if team.size > 1 and not tuning:
        raise InputError("Only fine-tuning is shared among processes. Start one for this recipe.")
    problems = Problems(Progress(quiet=quiet or not team.leads))
    with in_use(folder.path) if team.leads else nullcontext():
        if tuning and (outcome := as_team(call)):
            return _training(folder.path, outcome.failures, outcome.notes)
        with team.leader_first():
            material = prepare(
                footage, labels, folder.path, settings, ethogram, tracks, group_by, call.machine,
                problems, to_evaluate=False,
            )  # fmt: skip
        if not team.leads:
            material.learner.train()
            return Training(folder.path, pd.DataFrame(), problems.failures, problems.notes)
        train_material(material, folder, {})
        clear_checkpoints(folder.path, FOLDS, MODEL)
    problems.progress.say(
        f"Model: {folder.path}. It is untested until you run `boutline evaluate`."
    )
    return _training(folder.path, problems.failures, problems.notes)


def _training(folder: Path, failures: list[str], notes: list[str]) -> Training:
    card = read_card(folder)
    rows = [
        {"behavior": behavior.name, "kind": behavior.kind, **asdict(cut)}
        for behavior, cut in zip(card.ethogram.behaviors, card.rule.cuts, strict=True)
    ]
    return Training(folder, pd.DataFrame(rows), failures, notes)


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
    return replace(model, fingerprint=fingerprint_of(card, folder.path))
