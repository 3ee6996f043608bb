"""What `evaluate`, `train` and `run` share: from their arguments to labelled samples."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from boutline.core import spans
from boutline.core.errors import InputError
from boutline.core.files import Labels, Location, as_paths
from boutline.core.machine import Machine
from boutline.core.recipe import AnyRecipe, Recipe, TokenRecipe, TuningRecipe
from boutline.core.tracks import title
from boutline.core.wording import counted, length, some
from boutline.pipeline.clip_learning import ClipLearner
from boutline.pipeline.footage import Problems
from boutline.pipeline.probing import Prober
from boutline.pipeline.results import check_device, describe_making
from boutline.pipeline.settling import settle
from boutline.pipeline.sorted_clips import UNKNOWN_SOURCE
from boutline.pipeline.study import Study, load_study
from boutline.pipeline.tuning import Tuner

Learner = Prober | Tuner | ClipLearner


@dataclass(frozen=True)
class Material:
    """A checked study, and what learns from it."""

    study: Study
    learner: Learner
    machine: Machine
    problems: Problems

    def provenance(self) -> dict[str, str]:
        """Say how a model or an evaluation was made, for people to read."""
        examples = self.learner.examples
        watched_s = sum(spans.total(truth.observed) for truth in examples.truth)
        return {
            "Labels": f"{some(self.study.label_files)}: {length(watched_s)} of "
            f"{counted(len(examples.truth), 'track' if self.study.tracks else 'recording')} in "
            f"{counted(len(self.study.groups), 'group')}",
            **describe_making(self.learner.runs_on),
        }


def prepare(
    footage: Location,
    labels: Labels,
    out: Path,
    recipe: AnyRecipe,
    ethogram: Location | None,
    tracks: Location | None,
    group_by: str,
    machine: Machine,
    problems: Problems,
    *,
    to_evaluate: bool,
) -> Material:
    """Check the labels, and only then run the backbone."""
    check_device(machine, problems.progress)
    declared, boxes = (Path(one) if one else None for one in (ethogram, tracks))
    study = load_study(Path(footage), as_paths(labels), declared, boxes, group_by, problems)
    if to_evaluate:
        _check_sources(study)
        _check_groups(study.groups, study)
        if study.ungrouped:
            problems.note(
                "Each recording is held out alone. If several show the same animal, site or "
                "session, the figures will be too good: give those one `group` in a recordings "
                "table (`boutline scan` writes one)."
            )
    if isinstance(recipe, TokenRecipe):
        recipe = settle(recipe, study, machine)
    _check_stride(study, recipe, problems)
    learner = learner_for(study, recipe, machine, problems, out)
    examples = learner.examples
    # Damage shows only once the footage is decoded, and may have taken all there was.
    if lost := [
        name for name in study.ethogram.names if not any(len(t.of(name)) for t in examples.truth)
    ]:
        raise InputError(f"No example of {some(lost)} lies in readable footage. Score some more.")
    pairs = zip(examples.recordings, examples.truth, strict=True)
    if unused := [title(each.key) for each, truth in pairs if not len(truth.observed)]:
        problems.note(
            f"The watched time of {some(unused, 3)} is unreadable or shorter than the stride, so "
            "its labels are not used."
        )
    if to_evaluate:
        usable = np.unique(examples.recording[examples.watched])
        _check_groups({examples.recordings[at].kin[0] for at in usable}, study)
    return Material(study, learner, machine, problems)


def learner_for(
    study: Study, recipe: AnyRecipe, machine: Machine, problems: Problems, out: Path
) -> Learner:
    """Read the labelled footage as the recipe's method needs it."""
    if isinstance(recipe, TokenRecipe):
        return Prober(study, recipe, machine, problems, out)
    if isinstance(recipe, TuningRecipe):
        return Tuner(study, recipe, machine, problems, out)
    return ClipLearner(study, recipe, machine, problems, out)


def _check_sources(study: Study) -> None:
    if unknown := [e.recording for e in study.labelled if e.recording.group == UNKNOWN_SOURCE]:
        still = unknown[0].chapters[0].path
        raise InputError(
            f"Nothing says which video {counted(len(unknown), 'still frame')} came from, and a "
            "test on frames beside those trained on would prove nothing. Put each in a folder "
            f"named after its video or animal, such as {still.parent / 'VIDEO' / still.name}, or "
            "use `boutline train` and `boutline predict` for an untested model."
        )


def _check_groups(groups: set[str], study: Study) -> None:
    if len(groups) < 2:
        raise InputError(
            f"All the readable labelled footage is in one {study.group_by} ({some(groups)}), so "
            "none can be held out to test on. Score a second one, or use `boutline train` and "
            "`boutline predict` for an untested model."
        )


def _check_stride(study: Study, recipe: Recipe, problems: Problems) -> None:
    for name, brief_s in study.brief_bouts_s.items():
        if brief_s < recipe.frames.stride_s - 0.001:
            problems.note(
                f'A quarter of the bouts of "{name}" last {length(brief_s)} or less, so '
                f"a frame every {length(recipe.frames.stride_s)} can miss them. --stride "
                f"{brief_s:.2g} looks more often, and takes longer."
            )
