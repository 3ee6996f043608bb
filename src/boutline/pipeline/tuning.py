"""Learning by the method "fine-tuning": a whole classifier is trained on pictures."""

import tempfile
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from boutline.analysis.survey_fitting import SurveyFitter, edged_bouts
from boutline.core.machine import Machine
from boutline.core.recipe import TuningRecipe
from boutline.core.rule import BoutRule
from boutline.core.spans import Flags, Ints
from boutline.core.survey import Survey
from boutline.models.classifier import Classifier, picture_size
from boutline.models.device import describe_device
from boutline.models.engine import GPU_BATCH
from boutline.models.weights import find_weights
from boutline.pipeline.footage import Problems
from boutline.pipeline.long_learning import Advance, LongLearner
from boutline.pipeline.reading import ahead, frames_of
from boutline.pipeline.study import Study
from boutline.training.checkpoints import Checkpoint, Log
from boutline.training.folds import validation_part
from boutline.training.tuning import balanced, tune
from boutline.training.validation import fit_survey
from boutline.video.frames import Picture

# Training on a frame takes about as long as judging this many.
TRAINING_COST = 3.5


class Tuner(LongLearner[Classifier]):
    """The frames to train on are decoded once, into a file that is gone however the run ends."""

    recipe: TuningRecipe

    def __init__(
        self, study: Study, recipe: TuningRecipe, machine: Machine, problems: Problems, out: Path
    ) -> None:
        weights = find_weights(recipe.backbone.name)
        self._size = picture_size(weights)
        # A backbone that cannot classify is refused before the footage is read.
        Classifier(weights, study.ethogram, recipe, machine, exhaustive=False, seed=0)
        super().__init__(study, recipe, weights, machine, problems, out)
        self._tested = np.zeros(len(self.examples), bool)
        self._unseen = torch.zeros(len(self.examples), len(study.ethogram.names))

    def test(self, folds: Sequence[Flags]) -> Iterator[tuple[Tensor, BoutRule]]:
        for held_out, (scores, rule) in zip(folds, super().test(folds), strict=True):
            self._tested |= held_out
            self._unseen[torch.from_numpy(held_out)] = scores
            yield scores, rule

    def choose_survey(self, rule: BoutRule) -> Survey | None:
        """Check it on an evaluation's scores, or else on those of one more training."""
        examples = self.examples
        fitter = SurveyFitter(examples.ethogram, rule, self.recipe, Classifier.reach)
        if fitter.longest_step(examples.truth) < 2:
            return None
        if not self._tested.any():
            kept_back = validation_part(examples, examples.watched)
            if kept_back is None or not any(map(edged_bouts, examples.truth)):
                return fitter.unchecked(examples.truth)
            self.problems.progress.say("A first training shows how many frames prediction needs.")
            list(self.test([kept_back]))
            self._logs.clear()
        return fit_survey(fitter, examples, self._tested, self._unseen, self._unseen)

    @property
    def runs_on(self) -> str:
        return describe_device(self.machine)

    def cost(self, training: Flags) -> float:
        return TRAINING_COST * self.recipe.tuning.epochs * len(self._chosen(training))

    def learn(
        self, training: Flags, checkpoint: Checkpoint, advance: Advance
    ) -> tuple[Classifier, Log]:
        examples, settings = self.examples, self.recipe.tuning
        chosen, cost = self._chosen(training), self.cost(training)
        classifier = Classifier(
            self.weights,
            examples.ethogram,
            self.recipe,
            self.machine,
            exhaustive=examples.exhaustive(training),
            seed=settings.seed,
        )
        return classifier, tune(
            classifier,
            lambda rows: self._fetch(chosen[rows]),
            examples.targets[chosen],
            settings,
            checkpoint,
            self.team,
            lambda share: advance(share * cost),
        )

    def judge(self, network: Classifier, samples: Ints, advance: Advance) -> Tensor:
        scores = []
        with closing(ahead(self._pictures(samples))) as stream:
            for pictures in stream:
                scores.append(network.judge(pictures))
                advance(len(pictures))
        return torch.cat(scores)

    @contextmanager
    def ready_for(self, trainings: Sequence[Flags], work: float) -> Iterator[None]:
        self._stored = np.unique(np.concatenate([np.zeros(0, int), *map(self._chosen, trainings)]))
        self.out.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=self.out) as file:
            with self.problems.progress.task("Taking frames", len(self._stored)) as advance:
                for pictures in self._pictures(self._stored):
                    file.write(np.array(pictures).tobytes())
                    advance(len(pictures))
            self._file = file
            yield

    def _chosen(self, training: Flags) -> Ints:
        return balanced(self.examples.targets, training, self.recipe.tuning)

    def _fetch(self, samples: Ints) -> Picture:
        pictures = np.empty((len(samples), *self._size[::-1], 3), np.uint8)
        for picture, place in zip(pictures, self._stored.searchsorted(samples), strict=True):
            self._file.seek(int(place) * picture.nbytes)
            self._file.readinto(picture.data)
        return pictures

    def _pictures(self, samples: Ints) -> Generator[list[Picture]]:
        """Decode some samples, which must be in order, a batch at a time."""
        examples = self.examples
        by_recording = np.split(samples, samples.searchsorted(examples.starts[1:-1]))
        pictures = (
            frame.picture(*self._size, self.survey.region(part, [frame]))
            for each, own in zip(self.study.labelled, by_recording, strict=True)
            for part, frame in frames_of(each.parts, examples.times_s[own])
        )
        while batch := list(islice(pictures, GPU_BATCH)):
            yield batch
