"""All that is learned from one set of labels: a head, how to weigh its inputs, and a bout rule."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from boutline.analysis.evaluation.counts import average_precision, ranked_counts
from boutline.analysis.segmentation.fit_rule import fit_rule
from boutline.core.bouts import Bouts
from boutline.core.rule import BoutRule
from boutline.core.scores import Values
from boutline.core.spans import Flags, Floats
from boutline.methods.probe.examples import TokenExamples
from boutline.methods.probe.head import DIRECTION, SCENE, Head
from boutline.methods.probe.novelty import Novelty
from boutline.methods.probe.training import Reading, start_head, train_network
from boutline.models.heads import Classes
from boutline.training.cross_validation import inner_folds

# The choices of `Head.gains`. The first has all but direction, and the last has no movement.
GAINS = torch.tensor(
    [
        [whole, whole, whole, close, direction, 1.0]
        for (whole, close), direction in product([(1, 1), (1, 0), (0.4, 0.4), (0, 0)], [0, 1])
    ]
    + [[1, 1, 0, 1, 0, 0]]
)
# To replace the default, gains must raise the mean average precision by this much, and by this
# share of its distance from 0 or 1. Direction often belongs to the scene, so it must earn more.
MIN_GAIN, MIN_RELATIVE_GAIN, DIRECTION_PENALTY = 0.01, 0.1, 0.05
# Where single frames reach this average precision, or nothing could be tested, the attentive
# classifier gets this share. It cannot have learned the lengths of the few bouts that were scored.
PLAIN_TO_SEE, FRAME_SHARE = 0.98, 0.5
# Each round of self-training adds this share of each predicted class, the surest first.
SUREST = (0.4, 0.7)

KNOWN_FRAMES = 500
# The limit of novelty lies this far beyond nearly all the held-out clips.
NEARLY_ALL, LEEWAY = 0.99, 1.1

# Does some work on each of some jobs, in turn or side by side.
Mapper = Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]]


@dataclass(frozen=True)
class Fitted:
    """A head and its rule. The tensors have a row for every sample.

    `out_of_fold` holds the scores that the rule was fitted to, and `estimates` their single-frame
    estimates. `single` holds those of one network without self-training.
    """

    head: Head
    rule: BoutRule
    scores: Tensor
    single: Tensor
    out_of_fold: Tensor
    estimates: Tensor


def train_single(
    examples: TokenExamples, training: Flags, classes: Classes
) -> tuple[Head, Reading]:
    """Return a head with one temporal network."""
    head, reading = start_head(examples, training, classes)
    clips = examples.sorted_whole(training)
    network = train_network(head, reading, examples, examples.targets, training, 0, clips=clips)
    head.networks = nn.ModuleList([network])
    return head, reading


def fit(
    examples: TokenExamples, training: Flags, unlabelled: Flags, mapper: Mapper = map
) -> Fitted:
    """Learn from the labels of the `training` samples, and the pictures of the `unlabelled`.

    The gains and the bout rule are fitted on folds within `training`.
    """
    ethogram, targets, recipe = examples.ethogram, examples.targets, examples.recipe
    classes = Classes(ethogram, exhaustive=examples.exhaustive(training))
    folds = inner_folds(examples, training)
    folds = folds if len(folds) > 1 else []
    parts = [training, *(training & ~fold for fold in folds)]
    trained = iter(mapper(partial(train_single, examples, classes=classes), parts))
    head, reading = next(trained)
    by_gains = torch.zeros(len(GAINS), len(examples), classes.count)
    frame_logits = torch.zeros(len(examples), classes.count)
    for fold, (inner, inner_reading) in zip(folds, trained, strict=True):
        rows = torch.from_numpy(fold)
        for logits, gains in zip(by_gains, GAINS, strict=True):
            logits[rows] = inner.logits(
                inner_reading.inputs, inner_reading.frame_logits, examples.runs, gains
            )[rows]
        frame_logits[rows] = inner_reading.frame_logits[rows]

    # A behavior that lies in one fold was never both trained on and held out.
    marked = targets.numpy()[:, :-1] > 0
    tested = np.reshape([marked[fold].any(0) for fold in folds], (-1, marked.shape[1])).sum(0) > 1
    choice, clips = 0, examples.sorted_whole(training)
    if (tested == marked[training].any(0)).all() and tested.any():
        options = [classes.probabilities(logits).numpy()[training] for logits in by_gains]
        # A short clip shows little of a movement, and that little differs between set-ups.
        choice = _best([s[:, tested] for s in options], marked[training][:, tested], -clips)
    head.gains[:], rows = GAINS[choice], torch.from_numpy(training)
    alone = _precisions(classes.probabilities(frame_logits).numpy()[training], marked[training])
    # Sorted clips teach no lengths, and there the networks do better alone on a new set-up.
    plain = (~tested | (alone >= PLAIN_TO_SEE)) & (not clips)
    head.frame_shares[:-1] = torch.from_numpy(FRAME_SHARE * plain)
    if states := ethogram.exclusive_columns:
        head.frame_shares[-1] = head.frame_shares[states].mean()
    logits = by_gains[choice].lerp(frame_logits, head.frame_shares)
    head.estimate_line[:] = _fit_line(frame_logits[rows], logits[rows], targets[rows], classes)
    single = classes.probabilities(head.logits(reading.inputs, reading.frame_logits, examples.runs))

    distances = torch.zeros(len(examples))
    if clips and classes.exhaustive and folds:
        head.novelty, distances = _fit_novelty(head, examples, folds, unlabelled)
        unlabelled = unlabelled & (distances < head.novelty.limit).numpy()

    def networks(targets: Tensor, training: Flags, seeds: range) -> nn.ModuleList:
        train = partial(train_network, head, reading, examples, targets, training, clips=clips)
        return nn.ModuleList(mapper(train, seeds))

    # Self-training mends a change of appearance, so it has nothing to offer where that is ignored.
    if unlabelled.any() and head.gains[SCENE] == 1:
        reading = replace(reading, inputs=reading.inputs * head.gains[head.kinds])
        for share in SUREST:
            guessed, sure = _pseudo_labels(head, reading, examples, unlabelled, share)
            taught = torch.where(torch.from_numpy(sure)[:, None], guessed, targets)
            count = recipe.head.networks if share == SUREST[-1] else 1
            head.networks = networks(taught, training | sure, range(1, count + 1))
    else:
        head.networks += networks(targets, training, range(1, recipe.head.networks))

    out_of_fold = classes.probabilities(logits)
    rule = _fit_rule(examples, training, out_of_fold, tested, classes)
    scores = classes.probabilities(head.logits(reading.inputs, reading.frame_logits, examples.runs))
    if head.novelty:
        scores = head.novelty.apply_to(scores, distances, examples.runs)
    return Fitted(head.eval(), rule, scores, single, out_of_fold, head.estimate_from(frame_logits))


def _best(options: Sequence[Values], marked: Flags, default: int) -> int:
    """Return the scores that rank the samples best, which are the `default` unless others gain."""
    precisions = np.array([_precisions(scores, marked).mean() for scores in options])
    room = min(precisions[default], 1 - precisions[default])
    precisions[default] += max(MIN_GAIN, MIN_RELATIVE_GAIN * room)
    precisions -= DIRECTION_PENALTY * GAINS[:, DIRECTION].numpy()
    return int(precisions.argmax())


def _precisions(scores: Values, marked: Flags) -> Floats:
    """Return the average precision of each column."""
    group, pairs = np.zeros(len(marked), np.int64), zip(scores.T, marked.T, strict=True)
    return np.array([average_precision(ranked_counts(*pair, group, 1)[0]) for pair in pairs])


def _pseudo_labels(
    head: Head, reading: Reading, examples: TokenExamples, unlabelled: Flags, share: float
) -> tuple[Tensor, Flags]:
    """Return the head's answers as targets, and the surest unlabelled samples of each answer."""
    logits, competing = (
        head.logits(reading.inputs, reading.frame_logits, examples.runs),
        head.classes.softmax_columns,
    )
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


def _fit_novelty(
    head: Head, examples: TokenExamples, folds: Sequence[Flags], unlabelled: Flags
) -> tuple[Novelty, Tensor]:
    """Also return every sample's distance. The limit grows if the unlabelled scenes are new."""
    appearances = torch.cat([*map(head.appearance, examples.tokens(np.arange(len(examples))))])
    training = np.flatnonzero(np.logical_or.reduce(folds))
    known = np.random.default_rng(0).permutation(training)[:KNOWN_FRAMES]
    novelty, medians = Novelty(appearances[known], head.context), []
    for fold in folds:
        if len(others := known[~fold[known]]):
            distances = Novelty(appearances[others], 0).distances(appearances[torch.tensor(fold)])
            medians += (
                pd.Series(distances.numpy()).groupby(examples.recording[fold]).median().tolist()
            )
    distances = novelty.distances(appearances)
    near, far = np.quantile(medians, [0.25, NEARLY_ALL]).clip(min=1e-4)
    # Even the nearer quarter of new scenes is far, whereas new behaviors leave that quarter near.
    shift = np.quantile(distances.numpy()[unlabelled], 0.25) - near if unlabelled.any() else 0
    novelty.limit.fill_(LEEWAY * (far + max(shift, 0)))
    return novelty, distances


def _fit_line(frame: Tensor, logits: Tensor, targets: Tensor, classes: Classes) -> Tensor:
    """Return each class's slope and intercept, from the attentive classifier's logit."""
    weights = classes.balance(targets)[:, None]
    frame_mean, mean = ((weights * series).sum(0) for series in (frame, logits))
    spread = (weights * (frame - frame_mean).square()).sum(0).clamp(min=1e-6)
    slope = (weights * (frame - frame_mean) * (logits - mean)).sum(0) / spread
    return torch.stack([slope, mean - slope * frame_mean])


def _fit_rule(
    examples: TokenExamples, training: Flags, scores: Tensor, tested: Flags, classes: Classes
) -> BoutRule:
    ethogram, settings = examples.ethogram, examples.recipe.bouts
    if settings.fixed:
        return examples.stated_rule(settings.fixed, training)
    names = [name for name, is_tested in zip(ethogram.names, tested, strict=True) if is_tested]
    pairs = []
    for number in np.unique(examples.recording[training]).tolist():
        truth = examples.truth[number]
        known = Bouts(truth.observed, {name: truth.of(name) for name in names})
        pairs.append((examples.scores_of(number, scores), known))
    return fit_rule(pairs, ethogram, settings.tolerance_s, exhaustive=classes.exhaustive)
