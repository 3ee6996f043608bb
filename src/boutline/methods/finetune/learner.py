"""Fine-tuning a whole image classifier on balanced frames, as the TurtleCam study does."""

import math
import tempfile
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from boutline.core.diagnostics import Advance
from boutline.core.messages import InputError
from boutline.core.rule import BoutRule
from boutline.core.scores import CoarsePass
from boutline.core.spans import Flags, Ints
from boutline.core.threads import prefetch
from boutline.inference.coarse_pass import CoarsePassFitter, edged_bouts
from boutline.methods.finetune.recipe import FineTuneRecipe, TuningSettings
from boutline.methods.finetune.scorer import ImageClassifier, picture_size
from boutline.models.encoder import as_pixels
from boutline.models.weights import find_weights
from boutline.runtime.batching import GPU_BATCH, halving
from boutline.runtime.device import describe_device
from boutline.training.checkpointed_learner import CheckpointedLearner
from boutline.training.cross_validation import Tested, fit_coarse_pass, validation_part
from boutline.training.distributed import ProcessGroup
from boutline.training.learner import TrainingContext
from boutline.training.loop import Checkpoint, Log, TrainingLoop
from boutline.video.frames import Picture

# Training on a frame takes about as long as classifying this many.
TRAINING_COST = 3.5
# A batch is divided into microbatches whose gradients add up. ViT-B takes 2 GB for this many.
CPU_MICROBATCH = 16
MAX_REPEATS = 10


class FineTuneLearner(CheckpointedLearner[ImageClassifier]):
    """The frames to train on are decoded once, into a file that is gone however the run ends."""

    distributed = True
    recipe: FineTuneRecipe

    def __init__(self, context: TrainingContext, recipe: FineTuneRecipe) -> None:
        weights, ethogram = find_weights(recipe.backbone.name), context.study.ethogram
        self._size, self.runs_on = picture_size(weights), describe_device(context.machine)
        # A backbone that cannot classify is refused before the footage is read.
        ImageClassifier(weights, ethogram, recipe, context.machine, exhaustive=False, seed=0)
        super().__init__(context, recipe, weights)
        self._tested = np.zeros(len(self.examples), bool)
        self._out_of_fold = torch.zeros(len(self.examples), len(ethogram.names))

    def test(self, folds: Sequence[Flags]) -> Iterator[Tested]:
        for held_out, tested in zip(folds, super().test(folds), strict=True):
            self._tested |= held_out
            values = np.concatenate([scores.values for scores in tested.scores.values()])
            self._out_of_fold[torch.from_numpy(held_out)] = torch.from_numpy(values)
            yield tested

    def choose_coarse_pass(self, rule: BoutRule) -> CoarsePass | None:
        """Fit it to an evaluation's out-of-fold scores, or else to those of one more training."""
        examples = self.examples
        fitter = CoarsePassFitter(examples.ethogram, rule, self.recipe, ImageClassifier.reach)
        if fitter.longest_step(examples.truth) < 2:
            return None
        if not self._tested.any():
            validation = validation_part(examples, examples.watched)
            if validation is None or not any(map(edged_bouts, examples.truth)):
                return fitter.unchecked(examples.truth)
            self.diagnostics.info("A first training shows how many frames prediction needs.")
            list(self.test([validation]))
            self._logs.clear()
        return fit_coarse_pass(fitter, examples, self._tested, self._out_of_fold, self._out_of_fold)

    def cost(self, training: Flags) -> float:
        return TRAINING_COST * self.recipe.tuning.epochs * len(self._chosen(training))

    def learn(
        self, training: Flags, checkpoint: Checkpoint, advance: Advance
    ) -> tuple[ImageClassifier, Log]:
        examples, settings = self.examples, self.recipe.tuning
        chosen, cost = self._chosen(training), self.cost(training)
        setup = self.weights, examples.ethogram, self.recipe, self.context.machine
        exhaustive = examples.exhaustive(training)
        classifier = ImageClassifier(*setup, exhaustive=exhaustive, seed=settings.seed)
        return classifier, tune(
            classifier,
            lambda rows: self._fetch(chosen[rows]),
            examples.targets[chosen],
            settings,
            checkpoint,
            self.processes,
            lambda share: advance(share * cost),
        )

    def classify(self, network: ImageClassifier, samples: Ints, advance: Advance) -> Tensor:
        scores = []
        with closing(prefetch(self._pictures(samples))) as stream:
            for pictures in stream:
                scores.append(network.classify(pictures))
                advance(len(pictures))
        return torch.cat(scores)

    @contextmanager
    def ready_for(self, trainings: Sequence[Flags], work: float) -> Iterator[None]:
        self._stored = np.unique(np.concatenate([np.zeros(0, int), *map(self._chosen, trainings)]))
        self.context.out.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=self.context.out) as file:
            with self.diagnostics.task("Taking frames", len(self._stored)) as advance:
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
        pictures = (
            frame.picture(*self._size, self.encoder.region(part, [frame]))
            for part, frame in self.frames(samples)
        )
        while batch := list(islice(pictures, GPU_BATCH)):
            yield batch


def balanced(targets: Tensor, training: Flags, settings: TuningSettings) -> Ints:
    """Choose as many training samples of each class as the second commonest has.

    With one behavior, that is all its frames and as many without it. Rarer classes are repeated.
    Every fold takes its samples in the same random order, so all need few more frames than one.
    """
    order = np.random.default_rng(settings.seed).permutation(len(training))
    order = order[training[order]]
    _, kind, counts = np.unique(
        targets.numpy()[order], axis=0, return_inverse=True, return_counts=True
    )
    rising = MAX_REPEATS * np.sort(counts)
    # What the rare classes leave of the limit is shared among the others.
    level = ((settings.most_frames - rising.cumsum() + rising) // range(len(rising), 0, -1)).max()
    sizes = (MAX_REPEATS * counts).clip(1, max(min(np.sort(counts)[-2:][0], level), 1))
    return np.sort(np.concatenate([np.resize(order[kind == k], n) for k, n in enumerate(sizes)]))


def tune(
    classifier: ImageClassifier,
    pictures: Callable[[Ints], Picture],
    targets: Tensor,
    settings: TuningSettings,
    checkpoint: Checkpoint,
    processes: ProcessGroup,
    advance: Advance,
) -> Log:
    """Train in place, going on from the checkpoint if there is one."""
    network, per_epoch = classifier.network, math.ceil(len(targets) / settings.batch)
    total = settings.epochs * per_epoch
    optimizer = torch.optim.AdamW(network.parameters(), fused=True)
    loop = TrainingLoop(network, optimizer, checkpoint, processes)

    def steps() -> Generator[bool]:
        # An Apple GPU shares the computer's memory, which would swap long before it ran out.
        microbatch = settings.batch if classifier.device.type == "cuda" else CPU_MICROBATCH
        for step in range(len(loop.history), total):
            rows, flips, weight = _batch(step, len(targets), settings, processes)
            pixels = as_pixels(pictures(rows))
            pixels[flips] = pixels[flips].flip(-1)
            seed = settings.seed + step + total * processes.rank
            gradients = partial(_gradients, classifier, pixels, targets[rows], weight, seed)
            loss, microbatch = halving(gradients, microbatch, 2, "Try --device cpu.")
            grads = (parameter.grad for parameter in network.parameters())
            processes.all_reduce([loss, *(grad for grad in grads if grad is not None)])
            norm = torch.nn.utils.clip_grad_norm_(network.parameters(), settings.clip_norm)
            if not math.isfinite(float(loss) + float(norm)):
                raise InputError(
                    f"Training broke down at step {step + 1}: the loss is no longer a number. "
                    "Lower learning_rate under [tuning] in a recipe file, or try --precision "
                    "float32."
                )
            learning_rate = settings.learning_rate * (1 - step / total)
            loop.update(float(loss), learning_rate, settings.weight_decay)
            advance(1 / total)
            yield not (step + 1) % per_epoch

    advance(len(loop.history) / total)
    network.train()
    loop.run(steps())
    network.eval()
    return Log(len(targets), per_epoch, loop.history)


def _batch(
    step: int, count: int, settings: TuningSettings, processes: ProcessGroup
) -> tuple[Ints, Tensor, float]:
    """Return this process's samples, which of them to mirror, and the weight of each."""
    epoch, number = divmod(step, math.ceil(count / settings.batch))
    random = np.random.default_rng([settings.seed, epoch])
    batch = slice(number * settings.batch, (number + 1) * settings.batch)
    rows, flips = random.permutation(count)[batch], random.random(count)[batch] < 0.5
    # A process without a share of a short last batch must still have gradients to add up.
    share = list(processes.share(len(rows)))
    weight, share = (1 / len(rows), share) if share else (0, list(range(len(rows))))
    return rows[share], torch.from_numpy(flips[share] & settings.mirror), weight


def _gradients(
    classifier: ImageClassifier,
    pixels: Tensor,
    targets: Tensor,
    weight: float,
    seed: int,
    microbatch: int,
) -> Tensor:
    classifier.network.zero_grad()
    total, count = torch.zeros(()), math.ceil(len(pixels) / microbatch)
    microbatches = zip(pixels.tensor_split(count), targets.tensor_split(count), strict=True)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        for inputs, labels in microbatches:
            loss = classifier.classes.losses(classifier.logits(inputs), labels).sum() * weight
            torch.autograd.backward(loss)
            total += loss.detach()
    return total.to(classifier.device)
