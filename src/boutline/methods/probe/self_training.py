"""Self-training: a head labels footage that nobody scored, and learns from its surest answers."""

from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from boutline.core.spans import Flags
from boutline.methods.probe.examples import TokenExamples
from boutline.methods.probe.head import Head
from boutline.methods.probe.linear_probe import fit_probe
from boutline.methods.probe.training import Mapper, Reading, train_network

# Each round of self-training adds this share of each predicted class, the surest first.
SUREST = (0.4, 0.7)


@torch.no_grad()
def _frame_logits(head: Head, examples: TokenExamples) -> Tensor:
    vectors = map(head.frame_vectors, examples.tokens(np.arange(len(examples))))
    return torch.cat([*map(head.frame_logits, vectors)])


def self_train(
    head: Head,
    reading: Reading,
    examples: TokenExamples,
    training: Flags,
    unlabelled: Flags,
    mapper: Mapper,
) -> Reading:
    """Replace a head's networks, and its probe if that counts. Return its new reading."""
    reading = replace(reading, inputs=reading.inputs * head.gains[head.kinds])
    clips = examples.sorted_whole(training)
    for share in SUREST:
        guessed, sure = _pseudo_labels(head, reading, examples, unlabelled, share)
        targets = torch.where(torch.from_numpy(sure)[:, None], guessed, examples.targets)
        taught = training | sure
        count = examples.recipe.head.networks if share == SUREST[-1] else 1
        train = partial(train_network, head, reading, examples, targets, taught, clips=clips)
        head.networks = nn.ModuleList(mapper(train, range(1, count + 1)))
        if head.frame_shares.any():
            fit_probe(head, examples, targets, taught)
            reading = replace(reading, frame_logits=_frame_logits(head, examples))
    return reading


def _pseudo_labels(
    head: Head, reading: Reading, examples: TokenExamples, unlabelled: Flags, share: float
) -> tuple[Tensor, Flags]:
    """Return the head's answers as targets, and the surest unlabelled samples of each answer."""
    logits = head.logits(reading.inputs, reading.frame_logits, examples.runs)
    competing = head.classes.softmax_columns
    guessed = (logits > 0).float()
    if competing:
        guessed[:, competing] = torch.eye(len(competing))[logits[:, competing].argmax(1)]
    guessed[:, -1] = guessed[:, examples.ethogram.exclusive_columns].sum(1) == 0
    rows = np.flatnonzero(unlabelled)
    rows = rows[head.classes.losses(logits[rows], guessed[rows]).argsort(stable=True).numpy()]
    _, answers = np.unique(guessed.numpy()[rows], axis=0, return_inverse=True)
    sure = np.zeros(len(examples), bool)
    for answer in np.unique(answers):
        alike = rows[answers.ravel() == answer]
        sure[alike[: int(share * len(alike))]] = True
    return guessed, sure
