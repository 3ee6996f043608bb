"""Fine-tuning a whole classifier on balanced frames, as the turtle paper does."""

import math
from collections.abc import Callable
from time import monotonic

import numpy as np
import torch
from torch import Tensor

from boutline.core.errors import InputError
from boutline.core.recipe import TuningSettings
from boutline.core.spans import Flags, Ints
from boutline.models.classifier import Classifier
from boutline.models.encoder import as_pixels
from boutline.training.checkpoints import CHECKPOINT_EVERY_S, Checkpoint, Log
from boutline.video.frames import Picture

# A batch is worked through in pieces whose gradients add up. ViT-B takes 2 GB for this many.
CPU_PIECE = 16
MOST_REPEATS = 10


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
    rising = MOST_REPEATS * np.sort(counts)
    # What the rare classes leave of the limit is shared among the others.
    level = ((settings.most_frames - rising.cumsum() + rising) // range(len(rising), 0, -1)).max()
    sizes = (MOST_REPEATS * counts).clip(1, max(min(np.sort(counts)[-2:][0], level), 1))
    return np.sort(np.concatenate([np.resize(order[kind == k], n) for k, n in enumerate(sizes)]))


def tune(
    classifier: Classifier,
    pictures: Callable[[Ints], Picture],
    targets: Tensor,
    settings: TuningSettings,
    checkpoint: Checkpoint,
    advance: Callable[[float], None],
) -> Log:
    """Train in place, going on from the checkpoint if there is one.

    A step depends only on its number and on what is saved, so a resumed run equals a whole one.
    """
    network, per_epoch = classifier.network, math.ceil(len(targets) / settings.batch)
    steps = settings.epochs * per_epoch
    optimizer = torch.optim.AdamW(
        network.parameters(), weight_decay=settings.weight_decay, fused=True
    )
    losses = checkpoint.restore(network, optimizer)
    advance(len(losses) / steps)
    piece = CPU_PIECE if classifier.device.type == "cpu" else settings.batch
    saved_at = monotonic()
    network.train()
    while (step := len(losses)) < steps:
        epoch, number = divmod(step, per_epoch)
        random = np.random.default_rng([settings.seed, epoch])
        own = slice(number * settings.batch, (number + 1) * settings.batch)
        rows, flips = random.permutation(len(targets))[own], random.random(len(targets))[own] < 0.5
        pixels = as_pixels(pictures(rows))
        flipped = torch.from_numpy(flips & settings.mirror)
        pixels[flipped] = pixels[flipped].flip(-1)
        optimizer.zero_grad()
        try:
            loss = _gradients(classifier, pixels, targets[rows], piece, settings.seed + step)
        except torch.OutOfMemoryError as error:
            if (piece := piece // 2) < 2:
                raise InputError("The GPU has too little free memory. Try --device cpu.") from error
            continue
        norm = torch.nn.utils.clip_grad_norm_(network.parameters(), settings.clip_norm)
        if not math.isfinite(loss + float(norm)):
            raise InputError(
                f"Training broke down at step {step + 1}: the loss is no longer a number. Lower "
                "learning_rate under [tuning] in a recipe file, or try --precision float32."
            )
        optimizer.param_groups[0]["lr"] = settings.learning_rate * (1 - step / steps)
        optimizer.step()
        losses.append(loss)
        if number == per_epoch - 1 or monotonic() - saved_at > CHECKPOINT_EVERY_S:
            checkpoint.save(network, optimizer, losses)
            saved_at = monotonic()
        advance(1 / steps)
    optimizer.zero_grad()
    network.eval()
    return Log(len(targets), per_epoch, losses)


def _gradients(
    classifier: Classifier, pixels: Tensor, targets: Tensor, piece: int, seed: int
) -> float:
    total, pieces = 0.0, math.ceil(len(pixels) / piece)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        for some, wanted in zip(*(t.tensor_split(pieces) for t in (pixels, targets)), strict=True):
            loss = classifier.classes.losses(classifier.logits(some), wanted).sum() / len(pixels)
            torch.autograd.backward(loss)
            total += loss.item()
    return total
