"""Learning by the method "augmented clips": the ape paper's, on a study's own footage."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

import numpy as np
from torch import Tensor

from boutline.analysis.ranking import average_precision, ranked_counts
from boutline.analysis.uncertainty import mean_of_known
from boutline.core.errors import InputError
from boutline.core.machine import Machine
from boutline.core.recipe import ClipRecipe
from boutline.core.spans import Flags, Ints
from boutline.models.clip_classifier import ClipClassifier, video_backbone
from boutline.models.weights import find_weights
from boutline.pipeline.footage import Problems, part_at
from boutline.pipeline.long_learning import Advance, LongLearner
from boutline.pipeline.study import Study
from boutline.training.checkpoints import Checkpoint, Log
from boutline.training.clip_training import judge_clips, train_on_clips
from boutline.training.folds import validation_part
from boutline.video.clips import Clip


class ClipLearner(LongLearner[ClipClassifier]):
    """Some of the training groups are kept back, to choose the epoch by."""

    recipe: ClipRecipe

    def __init__(
        self, study: Study, recipe: ClipRecipe, machine: Machine, problems: Problems, out: Path
    ) -> None:
        weights = find_weights(recipe.backbone.name)
        self._backbone = video_backbone(weights, recipe, machine)
        super().__init__(study, recipe, weights, machine, problems, out)

    @property
    def runs_on(self) -> str:
        return self._backbone.engine.runs_on

    def cost(self, training: Flags) -> float:
        return float(self.recipe.training.epochs * training.sum())

    def ready_for(self, trainings: Sequence[Flags], work: float) -> AbstractContextManager[None]:
        seconds = self._backbone.seconds_for(work, self.recipe.clips.side)
        self.problems.progress.forecast(f"Running {work:,.0f} clips", seconds)
        return nullcontext()

    def learn(
        self, training: Flags, checkpoint: Checkpoint, advance: Advance
    ) -> tuple[ClipClassifier, Log]:
        examples = self.examples
        network = ClipClassifier(
            self._backbone, examples.ethogram, self.recipe, exhaustive=examples.exhaustive(training)
        )
        if (kept_back := validation_part(examples, training)) is None:
            raise InputError(
                "No part of the labelled footage can be kept back for validation without taking "
                "all the examples of a behavior. Score more bouts, in more recordings."
            )
        taught, checked = np.flatnonzero(training & ~kept_back), np.flatnonzero(kept_back)

        def validate() -> float:
            return _rating(
                network, self.judge(network, checked, advance), examples.targets[checked]
            )

        clips, targets = self._clips(network, taught), examples.targets[taught]
        return network, train_on_clips(network, clips, targets, validate, checkpoint, advance)

    def judge(self, network: ClipClassifier, samples: Ints, advance: Advance) -> Tensor:
        return judge_clips(network, self._clips(network, samples), advance)

    def _clips(self, network: ClipClassifier, samples: Ints) -> list[Clip]:
        examples, clips = self.examples, []
        for at, time_s in zip(examples.recording[samples], examples.times_s[samples], strict=True):
            part = part_at(self.study.labelled[at].parts, time_s)
            clips.append(network.clip_at(part, time_s - part.offset_s))
        return clips


def _rating(network: ClipClassifier, scores: Tensor, targets: Tensor) -> float:
    """Accuracy where each clip has one class, as in the paper. Otherwise that would reward never
    predicting a rare behavior, so it is the mean average precision."""
    values, true = scores.double().numpy(), targets[:, :-1].numpy() > 0
    if network.classes.exhaustive and not network.classes.free:
        return float(true[np.arange(len(true)), values.argmax(axis=1)].mean())
    group = np.zeros(len(true), np.int64)
    counts = [ranked_counts(*pair, group, 1)[0] for pair in zip(values.T, true.T, strict=True)]
    return float(np.nan_to_num(mean_of_known(np.array([average_precision(c) for c in counts]))))
