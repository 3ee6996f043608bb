"""What the methods that train on pixels share: they are slow, so they can stop and resume."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Generic, TypeVar

import numpy as np
import pandas as pd
from torch import Tensor

from boutline.core.diagnostics import Advance
from boutline.core.messages import pluralize
from boutline.core.recipe import FixedRuleRecipe
from boutline.core.rule import BoutRule
from boutline.core.scores import CoarsePass
from boutline.core.spans import Flags, Ints
from boutline.footage.recordings import PlacedChapter
from boutline.inference.decode import frames_of
from boutline.models.encoder import Encoder
from boutline.models.end_to_end import EndToEndClassifier
from boutline.models.weights import Weights
from boutline.runtime.device import choose_device
from boutline.training.cross_validation import Tested
from boutline.training.distributed import ProcessGroup
from boutline.training.examples import Examples
from boutline.training.fill_cache import encode_study
from boutline.training.learner import Learner, Trained, TrainingContext, check_stride
from boutline.training.loop import FOLDS, MODEL, Checkpoint, Log
from boutline.video.frames import Frame

Network = TypeVar("Network", bound=EndToEndClassifier)


class CheckpointedLearner(Learner, Generic[Network]):
    """Keeps checkpoints in `out`, and each fold's scores once it is finished.

    Work is counted in samples classified.
    """

    def __init__(self, context: TrainingContext, recipe: FixedRuleRecipe, weights: Weights) -> None:
        self.context, self.recipe, self.weights = context, recipe, weights
        self.diagnostics, self.encoder = context.diagnostics, Encoder(recipe)
        self.processes = ProcessGroup(choose_device(context.machine)[0])
        check_stride(context, self.encoder.recipe.frames.stride_s)
        encoded, _ = encode_study(context, self.encoder)
        self.examples = Examples(encoded, context.study.ethogram, recipe.frames.stride_s)
        self._rule = recipe.bouts.fixed
        self._logs: dict[str, Log] = {}

    @abstractmethod
    def cost(self, training: Flags) -> float:
        """Return the work of one training."""

    @abstractmethod
    def learn(
        self, training: Flags, checkpoint: Checkpoint, advance: Advance
    ) -> tuple[Network, Log]:
        """Train on some samples."""

    @abstractmethod
    def classify(self, network: Network, samples: Ints, advance: Advance) -> Tensor:
        """Return (samples, behaviors)."""

    def ready_for(self, trainings: Sequence[Flags], work: float) -> AbstractContextManager[None]:
        """Set up what several trainings can share, for as long as the context is open."""
        return nullcontext()

    def choose_coarse_pass(self, rule: BoutRule) -> CoarsePass | None:
        """Return the coarse pass, by which prediction skips samples, if the method has one."""
        return None

    def test(self, folds: Sequence[Flags]) -> Iterator[Tested]:
        trainings = [self.examples.watched & ~held_out for held_out in folds]
        stored = [self._checkpoint(FOLDS, *pair) for pair in zip(trainings, folds, strict=True)]
        results = [checkpoint.read() for checkpoint in stored]
        unfinished = [fold for fold, result in enumerate(results) if not result]
        if finished := len(folds) - len(unfinished):
            self.diagnostics.info(f"{pluralize(finished, 'fold')} finished earlier.")
        work = sum(self.cost(trainings[fold]) + folds[fold].sum() for fold in unfinished)
        with (
            self.ready_for([trainings[fold] for fold in unfinished], work),
            self.diagnostics.task("Testing on held-out groups", work) as advance,
        ):
            for fold in unfinished:
                network, log = self._resume(FOLDS, trainings[fold], advance)
                scores = self.classify(network, np.flatnonzero(folds[fold]), advance)
                self.frames_run += len(scores)
                results[fold] = {"scores": scores, **log.as_tensors()}
                if self.processes.is_main:
                    stored[fold].write(results[fold])
                    self._checkpoint(FOLDS, trainings[fold]).path.unlink(missing_ok=True)
        for fold, result in enumerate(results):
            self._logs[f"fold {fold + 1}"] = Log.from_tensors(result)
            scored = self.examples.by_recording(folds[fold], result["scores"])
            yield Tested(scored, self.examples.stated_rule(self._rule, trainings[fold]))

    def train(self) -> Trained:
        training = self.examples.watched
        rule = self.examples.stated_rule(self._rule, training)
        coarse_pass = self.choose_coarse_pass(rule)
        with (
            self.ready_for([training], work := self.cost(training)),
            self.diagnostics.task("Training on all labels", work) as advance,
        ):
            network, log = self._resume(MODEL, training, advance)
        self._logs["all labels"] = log
        if log.stalled:
            self.diagnostics.note(
                "The final model's loss hardly fell, so it has learned little, whatever the "
                "held-out figures say. Train for more epochs, or at another learning_rate."
            )
        return Trained(network, rule, coarse_pass)

    def take_losses(self) -> pd.DataFrame | None:
        logs, self._logs = self._logs, {}
        return pd.concat([log.table(name) for name, log in logs.items()], ignore_index=True)

    def frames(self, samples: Ints) -> Iterator[tuple[PlacedChapter, Frame]]:
        """Decode some samples, which must be in order."""
        by_recording = np.split(samples, samples.searchsorted(self.examples.starts[1:-1]))
        for subject, rows in zip(self.context.study.labelled, by_recording, strict=True):
            yield from frames_of(subject.parts, self.examples.times_s[rows])

    def _resume(self, folder: str, training: Flags, advance: Advance) -> tuple[Network, Log]:
        if (checkpoint := self._checkpoint(folder, training)).path.exists():
            self.diagnostics.info(f"Going on from a checkpoint in {checkpoint.path.parent}.")
        return self.learn(training, checkpoint, advance)

    def _checkpoint(self, folder: str, training: Flags, *tested: Flags) -> Checkpoint:
        """Name the state of a training, or the scores that it gave the `tested` samples."""
        examples, subjects, key = self.examples, self.context.study.labelled, self.encoder.key
        settings = (
            self.recipe.model_dump(exclude={"name", "backbone", "bouts", "evaluation"}),
            self.weights.source.fingerprint,
            self.runs_on,
            examples.ethogram,
            [(subject.group_levels, [*map(key, subject.parts)]) for subject in subjects],
        )
        arrays = training, *tested, examples.times_s, examples.targets.numpy()[training]
        contents = (array.tobytes() for array in arrays)
        return Checkpoint.of_this_version(self.context.out / folder, settings, *contents)
