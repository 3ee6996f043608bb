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
from boutline.core.stopping import asked_to_stop
from boutline.models.classifier import Classifier
from boutline.models.device import is_out_of_memory
from boutline.models.encoder import as_pixels
from boutline.training.checkpoints import CHECKPOINT_EVERY_S, Checkpoint, Log
from boutline.training.team import Team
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
    team: Team,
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
    team.meet()
    advance(len(losses) / steps)
    # An Apple GPU shares the computer's memory, which would swap long before it ran out.
    piece = settings.batch if classifier.device.type == "cuda" else CPU_PIECE
    saved_at = monotonic()
    network.train()
    with asked_to_stop() as asked:
        while (step := len(losses)) < steps:
            rows, flips, weight = _batch(step, len(targets), settings, team)
            pixels = as_pixels(pictures(rows))
            pixels[flips] = pixels[flips].flip(-1)
            optimizer.zero_grad()
            try:
                seed = settings.seed + step + steps * team.rank
                loss = _gradients(classifier, pixels, targets[rows], weight, piece, seed)
            except RuntimeError as error:
                if not is_out_of_memory(error):
                    raise
                if (piece := piece // 2) < 2:
                    raise InputError(
                        "The GPU has too little free memory. Try --device cpu."
                    ) from error
                continue
            team.add_up([loss, *(p.grad for p in network.parameters() if p.grad is not None)])
            norm = torch.nn.utils.clip_grad_norm_(network.parameters(), settings.clip_norm)
            if not math.isfinite(float(loss) + float(norm)):
                raise InputError(
                    f"Training broke down at step {step + 1}: the loss is no longer a number. "
                    "Lower learning_rate under [tuning] in a recipe file, or try --precision "
                    "float32."
                )
            optimizer.param_groups[0]["lr"] = settings.learning_rate * (1 - step / steps)
            optimizer.step()
            losses.append(float(loss))
            (stop,) = team.any_of(asked.is_set())
            due = not len(losses) % per_epoch or monotonic() - saved_at > CHECKPOINT_EVERY_S
            if team.leads and (stop or due):
                checkpoint.save(network, optimizer, losses)
                saved_at = monotonic()
            if stop:
                team.meet()
                raise KeyboardInterrupt
            advance(1 / steps)
    if asked.is_set():
        raise KeyboardInterrupt
    optimizer.zero_grad()
    network.eval()
    return Log(len(targets), per_epoch, losses)


def _batch(
    step: int, count: int, settings: TuningSettings, team: Team
) -> tuple[Ints, Tensor, float]:
    """Return this process's samples, which of them to mirror, and the weight of each."""
    epoch, number = divmod(step, math.ceil(count / settings.batch))
    random = np.random.default_rng([settings.seed, epoch])
    batch = slice(number * settings.batch, (number + 1) * settings.batch)
    rows, flips = random.permutation(count)[batch], random.random(count)[batch] < 0.5
    # One without a share of a short last batch must still have gradients to add up.
    own = list(team.share(len(rows)))
    weight, own = (1 / len(rows), own) if own else (0, list(range(len(rows))))
    return rows[own], torch.from_numpy(flips[own] & settings.mirror), weight


def _gradients(
    classifier: Classifier, pixels: Tensor, targets: Tensor, weight: float, piece: int, seed: int
) -> Tensor:
    total, pieces = torch.zeros(()), math.ceil(len(pixels) / piece)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        for some, wanted in zip(*(t.tensor_split(pieces) for t in (pixels, targets)), strict=True):
            loss = classifier.classes.losses(classifier.logits(some), wanted).sum() * weight
            torch.autograd.backward(loss)
            total += loss.detach()
    return total.to(classifier.device)
