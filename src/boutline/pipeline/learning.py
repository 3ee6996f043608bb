"""What `evaluate`, `train` and `run` share: from their arguments to labelled tokens."""

from dataclasses import dataclass
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path

import numpy as np

from boutline.core import spans
from boutline.core.errors import InputError
from boutline.core.files import Labels, Location, as_paths
from boutline.core.machine import Machine
from boutline.core.recipe import Recipe
from boutline.core.wording import counted, length, some
from boutline.models.encoder import Encoder
from boutline.pipeline.encoding import encode_study
from boutline.pipeline.footage import Problems
from boutline.pipeline.study import Study, load_study
from boutline.training.examples import Examples


@dataclass(frozen=True)
class Material:
    """A checked study, and its tokens."""

    study: Study
    examples: Examples
    encoder: Encoder
    problems: Problems

    def provenance(self) -> dict[str, str]:
        """Say how a model or an evaluation was made, for people to read."""
        backbone, examples = self.encoder.backbone, self.examples
        watched_s = sum(spans.total(truth.observed) for truth in examples.truth)
        return {
            "Labels": f"{some(self.study.label_files)}: {length(watched_s)} of "
            f"{counted(len(examples.truth), 'recording')} in "
            f"{counted(len(self.study.groups), 'group')}",
            "Trained": f"{datetime.now(UTC):%Y-%m-%d}, on {backbone.runs_on}",
            "Versions": ", ".join(
                f"{name} {version(name)}" for name in ("boutline", "torch", "transformers", "av")
            ),
        }


def prepare(
    footage: Location,
    labels: Labels,
    recipe: Recipe,
    ethogram: Location | None,
    group_by: str,
    machine: Machine,
    problems: Problems,
    *,
    to_evaluate: bool,
) -> Material:
    """Check the labels, and only then run the backbone."""
    paths = as_paths(labels)
    study = load_study(
        Path(footage), paths, Path(ethogram) if ethogram else None, group_by, problems
    )
    if to_evaluate:
        _check_groups(study.groups, study)
        if study.ungrouped:
            problems.note(
                "Each recording is held out alone. If several show the same animal, site or "
                "session, the figures will be too good: give those one `group` in a recordings "
                "table (`boutline scan` writes one)."
            )
    _check_stride(study, recipe, problems)
    examples, encoder = encode_study(study, recipe, machine, problems)
    # Damage shows only once the footage is decoded, and may have taken all there was.
    if lost := [
        name for name in study.ethogram.names if not any(len(t.of(name)) for t in examples.truth)
    ]:
        raise InputError(f"No example of {some(lost)} lies in readable footage. Score some more.")
    pairs = zip(examples.recordings, examples.truth, strict=True)
    if unused := [each.name for each, truth in pairs if not len(truth.observed)]:
        problems.note(
            f"The watched time of {some(unused, 3)} is unreadable or shorter than the stride, so "
            "its labels are not used."
        )
    if to_evaluate:
        usable = np.unique(examples.recording[examples.watched])
        _check_groups({examples.recordings[at].kin[0] for at in usable}, study)
    return Material(study, examples, encoder, problems)


def _check_groups(groups: set[str], study: Study) -> None:
    if len(groups) < 2:
        raise InputError(
            f"All the readable labelled footage is in one {study.group_by} ({some(groups)}), so "
            "none can be held out to test on. Score a second one, or use `boutline train` and "
            "`boutline predict` for an untested model."
        )


def _check_stride(study: Study, recipe: Recipe, problems: Problems) -> None:
    for behavior in study.ethogram.behaviors:
        bouts = np.concatenate([each.bouts.of(behavior.name) for each in study.labelled])
        brief_s = float(np.quantile(bouts[:, 1] - bouts[:, 0], 0.25))
        if behavior.kind == "state" and 0 < brief_s < recipe.frames.stride_s - 0.001:
            problems.note(
                f'A quarter of the bouts of "{behavior.name}" last {length(brief_s)} or less, so '
                f"a frame every {length(recipe.frames.stride_s)} can miss them. --stride "
                f"{brief_s:.2g} looks more often, and takes longer."
            )
