"""Training a head on samples whose tokens are cached. A seed fixes all that is random."""

import math
import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from boutline.core.spans import Flags, Floats, Ints
from boutline.core.threads import check_cancelled
from boutline.methods.probe.encoder import unpack
from boutline.methods.probe.examples import TokenExamples
from boutline.methods.probe.head import (
    AMOUNT,
    CHANNELS,
    DIRECTION,
    FOREGROUND,
    Head,
    TemporalNetwork,
)
from boutline.methods.probe.linear_probe import fit_probe
from boutline.models.encoder import neighbors_within, runs_from
from boutline.models.heads import Classes

PASSES = 2
NEVER_LOGIT = -30.0
# Augmentations together may outweigh the frames they were made from, but a few must not.
VIEW_SHARE, MAX_VIEW_WEIGHT = 2, 3
WHITENED_FROM = 2000
# A component with a smaller share of a vector's variance than this is rounding.
MIN_VARIANCE = 1e-4
# The temporal networks take this many steps for each of the attentive classifier's.
STEP_RATIO = 2
RATE, DECAY, DROPOUT = 0.005, 1.0, 0.3
# A batch holds about so many samples, as stretches of up to so many, but not more stretches.
BATCH_SAMPLES, STRETCH_SAMPLES, MAX_STRETCHES = 576, 48, 32
# At 1, every class would weigh the same in all. At 0, every sample would.
BALANCE = 0.5
# In standard deviations. One offset for all of a stretch stands for a new scene.
OFFSET = 0.65
# The shares of stretches that lose one kind of appearance, all of it, all movement, and direction.
LOSES_KIND, LOSES_APPEARANCE, LOSES_MOVEMENT, LOSES_DIRECTION = 0.2, 0.2, 0.15, 0.5
# The shares of samples that are replaced by a view, and of short runs that are spliced.
VIEWED, SPLICED = 0.6, 0.4
# The share of stretches in which one frame is held.
HELD = 0.4

# Layers draw their first weights from a generator that all threads share.
_BUILDING = threading.Lock()
# Does some work on each of some jobs, in turn or side by side.
Mapper = Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]]


@dataclass(frozen=True)
class Reading:
    """What a head makes of all the examples before its temporal networks.

    `views` has the part of the `inputs` that a view replaces.
    """

    inputs: Tensor
    views: Tensor
    frame_logits: Tensor


def start_head(examples: TokenExamples, training: Flags, classes: Classes) -> tuple[Head, Reading]:
    """Return a head with all but its temporal networks trained."""
    recipe = examples.recipe
    random = np.random.default_rng(recipe.head.seed)
    with _BUILDING, torch.random.fork_rng(devices=[]):
        torch.manual_seed(recipe.head.seed)
        head = Head(examples.record_type["tokens"].shape[1], classes, recipe)
    head.bias[:] = NEVER_LOGIT * (examples.targets[torch.from_numpy(training)].sum(0) == 0)
    _train_attentive(head, examples, training, random)
    fit_probe(head, examples, examples.targets, training)
    with torch.no_grad():
        _fit_scales(head, examples, training, random)
        whitened, frame_logits = [], []
        for vectors in map(head.frame_vectors, examples.tokens(np.arange(len(examples.sample_of)))):
            whitened.append(head.whiten(vectors))
            frame_logits.append(head.frame_logits(vectors))
        frames, views = torch.cat(whitened).tensor_split([len(examples)])
        inputs = head.inputs(frames, examples.foreground, examples.movement, examples.runs)
    return head, Reading(inputs, views.flatten(1), torch.cat(frame_logits)[: len(examples)])


def _count_steps(examples: TokenExamples, training: Flags) -> int:
    settings = examples.recipe.head
    steps = PASSES * int(training.sum()) // settings.batch
    return max(min(steps, settings.most_steps), settings.least_steps)


def _balanced(classes: Classes, targets: Tensor, training: Flags) -> Floats:
    weights = np.zeros(len(training))
    weights[training] = classes.balance(targets[torch.from_numpy(training)]).numpy()
    return weights


def _dropout_mask(random: np.random.Generator, share: float, *shape: int) -> Tensor:
    return torch.from_numpy(random.random(shape, np.float32) >= share) / (1 - share)


def _train_attentive(
    head: Head, examples: TokenExamples, training: Flags, random: np.random.Generator
) -> None:
    settings, steps = examples.recipe.head, _count_steps(examples, training)
    odds = _balanced(head.classes, examples.targets, training)[examples.sample_of]
    views = max(int(training[examples.view_of].sum()), 1)
    odds[len(examples) :] *= min(VIEW_SHARE * training.sum() / views, MAX_VIEW_WEIGHT)
    batches = random.choice(len(odds), (steps, settings.batch), p=odds / odds.sum())
    needed, local = np.unique(batches, return_inverse=True)
    records, local = examples.records(needed), local.reshape(batches.shape)

    def loss(step: int) -> Tensor:
        tokens = unpack(records[local[step]])
        # Whole channels are dropped: neighboring tokens would fill in for single values.
        tokens *= _dropout_mask(random, settings.dropout, len(tokens), 1, tokens.shape[2])
        logits = head.attentive(tokens[:, : head.whole_tokens])
        targets = examples.targets[examples.sample_of[batches[step]]]
        return head.classes.losses(logits, targets).mean()

    _optimize(head.attentive, loss, steps, settings.learning_rate, settings.weight_decay)


def _fit_scales(
    head: Head, examples: TokenExamples, training: Flags, random: np.random.Generator
) -> None:
    """Whiten each vector, and standardize the movement. Stills alone leave that at zero.

    Unlabelled footage is left out. What only it varies in would reach the networks as noise.
    """
    chosen = np.sort(
        random.permutation(np.flatnonzero(training[examples.sample_of]))[:WHITENED_FROM]
    )
    batches = [*map(head.frame_vectors, examples.tokens(chosen))]
    foreground = examples.foreground[examples.sample_of[chosen]]
    for number, vectors in enumerate([*torch.cat(batches).unbind(1), foreground]):
        head.vector_means[number] = mean = vectors.mean(0)
        spread = vectors.std(0, correction=0).clamp(min=1e-6)
        standard = (vectors - mean) / spread
        variances, axes = torch.linalg.eigh(standard.T @ standard / len(vectors))
        scales = variances.clamp(min=MIN_VARIANCE * len(mean)).rsqrt()
        whitening = (axes * scales / spread[:, None]).flip(1)
        head.whitening[number] = whitening[:, : head.whitening.shape[2]]
    if len(movement := examples.movement[torch.from_numpy(training & examples.moving)]):
        head.movement_mean[:] = movement.mean(0)
        head.movement_scale[:] = 1 / movement.std(0, correction=0).clamp(min=0.01)
    else:
        head.whitening[-1] = 0


def train_network(
    head: Head,
    reading: Reading,
    examples: TokenExamples,
    targets: Tensor,
    training: Flags,
    seed: int,
    *,
    clips: bool,
) -> TemporalNetwork:
    """Return a new temporal network for a head, trained on random stretches of the samples."""
    random = np.random.default_rng([examples.recipe.head.seed, seed])
    with _BUILDING, torch.random.fork_rng(devices=[]):
        torch.manual_seed(random.integers(2**32))
        network = TemporalNetwork(len(head.kinds), head.classes.count, head.context)
    # How many clips were sorted into a class says nothing of how common it is.
    balance = 1 if clips else BALANCE
    weights = _balanced(head.classes, targets, training) ** balance
    steps = STEP_RATIO * _count_steps(examples, training)
    length = max(STRETCH_SAMPLES, 3 * head.context)
    usual = np.minimum(np.diff(examples.runs[training]) + 1, length).mean()
    batch = min(BATCH_SAMPLES * length / STRETCH_SAMPLES, 2 * training.sum())
    count = min(math.ceil(batch / usual), MAX_STRETCHES)
    anchors = random.choice(len(weights), (steps, count), p=weights / weights.sum())
    # Drawing dropout anew would take a third of the time, so each step takes a part of these.
    masks = _dropout_mask(random, DROPOUT, len(network.layers) + 1, 3 * count * length, CHANNELS)
    moving = np.flatnonzero(training & examples.moving)
    marks, near = targets.numpy() > 0, neighbors_within(examples.runs, [-1, 1])
    points = [behavior.kind == "point" for behavior in examples.ethogram.behaviors]
    alike = (marks[near] == marks[:, None]).all(axis=2) & training[near]
    steady = alike.all(axis=1) & ~marks[:, :-1][:, points].any(axis=1)

    def loss(step: int) -> Tensor:
        drawn = _stretches(examples.runs, steady, anchors[step], length, head.context, random)
        inputs = _augmented(head, reading, examples, drawn, moving, random)
        rows, stretch, runs = drawn.rows, drawn.stretch, drawn.runs
        first = random.integers(count * length)
        logits = network(inputs, runs, masks[:, first : first + len(rows)])
        # A stretch is drawn in proportion to its weight, so within it only the shares count.
        shares = weights[rows] / np.bincount(stretch, weights[rows])[stretch] / count
        return head.classes.losses(logits, targets[rows]) @ torch.from_numpy(shares).float()

    _optimize(network, loss, steps, RATE, DECAY)
    return network


@dataclass(frozen=True)
class _Batch:
    """Each row's sample, stretch and run, and whether it is a single frame that is held."""

    rows: Ints
    stretch: Ints
    runs: Ints
    held: Flags


def _stretches(
    runs: Ints, steady: Flags, anchors: Ints, length: int, context: int, random: np.random.Generator
) -> _Batch:
    """Draw a stretch around each anchor.

    A `steady` anchor is sometimes held for a while, so that a bout may outlast any that was scored.
    Clips and stills are often spliced to the stretch before. So the network meets changes of
    behavior even if each file shows only one.
    """
    count, sizes = len(anchors), np.diff(runs[anchors])[:, 0] + 1
    first = anchors - random.integers(length, size=count)
    first, last = np.clip([first, first + length - 1], *runs[anchors].T)
    spliced = (random.random(count) < SPLICED) & (sizes <= length)
    holds = steady[anchors] & (random.random(count) < HELD) | spliced & (sizes == 1)
    extra = holds * random.integers(3 * context + 1, size=count)
    counts = last - first + 1 + extra
    stretch = np.repeat(np.arange(count), counts)
    unheld = np.arange(len(stretch)) + (first - counts.cumsum() + counts)[stretch]
    rows = unheld - (unheld - anchors[stretch]).clip(0, extra[stretch])
    held = (rows == anchors[stretch]) & (holds | (sizes == 1))[stretch]
    begins = (np.diff(stretch, prepend=-1) > 0) & ~spliced[stretch]
    return _Batch(rows, stretch, runs_from(begins), held)


def _augmented(
    head: Head,
    reading: Reading,
    examples: TokenExamples,
    batch: _Batch,
    moving: Ints,
    random: np.random.Generator,
) -> Tensor:
    """Return the inputs of some samples, each stretch as if from another scene."""
    rows, stretch = batch.rows, batch.stretch
    inputs, count = reading.inputs.numpy()[rows], stretch[-1] + 1
    # A held frame borrows some other movement, or its class would be known by having none.
    if len(moving):
        lenders = random.choice(moving, count)[stretch[batch.held]]
        inputs[batch.held, head.frame_inputs :] = reading.inputs.numpy()[
            lenders, head.frame_inputs :
        ]
    frames = torch.from_numpy(inputs[:, : head.frame_inputs]).view(len(rows), -1, head.components)
    departure = head.departure(frames, batch.runs).numpy()
    inputs[:, head.vector_inputs : head.vector_inputs + departure.shape[1]] = departure
    first, stop = (examples.view_of.searchsorted(rows, side) for side in ("left", "right"))
    viewed = (stop > first) & (random.random(len(rows)) < VIEWED)
    views = random.integers(first[viewed], stop[viewed])
    inputs[viewed, : head.frame_inputs] = reading.views.numpy()[views]

    kinds = head.kinds.numpy()
    kept = random.random((count, AMOUNT + 1)) >= LOSES_KIND
    lot = random.random((count, 1))
    kept &= lot >= LOSES_APPEARANCE
    kept[:, DIRECTION], kept[:, AMOUNT] = random.random(count) >= LOSES_DIRECTION, True
    kept[:, [FOREGROUND, DIRECTION, AMOUNT]] &= lot < 1 - LOSES_MOVEMENT
    components = _dropout_mask(random, DROPOUT, count, len(kinds)).numpy()
    gains = np.where(kinds < DIRECTION, components, 1) * kept[:, kinds]
    offsets = OFFSET * random.standard_normal((count, head.vector_inputs), np.float32)
    inputs[:, : head.vector_inputs] += offsets[stretch]
    inputs *= gains[stretch]
    return torch.from_numpy(inputs)


def _optimize(
    part: nn.Module, loss: Callable[[int], Tensor], steps: int, learning_rate: float, decay: float
) -> None:
    """AdamW with a short warm-up and a cosine decay. Nothing stops early."""
    optimizer = torch.optim.AdamW(part.parameters(), weight_decay=decay, fused=True)
    for step in range(steps):
        check_cancelled()
        ramp = min((step + 1) / (0.1 * steps), 1) * (1 + math.cos(math.pi * step / steps)) / 2
        optimizer.param_groups[0]["lr"] = learning_rate * ramp
        optimizer.zero_grad()
        torch.autograd.backward(loss(step))
        optimizer.step()
