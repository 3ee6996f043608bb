"""Learning by the method "fine-tuning": a whole classifier is trained on pictures."""

import tempfile
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from boutline.core.machine import Machine
from boutline.core.recipe import TuningRecipe
from boutline.core.rule import BoutRule, fixed_rule
from boutline.core.spans import Flags, Ints
from boutline.core.wording import counted
from boutline.models.classifier import Classifier, picture_size
from boutline.models.encoder import GPU_BATCH, Encoder
from boutline.models.weights import find_weights
from boutline.pipeline.encoding import encode_study
from boutline.pipeline.footage import Problems
from boutline.pipeline.reading import ahead, frames_of
from boutline.pipeline.study import Study
from boutline.training.checkpoints import Checkpoint
from boutline.training.examples import Examples
from boutline.training.tuning import balanced, steps_per_epoch, tune
from boutline.video.frames import Picture

# Training on a frame takes about as long as judging this many.
TRAINING_COST = 3.5

Fetch = Callable[[Ints], Picture]
Advance = Callable[[float], None]


class Tuner:
    """Keeps checkpoints in `folder`, and each fold's scores once it is finished."""

    def __init__(
        self, study: Study, recipe: TuningRecipe, machine: Machine, problems: Problems, folder: Path
    ) -> None:
        self._weights = find_weights(recipe.backbone.name)
        self._study, self._machine, self._folder = study, machine, folder
        self._progress, self._size = problems.progress, picture_size(self._weights)
        self._log: list[pd.DataFrame] = []
        self.recipe, self.source, self.frames_run = recipe, self._weights.source, 0
        # A backbone that cannot classify is refused before the footage is read.
        self._new_classifier(exhaustive=False)
        encoded, _ = encode_study(study, Encoder(recipe), machine, problems)
        self.examples = Examples(encoded, study.ethogram, recipe.frames.stride_s)

    def test(self, folds: Sequence[Flags]) -> Iterator[tuple[Tensor, BoutRule]]:
        """Yield the scores that each fold's samples get from the others, and the rule."""
        trainings = [self.examples.watched & ~held_out for held_out in folds]
        chosen = [balanced(self.examples.targets, one, self.recipe.tuning) for one in trainings]
        tested = [np.flatnonzero(held_out) for held_out in folds]
        kept = [self._checkpoint(*fold) for fold in zip(trainings, tested, strict=True)]
        results = [checkpoint.read() for checkpoint in kept]
        left = [at for at, result in enumerate(results) if not result]
        if len(left) < len(folds):
            self._progress.say(f"{counted(len(folds) - len(left), 'fold')} finished earlier.")
        work = sum(self._cost(chosen[at]) + len(tested[at]) for at in left)
        with (
            self._stored([chosen[at] for at in left]) as fetch,
            self._progress.task("Testing on held-out groups", work) as advance,
        ):
            for at in left:
                classifier, losses = self._tuned(trainings[at], chosen[at], fetch, advance)
                scores = self._judge(classifier, tested[at], advance)
                results[at] = {"scores": scores, "losses": torch.tensor(losses)}
                kept[at].write(results[at])
                self._checkpoint(trainings[at]).path.unlink(missing_ok=True)
        for at, result in enumerate(results):
            self._note_losses(f"fold {at + 1}", result["losses"].tolist(), len(chosen[at]))
            yield result["scores"], self._rule(trainings[at])

    def train(self) -> tuple[Classifier, BoutRule]:
        """Learn from all the labels."""
        training = self.examples.watched
        chosen = balanced(self.examples.targets, training, self.recipe.tuning)
        with (
            self._stored([chosen]) as fetch,
            self._progress.task("Training on all labels", self._cost(chosen)) as advance,
        ):
            classifier, losses = self._tuned(training, chosen, fetch, advance)
        self._note_losses("all labels", losses, len(chosen))
        return classifier, self._rule(training)

    def take_losses(self) -> pd.DataFrame | None:
        """Return a row for each step of the trainings since the last call."""
        log, self._log = self._log, []
        return pd.concat(log, ignore_index=True)

    def _new_classifier(self, *, exhaustive: bool) -> Classifier:
        ethogram, seed = self._study.ethogram, self.recipe.tuning.seed
        return Classifier(
            self._weights, ethogram, self.recipe, self._machine, exhaustive=exhaustive, seed=seed
        )

    def _tuned(
        self, training: Flags, chosen: Ints, fetch: Fetch, advance: Advance
    ) -> tuple[Classifier, list[float]]:
        classifier = self._new_classifier(exhaustive=self.examples.exhaustive(training))
        checkpoint, cost = self._checkpoint(training), self._cost(chosen)
        if checkpoint.path.exists():
            self._progress.say(f"Going on from a checkpoint in {self._folder}.")
        losses = tune(
            classifier,
            lambda rows: fetch(chosen[rows]),
            self.examples.targets[chosen],
            self.recipe.tuning,
            checkpoint,
            lambda share: advance(share * cost),
        )
        return classifier, losses

    def _judge(self, classifier: Classifier, samples: Ints, advance: Advance) -> Tensor:
        scores = []
        with closing(ahead(self._pictures(samples))) as stream:
            for pictures in stream:
                scores.append(classifier.judge(pictures))
                advance(len(pictures))
        self.frames_run += len(samples)
        return torch.cat(scores)

    def _rule(self, training: Flags) -> BoutRule:
        examples = self.examples
        shares = examples.targets[torch.from_numpy(training)].mean(0).tolist()
        exhaustive = examples.exhaustive(training)
        return fixed_rule(self.recipe.bouts.fixed, examples.ethogram, exhaustive, shares)

    def _cost(self, chosen: Ints) -> float:
        return TRAINING_COST * self.recipe.tuning.epochs * len(chosen)

    def _note_losses(self, name: str, losses: list[float], frames: int) -> None:
        steps = np.arange(len(losses)) + 1
        epochs = (steps / steps_per_epoch(frames, self.recipe.tuning)).round(4)
        columns = {"training": name, "frames": frames, "step": steps, "epoch": epochs}
        self._log.append(pd.DataFrame(columns | {"loss": np.round(losses, 6)}))

    def _checkpoint(self, training: Flags, tested: Ints | None = None) -> Checkpoint:
        """Name the state of a training, or the scores that it gave the `tested` samples."""
        examples = self.examples
        files = [[p.index.fingerprint for p in each.parts] for each in self._study.labelled]
        settings = self.recipe.tuning, self.source.fingerprint, examples.ethogram, files
        arrays = training, examples.recording, examples.times_s, examples.targets.numpy()[training]
        made_from = [repr(settings).encode(), *(array.tobytes() for array in arrays)]
        return Checkpoint.of(self._folder, made_from + ([] if tested is None else [bytes(tested)]))

    def _pictures(self, samples: Ints) -> Generator[list[Picture]]:
        """Decode some samples, which must be in order, a batch at a time."""
        examples = self.examples
        by_recording = np.split(samples, samples.searchsorted(examples.starts[1:-1]))
        pictures = (
            frame.picture(*self._size)
            for each, own in zip(self._study.labelled, by_recording, strict=True)
            for frame in frames_of(each.parts, examples.times_s[own])
        )
        while batch := list(islice(pictures, GPU_BATCH)):
            yield batch

    @contextmanager
    def _stored(self, chosen: Sequence[Ints]) -> Iterator[Fetch]:
        """Decode training frames once, into a file that is gone however the program ends."""
        samples = np.unique(np.concatenate([np.zeros(0, np.int64), *chosen]))
        shape = (*self._size[::-1], 3)
        size = int(np.prod(shape))
        self._folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=self._folder) as file:
            with self._progress.task("Taking frames to train on", len(samples)) as advance:
                for pictures in self._pictures(samples):
                    file.write(np.array(pictures).tobytes())
                    advance(len(pictures))

            def fetch(wanted: Ints) -> Picture:
                pictures = np.empty((len(wanted), *shape), np.uint8)
                for picture, place in zip(pictures, samples.searchsorted(wanted), strict=True):
                    file.seek(int(place) * size)
                    file.readinto(picture.data)
                return pictures

            yield fetch
