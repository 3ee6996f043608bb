"""Training the ape paper's classifier: augmented clips, and the best epoch on validation."""

import copy
import math
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial
from itertools import groupby, islice
from time import monotonic

import numpy as np
import torch
from torch import Tensor, nn

from boutline.core.errors import InputError
from boutline.models.clip_classifier import ClipClassifier
from boutline.training.augment import augment
from boutline.training.checkpoints import CHECKPOINT_EVERY_S, Checkpoint, Log
from boutline.training.readers import in_threads
from boutline.video.clips import Clip, read_clips
from boutline.video.frames import Frame, Picture

LAST_WEIGHT_DECAY = 1e-6
CLIPS_READ_TOGETHER = 8

Advance = Callable[[float], None]


def judge_clips(classifier: ClipClassifier, clips: Sequence[Clip], advance: Advance) -> Tensor:
    """Return (clips, behaviors). Neighbors in one file are decoded together."""
    by_file = [list(own) for _, own in groupby(clips, lambda clip: id(clip.index))]
    size, scores = CLIPS_READ_TOGETHER, []
    runs = (own[at : at + size] for own in by_file for at in range(0, len(own), size))
    with closing(in_threads(classifier.read, runs, classifier.engine.threads)) as stream:
        for pictures in stream:
            scores.append(classifier.judge(pictures))
            advance(len(pictures))
    return torch.cat(scores)


def train_on_clips(
    classifier: ClipClassifier,
    clips: Sequence[Clip],
    targets: Tensor,
    validate: Callable[[], float],
    checkpoint: Checkpoint,
    advance: Advance,
) -> Log:
    """Train the head in place, and leave it as it was after the epoch that `validate` rated best.

    `advance` is told of each clip. A resumed run equals one that was never stopped.
    """
    settings, head = classifier.recipe.training, classifier.head
    per_epoch = math.ceil(len(clips) / settings.batch)
    steps = settings.epochs * per_epoch
    kept = nn.ModuleDict({"now": head, "best": copy.deepcopy(head)})
    kept.register_buffer("ratings", ratings := torch.full([settings.epochs], -torch.inf))
    # The query is stored flat, but is no bias or gain.
    decays = [p for p in head.parameters() if p.ndim > 1 or p is head.token]
    others = [p for p in head.parameters() if p.ndim == 1 and p is not head.token]
    optimizer = torch.optim.AdamW(decays)
    optimizer.add_param_group({"params": others, "weight_decay": 0})
    losses = checkpoint.restore(kept, optimizer)
    advance(len(losses) / per_epoch * len(clips))
    saved_at = monotonic()
    while len(losses) < steps:
        epoch, done = divmod(len(losses), per_epoch)
        order = np.random.default_rng([settings.seed, epoch]).permutation(len(clips))
        views = partial(_view, classifier, clips, epoch)
        unseen = order[done * settings.batch :].tolist()
        with closing(in_threads(views, unseen, classifier.engine.threads)) as stream:
            for number in range(done, per_epoch):
                rows = order[number * settings.batch : (number + 1) * settings.batch]
                optimizer.zero_grad()
                loss = _gradients(classifier, list(islice(stream, len(rows))), targets[rows])
                nn.utils.clip_grad_norm_(head.parameters(), settings.clip_norm)
                left = (1 + math.cos(math.pi * len(losses) / steps)) / 2
                for group in optimizer.param_groups:
                    group["lr"] = left * settings.learning_rate
                decay = left * settings.weight_decay + (1 - left) * LAST_WEIGHT_DECAY
                optimizer.param_groups[0]["weight_decay"] = decay
                optimizer.step()
                losses.append(loss)
                advance(len(rows))
                if number < per_epoch - 1 and monotonic() - saved_at > CHECKPOINT_EVERY_S:
                    checkpoint.save(kept, optimizer, losses)
                    saved_at = monotonic()
        ratings[epoch] = validate()
        # Of epochs that validate alike, the last has learned the most.
        if ratings[epoch] >= ratings.max():
            kept["best"].load_state_dict(head.state_dict())
        checkpoint.save(kept, optimizer, losses)
    head.load_state_dict(kept["best"].state_dict())
    return Log(len(clips), per_epoch, losses, ratings.tolist())


def _view(classifier: ClipClassifier, clips: Sequence[Clip], epoch: int, row: int) -> Tensor:
    recipe = classifier.recipe

    def cut(clip: Clip, frame: Frame) -> Picture:
        region = classifier.whole_region(clip, frame)
        sides = region[2:] - region[:2]
        # Twice the final size leaves a small random crop enough detail.
        width, height = np.ceil(sides * min(2 * recipe.clips.side / sides.min(), 1)).astype(int)
        return frame.picture(int(width), int(height), region)

    random = np.random.default_rng([recipe.training.seed, epoch, row])
    return augment(read_clips([clips[row]], cut)[0], recipe.clips.side, recipe.augment, random)


def _gradients(classifier: ClipClassifier, views: list[Tensor], targets: Tensor) -> float:
    backbone, classes, total = classifier.backbone, classifier.classes, 0.0
    # Several labels at once are scored by their mean loss, not their sum.
    terms = len(views) * (len(classes.free) + bool(classes.rivals))
    clips = backbone.engine.batch_of(backbone.frames) // backbone.frames
    for first in range(0, len(views), clips):
        own = slice(first, first + clips)
        loss = classes.losses(classifier.logits(torch.cat(views[own])), targets[own]).sum() / terms
        torch.autograd.backward(loss)
        total += loss.item()
    if not math.isfinite(total):
        raise InputError("Training broke down: the loss is no number. Try --precision float32.")
    return total
