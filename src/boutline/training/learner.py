"""What is asked of a way of learning, and the steps from a command's arguments to a model."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Protocol

import numpy as np
import pandas as pd

from boutline.analysis.evaluation.grades import Verdict
from boutline.core import spans
from boutline.core.diagnostics import Diagnostics
from boutline.core.machine import Machine
from boutline.core.messages import InputError, format_duration, format_names, pluralize
from boutline.core.recipe import Recipe
from boutline.core.rule import BoutRule
from boutline.core.scores import CoarsePass
from boutline.core.spans import Flags
from boutline.core.tracks import display_name
from boutline.formats.output_folder import OutputFolder, write_files
from boutline.labelling.class_folders import UNKNOWN_SOURCE
from boutline.labelling.study import Study, StudyInputs, brief_bout_s, load_study
from boutline.models.card import FINGERPRINT_LENGTH, Card
from boutline.models.scorer import Model, Scorer
from boutline.models.weights import Weights
from boutline.report.figures import loss_files
from boutline.runtime.device import check_device, describe_making
from boutline.training.cross_validation import Tested
from boutline.training.examples import Examples


@dataclass(frozen=True)
class TrainingContext:
    """A checked study, the computer, and the folder in which unfinished work is kept."""

    study: Study
    machine: Machine
    diagnostics: Diagnostics
    out: Path


@dataclass(frozen=True)
class Trained:
    """All that was learned from the labels. Without a coarse pass, every score is computed."""

    scorer: Scorer
    rule: BoutRule
    coarse_pass: CoarsePass | None = None


class Learner(Protocol):
    """One method, set up for one study. Making one reads the labelled footage into `examples`.

    `recipe` is the one that is used, with nothing left at "auto". `runs_on` names the device and
    precision, and `frames_run` counts the frames that went through the network. Several processes
    can share the training of one that is `distributed`.
    """

    distributed: ClassVar[bool] = False
    context: TrainingContext
    recipe: Recipe
    weights: Weights
    examples: Examples
    runs_on: str
    frames_run: int = 0

    @abstractmethod
    def __init__(self, context: TrainingContext, recipe: Any) -> None: ...

    @abstractmethod
    def test(self, folds: Sequence[Flags]) -> Iterator[Tested]:
        """Yield what each fold's recordings are given by a model that lacks their labels."""

    @abstractmethod
    def train(self) -> Trained:
        """Learn from all the labels."""

    def take_losses(self) -> pd.DataFrame | None:
        """Return a row for each step of the trainings since the last call, if it keeps a log."""
        return None


def prepare(
    learner_type: type[Learner],
    recipe: Recipe,
    inputs: StudyInputs,
    out: Path,
    machine: Machine,
    diagnostics: Diagnostics,
    *,
    to_evaluate: bool = True,
) -> Learner:
    """Return a learner. The labels are checked first, since making it runs the backbone."""
    check_device(machine, diagnostics)
    study = load_study(inputs, diagnostics)
    if to_evaluate:
        _check_sources(study)
        _check_groups(study.groups, study)
        if study.ungrouped:
            diagnostics.note(
                "Each recording is held out alone. If several show the same animal, site or "
                "session, the figures will be too good: give those one `group` in a recordings "
                "table (`boutline scan` writes one)."
            )
    learner = learner_type(TrainingContext(study, machine, diagnostics, out), recipe)
    examples = learner.examples
    # Damage shows only once the footage is decoded, and may have taken all there was.
    names, truths = study.ethogram.names, examples.truth
    if lost := [name for name in names if not any(len(truth.of(name)) for truth in truths)]:
        raise InputError(
            f"No example of {format_names(lost)} lies in readable footage. Score some more."
        )
    pairs = zip((recording.key for recording in examples.recordings), truths, strict=True)
    if unused := [display_name(key) for key, truth in pairs if not len(truth.observed)]:
        diagnostics.note(
            f"The watched time of {format_names(unused, 3)} is unreadable or shorter than the "
            "stride, so its labels are not used."
        )
    if to_evaluate:
        usable = np.unique(examples.recording[examples.watched])
        _check_groups({examples.recordings[number].group_levels[0] for number in usable}, study)
    return learner


def train_model(learner: Learner, folder: OutputFolder, verdicts: Mapping[str, Verdict]) -> Model:
    """Train on all the labels, and write the model."""
    study, trained = learner.context.study, learner.train()
    card = Card(
        ethogram=study.ethogram,
        recipe=learner.recipe,
        backbone=learner.weights.source,
        tracked=bool(study.tracks),
        rule=trained.rule,
        survey=trained.coarse_pass,
        verdicts=dict(verdicts),
        made=provenance(learner),
        trained_on=sorted({fingerprint[:FINGERPRINT_LENGTH] for fingerprint in study.fingerprints}),
    )
    model = Model(card, trained.scorer)
    with folder.writing() as scratch:
        model.save(scratch)
        write_files(scratch, loss_files(learner.take_losses()))
    return model.fingerprinted(folder.path)


def provenance(learner: Learner) -> dict[str, str]:
    """Say how a model or an evaluation was made, for people to read."""
    study, truths = learner.context.study, learner.examples.truth
    watched_s = sum(spans.total(truth.observed) for truth in truths)
    return {
        "Labels": f"{format_names(study.label_files)}: {format_duration(watched_s)} of "
        f"{pluralize(len(truths), 'track' if study.tracks else 'recording')} in "
        f"{pluralize(len(study.groups), 'group')}",
        **describe_making(learner.runs_on),
    }


def _check_sources(study: Study) -> None:
    recordings = (subject.recording for subject in study.labelled)
    if unknown := [recording for recording in recordings if recording.group == UNKNOWN_SOURCE]:
        still = unknown[0].chapters[0].path
        raise InputError(
            f"Nothing says which video {pluralize(len(unknown), 'still frame')} came from, and a "
            "test on frames beside those trained on would prove nothing. Put each in a folder "
            f"named after its video or animal, such as {still.parent / 'VIDEO' / still.name}, or "
            "use `boutline train` and `boutline predict` for an untested model."
        )


def _check_groups(groups: set[str], study: Study) -> None:
    if len(groups) < 2:
        raise InputError(
            f"All the readable labelled footage is in one {study.group_by} "
            f"({format_names(groups)}), so none can be held out to test on. Score a second one, "
            "or use `boutline train` and `boutline predict` for an untested model."
        )


def check_stride(context: TrainingContext, stride_s: float) -> None:
    """Note the states whose brief bouts can fall between two frames."""
    for name in context.study.ethogram.names_of("state"):
        if (brief_s := brief_bout_s(context.study.labelled, name)) < stride_s - 0.001:
            context.diagnostics.note(
                f'A quarter of the bouts of "{name}" last {format_duration(brief_s)} or less, so '
                f"a frame every {format_duration(stride_s)} can miss them. --stride "
                f"{brief_s:.2g} looks more often, and takes longer."
            )
