"""Training a head's opinions on some of the examples."""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from boutline.core.recipe import HeadSettings, TokenRecipe
from boutline.core.spans import Flags, Floats, Ints
from boutline.models.classes import Classes
from boutline.models.head import Head
from boutline.models.motion import MotionClassifier
from boutline.models.tokens import unpack
from boutline.training.token_examples import TokenExamples

PASSES = 3
# Views together may outweigh the frames they were made from, but a few views must not.
VIEW_SHARE = 2
HEAVIEST_VIEW = 3
MOTION_RATE = 0.01
MOTION_DECAY = 0.05
CHUNK = 64
FETCHED = 4096


def train_head(
    examples: TokenExamples, training: Flags, classes: Classes, recipe: TokenRecipe
) -> Head:
    """Return a head whose opinions are trained. How far each counts is fitted afterwards."""
    settings = recipe.head
    samples = np.flatnonzero(training)
    weights = np.zeros(len(examples))
    weights[samples] = classes.balance(examples.targets[samples]).numpy()
    steps = max(
        min(PASSES * len(samples) // settings.batch, settings.most_steps), settings.least_steps
    )
    random = np.random.default_rng(settings.seed)

    def draw(odds: Floats) -> Ints:
        return random.choice(len(odds), (steps, settings.batch), p=odds / odds.sum())

    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(settings.seed)
        head = Head(examples.record_type["tokens"].shape[1], classes, recipe)
        views = max(int(training[examples.view_of].sum()), 1)
        view_weight = min(VIEW_SHARE * len(samples) / views, HEAVIEST_VIEW)
        _train_look(
            head, examples, draw(np.r_[weights, view_weight * weights[examples.view_of]]), settings
        )
        _train_context(head, examples, draw(weights), settings)
        moving = weights * (examples.around[:, 0] != examples.around[:, -1])
        for motion in (head.change, head.direction):
            if moving.any():
                _train_motion(motion, classes, examples, draw(moving))
            else:
                for parameter in motion.classifier.parameters():
                    nn.init.zeros_(parameter)
    return head.eval()


def opinions_on(head: Head, examples: TokenExamples, chosen: Flags) -> Tensor:
    """Return (chosen samples, opinions, classes)."""
    samples = np.flatnonzero(chosen)
    parts = []
    for first in range(0, len(samples), FETCHED):
        around = examples.around[samples[first : first + FETCHED]]
        needed, local = np.unique(around, return_inverse=True)
        pooled = _pooled(head, examples, needed)
        parts.append(head.opinions(pooled, examples.change[needed], local.reshape(around.shape)))
    return torch.cat(parts)


@torch.no_grad()
def _pooled(head: Head, examples: TokenExamples, samples: Ints) -> Tensor:
    chunks = np.array_split(samples, math.ceil(len(samples) / CHUNK))
    return torch.cat([head.look.pool(unpack(examples.records(chunk))) for chunk in chunks])


def _train_look(head: Head, examples: TokenExamples, batches: Ints, settings: HeadSettings) -> None:
    needed, local = np.unique(batches, return_inverse=True)
    records, local = examples.records(needed), local.reshape(batches.shape)
    sample_of = np.r_[np.arange(len(examples)), examples.view_of]

    def loss(step: int) -> Tensor:
        tokens = unpack(records[local[step]])
        # Whole channels are dropped: neighboring tokens would fill in for single values.
        kept = nn.functional.dropout(torch.ones(len(tokens), 1, tokens.shape[2]), settings.dropout)
        targets = examples.targets[sample_of[batches[step]]]
        return head.classes.losses(head.look(tokens.mul_(kept)), targets)

    _descend(head.look, loss, len(batches), settings.learning_rate, settings.weight_decay)


def _train_context(
    head: Head, examples: TokenExamples, batches: Ints, settings: HeadSettings
) -> None:
    drawn, place = np.unique(batches, return_inverse=True)
    needed, local = np.unique(examples.around[drawn], return_inverse=True)
    pooled = _pooled(head, examples, needed)
    features = head.context.features(pooled[local.reshape(len(drawn), -1)])
    head.context.center[:] = features.mean(0)
    head.context.spread[:] = features.std(0, correction=0).clamp(min=1e-3)
    place = place.reshape(batches.shape)

    def loss(step: int) -> Tensor:
        return head.classes.losses(
            head.context(features[place[step]]), examples.targets[batches[step]]
        )

    _descend(head.context, loss, len(batches), settings.learning_rate, settings.weight_decay)


def _train_motion(
    motion: MotionClassifier, classes: Classes, examples: TokenExamples, batches: Ints
) -> None:
    motion.center[0] = examples.change[batches.ravel(), :, 0].mean()

    def loss(step: int) -> Tensor:
        change = examples.change[examples.around[batches[step], 1:]]
        return classes.losses(motion(change), examples.targets[batches[step]])

    _descend(motion, loss, len(batches), MOTION_RATE, MOTION_DECAY)


def _descend(
    part: nn.Module, loss: Callable[[int], Tensor], steps: int, rate: float, decay: float
) -> None:
    """AdamW with a short warm-up and a cosine decay. Nothing stops early."""
    parameters = list(part.parameters())
    optimizer = torch.optim.AdamW(parameters, weight_decay=decay, fused=True)
    for step in range(steps):
        ramp = min((step + 1) / (0.1 * steps), 1) * (1 + math.cos(math.pi * step / steps)) / 2
        optimizer.param_groups[0]["lr"] = rate * ramp
        optimizer.zero_grad()
        torch.autograd.backward(loss(step).mean())
        optimizer.step()
